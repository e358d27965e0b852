//! Canonical bytes, signing and verification for Pinproof.
//!
//! The crate is pure: it reads no file, clock or source of randomness. Those are arguments, so one
//! verifier serves every program and language.
//!
//! ```
//! use pinproof_core::UnixTime;
//! use pinproof_core::keys::{KeyRing, PrivateKey, Signer};
//! use pinproof_core::vector::{Expected, Extra, Pinner, Vector, Verifier};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let key = PrivateKey::from_seed(&[7; 32]); // A real seed comes from the operating system.
//! let verifier = Verifier::new(KeyRing::of("ingest", key.public_key())?);
//! let pinner = Pinner::new(key, "ingest", "all-MiniLM-L6-v2")?;
//!
//! let (text, vector) = ("Refunds take 14 days.", Vector::F32(&[0.6, 0.8]));
//! let now = UnixTime::from_seconds(1_800_000_000);
//! let stored = pinner.pin(text, vector, Extra::new(), now)?.to_json();
//!
//! verifier.verify(&stored, &Expected::content(text, vector))?;
//! let edited = verifier.verify(&stored, &Expected::content("No refunds.", vector));
//! assert_eq!(edited.unwrap_err().code(), "SOURCE_MISMATCH");
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]
#![warn(unreachable_pub)]

#[cfg(feature = "agent")]
pub mod agent;
pub mod encoding;
pub mod keys;
#[cfg(feature = "agent")]
pub mod schema;
pub mod seal;
mod time;
#[cfg(feature = "trail")]
pub mod trail;
pub mod vector;

pub use time::{TimeError, UnixTime};
