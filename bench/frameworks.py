"""A top-10 search through LangChain and LlamaIndex, with and without the wrapper."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import chromadb
import lancedb
import numpy as np
from langchain_chroma import Chroma
from langchain_community.vectorstores import LanceDB
from langchain_core.embeddings import DeterministicFakeEmbedding
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import VectorStoreQuery
from llama_index.vector_stores.chroma import ChromaVectorStore
from llama_index.vector_stores.lancedb import LanceDBVectorStore
from ratios import Ratio

from pinproof.stores import Guard, langchain, llamaindex
from pinproof.vectorpin import Signer

ROWS, BATCH, WIDTH, QUERIES, HITS = 20_000, 5_000, 384, 200, 10
EMBEDDINGS = DeterministicFakeEmbedding(size=WIDTH)

Search = Callable[[list[float]], Any]


def batches() -> Iterator[list[str]]:
    for start in range(0, ROWS, BATCH):
        yield [f"{row:08} " * 89 for row in range(start, start + BATCH)]


def of_langchain(store: Any, guard: Guard) -> list[Search]:
    pinned = langchain.PinnedVectorStore(store, guard)
    for texts in batches():
        pinned.add_texts(texts, [{"url": text[:8]} for text in texts])

    def search(side: Any) -> Search:
        return lambda query: side.similarity_search_by_vector(query, HITS)

    return [search(store), search(pinned)]


def of_llamaindex(store: Any, guard: Guard) -> list[Search]:
    pinned = llamaindex.PinnedVectorStore(store, guard)
    for texts in batches():
        pairs = zip(texts, EMBEDDINGS.embed_documents(texts), strict=True)
        pinned.add(
            [
                TextNode(text=text, embedding=vector, metadata={"url": text[:8]})
                for text, vector in pairs
            ]
        )

    def search(side: Any) -> Search:
        return lambda query: side.query(VectorStoreQuery(query, HITS)).nodes

    return [search(store), search(pinned)]


def compared(work: str, sides: list[Search]) -> Ratio:
    times: list[list[float]] = [[], []]
    for turn, query in enumerate(np.random.default_rng(2).normal(size=(QUERIES, WIDTH)).tolist()):
        # The second run of a query finds more in the caches, so they take turns at going first.
        for side in (turn % 2, 1 - turn % 2):
            start = time.perf_counter()
            hits = sides[side](query)
            times[side].append(time.perf_counter() - start)
            assert len(hits) == HITS
    plain, verified = (1e3 * median(side) for side in times)
    return Ratio(f"A verified top 10, {work}", "Unverified", "ms", verified, plain, most=1.1)


def searches(folder: Path) -> Iterator[Ratio]:
    guard = Guard(signer=Signer.generate("k"), model="m", on_bad="raise")
    lance = lancedb.connect(folder / "db")
    chroma = chromadb.PersistentClient(
        folder / "chroma", chromadb.Settings(anonymized_telemetry=False)
    )
    yield compared("LangChain on LanceDB", of_langchain(LanceDB(lance, EMBEDDINGS), guard))
    yield compared(
        "LangChain on Chroma", of_langchain(Chroma("docs", EMBEDDINGS, client=chroma), guard)
    )
    nodes = LanceDBVectorStore(connection=lance, table_name="nodes")
    yield compared("LlamaIndex on LanceDB", of_llamaindex(nodes, guard))
    nodes = ChromaVectorStore(chroma.create_collection("nodes"))
    yield compared("LlamaIndex on Chroma", of_llamaindex(nodes, guard))
