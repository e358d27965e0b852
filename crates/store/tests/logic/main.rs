//! What every store shares, tested on one in memory.

#![allow(clippy::unwrap_used)]

mod auditing;
mod backfilling;
mod seal_vectors;
mod sealing;
mod searching;
mod splitting;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use arrow_array::{ArrayRef, FixedSizeListArray, RecordBatch, StringArray, UInt32Array};
use futures::executor::block_on;
use pinproof_core::UnixTime;
use pinproof_core::keys::{KeyRing, PrivateKey, Signer};
use pinproof_core::vector::{Pinner, Verifier};
use pinproof_store::{Findings, MemoryStore, Policy, Signing, audit, conformance, ingest};

const NOW: UnixTime = UnixTime::from_seconds(1_800_000_000);

#[test]
fn the_memory_store_conforms() {
    block_on(conformance::check(&MemoryStore::new("docs")));
}

fn key(kid: &str) -> PrivateKey {
    PrivateKey::from_seed(&[kid.as_bytes()[0]; 32])
}

fn ring(kid: &str) -> KeyRing {
    KeyRing::of(kid, key(kid).public_key()).unwrap()
}

fn signing(kid: &str) -> Signing {
    Signing::new(Pinner::new(key(kid), kid, "model").unwrap())
}

fn policy(kid: &str) -> Policy {
    Policy::new(Verifier::new(ring(kid)))
}

fn vectors(vectors: impl Iterator<Item = [f32; 2]>) -> ArrayRef {
    let vectors = vectors.map(|vector| Some(vector.map(Some)));
    Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vectors, 2))
}

/// Row `n` has the id `rn`, the text `text n`, the url `url n` and the vector `[n, 1]`.
fn rows(numbers: Range<u8>) -> RecordBatch {
    let strings = |prefix: &str| -> ArrayRef {
        Arc::new(StringArray::from_iter_values(numbers.clone().map(|n| format!("{prefix}{n}"))))
    };
    RecordBatch::try_from_iter([
        ("id", strings("r")),
        ("text", strings("text ")),
        ("url", strings("url ")),
        ("vector", vectors(numbers.clone().map(|n| [n.into(), 1.0]))),
    ])
    .unwrap()
}

/// The table `docs`, with five rows that `signing` pinned.
fn signed(signing: &Signing) -> MemoryStore {
    let store = MemoryStore::new("docs");
    assert_eq!(block_on(ingest(&store, signing, &rows(0..5), NOW, &mut ())).unwrap().added, 5);
    store
}

fn set_column(store: &MemoryStore, name: &str, values: ArrayRef) {
    let rows = store.rows().unwrap();
    let column = |(field, old): (&Arc<arrow_schema::Field>, &ArrayRef)| {
        (
            field.name().clone(),
            if field.name() == name { values.clone() } else { old.clone() },
            true,
        )
    };
    let columns = rows.schema_ref().fields().iter().zip(rows.columns()).map(column);
    store.set_rows(RecordBatch::try_from_iter_with_nullable(columns).unwrap());
}

fn set_cell(store: &MemoryStore, row: usize, name: &str, value: Option<&str>) {
    let rows = store.rows().unwrap();
    let mut cells = Vec::from_iter(rows[name].as_string::<i32>());
    cells[row] = value;
    set_column(store, name, Arc::new(StringArray::from(cells)));
}

/// Leaves these rows, in this order.
fn keep(store: &MemoryStore, positions: &[u32]) {
    let positions = UInt32Array::from(positions.to_vec());
    store.set_rows(
        arrow_select::take::take_record_batch(&store.rows().unwrap(), &positions).unwrap(),
    );
}

/// Each finding as its id and its code.
fn listed(findings: &Findings) -> Vec<String> {
    let line = |finding: &pinproof_store::Finding| {
        format!("{} {}", finding.id.as_deref().unwrap_or("-"), finding.fault.code())
    };
    findings.first().iter().map(line).collect()
}

fn audited(store: &MemoryStore, policy: &Policy) -> Vec<String> {
    let report = block_on(audit(store, policy, &mut ())).unwrap();
    assert_eq!(report.is_intact(), report.findings.count() == 0);
    listed(&report.findings)
}
