"""Pins cross both ways with the reference, `vectorpin` 0.2.0."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest
from vectorpin import Pin, Verifier

from support import CHUNKS, MINILM, MODEL, REFERENCE, VECTORS, found, rows

WHEN = datetime(2026, 5, 5, 12, tzinfo=UTC)
AT = ["--timestamp", "2026-05-05T12:00:00Z"]
MINILM_ROWS = [{**chunk, "vector": v.tolist()} for chunk, v in zip(CHUNKS, VECTORS, strict=True)]


def bindings(record):
    return {"vectorpin.record_id": record["id"], "vectorpin.collection_id": "docs"}


@pytest.mark.parametrize("command", ["ingest", "sign"])
def test_a_table_gets_the_references_pins_byte_for_byte(bench, command):
    if command == "ingest":
        bench.ingest(MINILM / "chunks.jsonl", "--vectors", MINILM / "vectors.npy", *AT)
    else:
        bench.create(MINILM_ROWS)
        bench.sign(*AT)
    stored = bench.rows()
    assert [{k: row[k] for k in ("id", "text", "vector")} for row in stored] == MINILM_ROWS
    for row, vector in zip(stored, VECTORS, strict=True):
        extra = bindings(row) | {
            "pinproof.record": json.loads(row["vectorpin"])["extra"]["pinproof.record"]
        }
        theirs = bench.signer.pin(row["text"], MODEL, vector, timestamp=WHEN, extra=extra)
        assert row["vectorpin"] == theirs.to_json()
    report = bench.audit_lancedb("--source-column", "text", program=REFERENCE)
    assert json.loads(report.stdout)["verified_ok"] == 200


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_one_pin_is_the_references_byte_for_byte(bench, dtype):
    text, model, digest = (
        "cafe\u0301 \U0001f600\r\n",
        "mod\u00e8le \U0001f600",
        "sha256:" + "ab" * 32,
    )
    vector = np.array([0.1, -0.0, 3e-5], dtype)
    flags = [
        "--source",
        bench.write("s.txt", text),
        "--vector",
        bench.npy(vector),
        "--model",
        model,
    ]
    ours = bench.run("pin", "--private-key", "k.priv", *flags, "--model-hash", digest, *AT)
    width = "f64" if dtype == "f8" else "f32"
    theirs = bench.signer.pin(
        text, model, vector, vec_dtype=width, model_hash=digest, timestamp=WHEN
    )
    assert ours.stdout == theirs.to_json() + "\n"


def test_keys_and_pins_cross_between_the_two_programs(bench):
    content = [
        "--source",
        bench.write("s.txt", "hello\n"),
        "--vector",
        bench.write("v.json", "[0.1, 2]"),
    ]
    for name, maker, checker in [
        ("a", bench.run, bench.reference),
        ("b", bench.reference, bench.run),
    ]:
        made = maker("keygen", "--key-id", name)
        assert made.stdout == f"wrote keys/{name}.pub\n"
        assert made.stderr == f"wrote keys/{name}.priv  (KEEP SECRET)\n"
        pin = maker(
            "pin", "--private-key", f"keys/{name}.priv", "--key-id", name, "--model", "m", *content
        )
        trust = ["--public-key", f"keys/{name}.pub", "--key-id", name]
        verdict = checker(
            "verify-pin", *trust, "--pin", bench.write("p.json", pin.stdout), *content
        )
        assert (verdict.stdout, verdict.stderr) == ("OK\n", "")


def test_the_reference_verifies_tenants_covers_and_long_ids(bench):
    records = [{**row, "url": f"https://example.test/{row['id']}"} for row in rows(3)]
    records[1]["id"], records[2]["id"] = "x" * 2000, "tab\there"
    bench.ingest(records, "--cover", "url", "--tenant-id", "acme", "--collection-id", "kb")
    verifier = Verifier({"k": bench.signer.public_key_bytes()})
    for row in bench.rows():
        result = verifier.verify(
            Pin.from_json(row["vectorpin"]),
            source=row["text"],
            vector=np.array(row["vector"], "f4"),
            expected_collection_id="kb",
            expected_tenant_id="acme",
        )
        assert result.ok, result.detail
    assert bench.audit("--collection-id", "kb")["verified_ok"] == 3


def test_we_audit_the_references_table(bench):
    bench.create(bench.pinned_by_reference(MINILM_ROWS))
    flags = ["--source-column", "text", "--batch-size", "7"]
    assert (
        bench.audit_lancedb(*flags).stdout == bench.audit_lancedb(*flags, program=REFERENCE).stdout
    )
    assert bench.audit("--allow-unbound")["verified_ok"] == 200
    assert bench.audit(code=1)["codes"] == {"UNBOUND": 200}

    bench.create(bench.pinned_by_reference(MINILM_ROWS, bind=True))
    assert bench.audit()["verified_ok"] == 200


def test_audit_lancedb_fails_as_the_reference_does(bench):
    records = bench.pinned_by_reference(rows(4))
    records[0]["text"], records[1]["text"], records[2]["vector"][0] = "edited", None, 9.0
    bench.create(records)
    for column in ("text", "absent"):
        ours = bench.audit_lancedb("--source-column", column, code=1)
        theirs = bench.audit_lancedb("--source-column", column, code=1, program=REFERENCE)
        assert ours.stdout == theirs.stdout
        if column == "text":
            starts = [
                [line.split()[:3] for line in run.stderr.splitlines()] for run in (ours, theirs)
            ]
            assert starts[0] == starts[1]


def test_audit_lancedb_fails_on_what_the_reference_lets_through(bench):
    records = bench.pinned_by_reference(rows(3), bind=True)
    records[0]["vectorpin"] = None
    records[1]["id"], records[2]["id"] = "r2", "r1"
    bench.create(records)
    bench.audit_lancedb(program=REFERENCE)
    lines = bench.audit_lancedb(code=1).stderr.splitlines()
    assert [line.split()[1:3] for line in lines] == [
        ["r0", "[unpinned]"],
        ["r2", "[record_mismatch]"],
        ["r1", "[record_mismatch]"],
    ]


def test_audit_lancedb_only_warns_of_repeated_ids(bench):
    bench.create(bench.pinned_by_reference(rows(2)) * 2)
    assert "2 rows with a repeated or missing id" in bench.audit_lancedb().stderr
    report = bench.audit("--allow-unbound", code=1)
    assert found(report) == [("r0", "DUPLICATE_ID"), ("r1", "DUPLICATE_ID")]
