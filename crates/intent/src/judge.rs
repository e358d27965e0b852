//! From a chain, what its verifier expects and the rules, one verdict.

use pinproof_core::encoding::{Json, Printable};
use pinproof_core::trail::{Damage, Event, Fault, Intent, Trail};

use crate::report::{counted, steps_named};
use crate::rules::{self, Rule};
use crate::step::Step;
use crate::{Delegation, Expected, IntentSource, Report, Violation};

/// Checks whose trail this is and that it is whole, and holds each good record to the intent.
pub fn judge(trail: &Trail, expected: &Expected) -> Report {
    let mut report = Report {
        intent: String::new(),
        source: IntentSource::None,
        violations: Vec::new(),
        doubts: Vec::new(),
        warnings: Vec::new(),
        agent: None,
        enforcements: Vec::new(),
        checked_steps: 0,
        total_steps: trail.line_count(),
        tainted: Vec::new(),
    };
    if trail.line_count() == 0 {
        report.doubts.push("the trail has no records".into());
    }
    // Nothing that a stranger signed is worth judging.
    if let Some(Err(damage)) = expected.key.map(|key| trail.check_first_key(key)) {
        report.violations.push(damaged(&damage));
        return report;
    }
    let run = Run { trail, steps: Step::all_of(trail).collect() };
    run.check_chain(expected, &mut report);
    run.check_agent(expected, &mut report);
    run.check_pins(expected, &mut report);
    let spec = run.find_intent(&mut report);
    rules::check(&run.steps, spec.as_ref(), &mut report);
    let mode = expected.delegation.unwrap_or(Delegation::Auto);
    report.violations.extend(rules::check_authority(&run.steps, mode));
    report.violations.sort_by_key(|violation| (violation.severity, violation.step_index));
    report
}

/// The first `user_intent`, which stands in for a declaration.
pub(crate) fn goal_in_free_text(trail: &Trail) -> Option<&str> {
    let mut texts = trail.steps().iter().filter_map(|step| step.details.get("user_intent").text());
    texts.find(|text| !text.is_empty())
}

struct Run<'a> {
    trail: &'a Trail,
    steps: Vec<Step<'a>>,
}

impl Run<'_> {
    fn check_chain(&self, expected: &Expected, report: &mut Report) {
        match self.trail.damage() {
            Some(damage) if damage.fault == Fault::Unsupported => report.doubts.push(damage.to_string()),
            Some(damage) => report.violations.push(damaged(damage)),
            None if self.trail.torn_bytes() > 0 => report.doubts.push("the last line was cut short".into()),
            None if self.trail.is_unclosed() => report.doubts.push(
                "there is no closing record, so the run is still going, crashed, or had its end cut off".into(),
            ),
            None => {}
        }
        let is_part = self.trail.previous_file().is_some() || self.trail.next_file().is_some();
        if is_part && !expected.is_part_of_series {
            report.doubts.push("it is one file of a trail that rolled over, and `agentgate verify-intent` checks them all".into());
        }
        let last = self.steps.len().saturating_sub(1);
        let id = self.steps.last().map_or("", |step| &step.id);
        let lost =
            expected.checkpoints.iter().find_map(|checkpoint| self.trail.extends(checkpoint).err());
        report.violations.extend(lost.map(|why| {
            Rule::CHECKPOINT.broken(
                (last, id),
                why,
                "the records of the checkpoint, and any after them",
                "other records",
            )
        }));
        let foreign = self.steps.iter().position(|step| !step.is_indexed);
        if let Some(index) = foreign {
            let problem = "the chain has no index, history hash or closing record, so records can have been cut from its middle or its end with no key";
            let problem = match self.steps.iter().position(|step| step.is_indexed) {
                Some(count) => format!("until step {count}, {problem}"),
                None => problem.into(),
            };
            match expected.allows_gaps {
                false => report.violations.push(Rule::FOREIGN.broken(
                    (index, &self.steps[index].id),
                    format!("{problem} (--allow-gaps accepts that)"),
                    "an index and a history hash in each record",
                    "none",
                )),
                true => report.warnings.push(problem),
            }
        }
        if let Some(steps) = self.steps_where(|step| !step.is_all_signed) {
            report.warnings.push(format!("no signature covers some of the members of {steps}"));
        }
        let follows_crash = |(index, pair): (usize, &[Step])| {
            let was_open = pair[0].is_indexed && pair[0].event != Some(Event::Close);
            (was_open && pair[1].event == Some(Event::Resume)).then_some(index + 1)
        };
        if let Some(steps) =
            steps_named(self.steps.windows(2).enumerate().filter_map(follows_crash))
        {
            let list = if expected.allows_gaps { &mut report.warnings } else { &mut report.doubts };
            list.push(format!("a run that was never closed was resumed at {steps}, so its last records can have been cut off"));
        }
    }

    fn check_agent(&self, expected: &Expected, report: &mut Report) {
        let problem = match &expected.agent {
            Some(Ok(agent))
                if expected.agent_id.as_ref().is_some_and(|id| id != agent.agent_id()) =>
            {
                format!("it names {}", Printable::quoted(agent.agent_id()))
            }
            None if expected.agent_id.is_some() => "it was not verified".into(),
            Some(Ok(agent))
                if agent.trail_key().is_some() && agent.trail_key() == self.trail.first_key() =>
            {
                report.agent = Some(agent.agent_id().into());
                report.warnings.extend(agent.warnings().iter().map(ToString::to_string));
                if !agent.is_trusted() && expected.agent_id.is_none() && expected.key.is_none() {
                    let list = match expected.trusts_first_key {
                        true => &mut report.warnings,
                        false => &mut report.doubts,
                    };
                    list.push(
                        "no issuer or agent was given to trust, so anybody with a domain can have written the trail"
                            .into(),
                    );
                }
                return;
            }
            Some(Ok(_)) => "it was not verified for this trail's key".into(),
            Some(Err(why)) if why.is_unavailable() => {
                return report
                    .doubts
                    .push(format!("the agent's credential could not be checked: {why}"));
            }
            Some(Err(why)) => why.to_string(),
            None => {
                if self.trail.credential().is_some() {
                    report
                        .warnings
                        .push("the credential that names the agent was not checked".into());
                }
                match (expected.key, expected.trusts_first_key) {
                    (Some(_), _) => {}
                    (None, true) => report.warnings.push(
                        "the first key was taken on trust, so anybody can have written the trail"
                            .into(),
                    ),
                    (None, false) => report.doubts.push(
                        "no key was given to trust, so anybody can have written the trail".into(),
                    ),
                }
                return;
            }
        };
        let (first, evidence) =
            (self.steps.first(), format!("the agent's credential is refused: {problem}"));
        let at = (0, first.map_or("", |step| &step.id));
        report.violations.push(Rule::AGENT.broken(
            at,
            evidence,
            "a valid credential that binds the trail's key",
            problem,
        ));
    }

    fn check_pins(&self, expected: &Expected, report: &mut Report) {
        let Some(verifier) = &expected.pins else {
            let count = self.steps.iter().flat_map(|step| step.pins()).count();
            let unchecked =
                format!("the pins of {} were not checked", counted(count, "retrieved chunk"));
            return report.warnings.extend((count > 0).then_some(unchecked));
        };
        for (index, step) in self.steps.iter().enumerate().filter(|(_, step)| step.event.is_some())
        {
            let outcomes = verifier.authenticate(step.pins().map(str::as_bytes));
            if let Some(why) = outcomes.into_iter().find_map(Result::err) {
                let evidence = format!("the pin of a retrieved chunk is refused: {why}");
                report.violations.push(Rule::PIN.broken(
                    (index, &step.id),
                    evidence,
                    "pins that a trusted key signed",
                    why.code(),
                ));
            }
        }
    }

    fn find_intent(&self, report: &mut Report) -> Option<Intent> {
        let mut declarations = self.trail.declarations();
        let Some((index, spec)) = declarations.next() else {
            match goal_in_free_text(self.trail) {
                Some(text) => {
                    (report.intent, report.source) = (text.into(), IntentSource::Extracted)
                }
                None => report.doubts.push("no intent was declared".into()),
            }
            return None;
        };
        (report.intent, report.source) = (spec.goal().into(), IntentSource::Declaration);
        if report.intent.is_empty() {
            report.doubts.push("the declared intent has no goal".into());
        }
        if self.steps[..index].iter().any(|step| step.action().is_some()) {
            report.doubts.push(format!(
                "the intent was declared at step {index}, after the first call, so it can have been written to fit"
            ));
        }
        let differing = declarations.filter(|(_, other)| *other != spec);
        if let Some(steps) = steps_named(differing.map(|(index, _)| index)) {
            report.warnings.push(format!("the first declaration holds, and not that of {steps}"));
        }
        let grant = |step: &Step| Intent::delegated_by(step);
        if let Some(steps) = self.steps_where(|step| grant(step).is_some_and(|scope| scope != spec))
        {
            let problem =
                format!("the declared intent is not the scope that was delegated at {steps}");
            let scopes = self.steps.iter().filter_map(grant).filter(|scope| *scope != spec);
            match self.keeps_to_only(scopes, report) {
                true => report.warnings.push(problem),
                false => report.doubts.push(format!("{problem}, and the run can have exceeded it")),
            }
        }
        if self.steps[index..].iter().any(|step| grant(step).is_some()) {
            report.warnings.push("a delegation that follows the declaration is not checked".into());
        }
        if spec.list("non_goals").next().is_some() || *spec.member("entity_scope") != Json::Null {
            report.warnings.push(
                "non_goals and entity_scope were not checked, since no structural rule can".into(),
            );
        }
        Some(spec)
    }

    /// Whether `scopes` are all one scope, to which every step keeps. Several are not checked, since each
    /// would cost a pass over the trail.
    fn keeps_to_only(&self, mut scopes: impl Iterator<Item = Intent>, report: &Report) -> bool {
        let Some(scope) = scopes.next() else { return true };
        let mut trial = Report { violations: Vec::new(), doubts: Vec::new(), ..report.clone() };
        rules::check(&self.steps, Some(&scope), &mut trial);
        trial.violations.is_empty() && trial.doubts.is_empty() && scopes.all(|other| other == scope)
    }

    fn steps_where(&self, test: impl Fn(&Step) -> bool) -> Option<String> {
        steps_named(
            self.steps.iter().enumerate().filter(|(_, step)| test(step)).map(|(index, _)| index),
        )
    }
}

fn damaged(damage: &Damage) -> Violation {
    Rule::CHAIN.broken((damage.index, &damage.step_id), damage, "ok", damage.fault.code())
}
