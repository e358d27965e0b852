import json

import faiss
import numpy as np
import pytest
from wrapped import Behaviour, guard_for, refused

from pinproof.stores.faiss import PinnedIndex

STORE = "Faiss"
VECTORS = np.array([[0.1, 0.2], [0.9, 0.3]], "f4")


@pytest.fixture
def wrap(store):
    def wrap(guard):
        def load():
            return PinnedIndex.load(store.path, guard)

        def write(rows):
            index = load()
            records = [{name: row[name] for name in ("id", "text", "url")} for row in rows]
            try:
                index.add([row["vector"] for row in rows], records)
            finally:
                index.save(store.path)

        return write, lambda vector, k: {hit["id"]: hit["text"] for hit in load().search(vector, k)}

    store.name = "docs"
    return wrap


@pytest.mark.parametrize("store", ["Faiss", "Faiss HNSW32-l2", "Faiss SQfp16-l2"], indirect=True)
class TestBehaviour(Behaviour):
    pass


def new(store, factory, **options):
    store.name, raw = "docs", faiss.index_factory(2, factory)
    return raw, PinnedIndex(raw, guard_for(store, collection_id="docs", **options))


@pytest.mark.parametrize("factory", ["IDMap,Flat", "IDMap2,Flat"])
def test_an_id_map_goes_by_id_and_covers_faiss_id(store, factory):
    _, index = new(store, factory)
    records = [{"id": np.int64(20), "text": "a"}, {"id": "b", "faiss_id": 10, "text": "b"}]
    index.add(VECTORS, records)
    assert "vectorpin" not in records[0]
    for id, why in [("c", "integer id"), (10, "another row")]:
        with refused(why):
            index.add(VECTORS[:1], [{"id": id, "text": "c"}])
    index.save(store.path)
    assert store.audit("--cover", "faiss_id")["verified_ok"] == 2

    first, second = map(json.loads, (store.folder / "docs.jsonl").read_text().splitlines())
    store.jsonl([second, first | {"faiss_id": 20}], "docs.jsonl")
    findings = []
    index = PinnedIndex.load(store.path, guard_for(store, on_finding=findings.append))
    assert [hit["id"] for hit in index.search([0, 0])] == ["b"]
    assert [(finding.id, finding.code) for finding in findings] == [("20", "FIELD_MISMATCH")]


def test_a_vector_planted_under_a_signed_id_is_not_served(store):
    raw, index = new(store, "IDMap,Flat", on_bad="raise")
    index.add(VECTORS[:1], [{"id": 10, "text": "a"}])
    raw.add_with_ids(VECTORS[1:], np.array([10]))
    with refused("VECTOR_TAMPERED"):
        index.search(VECTORS[1], 1)


def test_records_stay_in_line_with_vectors_that_have_none(store):
    raw, index = new(store, "Flat")
    raw.add(VECTORS[:1])
    index.add(VECTORS[1:], [{"text": "b"}])
    index.search([0, 0])[0]["vectorpin"].clear()
    assert [(hit["id"], hit["text"]) for hit in index.search([0, 0])] == [(1, "b")]
    index.save(store.path)
    assert [(finding["id"], finding["code"]) for finding in store.audit(code=1)["findings"]] == [
        ("0", "UNPINNED")
    ]


@pytest.mark.parametrize("factory", ["PQ1", "SQ8", "IVF2,PQ1", "IDMap,SQ8", "HNSW8,SQ8"])
def test_a_lossy_index_is_one_error(store, factory):
    with refused("cannot verify.*lossy"):
        new(store, factory)


def test_a_broken_side_file_is_named(store):
    store.make(2)
    store.write("docs.jsonl", "{}\n[\n")
    with refused("line 2 of"):
        PinnedIndex.load(store.path, guard_for(store))
