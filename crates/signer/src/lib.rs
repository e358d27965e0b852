//! Private keys from a file, a variable, a PKCS#11 token, Vault or a command, as the programs take them.
//!
//! ```no_run
//! use pinproof_core::vector::Pinner;
//! use pinproof_signer::KeySource;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // Or a path, `env:NAME`, `vault:transit/ingest@1` or `command:PROGRAM`.
//! let source = KeySource::new("pkcs11:token=prod;object=ingest");
//! let pinner = Pinner::new(source.ed25519()?, &source.key_id(None)?, "all-MiniLM-L6-v2")?;
//! # Ok(())
//! # }
//! ```
//!
//! A passphrase comes from `PINPROOF_PASSPHRASE` and a PIN from `PINPROOF_PIN`, or from the file that the
//! same name with `_FILE` gives. With neither, the person at the terminal is asked, if there is one.
//!
//! A key in a token, in Vault or behind a command blocks its thread while it opens and while it signs.
//! That is safe inside a Tokio runtime, but a server should use `spawn_blocking`.

mod command;
mod encrypted;
mod error;
mod external;
mod passphrase;
mod signers;
mod source;
mod token;
mod uri;
mod vault;

pub use error::{Error, Problem};
pub use signers::{Ed25519, P256, generate_p256};
pub use source::KeySource;
