//! The keys that pins are checked against, as their owner gives them.

use std::time::Duration;

use pinproof_core::UnixTime;
use pinproof_core::agent::Domain;
use pinproof_core::keys::{KeyRing, KeyRingError, PublicKey, Validity};
use pinproof_core::vector::{Verifier, Versions};
use serde::Deserialize;

use crate::{Failure, Outcome, options, parse};

/// A key's id, the contents of its file, and the bounds of its window in seconds since 1970.
pub type KeyEntry = (String, Vec<u8>, Option<i64>, Option<i64>);

/// A verifier of the keys of a JWK Set, and of `keys`, which take the place of any there with their ids.
pub fn verifier(ring: Option<&[u8]>, keys: &[KeyEntry], accepts_v1: bool) -> Outcome<Verifier> {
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
    Ok(Verifier::new(ring).accepting(versions(accepts_v1)))
}

fn versions(accepts_v1: bool) -> Versions {
    if accepts_v1 { Versions::V1AndV2 } else { Versions::V2 }
}

/// How to follow the keys that a domain publishes.
pub struct DomainKeys {
    /// The domain.
    pub domain: Domain,
    /// Whether pins of version 1 are accepted.
    pub accepts_v1: bool,
    /// The age at which the keys are looked up again.
    pub refresh: Duration,
    /// The time to judge the domain's documents at, in seconds since 1970, if not the present.
    pub now: Option<i64>,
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

impl DomainKeys {
    /// Reads the options.
    pub fn parse(options_json: &str) -> Outcome<Self> {
        let DomainOptions { domain, accept_v1, refresh, now } = options(options_json)?;
        let refresh = Duration::try_from_secs_f64(refresh).map_err(Failure::argument)?;
        Ok(Self { domain: parse(&domain)?, accepts_v1: accept_v1, refresh, now })
    }

    /// A verifier of `ring`. One gets faster with use, so `last` is kept while its keys stay the same.
    pub fn verifier(&self, ring: KeyRing, last: Option<Verifier>) -> Verifier {
        let same = last.filter(|verifier| *verifier.ring() == ring);
        same.unwrap_or_else(|| Verifier::new(ring).accepting(versions(self.accepts_v1)))
    }
}
