//! Parsed documents by URL, kept for as long as `Cache-Control` allows.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lru::LruCache;
use pinproof_core::agent::SourceError;
use pinproof_core::encoding::Digest;
use tokio::time::{Instant, sleep_until};

use crate::Freshness;

const MAX_ENTRIES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
/// By the [`parsed_size`] of the documents.
const MAX_BYTES: usize = 64 << 20;
/// For a response that does not say how long it lasts.
const DEFAULT_MAX_AGE: Duration = Duration::from_secs(300);
/// The longest that a 404 is believed.
const NOT_FOUND_MAX_AGE: Duration = Duration::from_secs(60);
/// Tokens can ask for a fetch, by naming an unknown key. Over time they get one for each such interval.
const REFETCH_INTERVAL: Duration = Duration::from_secs(30);
/// How many of those can be saved up, so that one which comes too early does not use up a rotation's only chance.
const REFETCH_BURST: u32 = 6;
/// How long a server may take to publish a key that is already in use. Refetches are this far apart.
const PUBLISH_DELAY: Duration = Duration::from_secs(1);
/// The longest that a server can allow other caches to hold a document that must not be stale.
const MAX_SHARED_AGE: Duration = Duration::from_secs(3600);
/// A cache may serve a copy for a little longer while it revalidates.
const AGE_LEEWAY: Duration = Duration::from_secs(60);
/// How long to wait before retrying a server that failed.
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// The bounds on one kind of document, whatever its server says.
#[derive(Clone, Copy)]
pub(super) struct Lifetimes {
    pub max_age_cap: Duration,
    /// How much longer a copy may serve while its server is down.
    pub stale_if_error: Duration,
}

/// What a response says about keeping it (RFC 9111).
#[derive(Clone, Copy)]
pub(super) struct Directives {
    max_age: Duration,
    /// How long it has been in other caches.
    age: Duration,
    may_be_stale: bool,
}

impl Directives {
    pub fn parse(cache_control: &str, age: u64) -> Self {
        let (mut max_age, mut may_be_stale) = (None, true);
        for directive in cache_control.to_ascii_lowercase().split(',') {
            let (name, value) = directive.split_once('=').unwrap_or((directive, ""));
            let seconds = match name.trim() {
                "max-age" => value.trim().trim_matches('"').parse().unwrap_or(0),
                "no-cache" | "no-store" => 0,
                "must-revalidate" => {
                    may_be_stale = false;
                    continue;
                }
                _ => continue,
            };
            may_be_stale &= seconds > 0;
            max_age = Some(max_age.unwrap_or(u64::MAX).min(seconds));
        }
        Self {
            max_age: max_age.map_or(DEFAULT_MAX_AGE, Duration::from_secs),
            age: Duration::from_secs(age),
            may_be_stale,
        }
    }

    /// Refuses a response that was already stale when it arrived, if its kind is never used stale.
    fn check_age(&self, url: &str, lifetimes: Lifetimes) -> Result<(), SourceError> {
        let limit = self.max_age.min(MAX_SHARED_AGE).max(lifetimes.max_age_cap) + AGE_LEEWAY;
        if self.age <= limit || !lifetimes.stale_if_error.is_zero() {
            return Ok(());
        }
        let (age, limit) = (self.age.as_secs(), limit.as_secs());
        Err(SourceError::Unavailable(format!(
            "{url}: a cache on the way has held it for {age} seconds, and the limit is {limit}"
        )))
    }
}

/// About the memory that `json` takes once it is parsed. For tiny values that is seventy times its length.
pub(crate) fn parsed_size(json: &[u8]) -> usize {
    let values = json.iter().filter(|byte| b",:[{".contains(byte)).count();
    2 * json.len() + 128 * values
}

pub(super) struct Fetched<T> {
    /// `None` if the server has no such document.
    pub value: Option<Arc<T>>,
    pub bytes: usize,
    /// Of the body, to tell whether it has changed.
    pub digest: Digest,
    pub directives: Directives,
}

type Outcome<T> = Result<Option<Arc<T>>, SourceError>;

pub(super) struct Cache<T> {
    lifetimes: Lifetimes,
    entries: Mutex<LruCache<String, Arc<Entry<T>>>>,
}

struct Entry<T> {
    state: Mutex<State<T>>,
    /// Held while fetching. Callers whom the cached copy serves never wait for it.
    fetch_lock: tokio::sync::Mutex<()>,
}

struct State<T> {
    copy: Option<CachedCopy<T>>,
    /// How many fetches have ended, and the error of the last if it failed.
    fetches: u64,
    failure: Option<(Instant, SourceError)>,
    /// When the last refetch began.
    refetched: Option<Instant>,
    /// When the whole burst of refetches will have been saved up again.
    refilled: Instant,
}

struct CachedCopy<T> {
    value: Option<Arc<T>>,
    bytes: usize,
    digest: Digest,
    requested: Instant,
    fresh_until: Instant,
    usable_until: Instant,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T> Cache<T> {
    pub fn new(lifetimes: Lifetimes) -> Self {
        Self { lifetimes, entries: Mutex::new(LruCache::sparse(MAX_ENTRIES)) }
    }

    /// The document at `url`. `fetch` runs only if no copy will do and nobody else is fetching.
    pub async fn get(
        &self,
        url: &str,
        freshness: Freshness,
        fetch: impl Future<Output = Result<Fetched<T>, SourceError>>,
    ) -> Outcome<T> {
        let entry = self.entry(url);
        let (fetches, due) = {
            let state = lock(&entry.state);
            if let Some(outcome) = state.cached_outcome(freshness) {
                return outcome;
            }
            (state.fetches, state.next_refetch())
        };
        // All who arrive in the meantime share the next refetch, so a busy service does not spend its burst at once.
        if let Some(due) = due {
            sleep_until(due).await;
        }
        let _fetch_guard = entry.fetch_lock.lock().await;
        // A fetch that ended meanwhile will do, unless it began too early.
        let is_needed = |state: &State<T>| match freshness {
            Freshness::Cached => state.fetches == fetches,
            Freshness::Since(_) => state.cached_outcome(freshness).is_none(),
        };
        if is_needed(&lock(&entry.state)) {
            let requested = Instant::now();
            // Counted first, since a client that hangs up cancels the rest.
            if freshness != Freshness::Cached {
                lock(&entry.state).count_refetch(requested);
            }
            let fetched = fetch.await.and_then(|fetched| {
                fetched.directives.check_age(url, self.lifetimes).map(|()| fetched)
            });
            lock(&entry.state).record(fetched, requested, self.lifetimes);
            self.evict();
        }
        lock(&entry.state).last_outcome()
    }

    /// As [`Self::get`], for a document that lists keys. If a refetch finds it unchanged, this looks once more a
    /// moment later, since an issuer can sign with a new key just before its server publishes it.
    pub async fn get_keys<F>(
        &self,
        url: &str,
        freshness: Freshness,
        fetch: impl Fn() -> F,
    ) -> Outcome<T>
    where
        F: Future<Output = Result<Fetched<T>, SourceError>>,
    {
        let Freshness::Since(moment) = freshness else {
            return self.get(url, freshness, fetch()).await;
        };
        let (entry, later) = (self.entry(url), moment + PUBLISH_DELAY);
        let seen = lock(&entry.state).digest();
        let outcome = self.get(url, freshness, fetch()).await;
        let is_final = {
            let state = lock(&entry.state);
            // A verifier that has only just met the domain, as a command has, is not kept waiting.
            state.fetches <= 1
                || state.digest() != seen
                || state.cached_outcome(Freshness::Since(later)).is_some()
        };
        if is_final {
            return outcome;
        }
        sleep_until(later.into()).await;
        self.get(url, Freshness::Since(later), fetch()).await
    }

    fn entry(&self, url: &str) -> Arc<Entry<T>> {
        Arc::clone(lock(&self.entries).get_or_insert_ref(url, Entry::new))
    }

    fn evict(&self) {
        let size = |entry: &Entry<T>| lock(&entry.state).copy.as_ref().map_or(0, |copy| copy.bytes);
        let mut entries = lock(&self.entries);
        let mut total: usize = entries.iter().map(|(_, entry)| size(entry)).sum();
        while total > MAX_BYTES
            && let Some((_, oldest)) = entries.pop_lru()
        {
            total = total.saturating_sub(size(&oldest));
        }
    }
}

impl<T> Entry<T> {
    fn new() -> Arc<Self> {
        let refilled = Instant::now();
        let state = State { copy: None, fetches: 0, failure: None, refetched: None, refilled };
        Arc::new(Self { state: Mutex::new(state), fetch_lock: tokio::sync::Mutex::default() })
    }
}

impl<T> State<T> {
    fn digest(&self) -> Option<Digest> {
        self.copy.as_ref().map(|copy| copy.digest)
    }

    /// When a copy that is still fresh may be fetched again, if that is yet to come.
    fn next_refetch(&self) -> Option<Instant> {
        let (due, copy) = (self.refetched? + PUBLISH_DELAY, self.copy.as_ref()?);
        (Instant::now() < due && due < copy.fresh_until).then_some(due)
    }

    fn count_refetch(&mut self, now: Instant) {
        self.refetched = Some(now);
        // A copy that has expired is fetched whatever the count, which must not run up a debt.
        let empty = now + REFETCH_INTERVAL * REFETCH_BURST;
        self.refilled = (self.refilled.max(now) + REFETCH_INTERVAL).min(empty);
    }

    fn cached_outcome(&self, freshness: Freshness) -> Option<Outcome<T>> {
        let now = Instant::now();
        let is_acceptable = |copy: &&CachedCopy<T>| match freshness {
            Freshness::Cached => now < copy.fresh_until,
            Freshness::Since(moment) => {
                let is_too_soon = now + REFETCH_INTERVAL * (REFETCH_BURST - 1) < self.refilled;
                copy.requested >= moment.into() || (is_too_soon && now < copy.fresh_until)
            }
        };
        if let Some(copy) = self.copy.as_ref().filter(is_acceptable) {
            return Some(Ok(copy.value.clone()));
        }
        self.failure.as_ref().filter(|(at, _)| now < *at + RETRY_DELAY).map(|_| self.last_outcome())
    }

    fn last_outcome(&self) -> Outcome<T> {
        let now = Instant::now();
        match (&self.failure, &self.copy) {
            (None, Some(copy)) => Ok(copy.value.clone()),
            (Some(_), Some(copy)) if now < copy.fresh_until => Ok(copy.value.clone()),
            (Some((_, SourceError::Unavailable(_))), Some(copy)) if now < copy.usable_until => {
                Ok(copy.value.clone())
            }
            (Some((_, error)), _) => Err(error.clone()),
            (None, None) => Err(SourceError::Unavailable("nothing was fetched".into())),
        }
    }

    fn record(
        &mut self,
        fetched: Result<Fetched<T>, SourceError>,
        requested: Instant,
        lifetimes: Lifetimes,
    ) {
        self.fetches += 1;
        let Fetched { value, bytes, digest, directives } = match fetched {
            Ok(fetched) => fetched,
            Err(error) => return self.failure = Some((Instant::now(), error)),
        };
        let max_age_cap = if value.is_some() { lifetimes.max_age_cap } else { NOT_FOUND_MAX_AGE };
        let lifetime = directives.max_age.min(max_age_cap);
        let grace = if directives.may_be_stale && value.is_some() {
            lifetimes.stale_if_error
        } else {
            Duration::ZERO
        };
        // Without this, a list that a CDN has held for long would be fetched for every request.
        let least = if lifetimes.stale_if_error.is_zero() {
            lifetime.min(RETRY_DELAY)
        } else {
            Duration::ZERO
        };
        let remaining = |total: Duration| total.saturating_sub(directives.age).max(least);
        self.copy = Some(CachedCopy {
            value,
            bytes,
            digest,
            requested,
            fresh_until: requested + remaining(lifetime),
            usable_until: requested + remaining(lifetime + grace),
        });
        self.failure = None;
    }
}

#[cfg(test)]
mod tests;
