"""`quarantine` and `restore`, on every store."""

import json
import shutil

import pyarrow.parquet as pq
import pytest
from qdrant_client import models

from stores import kinds
from stores.samples import EACH, id_for, on, small
from support import found

SEAL = ["--seal", "docs.seal"]


def run(store, command, *flags, code=0):
    flags = ["--public-key", "k.pub", "--json", *flags]
    return json.loads(store.run(command, *store.place(), *flags, code=code).stdout or "null")


def copied(store):
    """Copies the table with the store's own means, and gives the flags that name the copy."""
    if isinstance(store, kinds.Whole):
        shutil.copytree(
            store.folder, store.folder / "backup", ignore=shutil.ignore_patterns("backup")
        )
        return ["--from", f"backup/{store.location}"]
    rows, name = store.rows(), store.name
    store.name = copy = f"{name}_copy"
    store.make(4)
    if isinstance(store, kinds.Postgres):
        store.sql(f"ALTER TABLE {copy} ADD vectorpin text")
    store.put(rows)
    store.name = name
    return ["--from", store.location, "--from-table", copy]


@pytest.fixture
def ids(store):
    store.make(4)
    store.ingest(rows := small(6), *SEAL)
    return [row["id"] for row in rows]


@on(EACH)
def test_failing_rows_go_to_a_file_and_come_back_from_a_copy(store, ids):
    honest, backup = store.by_id(), copied(store)
    store.edit(ids[0], text="poison")
    store.delete(ids[1])
    store.put([honest[ids[2]] | {"id": (planted := id_for("planted"))}])
    failing = sorted([(ids[0], "SOURCE_MISMATCH"), (planted, "RECORD_MISMATCH")], key=str)

    tampered = store.by_id()
    assert found(run(store, "quarantine", *SEAL, "--dry-run")) == failing
    trial = run(store, "restore", *SEAL, *backup, "--dry-run", code=1)
    assert (trial["restored"], trial["unrestored"][0]["id"]) == (sorted(ids[:2]), planted)
    assert store.by_id() == tampered

    assert run(store, "quarantine", *SEAL, "--output", "bad.jsonl")["quarantined"] == 2
    lines = (store.folder / "bad.jsonl").read_text().splitlines()
    assert found({"findings": map(json.loads, lines)}) == failing and "poison" in "".join(lines)
    assert store.audit(*SEAL, code=1)["codes"] == {"ROW_MISSING": 2, "SEAL_MISMATCH": 1}
    assert run(store, "restore", *SEAL, *backup)["restored"] == sorted(ids[:2])
    assert store.audit(*SEAL)["verified_ok"] == 6


@on(EACH)
def test_with_no_seal_a_row_is_restored_in_place_or_from_the_quarantine_file(store, ids):
    backup = copied(store)
    store.edit(ids[0], text="poison")
    run(store, "quarantine", "--output", "bad.jsonl")
    store.set_field(ids[1], "url", "https://evil.test")
    assert run(store, "restore", *backup)["restored"] == [ids[1]]
    assert run(store, "restore", *backup, "--quarantined", "bad.jsonl")["restored"] == [ids[0]]
    assert store.audit(*SEAL)["verified_ok"] == 6


@on(["Lance", "Postgres", "Parquet", "Npy"])
def test_of_rows_that_share_an_id_one_good_one_stays(store, ids):
    row = store.by_id()[ids[0]]
    store.put([row | {"text": "poison"}, row, row])
    report = run(store, "quarantine", *SEAL, "--output", "bad.jsonl")
    assert found(report) == [(ids[0], "DUPLICATE_ID"), (ids[0], "SOURCE_MISMATCH")]
    assert store.audit(*SEAL)["verified_ok"] == 6


@on(["Parquet"])
def test_a_copy_that_is_older_than_the_seal_restores_nothing(store, ids):
    backup = copied(store)
    store.ingest([small(1)[0] | {"text": "corrected"}], *SEAL)
    store.delete(ids[0])
    report = run(store, "restore", *SEAL, *backup, code=1)
    assert report["restored"] == [] and "ROW_REPLACED" in report["unrestored"][0]["detail"]
    assert ids[0] not in store.by_id()


@on(["Parquet"])
def test_a_mistake_in_the_flags_moves_no_row(store, ids):
    def refused(*flags):
        return store.run("quarantine", *store.place(), "--output", *flags, code=2).stderr

    store.key("other")
    store.edit(ids[0], text="poison")
    assert "no row verifies" in refused("bad.jsonl", "--public-key", "other.pub")
    assert "UNKNOWN_KEY" in refused("bad.jsonl", "--public-key", "other.pub", *SEAL)
    assert "never overwritten" in refused("k.priv", "--public-key", "k.pub")
    assert "cannot write" in refused("absent/bad.jsonl", "--public-key", "k.pub")
    assert len(store.rows()) == 6 and not (store.folder / "bad.jsonl").exists()


@on(["Lance"])
def test_a_planted_repeat_does_not_get_a_good_row_rolled_back(store, ids):
    backup = copied(store)
    store.ingest([small(1)[0] | {"text": "corrected"}])
    row = store.by_id()[ids[0]]
    store.put([row | {"text": "poison"}, row])
    assert "quarantine" in run(store, "restore", *backup, code=1)["unrestored"][0]["detail"]
    assert row in store.rows()


@on(["Parquet"])
def test_a_copy_may_spell_its_types_in_another_way(store):
    store.ingest(rows := small(3))
    backup = copied(store)
    store.edit(rows[0]["id"], text="poison")
    assert pq.read_table(store.path).schema != pq.read_table(store.folder / backup[1]).schema
    assert run(store, "restore", *backup)["restored"] == [rows[0]["id"]]


@on(["Qdrant"])
def test_a_sparse_vector_is_not_lost(store):
    sparse, row = {"words": models.SparseVectorParams()}, small(1)[0]
    vectors = {"": row["vector"], "words": models.SparseVector(indices=[1], values=[2.0])}
    for name in (store.name, "copy"):
        store.client.create_collection(name, store.params(4), sparse_vectors_config=sparse)
    store.client.upsert(
        store.name, [models.PointStruct(id=1, vector=vectors, payload={"text": "a"})]
    )
    store.sign()
    [point] = store.points()
    store.client.upsert("copy", [models.PointStruct(id=1, vector=vectors, payload=point.payload)])
    store.set_field(1, "text", "poison")
    flags = ["--public-key", "k.pub", "--from", store.location, "--from-table", "copy"]
    assert "own client" in store.run("restore", *store.place(), *flags, code=2).stderr
    assert store.points()[0].vector == point.vector
