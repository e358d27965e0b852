//! The arguments that name a seal, to hold rows to it or to advance it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use pinproof_core::keys::KeyRing;
use pinproof_core::seal::Author;
use pinproof_store::{Advancing, Error, Sealed};

use crate::{keys, memory};

#[derive(Args)]
#[command(next_help_heading = "Seal")]
pub struct SealFile {
    /// Hold the rows to this seal: a path, an https URL, or the URI of an object
    #[arg(long, value_name = "FILE")]
    seal: Option<PathBuf>,
    #[command(flatten)]
    pub state: SealState,
}

impl SealFile {
    pub fn path(&self) -> Option<&Path> {
        self.seal.as_deref()
    }

    /// With no table's identity, the newest seal is remembered for the seal's own place.
    pub fn open(&self, table: Option<&[String]>) -> Result<Option<Sealed>> {
        self.state.open(self.path(), table)
    }
}

/// The seal at a path, a URL or the URI of an object.
pub fn open(place: &Path) -> Result<Sealed, Error> {
    #[cfg(feature = "lancedb")]
    if let Some(uri) = place.to_str().filter(|uri| uri.contains("://") && !uri.starts_with("http"))
    {
        return pinproof_lancedb::open_seal(uri);
    }
    Sealed::open(place)
}

#[derive(Args)]
pub struct SealState {
    /// Remember the newest seal in this file, and refuse an older one or another with its number
    /// [default: a file for this table, or in verify-pin for this seal's path, in ~/.local/state/pinproof]
    #[arg(long, value_name = "FILE")]
    seal_state: Option<PathBuf>,
    /// Remember no seal, so that an old table passes with its old seal
    #[arg(long, conflicts_with = "seal_state")]
    no_seal_state: bool,
}

impl SealState {
    pub fn named(&self) -> Option<&Path> {
        self.seal_state.as_deref()
    }

    fn open(&self, place: Option<&Path>, table: Option<&[String]>) -> Result<Option<Sealed>> {
        let Some(place) = place else {
            ensure!(self.seal_state.is_none(), "--seal-state needs --seal");
            return Ok(None);
        };
        self.apply(open(place)?, table).map(Some)
    }

    fn apply(&self, sealed: Sealed, table: Option<&[String]>) -> Result<Sealed> {
        Ok(match (table, &self.seal_state) {
            _ if self.no_seal_state => sealed.without_state(),
            (_, Some(named)) => sealed.state(named),
            (Some(table), None) => sealed.state(memory::seal_state(table)?),
            (None, None) => sealed,
        })
    }

    pub fn is_kept(&self) -> bool {
        !self.no_seal_state
    }

    pub fn file(&self, identity: &[String]) -> Result<Option<PathBuf>> {
        match &self.seal_state {
            None if !self.no_seal_state => Ok(Some(memory::seal_state(identity)?)),
            named => Ok(named.clone()),
        }
    }
}

/// The seal that a command advances as it writes.
#[derive(Args)]
#[command(next_help_heading = "Seal")]
pub struct WrittenSeal {
    /// Advance this seal with each write
    #[arg(long, value_name = "FILE")]
    seal: Option<PathBuf>,
    /// The key that signs the seal [default: --private-key]
    #[arg(long, value_name = "KEY", requires = "seal")]
    seal_key: Option<keys::KeySource>,
    /// That key's id [default: its file's stem]
    #[arg(long, value_name = "ID", requires = "seal_key")]
    seal_key_id: Option<String>,
    #[command(flatten)]
    pub state: SealState,
}

impl WrittenSeal {
    pub fn is_given(&self) -> bool {
        self.seal.is_some()
    }

    /// Whether its file is yet to be made.
    pub fn is_absent(&self) -> bool {
        let is_url = |path: &Path| path.to_string_lossy().contains("://");
        self.seal.as_deref().is_some_and(|path| !is_url(path) && path.symlink_metadata().is_err())
    }

    /// The key of --seal-key, or else `own`.
    pub fn author(&self, own: impl FnOnce() -> Result<Author>) -> Result<Author> {
        self.seal_key
            .as_ref()
            .map_or_else(own, |key| keys::author(key, self.seal_key_id.as_deref()))
    }

    pub fn has_own_key(&self) -> bool {
        self.seal_key.is_some()
    }

    pub fn open(&self, table: &[String]) -> Result<Option<Sealed>> {
        self.state.open(self.seal.as_deref(), Some(table))
    }

    /// The seal that is [absent](Self::is_absent), for the job to start.
    pub fn starting(
        &self,
        table: &[String],
        author: Author,
        trusted: Option<KeyRing>,
    ) -> Result<Advancing> {
        let sealed = Sealed::at(self.seal.clone().unwrap_or_default());
        Ok(advancing(self.state.apply(sealed, Some(table))?, author, trusted).or_start())
    }
}

/// `trusted` are the other keys that may have signed the seal so far.
pub fn advancing(sealed: Sealed, author: Author, trusted: Option<KeyRing>) -> Advancing {
    Advancing::new(sealed, author).trusting(trusted.unwrap_or_default())
}
