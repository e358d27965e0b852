import random
from datetime import date

import pytest
from qdrant_client import QdrantClient, models
from wrapped import Behaviour, guard_for, refused

from pinproof import PinproofError
from pinproof.stores import BadRow
from pinproof.stores.qdrant import PinnedQdrant
from stores.samples import random_fields

STORE = "Qdrant cosine"


def point(id=1, vector=(3.0, 4.0), **payload):
    return models.PointStruct(id=id, vector=list(vector), payload={"text": "a", **payload})


@pytest.fixture
def wrap(store):
    def wrap(guard):
        client = PinnedQdrant(store.client, guard)

        def write(rows):
            points = [
                point(row["id"], row["vector"], text=row["text"], url=row["url"]) for row in rows
            ]
            client.upsert(store.name, points)

        def read(vector, k):
            hits = client.query_points(store.name, vector, limit=k).points
            return {hit.id: hit.payload["text"] for hit in hits}

        return write, read

    return wrap


@pytest.mark.parametrize(
    "store", [f"Qdrant {kind}" for kind in ("l2", "cosine", "cosine-f16", "l2-f16")], indirect=True
)
class TestBehaviour(Behaviour):
    pass


def test_ids_are_bound_as_returned_and_points_are_left_alone(store):
    store.make(2)
    ids = ["C9A52F5499C2D5B7BD1F61DA14EBE68D", 9007199254740993]
    points = [point(ids[0]), point(ids[1], [0.0001, 0])]
    PinnedQdrant(store.client, guard_for(store)).upsert(store.name, points, wait=False)
    assert points == [point(ids[0]), point(ids[1], [0.0001, 0])]
    assert store.audit()["verified_ok"] == 2
    assert isinstance(store.points()[0].payload["vectorpin"], dict)


def test_an_id_in_text_is_a_number_only_if_qdrant_returns_it_so(store):
    store.make(2)
    client = PinnedQdrant(store.client, guard_for(store))
    client.upsert(store.name, [point("7")])
    with pytest.raises(PinproofError):
        client.upsert(store.name, [point("007")])
    assert [stored.id for stored in store.points()] == [7]
    assert store.audit()["verified_ok"] == 1


def test_every_read_verifies_and_gives_what_was_asked_for(store):
    store.make(2)
    client = PinnedQdrant(store.client, guard_for(store))
    client.upsert(store.name, [point(1), point(2, meta={"a": 1, "b": 2})])
    store.client.set_payload(store.name, {"text": "b"}, [1])
    assert client.scroll(store.name, limit=1) == ([], 2)
    (hit,) = client.retrieve(store.name, [1, 2], with_payload=False)
    assert (hit.id, hit.payload, hit.vector) == (2, None, None)
    (hit,), _ = client.scroll(store.name, with_payload=["meta.a"], with_vectors=True)
    assert (hit.payload, hit.vector) == ({"meta": {"a": 1}}, pytest.approx([0.6, 0.8]))
    without = models.PayloadSelectorExclude(exclude=["vectorpin", "meta.a"])
    (hit,) = client.query_points(store.name, [1.0, 0.0], with_payload=without).points
    assert hit.payload == {"text": "a", "meta": {"b": 2}}


def test_named_vectors_in_a_batch(store):
    store.client.create_collection(store.name, {"dense": store.params(2), "other": store.params(1)})
    vectors = {"dense": [[3.0, 4.0]], "other": [[1.0]]}
    batch = models.Batch(ids=[1], vectors=vectors, payloads=[{"body": "a"}])
    with refused("vector_name.*dense"):
        PinnedQdrant(store.client, guard_for(store)).upsert(store.name, batch)
    client = PinnedQdrant(store.client, guard_for(store), text_key="body", vector_name="dense")
    client.upsert(store.name, batch)
    assert store.audit("--vector-column", "dense", "--source-column", "body")["verified_ok"] == 1
    assert client.retrieve(store.name, [1], with_vectors=["other"])[0].vector == {"other": [1.0]}


def test_a_write_that_does_not_hold_raises(store, monkeypatch):
    store.make(2)
    client = PinnedQdrant(store.client, guard_for(store))
    store.client.upsert(store.name, [point(1)])
    monkeypatch.setattr(store.client, "upsert", lambda *_, **__: None)
    for id, code in [(1, "UNPINNED"), (2, "VECTOR_MISSING")]:
        with pytest.raises(BadRow, match=code):
            client.upsert(store.name, [point(id)])


def test_uint8_and_local_cosine_are_refused(store):
    lossy = models.VectorParams(size=2, distance="Dot", datatype="uint8")
    local = QdrantClient(":memory:")
    for raw, params, why in [(store.client, lossy, "lossy"), (local, store.params(2), "local")]:
        raw.create_collection(store.name, params)
        client = PinnedQdrant(raw, guard_for(store))
        with refused(why):
            client.upsert(store.name, [point()])
        with refused(why):
            client.scroll(store.name)


def test_local_mode_works_without_cosine(store):
    local = QdrantClient(":memory:")
    local.create_collection("d", models.VectorParams(size=2, distance="Dot", datatype="float16"))
    client = PinnedQdrant(local, guard_for(store, on_bad="raise"))
    client.upsert("d", [point(1, [0.1, 0.7])])
    assert len(client.query_points("d", [1.0, 0.0]).points) == 1


def test_random_metadata_raises_no_false_alarm(store):
    store.make(2)
    pinned, draw = PinnedQdrant(store.client, guard_for(store)), random.Random(3)
    payloads = [random_fields(draw) | {"text": "t", "day": date(2026, 1, 1)} for _ in range(200)]
    pinned.upsert(
        store.name, models.Batch(ids=[*range(200)], vectors=[[1, 2]] * 200, payloads=payloads)
    )
    store.client.set_payload(store.name, {"note": None}, [*range(200)])
    assert len(pinned.scroll(store.name, limit=200)[0]) == store.audit()["verified_ok"] == 200
