//! `seals.jsonl` and `live-seals.jsonl` of `test-vectors`, which Python, Node.js and Go run too.

use std::fs;
use std::path::Path;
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
fn audit(merger: &Split, worker: &Split, rows: &RecordBatch) -> Result<AuditReport, Error> {
    let mut merge = merger.merge()?;
    for row in (0..rows.num_rows()).rev() {
        merge.add(worker.part(row as u64, rows.slice(row, 1))?, &mut ())?;
    }
    merge.finish(&mut ())
}

fn codes_and_ids(findings: &[Finding]) -> Vec<(&'static str, String)> {
    findings
        .iter()
        .map(|finding| (finding.fault.code(), finding.id.clone().unwrap_or_default()))
        .collect()
}

/// The case's seal in files, which is how its log is read.
fn opened(case: &Value, folder: &Path) -> Sealed {
    let write = |name: &str, value: &Value| {
        bytes(value).map(|file| fs::write(folder.join(name), file).unwrap())
    };
    write("seal", &case["seal"]);
    write("seal.rows", &case["list"]);
    write("state", &case["state"]);
    fs::create_dir(folder.join("seal.log")).unwrap();
    for (sequence, entry) in case["log"].as_object().into_iter().flatten() {
        write(&format!("seal.log/{sequence}.jsonl"), entry);
    }
    let sealed = Sealed::open(folder.join("seal")).unwrap().state(folder.join("state"));
    bytes(&case["proof"]).into_iter().fold(sealed, Sealed::proof)
}

fn findings(case: &Value) -> Vec<(&'static str, String)> {
    let (name, rows) =
        (case["collection"].as_str().unwrap(), table(case["rows"].as_array().unwrap()));
    let folder = tempfile::tempdir().unwrap();
    let sealed = opened(case, folder.path());
    let signed = sealed.newest().ok().map(|seal| hex::encode(seal.signed_bytes()));
    assert_eq!(json!(signed), case["signed_hex"]);

    let policy =
        Policy::new(Verifier::new(KeyRing::from_jwks(bytes(&case["ring"]).unwrap()).unwrap()))
            .allow_uncovered();
    let waives_text = sealed.newest().is_ok_and(|seal| !seal.covers_text());
    let policy = if waives_text { policy.without_source() } else { policy };
    if case["proof"].is_string() {
        return match verify_rows(name, rows, &policy.sealed(sealed), OnBad::Flag) {
            Err(Error::Seal(rejection)) => vec![(rejection.code(), String::new())],
            hits => codes_and_ids(&hits.unwrap().findings),
        };
    }
    let split =
        |sealed| Split::new(policy.clone().sealed(sealed), name, None, rows.num_rows() as u64);
    let (merger, worker) = (split(sealed), split(Sealed::new(bytes(&case["seal"]).unwrap())));
    let report = audit(&merger, &worker, &rows).unwrap();
    assert!(report.root.is_none_or(|root| json!(root) == case["root"]));
    // A worker that has the sealed rows skips their signatures, and comes to the same verdicts.
    let mut presumed = audit(&merger, &merger, &rows).unwrap();
    presumed.signatures_presumed = report.signatures_presumed;
    assert_eq!(presumed, report);
    codes_and_ids(report.findings.first())
}

#[test]
fn every_vector_gets_its_findings() {
    let (folder, mut ran) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../test-vectors"), 0);
    let files = ["seals.jsonl", "live-seals.jsonl"]
        .map(|name| fs::read_to_string(folder.join(name)).unwrap());
    for line in files.iter().flat_map(|file| file.lines()) {
        let case: Value = serde_json::from_str(line).unwrap();
        let (name, mut found) = (&case["name"], findings(&case));
        assert_eq!(found.first().map_or("OK", |&(code, _)| code), case["expect"], "{name}");
        found.sort();
        assert_eq!(json!(found), case["findings"], "{name}");
        ran += 1;
    }
    assert_eq!(ran, 58 + 108);
}
