use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use futures::future::join_all;
use pinproof_core::UnixTime;
use pinproof_core::agent::{Credential, Domain, Evidence, Policy, Rejection, Verified, verify};

use crate::{Freshness, PinStore, PinStoreError, Sources};

/// Why a credential was not accepted.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error(transparent)]
    PinStore(#[from] PinStoreError),
}

/// Verifies credentials. Keep one and share it, since it holds the caches and the pins.
pub struct Verifier {
    sources: Sources,
    policy: Arc<Policy>,
    pins: PinStore,
}

impl Verifier {
    /// A verifier that asks `sources` for documents.
    pub fn new(sources: Sources, policy: Policy, pins: PinStore) -> Self {
        Self { sources, policy: Arc::new(policy), pins }
    }

    /// Runs all twelve steps, fetching only what the steps so far have shown to be needed.
    pub async fn verify(&self, token: &str, now: UnixTime) -> Result<Verified, Error> {
        let credential = Arc::new(Credential::parse(token)?);
        let (start, mut evidence, mut refetched) =
            (Instant::now(), Evidence::new(), HashSet::new());
        // Each round adds or refetches a domain, and a credential names four at most.
        loop {
            let (domains, freshness) = match self.judge(&credential, &evidence, now).await? {
                Ok(verified) => return Ok(verified),
                Err(Rejection::NotFetched(domains)) => (domains, Freshness::Cached),
                Err(rejection) => match rejection.may_be_stale() {
                    Some(domain) if refetched.insert(domain.clone()) => {
                        (vec![domain.clone()], Freshness::Since(start))
                    }
                    _ => return Err(rejection.into()),
                },
            };
            let fetch = |domain: Domain| async move {
                let documents = self.sources.documents(&domain, freshness, now).await;
                (domain, documents)
            };
            evidence.extend(join_all(domains.into_iter().map(fetch)).await);
        }
    }

    async fn judge(
        &self,
        credential: &Arc<Credential>,
        evidence: &Evidence,
        now: UnixTime,
    ) -> Result<Result<Verified, Rejection>, PinStoreError> {
        if !self.pins.is_on_disk() {
            return self
                .pins
                .update(|memory| verify(credential, evidence, &self.policy, memory, now));
        }
        let (pins, policy) = (self.pins.clone(), self.policy.clone());
        let (credential, evidence) = (credential.clone(), evidence.clone());
        let job =
            move || pins.update(|memory| verify(&credential, &evidence, &policy, memory, now));
        match tokio::task::spawn_blocking(job).await {
            Ok(outcome) => outcome,
            Err(failure) => std::panic::resume_unwind(failure.into_panic()),
        }
    }
}
