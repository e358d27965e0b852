//! The token service's config and keys, and their reloading.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use axum::http::HeaderValue;
use pinproof_cli::files;
use pinproof_core::agent::Issuer;
use pinproof_core::encoding::{Digest, Printable};

use super::config::{self, Config};
use super::oidc::OidcIssuer;
use super::signing_keys::{self, SigningKeys};
use crate::site::{POLL, Site, Snapshot};

/// How long to wait before opening again a key that failed.
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// A checked config, and its issuers.
pub struct Settings {
    pub config: Config,
    pub issuers: Vec<Arc<OidcIssuer>>,
    digest: Digest,
}

pub struct State {
    path: PathBuf,
    site: Arc<Site>,
    settings: RwLock<Arc<Settings>>,
    keys: RwLock<SigningKeys>,
    /// Set when a key could not be opened or could not sign, so that it is opened again.
    pub has_failed_key: AtomicBool,
    /// Whether the config on disk is refused, so that an older one is in force.
    pub is_stale: AtomicBool,
}

/// All that decides which keys there are to open.
#[derive(PartialEq)]
struct KeyInputs {
    config: Digest,
    discovery: HeaderValue,
    files: Vec<Option<Digest>>,
}

impl State {
    /// Starts a thread that reloads for as long as the process lives.
    pub fn start(path: PathBuf, site: Arc<Site>) -> Result<Arc<Self>> {
        ensure!(site.current().revocations.is_some(), "the token service needs --revocation");
        let state = Arc::new(Self {
            settings: RwLock::new(load(&path, None)?),
            path,
            site,
            keys: RwLock::default(),
            has_failed_key: false.into(),
            is_stale: false.into(),
        });
        let mut opened = None;
        let outcome = state.open_keys(&mut opened);
        if state.signers(&state.site.current()).is_empty() {
            outcome?;
            bail!(
                "signing_keys has no key that the discovery document lists and that is not revoked"
            );
        }
        // A retired key that no longer opens must not keep a new replica from starting.
        outcome.unwrap_or_else(|error| log_unopened(&error));
        let watched = state.clone();
        std::thread::Builder::new().spawn(move || watched.watch(opened))?;
        Ok(state)
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The keys that may sign, best first.
    pub fn signers(&self, documents: &Snapshot) -> Vec<Issuer> {
        let delay = self.settings().config.new_key_delay;
        self.keys.read().unwrap_or_else(PoisonError::into_inner).in_order(documents, delay)
    }

    fn watch(&self, mut opened: Option<(KeyInputs, Instant)>) {
        let (mut last_error, mut last_kid) = (None, None);
        loop {
            let kid = self.signers(&self.site.current()).first().map(|key| key.kid().to_owned());
            match &kid {
                _ if kid == last_kid => {}
                Some(kid) => tracing::info!(%kid, "signing with a key"),
                None => tracing::error!("no key is left that may sign"),
            }
            last_kid = kid;
            std::thread::sleep(POLL);
            let error = self.reload_settings().err().map(|error| format!("{error:#}"));
            self.is_stale.store(error.is_some(), Relaxed);
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                tracing::error!(error = %Printable::new(error), "cannot reload; using the last good config");
            }
            last_error = error;
            self.open_keys(&mut opened).unwrap_or_else(|error| log_unopened(&error));
        }
    }

    fn reload_settings(&self) -> Result<()> {
        let old = self.settings();
        let new = load(&self.path, Some(&old))?;
        if !Arc::ptr_eq(&old, &new) {
            *self.settings.write().unwrap_or_else(PoisonError::into_inner) = new;
            tracing::info!("reloaded the token config");
        }
        Ok(())
    }

    /// Opens the keys, unless nothing has changed since they were `opened`.
    fn open_keys(&self, opened: &mut Option<(KeyInputs, Instant)>) -> Result<()> {
        let (settings, documents) = (self.settings(), self.site.current());
        let sources = signing_keys::expand(settings.config.signing_keys(), &documents);
        let inputs = KeyInputs {
            config: settings.digest,
            discovery: documents.discovery.etag.clone(),
            files: signing_keys::contents(&sources),
        };
        let is_current = opened.as_ref().is_some_and(|(last, at)| {
            *last == inputs && (at.elapsed() < RETRY_DELAY || !self.has_failed_key.load(Relaxed))
        });
        if is_current {
            return Ok(());
        }
        // Opening can take seconds, so it is done on a copy while requests use the original.
        let mut keys = self.keys.read().unwrap_or_else(PoisonError::into_inner).clone();
        let outcome = keys.open(&sources, &documents);
        *self.keys.write().unwrap_or_else(PoisonError::into_inner) = keys;
        self.has_failed_key.store(outcome.is_err(), Relaxed);
        *opened = Some((inputs, Instant::now()));
        outcome
    }
}

fn log_unopened(error: &anyhow::Error) {
    tracing::error!(error = %Printable::new(&format!("{error:#}")), "cannot open a signing key");
}

/// `old` if the file is unchanged.
fn load(path: &Path, old: Option<&Arc<Settings>>) -> Result<Arc<Settings>> {
    let file = files::read_secret(path, config::MAX_BYTES)?;
    let digest = Digest::of(&file);
    if let Some(old) = old.filter(|old| old.digest == digest) {
        return Ok(old.clone());
    }
    let invalid = || format!("{} is invalid", path.display());
    let config = Config::parse(&file, path).with_context(invalid)?;
    let mut issuers = Vec::new();
    for issuer in &config.issuers {
        // An issuer that is unchanged keeps its cached keys.
        let same = old.and_then(|old| old.issuers.iter().find(|known| known.config == *issuer));
        issuers.push(match same {
            Some(known) => known.clone(),
            None => Arc::new(OidcIssuer::new(issuer.clone()).with_context(invalid)?),
        });
    }
    Ok(Arc::new(Settings { config, issuers, digest }))
}
