use super::Checkpoint;
use crate::agent::{Rejection, Verified, words};
use crate::keys::PublicKey;
use crate::vector::Verifier;

words! {
    /// When a trail must start with a person's delegation.
    Delegation {
        /// It is checked if it is there:
        Auto = "auto",
        Always = "always",
        Never = "never",
    }
}

/// What a verifier asks of a trail. Until it trusts a key or an agent, no trail is verified.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Expected {
    pub(super) key: Option<PublicKey>,
    pub(super) trusts_first_key: bool,
    pub(super) agent: Option<Result<Verified, Rejection>>,
    pub(super) agent_id: Option<String>,
    pub(super) checkpoints: Vec<Checkpoint>,
    pub(super) pins: Option<Verifier>,
    pub(super) delegation: Option<Delegation>,
    pub(super) is_strict: bool,
}

impl Expected {
    /// The trail must start under this key.
    pub fn key(self, key: PublicKey) -> Self {
        Self { key: Some(key), ..self }
    }

    /// Trusts whichever key the trail starts under. Anybody can write such a trail.
    pub fn trust_first_key(self) -> Self {
        Self { trusts_first_key: true, ..self }
    }

    /// The trail must be an agent's. This is what came of verifying its credential with
    /// [`Possession::of_trail`](crate::agent::Possession::of_trail).
    pub fn agent(self, outcome: Result<Verified, Rejection>) -> Self {
        Self { agent: Some(outcome), ..self }
    }

    /// That agent must be the one with this URN.
    pub fn agent_id(self, id: impl Into<String>) -> Self {
        Self { agent_id: Some(id.into()), ..self }
    }

    /// The trail must have only grown since `checkpoint`. There can be several.
    pub fn checkpoint(mut self, checkpoint: Checkpoint) -> Self {
        self.checkpoints.push(checkpoint);
        self
    }

    /// The pins of the retrieved chunks must be signed by these keys.
    pub fn pins(self, verifier: Verifier) -> Self {
        Self { pins: Some(verifier), ..self }
    }

    /// When a delegation is required. By default, [`Delegation::Auto`].
    pub fn delegation(self, mode: Delegation) -> Self {
        Self { delegation: Some(mode), ..self }
    }

    /// Fails a chain that lacks our additions, since it cannot show that nothing was cut out.
    pub fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }
}
