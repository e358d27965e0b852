use pinproof_core::agent::{Rejection, Verified};
use pinproof_core::encoding::DocumentError;
use pinproof_core::keys::PublicKey;
use pinproof_core::trail::Checkpoint;
use pinproof_core::vector::Verifier;
use strum::{Display, EnumString, VariantNames};

/// When a trail must start with a person's delegation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[strum(parse_err_ty = DocumentError, parse_err_fn = DocumentError::unknown_variant::<Self>)]
#[allow(missing_docs, reason = "each name is the word in the format")]
pub enum Delegation {
    /// It is checked if it is there.
    Auto,
    Always,
    Never,
}

/// What a verifier asks of a trail. Until it trusts a key or an agent, no trail is verified.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Expected {
    pub(crate) key: Option<PublicKey>,
    pub(crate) trusts_first_key: bool,
    pub(crate) agent: Option<Result<Verified, Rejection>>,
    pub(crate) agent_id: Option<String>,
    pub(crate) checkpoints: Vec<Checkpoint>,
    pub(crate) pins: Option<Verifier>,
    pub(crate) delegation: Option<Delegation>,
    pub(crate) allows_gaps: bool,
    pub(crate) is_part_of_series: bool,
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
    /// [`Trail::possession`](pinproof_core::trail::Trail::possession).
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

    /// Only warns of a trail that cannot show that nothing was cut out of it: a chain that lacks our
    /// additions, or a run that was resumed without being closed.
    pub fn allow_gaps(self) -> Self {
        Self { allows_gaps: true, ..self }
    }

    /// The caller checks the files that the trail rolled over from and to, and adds them with
    /// [`Report::include`](crate::Report::include).
    pub fn part_of_series(self) -> Self {
        Self { is_part_of_series: true, ..self }
    }

    /// Allows no gaps, which is the default.
    pub fn strict(self) -> Self {
        Self { allows_gaps: false, ..self }
    }
}
