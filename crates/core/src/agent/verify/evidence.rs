use std::collections::HashMap;
use std::sync::Arc;

use crate::agent::{Discovery, DocumentError, Domain, Revocations};
use crate::encoding::Printable;

/// What was fetched for each domain, or why nothing was.
pub type Evidence = HashMap<Domain, Result<Documents, SourceError>>;

/// What one source has for a domain. Nothing here has been checked against anything else.
#[derive(Clone, Debug)]
pub struct Documents {
    /// Its discovery document.
    pub discovery: Arc<Discovery>,
    /// Its revocation list, from the same source.
    pub revocations: RevocationLookup,
}

/// The result of looking for a revocation list.
#[derive(Clone, Debug)]
pub enum RevocationLookup {
    /// The list was found.
    Present(Arc<Revocations>),
    /// The domain declares none and serves none. That passes, with a warning, for a domain that has
    /// never shown a list.
    NotPublished,
    /// The source should have one, and has none.
    Missing,
    /// It could not be fetched or read.
    Failed(SourceError),
}

/// Why a source gave no document. The message is safe to show in a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum SourceError {
    #[error("could not be fetched: {}", Printable::new(.0).cut(600))]
    Unavailable(String),
    #[error("is invalid: {0}")]
    Invalid(#[from] DocumentError),
}
