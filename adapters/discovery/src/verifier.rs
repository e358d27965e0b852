use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use futures::future::join_all;
use pinproof_core::UnixTime;
use pinproof_core::agent::wba::{Fault, HttpRequest};
use pinproof_core::agent::{
    Card, Credential, Documents, Domain, Evidence, PinState, Policy, Possession, Rejection,
    SourceError, Verified, VerifiedCard, verify_card, verify_request, verify_vector_keys,
};
use pinproof_core::encoding::Digest;
use pinproof_core::keys::KeyRing;

use crate::credential_cache::CredentialCache;
use crate::{Freshness, PinStore, PinStoreError, Source, Sources};

/// Why a credential, a card or a key ring was not accepted.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error(transparent)]
    PinStore(#[from] PinStoreError),
}

/// Verifies credentials. Keep one and share it, since it holds the caches and the pins.
///
/// A token that it has accepted is quick to verify again, though every step is run again.
pub struct Verifier {
    sources: Sources,
    policy: Arc<Policy>,
    pins: PinStore,
    cache: CredentialCache,
}

impl Verifier {
    /// A verifier that asks `sources` for documents.
    pub fn new(sources: Sources, policy: Policy, pins: PinStore) -> Self {
        Self { sources, policy: Arc::new(policy), pins, cache: CredentialCache::new() }
    }

    /// Its policy.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Runs all twelve steps, fetching only what the steps so far have shown to be needed.
    pub async fn verify(&self, token: &str, now: UnixTime) -> Result<Verified, Error> {
        self.run(token, None, now).await
    }

    /// As [`Self::verify`], for a token that came in the `header` of `request`, which is in lower case. If
    /// the token is bound to a key, the request must be signed by that key.
    pub async fn verify_request(
        &self,
        token: &str,
        request: &HttpRequest,
        header: &'static str,
        now: UnixTime,
    ) -> Result<Verified, Error> {
        self.run(token, Some(Possession::new(request, header)), now).await
    }

    /// Runs the steps again on the `token` that gave `earlier`, for a request that has had to wait.
    pub async fn verify_again(
        &self,
        token: &str,
        earlier: &Verified,
        now: UnixTime,
    ) -> Result<Verified, Error> {
        self.run(token, Some(Possession::as_proved(earlier)), now).await
    }

    /// Verifies the credential by which `trail` names its agent, as valid `at` that time. The policy's
    /// audience is not used. The outcome is for `pinproof_intent::Expected::agent`.
    #[cfg(feature = "trail")]
    pub async fn verify_trail(
        &self,
        trail: &pinproof_core::trail::Trail,
        at: UnixTime,
        now: UnixTime,
    ) -> Result<Result<Verified, Rejection>, PinStoreError> {
        let Some((token, proof)) = trail.credential().zip(trail.possession(at)) else {
            return Ok(Err(Rejection::NotForTrail));
        };
        match self.run(token, Some(proof), now).await {
            Ok(agent) => Ok(Ok(agent)),
            Err(Error::Rejected(error)) => Ok(Err(error)),
            Err(Error::PinStore(error)) => Err(error),
        }
    }

    async fn run(
        &self,
        token: &str,
        possession: Option<Possession>,
        now: UnixTime,
    ) -> Result<Verified, Error> {
        // One that is too long is refused by the parser, unhashed.
        let hash = (token.len() <= Credential::MAX_BYTES).then(|| Digest::of(token.as_bytes()));
        let credential = match hash.and_then(|hash| self.cache.get(&hash)) {
            Some(credential) => credential,
            None => Arc::new(Credential::parse(token)?),
        };
        let verified = self.fetch_and_verify(&credential, possession, now).await?;
        if let Some(hash) = hash {
            self.cache.insert(hash, token.len(), credential);
        }
        Ok(verified)
    }

    async fn fetch_and_verify(
        &self,
        credential: &Arc<Credential>,
        mut possession: Option<Possession>,
        now: UnixTime,
    ) -> Result<Verified, Error> {
        let (start, mut evidence, mut refetched) =
            (Instant::now(), Evidence::new(), HashSet::new());
        // Each round adds or refetches a domain or a directory, of which a request names a dozen at most.
        loop {
            let outcome = self.run_steps(credential, &possession, &evidence, now).await?;
            let (domains, directory, freshness) = match outcome {
                Ok(verified) => return Ok(verified),
                Err(Rejection::NotFetched(domains)) => (domains, None, Freshness::Cached),
                Err(Rejection::DirectoryNotFetched(url)) => {
                    (Vec::new(), Some(url), Freshness::Cached)
                }
                Err(Rejection::Possession(Fault::UnknownKey { url, .. }))
                    if refetched.insert(url.to_string()) =>
                {
                    (Vec::new(), Some(url), Freshness::Since(start))
                }
                Err(rejection) => match rejection.may_be_stale() {
                    Some(domain) if refetched.insert(domain.to_string()) => {
                        (vec![domain.clone()], None, retry_freshness(&rejection, start))
                    }
                    _ => return Err(rejection.into()),
                },
            };
            let fetch = |domain: Domain| async move {
                let documents = self.sources.documents(&domain, freshness, now).await;
                (domain, documents)
            };
            evidence.extend(join_all(domains.into_iter().map(fetch)).await);
            if let Some((url, possession)) = directory.zip(possession.as_mut()) {
                let fetched = self.sources.key_directory(&url, freshness).await;
                possession.add(url, fetched);
            }
        }
    }

    /// Runs the steps as far as `evidence` goes.
    async fn run_steps(
        &self,
        credential: &Arc<Credential>,
        possession: &Option<Possession>,
        evidence: &Evidence,
        now: UnixTime,
    ) -> Result<Result<Verified, Rejection>, PinStoreError> {
        let steps = |pin_state: &mut _| {
            verify_request(credential, possession.as_ref(), evidence, &self.policy, pin_state, now)
        };
        // No step reads the pin state before there are documents, and none passes without them.
        if evidence.is_empty() {
            return Ok(steps(&mut PinState::default()));
        }
        if let Some(outcome) = self.pins.try_verify(evidence, steps) {
            return Ok(outcome);
        }
        let (credential, possession, evidence) =
            (credential.clone(), possession.clone(), evidence.clone());
        let (pins, policy) = (self.pins.clone(), self.policy.clone());
        off_runtime(move || {
            pins.verify(&evidence, |pin_state| {
                verify_request(&credential, possession.as_ref(), &evidence, &policy, pin_state, now)
            })
        })
        .await
    }

    /// The keys that `domain` publishes for its pins and seals, with their revocations.
    ///
    /// Ask again before each job, or every minute or so, to hear of revocations. The documents are cached.
    pub async fn vector_keys(&self, domain: &Domain, now: UnixTime) -> Result<KeyRing, Error> {
        let attempt = |freshness| async move {
            let (source, documents) = self.look_up(domain, freshness, now).await?;
            let ring = source.vector_keys(domain, freshness).await.and_then(published);
            let ring = ring.map_err(|error| Rejection::Ring { domain: domain.clone(), error })?;
            let (domain, policy) = (domain.clone(), self.policy.clone());
            let check = move |pin_state: &mut _| {
                verify_vector_keys(&domain, &documents, &ring, &policy, pin_state, now)
            };
            Ok(self.with_pin_state(check).await??)
        };
        retry_if_stale(attempt).await
    }

    /// Checks that `domain` signed `card`.
    pub async fn verify_card(
        &self,
        domain: &Domain,
        card: &Card,
        now: UnixTime,
    ) -> Result<VerifiedCard, Error> {
        retry_if_stale(|freshness| async move {
            let (_, documents) = self.look_up(domain, freshness, now).await?;
            self.check_card(domain, documents, Arc::new(card.clone()), now).await
        })
        .await
    }

    /// Fetches and checks the card that `domain` serves.
    pub async fn card(&self, domain: &Domain, now: UnixTime) -> Result<VerifiedCard, Error> {
        retry_if_stale(|freshness| async move {
            let (source, documents) = self.look_up(domain, freshness, now).await?;
            let card = source.card(domain, freshness).await.and_then(published);
            let card = card.map_err(|error| Rejection::Card { domain: domain.clone(), error })?;
            self.check_card(domain, documents, card, now).await
        })
        .await
    }

    async fn check_card(
        &self,
        domain: &Domain,
        documents: Documents,
        card: Arc<Card>,
        now: UnixTime,
    ) -> Result<VerifiedCard, Error> {
        let (domain, policy) = (domain.clone(), self.policy.clone());
        Ok(self
            .with_pin_state(move |pin_state| {
                verify_card(&domain, &documents, &card, &policy, pin_state, now)
            })
            .await??)
    }

    async fn look_up(
        &self,
        domain: &Domain,
        freshness: Freshness,
        now: UnixTime,
    ) -> Result<(&dyn Source, Documents), Rejection> {
        self.policy.check_issuer(domain)?;
        let found = self.sources.find(domain, freshness, now).await;
        found.map_err(|error| Rejection::Discovery { domain: domain.clone(), error })
    }

    async fn with_pin_state<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut PinState) -> T + Send + 'static,
    ) -> Result<T, PinStoreError> {
        if !self.pins.is_on_disk() {
            return self.pins.update(change);
        }
        let pins = self.pins.clone();
        off_runtime(move || pins.update(change)).await
    }
}

pub(crate) async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}

fn published<T>(document: Option<T>) -> Result<T, SourceError> {
    document.ok_or_else(|| SourceError::Unavailable("the domain publishes none".into()))
}

/// How new documents must be to be worth another try, in a verification that began at `start`.
fn retry_freshness(rejection: &Rejection, start: Instant) -> Freshness {
    match rejection.cause() {
        // The domain may have changed between our fetches of its document and its list.
        Rejection::List { .. } | Rejection::ListRolledBack { .. } => {
            Freshness::Since(Instant::now())
        }
        _ => Freshness::Since(start),
    }
}

/// Tries with cached documents, and again with new ones if those could change the outcome.
async fn retry_if_stale<T, F>(attempt: impl Fn(Freshness) -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let start = Instant::now();
    match attempt(Freshness::Cached).await {
        Err(Error::Rejected(rejection)) if rejection.may_be_stale().is_some() => {
            attempt(retry_freshness(&rejection, start)).await
        }
        outcome => outcome,
    }
}
