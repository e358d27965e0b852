//! What a domain publishes, and bundles of that.
//!
//! Each document keeps the JSON that it was read from, so members that we do not know stay signed
//! and survive an edit.

mod bundle;
mod card;
mod discovery;
mod editing;
mod revocations;
mod txt;
mod vector_keys;

pub use bundle::{Bundle, BundleTrust};
pub use card::{Card, CardDetails};
pub(super) use card::{CardFault, CardSignature};
pub use discovery::{Agent, Discovery, EntityType, PublishedKey, Status};
pub use revocations::{Reason, Revocations, Revoked};
pub use txt::TxtRecord;
pub use vector_keys::VectorKeys;
