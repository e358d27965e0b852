//! Verifies AgentPin credentials, agent cards and published vector keys, with documents from bundles, folders and HTTPS.
//!
//! A [`Source`] only fetches. [`Verifier`] asks its sources in order, has
//! [`pinproof_core::agent::verify`] judge what they return, and keeps the pins in a [`PinStore`].
//! [`SchemaVerifier`] does the same for tool schemas and skills.

mod bundle_file;
mod credential_cache;
#[cfg(feature = "dns")]
mod dns;
mod https;
mod local;
mod pin_store;
mod schemas;
mod skill;
mod source;
mod stamp;
mod verifier;

pub use bundle_file::BundleFile;
#[cfg(feature = "dns")]
pub use dns::Dns;
pub use https::{ConnectTo, Https, HttpsOptions, SetupError};
pub use local::{Directory, StaticKeyDirectory, WithVectorKeys};
pub use pin_store::{PinStore, PinStoreError};
pub use schemas::{SchemaError, SchemaPins, SchemaVerifier};
pub use skill::{read_signed_skill, read_skill};
pub use source::{Freshness, Source, Sources};
pub use verifier::{Error, Verifier};
