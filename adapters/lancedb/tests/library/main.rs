//! The library on real tables. It is one test program, since each takes long to link.

#![allow(clippy::unwrap_used)]

mod interference;
mod queries;
mod seals;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::Float32Type;
use arrow_array::{ArrayRef, FixedSizeListArray, RecordBatch, StringArray};
use pinproof_core::UnixTime;
use pinproof_core::keys::{KeyRing, PrivateKey, Signer};
use pinproof_core::vector::{Pinner, Verifier};
use pinproof_lancedb::LanceStore;
use pinproof_lancedb::lancedb::Table;
use pinproof_store::{AuditReport, Finding, Policy, Signing, Store, Write, audit, ingest};
use tempfile::TempDir;

const NOW: UnixTime = UnixTime::from_seconds(1_800_000_000);

fn signing() -> Signing {
    Signing::new(Pinner::new(PrivateKey::from_seed(&[7; 32]), "k", "m").unwrap())
}

fn policy() -> Policy {
    Policy::new(Verifier::new(
        KeyRing::of("k", PrivateKey::from_seed(&[7; 32]).public_key()).unwrap(),
    ))
}

/// Row `n` has the id `rn` and the vector `[n, 1]`.
fn rows(numbers: Range<u16>) -> RecordBatch {
    let texts = |prefix: &str| -> ArrayRef {
        Arc::new(StringArray::from_iter_values(numbers.clone().map(|n| format!("{prefix}{n}"))))
    };
    let vectors = numbers.clone().map(|n| Some([Some(f32::from(n)), Some(1.0)]));
    let vectors =
        Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vectors, 2));
    let columns =
        [("id", texts("r")), ("text", texts("chunk ")), ("url", texts("/")), ("vector", vectors)];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn ids_and_codes(findings: &[Finding]) -> Vec<(&str, &str)> {
    findings.iter().map(|finding| (finding.id.as_deref().unwrap(), finding.fault.code())).collect()
}

struct Fixture {
    store: LanceStore,
    _folder: TempDir,
}

impl Fixture {
    fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { store: LanceStore::at(folder.path().to_str().unwrap(), "docs"), _folder: folder }
    }

    async fn unsigned(count: u16) -> Self {
        let fixture = Self::empty();
        fixture.store.write(Write::Create { id_column: "id" }, vec![rows(0..count)]).await.unwrap();
        fixture
    }

    async fn signed(count: u16, signing: Signing) -> Self {
        let fixture = Self::empty();
        ingest(&fixture.store, &signing, &rows(0..count), NOW, &mut ()).await.unwrap();
        fixture
    }

    async fn table(&self) -> Table {
        self.store.table().await.unwrap()
    }

    async fn edit(&self, id: &str, column: &str) {
        let update = self.table().await.update().only_if(format!("id = '{id}'"));
        update.column(column, "'edited'").execute().await.unwrap();
    }

    async fn audit(&self) -> AuditReport {
        audit(&self.store, &policy(), &mut ()).await.unwrap()
    }
}

#[tokio::test]
async fn a_column_that_only_late_pins_cover_is_checked_and_no_row_is_counted_twice() {
    let fixture = Fixture::signed(5000, signing().exclude(["url"])).await;
    ingest(&fixture.store, &signing(), &rows(5000..5003), NOW, &mut ()).await.unwrap();
    fixture.edit("r1", "url").await;
    fixture.edit("r5001", "url").await;
    let report = fixture.audit().await;
    assert_eq!(ids_and_codes(report.findings.first()), [("r5001", "FIELD_MISMATCH")]);
    assert_eq!((report.verified, report.unchecked_columns), (5002, vec!["url".into()]));
}

#[tokio::test]
async fn a_table_checked_out_at_a_version_is_audited_there() {
    let fixture = Fixture::signed(3, signing()).await;
    fixture.edit("r1", "text").await;
    let table = fixture.table().await;
    table.checkout(1).await.unwrap();
    // Spawned, as a service would: the job must be `Send`.
    let job = tokio::spawn(async { audit(&LanceStore::from(table), &policy(), &mut ()).await });
    let report = job.await.unwrap().unwrap();
    assert_eq!((report.version, report.verified), (Some(1), 3));
}

#[tokio::test]
async fn ingest_and_sign_can_be_spawned() {
    let fixture = Fixture::unsigned(3).await;
    let job = tokio::spawn(async move {
        let backfill = pinproof_store::Backfill::new();
        let signed = pinproof_store::sign(&fixture.store, &signing(), &backfill, NOW, &mut ())
            .await
            .unwrap();
        let ingested = ingest(&fixture.store, &signing(), &rows(2..5), NOW, &mut ()).await.unwrap();
        (signed.pinned, ingested.added, fixture.audit().await.verified)
    });
    assert_eq!(job.await.unwrap(), (3, 2, 5));
}
