//! Documents from a domain's `.well-known` URLs.

mod addresses;
mod cache;
mod client;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use pinproof_core::UnixTime;
use pinproof_core::agent::wba::{DirectoryUrl, KeyDirectory};
use pinproof_core::agent::{
    Card, Discovery, Documents, Domain, RevocationLookup, Revocations, SourceError, VectorKeys,
};
use pinproof_core::schema::{self, Location, Published};
use reqwest::header::HeaderMap;

pub use self::addresses::ConnectTo;
pub(crate) use self::cache::parsed_size;
use self::cache::{Cache, Lifetimes};
use self::client::Client;
use crate::{Freshness, Source};

const DISCOVERY: Lifetimes =
    Lifetimes { max_age_cap: Duration::from_secs(3600), stale_if_error: Duration::from_secs(3600) };
/// A stale list is never used: an outage must not keep a revoked credential alive.
const REVOCATIONS: Lifetimes =
    Lifetimes { max_age_cap: Duration::from_secs(300), stale_if_error: Duration::ZERO };

/// How [`Https`] reaches servers. `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` are obeyed too.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HttpsOptions {
    /// Files of PEM certificates to trust beside the system's.
    pub ca_certificates: Vec<Vec<u8>>,
    /// Other places to connect to. The first rule that matches is used.
    pub connect_to: Vec<ConnectTo>,
    /// Whether a name may resolve to a private, loopback or other non-public address.
    pub allow_private_addresses: bool,
    /// The limit on each fetch, from resolving the name to the last byte. By default 10 seconds.
    pub timeout: Duration,
}

impl Default for HttpsOptions {
    fn default() -> Self {
        let timeout = Duration::from_secs(10);
        Self {
            ca_certificates: Vec::new(),
            connect_to: Vec::new(),
            allow_private_addresses: false,
            timeout,
        }
    }
}

/// Options that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub(crate) String);

/// Fetches documents over HTTPS, and caches them as their servers allow.
pub struct Https {
    client: Client,
    documents: Cache<Discovery>,
    lists: Cache<Revocations>,
    rings: Cache<VectorKeys>,
    cards: Cache<Card>,
    directories: Cache<KeyDirectory>,
    tool_keys: Cache<schema::Discovery>,
    tool_lists: Cache<schema::Revocations>,
}

impl Https {
    /// Nothing is fetched yet.
    pub fn new(options: HttpsOptions) -> Result<Self, SetupError> {
        Ok(Self {
            client: Client::new(options)?,
            documents: Cache::new(DISCOVERY),
            lists: Cache::new(REVOCATIONS),
            cards: Cache::new(DISCOVERY),
            // Taking a key off a ring or a directory withdraws it too.
            rings: Cache::new(REVOCATIONS),
            directories: Cache::new(REVOCATIONS),
            tool_keys: Cache::new(REVOCATIONS),
            tool_lists: Cache::new(REVOCATIONS),
        })
    }
}

#[async_trait]
impl Source for Https {
    async fn documents(
        &self,
        domain: &Domain,
        freshness: Freshness,
        _: UnixTime,
    ) -> Result<Option<Documents>, SourceError> {
        let url = format!("https://{domain}{}", Discovery::PATH);
        let fetch = || self.client.get(domain, &url, Discovery::MAX_BYTES, Discovery::parse);
        let Some(discovery) = self.documents.get_keys(&url, freshness, fetch).await? else {
            return Ok(None);
        };
        // The verifier refuses such a document, and its endpoint would be on another host.
        if discovery.entity() != domain {
            return Ok(Some(Documents { discovery, revocations: RevocationLookup::Missing }));
        }
        let declared = discovery.revocation_endpoint();
        let url =
            declared.map_or_else(|| format!("https://{domain}{}", Revocations::PATH), String::from);
        let fetch = self.client.get(domain, &url, Revocations::MAX_BYTES, Revocations::parse);
        let revocations = match self.lists.get(&url, freshness, fetch).await {
            Ok(Some(list)) => RevocationLookup::Present(list),
            Ok(None) if declared.is_none() => RevocationLookup::NotPublished,
            Ok(None) => RevocationLookup::Missing,
            Err(error) => RevocationLookup::Failed(error),
        };
        Ok(Some(Documents { discovery, revocations }))
    }

    async fn vector_keys(
        &self,
        domain: &Domain,
        freshness: Freshness,
    ) -> Result<Option<Arc<VectorKeys>>, SourceError> {
        let url = format!("https://{domain}{}", VectorKeys::PATH);
        let fetch = self.client.get(domain, &url, VectorKeys::MAX_BYTES, VectorKeys::parse);
        self.rings.get(&url, freshness, fetch).await
    }

    async fn card(
        &self,
        domain: &Domain,
        freshness: Freshness,
    ) -> Result<Option<Arc<Card>>, SourceError> {
        let url = format!("https://{domain}{}", Card::PATH);
        self.cards
            .get(&url, freshness, self.client.get(domain, &url, Card::MAX_BYTES, Card::parse))
            .await
    }

    async fn key_directory(
        &self,
        url: &DirectoryUrl,
        freshness: Freshness,
    ) -> Result<Option<Arc<KeyDirectory>>, SourceError> {
        let parse = |headers: &HeaderMap, body: &[u8]| {
            let headers = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
            KeyDirectory::parse_response(url.host(), headers, body)
        };
        let fetch = self.client.get_with_headers(
            url.host(),
            url.location(),
            KeyDirectory::MAX_BYTES,
            parse,
        );
        self.directories.get(url.location(), freshness, fetch).await
    }

    async fn tool_keys(
        &self,
        at: &Location,
        freshness: Freshness,
    ) -> Result<Option<Published>, SourceError> {
        use schema::{Discovery, Revocations};
        let fetch =
            self.client.get(at.domain(), at.as_str(), Discovery::MAX_BYTES, Discovery::parse);
        let Some(discovery) = self.tool_keys.get(at.as_str(), freshness, fetch).await? else {
            return Ok(None);
        };
        let Some(at) = discovery.revocation_endpoint() else {
            return Ok(Some(Published { discovery, revocations: None }));
        };
        let fetch =
            self.client.get(at.domain(), at.as_str(), Revocations::MAX_BYTES, Revocations::parse);
        match self.tool_lists.get(at.as_str(), freshness, fetch).await? {
            None => Err(SourceError::Unavailable(format!("{}: status 404", at.as_str()))),
            revocations => Ok(Some(Published { discovery, revocations })),
        }
    }
}
