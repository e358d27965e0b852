//! The private keys that the service holds, and which of them signs.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use pinproof_cli::files;
use pinproof_core::UnixTime;
use pinproof_core::agent::{Issuer, Signer};
use pinproof_core::encoding::Digest;
use pinproof_io::now;
use pinproof_signer::KeySource;

use crate::site::Snapshot;

#[derive(Clone, Default)]
pub struct SigningKeys {
    held: Vec<Issuer>,
    /// For each listed key, a time by which it had been published.
    published: HashMap<String, UnixTime>,
}

/// `configured`, with each folder replaced by the files in it of the keys that are listed.
pub fn expand(configured: Vec<KeySource>, documents: &Snapshot) -> Vec<KeySource> {
    let in_folder = |folder: &Path| -> Vec<KeySource> {
        let keys = documents.valid_keys().filter(|key| files::check_key_id(&key.kid).is_ok());
        let paths = keys.map(|key| folder.join(format!("{}.private.pem", key.kid)));
        paths.filter(|path| path.exists()).map(KeySource::file).collect()
    };
    let each = |source: KeySource| match source.path().filter(|path| path.is_dir()) {
        Some(folder) => in_folder(folder),
        None => vec![source],
    };
    configured.into_iter().flat_map(each).collect()
}

/// A value that changes when one of the files among `sources` does.
pub fn contents(sources: &[KeySource]) -> Vec<Option<Digest>> {
    let digest = |source: &KeySource| Some(Digest::of(&files::read_key(source.path()?).ok()?));
    sources.iter().map(digest).collect()
}

impl SigningKeys {
    /// Opens `sources`, and returns the first error after trying them all.
    ///
    /// A key that was opened earlier stays for as long as it is valid, even if its file now holds
    /// the next one. It signs until verifiers have had time to learn of that one.
    pub fn open(&mut self, sources: &[KeySource], documents: &Snapshot) -> Result<()> {
        let (discovery, now) = (&documents.discovery.parsed, now());
        let updated: Option<UnixTime> =
            discovery.to_json()["updated_at"].as_str().and_then(|text| text.parse().ok());
        // At the start, the document's date is all that tells how long its keys have been there.
        let since = updated.filter(|_| self.published.is_empty()).map_or(now, |at| at.min(now));
        for key in discovery.keys() {
            self.published.entry(key.kid.clone()).or_insert(since);
        }
        self.held = self.valid(documents);
        let mut outcome = Ok(());
        for source in sources {
            match source.p256() {
                Ok(key) => {
                    let public = key.public_key();
                    if let Some(listed) = documents.valid_keys().find(|listed| listed.key == public)
                    {
                        self.held.retain(|held| held.kid() != listed.kid);
                        self.held.push(Issuer::new(discovery.entity().clone(), &listed.kid, key));
                    }
                }
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        Ok(outcome?)
    }

    /// The keys to try, best first: the newest that has been published for `delay` seconds, the
    /// older ones, and last those that are too new.
    pub fn in_order(&self, documents: &Snapshot, delay: u32) -> Vec<Issuer> {
        let latest = now().seconds() - i64::from(delay);
        // Times are in whole seconds, so an equal one may be up to a second too new.
        let is_known = |key: &Issuer| {
            delay == 0 || self.published.get(key.kid()).is_some_and(|at| at.seconds() < latest)
        };
        let (known, new): (Vec<_>, Vec<_>) = self.valid(documents).into_iter().partition(is_known);
        known.into_iter().rev().chain(new).collect()
    }

    /// The held keys that are listed and not revoked, oldest first.
    fn valid(&self, documents: &Snapshot) -> Vec<Issuer> {
        let held = documents.valid_keys().filter_map(|listed| {
            self.held.iter().find(|key| key.kid() == listed.kid && key.public_key() == listed.key)
        });
        held.cloned().collect()
    }
}
