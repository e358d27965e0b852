use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use pinproof_core::UnixTime;
use pinproof_core::agent::wba::{
    DirectoryUrl, Fault, HttpRequest, KeyDirectory, Rules, Signature, SignedRequest,
};
use pinproof_core::agent::{Card, Documents, Domain, SourceError, VectorKeys};
use pinproof_core::schema::{Location, Published};

/// How new the documents must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// A cached copy will do while its server says so.
    Cached,
    /// Fetched since this moment, if the source's limit on refetching allows.
    Since(Instant),
}

/// Somewhere that domains' documents come from.
#[async_trait]
pub trait Source: Send + Sync {
    /// The documents of `domain`, or `None` if this source is sure that it has none.
    async fn documents(
        &self,
        _domain: &Domain,
        _freshness: Freshness,
        _now: UnixTime,
    ) -> Result<Option<Documents>, SourceError> {
        Ok(None)
    }

    /// The vector key ring of `domain`, or `None` if this source is sure that it has none.
    async fn vector_keys(
        &self,
        _domain: &Domain,
        _freshness: Freshness,
    ) -> Result<Option<Arc<VectorKeys>>, SourceError> {
        Ok(None)
    }

    /// The agent card of `domain`, or `None` if this source is sure that it has none.
    async fn card(
        &self,
        _domain: &Domain,
        _freshness: Freshness,
    ) -> Result<Option<Arc<Card>>, SourceError> {
        Ok(None)
    }

    /// The Web Bot Auth key directory at `url`, or `None` if this source is sure that it has none.
    async fn key_directory(
        &self,
        _url: &DirectoryUrl,
        _freshness: Freshness,
    ) -> Result<Option<Arc<KeyDirectory>>, SourceError> {
        Ok(None)
    }

    /// The SchemaPin documents at `location`, or `None` if this source is sure that it has none.
    async fn tool_keys(
        &self,
        _location: &Location,
        _freshness: Freshness,
    ) -> Result<Option<Published>, SourceError> {
        Ok(None)
    }
}

/// Sources in order. The first with a discovery document also supplies the revocation list, the card and
/// the vector key ring.
#[derive(Default)]
pub struct Sources {
    all: Vec<Box<dyn Source>>,
    #[cfg(feature = "dns")]
    dns: Option<crate::Dns>,
}

impl Sources {
    /// No sources yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a source, to be asked after the others.
    #[must_use]
    pub fn then(mut self, source: impl Source + 'static) -> Self {
        self.all.push(Box::new(source));
        self
    }

    /// Also checks each discovery document, whatever its source, against its domain's TXT record.
    #[cfg(feature = "dns")]
    #[must_use]
    pub fn checked_by(self, dns: crate::Dns) -> Self {
        Self { dns: Some(dns), ..self }
    }

    /// Checks a request's Web Bot Auth signatures, apart from any credential. The first that verifies wins.
    ///
    /// The request chooses the directory, so this says only who signed. Whether to trust them is yours to say.
    pub async fn verify_signature(
        &self,
        request: &HttpRequest,
        rules: &Rules,
        now: UnixTime,
    ) -> Result<SignedRequest, Fault> {
        let (since, mut reported_fault) = (Freshness::Since(Instant::now()), Fault::Unsigned);
        for signature in Signature::all(request) {
            let attempt = async |freshness| {
                let signature = signature.as_ref().map_err(Clone::clone)?;
                signature.check_time(rules, now)?;
                let url = signature.directory();
                let directory = self.key_directory(url, freshness).await;
                let directory =
                    directory.map_err(|error| Fault::Directory { url: url.clone(), error })?;
                signature.verify(&directory, rules, now)
            };
            let outcome = match attempt(Freshness::Cached).await {
                Err(Fault::UnknownKey { .. }) => attempt(since).await,
                outcome => outcome,
            };
            match outcome {
                Ok(signed) => return Ok(signed),
                Err(fault) if !reported_fault.is_invalid() => reported_fault = fault,
                Err(_) => {}
            }
        }
        Err(reported_fault)
    }

    pub(crate) async fn key_directory(
        &self,
        url: &DirectoryUrl,
        freshness: Freshness,
    ) -> Result<Arc<KeyDirectory>, SourceError> {
        for source in &self.all {
            if let Some(directory) = source.key_directory(url, freshness).await? {
                return Ok(directory);
            }
        }
        Err(SourceError::Unavailable("no source has one; offline, give a copy of it".into()))
    }

    pub(crate) async fn tool_keys(
        &self,
        location: &Location,
        freshness: Freshness,
    ) -> Result<Published, SourceError> {
        for source in &self.all {
            if let Some(published) = source.tool_keys(location, freshness).await? {
                return Ok(published);
            }
        }
        Err(SourceError::Unavailable("no source has them".into()))
    }

    /// The documents of `domain`. Only "absent" moves on to the next source: if a failure did,
    /// breaking one source would choose another.
    pub async fn documents(
        &self,
        domain: &Domain,
        freshness: Freshness,
        now: UnixTime,
    ) -> Result<Documents, SourceError> {
        self.find(domain, freshness, now).await.map(|(_, documents)| documents)
    }

    pub(crate) async fn find(
        &self,
        domain: &Domain,
        freshness: Freshness,
        now: UnixTime,
    ) -> Result<(&dyn Source, Documents), SourceError> {
        for source in &self.all {
            if let Some(documents) = source.documents(domain, freshness, now).await? {
                #[cfg(feature = "dns")]
                if let Some(dns) =
                    self.dns.as_ref().filter(|_| documents.discovery.entity() == domain)
                {
                    dns.check(&documents.discovery).await?;
                }
                return Ok((&**source, documents));
            }
        }
        Err(SourceError::Unavailable("no source has one".into()))
    }
}
