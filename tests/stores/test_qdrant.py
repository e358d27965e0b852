"""Qdrant's own ways. These also run against the server that QDRANT_URL names."""

import json

import numpy as np
import pytest
from qdrant_client import models

from pinproof.stores.qdrant import PinnedQdrant
from python.wrapped import guard_for
from stores.samples import codes, id_for, small
from support import MODEL, PROGRAMS

STORE = "Qdrant cosine"


def point(id, vector, **payload):
    return models.PointStruct(id=id, vector=vector, payload={"text": "t"} | payload)


def test_cosine_is_applied_before_signing_and_named_when_a_foreign_pin_fails(store):
    store.make(2)
    vectors = [[3, 4], [0.0001, 0], [0, 0], [1e30, 1e30], [1e-40, 0]]
    store.ingest([{"id": id, "text": "t", "vector": vector} for id, vector in enumerate(vectors)])
    assert store.audit()["verified_ok"] == 5
    assert store.by_id()["0"]["vector"] == pytest.approx([0.6, 0.8])

    store.put(store.pinned_by_reference([{"id": id_for("raw"), "text": "t", "vector": [3, 4]}]))
    [finding] = store.audit("--allow-unbound", code=1)["findings"]
    assert finding["code"] == "VECTOR_TAMPERED" and "cosine normalisation" in finding["detail"]


def test_ids_are_bound_as_qdrant_returns_them(store):
    ids = ["C9A52F5499C2D5B7BD1F61DA14EBE68D", "9007199254740993", str(2**64 - 1), "0"]
    store.ingest([{"id": id, "text": "t", "vector": [1, 0]} for id in ids])
    assert store.audit()["verified_ok"] == 4
    bound = {
        point.id: point.payload["vectorpin"]["extra"]["vectorpin.record_id"]
        for point in store.points()
    }
    expected = ["c9a52f54-99c2-d5b7-bd1f-61da14ebe68d", 9007199254740993, 2**64 - 1, 0]
    assert bound == {id: str(id) for id in expected}

    twice = [{"id": id, "text": "t", "vector": [1, 0]} for id in (ids[0], expected[0])]
    assert "record 1 has the same id" in store.ingest(twice, code=2).stderr


@pytest.mark.parametrize("id", ["doc-1#2", "007", "-1"])
def test_another_id_is_refused_or_kept_in_the_payload(store, id):
    row, flags = {"id": id, "text": "t", "vector": [1, 0]}, ["--id-column", "payload.id"]
    assert " ".join(flags) in store.ingest([row], code=2).stderr
    assert not store.client.collection_exists(store.name)
    for _ in range(2):
        store.ingest([row], *flags)
    [stored] = store.points()
    assert stored.payload["id"] == id and store.audit(*flags)["verified_ok"] == 1
    store.client.set_payload(store.name, {"text": "poison"}, [stored.id])
    assert codes(store.audit(*flags, code=1)) == {id: "SOURCE_MISMATCH"}


def test_a_named_vector_is_chosen_and_the_others_are_kept_and_covered(store):
    sparse = models.SparseVector(indices=[1, 5], values=[0.5, 2.0])
    store.client.create_collection(
        store.name,
        {"text": store.params(2), "image": store.params(3)},
        {"words": models.SparseVectorParams()},
    )
    store.client.upsert(
        store.name, [point(1, {"text": [3, 4], "image": [1, 0, 0], "words": sparse})]
    )
    assert 'the columns are: "image", "text", "words"' in store.sign(code=2).stderr
    assert "must hold lists" in store.sign("--vector-column", "words", code=2).stderr

    flags = ["--vector-column", "text"]
    store.ingest([{"id": 1, "text": "new", "vector": [4, 3]}], *flags)
    assert store.points()[0].vector["words"] == sparse
    assert "OK" in store.search([4, 3], *flags).stdout

    pinned = PinnedQdrant(store.client, guard_for(store, on_bad="raise"), vector_name="text")
    assert len(pinned.scroll(store.name)[0]) == 1
    assert store.audit(*flags)["not_checked"][3:] == []
    sparse.values[0] = 0.75
    store.client.update_vectors(store.name, [models.PointVectors(id=1, vector={"words": sparse})])
    assert codes(store.audit(*flags, code=1)) == {"1": "FIELD_MISMATCH"}


def test_ingest_makes_the_collection_that_is_asked_for(store):
    flags = ["--vector-column", "dense", "--metric", "cosine", "--dtype", "f16"]
    store.ingest(small(3), *flags)
    params = store.client.get_collection(store.name).config.params.vectors["dense"]
    assert (params.size, params.distance, params.datatype) == (4, "Cosine", "float16")
    assert store.audit(*flags[:2])["verified_ok"] == 3
    assert "metric is Cosine" in store.ingest(small(1), *flags[:2], "--metric", "l2", code=2).stderr
    assert "Float16" in store.ingest(small(1), *flags[:2], "--dtype", "f32", code=2).stderr


def test_a_lossy_datatype_gets_one_error(store):
    params = models.VectorParams(size=4, distance="Dot", datatype="uint8")
    store.client.create_collection(store.name, params)
    store.put(small(3))
    for done in store.audit_text(code=2), store.sign(code=2), store.ingest(small(1), code=2):
        assert done.stderr.count("\n") == 1 and "cannot verify" in done.stderr


PATHS = [
    "--source-column",
    'doc."body.text"',
    "--pin-column",
    "doc.a b.pin",
    "--id-column",
    "doc.n",
]


def test_paths_lead_into_nested_payloads(store):
    store.make(2)
    doc = {"body.text": "t", "n": 7, "tags": ["a", {"b": 1.5}], "other": 1}
    store.client.upsert(store.name, [point(1, [1, 0], doc=doc)])
    assert '"doc.tags"' in store.sign(*PATHS, "--cover", "doc.tag", code=2).stderr
    store.sign(*PATHS, "--cover", "doc.tags", "--exclude", "doc.other")
    signed = store.points()[0].payload
    assert signed["doc"] == doc | {"a b": signed["doc"]["a b"]}
    assert store.audit(*PATHS)["not_checked"][3:] == ['column "doc.other"']

    for change, code in [
        ({"tags": ["a", {"b": 2.5}]}, "FIELD_MISMATCH"),
        ({"body.text": "poison", "body": {"text": "t"}}, "SOURCE_MISMATCH"),
        ({"body.text": ["t"]}, "SOURCE_MISSING"),
    ]:
        decoys = {"doc.tags": doc["tags"], 'doc."body.text"': "t"}
        store.client.overwrite_payload(store.name, {"doc": signed["doc"] | change} | decoys, [1])
        assert codes(store.audit(*PATHS, code=1)) == {"7": code}


def test_a_pin_never_replaces_what_is_in_its_way(store):
    store.make(2)
    store.client.upsert(store.name, [point(1, [1, 0], meta="precious")])
    assert codes(store.sign_json("--pin-column", "meta.pin", code=1)) == {"1": "NO_ROOM"}
    assert "other values than pins" in store.sign("--pin-column", "meta", code=2).stderr
    assert "cannot both" in store.sign("--pin-column", "payload.text", code=2).stderr
    assert store.points()[0].payload == {"text": "t", "meta": "precious"}


def test_nested_input_becomes_a_nested_payload(store):
    meta = {"page": 3, "tags": ["a"], "score": 0.5}
    row = {"id": 1, "text": "t", "vector": [1, 0], "meta": meta, "absent": None}
    store.ingest([row], "--cover", "meta.page", "--source-column", "meta.text", code=2)
    store.ingest([row], "--cover", "meta.page")
    assert store.points()[0].payload | {"vectorpin": 0} == {
        "text": "t",
        "meta": meta,
        "vectorpin": 0,
    }
    assert "would round" in store.ingest([row | {"meta": {"n": 2**63}}], code=2).stderr


@pytest.mark.parametrize(
    ("rule", "ids"),
    [
        ({"key": "lang", "match": {"value": "en gb"}}, [1]),
        ({"key": "n", "match": {"any": [1, 3]}}, [1, 3]),
        ({"key": "lang", "match": {"except": ["en gb", "fr"]}}, [2]),
        ({"key": "doc.new", "match": {"value": True}}, [3]),
        ({"key": "n", "range": {"gt": 1, "lte": 2}}, [2]),
        ({"key": "at", "range": {"gte": "2026-01-02T00:00:00Z"}}, [2, 3]),
        ({"is_empty": {"key": "doc"}}, [1, 2]),
        ({"has_id": [2, id_for("a")]}, [2]),
        ({"must_not": {"key": "n", "match": {"value": 2}}}, [1, 3]),
        (
            {"nested": {"key": "parts", "filter": {"must": {"key": "k", "match": {"value": 1}}}}},
            [1],
        ),
    ],
    ids=str,
)
def test_a_filter_limits_sign_audit_and_search(store, rule, ids):
    store.make(2)
    payloads = [
        {"lang": "en gb", "parts": [{"k": 1}]},
        {"lang": "en gb x"},
        {"lang": "fr", "doc": {"new": True}},
    ]
    points = [
        point(n, [1, n], n=n, at=f"2026-01-0{n}T00:00:00Z", **payload)
        for n, payload in enumerate(payloads, 1)
    ]
    store.client.upsert(store.name, points)
    flags = ["--filter", json.dumps({"must": [rule]})]
    store.sign(*flags)
    assert [point.id for point in store.points() if "vectorpin" in point.payload] == ids
    report = store.audit(*flags)
    assert report["total"] == len(ids) and "points outside the filter" in report["not_checked"]
    hits = json.loads(store.search([1, 0], "--json", *flags).stdout)["hits"]
    assert [int(hit["id"]) for hit in hits] == ids


@pytest.mark.parametrize(
    "text", ['{"musst": []}', '{"must": [{"key": "a", "geo_radius": {}}]}', "a=b"]
)
def test_a_filter_that_is_not_understood_is_refused(store, text):
    assert "the filter is not" in store.audit_text("--filter", text, code=2).stderr


def test_the_library_verifies_a_query_of_ones_own(store):
    rows = [
        {"id": n, "text": f"t{n}", "vector": [1, n], "lang": letter}
        for n, letter in enumerate("eefe")
    ]
    store.ingest(rows, "--cover", "lang")
    store.client.set_payload(store.name, {"text": "poison"}, [1])
    store.client.set_payload(store.name, {"lang": "e"}, [2])
    ring = store.write("ring.json", store.run("inspect", "--jwks", "k.pub").stdout)
    example = PROGRAMS / "examples" / "qdrant_query"
    done = store.run(store.location, store.name, ring, "e", "[1, 0]", program=example)
    assert done.stdout.splitlines() == ['Some("t0")', 'Some("t3")']
    assert "1 [SOURCE_MISMATCH]" in done.stderr and "2 [FIELD_MISMATCH]" in done.stderr


def test_a_pin_is_read_as_an_object_or_a_string(store):
    store.make(2)
    pin = store.signer.pin("t", MODEL, np.array([1, 0], "f4"))
    pins = [pin.to_dict(), pin.to_json(), 5]
    store.client.upsert(store.name, [point(n, [1, 0], vectorpin=pin) for n, pin in enumerate(pins)])
    assert codes(store.audit("--allow-unbound", code=1)) == {"2": "PARSE_ERROR"}


def test_an_id_in_the_payload_does_not_repeat_a_point_that_another_tool_made(store):
    store.make(2)
    store.client.upsert(store.name, [point(7, [1, 0], doc="a")])
    row, flags = {"doc": "a", "text": "new", "vector": [1, 0]}, ["--id-column", "doc"]
    assert "under its own id 7" in store.ingest([row], *flags, code=2).stderr
    store.ingest([row | {"id": 7}], *flags)
    assert store.audit(*flags)["total"] == 1
