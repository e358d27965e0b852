//! Sources that need no network.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use pinproof_core::UnixTime;
use pinproof_core::agent::wba::{DirectoryUrl, KeyDirectory};
use pinproof_core::agent::{
    Bundle, Discovery, Documents, Domain, RevocationLookup, Revocations, SourceError, VectorKeys,
};
use pinproof_core::schema::{self, Location, Published};
use pinproof_io::fs::read_if_present;

use crate::{Freshness, Source};

#[async_trait]
impl Source for Bundle {
    async fn documents(
        &self,
        domain: &Domain,
        _: Freshness,
        now: UnixTime,
    ) -> Result<Option<Documents>, SourceError> {
        Bundle::documents(self, domain, now)
    }
}

#[async_trait]
impl Source for schema::Bundle {
    async fn tool_keys(
        &self,
        at: &Location,
        _: Freshness,
    ) -> Result<Option<Published>, SourceError> {
        Ok(self.get(at.domain()).cloned())
    }
}

/// A source, such as a bundle, and the vector key ring that travels beside it.
#[derive(Clone, Debug)]
pub struct WithVectorKeys<S> {
    source: S,
    ring: Result<Arc<VectorKeys>, SourceError>,
}

impl<S> WithVectorKeys<S> {
    /// `ring` is the contents of the ring's file. One that is invalid fails when it is asked for.
    pub fn new(source: S, ring: &[u8]) -> Self {
        Self { source, ring: VectorKeys::parse(ring).map(Arc::new).map_err(Into::into) }
    }
}

#[async_trait]
impl<S: Source> Source for WithVectorKeys<S> {
    async fn documents(
        &self,
        domain: &Domain,
        freshness: Freshness,
        now: UnixTime,
    ) -> Result<Option<Documents>, SourceError> {
        self.source.documents(domain, freshness, now).await
    }

    async fn vector_keys(
        &self,
        _: &Domain,
        _: Freshness,
    ) -> Result<Option<Arc<VectorKeys>>, SourceError> {
        self.ring.clone().map(Some)
    }
}

/// A copy of one Web Bot Auth key directory, for a verifier that does not fetch it.
#[derive(Clone, Debug)]
pub struct StaticKeyDirectory(DirectoryUrl, Arc<KeyDirectory>);

impl StaticKeyDirectory {
    /// `directory` stands for the one at `url`.
    pub fn new(url: DirectoryUrl, directory: KeyDirectory) -> Self {
        Self(url, directory.into())
    }
}

#[async_trait]
impl Source for StaticKeyDirectory {
    async fn key_directory(
        &self,
        url: &DirectoryUrl,
        _: Freshness,
    ) -> Result<Option<Arc<KeyDirectory>>, SourceError> {
        Ok((self.0 == *url).then(|| self.1.clone()))
    }
}

/// A folder of `DOMAIN.json`, `DOMAIN.revocations.json` and `DOMAIN.vectorpin-keys.json` files, which are
/// read each time. SchemaPin's documents have the first two names too; beside AgentPin's, they are
/// `DOMAIN.schemapin.json` and `DOMAIN.schemapin.revocations.json`.
#[derive(Clone, Debug)]
pub struct Directory {
    documents: PathBuf,
    lists: PathBuf,
}

impl Directory {
    /// All kinds of file are in `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let documents = folder.into();
        Self { lists: documents.clone(), documents }
    }

    /// The revocation lists are in a folder of their own.
    #[must_use]
    pub fn with_lists_in(self, folder: impl Into<PathBuf>) -> Self {
        Self { lists: folder.into(), ..self }
    }

    fn read(&self, domain: &Domain) -> Result<Option<Documents>, SourceError> {
        let Some(document) =
            read_in(&self.documents, &format!("{domain}.json"), Discovery::MAX_BYTES)?
        else {
            return Ok(None);
        };
        let list =
            read_in(&self.lists, &format!("{domain}.revocations.json"), Revocations::MAX_BYTES);
        let revocations =
            match list.and_then(|list| Ok(list.as_deref().map(Revocations::parse).transpose()?)) {
                Ok(Some(list)) => RevocationLookup::Present(Arc::new(list)),
                Ok(None) => RevocationLookup::Missing,
                Err(error) => RevocationLookup::Failed(error),
            };
        Ok(Some(Documents { discovery: Arc::new(Discovery::parse_local(&document)?), revocations }))
    }

    fn read_tool_keys(&self, domain: &Domain) -> Result<Option<Published>, SourceError> {
        use schema::{Discovery, Revocations};
        let document =
            |stem| read_in(&self.documents, &format!("{stem}.json"), Discovery::MAX_BYTES);
        let list = |stem| {
            read_in(&self.lists, &format!("{stem}.revocations.json"), Revocations::MAX_BYTES)
        };
        let (long, short) = (&*format!("{domain}.schemapin"), domain.as_str());
        let (file, is_shared) = match (document(long)?, document(short)?) {
            (Some(file), agents) => (file, agents.is_some()),
            (None, Some(file)) => (file, false),
            (None, None) => return Ok(None),
        };
        let list = match list(long)? {
            None if !is_shared => list(short)?,
            own => own,
        };
        let revocations = list.as_deref().map(Revocations::parse).transpose()?.map(Arc::new);
        Ok(Some(Published { discovery: Discovery::parse(&file)?.into(), revocations }))
    }
}

#[async_trait]
impl Source for Directory {
    async fn documents(
        &self,
        domain: &Domain,
        _: Freshness,
        _: UnixTime,
    ) -> Result<Option<Documents>, SourceError> {
        let (directory, domain) = (self.clone(), domain.clone());
        run_blocking(move || directory.read(&domain)).await
    }

    async fn vector_keys(
        &self,
        domain: &Domain,
        _: Freshness,
    ) -> Result<Option<Arc<VectorKeys>>, SourceError> {
        let (folder, name) = (self.documents.clone(), VectorKeys::file_name(domain));
        let file = run_blocking(move || read_in(&folder, &name, VectorKeys::MAX_BYTES)).await?;
        Ok(file.as_deref().map(VectorKeys::parse).transpose()?.map(Arc::new))
    }

    async fn tool_keys(
        &self,
        at: &Location,
        _: Freshness,
    ) -> Result<Option<Published>, SourceError> {
        let (directory, domain) = (self.clone(), at.domain().clone());
        run_blocking(move || directory.read_tool_keys(&domain)).await
    }
}

pub(crate) async fn run_blocking<T: Send + 'static>(
    read: impl FnOnce() -> Result<T, SourceError> + Send + 'static,
) -> Result<T, SourceError> {
    let read = tokio::task::spawn_blocking(read).await;
    read.map_err(|error| SourceError::Unavailable(error.to_string()))?
}

fn read_in(folder: &Path, name: &str, limit: usize) -> Result<Option<Vec<u8>>, SourceError> {
    let failed =
        |path: &Path, error| SourceError::Unavailable(format!("{}: {error}", path.display()));
    // A folder that has gone is a failure, and not a domain that is absent.
    folder.read_dir().map_err(|error| failed(folder, error))?;
    let path = folder.join(name);
    read_if_present(&path, limit).map_err(|error| failed(&path, error))
}
