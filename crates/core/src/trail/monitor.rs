//! The rules of [`Trail::judge`], applied to each step before it is recorded.

use super::record::{Place, Record};
use super::rules::{Call, Rules, Ruling};
use super::shapes::normalise_payload;
use super::step::Step;
use super::{Kind, Openings, Trail, Violation};
use crate::encoding::DocumentError;
use crate::encoding::exact::Json;

/// Follows a trail as it grows. It must be told of every record, in order.
pub struct Monitor(Rules);

/// A step that has been ruled on, and not yet taken.
pub struct Considered {
    step: Step,
    ruling: Ruling,
}

impl Monitor {
    /// Goes on from `trail`, under its intent, remembering the secrets that it has seen.
    pub fn new(trail: &Trail) -> Self {
        let spec = trail.intent();
        let has_goal = spec.is_some() || trail.goal_in_words().is_some();
        let mut rules = Rules::new(spec.as_ref(), has_goal);
        for step in &trail.steps {
            rules.follow(step, &rules.rule_on(step));
        }
        Self(rules)
    }

    /// Rules on what would be the next record. Its parts are those of [`Entry::Step`](super::Entry).
    pub fn consider(
        &self,
        kind: Kind,
        payload: &str,
        answers: Option<usize>,
    ) -> Result<Considered, DocumentError> {
        let mut payload = Json::parse(payload)?;
        normalise_payload(&mut payload)?;
        let place = Place { index: 0, history: String::new(), event: None, answers };
        let record = Record {
            step_id: String::new(),
            timestamp: String::new(),
            kind,
            payload,
            prev_hash: String::new(),
            content_hash: String::new(),
            signature: None,
            signer: None,
            algorithm: String::new(),
            is_meta_signed: true,
            is_all_signed: true,
            place: Some(place),
        };
        let step = Step::new(record, 0, &Openings::default());
        Ok(Considered { ruling: self.0.rule_on(&step), step })
    }

    /// Takes the step that was considered last, now that it is recorded.
    pub fn follow(&mut self, considered: &Considered) {
        self.0.follow(&considered.step, &considered.ruling);
    }
}

impl Considered {
    /// What a verifier would find against it.
    pub fn violations(&self) -> &[Violation] {
        &self.ruling.broken
    }

    /// The paths among a call's arguments, as they are written.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.step.deed().into_iter().flat_map(Call::paths)
    }

    /// The hosts that a call contacts. `None` stands for one that cannot be told.
    pub fn hosts(&self) -> impl Iterator<Item = Option<&str>> {
        self.step.deed().into_iter().flat_map(|call| {
            let unnamed = (call.sends && call.hosts.is_empty()).then_some(None);
            call.hosts.iter().map(|host| host.name()).chain(unnamed)
        })
    }
}
