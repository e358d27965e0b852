//! Parsed documents by URL, kept for as long as `Cache-Control` allows.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lru::LruCache;
use pinproof_core::agent::SourceError;
use tokio::time::Instant;

use crate::Freshness;

const MAX_ENTRIES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
/// By the [`parsed_size`] of the documents.
const MAX_BYTES: usize = 64 << 20;
/// For a response that does not say how long it lasts.
const DEFAULT_MAX_AGE: Duration = Duration::from_secs(300);
/// The longest that a 404 is believed.
const NOT_FOUND_MAX_AGE: Duration = Duration::from_secs(60);
/// The least time between two fetches that tokens ask for, by naming an unknown key.
const MIN_REFETCH_INTERVAL: Duration = Duration::from_secs(30);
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
    refetched: Option<Instant>,
}

struct CachedCopy<T> {
    value: Option<Arc<T>>,
    bytes: usize,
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
        let entry = Arc::clone(lock(&self.entries).get_or_insert_ref(url, Entry::new));
        let fetches = {
            let state = lock(&entry.state);
            if let Some(outcome) = state.cached_outcome(freshness) {
                return outcome;
            }
            state.fetches
        };
        let _fetch_guard = entry.fetch_lock.lock().await;
        let is_needed = |state: &State<T>| {
            // A fetch that ended meanwhile will do, unless it began too early.
            let is_too_old =
                freshness != Freshness::Cached && state.cached_outcome(freshness).is_none();
            state.fetches == fetches || is_too_old
        };
        if is_needed(&lock(&entry.state)) {
            let requested = Instant::now();
            let fetched = fetch.await;
            lock(&entry.state).record(fetched, requested, freshness, self.lifetimes);
            self.evict();
        }
        lock(&entry.state).last_outcome()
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
        let state = State { copy: None, fetches: 0, failure: None, refetched: None };
        Arc::new(Self { state: Mutex::new(state), fetch_lock: tokio::sync::Mutex::default() })
    }
}

impl<T> State<T> {
    fn cached_outcome(&self, freshness: Freshness) -> Option<Outcome<T>> {
        let now = Instant::now();
        let is_acceptable = |copy: &&CachedCopy<T>| match freshness {
            Freshness::Cached => now < copy.fresh_until,
            Freshness::Since(moment) => {
                let is_too_soon =
                    self.refetched.is_some_and(|last| now < last + MIN_REFETCH_INTERVAL);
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
        freshness: Freshness,
        lifetimes: Lifetimes,
    ) {
        self.fetches += 1;
        if freshness != Freshness::Cached {
            self.refetched = Some(Instant::now());
        }
        let Fetched { value, bytes, directives } = match fetched {
            Ok(fetched) => fetched,
            Err(error) => return self.failure = Some((Instant::now(), error)),
        };
        let max_age_cap = if value.is_some() { lifetimes.max_age_cap } else { NOT_FOUND_MAX_AGE };
        let fresh_until =
            requested + directives.max_age.min(max_age_cap).saturating_sub(directives.age);
        let grace = if directives.may_be_stale && value.is_some() {
            lifetimes.stale_if_error
        } else {
            Duration::ZERO
        };
        self.copy = Some(CachedCopy {
            value,
            bytes,
            requested,
            fresh_until,
            usable_until: fresh_until + grace,
        });
        self.failure = None;
    }
}

#[cfg(test)]
mod tests;
