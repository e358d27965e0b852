//! From a chain, what its verifier expects and the rules, one verdict.

use super::record::Event;
use super::report::{counted, steps_named};
use super::rules::{self, Rule};
use super::step::Step;
use super::{Damage, Delegation, Expected, Fault, Intent, IntentSource, Report, Trail};
use crate::encoding::Printable;
use crate::encoding::exact::Json;

impl Trail {
    /// Checks whose trail this is and that it is whole, and holds each good record to the intent.
    pub fn judge(&self, expected: &Expected) -> Report {
        let mut report = Report {
            intent: String::new(),
            source: IntentSource::None,
            violations: Vec::new(),
            doubts: Vec::new(),
            warnings: Vec::new(),
            agent: None,
            checked_steps: 0,
            total_steps: self.lines,
            tainted: Vec::new(),
        };
        if self.lines == 0 {
            report.doubts.push("the trail has no records".into());
        }
        // Nothing that a stranger signed is worth judging.
        if let Some(damage) = self.check_first_key(expected) {
            report.violations.push(damaged(&damage));
            return report;
        }
        self.check_chain(expected, &mut report);
        self.check_agent(expected, &mut report);
        self.check_pins(expected, &mut report);
        let spec = self.find_intent(&mut report);
        rules::check(&self.steps, spec.as_ref(), &mut report);
        let mode = expected.delegation.unwrap_or(Delegation::Auto);
        report.violations.extend(rules::check_authority(&self.steps, mode));
        report.violations.sort_by_key(|it| (it.severity, it.step_index));
        report
    }

    fn check_first_key(&self, expected: &Expected) -> Option<Damage> {
        let wanted = expected.key?;
        match (self.steps.first(), self.damage()) {
            (Some(first), _) if self.first_key() != Some(wanted) => {
                Some(first.damage(0, Fault::Signer))
            }
            (None, Some(damage)) if damage.fault == Fault::Unsupported => {
                Some(Damage { fault: Fault::Signer, ..damage.clone() })
            }
            _ => None,
        }
    }

    fn check_chain(&self, expected: &Expected, report: &mut Report) {
        match self.damage() {
            Some(damage) if damage.fault == Fault::Unsupported => report.doubts.push(damage.to_string()),
            Some(damage) => report.violations.push(damaged(damage)),
            None if self.torn_bytes() > 0 => report.doubts.push("the last line was cut short".into()),
            None if self.chain.is_ours && !self.chain.is_closed => report.doubts.push(
                "there is no closing record, so the run is still going, crashed, or had its end cut off".into(),
            ),
            None => {}
        }
        let last = self.steps.len().saturating_sub(1);
        let id = self.steps.last().map_or("", |step| &step.id);
        let lost = expected.checkpoints.iter().find_map(|it| self.extends(it).err());
        report.violations.extend(lost.map(|why| {
            Rule::CHECKPOINT.broken(
                (last, id),
                why,
                "the records of the checkpoint, and any after them",
                "other records",
            )
        }));
        let foreign = self.steps.iter().position(|step| !step.is_ours);
        if let Some(index) = foreign {
            let problem = "the chain has no index, history hash or closing record, so records can have been cut from its middle or its end with no key";
            let problem = match self.steps.iter().position(|step| step.is_ours) {
                Some(count) => format!("until step {count}, {problem}"),
                None => problem.into(),
            };
            match expected.is_strict {
                true => report.violations.push(Rule::FOREIGN.broken(
                    (index, &self.steps[index].id),
                    problem,
                    "an index and a history hash in each record",
                    "none",
                )),
                false => report.warnings.push(problem),
            }
        }
        if let Some(steps) = self.steps_where(|step| !step.is_all_signed) {
            report.warnings.push(format!("no signature covers some of the members of {steps}"));
        }
        let follows_crash = |(index, pair): (usize, &[Step])| {
            let was_open = pair[0].is_ours && pair[0].event != Some(Event::Close);
            (was_open && pair[1].event == Some(Event::Resume)).then_some(index + 1)
        };
        if let Some(steps) =
            steps_named(self.steps.windows(2).enumerate().filter_map(follows_crash))
        {
            let list = if expected.is_strict { &mut report.doubts } else { &mut report.warnings };
            list.push(format!("a run that was never closed was resumed at {steps}, and only a checkpoint can show that none of it was lost"));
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
                if agent.trail_key().is_some() && agent.trail_key() == self.first_key() =>
            {
                report.agent = Some(agent.agent_id().into());
                report.warnings.extend(agent.warnings().iter().map(ToString::to_string));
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
                if self.credential().is_some() {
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
            let count = self.steps.iter().flat_map(Step::pins).count();
            let unchecked =
                format!("the pins of {} were not checked", counted(count, "retrieved chunk"));
            return report.warnings.extend((count > 0).then_some(unchecked));
        };
        for (index, step) in self.steps.iter().enumerate().filter(|it| it.1.event.is_some()) {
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
        let mut declarations = self.declarations();
        let Some((index, spec)) = declarations.next() else {
            match self.goal_in_words() {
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
        if self.steps[..index].iter().any(|step| step.deed().is_some()) {
            report
                .warnings
                .push(format!("the intent was declared at step {index}, after the first call"));
        }
        let first = spec.0.canonical();
        let differs = |other: &Intent| other.0.canonical() != first;
        if let Some(steps) = steps_named(declarations.filter(|it| differs(&it.1)).map(|it| it.0)) {
            report.warnings.push(format!("the first declaration holds, and not that of {steps}"));
        }
        let grant = |step: &Step| Intent::of(step.rest.get("delegation").get("scope"));
        if let Some(steps) = self.steps_where(|step| grant(step).is_some_and(|it| differs(&it))) {
            report.warnings.push(format!(
                "the declared intent is not the scope that was delegated at {steps}"
            ));
        }
        if self.steps[index..].iter().any(|step| grant(step).is_some()) {
            report.warnings.push("a delegation that follows the declaration is not checked".into());
        }
        if spec.list("non_goals").next().is_some() || *spec.0.get("entity_scope") != Json::Null {
            report.warnings.push(
                "non_goals and entity_scope were not checked, since no structural rule can".into(),
            );
        }
        Some(spec)
    }

    pub(super) fn goal_in_words(&self) -> Option<&str> {
        let mut texts = self.steps.iter().filter_map(|step| step.rest.get("user_intent").text());
        texts.find(|text| !text.is_empty())
    }

    fn steps_where(&self, test: impl Fn(&Step) -> bool) -> Option<String> {
        steps_named(self.steps.iter().enumerate().filter(|it| test(it.1)).map(|it| it.0))
    }
}

fn damaged(damage: &Damage) -> super::Violation {
    Rule::CHAIN.broken((damage.index, &damage.step_id), damage, "ok", damage.fault.code())
}
