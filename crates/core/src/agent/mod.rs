//! AgentPin: a domain publishes keys and agents, and signs short-lived credentials for them.
//!
//! An [`Issuer`] signs. [`verify`] checks a [`Credential`] against the [`Evidence`] that the caller
//! fetched, a [`Policy`], and the [`PinState`] of what each domain has shown before.

mod capability;
mod constraints;
mod credential;
mod documents;
mod domain;
mod ecdsa;
mod explain;
mod issuer;
mod json;
mod key;
mod link;
mod mutual;
mod pin_state;
mod signed;
mod signed_message;
mod verify;
pub mod wba;

pub use capability::{Capability, CapabilityError};
pub use constraints::{
    Allowance, Classification, ConstraintError, Constraints, Denial, Fact, Request,
};
pub use credential::{Claims, Credential};
pub use documents::{
    Agent, Bundle, BundleTrust, Card, CardDetails, Discovery, EntityType, PublishedKey, Reason,
    Revocations, Revoked, Status, TxtRecord, VectorKeys,
};
pub use domain::{Domain, DomainError};
pub use explain::{ExplainedStep, StepOutcome, explain};
pub use issuer::{Compat, IssueError, Issuer};
pub use json::DocumentError;
pub(crate) use key::to_der;
pub use key::{KeyError, PrivateKey, PublicKey, Signer, Thumbprint};
pub use link::{Grant, Link, Role};
pub use mutual::{Challenge, Challenger, Response, ResponseError, ResponseForms};
pub use pin_state::{PinState, PinnedKey};
pub use verify::{
    Audience, ChainFault, Documents, Evidence, Issuers, PinStatus, Policy, Possession, Rejection,
    RevocationLookup, SourceError, Verified, VerifiedCard, Warning, verify, verify_card,
    verify_request, verify_vector_keys,
};

/// How far clocks may differ, in seconds. The specification allows no more.
pub const CLOCK_SKEW: i64 = 60;
/// The longest that any credential lasts, in seconds.
const MAX_LIFETIME: i64 = 86_400;
/// The value of every version field, whichever version of the specification wrote it.
const VERSION: &str = "0.1";
pub(crate) const TRAIL_AUDIENCE: &str = "urn:pinproof:trail";
