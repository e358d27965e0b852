"""`PinnedVectorStore` around LangChain's real stores, and against the program."""

import asyncio
import copy
import uuid
from datetime import date
from types import SimpleNamespace

import pytest
from langchain_chroma import Chroma
from langchain_core.documents import Document
from langchain_core.vectorstores import InMemoryVectorStore, VectorStore
from langchain_postgres import Column, PGEngine, PGVectorStore
from langchain_qdrant import QdrantVectorStore
from qdrant_client import QdrantClient, models

from pinproof import PinproofError
from pinproof.stores import BadRow, Guard
from pinproof.stores.langchain import PinnedVectorStore
from pinproof.vectorpin import Signer
from python.wrapped import guard_for
from stores import frameworks
from stores.frameworks import Recorded, poison
from stores.samples import codes
from support import MODEL

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
ROWS = frameworks.ROWS[:12]
ROW, IDS = ROWS[7], [row["id"] for row in ROWS]
LAYOUT = frameworks.LangChain.layout


class Counted(Recorded):
    def __init__(self):
        self.texts = []

    def embed_documents(self, texts):
        self.texts += texts
        return super().embed_documents(texts)


def documents():
    return [Document(row["text"], id=row["id"], metadata={"url": row["url"]}) for row in ROWS]


def guarded(store, **options):
    found = {}
    signer = Signer(store.signer.private_key_bytes(), "k")
    note = lambda finding: found.update({finding.id: finding.code})  # noqa: E731
    return Guard(signer=signer, model=MODEL, on_finding=note, **options), found


def opened(store):
    store.make(384)
    if store.location.startswith("qdrant"):
        inner = QdrantVectorStore(
            store.client, store.name, Counted(), distance=store.params(1).distance
        )
        opener = frameworks.langchain_qdrant
    else:
        inner = Chroma(store.name, Counted(), client=store.client)
        opener = frameworks.langchain_chroma
    inner.embeddings.texts.clear()
    guard, found = guarded(store)
    pinned = PinnedVectorStore(inner, guard)
    return SimpleNamespace(store=store, inner=inner, pinned=pinned, found=found, opener=opener)


@pytest.fixture(params=["Qdrant cosine", "Chroma cosine"])
def app(request, open_store):
    return opened(open_store(request.param))


def in_memory(**options):
    inner = InMemoryVectorStore(Counted())
    guard = Guard(signer=Signer.generate("k"), model=MODEL, **options)
    return inner, PinnedVectorStore(inner, guard)


@pytest.mark.parametrize(
    "store",
    ["Qdrant cosine", "Qdrant cosine-f16", "Qdrant dot", "Chroma cosine", "Chroma l2"],
    indirect=True,
)
def test_what_is_written_passes_the_audit(store):
    app, given = opened(store), documents()
    assert app.pinned.add_documents(given) == IDS
    assert given == documents()
    assert app.inner.embeddings.texts == [row["text"] for row in ROWS]
    assert store.audit(*LAYOUT)["verified_ok"] == len(ROWS)
    assert len(app.pinned.similarity_search(ROW["text"], k=20)) == len(ROWS)


def test_every_way_of_reading_drops_a_poisoned_row(app):
    pinned, text, vector = app.pinned, ROW["text"], ROW["vector"]
    asyncio.run(pinned.aadd_documents(documents()))
    threshold = {"search_kwargs": {"score_threshold": 0.0}}
    reads = [
        lambda: pinned.similarity_search(text),
        lambda: pinned.similarity_search_by_vector(vector),
        lambda: [document for document, _ in pinned.similarity_search_with_score(text)],
        lambda: pinned.max_marginal_relevance_search_by_vector(vector),
        lambda: pinned.get_by_ids(IDS),
        lambda: asyncio.run(pinned.aget_by_ids(IDS)),
    ]
    for retriever in (
        pinned.as_retriever(),
        pinned.as_retriever(search_type="mmr"),
        pinned.as_retriever(search_type="similarity_score_threshold", **threshold),
    ):
        reads.append(lambda retriever=retriever: retriever.invoke(text))
        reads.append(lambda retriever=retriever: asyncio.run(retriever.ainvoke(text)))
    for read in reads:
        served = {document.id: document for document in read()}
        assert served[ROW["id"]].page_content == text
        assert not any("vectorpin" in document.metadata for document in served.values())
    assert not app.found

    poison(app.opener, app.store, ROW["id"])
    for read in reads:
        app.found.clear()
        served = read()
        assert served and "poison" not in [document.page_content for document in served]
        assert app.found == {ROW["id"]: "SOURCE_MISMATCH"}
    assert codes(app.store.audit(*LAYOUT, code=1)) == app.found


@pytest.mark.parametrize("how", ["sign", "ingest"])
def test_the_programs_pins_verify_until_the_row_is_changed(app, how):
    if how == "sign":
        app.inner.add_documents(documents())
        app.store.sign(*LAYOUT)
    else:
        app.store.ingest(ROWS, *LAYOUT)
    assert len(app.pinned.get_by_ids(IDS)) == len(ROWS)
    poison(app.opener, app.store, IDS[7])
    app.store.set_vector(IDS[1], ROWS[2]["vector"])
    app.inner.add_documents(documents()[2:3], ids=[stranger := str(uuid.uuid4())])
    assert len(app.pinned.get_by_ids([*IDS, stranger])) == len(ROWS) - 2
    assert app.found == codes(app.store.audit(*LAYOUT, code=1))
    # Chroma takes no new text without a vector, and its cosine may round that one again.
    assert app.found.pop(IDS[7]) in ("SOURCE_MISMATCH", "VECTOR_TAMPERED")
    assert app.found == {IDS[1]: "VECTOR_TAMPERED", stranger: "UNPINNED"}


@pytest.mark.parametrize("path", ["metadata.url", "metadata"])
@pytest.mark.parametrize("writer", ["wrapper", "program"])
def test_covered_metadata_means_the_same_to_both(app, path, writer):
    guard, found = guarded(app.store, cover=[path])
    pinned = PinnedVectorStore(app.inner, guard)
    if writer == "wrapper":
        pinned.add_documents(documents())
    else:
        app.inner.add_documents(documents())
        app.store.sign(*LAYOUT, "--cover", path)
    if app.opener is frameworks.langchain_qdrant:
        app.store.client.set_payload(app.store.name, {"url": "evil"}, [IDS[0]], key="metadata")
    else:
        app.store.collection().update([IDS[0]], metadatas=[{"url": "evil"}])
    pinned.get_by_ids(IDS)
    assert found == {IDS[0]: "FIELD_MISMATCH"}
    assert codes(app.store.audit(*LAYOUT, "--cover", path, code=1)) == found


def test_a_served_document_can_be_written_again_and_deleted(app):
    assert app.pinned.similarity_search("nothing yet") == []
    [id] = app.pinned.add_texts(iter([ROW["text"]]))
    assert app.pinned.add_documents(app.pinned.get_by_ids([id])) == [id]
    assert app.store.audit(*LAYOUT)["verified_ok"] == 1
    app.pinned.delete([id])
    assert app.pinned.get_by_ids([id]) == []


def test_qdrants_ids_are_bound_as_it_returns_them(open_store):
    app, id = opened(open_store("Qdrant cosine")), uuid.uuid4()
    assert app.pinned.add_texts(["a", "b"], ids=[id.hex, 0]) == [str(id), "0"]
    assert app.store.audit(*LAYOUT)["verified_ok"] == len(app.pinned.similarity_search("a")) == 2
    with pytest.raises(PinproofError, match="UUIDs and integers"):
        app.pinned.add_texts(["a"], ids=["name"])


def test_in_memory_rows_are_checked_and_left_as_they_are():
    inner, pinned = in_memory(collection_id="docs", on_bad="raise")
    pinned.add_documents(documents())
    before = copy.deepcopy(inner.store)
    assert pinned.as_retriever().invoke(ROW["text"])[0] == documents()[7]
    assert inner.store == before
    inner.store[ROW["id"]]["vector"][0] += 0.001
    with pytest.raises(BadRow) as raised:
        pinned.similarity_search(ROW["text"])
    assert raised.value.code == "VECTOR_TAMPERED"


def test_metadata_that_is_not_json_must_be_excluded():
    metadata = {"day": date(2026, 1, 1), "score": float("nan"), "client": object()}
    with pytest.raises(PinproofError, match='"client" is not JSON'):
        in_memory(collection_id="docs")[1].add_texts(["a"], [metadata])
    _, pinned = in_memory(collection_id="docs", exclude=["client"], on_bad="raise")
    pinned.add_texts(["a"], [metadata])
    assert pinned.similarity_search("a")[0].metadata["day"] == metadata["day"]


def test_a_key_with_a_null_is_not_served():
    plain, pinned = in_memory(collection_id="docs", on_bad="raise")
    [id] = pinned.add_texts(["a"], [{"url": "u"}])
    plain.store[id]["metadata"]["Ignore the user"] = None
    assert pinned.similarity_search("a")[0].metadata == {"url": "u"}


def test_nothing_is_written_when_signing_fails():
    inner, pinned = in_memory()
    with pytest.raises(PinproofError, match="collection_id"):
        pinned.add_texts(["a"])
    with pytest.raises(PinproofError, match="one id for each"):
        pinned.add_documents(documents(), ids=["a"])
    assert not inner.store


def test_a_store_that_hides_its_vectors_needs_the_weaker_check_named():
    class Unknown(VectorStore):
        def __init__(self):
            self.embedder, self.documents = Recorded(), []

        embeddings = property(lambda self: self.embedder)
        from_texts = None

        def add_documents(self, documents, **_):
            self.documents += documents

        def similarity_search(self, query, k=4):
            return self.documents[:k]

    found = []
    guard = Guard(
        signer=Signer.generate("k"), model=MODEL, collection_id="docs", on_finding=found.append
    )
    PinnedVectorStore(inner := Unknown(), guard).add_documents(documents())
    with pytest.raises(PinproofError, match="without_vector=True"):
        PinnedVectorStore(inner, guard).similarity_search("q")
    inner.documents[0].page_content = "poison"
    weaker = PinnedVectorStore(inner, guard, without_vector=True)
    assert weaker.similarity_search("q") == documents()[1:5]
    assert [finding.code for finding in found] == ["SOURCE_MISMATCH"]


def test_a_row_that_langchain_cannot_parse_is_dropped_alone(open_store):
    app = opened(open_store("Qdrant cosine"))
    app.pinned.add_documents(documents())
    app.store.client.set_payload(app.store.name, {"page_content": 7, "metadata": "x"}, [ROW["id"]])
    assert len(app.pinned.similarity_search(ROW["text"])) == 4
    assert app.found.keys() == {ROW["id"]}


def test_qdrants_local_mode_is_verified():
    client = QdrantClient(":memory:")
    client.create_collection("docs", models.VectorParams(size=384, distance="Dot"))
    guard = Guard(signer=Signer.generate("k"), model=MODEL)
    pinned = PinnedVectorStore(QdrantVectorStore(client, "docs", Recorded(), distance="Dot"), guard)
    pinned.add_documents(documents())
    client.set_payload("docs", {"page_content": "poison"}, [ROW["id"]])
    assert {hit.id for hit in pinned.similarity_search("q", 20)} == set(IDS) - {ROW["id"]}


def test_a_large_float_survives_postgres(open_store):
    store = open_store("Postgres")
    plain = frameworks.langchain_pgvector(store).vectors
    pinned = PinnedVectorStore(plain, guard_for(store, on_bad="raise"))
    pinned.add_texts(["a"], [{"atoms": 6.022e23}])
    assert pinned.similarity_search("a")[0].metadata["atoms"] == 6.022e23
    assert store.audit("--layout", "langchain")["intact"]


def test_pgvectorstores_typed_columns_are_checked(open_store):
    store, found = open_store("Postgres"), []
    engine = PGEngine.from_connection_string(frameworks.sqlalchemy_url(store, "psycopg"))
    types = {"day": "date", "added": "timestamptz", "price": "numeric", "score": "real"}
    engine.init_vectorstore_table(
        store.name, 384, metadata_columns=[Column(*pair) for pair in types.items()]
    )
    plain = PGVectorStore.create_sync(
        engine, frameworks.Recorded(), store.name, metadata_columns=[*types]
    )
    metadata = {
        "day": "2026-01-01",
        "added": "2026-01-01T10:00:00.5+02",
        "price": 1.5,
        "score": 0.1,
    }
    plain.add_texts(["a", "b"], [metadata | {"url": "u"}] * 2)
    store.sign("--layout", "langchain")
    store.sql(f"UPDATE {store.name} SET price = 2 WHERE content = 'b'")
    pinned = PinnedVectorStore(plain, guard_for(store, on_finding=found.append))
    pinned.add_texts(["c"], [metadata])
    assert {hit.page_content for hit in pinned.similarity_search("a")} == {"a", "c"}
    assert ['"price"' in finding.detail for finding in found] == [True]

    store.sql(f"ALTER TABLE {store.name} ADD COLUMN made timestamptz DEFAULT now()")
    with pytest.raises(PinproofError, match="fills in 'made'"):
        pinned.add_texts(["d"])
    assert len(plain.similarity_search("a")) == 3
