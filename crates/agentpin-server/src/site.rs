//! The documents being served, and their reloading.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::body::Bytes;
use axum::http::HeaderValue;
use pinproof_cli::files;
use pinproof_core::agent::{Card, Discovery, PublishedKey, Revocations, VectorKeys};
use pinproof_core::encoding::{Digest, Printable, decode_text};
use pinproof_core::schema;
use pinproof_io::now;

use crate::optional_document::OptionalDocument;

/// Polling the contents sees every kind of change: an edit, a rename, a link that is switched.
pub const POLL: Duration = Duration::from_millis(500);

pub struct Files {
    pub discovery: PathBuf,
    pub revocations: Option<PathBuf>,
    /// For the rest, `None` is to look beside the discovery document.
    pub vector_keys: Option<PathBuf>,
    pub card: Option<PathBuf>,
    pub tool_key: Option<PathBuf>,
}

/// A checked document, ready to send.
pub struct Served<T> {
    pub parsed: Arc<T>,
    pub body: Bytes,
    pub etag: HeaderValue,
    file: Vec<u8>,
}

/// A discovery document, and a list that belongs with it.
#[derive(Clone)]
pub struct Snapshot {
    pub discovery: Arc<Served<Discovery>>,
    pub revocations: Option<Arc<Served<Revocations>>>,
}

pub struct Site {
    files: Files,
    current: RwLock<Snapshot>,
    pub ring: OptionalDocument<VectorKeys>,
    pub card: OptionalDocument<Card>,
    pub tool_key: OptionalDocument<schema::Discovery>,
    pub tool_list: OptionalDocument<schema::Revocations>,
    pub reloads: AtomicU64,
    pub failed_reloads: AtomicU64,
    /// Whether the files on disk are refused, so that older ones are being served.
    pub is_stale: AtomicBool,
}

impl Site {
    pub fn load(files: Files) -> Result<Self> {
        let revocations =
            files.revocations.as_deref().map(|path| load_list(path, None)).transpose()?;
        let snapshot = Snapshot { discovery: load_discovery(&files.discovery, None)?, revocations };
        snapshot.check()?;
        if snapshot.revocations.is_none() {
            tracing::warn!(
                "there is no --revocation, so nothing can be revoked and strict verifiers refuse every agent"
            );
        }
        let (path, discovery) = (&files.discovery, &snapshot.discovery.parsed);
        let site = Self {
            ring: OptionalDocument::load(files.vector_keys.as_deref(), path, discovery)?,
            card: OptionalDocument::load(files.card.as_deref(), path, discovery)?,
            tool_key: OptionalDocument::load(files.tool_key.as_deref(), path, discovery)?,
            tool_list: OptionalDocument::load(
                None,
                files.tool_key.as_ref().unwrap_or(path),
                discovery,
            )?,
            files,
            current: snapshot.into(),
            reloads: 0.into(),
            failed_reloads: 0.into(),
            is_stale: false.into(),
        };
        site.check_tool_list();
        Ok(site)
    }

    fn check_tool_list(&self) {
        let is_named =
            self.tool_key.current().is_some_and(|key| key.parsed.revocation_endpoint().is_some());
        if self.tool_list.current().is_some() && !is_named {
            tracing::warn!(
                "schemapin.json has no revocation_endpoint, so no verifier will read the list of revoked keys for tools"
            );
        }
    }

    pub fn current(&self) -> Snapshot {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Starts a thread that reloads for as long as the process lives.
    pub fn watch(self: &Arc<Self>) -> Result<()> {
        let (site, mut last_error) = (self.clone(), None);
        std::thread::Builder::new().spawn(move || {
            loop {
                std::thread::sleep(POLL);
                let error = site.reload().err().map(|error| format!("{error:#}"));
                site.is_stale.store(error.is_some(), Relaxed);
                if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                    site.failed_reloads.fetch_add(1, Relaxed);
                    tracing::error!(error = %Printable::new(error), "cannot reload; serving the last good copy");
                }
                last_error = error;
            }
        })?;
        Ok(())
    }

    fn reload(&self) -> Result<()> {
        let (snapshot, discovery) = (self.reload_snapshot(), self.current().discovery);
        let own = &discovery.parsed;
        let outcomes = [
            self.ring.reload(own),
            self.card.reload(own),
            self.tool_key.reload(own),
            self.tool_list.reload(own),
        ];
        if outcomes.iter().any(|outcome| matches!(outcome, Ok(true))) {
            self.reloads.fetch_add(1, Relaxed);
            tracing::info!("reloaded");
            self.check_tool_list();
        }
        snapshot.and(outcomes.into_iter().try_for_each(|outcome| outcome.map(drop)))
    }

    fn reload_snapshot(&self) -> Result<()> {
        let old = self.current();
        let discovery = load_discovery(&self.files.discovery, Some(&old.discovery));
        let list = self
            .files
            .revocations
            .as_deref()
            .map(|path| load_list(path, old.revocations.as_ref()))
            .transpose();
        let new = Snapshot {
            discovery: discovery.as_ref().unwrap_or(&old.discovery).clone(),
            revocations: list.as_ref().unwrap_or(&old.revocations).clone(),
        };
        if new.is_same(&old) {
            return discovery.and(list).map(drop);
        }
        // One broken file must not hold back the other, least of all a revocation.
        let candidates = [
            new.clone(),
            Snapshot { discovery: old.discovery.clone(), ..new.clone() },
            Snapshot { revocations: old.revocations.clone(), ..new.clone() },
        ];
        if let Some(snapshot) = candidates
            .into_iter()
            .find(|snapshot| !snapshot.is_same(&old) && snapshot.check().is_ok())
        {
            let lists = snapshot.revocations.as_ref().zip(old.revocations.as_ref());
            if lists.is_some_and(|(new, old)| is_rollback(&new.parsed, &old.parsed)) {
                tracing::warn!(
                    "the new list is older than the last, or unsigned; verifiers that saw the last will refuse it"
                );
            }
            *self.current.write().unwrap_or_else(PoisonError::into_inner) = snapshot;
            self.reloads.fetch_add(1, Relaxed);
            tracing::info!("reloaded");
        }
        discovery.and(list).and_then(|_| new.check())
    }
}

impl Snapshot {
    /// The listed keys whose signatures a verifier would accept now, oldest first.
    pub fn valid_keys(&self) -> impl Iterator<Item = &PublishedKey> {
        let (list, now) = (self.revocations.as_ref(), now());
        self.discovery.parsed.keys().iter().filter(move |key| {
            key.verifies
                && key.expires.is_none_or(|at| at > now)
                && list.is_none_or(|list| !list.parsed.revokes(key))
        })
    }

    fn is_same(&self, other: &Self) -> bool {
        let list = |snapshot: &Self| snapshot.revocations.as_ref().map(Arc::as_ptr);
        Arc::ptr_eq(&self.discovery, &other.discovery) && list(self) == list(other)
    }

    fn check(&self) -> Result<()> {
        let Some(list) = &self.revocations else { return Ok(()) };
        let fit = list.parsed.check(&self.discovery.parsed, now());
        fit.map(drop).context("the revocation list does not fit the discovery document")
    }
}

fn is_rollback(new: &Revocations, old: &Revocations) -> bool {
    new.updated_at() < old.updated_at() || (new.signed_by().is_none() && old.signed_by().is_some())
}

fn load_discovery(
    path: &Path,
    old: Option<&Arc<Served<Discovery>>>,
) -> Result<Arc<Served<Discovery>>> {
    load(path, Discovery::MAX_BYTES, old, |file| {
        let document = Discovery::parse_local(file)?;
        if let Some(old) = old.map(|old| old.parsed.entity()) {
            ensure!(
                document.entity() == old,
                "it is for {}, and {old} is being served",
                document.entity()
            );
        }
        // Verifiers refuse the short form from the network, so that is served in full.
        let expanded =
            Discovery::parse(file).is_err().then(|| format!("{:#}\n", document.to_json()));
        Ok((document, expanded))
    })
}

fn load_list(
    path: &Path,
    old: Option<&Arc<Served<Revocations>>>,
) -> Result<Arc<Served<Revocations>>> {
    load(path, Revocations::MAX_BYTES, old, |file| Ok((Revocations::parse(file)?, None)))
}

/// `old` if the file is unchanged. `parse` may give a text to serve in place of the file's.
pub fn load<T>(
    path: &Path,
    limit: usize,
    old: Option<&Arc<Served<T>>>,
    parse: impl FnOnce(&[u8]) -> Result<(T, Option<String>)>,
) -> Result<Arc<Served<T>>> {
    let file = files::read(path, limit)?;
    if let Some(old) = old.filter(|old| old.file == file) {
        return Ok(old.clone());
    }
    let (parsed, text) = parse(&file).with_context(|| format!("{} is invalid", path.display()))?;
    let body = Bytes::from(text.map_or_else(|| decode_text(&file).map(String::from), Ok)?);
    let etag = format!("\"{}\"", Digest::of(&body)).try_into()?;
    Ok(Arc::new(Served { parsed: Arc::new(parsed), body, etag, file }))
}
