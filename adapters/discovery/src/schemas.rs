//! Verifies tool schemas and skills against their domains, and keeps their pins.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use pinproof_core::UnixTime;
use pinproof_core::agent::{Domain, SourceError};
use pinproof_core::encoding::decode_text;
use pinproof_core::schema::{Location, Pins, Policy, Rejection, Subject, Tool, Verified, verify};
use pinproof_io::fs::Permissions::Private;
use pinproof_io::fs::{read_if_present, replace};

use crate::pin_store::{error_at, invalid, lock};
use crate::verifier::off_runtime;
use crate::{Freshness, PinStoreError, Sources};

/// Why a schema or a skill was not accepted.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum SchemaError {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error(transparent)]
    PinStore(#[from] PinStoreError),
}

/// Where a verifier keeps its [`Pins`]. Clones share them.
#[derive(Clone, Debug)]
pub struct SchemaPins(Backend);

#[derive(Clone, Debug)]
enum Backend {
    InMemory(Arc<Mutex<Pins>>),
    File { path: PathBuf, stores_pins: bool },
}

impl SchemaPins {
    /// Pins that start as `pins`, and last as long as the process.
    pub fn in_memory(pins: Pins) -> Self {
        Self(Backend::InMemory(Arc::new(pins.into())))
    }

    /// A pin file, which need not exist yet. Beside it go `FILE.state` and `FILE.lock`.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Backend::File { path: path.into(), stores_pins: true })
    }

    /// A pin file that is obeyed and never written. Revocations are still remembered beside it.
    pub fn fixed_file(path: impl Into<PathBuf>) -> Self {
        Self(Backend::File { path: path.into(), stores_pins: false })
    }

    /// Runs `change` with other threads and processes shut out, and stores the result. This blocks.
    pub fn update<T>(&self, change: impl FnOnce(&mut Pins) -> T) -> Result<T, PinStoreError> {
        match &self.0 {
            Backend::InMemory(pins) => {
                Ok(change(&mut pins.lock().unwrap_or_else(PoisonError::into_inner)))
            }
            Backend::File { path, stores_pins } => update_files(path, *stores_pins, change),
        }
    }
}

fn update_files<T>(
    path: &Path,
    stores_pins: bool,
    change: impl FnOnce(&mut Pins) -> T,
) -> Result<T, PinStoreError> {
    let (_lock, [pins, state]) = lock(path).map_err(error_at(path))?;
    let read = |path| read_if_present(path, Pins::MAX_BYTES).map_err(error_at(path));
    let file = read(&pins)?.unwrap_or_default();
    let mut old = match file.is_empty() {
        true => Pins::default(),
        false => Pins::parse(&file).map_err(invalid).map_err(error_at(&pins))?,
    };
    if let Some(file) = read(&state)? {
        old = old.with_state(&file).map_err(invalid).map_err(error_at(&state))?;
    }
    let mut new = old.clone();
    let outcome = change(&mut new);
    let write = |path, json| {
        replace(path, format!("{json:#}\n").as_bytes(), Private).map_err(error_at(path))
    };
    if new.state_json() != old.state_json() {
        write(&state, new.state_json())?;
    }
    if stores_pins && new.pins_json() != old.pins_json() {
        // The Rust reference's array has dates and trust levels, which the object has no room for.
        if decode_text(&file).is_ok_and(|text| text.trim_start().starts_with('[')) {
            let backup = pins.with_added_extension("old");
            replace(&backup, &file, Private).map_err(error_at(&backup))?;
        }
        write(&pins, new.pins_json())?;
    }
    Ok(outcome)
}

/// Verifies schemas and skills. Keep one and share it, since it holds the caches and the pins.
pub struct SchemaVerifier {
    sources: Sources,
    pins: SchemaPins,
    policy: Policy,
}

impl SchemaVerifier {
    /// A verifier that asks `sources` for documents.
    pub fn new(sources: Sources, pins: SchemaPins) -> Self {
        Self { sources, pins, policy: Policy::default() }
    }

    /// The same, but letting pass what `policy` allows.
    #[must_use]
    pub fn with_policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Checks `subject` against the key that the tool's domain publishes.
    pub async fn verify(
        &self,
        subject: &Subject,
        tool: &Tool,
        now: UnixTime,
    ) -> Result<Verified, SchemaError> {
        self.verify_at(&Location::of(tool.domain()), subject, tool, now).await
    }

    /// Checks `subject` against the key that the `schemapin_endpoint` of the tool's domain leads to. The pin
    /// is that domain's own, so moving the endpoint is no way to a first use.
    pub async fn verify_for_agents(
        &self,
        subject: &Subject,
        tool: &Tool,
        now: UnixTime,
    ) -> Result<Verified, SchemaError> {
        let endpoint = self.endpoint(tool.domain(), now).await;
        let endpoint = endpoint
            .map_err(|error| Rejection::Discovery { domain: tool.domain().clone(), error })?;
        self.verify_at(&endpoint, subject, tool, now).await
    }

    async fn endpoint(&self, domain: &Domain, now: UnixTime) -> Result<Location, SourceError> {
        let unavailable =
            |reason: String| SourceError::Unavailable(format!("its AgentPin document {reason}"));
        let documents = self.sources.documents(domain, Freshness::Cached, now).await;
        let discovery = documents.map_err(|error| unavailable(error.to_string()))?.discovery;
        match discovery.entity() {
            entity if entity != domain => Err(unavailable(format!("is that of {entity}"))),
            _ => discovery
                .schemapin_endpoint::<Location>()?
                .ok_or_else(|| unavailable("has no schemapin_endpoint".into())),
        }
    }

    async fn verify_at(
        &self,
        at: &Location,
        subject: &Subject,
        tool: &Tool,
        now: UnixTime,
    ) -> Result<Verified, SchemaError> {
        let (start, policy) = (Instant::now(), self.policy);
        let attempt = async |freshness| {
            let published = self.sources.tool_keys(at, freshness).await;
            let host = at.domain().clone();
            let published =
                published.map_err(|error| Rejection::Discovery { domain: host.clone(), error })?;
            let (pins, subject, tool) = (self.pins.clone(), subject.clone(), tool.clone());
            let check = move || {
                pins.update(|pins| verify(&subject, &tool, (&host, &published), pins, &policy, now))
            };
            Ok(off_runtime(check).await??)
        };
        match attempt(Freshness::Cached).await {
            // The domain may have a new key.
            Err(SchemaError::Rejected(Rejection::Signature(_))) => {
                attempt(Freshness::Since(start)).await
            }
            outcome => outcome,
        }
    }
}
