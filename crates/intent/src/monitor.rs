//! The rules of [`judge`](crate::judge()), applied to each step before it is recorded.

use std::borrow::Cow;

use pinproof_core::encoding::DocumentError;
use pinproof_core::trail::{self, Kind, Trail};

use crate::Violation;
use crate::judge::goal_in_free_text;
use crate::rules::{Call, Outcome, Rules};
use crate::step::Step;

/// Follows a trail as it grows. It must be told of every record, in order.
pub struct Monitor(Rules);

/// What the rules say of a step that is not yet taken.
pub struct Evaluation {
    step: Step<'static>,
    outcome: Outcome,
}

impl Monitor {
    /// Goes on from `trail`, under its intent, remembering the secrets that it has seen.
    pub fn new(trail: &Trail) -> Self {
        let spec = trail.intent();
        let has_goal = spec.is_some() || goal_in_free_text(trail).is_some();
        let mut rules = Rules::new(spec.as_ref(), has_goal);
        for step in Step::all_of(trail) {
            rules.advance(&step, &rules.evaluate(&step));
        }
        Self(rules)
    }

    /// Evaluates what would be the next record. Its parts are those of [`trail::Entry::Step`].
    pub fn evaluate(
        &self,
        kind: Kind,
        payload: &str,
        answers: Option<usize>,
    ) -> Result<Evaluation, DocumentError> {
        let step = Step::new(Cow::Owned(trail::Step::preview(kind, payload, answers)?));
        Ok(Evaluation { outcome: self.0.evaluate(&step), step })
    }

    /// Takes the step that was evaluated last, now that it is recorded.
    pub fn advance(&mut self, evaluation: &Evaluation) {
        self.0.advance(&evaluation.step, &evaluation.outcome);
    }
}

impl Evaluation {
    /// What a verifier would find against the step.
    pub fn violations(&self) -> &[Violation] {
        &self.outcome.violations
    }

    /// The paths among a call's arguments, as they are written.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.step.action().into_iter().flat_map(Call::paths)
    }

    /// The hosts that a call contacts. `None` stands for one that cannot be told.
    pub fn hosts(&self) -> impl Iterator<Item = Option<&str>> {
        self.step.action().into_iter().flat_map(|call| {
            let unnamed = (call.sends && call.hosts.is_empty()).then_some(None);
            call.hosts.iter().map(|host| host.name()).chain(unnamed)
        })
    }
}
