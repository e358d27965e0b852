//! Writes that land while a job runs, and a store that misbehaves.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field, SchemaRef};
use async_trait::async_trait;
use futures::stream::{BoxStream, StreamExt};
use pinproof_store::{
    Backfill, Batches, Error, Nearest, Observer, Pages, Pins, Snapshot, Stage, Store, Write, audit,
    sign,
};
use tokio::runtime::Handle;

use crate::{Fixture, NOW, ids_and_codes, policy, signing};

/// Edits a row once the job has chosen the version to read.
struct ConcurrentWriter<'a>(&'a Fixture);

impl Observer for ConcurrentWriter<'_> {
    fn stage(&mut self, stage: Stage, _: Option<u64>) {
        if stage != Stage::Checking {
            tokio::task::block_in_place(|| Handle::current().block_on(self.0.edit("r1", "text")));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_audit_reads_one_version_and_gives_its_number() {
    let fixture = Fixture::signed(3, signing()).await;
    let during = audit(&fixture.store, &policy(), &mut ConcurrentWriter(&fixture)).await.unwrap();
    assert_eq!((during.version, during.verified), (Some(1), 3));
    let after = fixture.audit().await;
    assert_eq!((after.version, after.verified), (Some(2), 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_during_signing_is_neither_undone_nor_signed() {
    let fixture = Fixture::unsigned(3).await;
    match sign(&fixture.store, &signing(), &Backfill::new(), NOW, &mut ConcurrentWriter(&fixture))
        .await
    {
        Ok(report) => assert_eq!(report.pinned, 3),
        Err(error) => assert!(error.to_string().contains("another writer"), "{error}"),
    }
    assert_eq!(fixture.table().await.count_rows(Some("text = 'edited'".into())).await.unwrap(), 1);
    let report = fixture.audit().await;
    assert!(
        report.total == 3 && ids_and_codes(report.findings.first()).contains(&("r1", "UNPINNED"))
    );
}

/// A real snapshot whose scans end after their first page.
#[derive(Clone)]
struct TruncatedScan(Arc<dyn Snapshot>);

#[async_trait]
impl Store for TruncatedScan {
    fn name(&self) -> &str {
        "docs"
    }
    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>, Error> {
        Ok(Arc::new(self.clone()))
    }
    async fn add_columns(&self, _: Vec<Field>) -> Result<(), Error> {
        Err(Error::store("read only"))
    }
    async fn write(&self, _: Write<'_>, _: Vec<RecordBatch>) -> Result<(), Error> {
        Err(Error::store("read only"))
    }
}

#[async_trait]
impl Snapshot for TruncatedScan {
    fn version(&self) -> Option<u64> {
        self.0.version()
    }
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }
    async fn count(&self) -> Result<u64, Error> {
        self.0.count().await
    }
    async fn scan(&self, columns: &[String]) -> Result<Pages, Error> {
        Ok(self.0.scan(columns).await?.take(1).boxed())
    }
    async fn nearest(&self, column: &str, query: &Nearest) -> Result<Option<Batches>, Error> {
        self.0.nearest(column, query).await
    }
    async fn write_pins(
        &self,
        column: &str,
        pins: BoxStream<'_, Result<Pins, Error>>,
    ) -> Result<u64, Error> {
        self.0.write_pins(column, pins).await
    }
}

#[tokio::test]
async fn a_scan_that_ends_early_is_not_an_intact_table() {
    let fixture = Fixture::signed(2100, signing()).await;
    let store = TruncatedScan(fixture.store.snapshot().await.unwrap());
    let outcome = audit(&store, &policy(), &mut ()).await;
    assert!(
        matches!(outcome, Err(Error::RowCount { counted: 2100, scanned: ..2100 })),
        "{outcome:?}"
    );
}
