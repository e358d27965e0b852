//! The keys that pins are checked against: given once, or fetched from a domain again and again.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use pinproof_core::vector::Verifier;

pub use crate::portable::keys::KeyEntry;
use crate::portable::keys::{DomainKeys, verifier};
use crate::{Failure, Outcome, agent};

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

struct Published {
    source: agent::Verifier,
    settings: DomainKeys,
    last: Mutex<Option<(Instant, Verifier)>>,
}

impl Keys {
    /// The keys of a JWK Set, and `keys`, which take the place of any there with their ids.
    pub fn new(ring: Option<&[u8]>, keys: &[KeyEntry], accepts_v1: bool) -> Outcome<Self> {
        let source = Source::Given(verifier(ring, keys, accepts_v1)?);
        Ok(Self { source, accepts_v1 })
    }

    /// The keys that a domain publishes, as `source` finds them. Nothing is fetched yet.
    pub fn of_domain(source: agent::Verifier, options_json: &str) -> Outcome<Self> {
        let settings = DomainKeys::parse(options_json)?;
        let (accepts_v1, last) = (settings.accepts_v1, Mutex::default());
        Ok(Self {
            source: Source::Domain(Arc::new(Published { source, settings, last })),
            accepts_v1,
        })
    }

    /// What has been pinned of the domain, as JSON. This blocks.
    pub fn save_pins(&self) -> Outcome<String> {
        match &self.source {
            Source::Given(_) => {
                Err(Failure::argument("only a verifier of a domain's keys has pins"))
            }
            Source::Domain(published) => published.source.save_pins(),
        }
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
        if let Some((_, verifier)) =
            old.as_ref().filter(|(at, _)| at.elapsed() < self.settings.refresh)
        {
            return Ok(verifier.clone());
        }
        let ring = self.source.vector_keys(&self.settings.domain, self.settings.now)?;
        let verifier = self.settings.verifier(ring, old.map(|(_, verifier)| verifier));
        *last() = Some((fetched_at, verifier.clone()));
        Ok(verifier)
    }
}
