//! `Content-Digest` (RFC 9530), through which a signature covers a body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sfv::ListEntry;
use sha2::{Digest as _, Sha512};

use super::{HttpRequest, base};
use crate::encoding::Digest;

/// The digests of a body, by the two algorithms that the RFC does not deprecate.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Body {
    pub(super) is_empty: bool,
    sha256: Vec<u8>,
    sha512: Vec<u8>,
}

impl Body {
    pub(super) fn new(bytes: &[u8]) -> Self {
        Self {
            is_empty: bytes.is_empty(),
            sha256: Digest::of(bytes).as_bytes().to_vec(),
            sha512: Sha512::digest(bytes).to_vec(),
        }
    }

    /// The value of `Content-Digest` that we write.
    pub(super) fn header(&self) -> String {
        format!("sha-256=:{}:", STANDARD.encode(&self.sha256))
    }

    /// Whether the `Content-Digest` of `message` has a digest that we know, and each such is this body's.
    pub(super) fn matches(&self, message: &HttpRequest) -> bool {
        let members = base::dictionary(message, "content-digest").unwrap_or_default();
        let mut is_known = false;
        for (name, own) in [("sha-256", &self.sha256), ("sha-512", &self.sha512)] {
            match members.get(name) {
                None => {}
                Some(ListEntry::Item(item))
                    if item.bare_item.as_byte_sequence() == Some(&own[..]) =>
                {
                    is_known = true;
                }
                Some(_) => return false,
            }
        }
        is_known
    }
}
