//! `test-vectors/seals.jsonl`, which Python, Node.js and Go run too.

use std::sync::Arc;

use arrow_array::types::Float32Type;
use arrow_array::{ArrayRef, ListArray, RecordBatch, StringArray};
use pinproof_core::keys::KeyRing;
use pinproof_core::vector::Verifier;
use pinproof_store::{AuditReport, Error, Finding, OnBad, Policy, Sealed, Split, verify_rows};
use serde_json::{Value, json};

fn bytes(value: &Value) -> Option<&[u8]> {
    value.as_str().map(str::as_bytes)
}

fn table(rows: &[Value]) -> RecordBatch {
    let texts = |name: &str| -> ArrayRef {
        Arc::new(rows.iter().map(|row| row[name].as_str()).collect::<StringArray>())
    };
    let vectors = rows.iter().map(|row| {
        let bytes = hex::decode(row["vector"].as_str().unwrap()).unwrap();
        Some(Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| Some(f32::from_le_bytes(word)))))
    });
    let vectors: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(vectors));
    let columns = ["id", "text", "url"].map(|name| (name, texts(name)));
    let others = [("vectorpin", texts("pin")), ("vector", vectors)];
    RecordBatch::try_from_iter(columns.into_iter().chain(others)).unwrap()
}

/// Each row is a part of its own, and the last comes first.
fn audit(split: &Split, rows: &RecordBatch) -> Result<AuditReport, Error> {
    let mut merge = split.merge()?;
    for row in (0..rows.num_rows()).rev() {
        merge.add(split.part(row as u64, rows.slice(row, 1))?, &mut ())?;
    }
    merge.finish(&mut ())
}

fn codes_and_ids(findings: &[Finding]) -> Vec<(&'static str, String)> {
    findings
        .iter()
        .map(|finding| (finding.fault.code(), finding.id.clone().unwrap_or_default()))
        .collect()
}

fn findings(case: &Value) -> Vec<(&'static str, String)> {
    let (name, rows) =
        (case["collection"].as_str().unwrap(), table(case["rows"].as_array().unwrap()));
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().join("state");
    std::fs::write(&state, bytes(&case["state"]).unwrap_or_default()).unwrap();
    let sealed = Sealed::new(bytes(&case["seal"]).unwrap()).state(state);
    let sealed = bytes(&case["list"]).into_iter().fold(sealed, Sealed::list);
    let sealed = bytes(&case["proof"]).into_iter().fold(sealed, Sealed::proof);
    let signed = sealed.seal().ok().map(|seal| hex::encode(seal.signed_bytes()));
    assert_eq!(json!(signed), case["signed_hex"]);

    let policy =
        Policy::new(Verifier::new(KeyRing::from_jwks(bytes(&case["ring"]).unwrap()).unwrap()))
            .allow_uncovered();
    let waives_text = sealed.seal().is_ok_and(|seal| !seal.covers_text());
    let policy = if waives_text { policy.without_source() } else { policy }.sealed(sealed);
    if case["proof"].is_string() {
        return match verify_rows(name, rows, &policy, OnBad::Flag) {
            Err(Error::Seal(rejection)) => vec![(rejection.code(), String::new())],
            hits => codes_and_ids(&hits.unwrap().findings),
        };
    }
    let split = Split::new(policy, name, None, rows.num_rows() as u64);
    let report = audit(&split, &rows).unwrap();
    if report.seal.is_some() {
        assert_eq!(json!(report.root), case["root"]);
    }
    // Skipping the signatures passes only what is intact.
    match audit(&split.presuming(), &rows) {
        Err(Error::SignaturesNeeded) => {}
        presumed => {
            let mut presumed = presumed.unwrap();
            assert!(report.is_intact() && std::mem::take(&mut presumed.signatures_presumed));
            assert_eq!(presumed, report);
        }
    }
    codes_and_ids(report.findings.first())
}

#[test]
fn every_vector_gets_its_findings() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test-vectors/seals.jsonl");
    let mut ran = 0;
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        eprintln!("{}", case["name"]);
        let mut found = findings(&case);
        assert_eq!(found.first().map_or("OK", |&(code, _)| code), case["expect"]);
        found.sort();
        assert_eq!(json!(found), case["findings"]);
        ran += 1;
    }
    assert_eq!(ran, 58);
}
