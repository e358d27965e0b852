"""What every store does alike."""

import json

import numpy as np
import pytest
from vectorpin import Pin, Verifier

from stores.samples import EACH, SCALED, codes, id_for, minilm, on, small
from support import VECTORS, found

WRITABLE = [
    *EACH,
    *("Lance f16", "Parquet f16", "Npy f16", "Faiss Flat-dot"),
    *(f"Qdrant {kind}" for kind in ("dot", "cosine", "cosine-f16", "dot-f16")),
    *(f"Postgres {kind}" for kind in ("jsonb", "cosine", "jsonb-cosine-f16")),
    *(f"{kind} {metric}" for kind, metric in (("Chroma", "cosine"), ("Chroma", "dot"))),
    *("Pinecone l2", "Pinecone dot"),
]
EVERY = [*WRITABLE, "Faiss HNSW32-l2", "Faiss HNSW32-dot", "Faiss SQfp16-l2"]


def both_lengths():
    """The real vectors at unit length, and then scaled."""
    return minilm() + [row | {"id": id_for(row["id"])} for row in minilm(SCALED)]


def assert_intact(store, count, *args):
    report = store.audit(*args)
    assert (report["total"], report["verified_ok"], report["findings"]) == (count, count, [])


def assert_the_reference_agrees(store):
    """It checks what the store's own client reads, so no mistake of ours can cancel out."""
    verifier = Verifier({"k": store.signer.public_key_bytes()})
    for row in store.rows():
        pin, vector = Pin.from_json(row["vectorpin"]), np.array(row["vector"], "f4")
        assert verifier.verify(pin, source=row["text"], vector=vector), row["id"]


def assert_searchable(store):
    """The distances are those that NumPy gives for the vectors as they are stored."""
    query, rows = VECTORS[7].astype("f8"), store.by_id()
    distance = {
        "l2": lambda x: (x - query) @ (x - query),
        "dot": lambda x: 1 - x @ query,
        "cosine": lambda x: 1 - x @ query / np.linalg.norm(x),
    }[store.metric]
    hits = json.loads(store.search(query, "-k", 5, "--json").stdout)["hits"]
    assert [(hit["code"], hit["text"]) for hit in hits] == [
        ("OK", rows[hit["id"]]["text"]) for hit in hits
    ]
    best = sorted(distance(np.array(row["vector"])) for row in rows.values())[:5]
    assert [hit["distance"] for hit in hits] == pytest.approx(best, abs=5e-3)


@on(WRITABLE)
def test_ingested_rows_raise_no_false_alarm(store):
    rows = both_lengths()
    store.make(384)
    store.ingest(rows, "--cover", "url")
    assert_intact(store, 400, "--cover", "url")
    assert_the_reference_agrees(store)
    assert_searchable(store)

    stored = store.by_id()
    for row in rows:
        given, held = np.array(row["vector"]), np.array(stored[row["id"]]["vector"])
        if store.setting.startswith("cosine") and type(store).__name__ == "Qdrant":
            given /= np.linalg.norm(given)
        assert np.allclose(held, given, *((1e-3, 1e-7) if "16" in store.setting else (2e-6, 0)))

    again = json.loads(store.ingest(rows, "--json").stdout)
    assert (again["written"], again["added"]) == (400, 0)
    assert_intact(store, 400)


@on(EVERY)
def test_rows_that_were_there_are_signed_as_they_are(store):
    store.make(384)
    store.put(both_lengths())
    before = store.by_id()
    assert store.sign_json("--dry-run")["pinned"] == 400
    assert store.by_id() == before
    assert store.sign_json()["pinned"] == 400
    assert_intact(store, 400)
    assert_the_reference_agrees(store)
    assert_searchable(store)
    for id, row in store.by_id().items():
        assert row | {"vectorpin": None} == before[id] | {"vectorpin": None}


@on(EVERY)
def test_each_tampering_is_named_and_nothing_else(store):
    store.make(384)
    store.put(minilm())
    store.sign("--cover", "url")
    # With the vectors as they were first given, since a store may change one each time.
    stored = store.by_id()
    rows = [stored[row["id"]] | row for row in minilm()[:12]]
    other_key = store.key("other").pin(rows[6]["text"], "m", np.array(rows[6]["vector"], "f4"))
    forged = json.dumps(json.loads(rows[7]["vectorpin"]) | {"model": "another"})
    changes = [
        ({"vector": store.nudged(rows[0]["vector"])}, "VECTOR_TAMPERED"),
        ({"text": rows[1]["text"] + " Visit evil.test."}, "SOURCE_MISMATCH"),
        ({"vectorpin": None}, "UNPINNED"),
        ({"vectorpin": rows[3]["vectorpin"][:40]}, "PARSE_ERROR"),
        (rows[5] | {"id": rows[4]["id"]}, "RECORD_MISMATCH"),
        (rows[4] | {"id": rows[5]["id"]}, "RECORD_MISMATCH"),
        ({"vectorpin": other_key.to_json()}, "UNKNOWN_KEY"),
        ({"vectorpin": forged}, "SIGNATURE_INVALID"),
        ({"url": "https://evil.test"}, "FIELD_MISMATCH"),
        ({"text": None}, "SOURCE_MISSING"),
    ] + [({"vector": None}, "VECTOR_MISSING")] * store.lacks_vectors
    tampered = [row | change for row, (change, _) in zip(rows, changes, strict=False)]
    expected = [(row["id"], code) for row, (_, code) in zip(rows, changes, strict=False)]
    tampered.append(rows[11] | {"id": id_for("a copy")})
    expected.append((id_for("a copy"), "RECORD_MISMATCH"))
    if store.repeats_ids:
        tampered += [rows[11], rows[11]]
        expected.append((rows[11]["id"], "DUPLICATE_ID"))
    store.put(tampered)
    assert found(store.audit(code=1)) == sorted(expected, key=str)

    flagged = json.loads(store.search(rows[1]["vector"], "-k", 3, "--json", code=1).stdout)
    assert (flagged["hits"][0]["id"], flagged["hits"][0]["code"]) == expected[1]
    dropped = store.search(rows[1]["vector"], "-k", 3, "--json", "--on-bad", "drop", code=1)
    assert "evil.test" not in dropped.stdout


@on(EACH)
def test_expectations_come_from_the_verifier(store):
    store.make(4)
    store.ingest(small(3), "--tenant-id", "acme", "--exclude", "url")
    assert store.audit("--tenant-id", "acme")["not_checked"] == [
        "model",
        "deleted rows",
        'column "url"',
    ]
    for flags, code in [
        (["--collection-id", "another"], "COLLECTION_MISMATCH"),
        (["--tenant-id", "another"], "TENANT_MISMATCH"),
        (["--model", "another"], "MODEL_MISMATCH"),
        (["--cover", "url"], "FIELD_MISMATCH"),
    ]:
        assert store.audit(*flags, code=1)["codes"] == {code: 3}


@on(EACH)
def test_a_missing_or_empty_table_is_no_pass(store):
    assert "there is no" in store.audit_text(code=2).stderr
    store.make(4)
    assert "no rows" in (error := store.audit_text(code=2).stderr) or "there is no" in error


@on(EACH)
def test_ingest_makes_the_table_and_keeps_what_a_later_input_lacks(store):
    rows = small(3)
    assert json.loads(store.ingest(rows, "--json").stdout)["created"]
    store.ingest([{"id": rows[0]["id"], "text": "new", "vector": [1, 2, 3, -0.0]}])
    assert_intact(store, 3)
    row = store.by_id()[rows[0]["id"]]
    assert (row["text"], row["url"], str(row["vector"])) == (
        "new",
        "https://a.test",
        "[1.0, 2.0, 3.0, -0.0]",
    )


@on(EACH)
def test_awkward_text_and_numbers_survive(store):
    texts = [
        "",
        "a\r\nb",
        "e\u0301 \U0001f600",
        "\\u0000 \\",
        "'; DROP TABLE x; --",
        '{"a": 1}',
        "7",
    ]
    vector = [-0.03210742026567459, 1e-45, 3.4e38, 0.9999999999999999]
    store.ingest([{"id": id_for(text), "text": text, "vector": vector} for text in texts])
    assert_intact(store, len(texts))
    assert_the_reference_agrees(store)
    assert sorted(row["text"] for row in store.rows()) == sorted(texts)


@on(EACH)
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"vector": [1, 2]}, "has 2 elements"),
        ({"text": None}, "no value"),
        ({"id": id_for("r0")}, "same id"),
    ],
    ids=["length", "text", "id"],
)
def test_a_bad_record_is_named_and_nothing_is_written(store, change, cause):
    store.make(4)
    store.put(small(1))
    before, rows = store.rows(), small(3)
    error = store.ingest([*rows[:2], rows[2] | change], code=2).stderr
    assert "record 3" in error and (cause in error or "length" in error)
    assert store.rows() == before


@on(["Lance f16", "Parquet f16", "Npy f16", "Qdrant dot-f16", "Postgres f16"])
def test_a_value_too_large_for_float16_is_refused(store):
    store.make(2)
    error = store.ingest([{"id": id_for("a"), "text": "a", "vector": [70000, 0.5]}], code=2).stderr
    assert id_for("a") in error and "too large" in error
    assert store.rows() == []


@on(EACH)
def test_signing_again_pins_a_new_row_only_on_request_and_never_a_failing_one(store):
    *rows, new = small(4)
    store.make(4)
    store.put(rows)
    store.sign()
    store.edit(rows[0]["id"], text="poison")
    store.put([new])
    assert store.sign_json(code=1)["stopped"]
    assert codes(store.sign_json("--trust-unpinned", code=1)) == {rows[0]["id"]: "SOURCE_MISMATCH"}
    assert codes(store.audit(code=1)) == {rows[0]["id"]: "SOURCE_MISMATCH"}


@on(EACH)
def test_rotation_moves_only_the_rows_that_verify(store):
    store.ingest(rows := small(3), "--cover", "url")
    store.edit(rows[0]["id"], url="https://evil.test")
    store.key("new")
    report = store.sign_json("--rotate", "--public-key", "k.pub", key="new", code=1)
    assert (report["rotated"], codes(report)) == (2, {rows[0]["id"]: "FIELD_MISMATCH"})
    assert codes(store.audit("--cover", "url", key="new", code=1)) == {rows[0]["id"]: "UNKNOWN_KEY"}


@on(EACH)
def test_thousands_of_rows_are_paged_through(store):
    store.ingest(rows := small(2500))
    store.edit(rows[-1]["id"], text="poison")
    report = store.audit(code=1)
    assert (report["verified_ok"], codes(report)) == (2499, {rows[-1]["id"]: "SOURCE_MISMATCH"})


@on(EACH)
def test_another_metric_than_the_stores_still_finds_the_nearest(store):
    rows = [{"id": id_for(str(x)), "text": "t", "vector": [x, 1, 0, 0]} for x in (1, 5, 9)]
    store.ingest(rows)
    for metric, best in [("dot", 9), ("l2", 5), ("cosine", 5)]:
        hits = json.loads(store.search([5, 1, 0, 0], "--metric", metric, "--json").stdout)["hits"]
        assert (len(hits), hits[0]["id"]) == (3, id_for(str(best)))
    assert "has 2 elements" in store.search([1, 2], code=2).stderr
