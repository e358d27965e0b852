//! A document that a domain may serve beside its discovery document, such as its card or its vector keys.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use anyhow::{Context, Result};
use pinproof_core::agent::{Card, Discovery, DocumentError, VectorKeys};
use pinproof_core::schema;

use crate::site::{Served, load};

pub trait Document: Sized {
    const NAME: &str;
    const PATH: &str;
    const MAX_BYTES: usize;
    const PARSE: fn(&[u8]) -> Result<Self, DocumentError>;
    const CHECK: fn(&Self, &Discovery) -> Result<(), DocumentError>;
}

impl Document for VectorKeys {
    const NAME: &str = "the vector key ring";
    const PATH: &str = Self::PATH;
    const MAX_BYTES: usize = Self::MAX_BYTES;
    const PARSE: fn(&[u8]) -> Result<Self, DocumentError> = Self::parse;
    const CHECK: fn(&Self, &Discovery) -> Result<(), DocumentError> = Self::check;
}

impl Document for Card {
    const NAME: &str = "the agent card";
    const PATH: &str = Self::PATH;
    const MAX_BYTES: usize = Self::MAX_BYTES;
    const PARSE: fn(&[u8]) -> Result<Self, DocumentError> = Self::parse;
    const CHECK: fn(&Self, &Discovery) -> Result<(), DocumentError> = Self::check;
}

impl Document for schema::Discovery {
    const NAME: &str = "the key for tools";
    const PATH: &str = Self::PATH;
    const MAX_BYTES: usize = Self::MAX_BYTES;
    const PARSE: fn(&[u8]) -> Result<Self, DocumentError> = Self::parse_for_publishing;
    const CHECK: fn(&Self, &Discovery) -> Result<(), DocumentError> = |_, _| Ok(());
}

impl Document for schema::Revocations {
    const NAME: &str = "the list of revoked keys for tools";
    const PATH: &str = Self::PATH;
    const MAX_BYTES: usize = Self::MAX_BYTES;
    const PARSE: fn(&[u8]) -> Result<Self, DocumentError> = Self::parse;
    const CHECK: fn(&Self, &Discovery) -> Result<(), DocumentError> =
        |list, own| list.check(own.entity());
}

pub struct OptionalDocument<T> {
    path: PathBuf,
    is_named: bool,
    current: RwLock<Option<Arc<Served<T>>>>,
}

impl<T: Document> OptionalDocument<T> {
    /// The file `named`, or else the one that is or will be beside `discovery_path`.
    pub fn load(
        named: Option<&Path>,
        discovery_path: &Path,
        discovery: &Discovery,
    ) -> Result<Self> {
        let beside =
            || discovery_path.with_file_name(Path::new(T::PATH).file_name().unwrap_or_default());
        let document = Self {
            path: named.map_or_else(beside, Into::into),
            is_named: named.is_some(),
            current: None.into(),
        };
        // A file that is merely found must not keep revocations from being served. Reloading reports it.
        match document.reload(discovery) {
            Err(error) if document.is_named => Err(error),
            _ => Ok(document),
        }
    }

    pub fn current(&self) -> Option<Arc<Served<T>>> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Whether there is a new one to serve.
    pub fn reload(&self, discovery: &Discovery) -> Result<bool> {
        let old = self.current();
        if !self.is_named && old.is_none() && !self.path.exists() {
            return Ok(false);
        }
        let new = load(&self.path, T::MAX_BYTES, old.as_ref(), |file| Ok((T::PARSE(file)?, None)))?;
        T::CHECK(&new.parsed, discovery)
            .with_context(|| format!("{} does not fit the discovery document", T::NAME))?;
        let is_new = old.is_none_or(|old| !Arc::ptr_eq(&old, &new));
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = Some(new);
        Ok(is_new)
    }
}
