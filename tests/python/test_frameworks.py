"""Each framework on each store, blocking and async: the wrapper and the audit agree on each row."""

import asyncio
import base64
import json
import uuid
from dataclasses import replace

import pytest
from langchain_core.documents import Document
from langchain_postgres import PGVector
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import VectorStoreQuery
from llama_index.vector_stores.qdrant import QdrantVectorStore
from qdrant_client import AsyncQdrantClient, models

from pinproof.stores import Guard, langchain, llamaindex
from pinproof.vectorpin import Signer, Verifier
from python.wrapped import guard_for
from stores import frameworks
from stores.frameworks import OPENERS, Recorded, edit_node, poison
from stores.samples import codes
from support import MODEL

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
ROWS = frameworks.ROWS[:12]
IDS = [row["id"] for row in ROWS]
WIDE = {f"key{at}": at / 8 for at in range(40)}
# The columns of the id and of the metadata.
SQL = {
    frameworks.langchain_pgvector: ("id", "cmetadata"),
    frameworks.langchain_pgvectorstore: ("langchain_id", "langchain_metadata"),
    frameworks.llamaindex_postgres: ("node_id", "metadata_"),
    frameworks.llamaindex_halfvec: ("node_id", "metadata_"),
}


def b64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def metadata(row):
    return {"url": row["url"], **WIDE}


class App:
    """A service that uses a wrapper, and a writer who goes behind its back."""

    def __init__(self, store, opener, runner):
        self.store, self.opener, self.runner, self.found = store, opener, runner, {}
        framework = opener(store)
        self.inner, self.layout, self.kind = framework.vectors, framework.layout, OPENERS[opener]
        self.is_langchain = isinstance(framework, frameworks.LangChain)
        if runner and opener is frameworks.langchain_pgvector:
            url = frameworks.sqlalchemy_url(store, "psycopg")
            options = {"collection_name": store.name, "async_mode": True}
            self.inner = PGVector(Recorded(), connection=url, **options)
        if runner and opener is frameworks.llamaindex_qdrant:
            client = runner.run(self.async_qdrant())
            self.inner = QdrantVectorStore(store.name, aclient=client)
        self.plain = framework
        self.guard = guard_for(store, on_finding=lambda one: self.found.update({one.id: one.code}))

    async def async_qdrant(self):
        return AsyncQdrantClient(**self.store.client.init_options)

    def do(self, blocking, asynchronous, *args, **options):
        wrapper = langchain if self.is_langchain else llamaindex
        pinned = wrapper.PinnedVectorStore(self.inner, self.guard)
        if self.runner:
            return self.runner.run(getattr(pinned, asynchronous)(*args, **options))
        return getattr(pinned, blocking)(*args, **options)

    def write(self, rows):
        if self.is_langchain:
            documents = [
                Document(row["text"], id=row["id"], metadata=metadata(row)) for row in rows
            ]
            return self.do("add_documents", "aadd_documents", documents)
        nodes = [
            TextNode(
                id_=row["id"], text=row["text"], embedding=row["vector"], metadata=metadata(row)
            )
            for row in rows
        ]
        return self.do("add", "async_add", nodes)

    def search(self, row, k):
        self.found.clear()
        if self.is_langchain:
            return self.served(self.do("similarity_search", "asimilarity_search", row["text"], k))
        query = VectorStoreQuery(query_embedding=row["vector"], similarity_top_k=k)
        return self.served(self.do("query", "aquery", query).nodes)

    def by_id(self, ids):
        names = ("get_by_ids", "aget_by_ids") if self.is_langchain else ("get_nodes", "aget_nodes")
        return self.served(self.do(*names, ids))

    def served(self, hits):
        parts = [
            (hit.id, hit.page_content) if self.is_langchain else (hit.node_id, hit.text)
            for hit in hits
        ]
        own = [{k: v for k, v in hit.metadata.items() if k[0] != "_"} for hit in hits]
        return [(*pair, fields) for pair, fields in zip(parts, own, strict=True)]

    def audit(self, *flags, **options):
        return codes(self.store.audit(*self.layout, *flags, **options))

    def sql(self, change, id, *values):
        key, _ = SQL[self.opener]
        table = "langchain_pg_embedding" if key == "id" else self.store.name
        self.store.sql(f"UPDATE {table} SET {change} WHERE {key} = %s", [*values, id])

    def lance(self, id, change):
        row, table = self.store.by_id()[id], self.store.table(self.store.name)
        table.delete(f"id = '{id}'")
        table.add([row | change(row)])

    def set_vector(self, id, vector):
        if self.kind == "Postgres":
            self.sql("embedding = %s", id, str(vector))
        elif self.kind == "Lance":
            self.lance(id, lambda _: {"vector": vector})
        else:
            hybrid = self.opener is frameworks.llamaindex_hybrid
            self.store.set_vector(id, {"text-dense": vector} if hybrid else vector)

    def edit(self, id, change):
        """Replaces the object that holds the row's metadata."""
        store = self.store
        if self.kind == "Postgres":
            key, column = SQL[self.opener]
            table = "langchain_pg_embedding" if key == "id" else store.name
            [[old]] = store.sql(f"SELECT {column} FROM {table} WHERE {key} = %s", [id])
            self.sql(f"{column} = %s", id, json.dumps(change(old)))
        elif self.kind == "Lance":
            self.lance(id, lambda row: {"metadata": change(row["metadata"])})
        elif self.kind == "Chroma":
            [old] = store.collection().get([id])["metadatas"]
            store.collection().update([id], metadatas=[change(old)])
        else:
            [point] = store.client.retrieve(store.name, [id])
            old = point.payload
            new = {"metadata": change(old["metadata"])} if self.is_langchain else change(old)
            store.client.set_payload(store.name, new, [id])

    def move(self, id, new):
        store = self.store
        if self.kind == "Postgres":
            return self.sql(f"{SQL[self.opener][0]} = %s", id, new)
        if self.kind == "Lance":
            return self.lance(id, lambda _: {"id": new})
        if self.kind == "Chroma":
            got = store.collection().get([id], include=["embeddings", "metadatas", "documents"])
            store.collection().add([new], got["embeddings"], got["metadatas"], got["documents"])
        else:
            [old] = store.client.retrieve(store.name, [id], with_vectors=True)
            point = models.PointStruct(id=new, vector=old.vector, payload=old.payload)
            store.client.upsert(store.name, [point])
        return store.delete(id)


@pytest.fixture(params=["blocking", "async"])
def runner(request):
    with asyncio.Runner() as runner:
        yield runner if request.param == "async" else None


@pytest.fixture(params=OPENERS, ids=lambda opener: opener.__name__)
def app(request, open_store, runner):
    return App(open_store(OPENERS[request.param]), request.param, runner)


def honest(ids):
    rows = [row for row in ROWS if row["id"] in ids]
    return {row["id"]: (row["text"], metadata(row)) for row in rows}


def as_dict(served):
    assert len({id for id, *_ in served}) == len(served)
    return {id: (text, fields) for id, text, fields in served}


def test_what_is_tampered_with_is_dropped_and_audited_and_nothing_else(app):
    app.write(ROWS[:8])
    assert app.write(ROWS[8:]) == IDS[8:]
    assert (as_dict(app.search(ROWS[0], 20)), app.found, app.audit()) == (honest(IDS), {}, {})

    text, vector, field, old, node, retyped = nearest = [id for id, *_ in app.search(ROWS[0], 6)]
    poison(app.opener, app.store, text)
    app.set_vector(vector, [ROWS[0]["vector"][0] + 0.01, *ROWS[0]["vector"][1:]])
    app.edit(field, lambda fields: fields | {"url": "https://evil.test"})
    app.move(old, moved := str(uuid.uuid4()))
    if not app.is_langchain:
        app.edit(node, lambda fields: edit_node(fields, text_template="poison {content}"))
        app.edit(retyped, lambda fields: fields | {"_node_type": "IndexNode"})
    tampered = set(nearest[: 4 if app.is_langchain else 6])

    def check(*flags, **options):
        good = honest(set(IDS) - tampered)
        assert as_dict(app.search(ROWS[0], 20)) == good
        assert app.found.keys() == tampered - {old} | {moved}
        assert app.found == app.audit(*flags, code=1, **options)
        assert as_dict(app.by_id([*IDS, moved])) == good
        assert len(app.search(ROWS[0], 5)) == 5

    check()
    failures = app.audit(code=1)
    new = Signer(app.store.key("new").private_key_bytes(), "new")
    report = app.store.sign_json(
        *app.layout, "--rotate", "--public-key", "k.pub", key="new", code=1
    )
    assert (report["rotated"], codes(report)) == (len(IDS) - len(tampered), failures)
    keys = {"new": new.public_key_bytes(), "k": app.guard.signer.public_key_bytes()}
    ring = [
        {"kty": "OKP", "crv": "Ed25519", "kid": kid, "x": b64(key)} for kid, key in keys.items()
    ]
    app.guard = replace(app.guard, signer=new, verifier=Verifier(keys))
    check("--keyring", app.store.write("ring.json", json.dumps({"keys": ring})), key=None)
    app.guard = Guard(signer=new, model=MODEL, on_finding=app.guard.on_finding)
    assert as_dict(app.search(ROWS[0], 20)) == honest(set(IDS) - tampered)


def test_a_rollout_serves_unpinned_rows_and_never_a_failing_one(app):
    app.plain.add(ROWS[:6])
    enforcing, app.guard = app.guard, replace(app.guard, allow_unpinned=True)
    assert len(app.search(ROWS[0], 20)) == 6
    assert app.found == dict.fromkeys(IDS[:6], "UNPINNED")
    app.store.sign(*app.layout)
    poison(app.opener, app.store, IDS[0])
    for app.guard in (app.guard, enforcing):  # noqa: B020
        assert {id for id, *_ in app.search(ROWS[0], 20)} == set(IDS[1:6])
        assert app.found.keys() == {IDS[0]}


@pytest.mark.parametrize("opener", SQL, ids=lambda opener: opener.__name__)
def test_a_row_that_the_framework_cannot_parse_is_dropped_alone(open_store, opener):
    app = App(open_store("Postgres"), opener, None)
    app.write(ROWS)
    app.edit(IDS[0], lambda _: [1])
    assert (len(app.search(ROWS[0], 3)), app.found.keys()) == (3, {IDS[0]})


@pytest.mark.parametrize("opener", [frameworks.langchain_lancedb, frameworks.llamaindex_lancedb])
def test_a_copy_in_lancedb_is_judged_by_itself(open_store, opener):
    app = App(open_store("Lance"), opener, None)
    app.write(ROWS)
    ranked = [id for id, *_ in app.search(ROWS[0], 20)]
    rows = app.store.by_id()
    near, far = (rows[id]["vector"] for id in (ranked[0], ranked[-1]))
    copies = [rows[ranked[0]] | {"vector": far}, rows[ranked[-1]] | {"vector": near}]
    app.store.table(app.store.name).add(copies)
    assert [id for id, *_ in app.search(ROWS[0], 3)] == ranked[:3]
    assert app.found[ranked[-1]] == "VECTOR_TAMPERED"
