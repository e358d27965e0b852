//! The behaviour that every [`Store`] must have. An adapter's tests call [`check`].

#![allow(clippy::unwrap_used, reason = "this is a test, and a panic is how it fails")]

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::types::Float32Type;
use arrow_array::{ArrayRef, FixedSizeListArray, RecordBatch, StringArray};
use futures::stream::{self, StreamExt, TryStreamExt};
use pinproof_core::UnixTime;
use pinproof_core::keys::{KeyRing, PrivateKey, Signer};
use pinproof_core::vector::{Pinner, Verifier};

use crate::{Backfill, Columns, Error, Nearest, OnBad, Page, Pins, Policy, Signing, Store};
use crate::{Role, audit, ingest, search, sign};

/// More than one page of most stores.
const ROWS: u32 = 1200;
const NOW: UnixTime = UnixTime::from_seconds(1_800_000_000);

/// Takes a table through its life, and panics at the first thing that the store gets wrong.
///
/// The table must not exist yet, and must take vectors of four elements. It is left behind.
pub async fn check(store: &dyn Store) {
    let suite = Suite { store, columns: store.columns(None).await.unwrap() };
    suite.a_missing_table_is_not_an_empty_one().await;
    suite.what_is_ingested_verifies().await;
    suite.a_scan_gives_each_row_once_and_in_one_order().await;
    suite.an_upsert_updates_and_adds_and_keeps_other_columns().await;
    suite.a_search_finds_the_nearest_row_and_verifies_it().await;
    suite.a_rotation_writes_pins_and_nothing_else().await;
    suite.a_pin_goes_to_its_address_and_a_wrong_one_is_found().await;
    suite.a_row_that_a_stranger_wrote_is_found_and_not_served().await;
}

struct Suite<'a> {
    store: &'a dyn Store,
    columns: Columns,
}

fn key(kid: &str) -> PrivateKey {
    PrivateKey::from_seed(&[kid.as_bytes()[0]; 32])
}

fn ring(kid: &str) -> KeyRing {
    KeyRing::of(kid, key(kid).public_key()).unwrap()
}

/// Of unit length, so that every metric ranks them alike, and far enough apart for half precision.
fn vector(row: u32) -> [f32; 4] {
    let (outer, inner) = ((row / 40) as f32 / 5.0, (row % 40) as f32 / 7.0);
    [outer.cos(), outer.sin(), inner.cos(), inner.sin()].map(|element| element / 2_f32.sqrt())
}

impl Suite<'_> {
    fn signing(&self, kid: &str) -> Signing {
        Signing::new(Pinner::new(key(kid), kid, "model").unwrap()).columns(self.columns.clone())
    }

    fn policy(&self, kid: &str) -> Policy {
        Policy::new(Verifier::new(ring(kid))).columns(self.columns.clone())
    }

    /// Ids are digits, which every store takes.
    fn rows(
        &self,
        rows: impl Iterator<Item = u32> + Clone,
        text: &str,
        has_tag: bool,
    ) -> RecordBatch {
        let strings = |prefix: &str| -> ArrayRef {
            Arc::new(StringArray::from_iter_values(
                rows.clone().map(|row| format!("{prefix}{row}")),
            ))
        };
        let vectors = rows.clone().map(|row| Some(vector(row).map(Some)));
        let vectors = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vectors, 4);
        let Columns { id, text: text_column, vector, .. } = &self.columns;
        let all = [(&**id, strings("")), (text_column, strings(text)), (vector, Arc::new(vectors))];
        RecordBatch::try_from_iter(all.into_iter().chain(has_tag.then(|| ("tag", strings("tag ")))))
            .unwrap()
    }

    /// The id and the code of each finding.
    async fn findings(&self, kid: &str) -> Vec<(String, &'static str)> {
        let report = audit(self.store, &self.policy(kid), &mut ()).await.unwrap();
        let findings = report.findings.first().iter();
        findings.map(|finding| (finding.id.clone().unwrap(), finding.fault.code())).collect()
    }

    /// The pages of a scan of the ids, and those ids.
    async fn scan(&self) -> (Vec<Page>, Vec<String>) {
        let snapshot = self.store.snapshot().await.unwrap();
        let column = Role::Id.require(&snapshot.schema(), &self.columns.id).unwrap().column;
        let pages: Vec<_> = snapshot.scan(&[column]).await.unwrap().try_collect().await.unwrap();
        let mut ids = Vec::new();
        for page in &pages {
            assert_eq!(page.addresses.len(), page.rows.num_rows(), "each row has an address");
            let cells =
                crate::cells::column(&page.rows, &snapshot.schema(), Role::Id, &self.columns.id);
            let cells = crate::cells::Ids::read(&cells.unwrap()).unwrap();
            ids.extend((0..page.rows.num_rows()).map(|row| cells.get(row).unwrap().to_owned()));
        }
        assert_eq!(snapshot.count().await.unwrap(), ids.len() as u64, "the count is the scan's");
        (pages, ids)
    }

    /// The texts of the verified hits nearest to `row`, and the number that failed.
    async fn nearest(&self, kid: &str, row: u32) -> (Vec<String>, usize) {
        let (policy, query) = (self.policy(kid), Nearest::new(vector(row).into(), 3));
        let hits = search(self.store, &policy, &query, OnBad::Drop).await.unwrap();
        let hits: Vec<_> = hits.try_collect().await.unwrap();
        let failed = hits.iter().map(|hits| hits.findings.len()).sum();
        (hits.into_iter().flat_map(|hits| hits.texts).flatten().collect(), failed)
    }

    async fn a_missing_table_is_not_an_empty_one(&self) {
        let outcome = audit(self.store, &self.policy("a").allow_empty(), &mut ()).await;
        assert!(matches!(outcome, Err(Error::NoTable { .. })), "{outcome:?}");
    }

    async fn what_is_ingested_verifies(&self) {
        let rows = self.rows(0..ROWS, "text é ", true);
        let report = ingest(self.store, &self.signing("a"), &rows, NOW, &mut ()).await.unwrap();
        assert_eq!((report.created, report.added), (true, ROWS.into()));
        assert_eq!(self.findings("a").await, []);
    }

    async fn a_scan_gives_each_row_once_and_in_one_order(&self) {
        let (_, ids) = self.scan().await;
        let expected = BTreeSet::from_iter((0..ROWS).map(|row| row.to_string()));
        assert_eq!((ids.len(), BTreeSet::from_iter(ids.clone())), (expected.len(), expected));
        assert_eq!(self.scan().await.1, ids);
    }

    async fn an_upsert_updates_and_adds_and_keeps_other_columns(&self) {
        // With the tag covered, a store that lost or changed it would give findings.
        let covering = self.signing("a").cover(["tag"]);
        let rows = self.rows(ROWS - 1..=ROWS, "new text ", true);
        let report = ingest(self.store, &covering, &rows, NOW, &mut ()).await.unwrap();
        assert_eq!((report.created, report.written, report.added), (false, 2, 1));
        let untagged = self.rows(0..1, "new text ", false);
        ingest(self.store, &self.signing("a"), &untagged, NOW, &mut ()).await.unwrap();
        assert_eq!(self.findings("a").await, []);

        let snapshot = self.store.snapshot().await.unwrap();
        let route = Role::Covered.require(&snapshot.schema(), "tag").unwrap();
        let mut pages = snapshot.scan(&[route.column]).await.unwrap();
        let mut tags = 0;
        while let Some(Page { rows, .. }) = pages.try_next().await.unwrap() {
            let cells =
                crate::cells::column(&rows, &snapshot.schema(), Role::Covered, "tag").unwrap();
            tags += cells.len() - cells.null_count();
        }
        assert_eq!(tags, ROWS as usize + 1, "an upsert that lacks a column leaves its values");
    }

    async fn a_search_finds_the_nearest_row_and_verifies_it(&self) {
        let (texts, failed) = self.nearest("a", ROWS).await;
        assert_eq!((texts.len(), &texts[0], failed), (3, &format!("new text {ROWS}"), 0));
    }

    async fn a_rotation_writes_pins_and_nothing_else(&self) {
        let rotation = Backfill::new().old_keys(ring("a")).rotate();
        let report = sign(self.store, &self.signing("b"), &rotation, NOW, &mut ()).await.unwrap();
        assert_eq!(report.rotated, u64::from(ROWS) + 1);
        assert_eq!(self.findings("b").await, []);
    }

    async fn a_pin_goes_to_its_address_and_a_wrong_one_is_found(&self) {
        let (pages, ids) = self.scan().await;
        let last = pages.iter().rfind(|page| page.rows.num_rows() > 0).unwrap();
        let addresses = last.addresses.slice(last.addresses.len() - 1, 1);
        let pins =
            stream::iter([Ok(Pins { addresses, pins: vec!["{}"].into(), settled: Vec::new() })])
                .boxed();
        let snapshot = self.store.snapshot().await.unwrap();
        snapshot.write_pins(&self.columns.pin, pins).await.unwrap();
        let id = ids.last().unwrap();
        assert_eq!(self.findings("b").await, [(id.clone(), "PARSE_ERROR")]);

        let repair = self.rows(std::iter::once(id.parse().unwrap()), "repaired ", true);
        ingest(self.store, &self.signing("b"), &repair, NOW, &mut ()).await.unwrap();
    }

    async fn a_row_that_a_stranger_wrote_is_found_and_not_served(&self) {
        let planted = self.rows(7..8, "planted ", true);
        ingest(self.store, &self.signing("stranger"), &planted, NOW, &mut ()).await.unwrap();
        assert_eq!(self.findings("b").await, [("7".into(), "UNKNOWN_KEY")]);
        let (texts, failed) = self.nearest("b", 7).await;
        assert_eq!((texts.contains(&"planted 7".into()), failed), (false, 1));
    }
}
