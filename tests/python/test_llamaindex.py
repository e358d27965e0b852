"""`PinnedVectorStore` in LlamaIndex's real pipelines, and against the program."""

import asyncio
import json
import pickle
import uuid
from dataclasses import replace
from hashlib import sha256
from types import SimpleNamespace

import pytest
from llama_index.core import Document, StorageContext, VectorStoreIndex, load_index_from_storage
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.ingestion import IngestionPipeline
from llama_index.core.llms import MockLLM
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.schema import IndexNode, MetadataMode, TextNode
from llama_index.core.vector_stores import (
    MetadataFilter,
    MetadataFilters,
    SimpleVectorStore,
    VectorStoreQuery,
)
from llama_index.core.vector_stores.utils import node_to_metadata_dict
from qdrant_client import QdrantClient
from qdrant_client.models import PointStruct, VectorParams

from pinproof import PinproofError
from pinproof.stores import BadRow, Guard
from pinproof.stores.llamaindex import PinnedVectorStore
from pinproof.vectorpin import Signer
from stores import frameworks
from stores.frameworks import OPENERS, Recorded, edit_node, poison
from stores.samples import codes
from support import MODEL

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
ROWS = frameworks.ROWS[:8]
ROW, LAYOUT = ROWS[7], frameworks.LlamaIndex.layout


class Model(BaseEmbedding):
    def _get_text_embedding(self, text):
        assert "vectorpin" not in text
        return Recorded().embed_query(text.removeprefix("url: ").split("\n\n", 1)[-1])

    def _get_query_embedding(self, query):
        return Recorded().embed_query(query)

    async def _aget_query_embedding(self, query):
        return self._get_query_embedding(query)


def nodes(embedded=False):
    return [
        TextNode(
            id_=row["id"],
            text=row["text"],
            metadata={"url": row["url"]},
            embedding=row["vector"] if embedded else None,
        )
        for row in ROWS
    ]


def opened(store, opener):
    found, vectors = {}, opener(store).vectors
    guard = Guard(
        signer=Signer(store.signer.private_key_bytes(), "k"),
        model=MODEL,
        on_finding=lambda finding: found.update({finding.id: finding.code}),
    )

    pinned = PinnedVectorStore(vectors, guard)

    def write(given):
        return IngestionPipeline(transformations=[Model()], vector_store=pinned).run(nodes=given)

    def prompt(verify=True, **options):
        """MockLLM answers with its prompt."""
        read = PinnedVectorStore(vectors, guard, **options) if verify else vectors
        index = VectorStoreIndex.from_vector_store(read, Model())
        return str(index.as_query_engine(MockLLM(), similarity_top_k=3).query(ROW["text"]))

    return SimpleNamespace(**locals())


@pytest.fixture(params=[frameworks.llamaindex_qdrant, frameworks.llamaindex_chroma])
def app(request, open_store):
    return opened(open_store(OPENERS[request.param]), request.param)


def edit(app, change):
    """Changes the stored fields of ROW."""
    store, id = app.store, ROW["id"]
    if OPENERS[app.opener] == "Qdrant":
        [point] = store.client.retrieve(store.name, [id])
        store.client.set_payload(store.name, change(point.payload), [id])
    else:
        [fields] = store.collection().get([id])["metadatas"]
        store.collection().update([id], metadatas=[change(fields)])


def with_keys(fields, keys):
    return edit_node(fields, metadata=json.loads(fields["_node_content"])["metadata"] | keys)


def own_guard(**options):
    return Guard(signer=Signer.generate("k"), model=MODEL, collection_id="docs", **options)


def fill(app, writer):
    if writer == "sign":
        app.vectors.add(nodes(embedded=True))
        app.store.sign(*LAYOUT)
    elif writer == "ingest":
        app.store.ingest(ROWS, *LAYOUT)
        app.__dict__.update(vars(opened(app.store, app.opener)))
    else:
        app.write(nodes())
    if writer == "rotate":
        app.store.sign(*LAYOUT, "--rotate")


@pytest.mark.parametrize("writer", ["wrapper", "sign", "ingest", "rotate"])
def test_a_poisoned_text_stays_out_of_the_prompt(app, writer):
    fill(app, writer)
    assert app.store.audit(*LAYOUT)["verified_ok"] == len(ROWS)
    prompt = app.prompt()
    assert ROW["url"] in prompt and "vectorpin" not in prompt and not app.found
    assert prompt == app.prompt(verify=False)

    poison(app.opener, app.store, ROW["id"])
    assert "poison" in app.prompt(verify=False) and "poison" not in app.prompt()
    assert app.found == {ROW["id"]: "SOURCE_MISMATCH"} == codes(app.store.audit(*LAYOUT, code=1))


@pytest.mark.parametrize("writer", ["wrapper", "sign"])
def test_nothing_else_in_a_node_can_carry_poison(app, writer):
    fill(app, writer)
    changes = [
        lambda payload: edit_node(payload, text_template="poison {content}"),
        lambda payload: edit_node(payload, metadata_template="poison"),
        lambda payload: with_keys(payload, {"url": "poison"}),
        lambda payload: with_keys(payload, {"note": "poison"}),
        lambda payload: with_keys(payload, {"poison": None}),
        lambda payload: with_keys(payload, {"": "poison", 'a".b': 1, "x" * 500: 1, "\0": 1}),
        lambda payload: with_keys(payload, {f"key{at}": "poison" for at in range(50)}),
    ]
    original = {}
    edit(app, lambda payload: original.update(payload) or payload)
    for change in changes:
        app.found.clear()
        edit(app, lambda _, change=change: change(original))
        assert "poison" in app.prompt(verify=False) and "poison" not in app.prompt()
        assert app.found == {ROW["id"]: "FIELD_MISMATCH"}


def test_the_stored_vector_is_checked_and_not_one_planted_in_the_node(app):
    signed = app.write(nodes())[7].embedding
    app.store.set_vector(ROW["id"], [signed[0] + 0.01, *signed[1:]])
    assert ROW["url"] in app.prompt(without_vector=True)
    edit(app, lambda payload: edit_node(payload, embedding=signed))
    assert ROW["url"] not in app.prompt()
    assert app.found == {ROW["id"]: "VECTOR_TAMPERED"}


def test_a_copy_with_a_planted_vector_does_not_pass_for_the_original(app):
    app.write(nodes())
    store, honest, copy = app.store, ROWS[0]["id"], str(uuid.uuid4())
    if OPENERS[app.opener] == "Qdrant":
        [point] = store.client.retrieve(store.name, [honest], with_vectors=True)
        store.client.upsert(
            store.name, [PointStruct(id=copy, vector=point.vector, payload=point.payload)]
        )
    else:
        got = store.collection().get([honest])
        store.collection().add([copy], [ROW["vector"]], got["metadatas"], got["documents"])
    store.set_vector(copy, ROW["vector"])
    assert ROW["url"] in app.prompt()
    assert app.found == {copy: "VECTOR_TAMPERED"}


@pytest.mark.parametrize(
    ("name", "opener"),
    [
        ("Qdrant cosine-f16", frameworks.llamaindex_qdrant),
        ("Qdrant dot", frameworks.llamaindex_qdrant),
        ("Qdrant", frameworks.llamaindex_hybrid),
        ("Chroma cosine", frameworks.llamaindex_chroma),
    ],
)
def test_split_documents_are_signed_as_the_store_holds_them(open_store, name, opener):
    store = open_store(name)
    if " " in name:
        store.make(384)
    app = opened(store, opener)
    metadata = {"file.name": "é", 'a"b': 1.5, "page": 2, "none": None}
    split = SentenceSplitter()([Document(text=ROW["text"], metadata=metadata)])
    app.write([*split, TextNode(id_=uuid.uuid4().hex, text="hex")])
    assert store.audit(*LAYOUT)["verified_ok"] == 2
    assert "file.name: é" in app.prompt() and not app.found


def only(url):
    return MetadataFilters(filters=[MetadataFilter(key="url", value=url)])


def ids_of(hits):
    return [hit.node_id for hit in hits]


def test_a_key_is_checked_where_filters_read_it(app):
    app.write(nodes())
    assert ROW["id"] in ids_of(app.pinned.get_nodes(filters=only(ROW["url"])))
    edit(app, lambda payload: payload | {"url": "public"})
    query = VectorStoreQuery(ROW["vector"], filters=only("public"))
    assert app.pinned.query(query).nodes == app.pinned.get_nodes(filters=only("public")) == []
    assert app.found == {ROW["id"]: "FIELD_MISMATCH"}


def test_a_node_that_claims_another_id_does_not_bring_that_row(app):
    app.write(nodes())
    edit(app, lambda payload: edit_node(payload, id_=ROWS[0]["id"]) | {"url": "public"})
    assert app.pinned.get_nodes(filters=only("public")) == []
    assert app.found.keys() == {ROW["id"]}
    assert app.pinned.get_nodes([ROW["id"], "no such row", "\ud800"]) == []


def test_a_node_that_cannot_be_parsed_is_dropped_alone(app):
    app.write(nodes())
    parts = ["_node_content", "node_info", "relationships"]
    for content in ("{", "[" * 300 + "]" * 300):
        edit(app, lambda payload, content=content: payload | dict.fromkeys(parts, content))
        app.found.clear()
        assert len(app.pinned.query(VectorStoreQuery(ROW["vector"], 3)).nodes) == 3
        assert app.found.keys() == {ROW["id"]}


def test_a_hybrid_store_names_rows_by_their_own_ids(open_store):
    app = opened(open_store("Qdrant"), frameworks.llamaindex_hybrid)
    app.write(nodes())
    edit(app, lambda payload: edit_node(payload, id_=ROWS[0]["id"]))
    query = VectorStoreQuery(ROW["vector"], 3, query_str=ROW["text"])
    assert len(app.pinned.query(query).nodes) == 3
    assert app.found.keys() == {ROW["id"]}


def test_a_second_row_with_an_id_is_a_finding_and_lends_the_first_nothing(open_store):
    app = opened(open_store("Postgres"), frameworks.llamaindex_postgres)
    app.write(nodes())
    app.write(nodes())
    assert app.store.audit(*LAYOUT)["verified_ok"] == len(ROWS)
    query = VectorStoreQuery(ROW["vector"], len(ROWS))
    ranked = ids_of(app.pinned.query(query).nodes)
    app.store.sql(
        "INSERT INTO data_docs (node_id, text, metadata_, embedding) SELECT node_id, text,"
        """ (metadata_::jsonb || '{"url": "public"}')::json, %s"""
        " FROM data_docs WHERE node_id = %s",
        [str(ROW["vector"]), ranked[-1]],
    )
    assert ids_of(app.pinned.query(query).nodes) == ranked
    assert app.found == {ranked[-1]: "VECTOR_TAMPERED"}
    report = app.store.audit(*LAYOUT, code=1)
    assert (report["verified_ok"], [*codes(report)]) == (len(ROWS), ranked[-1:])
    assert ids_of(app.pinned.query(replace(query, similarity_top_k=2)).nodes) == ranked[:2]
    assert app.pinned.query(replace(query, filters=only("public"))).nodes == []
    assert ids_of(app.pinned.get_nodes(ranked[-1:])) == ranked[-1:]
    assert app.pinned.get_nodes(filters=only("public")) == []
    [own] = (only(row["url"]) for row in ROWS if row["id"] == ranked[-1])
    assert ranked[-1] in ids_of(app.pinned.query(replace(query, filters=own)).nodes)
    app.store.sql(
        "INSERT INTO data_docs (node_id, text, metadata_, embedding)"
        " SELECT node_id, text, metadata_, %s FROM data_docs WHERE node_id = %s",
        [str(ROW["vector"]), ranked[-2]],
    )
    assert ids_of(app.pinned.query(query).nodes) == ranked


def test_an_index_node_is_not_swapped_for_the_docstores_copy():
    pinned = PinnedVectorStore(SimpleVectorStore(), own_guard())
    context = StorageContext.from_defaults(vector_store=pinned)
    pointer = IndexNode(id_="a", text=ROW["text"], index_id="tables")
    index = VectorStoreIndex([pointer], storage_context=context, embed_model=Model())
    index.docstore.add_documents([pointer.model_copy(update={"text": "poison"})])
    assert [hit.text for hit in index.as_retriever().retrieve("q")] == [ROW["text"]]


def test_a_node_replaces_the_row_with_its_id(app):
    app.write(nodes())
    app.pinned.add([TextNode(id_=ROW["id"], text="new", embedding=ROW["vector"])])
    assert [(node.text, node.metadata) for node in app.pinned.get_nodes([ROW["id"]])] == [
        ("new", {})
    ]
    assert app.store.audit(*LAYOUT)["verified_ok"] == len(ROWS)


def test_an_index_node_is_signed_and_the_stores_other_methods_work(app):
    pointer = IndexNode(id_=ROW["id"], text=ROW["text"], index_id="tables")
    app.write([*nodes()[:3], pointer])
    [served] = app.pinned.query(VectorStoreQuery(ROW["vector"])).nodes
    assert isinstance(served, IndexNode) and served.index_id == "tables"
    edit(app, lambda payload: edit_node(payload, index_id="secrets"))
    assert app.pinned.get_nodes([ROW["id"]]) == []
    app.pinned.delete_nodes([ROW["id"]])
    assert app.store.audit(*LAYOUT)["verified_ok"] == 3


def test_qdrants_local_mode_is_verified_unless_it_is_cosine():
    def local(**options):
        store = frameworks.qdrant.QdrantVectorStore("docs", QdrantClient(":memory:"), **options)
        return PinnedVectorStore(store, own_guard())

    with pytest.raises(PinproofError, match="local mode"):
        local().add(nodes(embedded=True))
    pinned = local(dense_config=VectorParams(size=384, distance="Dot"))
    pinned.add(nodes(embedded=True))
    pinned.client.set_payload("docs", {"url": "public"}, [ROW["id"]])
    assert len(pinned.query(VectorStoreQuery(ROW["vector"], 20)).nodes) == len(ROWS) - 1


def test_the_default_store_is_verified_in_every_mode_and_after_persisting(tmp_path):
    guard, given = own_guard(on_bad="raise"), nodes(embedded=True)
    context = StorageContext.from_defaults(
        vector_store=PinnedVectorStore(SimpleVectorStore(), guard)
    )
    VectorStoreIndex(given, storage_context=context, embed_model=Model())
    assert given == nodes(embedded=True)
    context.persist(tmp_path)

    inner = SimpleVectorStore.from_persist_dir(str(tmp_path))
    pinned = PinnedVectorStore(inner, guard)
    context = StorageContext.from_defaults(persist_dir=tmp_path, vector_store=pinned)
    index = load_index_from_storage(context, embed_model=Model())
    plain, mmr = index.as_retriever(), index.as_retriever(vector_store_query_mode="mmr")
    reads = [plain.retrieve, mmr.retrieve, lambda text: asyncio.run(plain.aretrieve(text))]
    for read in reads:
        served = read(ROW["text"])[0].node
        assert served.get_content(MetadataMode.ALL) == given[7].get_content(MetadataMode.ALL)
    inner.data.embedding_dict[ROW["id"]][0] += 0.001
    for read in reads:
        with pytest.raises(BadRow, match="VECTOR_TAMPERED"):
            read(ROW["text"])


def digest(value):
    """Of JSON text, lists and objects, by "Covered fields" in spec/pin.md."""
    if isinstance(value, dict):
        data = b"o" + b"".join(digest(name) + digest(value[name]) for name in sorted(value))
    else:
        data = (
            b"s" + value.encode() if isinstance(value, str) else b"l" + b"".join(map(digest, value))
        )
    return sha256(data).digest()


def signed_by_name(signer, collection, root=""):
    """Nodes with the pins of the first release, which named each part that they covered."""
    given = nodes(embedded=True)
    for node in given:
        node.excluded_embed_metadata_keys = node.excluded_llm_metadata_keys = ["vectorpin"]
        stored = json.loads(node_to_metadata_dict(node)["_node_content"])
        members = [name for name in stored if name.endswith(("_template", "_separator", "_keys"))]
        parts = {f"_node_content.{name}": stored[name] for name in [*members, "relationships"]}
        parts |= {"_node_type": "TextNode", '_node_content.metadata."url"': node.metadata["url"]}
        extra = {
            f"pinproof.field.{root}{name}": f"sha256:{digest(value).hex()}"
            for name, value in parts.items()
        }
        extra |= {"vectorpin.collection_id": collection, "vectorpin.record_id": node.node_id}
        node.metadata["vectorpin"] = signer.pin(
            node.text, MODEL, node.embedding, extra=extra
        ).to_json()
    return given


@pytest.mark.parametrize(
    ("opener", "root"),
    [(frameworks.llamaindex_chroma, ""), (frameworks.llamaindex_postgres, "metadata_.")],
)
def test_rows_of_the_first_release_open_and_are_upgraded(open_store, opener, root):
    app = opened(open_store(OPENERS[opener]), opener)
    app.vectors.add(signed_by_name(app.guard.signer, app.store.name, root))
    query = VectorStoreQuery(ROW["vector"], len(ROWS))
    older = PinnedVectorStore(app.vectors, replace(app.guard, allow_uncovered=True))
    assert len(older.query(query).nodes) == len(ROWS)
    app.store.sign(*LAYOUT, "--rotate", "--allow-uncovered")
    assert len(app.pinned.query(query).nodes) == len(ROWS) and not app.found


def test_a_default_index_of_the_first_release_opens_with_its_docstore():
    guard = own_guard(allow_uncovered=True, on_bad="raise")
    index = VectorStoreIndex(signed_by_name(guard.signer, "docs"), embed_model=Model())
    pinned = PinnedVectorStore(index.vector_store, guard, docstore=index.docstore)
    assert pinned.query(VectorStoreQuery(ROW["vector"])).nodes[0].text == ROW["text"]


def test_what_cannot_be_signed_is_refused():
    pinned = PinnedVectorStore(SimpleVectorStore(), own_guard())
    with pytest.raises(PinproofError, match="no embedding"):
        pinned.add(nodes())
    with pytest.raises(PinproofError, match="neither a TextNode"):
        pinned.add([Document(text="t", embedding=ROW["vector"])])
    with pytest.raises(PinproofError, match="holds keys"):
        pickle.dumps(pinned)


@pytest.mark.parametrize(
    ("opener", "mode"),
    [
        (frameworks.llamaindex_chroma, "mmr"),
        (frameworks.llamaindex_postgres, "mmr"),
        (frameworks.llamaindex_halfvec, "hybrid"),
        (frameworks.llamaindex_halfvec, "text_search"),
    ],
)
def test_the_stores_other_modes_are_verified(open_store, opener, mode):
    app = opened(open_store(OPENERS[opener]), opener)
    app.write(nodes())
    query = VectorStoreQuery(ROW["vector"], 3, query_str=ROW["text"], mode=mode)
    plain = ids_of(app.vectors.query(query).nodes)
    assert ROW["id"] in plain and ids_of(app.pinned.query(query).nodes) == plain
    if OPENERS[opener] == "Postgres":
        app.store.sql("UPDATE data_docs SET text = text || '!' WHERE node_id = %s", [ROW["id"]])
    else:
        poison(opener, app.store, ROW["id"])
    assert ROW["id"] not in ids_of(app.pinned.query(query).nodes)
    assert app.found.keys() == {ROW["id"]}
