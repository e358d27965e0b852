"""`SignNodes` and `VerifyNodes` in LlamaIndex's real pipelines, and against the program."""

import asyncio
import json
import pickle
import uuid
from dataclasses import replace
from types import SimpleNamespace

import pytest
from llama_index.core import Document, VectorStoreIndex
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.ingestion import IngestionPipeline
from llama_index.core.llms import MockLLM
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.schema import MetadataMode, NodeWithScore, TextNode
from qdrant_client import QdrantClient
from qdrant_client.models import PointStruct

from pinproof import PinproofError
from pinproof.stores import BadRow, Guard
from pinproof.stores.llamaindex import SignNodes, VerifyNodes, WithRowIds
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
        collection_id=store.name if OPENERS[opener] == "Postgres" else None,
        on_finding=lambda finding: found.update({finding.id: finding.code}),
    )

    def write(given):
        steps = [Model(), SignNodes(guard, vectors)]
        return IngestionPipeline(transformations=steps, vector_store=vectors).run(nodes=given)

    def prompt(verify=True, **options):
        """MockLLM answers with its prompt."""
        steps = [VerifyNodes(guard, vectors, **options)] if verify else []
        engine = VectorStoreIndex.from_vector_store(WithRowIds(vectors), Model()).as_query_engine(
            MockLLM(), node_postprocessors=steps, similarity_top_k=3
        )
        return str(engine.query(ROW["text"]))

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


@pytest.mark.parametrize("writer", ["step", "sign", "ingest", "rotate"])
def test_a_poisoned_text_stays_out_of_the_prompt(app, writer):
    fill(app, writer)
    assert app.store.audit(*LAYOUT)["verified_ok"] == len(ROWS)
    prompt = app.prompt()
    assert ROW["url"] in prompt and "vectorpin" not in prompt and not app.found
    assert prompt == app.prompt(verify=False)

    poison(app.opener, app.store, ROW["id"])
    assert "poison" in app.prompt(verify=False) and "poison" not in app.prompt()
    assert app.found == {ROW["id"]: "SOURCE_MISMATCH"} == codes(app.store.audit(*LAYOUT, code=1))


@pytest.mark.parametrize("writer", ["step", "sign"])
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


def test_a_node_that_claims_another_id_is_dropped(app):
    app.write(nodes())
    claims = [NodeWithScore(node=TextNode(id_=id, text="t")) for id in ("no such row", "\ud800")]
    assert VerifyNodes(app.guard, app.vectors).postprocess_nodes(claims) == []
    assert len(app.found) == 2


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


def test_a_covered_key_is_checked_where_filters_read_it(app):
    guard = replace(app.guard, cover=["url"])
    app.vectors.add(SignNodes(guard, app.vectors)(nodes(embedded=True)))
    hits = (
        VectorStoreIndex.from_vector_store(app.vectors, Model())
        .as_retriever()
        .retrieve(ROW["text"])
    )
    assert VerifyNodes(guard, app.vectors).postprocess_nodes(hits) == hits
    edit(app, lambda payload: payload | {"url": "public"})
    assert VerifyNodes(guard, app.vectors).postprocess_nodes(hits) == hits[1:]
    assert app.found == {ROW["id"]: "FIELD_MISMATCH"}


def test_a_node_that_cannot_be_spelled_is_dropped_alone(app):
    app.write(nodes())
    deep = json.loads("[" * 300 + "]" * 300)
    for keys in ({"\ud800": 1}, {"deep": deep}):
        hits = VectorStoreIndex.from_vector_store(app.vectors, Model()).as_retriever().retrieve("q")
        hits[0].node.metadata.update(keys)
        alone = replace(app.guard, collection_id=app.store.name)
        assert VerifyNodes(alone, without_vector=True).postprocess_nodes(hits) == hits[1:]
        # With the store, what is served is the stored node.
        [first, *_] = VerifyNodes(app.guard, app.vectors).postprocess_nodes(hits)
        assert first.node_id == hits[0].node_id and not first.metadata.keys() & keys


def test_cosine_in_qdrants_local_mode_is_refused():
    with pytest.raises(PinproofError, match="local mode"):
        store = frameworks.qdrant.QdrantVectorStore("docs", QdrantClient(":memory:"))
        SignNodes(own_guard(), store)(nodes(embedded=True))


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


def test_a_store_that_hides_its_vectors_needs_the_weaker_check_named(open_store):
    app = opened(open_store("Postgres"), frameworks.llamaindex_postgres)
    app.write(nodes())
    assert app.store.audit(*LAYOUT)["verified_ok"] == len(ROWS)
    hits = VectorStoreIndex.from_vector_store(app.vectors, Model()).as_retriever().retrieve("q")
    with pytest.raises(PinproofError, match="without_vector=True"):
        VerifyNodes(app.guard).postprocess_nodes(hits)
    assert VerifyNodes(app.guard, without_vector=True).postprocess_nodes(hits) == hits
    assert VerifyNodes(app.guard, app.vectors).postprocess_nodes(hits) == hits


def test_the_default_index_is_verified_also_when_async():
    guard = own_guard(on_bad="raise")
    index = VectorStoreIndex(SignNodes(guard)(nodes(embedded=True)), embed_model=Model())
    hits, verify = (
        index.as_retriever().retrieve(ROW["text"]),
        VerifyNodes(guard, index.vector_store),
    )
    assert asyncio.run(verify.apostprocess_nodes(hits)) == hits
    index.vector_store.data.embedding_dict[hits[1].node_id][0] += 0.001
    with pytest.raises(BadRow) as raised:
        verify.postprocess_nodes(hits)
    assert (raised.value.code, raised.value.finding.row) == ("VECTOR_TAMPERED", 1)


def test_signing_copies_the_nodes_and_hides_the_pin():
    guard, given = own_guard(), nodes(embedded=True)
    signed = SignNodes(guard)(SignNodes(own_guard())(given))
    assert given == nodes(embedded=True)
    for mode in (MetadataMode.EMBED, MetadataMode.LLM):
        assert signed[0].get_content(mode) == given[0].get_content(mode)
    hits = [NodeWithScore(node=node) for node in [*signed, *given]]
    assert VerifyNodes(guard, without_vector=True).postprocess_nodes(hits) == hits[: len(signed)]


def test_what_cannot_be_signed_is_refused():
    sign, vector = SignNodes(own_guard()), ROW["vector"]
    for node in (nodes()[0], Document(text="t", embedding=vector)):
        with pytest.raises(PinproofError, match="after the splitter"):
            sign([node])
    wide = TextNode(text="t", embedding=vector, metadata={f"k{at}": 1 for at in range(200)})
    assert "vectorpin" in sign([wide])[0].metadata


def test_the_pipeline_neither_keeps_the_key_nor_replays_old_pins():
    old, new = own_guard(), own_guard()
    first = IngestionPipeline(transformations=[Model(), SignNodes(old)])
    first.run(nodes=nodes())
    step = SignNodes(new)
    second = IngestionPipeline(transformations=[Model(), step], cache=first.cache)
    hits = [NodeWithScore(node=node) for node in asyncio.run(second.arun(nodes=nodes()))]
    assert len(VerifyNodes(new, without_vector=True).postprocess_nodes(hits)) == len(ROWS)
    assert set(step.to_dict()) == {"class_name", "run"}
    assert step.model_dump() == {"class_name": "SignNodes"}
    for component in (step, VerifyNodes(new, without_vector=True)):
        with pytest.raises(PinproofError, match="num_workers"):
            pickle.dumps(component)
