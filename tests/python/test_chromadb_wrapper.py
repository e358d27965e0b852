import random

import chromadb
import pytest
from wrapped import Behaviour, guard_for, refused

from pinproof.stores import BadRow
from pinproof.stores.chromadb import PinnedCollection
from stores.samples import random_fields

STORE = "Chroma cosine"


@pytest.fixture
def wrap(store):
    def wrap(guard):
        collection = PinnedCollection(store.collection(), guard)

        def write(rows):
            ids, vectors, texts = ([row[name] for row in rows] for name in ("id", "vector", "text"))
            collection.add(ids, vectors, [{"url": row["url"]} for row in rows], texts)

        def read(vector, k):
            hits = collection.query([vector], n_results=k)
            return dict(zip(hits["ids"][0], hits["documents"][0], strict=True))

        return write, read

    return wrap


@pytest.mark.parametrize("store", ["Chroma l2", "Chroma cosine"], indirect=True)
class TestBehaviour(Behaviour):
    pass


class Lengths(chromadb.EmbeddingFunction):
    def __init__(self):
        pass

    def __call__(self, input):
        return [[len(text) / 3, 0.7] for text in input]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("is_embedded", [False, True])
def test_documents_are_embedded_before_signing(store, is_embedded):
    client = chromadb.PersistentClient(store.folder / "own") if is_embedded else store.client
    raw = client.create_collection(
        store.name, embedding_function=Lengths(), metadata={"hnsw:space": "cosine"}
    )
    collection = PinnedCollection(raw, guard_for(store, on_bad="raise"))
    collection.add("a", documents="one")
    collection.upsert([f"b{n}" for n in range(4, 40)], documents=["x" * n for n in range(4, 40)])
    assert collection.query(query_texts=["two"], n_results=1)["documents"] == [["one"]]
    assert is_embedded or store.audit()["verified_ok"] == 37


@pytest.mark.parametrize("include", [[], ["embeddings"], ["documents", "metadatas", "uris"]])
def test_results_are_the_collections_own_without_the_bad_rows(store, include):
    store.make(2)
    raw = store.collection()
    collection = PinnedCollection(raw, guard_for(store))
    collection.add(["a", "b"], [[3, 4], [1, 0]], documents=["x", "y"])
    raw.update("a", [3, 4], documents="z")
    got, query = collection.get(include=include), {"query_embeddings": [[3, 4], [0, 1]]}
    assert repr(sorted(got.items())) == repr(sorted(raw.get("b", include=include).items()))
    include = [*include, "distances"]
    found, own = collection.query(**query, include=include), raw.query(**query, include=include)
    assert found.keys() == own.keys() and found["ids"] == [["b"], ["b"]]
    assert found["distances"] == [distances[1:] for distances in own["distances"]]
    with refused("data"):
        collection.get(include=["data"])


def test_an_upsert_keeps_a_key_that_it_lacks_only_if_the_old_pin_vouches_for_it(store):
    store.make(2)
    collection = PinnedCollection(store.collection(), guard_for(store, cover=["url"]))
    metadata = {"url": "u"}
    collection.upsert("a", [3, 4], metadata, "x")
    collection.upsert("a", [3, 4], None, "y")
    assert metadata == {"url": "u"}
    assert collection.get()["metadatas"][0]["url"] == "u" and store.audit()["intact"]
    store.set_field("a", "url", "evil")
    with refused("would keep its values"):
        collection.upsert("a", [3, 4], None, "z")
    assert store.rows()[0]["text"] == "y"


def test_random_metadata_raises_no_false_alarm(store):
    store.make(4)
    collection, draw = PinnedCollection(store.collection(), guard_for(store)), random.Random(3)
    ids, metadatas = [*map(str, range(200))], [random_fields(draw, False) for _ in range(200)]
    collection.upsert(ids, [[1.0] * 4] * 200, metadatas, ids, uris=ids)
    assert len(collection.get()["ids"]) == store.audit()["verified_ok"] == 200
    with refused('in its field "hash"'):
        collection.add("a", [1.0] * 4, {"hash": 9768961288489567249}, "t")


def test_an_add_that_chroma_ignores_for_an_unsigned_row_raises(store):
    store.make(2)
    store.collection().add("a", [3, 4], documents="planted")
    with pytest.raises(BadRow, match="UNPINNED"):
        PinnedCollection(store.collection(), guard_for(store)).add("a", [3, 4], documents="x")
