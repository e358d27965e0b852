//! Hashes, and text on its way in from a file or out to a person.

pub(crate) mod canonical;
mod digest;
pub(crate) mod document;
#[cfg(feature = "agent")]
pub(crate) mod exact;
pub(crate) mod json;
pub(crate) mod pem;
mod printable;
mod text;

pub(crate) use digest::Messages;
pub use digest::{Digest, DigestError, Fingerprint};
pub use document::DocumentError;
#[cfg(feature = "agent")]
pub use exact::Json;
#[doc(hidden)]
pub use pem::block as pem_block;
pub use printable::Printable;
pub use text::{NotText, decode_text};
pub(crate) use text::{all_bytes, nfc};
