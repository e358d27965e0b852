"""LangChain's and LlamaIndex's own vector stores, behind one interface.

Each function opens one on a `Store`, and points that at the table which the framework uses.
"""

import json
from datetime import timedelta

import lancedb
from langchain_chroma import Chroma
from langchain_community.vectorstores import LanceDB
from langchain_core.embeddings import Embeddings
from langchain_postgres import PGEngine, PGVector, PGVectorStore
from langchain_qdrant import QdrantVectorStore
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import VectorStoreQuery
from llama_index.vector_stores import chroma, postgres, qdrant
from llama_index.vector_stores.lancedb import LanceDBVectorStore
from qdrant_client import models

from stores.samples import SCALED, minilm

ROWS = minilm(SCALED)


class Recorded(Embeddings):
    """The model's real output for the texts that it was recorded on."""

    vectors = {row["text"]: row["vector"] for row in ROWS}

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        return self.vectors.get(text, ROWS[0]["vector"])


class LangChain:
    layout = ["--layout", "langchain"]

    def __init__(self, vectors):
        self.vectors = vectors

    def add(self, rows, pins=None):
        metadatas = [{"url": row["url"]} for row in rows]
        for metadata, pin in zip(metadatas, pins or [], strict=False):
            metadata["vectorpin"] = pin
        texts, ids = ([row[name] for row in rows] for name in ("text", "id"))
        self.vectors.add_texts(texts, metadatas, ids=ids)

    def served(self, row):
        [document] = self.vectors.similarity_search(row["text"], k=1)
        return document.page_content, document.metadata["url"]


class LlamaIndex:
    layout = ["--layout", "llamaindex"]

    def __init__(self, vectors):
        self.vectors = vectors

    def add(self, rows, pins=None):
        nodes = [
            TextNode(
                id_=row["id"],
                text=row["text"],
                embedding=row["vector"],
                metadata={"url": row["url"]},
            )
            for row in rows
        ]
        for node, pin in zip(nodes, pins or [], strict=False):
            node.metadata["vectorpin"] = pin
        self.vectors.add(nodes)

    def served(self, row):
        query = VectorStoreQuery(query_embedding=row["vector"], similarity_top_k=1)
        [node] = self.vectors.query(query).nodes
        return node.get_content(), node.metadata["url"]


def sqlalchemy_url(store, driver):
    return store.location.replace("postgresql", f"postgresql+{driver}", 1)


def langchain_qdrant(store):
    store.client.create_collection(store.name, models.VectorParams(size=384, distance="Cosine"))
    return LangChain(QdrantVectorStore(store.client, store.name, Recorded()))


def langchain_chroma(store):
    return LangChain(Chroma(store.name, Recorded(), client=store.client))


def langchain_pgvector(store):
    url = sqlalchemy_url(store, "psycopg")
    PGVector(Recorded(), connection=url, collection_name="neighbour").add_texts(["not ours"])
    return LangChain(PGVector(Recorded(), connection=url, collection_name=store.name))


def langchain_pgvectorstore(store):
    engine = PGEngine.from_connection_string(sqlalchemy_url(store, "psycopg"))
    engine.init_vectorstore_table(store.name, 384)
    return LangChain(PGVectorStore.create_sync(engine, Recorded(), store.name))


def langchain_lancedb(store):
    connection = lancedb.connect(store.folder / "db", read_consistency_interval=timedelta(0))
    return LangChain(LanceDB(connection, Recorded(), table_name=store.name, mode="append"))


def llamaindex_qdrant(store):
    return LlamaIndex(qdrant.QdrantVectorStore(store.name, store.client))


def llamaindex_hybrid(store):
    def sparse(texts):
        return [[len(text)] for text in texts], [[1.0]] * len(texts)

    options = {"enable_hybrid": True, "sparse_doc_fn": sparse, "sparse_query_fn": sparse}
    return LlamaIndex(qdrant.QdrantVectorStore(store.name, store.client, **options))


def llamaindex_chroma(store):
    return LlamaIndex(chroma.ChromaVectorStore(store.client.get_or_create_collection(store.name)))


def llamaindex_postgres(store, **options):
    urls = sqlalchemy_url(store, "psycopg"), sqlalchemy_url(store, "asyncpg")
    vectors = postgres.PGVectorStore(
        *urls, table_name="docs", schema_name="public", embed_dim=384, **options
    )
    store.name = "data_docs"
    return LlamaIndex(vectors)


def llamaindex_halfvec(store):
    return llamaindex_postgres(store, use_halfvec=True, use_jsonb=True, hybrid_search=True)


def llamaindex_lancedb(store):
    connection = lancedb.connect(store.folder / "db", read_consistency_interval=timedelta(0))
    return LlamaIndex(LanceDBVectorStore(connection=connection, table_name=store.name))


OPENERS = {
    langchain_qdrant: "Qdrant",
    langchain_chroma: "Chroma",
    langchain_pgvector: "Postgres",
    langchain_pgvectorstore: "Postgres",
    langchain_lancedb: "Lance",
    llamaindex_qdrant: "Qdrant",
    llamaindex_hybrid: "Qdrant",
    llamaindex_chroma: "Chroma",
    llamaindex_postgres: "Postgres",
    llamaindex_halfvec: "Postgres",
    llamaindex_lancedb: "Lance",
}


def edit_node(metadata, /, **changes):
    return metadata | {"_node_content": json.dumps(json.loads(metadata["_node_content"]) | changes)}


def poison(opener, store, id):
    """Changes the text that the application is served for `id`, and no other copy of it."""
    name = opener.__name__
    if name == "langchain_qdrant":
        store.client.set_payload(store.name, {"page_content": "poison"}, [id])
    elif OPENERS[opener] == "Qdrant":
        [point] = store.client.retrieve(store.name, [id])
        store.client.set_payload(store.name, edit_node(point.payload, text="poison"), [id])
    elif OPENERS[opener] == "Chroma":
        store.collection().update([id], [store.by_id()[id]["vector"]], documents=["poison"])
    elif OPENERS[opener] == "Postgres":
        table, key, text = {
            "langchain_pgvector": ("langchain_pg_embedding", "id", "document"),
            "langchain_pgvectorstore": (store.name, "langchain_id", "content"),
        }.get(name, (store.name, "node_id", "text"))
        store.sql(f"UPDATE {table} SET {text} = 'poison' WHERE {key} = %s", [id])
    else:
        row, table = store.by_id()[id], store.table(store.name)
        is_node = name.startswith("llamaindex")
        row |= (
            {"metadata": edit_node(row["metadata"], text="poison")}
            if is_node
            else {"text": "poison"}
        )
        table.delete(f"id = '{id}'")
        table.add([row])
