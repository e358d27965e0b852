//! An issuer that is believed, and the cache of its keys.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::config::IssuerConfig;
use super::fetch;
use super::refusal::Refusal;
use super::subject::{KeySet, SubjectToken};

/// After this the keys are fetched again, so that one which the issuer withdrew stops working.
const MAX_AGE: Duration = Duration::from_secs(300);
/// How old the keys may get while the issuer is down.
const MAX_STALE_AGE: Duration = Duration::from_secs(3600);
/// Anyone can send a token with an unknown `kid`, so this bounds the load on the issuer.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(5);

pub struct OidcIssuer {
    pub config: IssuerConfig,
    /// The keys, and when they were asked for.
    cached: Mutex<Option<(Instant, Arc<KeySet>)>>,
    /// Held while fetching.
    fetches: tokio::sync::Mutex<Fetches>,
}

#[derive(Default)]
struct Fetches {
    /// When the next may start.
    next: Option<Instant>,
    /// When the last ended, and how.
    last: Option<(Instant, Result<Arc<KeySet>, String>)>,
}

impl OidcIssuer {
    pub fn new(config: IssuerConfig) -> Result<Self> {
        fetch::check(&config).with_context(|| format!("the issuer {}", config.name))?;
        Ok(Self { config, cached: Mutex::default(), fetches: tokio::sync::Mutex::default() })
    }

    /// The token's claims, if it is this issuer's.
    pub async fn verify(&self, token: &SubjectToken<'_>) -> Result<Value, Refusal> {
        let keys = self.keys(token.kid.as_deref()).await.map_err(|cause| {
            Refusal::unavailable("the keys of the token's issuer cannot be read").because(cause)
        })?;
        token.verify(&keys, &self.config)
    }

    async fn keys(&self, kid: Option<&str>) -> Result<Arc<KeySet>, String> {
        if let Some(path) = &self.config.jwks_file {
            return fetch::read(path).map(Arc::new).map_err(|error| format!("{error:#}"));
        }
        let arrived = Instant::now();
        let cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let usable =
            cached.filter(|(at, keys)| at.elapsed() < MAX_STALE_AGE && keys.find(kid).is_some());
        if let Some((at, keys)) = usable {
            // One request refreshes old keys, and the others do not wait for it.
            if at.elapsed() >= MAX_AGE
                && let Ok(mut fetches) = self.fetches.try_lock()
                && fetches.next.is_none_or(|next| next <= arrived)
            {
                return Ok(self.fetch(&mut fetches).await.unwrap_or(keys));
            }
            return Ok(keys);
        }
        // Waiting for the next fetch, rather than refusing, lets the issuer rotate with no failure.
        let mut fetches = self.fetches.lock().await;
        if let Some((_, outcome)) = fetches.last.as_ref().filter(|(ended, _)| *ended >= arrived) {
            return outcome.clone();
        }
        sleep_until(fetches.next.unwrap_or(arrived)).await;
        self.fetch(&mut fetches).await
    }

    async fn fetch(&self, fetches: &mut Fetches) -> Result<Arc<KeySet>, String> {
        let started = Instant::now();
        // Set first, since a client that hangs up cancels the rest.
        fetches.next = Some(started + MIN_FETCH_INTERVAL);
        let outcome = fetch::download(&self.config).await;
        let outcome = outcome.map(Arc::new).map_err(|error| format!("{error:#}"));
        match &outcome {
            Ok(keys) => {
                let fetched = Some((started, keys.clone()));
                *self.cached.lock().unwrap_or_else(PoisonError::into_inner) = fetched;
            }
            Err(error) => {
                tracing::warn!(issuer = %self.config.name, %error, "cannot fetch an issuer's keys");
            }
        }
        fetches.last = Some((Instant::now(), outcome.clone()));
        outcome
    }
}
