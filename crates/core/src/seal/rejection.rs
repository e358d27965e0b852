use crate::encoding::{DocumentError, Printable};
use crate::vector;

/// Why a seal, a proof or a report was refused. Messages are safe to show in a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Rejection {
    #[error("the seal is malformed: {0}")]
    SealMalformed(DocumentError),
    #[error("the report is malformed: {0}")]
    ReportMalformed(DocumentError),
    #[error("the proof is malformed: {0}")]
    ProofMalformed(DocumentError),
    #[error("the proof does not lead to the root of this seal")]
    ProofInvalid,
    #[error("the {what} is not trusted: {cause}")]
    Untrusted { what: &'static str, cause: vector::Rejection },
    #[error(
        "the seal is for the collection {}, not {}",
        Printable::quoted(sealed),
        Printable::quoted(expected)
    )]
    OtherCollection { sealed: String, expected: String },
    #[error("this is seal {sequence}, and seal {newest} has been seen")]
    Stale { sequence: u64, newest: u64 },
    #[error("this is seal {sequence}, from another line than the seal {newest} that has been seen")]
    Forked { sequence: u64, newest: u64 },
    #[error(
        "this is seal {sequence}, and its log does not lead back to the seal {newest} that has been seen"
    )]
    Unlinked { sequence: u64, newest: u64 },
}

impl Rejection {
    /// The stable, upper-case code for this outcome.
    pub fn code(&self) -> &'static str {
        match self {
            Self::SealMalformed(_) => "SEAL_INVALID",
            Self::ReportMalformed(_) => "REPORT_INVALID",
            Self::ProofMalformed(_) | Self::ProofInvalid => "PROOF_INVALID",
            Self::Untrusted { cause, .. } => cause.code(),
            Self::OtherCollection { .. } => "COLLECTION_MISMATCH",
            Self::Stale { .. } => "SEAL_STALE",
            Self::Forked { .. } | Self::Unlinked { .. } => "SEAL_FORKED",
        }
    }
}
