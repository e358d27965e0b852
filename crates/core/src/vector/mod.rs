//! VectorPin: a signature that ties an embedding to its source text, its model and its signer.
//!
//! [`Pinner`] makes version 2 pins. [`Verifier`] checks them, and version 1 pins on request.

mod authority;
mod decimals;
mod expected;
mod extra;
mod field;
mod hashed;
mod pin;
mod record;
mod rejection;
mod row;
mod sign;
mod source;
mod values;
mod verify;
mod wire;

pub use decimals::{DecimalsError, parse_decimals};
pub use expected::{Binding, Expected};
pub use extra::{Extra, Scope};
pub use field::{Field, Members};
pub use hashed::Hashed;
pub use pin::{Pin, PinError};
pub use record::{Coverage, Difference, Entry, FieldPath, Record, Side};
pub use rejection::Rejection;
pub use row::{RowHash, RowHashes};
pub use sign::{Pinner, SignError};
pub use source::SourceHint;
pub use values::{Dtype, Vector};
pub use verify::{Authentic, Verified, Verifier, Versions};
