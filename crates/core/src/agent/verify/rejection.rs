use super::SourceError;
use crate::UnixTime;
use crate::agent::wba::{DirectoryUrl, Fault};
use crate::agent::{ConstraintError, DocumentError, Domain, DomainError, Status};
use crate::encoding::Printable;

/// Why a credential, a card or a key ring was refused: the first step that failed. Messages are safe
/// to show in a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Rejection {
    #[error("not an AgentPin token signed with ES256: {0}")]
    NotAToken(DocumentError),
    #[error("the credential's claims are malformed: {0}")]
    Malformed(DocumentError),
    #[error("the credential expired at {at}, and it is {now}")]
    Expired { at: UnixTime, now: UnixTime },
    #[error("the credential is not valid before {from}, and it is {now}")]
    NotYetValid { from: UnixTime, now: UnixTime },
    #[error("the issuer {0}")]
    IssuerInvalid(DomainError),
    #[error("the issuer {0} is not one that this verifier accepts")]
    IssuerNotAllowed(Domain),
    /// Add these domains to the evidence, and verify again.
    #[error("the documents of {} have not been fetched", .0.iter().map(Domain::as_str).collect::<Vec<_>>().join(", "))]
    NotFetched(Vec<Domain>),
    #[error("the discovery document of {domain} {error}")]
    Discovery { domain: Domain, error: SourceError },
    #[error("the document for {domain} is that of {entity}")]
    DomainMismatch { domain: Domain, entity: Domain },
    #[error(
        "{domain} publishes no key {} for verifying{}",
        Printable::quoted(kid), if *is_revoked { ", and has revoked it" } else { "" }
    )]
    KeyNotFound { domain: Domain, kid: String, is_revoked: bool },
    #[error("the key {} expired at {at}", Printable::quoted(kid))]
    KeyExpired { kid: String, at: UnixTime },
    #[error("the signature does not verify under the key {}", Printable::quoted(kid))]
    SignatureInvalid { kid: String },
    #[error(
        "there is no revocation list for {domain}, so revocation cannot be checked; a list must \
         come from the same source as the discovery document: a file, a folder, a bundle or HTTPS"
    )]
    ListMissing { domain: Domain },
    #[error("there is no revocation list for {domain}, which has shown one before")]
    ListWithdrawn { domain: Domain },
    #[error("the revocation list of {domain} {error}")]
    List { domain: Domain, error: SourceError },
    #[error("the revocation list of {domain}, dated {dated}, is older than one seen before")]
    ListRolledBack { domain: Domain, dated: UnixTime },
    #[error("the revocation list of {domain}, dated {dated}, is over {limit} seconds old")]
    ListTooOld { domain: Domain, dated: UnixTime, limit: u64 },
    #[error("the revocation list of {domain} must be signed by a valid key, and is not")]
    ListUnsigned { domain: Domain },
    #[error("the credential is revoked: {}", Printable::quoted(reason))]
    CredentialRevoked { reason: String },
    #[error("the agent is revoked: {}", Printable::quoted(reason))]
    AgentRevoked { reason: String },
    #[error("the key {} is revoked", Printable::quoted(kid))]
    KeyRevoked { kid: String },
    #[error("{domain} declares no agent {}", Printable::quoted(id))]
    AgentNotFound { domain: Domain, id: String },
    #[error("the agent is {0}")]
    AgentInactive(Status),
    #[error("the credential lasts {seconds} seconds, and the agent's limit is {limit}")]
    TooLong { seconds: i64, limit: u32 },
    #[error("the agent is not declared with the capability {}", Printable::quoted(.0))]
    CapabilityExceeded(String),
    #[error(transparent)]
    Constraint(#[from] ConstraintError),
    #[error(transparent)]
    Chain(#[from] ChainFault),
    #[error("the delegation chain has {links} links, and {domain} allows {limit}")]
    ChainTooDeep { links: usize, domain: Domain, limit: usize },
    #[error(
        "the key {} is not pinned for {domain}, and no pinned key has endorsed it",
        Printable::quoted(kid)
    )]
    PinMismatch { domain: Domain, kid: String },
    #[error(
        "the credential is for {}, not {}",
        Printable::quoted(found),
        Printable::quoted(expected)
    )]
    AudienceMismatch { found: String, expected: String },
    #[error("the credential names no audience, and {} is required", Printable::quoted(expected))]
    AudienceMissing { expected: String },
    #[error(
        "the credential is for {}, and this verifier was given no audience of its own",
        Printable::quoted(found)
    )]
    VerifierUnnamed { found: String },
    #[error("the credential is bound to a key (cnf), and possession of that key was not proved")]
    PossessionNotProved,
    #[error("the credential is bound to a key (cnf), and {0}")]
    Possession(Fault),
    #[error("the credential is bound to no key, and this verifier requires one")]
    NotBound,
    #[error("the trail holds no credential that is for trails alone and is bound to its first key")]
    NotForTrail,
    /// Add this directory to the [`Possession`](super::Possession), and verify again.
    #[error("the key directory {0} has not been fetched")]
    DirectoryNotFetched(DirectoryUrl),
    #[error("the agent card of {domain} {error}")]
    Card { domain: Domain, error: SourceError },
    #[error("the vector key ring of {domain} {error}")]
    Ring { domain: Domain, error: SourceError },
    #[error(
        "the vector key ring of {domain} has the number {sequence}, and another with the number \
         {newest} has been seen"
    )]
    RingRolledBack { domain: Domain, sequence: u64, newest: u64 },
}

/// What is wrong with a delegation chain. Links are counted from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum ChainFault {
    #[error(transparent)]
    Malformed(DocumentError),
    #[error("a delegation chain from the required maker is needed")]
    MakerRequired,
    #[error("the first link, and only the first, must be a maker")]
    Roles,
    #[error("the agent is declared as a {}, and the chain starts at another", Printable::quoted(.0))]
    OtherType(String),
    #[error("link {link} expired at {at}")]
    Expired { link: usize, at: UnixTime },
    #[error("link {link} is not signed for this agent and exactly these capabilities")]
    Signature { link: usize },
    #[error("link {link} is in the 0.3 form, which signs no expiry and names only the next agent")]
    Legacy { link: usize },
    #[error("link {link}, by {domain}: {cause}")]
    Attester { link: usize, domain: Domain, cause: Box<Rejection> },
}

impl Rejection {
    /// The stable code. All are AgentPin's but `ISSUER_NOT_ALLOWED` and `POSSESSION_NOT_PROVED`.
    pub fn code(&self) -> &'static str {
        self.step_and_code().1
    }

    /// The step of §6.1, from 1 to 12.
    pub fn step(&self) -> u8 {
        self.step_and_code().0
    }

    /// Whether the credential could not be checked, as opposed to being wrong.
    pub fn is_unavailable(&self) -> bool {
        self.cause().code() == "DISCOVERY_FETCH_FAILED"
    }

    /// A domain whose newer documents might give another outcome than cached ones did.
    pub fn may_be_stale(&self) -> Option<&Domain> {
        match self.cause() {
            Self::KeyNotFound { domain, is_revoked: false, .. }
            | Self::AgentNotFound { domain, .. }
            | Self::List { domain, error: SourceError::Invalid(_) }
            | Self::ListRolledBack { domain, .. } => Some(domain),
            _ => None,
        }
    }

    /// The attester's own fault, if a link failed for one.
    pub fn cause(&self) -> &Self {
        match self {
            Self::Chain(ChainFault::Attester { cause, .. }) => cause,
            other => other,
        }
    }

    pub(super) fn is_revocation(&self) -> bool {
        use Rejection::{AgentRevoked, CredentialRevoked, KeyNotFound, KeyRevoked};
        matches!(
            self.cause(),
            CredentialRevoked { .. }
                | AgentRevoked { .. }
                | KeyRevoked { .. }
                | KeyNotFound { is_revoked: true, .. }
        )
    }

    fn step_and_code(&self) -> (u8, &'static str) {
        let of_source = |error: &SourceError| match error {
            SourceError::Unavailable(_) => "DISCOVERY_FETCH_FAILED",
            SourceError::Invalid(_) => "DISCOVERY_INVALID",
        };
        match self {
            Self::NotAToken(_) => (1, "ALGORITHM_REJECTED"),
            Self::Malformed(_) => (1, "MALFORMED_CREDENTIAL"),
            Self::Expired { .. } | Self::NotYetValid { .. } => (2, "CREDENTIAL_EXPIRED"),
            Self::IssuerInvalid(_) => (3, "DISCOVERY_INVALID"),
            Self::IssuerNotAllowed(_) => (3, "ISSUER_NOT_ALLOWED"),
            Self::NotFetched(_) => (3, "DISCOVERY_FETCH_FAILED"),
            Self::RingRolledBack { .. } => (3, "DISCOVERY_INVALID"),
            Self::Discovery { error, .. } | Self::Ring { error, .. } | Self::Card { error, .. } => {
                (3, of_source(error))
            }
            Self::DomainMismatch { .. } => (3, "DOMAIN_MISMATCH"),
            Self::KeyNotFound { .. } => (4, "KEY_NOT_FOUND"),
            Self::KeyExpired { .. } => (4, "KEY_EXPIRED"),
            Self::SignatureInvalid { .. } => (5, "SIGNATURE_INVALID"),
            Self::ListMissing { .. } | Self::ListWithdrawn { .. } => (6, "DISCOVERY_FETCH_FAILED"),
            Self::List { error, .. } => (6, of_source(error)),
            Self::ListRolledBack { .. } | Self::ListTooOld { .. } | Self::ListUnsigned { .. } => {
                (6, "DISCOVERY_INVALID")
            }
            Self::CredentialRevoked { .. } => (6, "CREDENTIAL_REVOKED"),
            Self::AgentRevoked { .. } => (6, "AGENT_INACTIVE"),
            Self::KeyRevoked { .. } => (6, "KEY_REVOKED"),
            Self::AgentNotFound { .. } => (7, "AGENT_NOT_FOUND"),
            Self::AgentInactive(_) => (7, "AGENT_INACTIVE"),
            Self::TooLong { .. } => (7, "CREDENTIAL_EXPIRED"),
            Self::CapabilityExceeded(_) => (8, "CAPABILITY_EXCEEDED"),
            Self::Constraint(_) => (9, "CONSTRAINT_VIOLATION"),
            Self::Chain(_) => (10, "DELEGATION_INVALID"),
            Self::ChainTooDeep { .. } => (10, "DELEGATION_DEPTH_EXCEEDED"),
            Self::PinMismatch { .. } => (11, "KEY_PIN_MISMATCH"),
            Self::AudienceMismatch { .. }
            | Self::AudienceMissing { .. }
            | Self::VerifierUnnamed { .. } => (12, "AUDIENCE_MISMATCH"),
            Self::Possession(Fault::Directory { error: SourceError::Unavailable(_), .. })
            | Self::DirectoryNotFetched(_) => (12, "DISCOVERY_FETCH_FAILED"),
            Self::PossessionNotProved
            | Self::Possession(_)
            | Self::NotBound
            | Self::NotForTrail => (12, "POSSESSION_NOT_PROVED"),
        }
    }
}
