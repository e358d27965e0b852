//! The clock is paused, and the server is a fake that numbers its answers.

use std::cell::Cell;

use futures::future::join_all;
use tokio::time::{advance, sleep};

use super::super::{DISCOVERY, REVOCATIONS};
use super::*;

struct Site {
    cache: Cache<u32>,
    header: &'static str,
    bytes: usize,
    age: u64,
    /// When the document changes, if it ever does.
    changes: Option<Instant>,
    is_down: Cell<bool>,
    requests: Cell<u32>,
}

impl Site {
    fn new(lifetimes: Lifetimes, header: &'static str) -> Self {
        Self {
            cache: Cache::new(lifetimes),
            header,
            bytes: 1,
            age: 0,
            changes: None,
            is_down: false.into(),
            requests: 0.into(),
        }
    }

    async fn fetch(&self) -> Result<Fetched<u32>, SourceError> {
        let number = self.requests.get() + 1;
        self.requests.set(number);
        let has_changed = self.changes.is_some_and(|at| at <= Instant::now());
        let digest = Digest::of(&[u8::from(has_changed)]);
        sleep(Duration::from_millis(10)).await;
        let directives = Directives::parse(self.header, self.age);
        match self.is_down.get() {
            true => Err(SourceError::Unavailable("status 503".into())),
            false => {
                Ok(Fetched { value: Some(Arc::new(number)), bytes: self.bytes, digest, directives })
            }
        }
    }

    /// The number of the answer that is served, if any is.
    async fn get(&self, url: &str, freshness: Freshness) -> Option<u32> {
        self.cache.get(url, freshness, self.fetch()).await.ok().flatten().map(|number| *number)
    }

    /// The same, for a token with an unknown key that arrives after a delay.
    async fn unknown_key(&self, milliseconds: u64) -> Option<u32> {
        sleep(Duration::from_millis(milliseconds)).await;
        let since = Freshness::Since(Instant::now().into());
        self.cache
            .get_keys("url", since, || self.fetch())
            .await
            .ok()
            .flatten()
            .map(|number| *number)
    }

    async fn after(&self, seconds: u64) -> Option<u32> {
        advance(Duration::from_secs(seconds)).await;
        self.get("url", Freshness::Cached).await
    }

    async fn refetch(&self) -> Option<u32> {
        self.get("url", Freshness::Since(Instant::now().into())).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_lasts_as_long_as_its_server_says_up_to_a_cap() {
    for (lifetimes, header, seconds) in [
        (DISCOVERY, "public, Max-Age=600", 600),
        (DISCOVERY, "max-age=99999999999", 3600),
        (DISCOVERY, "", 300),
        (REVOCATIONS, "max-age=3600", 300),
    ] {
        let site = Site::new(lifetimes, header);
        assert_eq!(
            [site.after(0).await, site.after(seconds - 1).await, site.after(1).await],
            [1, 1, 2].map(Some)
        );
    }
    for header in ["no-store", "max-age=600, no-cache", "max-age=soon"] {
        let site = Site::new(DISCOVERY, header);
        assert_eq!([site.after(0).await, site.after(0).await], [1, 2].map(Some), "{header}");
    }
}

#[tokio::test(start_paused = true)]
async fn time_in_other_caches_counts() {
    let site = Site { age: 290, ..Site::new(REVOCATIONS, "max-age=900") };
    assert_eq!(
        [site.after(0).await, site.after(9).await, site.after(1).await],
        [1, 1, 2].map(Some)
    );

    let site = Site { age: 3800, ..Site::new(DISCOVERY, "max-age=300") };
    assert_eq!(site.after(0).await, Some(1));
    site.is_down.set(true);
    assert_eq!([site.after(99).await, site.after(1).await], [Some(1), None]);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_arrives_stale_is_refused() {
    for (header, limit) in [("no-cache", 360), ("max-age=600", 660), ("max-age=86400", 3660)] {
        for (age, served) in [(limit, Some(1)), (limit + 1, None), (u64::MAX, None)] {
            let site = Site { age, ..Site::new(REVOCATIONS, header) };
            assert_eq!(site.after(0).await, served, "{header}, {age}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn concurrent_callers_share_one_fetch_even_if_it_fails_or_cannot_be_kept() {
    for is_down in [false, true] {
        let site = Site::new(DISCOVERY, "no-store");
        site.is_down.set(is_down);
        let served = join_all((0..50).map(|_| site.get("url", Freshness::Cached))).await;
        assert_eq!((served, site.requests.get()), (vec![(!is_down).then_some(1); 50], 1));
    }
}

#[tokio::test(start_paused = true)]
async fn unknown_keys_cause_few_refetches_and_hold_up_no_known_key() {
    let site = Site::new(DISCOVERY, "max-age=3600");
    site.after(0).await;
    assert_eq!(
        futures::join!(site.refetch(), site.get("url", Freshness::Cached)),
        (Some(2), Some(1))
    );
    let end = Instant::now() + REFETCH_INTERVAL * 20;
    while Instant::now() < end - PUBLISH_DELAY {
        assert!(site.unknown_key(100).await.is_some());
    }
    assert_eq!(site.requests.get(), 1 + REFETCH_BURST + 19);
}

#[tokio::test(start_paused = true)]
async fn a_refetch_counts_even_if_its_caller_gives_up() {
    let site = Site::new(DISCOVERY, "max-age=3600");
    site.after(0).await;
    for _ in 0..20 {
        advance(PUBLISH_DELAY).await;
        let _ = tokio::time::timeout(Duration::from_millis(2), site.refetch()).await;
    }
    assert_eq!(site.requests.get(), 1 + REFETCH_BURST);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_used_just_before_it_is_published_is_found_by_every_caller() {
    let changes = Some(Instant::now() + Duration::from_millis(700));
    let site = Site { changes, ..Site::new(DISCOVERY, "max-age=3600") };
    site.after(0).await;
    let served = join_all((1..50).map(|turn| site.unknown_key(15 * turn))).await;
    assert_eq!((served, site.requests.get()), (vec![Some(3); 49], 3));
}

#[tokio::test(start_paused = true)]
async fn in_an_outage_a_document_serves_for_a_while_and_a_list_does_not() {
    for (lifetimes, header, stale) in [
        (DISCOVERY, "max-age=300", Some(1)),
        (DISCOVERY, "max-age=300, must-revalidate", None),
        (REVOCATIONS, "max-age=300", None),
    ] {
        let site = Site::new(lifetimes, header);
        site.after(0).await;
        site.is_down.set(true);
        assert_eq!(site.refetch().await, Some(1), "a failed refresh keeps the copy");
        assert_eq!([site.after(300).await, site.after(1).await], [stale; 2]);
        assert_eq!(site.requests.get(), 3, "a server that failed is left alone");
        assert_eq!(site.after(3600).await, None);
        site.is_down.set(false);
        assert_eq!(site.after(5).await, Some(5));
    }
}

#[tokio::test(start_paused = true)]
async fn the_cache_is_bounded_in_bytes_and_in_entries() {
    for (bytes, most) in
        [(4 << 20, 16), (parsed_size(&b"{},".repeat(1 << 16)), 3), (0, MAX_ENTRIES.get())]
    {
        let site = Site { bytes, ..Site::new(DISCOVERY, "") };
        for url in 0..most + 3 {
            site.get(&url.to_string(), Freshness::Cached).await;
        }
        assert_eq!(lock(&site.cache.entries).len(), most);
    }
}
