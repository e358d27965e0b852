import json
import struct
from datetime import datetime
from decimal import Decimal

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stores.samples import codes, small
from support import VECTORS, found

STORE = "Faiss"


def write_index(store, factory, vectors, ids=None):
    index = faiss.index_factory(vectors.shape[1], factory)
    index.train(vectors)
    index.add(vectors) if ids is None else index.add_with_ids(vectors, np.array(ids))
    faiss.write_index(index, str(store.path))


def side(store):
    return [json.loads(line) for line in (store.folder / "docs.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("factory", ["IVF2,PQ4x4", "PQ4x4", "SQ8", "HNSW8,SQ8", "SQ4", "LSH"])
def test_a_lossy_index_gets_one_error(store, factory):
    write_index(store, factory, VECTORS)
    store.jsonl([{"id": n, "text": "t"} for n in range(200)], "docs.jsonl")
    for done in store.audit_text(code=2), store.sign(code=2), store.ingest(small(1), code=2):
        assert done.stderr.count("\n") == 1
        assert "cannot verify" in done.stderr and "lossy" in done.stderr


@pytest.mark.parametrize("factory", ["IDMap,Flat", "IDMap2,HNSW8"])
def test_an_id_map_is_matched_by_id(store, factory):
    write_index(store, factory, VECTORS[:3], [10, 20, 2**62])
    records = [
        {"id": "c", "faiss_id": 2**62, "text": "c"},
        {"id": 20, "text": "b"},
        {"id": "10", "text": "a"},
    ]
    store.jsonl(records, "docs.jsonl")
    store.sign()
    hit = json.loads(store.search(VECTORS[1], "--json").stdout)["hits"][0]
    assert (hit["id"], hit["text"], hit["code"]) == ("20", "b", "OK")

    write_index(store, factory, VECTORS[[2, 1, 0]], [2**62, 20, 10])
    assert store.audit()["verified_ok"] == 3
    write_index(store, factory, VECTORS[[0, 1, 3, 4]], [20, 10, 30, 10])
    assert found(store.audit(code=1)) == [
        ("10", "DUPLICATE_ID"),
        ("10", "UNPINNED"),
        ("10", "VECTOR_TAMPERED"),
        ("20", "VECTOR_TAMPERED"),
        ("30", "UNPINNED"),
        ("c", "VECTOR_MISSING"),
    ]


def test_ingest_extends_a_flat_id_map_and_leaves_a_graph_to_faiss(store):
    write_index(store, "IDMap2,Flat", VECTORS[:1], [10])
    store.jsonl([{"id": 10, "text": "old", "kept": 1}], "docs.jsonl")
    rows = [{"id": id, "text": "t", "vector": VECTORS[id].tolist()} for id in (5, 10)]
    assert "integer id" in store.ingest([rows[0] | {"id": "x"}], code=2).stderr
    assert "to two vectors" in store.ingest([rows[0] | {"faiss_id": 10}], code=2).stderr
    store.ingest(rows)
    index = faiss.read_index(str(store.path))
    assert [index.reconstruct(id).tolist() for id in (5, 10)] == [row["vector"] for row in rows]
    assert store.audit()["verified_ok"] == 2 and side(store)[0]["kept"] == 1

    write_index(store, "HNSW8", VECTORS[:2])
    assert "only FAISS can add" in store.ingest(rows, code=2).stderr


@pytest.mark.parametrize("store", ["Faiss", "Npy"], indirect=True)
def test_a_side_file_that_is_short_or_long_is_a_finding(store):
    store.ingest(rows := small(3))
    records = side(store)
    store.jsonl(records[:2], "docs.jsonl")
    assert codes(store.audit(code=1)) == {"2": "UNPINNED"}
    assert "fewer records" in store.ingest(small(4), code=2).stderr

    store.jsonl(records, "docs.jsonl")
    store.save_vectors(store.vectors()[:2])
    assert codes(store.audit(code=1)) == {rows[2]["id"]: "VECTOR_MISSING"}
    assert "no vector" in store.ingest(rows[:1], code=2).stderr
    store.ingest(rows)
    assert store.audit()["verified_ok"] == 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_side_file_as_windows_saves_it_keeps_every_value(store, encoding):
    write_index(store, "Flat", VECTORS[:2])
    lines = [
        '{"text": "é", "n": 123456789012345678901234567890, "f": 1.10}',
        "",
        '{"text": "b"}',
        "",
    ]
    store.write("meta.txt", "\r\n".join(lines).encode(encoding))
    assert "no such side file" in store.audit_text(code=2).stderr
    store.sign("--side-file", "meta.txt")
    assert store.audit("--side-file", "meta.txt")["verified_ok"] == 2
    assert '"n":123456789012345678901234567890,"f":1.10,' in (store.folder / "meta.txt").read_text()
    store.write("meta.txt", '{"text": "a"}\n{"text": ')
    assert "meta.txt, line 2" in store.audit_text("--side-file", "meta.txt", code=2).stderr


@pytest.mark.parametrize("dtype", ["<f8", ">f4"])
def test_a_matrix_in_another_order_or_width_is_extended(open_store, dtype):
    store = open_store("Npy")
    np.save(store.path, np.asfortranarray(np.array([[0.1, 2, 3, 4], [5, 6, 7, 8]], dtype)))
    store.jsonl([{"text": "a"}, {"text": "b"}], "docs.jsonl")
    store.sign()
    store.ingest([{"id": 1, "text": "c", "vector": [1, 1, 1, 1]}, *small(1)])
    assert store.audit()["verified_ok"] == 3 and store.vectors()[1].tolist() == [1, 1, 1, 1]


def test_a_damaged_index_is_refused(store):
    write_index(store, "IDMap,HNSW2", VECTORS[:2, :2].copy(), [1, 2])
    store.jsonl([{"id": 1, "text": "a"}], "docs.jsonl")
    whole = store.path.read_bytes()
    huge = whole[:8] + struct.pack("<q", 2**62) + whole[16:]
    for damaged in (
        huge,
        whole + b"x",
        whole[:37] * 9,
        *(whole[:end] for end in range(0, len(whole), 41)),
    ):
        store.path.write_bytes(damaged)
        assert "not a readable FAISS index" in store.audit_text(code=2).stderr
    write_index(store, "IVF2,Flat", VECTORS)
    assert "only flat and HNSW" in store.audit_text(code=2).stderr


def test_a_file_is_bound_to_its_stem_unless_a_name_is_given(store):
    signer = ["--model", "m", "--private-key", "k.priv"]
    store.run("ingest", "a.parquet", "--chunks", store.jsonl(small(2)), *signer)
    (store.folder / "a.parquet").rename(store.folder / "b")
    assert "COLLECTION_MISMATCH" in store.run("audit", "b", "--public-key", "k.pub", code=1).stdout
    store.run("audit", "b", "--table", "a", "--public-key", "k.pub")


def test_parquet_keeps_its_columns_metadata_compression_and_mode(open_store):
    store = open_store("Parquet")
    rows = [row | {"meta": {"body": row["text"], "n": 1}} for row in small(3)]
    table = pa.Table.from_pylist(rows).replace_schema_metadata({"owner": "us"})
    pq.write_table(table, store.path, compression="zstd")
    store.path.chmod(0o640)
    flags = ["--source-column", "meta.body"]
    assert "cannot be written" in store.sign(*flags, "--pin-column", "url.pin", code=2).stderr
    store.sign(*flags, "--exclude", "meta.n")
    assert 'column "meta.n"' in store.audit(*flags)["not_checked"]
    after = pq.ParquetFile(store.path)
    assert after.read().drop_columns("vectorpin").to_pylist() == rows
    assert after.schema_arrow.metadata[b"owner"] == b"us"
    assert after.metadata.row_group(0).column(0).compression == "ZSTD"
    assert store.path.stat().st_mode & 0o777 == 0o640
    assert sorted(path.name for path in store.folder.iterdir()) == [
        "docs.parquet",
        "k.priv",
        "k.pub",
    ]


@pytest.mark.parametrize("store", ["Parquet", "Lance"], indirect=True)
def test_a_file_cannot_say_how_its_text_is_to_be_read(store):
    store.ingest(small(1))
    table = store.arrow([store.rows()[0] | {"text": '"text 0"'}])
    schema = table.schema.set(1, table.schema.field("text").with_metadata({"pinproof:json": ""}))
    table = table.cast(schema)
    pq.write_table(table, store.path) if store.path.is_file() else store.create(table, store.name)
    assert store.audit(code=1)["codes"] == {"SOURCE_MISMATCH": 1}


def test_swapped_ids_cannot_be_hidden_and_ingest_moves_none(store):
    write_index(store, "IDMap,Flat", VECTORS[:2], [10, 20])
    store.jsonl([{"id": 10, "text": "a"}, {"faiss_id": 20, "text": "b"}], "docs.jsonl")
    store.sign()
    row = {"id": 1, "text": "c", "vector": VECTORS[2].tolist()}
    assert json.loads(store.ingest([row], "--json").stdout)["added"] == 1
    assert "another faiss_id" in store.ingest([row | {"faiss_id": 5}], code=2).stderr
    assert store.audit()["verified_ok"] == 3

    write_index(store, "IDMap,Flat", VECTORS[:3], [1, 20, 10])
    first, second, third = side(store)
    store.jsonl([first | {"faiss_id": 1}, second, third | {"faiss_id": 10}], "docs.jsonl")
    assert store.audit(code=1)["codes"] == {"FIELD_MISMATCH": 2}


def test_the_side_file_is_not_taken_as_input(store):
    assert "own side file" in store.ingest(store.jsonl(small(1), "docs.jsonl"), code=2).stderr


@pytest.mark.parametrize(
    "options", [{}, {"store_schema": False}, {"use_deprecated_int96_timestamps": True}], ids=str
)
def test_parquet_columns_come_through_unchanged(open_store, options):
    store, far = open_store("Parquet"), datetime(9999, 12, 31)
    columns = {
        "day": pa.array([far.date()] * 3, pa.date64()),
        "at": pa.array([far] * 3, pa.timestamp("us")),
        "zoned": pa.array([0] * 3, pa.timestamp("s", "Europe/Paris")),
        "uuid": pa.array([bytes(16)] * 3, pa.uuid()),
        "json": pa.array(["{}"] * 3, pa.json_()),
        "money": pa.array([Decimal("1.50")] * 3, pa.decimal128(9, 2)),
        "map": pa.array([[("a", 1)]] * 3, pa.map_(pa.string(), pa.int8())),
    }
    table = pa.table(pa.Table.from_pylist(small(3)).to_pydict() | columns)
    pq.write_table(table, store.path, row_group_size=2, **options)

    def others():
        return pq.read_table(store.path, coerce_int96_timestamp_unit="us").select(columns)[:3]

    before = others()
    store.sign()
    assert others() == before and store.audit()["verified_ok"] == 3
    if "use_deprecated_int96_timestamps" in options:
        assert "INT96" in store.ingest(small(4), code=2).stderr
    else:
        store.ingest(small(4))
        assert store.audit()["verified_ok"] == 4
    assert others() == before
