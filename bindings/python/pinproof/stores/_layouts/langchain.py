"""Which layout a LangChain store has, and how its hits name their rows."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.documents import Document
from langchain_core.vectorstores import InMemoryVectorStore

from pinproof.stores._backends import Qdrant, is_from
from pinproof.stores._calls import call, is_blocking
from pinproof.stores._guard import Guard
from pinproof.stores._layouts.base import Layout, Row
from pinproof.stores._layouts.records import ChromaLayout, OtherLayout, QdrantLayout
from pinproof.stores._postgres import quoted
from pinproof.stores._records import Scaling

_NAME = "langchain"
_LANCE = "langchain_community.vectorstores.lancedb"


def layout_of(store: Any, guard: Guard, storage: tuple[Scaling, bool]) -> Layout:
    if is_from(store, "langchain_qdrant.qdrant"):
        backend = Qdrant(store.client, store.collection_name, store.vector_name)
        return QdrantLayout(_NAME, backend, (store.content_payload_key, store.metadata_payload_key))
    if is_from(store, "langchain_chroma"):
        return ChromaLayout(_NAME, store._collection, guard)
    if is_from(store, _LANCE):
        from pinproof.stores._layouts.lance import LanceLayout

        columns = store._id_key, store._text_key, store._vector_key
        return LanceLayout(_NAME, guard, store._table_name, store.get_table, columns)
    if is_from(store, "langchain_postgres"):
        return _of_pgvector(store) if hasattr(store, "session_maker") else _of_pgvectorstore(store)
    look_up = partial(_in_memory, store) if isinstance(store, InMemoryVectorStore) else None
    return OtherLayout(_NAME, getattr(store, "collection_name", None), storage, look_up)


def _in_memory(store: Any, id: str) -> Row | None:
    row = store.store.get(id)
    return row and Row(id, row["text"], copy.deepcopy(row["metadata"]), row.get("vector"))


def _of_pgvector(store: Any) -> Layout:
    from pinproof.stores._layouts.postgres import Place, PostgresLayout, in_async, in_blocking

    async def run(work: Callable[[Any], Any]) -> Any:
        if not store.async_mode:
            return await in_blocking(store.session_maker, work)
        # An asynchronous store makes its tables at its first call.
        if not store._async_init:
            await call(store.aget_by_ids, [])
        return await call(in_async, store.session_maker, work)

    table, name = "langchain_pg_embedding", store.collection_name
    place = Place(table=table, id="id", text="document", container="cmetadata", collection=name)
    return PostgresLayout(_NAME, run, place)


def _of_pgvectorstore(store: Any) -> Layout:
    from pinproof.stores._layouts.postgres import Place, PostgresLayout, in_async

    inner = getattr(store, "_PGVectorStore__vs", store)

    async def run(work: Callable[[Any], Any]) -> Any:
        if inner is store:
            return await call(in_async, inner.engine.connect, work)
        # Its connections belong to an event loop of its own.
        on_its_loop = store._engine._run_as_sync if is_blocking() else store._engine._run_as_async
        return await call(on_its_loop, in_async(inner.engine.connect, work))

    place = Place(
        table=quoted(inner.schema_name, inner.table_name),
        id=inner.id_column,
        text=inner.content_column,
        vector=inner.embedding_column,
        container=inner.metadata_json_column,
        typed=inner.metadata_columns,
        filled=[inner.hybrid_search_config.tsv_column] if inner.hybrid_search_config else [],
    )
    return PostgresLayout(_NAME, run, place)


def with_ids(store: Any) -> Any:
    """A view of `store` whose hits have their rows' ids, and that no odd row can make fail."""

    def of_table(results: Any, score: bool = False) -> Any:
        if not len(results):
            return []
        bare = results.set_column(
            results.column_names.index(store._text_key), store._text_key, [[""] * len(results)]
        ).drop_columns(["metadata"] if "metadata" in results.column_names else [])
        hits = store.results_to_docs(bare, score)
        for hit, id in zip(hits, results[store._id_key].to_pylist(), strict=True):
            (hit[0] if isinstance(hit, tuple) else hit).id = id
        return hits

    if is_from(store, _LANCE):
        view = copy.copy(store)
        view.results_to_docs = of_table
    elif is_from(store, "langchain_qdrant.qdrant"):
        view = copy.copy(store)
        view._document_from_point = lambda point, *_, **__: Document("", id=str(point.id))
    else:
        return store
    return view
