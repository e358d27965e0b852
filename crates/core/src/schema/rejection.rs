use std::fmt;

use crate::UnixTime;
use crate::agent::{Domain, KeyError, SourceError};
use crate::encoding::{Digest, DocumentError, Printable};

/// Why a schema or a skill is not accepted. The message is safe to show in a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Rejection {
    #[error("the SchemaPin key or revocation list of {domain} {error}")]
    Discovery { domain: Domain, error: SourceError },
    #[error("the published key cannot be used: {0}")]
    Key(KeyError),
    #[error("the key {0} is revoked")]
    Revoked(Digest),
    #[error("the key {published} is published, and {pinned} is pinned")]
    PinMismatch { pinned: Digest, published: Digest },
    #[error("the signed file is malformed: {0}")]
    Malformed(#[from] DocumentError),
    #[error("the signature does not verify under the key {0}")]
    Signature(Digest),
    #[error("the folder has no .schemapin.sig, or has a link or a special file in its place")]
    Unsigned,
    #[error("the folder is not as it was signed: {0}")]
    Changed(Box<Changes>),
    #[error(".schemapin.sig has been edited: its {0} does not fit")]
    Edited(&'static str),
    #[error("the skill names the domain {}, not {expected}", Printable::quoted(named))]
    DomainMismatch { named: String, expected: Domain },
    #[error(
        "it was signed under the name {}, not {}",
        Printable::quoted(signed),
        Printable::quoted(expected)
    )]
    ToolMismatch { signed: String, expected: String },
    #[error("the signature expired at {0}")]
    Expired(UnixTime),
    #[error(
        "{0} has a revocation_endpoint, and its list was not given; put it beside the document (--revocation), or allow its absence (--allow-missing-revocations)"
    )]
    NoRevocations(Domain),
    #[error("the bundle is invalid: {0}")]
    Bundle(DocumentError),
    #[error("the bundle is not signed")]
    BundleUnsigned,
    #[error("the bundle is signed; name the key that must have signed it (--bundle-authority)")]
    BundleAuthority,
    #[error("the bundle expired at {0}")]
    BundleExpired(UnixTime),
}

impl Rejection {
    /// SchemaPin's code, such as `signature_invalid`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Discovery { error: SourceError::Unavailable(_), .. } => "discovery_fetch_failed",
            Self::Discovery { .. } | Self::Key(KeyError::NotPem | KeyError::PemLabel { .. }) => {
                "discovery_invalid"
            }
            Self::Key(_) => "key_not_found",
            Self::Revoked(_) => "key_revoked",
            Self::PinMismatch { .. } => "key_pin_mismatch",
            Self::Malformed(_) => "schema_canonicalization_failed",
            Self::Signature(_) | Self::Unsigned | Self::Changed(_) | Self::Edited(_) => {
                "signature_invalid"
            }
            Self::DomainMismatch { .. } => "domain_mismatch",
            Self::ToolMismatch { .. } => "tool_mismatch",
            Self::Expired(_) => "signature_expired",
            Self::NoRevocations(_) => "discovery_fetch_failed",
            Self::Bundle(_) => "discovery_invalid",
            Self::BundleUnsigned => "bundle_unsigned",
            Self::BundleAuthority => "bundle_authority_untrusted",
            Self::BundleExpired(_) => "bundle_expired",
        }
    }

    /// Whether the thing could not be checked, as opposed to being wrong.
    pub fn is_unavailable(&self) -> bool {
        matches!(
            self,
            Self::Discovery { error: SourceError::Unavailable(_), .. } | Self::NoRevocations(_)
        )
    }
}

/// How a skill's folder differs from its manifest. The manifest has not been verified, so this is a guide.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Changes {
    /// Files with other content.
    pub(crate) modified: Vec<String>,
    /// Files that the manifest lacks.
    pub(crate) added: Vec<String>,
    /// Files that the folder lacks.
    pub(crate) removed: Vec<String>,
    /// Links and other entries that no signature can cover.
    pub(crate) unsigned: Vec<String>,
}

impl Changes {
    /// Each list that is not empty, with its name.
    pub fn lists(&self) -> impl Iterator<Item = (&'static str, &[String])> {
        let all = [
            ("modified", &self.modified),
            ("added", &self.added),
            ("removed", &self.removed),
            ("unsigned", &self.unsigned),
        ];
        all.into_iter()
            .map(|(name, paths)| (name, &paths[..]))
            .filter(|(_, paths)| !paths.is_empty())
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, paths)) in self.lists().enumerate() {
            write!(f, "{}{name}", if index == 0 { "" } else { "; " })?;
            paths.iter().take(10).try_for_each(|path| write!(f, " {}", Printable::quoted(path)))?;
            if paths.len() > 10 {
                write!(f, " and {} more", paths.len() - 10)?;
            }
        }
        Ok(())
    }
}
