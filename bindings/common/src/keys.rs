//! The keys that pins are checked against: given once, or fetched from a domain again and again.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use pinproof_core::UnixTime;
use pinproof_core::agent::Domain;
use pinproof_core::keys::{KeyRing, KeyRingError, PublicKey, Validity};
use pinproof_core::vector::{Verifier, Versions};
use serde::Deserialize;

use crate::{Failure, Outcome, agent, options};

/// A key's id, the contents of its file, and the bounds of its window in seconds since 1970.
pub type KeyEntry = (String, Vec<u8>, Option<i64>, Option<i64>);

/// Trusted keys. Clones share them.
#[derive(Clone)]
pub struct Keys {
    source: Source,
    accepts_v1: bool,
}

#[derive(Clone)]
enum Source {
    Given(Verifier),
    Domain(Arc<Published>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DomainOptions {
    domain: String,
    accept_v1: bool,
    /// In seconds.
    refresh: f64,
    now: Option<i64>,
}

struct Published {
    source: agent::Verifier,
    domain: Domain,
    versions: Versions,
    refresh: Duration,
    now: Option<i64>,
    last: Mutex<Option<(Instant, Verifier)>>,
}

fn versions(accepts_v1: bool) -> Versions {
    if accepts_v1 { Versions::V1AndV2 } else { Versions::V2 }
}

impl Keys {
    /// The keys of a JWK Set, and `keys`, which take the place of any there with their ids.
    pub fn new(ring: Option<&[u8]>, keys: &[KeyEntry], accepts_v1: bool) -> Outcome<Self> {
        let invalid = |why: KeyRingError| Failure::new(why.code(), why);
        let listed = ring.map(KeyRing::from_jwks).transpose().map_err(invalid)?;
        let mut ring = KeyRing::default();
        for (kid, file, from, until) in keys {
            let key = PublicKey::decode(file)
                .map_err(|why| Failure::argument(format!("key {kid:?}: {why}")))?;
            let [from, until] = [from, until].map(|time| time.map(UnixTime::from_seconds));
            ring.insert(kid, key, Validity { from, until }).map_err(invalid)?;
        }
        for entry in listed.iter().flat_map(KeyRing::keys) {
            if ring.get(&entry.kid).is_none() {
                ring.add(entry.clone()).map_err(invalid)?;
            }
        }
        let source = Source::Given(Verifier::new(ring).accepting(versions(accepts_v1)));
        Ok(Self { source, accepts_v1 })
    }

    /// The keys that a domain publishes, as `source` finds them. Nothing is fetched yet.
    pub fn of_domain(source: agent::Verifier, options_json: &str) -> Outcome<Self> {
        let DomainOptions { domain, accept_v1, refresh, now } = options(options_json)?;
        let source = Source::Domain(Arc::new(Published {
            source,
            domain: domain.parse().map_err(Failure::argument)?,
            versions: versions(accept_v1),
            refresh: Duration::try_from_secs_f64(refresh).map_err(Failure::argument)?,
            now,
            last: Mutex::default(),
        }));
        Ok(Self { source, accepts_v1: accept_v1 })
    }

    /// Whether pins of version 1 are accepted.
    pub fn accept_v1(&self) -> bool {
        self.accepts_v1
    }

    /// Whether using them can wait for the network.
    pub fn are_online(&self) -> bool {
        matches!(&self.source, Source::Domain(published) if published.source.is_online())
    }

    /// Checks that what the key `kid` signs would be trusted, if these are a domain's keys.
    pub fn check_published(&self, kid: &str) -> Outcome<()> {
        match matches!(self.source, Source::Given(_)) || self.current()?.ring().get(kid).is_some() {
            true => Ok(()),
            false => Err(Failure::new(
                "UNKNOWN_KEY",
                format!("the domain does not publish the key {kid:?}"),
            )),
        }
    }

    /// The keys as they are now, as a JWK Set.
    pub fn jwks(&self) -> Outcome<String> {
        Ok(self.current()?.ring().to_jwks())
    }

    pub(crate) fn current(&self) -> Outcome<Verifier> {
        match &self.source {
            Source::Given(verifier) => Ok(verifier.clone()),
            Source::Domain(published) => published.current(),
        }
    }
}

impl Published {
    /// Old keys are never used when new ones cannot be had: an outage must not hide a revocation.
    fn current(&self) -> Outcome<Verifier> {
        let last = || self.last.lock().unwrap_or_else(PoisonError::into_inner);
        // The lock is not held while fetching, since the process may fork meanwhile.
        let (old, fetched_at) = (last().clone(), Instant::now());
        if let Some((_, verifier)) = old.as_ref().filter(|(at, _)| at.elapsed() < self.refresh) {
            return Ok(verifier.clone());
        }
        let ring = self.source.vector_keys(&self.domain, self.now)?;
        // A verifier gets faster with use, so it is kept while its keys stay the same.
        let same = old.map(|(_, verifier)| verifier).filter(|verifier| *verifier.ring() == ring);
        let verifier = same.unwrap_or_else(|| Verifier::new(ring).accepting(self.versions));
        *last() = Some((fetched_at, verifier.clone()));
        Ok(verifier)
    }
}
