//! The structural rules of `spec/intent.md`. None reads prose, and none asks a model.

mod authority;
mod call;
mod flow;
mod hosts;
mod paths;
mod readings;
mod scope;
mod secrets;

use std::collections::HashSet;
use std::fmt::Display;

pub(super) use self::authority::check_authority;
pub(super) use self::call::Call;
use self::flow::Flow;
pub use self::readings::decodings;
use self::scope::Scope;
pub(super) use self::secrets::holds_secret;
use self::secrets::holds_setting;
pub use self::secrets::is_secret_file;
use super::Severity::{self, Critical, High};
use super::report::steps_named;
use super::step::Step;
use super::{Intent, IntentSource, Kind, Report, Violation};

#[derive(Clone, Copy)]
pub(super) struct Rule(&'static str, Severity, &'static str);

impl Rule {
    pub const CHAIN: Self = Self("SV-CHAIN-01", Critical, "The chain is damaged");
    pub const CHECKPOINT: Self = Self("SV-CHAIN-02", Critical, "The trail has not only grown");
    pub const FOREIGN: Self = Self("SV-CHAIN-03", High, "The chain cannot show that it is whole");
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
pub(super) struct Rules {
    scope: Option<Scope>,
    flow: Flow,
    /// The blocked calls that named a secret's file.
    refused_secrets: HashSet<usize>,
}

pub(super) struct Ruling {
    pub broken: Vec<Violation>,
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
    pub fn rule_on(&self, step: &Step) -> Ruling {
        let (scope, index) = (self.scope.as_ref(), self.flow.length());
        let at = (index, step.id.as_str());
        let is_secret = step.kind == Kind::ToolEnd && holds_secret(&step.text);
        let mut broken = scope.map(|it| it.check(step, at, is_secret)).unwrap_or_default();
        let sink = step.deed().filter(|call| call.sends);
        // A key in a call to its own service is how keys are used.
        let is_sent_outright = sink.is_some_and(|call| {
            !scope.is_some_and(|scope| scope.may_use_secrets_in(call)) && holds_secret(&step.text)
        });
        let names_secret = step.deed().is_some_and(|call| call.secret_path().is_some());
        // The output of a blocked call is its refusal, unless it looks like the secret after all.
        let start = step.answers.or(index.checked_sub(1));
        let may_have_run = step.kind == Kind::ToolEnd
            && start.is_some_and(|start| self.refused_secrets.contains(&start))
            && holds_setting(&step.text);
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
        Ruling { broken, is_source }
    }

    pub fn follow(&mut self, step: &Step, ruling: &Ruling) {
        if step.is_blocked() && step.call.iter().any(|call| call.secret_path().is_some()) {
            self.refused_secrets.insert(self.flow.length());
        }
        self.flow.follow(step, ruling.is_source);
    }
}

/// Holds each step to `spec`.
pub(super) fn check(steps: &[Step], spec: Option<&Intent>, report: &mut Report) {
    let mut rules = Rules::new(spec, report.source != IntentSource::None);
    for step in steps {
        let ruling = rules.rule_on(step);
        rules.follow(step, &ruling);
        report.violations.extend(ruling.broken);
        report.checked_steps += usize::from(matches!(step.kind, Kind::ToolStart | Kind::ToolEnd));
    }
    report.tainted = rules.flow.tainted();
    note_gaps(steps, rules.scope.as_ref(), report);
}

fn note_gaps(steps: &[Step], scope: Option<&Scope>, report: &mut Report) {
    let last_sink = steps.iter().rposition(|step| step.deed().is_some_and(|call| call.sends));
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
    if let Some(steps) = steps_named(steps.iter().enumerate().filter(is_needed).map(|it| it.0)) {
        report.doubts.push(format!("a rule needs the content of {steps}, which is withheld"));
    }
    let blocked = steps.iter().enumerate().filter(|(_, step)| step.is_blocked());
    let first = blocked.clone().find_map(|(_, step)| step.call.as_deref());
    if let Some((steps, call)) = steps_named(blocked.map(|it| it.0)).zip(first) {
        report.warnings.push(format!("a call was blocked at {steps}, and did not run: {call}"));
    }
}
