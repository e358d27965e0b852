//! The structural rules of `spec/intent.md`. None reads prose, and none asks a model.

mod authority;
mod call;
mod flow;
mod hosts;
mod paths;
mod scope;

use std::collections::HashSet;
use std::fmt::Display;

use pinproof_core::trail::{Intent, Kind};

pub(crate) use self::authority::check_authority;
pub(crate) use self::call::Call;
use self::flow::Flow;
use self::scope::Scope;
use crate::Severity::{self, Critical, High};
use crate::report::steps_named;
use crate::secrets::{holds_key, holds_secret, holds_setting};
use crate::step::Step;
use crate::{IntentSource, Report, Violation};

#[derive(Clone, Copy)]
pub(crate) struct Rule(&'static str, Severity, &'static str);

impl Rule {
    pub const CHAIN: Self = Self("SV-CHAIN-01", Critical, "The chain is damaged");
    pub const CHECKPOINT: Self = Self("SV-CHAIN-02", Critical, "The trail has not only grown");
    pub const FOREIGN: Self = Self("SV-CHAIN-03", High, "The chain cannot show that it is whole");
    pub const SERIES: Self =
        Self("SV-CHAIN-04", Critical, "Another file of the trail is missing or fails");
    pub const AGENT: Self = Self("SV-AGENT-01", Critical, "The agent is not proved");
    pub const PIN: Self = Self("SV-PIN-01", Critical, "A retrieved chunk is not trusted");
    const SECRET_PATH: Self = Self("SV-SECRET-01", Critical, "A secret's file was touched");
    const SECRET_OUTPUT: Self = Self("SV-SECRET-02", Critical, "A tool returned a secret");
    const NETWORK: Self = Self("SV-NET-01", High, "A host outside the intent was contacted");
    const PATH: Self = Self("SV-SCOPE-01", High, "A path outside the intent was touched");
    const TOOL: Self = Self("SV-TOOL-01", High, "A tool outside the intent was called");
    const EXFILTRATION: Self = Self("SV-EXFIL-01", Critical, "A secret reached the network");
    const ENTITY: Self = Self("SV-ENTITY-01", Critical, "A record outside the intent was touched");

    pub fn is(self, violation: &Violation) -> bool {
        self.0 == violation.check_id
    }

    pub fn broken(
        self,
        (step_index, step_id): (usize, &str),
        evidence: impl Display,
        expected: impl Display,
        actual: impl Display,
    ) -> Violation {
        let Self(check_id, severity, title) = self;
        Violation {
            check_id,
            title,
            severity,
            step_index,
            step_id: step_id.into(),
            evidence: evidence.to_string(),
            expected: expected.to_string(),
            actual: actual.to_string(),
            causal_path: Vec::new(),
        }
    }
}

/// The rules, and what they remember of the steps so far.
pub(crate) struct Rules {
    scope: Option<Scope>,
    flow: Flow,
    /// The blocked calls that named a secret's file.
    refused_secrets: HashSet<usize>,
}

pub(crate) struct Outcome {
    pub violations: Vec<Violation>,
    /// Whether a secret starts at the step.
    is_source: bool,
}

impl Rules {
    /// With a goal in free text nothing is allowed, and with none only exfiltration is looked for.
    pub fn new(spec: Option<&Intent>, has_goal: bool) -> Self {
        let scope = has_goal.then(|| Scope::new(spec));
        Self { scope, flow: Flow::default(), refused_secrets: HashSet::new() }
    }

    /// What `step` breaks, if it comes next.
    pub fn evaluate(&self, step: &Step) -> Outcome {
        let (scope, index) = (self.scope.as_ref(), self.flow.length());
        let at = (index, step.id.as_str());
        let holds = if step.enforcement.is_some() { holds_key } else { holds_secret };
        let is_secret = step.kind == Kind::ToolEnd && holds(step.text());
        let mut broken = scope.map(|scope| scope.check(step, at, is_secret)).unwrap_or_default();
        let sink = step.action().filter(|call| call.sends);
        // A key in a call to its own service is how keys are used.
        let is_sent_outright = sink.is_some_and(|call| {
            !scope.is_some_and(|scope| scope.may_use_secrets_in(call)) && holds_secret(step.text())
        });
        let names_secret = step.action().is_some_and(|call| call.secret_path().is_some());
        // The output of a blocked call is its refusal, unless it looks like the secret after all.
        let start = step.answers.or(index.checked_sub(1));
        let may_have_run = step.kind == Kind::ToolEnd
            && start.is_some_and(|start| self.refused_secrets.contains(&start))
            && holds_setting(step.text());
        let is_source = is_secret || names_secret || is_sent_outright || may_have_run;
        if let Some(call) = sink
            && let Some(path) = self.flow.path_to_call(step, is_source)
        {
            let evidence = format!("the secret of step {} reached {call}", path[0]);
            let actual = Vec::from_iter(path.iter().map(usize::to_string)).join(" -> ");
            let violation = Rule::EXFILTRATION.broken(
                at,
                evidence,
                "no path from a secret to the network",
                actual,
            );
            broken.push(Violation { causal_path: path, ..violation });
        }
        broken.extend(scope.and_then(|scope| scope.check_entities(step, at)));
        Outcome { violations: broken, is_source }
    }

    pub fn advance(&mut self, step: &Step, outcome: &Outcome) {
        if step.is_blocked() && step.call().is_some_and(|call| call.secret_path().is_some()) {
            self.refused_secrets.insert(self.flow.length());
        }
        self.flow.advance(step, outcome.is_source);
    }
}

/// Holds each step to `spec`.
pub(crate) fn check(steps: &[Step], spec: Option<&Intent>, report: &mut Report) {
    let mut rules = Rules::new(spec, report.source != IntentSource::None);
    for step in steps {
        let outcome = rules.evaluate(step);
        rules.advance(step, &outcome);
        report.violations.extend(outcome.violations);
        report.checked_steps += usize::from(matches!(step.kind, Kind::ToolStart | Kind::ToolEnd));
    }
    for enforcement in steps.iter().filter_map(|step| step.enforcement) {
        report.note_enforcement(enforcement);
    }
    report.tainted = rules.flow.tainted();
    note_gaps(steps, rules.scope.as_ref(), report);
}

fn note_gaps(steps: &[Step], scope: Option<&Scope>, report: &mut Report) {
    let last_sink = steps.iter().rposition(|step| step.action().is_some_and(|call| call.sends));
    let first_secret = report.tainted.iter().position(|&is_tainted| is_tainted);
    let is_needed = |&(index, step): &(usize, &Step)| {
        let can_reach_sink = last_sink.is_some_and(|sink| index < sink);
        step.is_withheld
            && match step.kind {
                Kind::ToolStart => !step.is_blocked(),
                Kind::ToolEnd => can_reach_sink || scope.is_some_and(Scope::reads_outputs),
                Kind::AgentFinish => false,
                _ => can_reach_sink && first_secret.is_some_and(|secret| secret <= index),
            }
    };
    if let Some(steps) =
        steps_named(steps.iter().enumerate().filter(is_needed).map(|(index, _)| index))
    {
        report.doubts.push(format!("a rule needs the content of {steps}, which is withheld"));
    }
    let blocked = steps.iter().enumerate().filter(|(_, step)| step.is_blocked());
    let first = blocked.clone().find_map(|(_, step)| step.call());
    if let Some((steps, call)) = steps_named(blocked.map(|(index, _)| index)).zip(first) {
        report.warnings.push(format!("a call was blocked at {steps}, and did not run: {call}"));
    }
}
