use strum::{Display, EnumString, VariantNames};

use crate::UnixTime;
use crate::agent::wba::SignedRequest;
use crate::agent::{Capability, Constraints, Domain, Link, PublicKey};
use crate::encoding::DocumentError;
use crate::encoding::Printable;

/// How the signing key matched the domain's pins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[strum(parse_err_ty = DocumentError, parse_err_fn = DocumentError::unknown_variant::<Self>)]
pub enum PinStatus {
    /// The domain was new, and its keys are pinned now.
    FirstUse,
    /// The key was pinned.
    Pinned,
    /// The key was new, followed from a pinned one, and is pinned now.
    Rotated,
}

/// Something that passed, and that a careful verifier should know.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Warning {
    #[error("revocation was not checked: there is no list for {0}")]
    NoRevocationList(Domain),
    #[error("the credential names no audience, so any service would accept it")]
    NoAudience,
    #[error("the credential's audience was not checked")]
    AudienceUnchecked,
    #[error("the key {} is new, and was accepted with no endorsement", Printable::quoted(.0))]
    UnendorsedRotation(String),
    #[error("the signing key is also pinned for {0}")]
    KeySharedWith(Domain),
    #[error("the card is in the 0.3 form, which does not sign its domain")]
    LegacyCard,
    #[error("the card's signature names no domain, so any domain that lists its key can claim it")]
    CardDomainUnsigned,
    #[error("the card has members that its signature does not cover; the result leaves them out")]
    CardMembersUnsigned,
    #[error("link {0} is in the 0.3 form, which signs no expiry and names only the next agent")]
    LegacyLink(usize),
}

/// A credential that passed all twelve steps. Only [`verify`](crate::agent::verify) makes one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verified {
    pub(super) issuer: Domain,
    pub(super) is_trusted: bool,
    pub(super) agent_id: String,
    pub(super) id: String,
    pub(super) expires: UnixTime,
    pub(super) kid: String,
    pub(super) key: PublicKey,
    pub(super) nonce: Option<String>,
    pub(super) capabilities: Vec<Capability>,
    pub(super) constraints: Constraints,
    pub(super) chain: Vec<Link>,
    pub(super) signed_request: Option<SignedRequest>,
    pub(super) trail_key: Option<crate::keys::PublicKey>,
    pub(super) pin_status: PinStatus,
    pub(super) first_seen: String,
    pub(super) warnings: Vec<Warning>,
}

impl Verified {
    /// The domain that vouches for the agent.
    pub fn issuer(&self) -> &Domain {
        &self.issuer
    }

    /// Whether the policy names the issuer. If not, the credential shows only which domain is speaking:
    /// anybody with a domain can make a valid one, with any capabilities.
    pub fn is_trusted(&self) -> bool {
        self.is_trusted
    }

    /// The agent's URN.
    pub fn agent_id(&self) -> &str {
        &self.agent_id
    }

    /// The credential's `jti`. With the issuer, it is what a replay is known by.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The credential's `exp`.
    pub fn expires(&self) -> UnixTime {
        self.expires
    }

    /// The id of the signing key.
    pub fn kid(&self) -> &str {
        &self.kid
    }

    /// The signing key.
    pub(crate) fn key(&self) -> &PublicKey {
        &self.key
    }

    /// What the credential grants.
    pub fn capabilities(&self) -> &[Capability] {
        &self.capabilities
    }

    /// Whether the credential grants `needed`.
    pub fn may(&self, needed: &Capability) -> bool {
        self.capabilities.iter().any(|granted| granted.covers(needed))
    }

    /// The agent's declared limits, narrowed by the credential's. Apply them to each request with
    /// [`Constraints::permit`].
    pub fn constraints(&self) -> &Constraints {
        &self.constraints
    }

    /// The verified links, from the maker inwards.
    pub fn chain(&self) -> &[Link] {
        &self.chain
    }

    /// The signature by which the bearer of a bound credential showed that it holds the key.
    pub fn signed_request(&self) -> Option<&SignedRequest> {
        self.signed_request.as_ref()
    }

    /// The key of the trail that the credential came in.
    pub fn trail_key(&self) -> Option<crate::keys::PublicKey> {
        self.trail_key
    }

    /// How the key matched the pins, and when it was first pinned.
    pub fn pinning(&self) -> (PinStatus, &str) {
        (self.pin_status, &self.first_seen)
    }

    /// What was not checked, or is unusual.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub(in crate::agent) fn nonce(&self) -> Option<&str> {
        self.nonce.as_deref()
    }
}
