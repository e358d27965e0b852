"""Which layout a LangChain store has, and how its hits name their rows."""

import copy
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from langchain_core.documents import Document
from langchain_core.vectorstores import InMemoryVectorStore

from pinproof.stores._backends import Qdrant, is_from
from pinproof.stores._calls import call, is_blocking
from pinproof.stores._guard import Guard
from pinproof.stores._layouts.base import Caught, Layout, Row
from pinproof.stores._layouts.records import ChromaLayout, OtherLayout, QdrantLayout
from pinproof.stores._postgres import quoted
from pinproof.stores._records import Scaling
from pinproof.stores._wrapping import invalid_argument

_NAME = "langchain"
_LANCE = "langchain_community.vectorstores.lancedb"
# The store within a PGVectorStore, and the method of it that every search goes through.
_ASYNC_STORE, _QUERY = "_PGVectorStore__vs", "_AsyncPGVectorStore__query_collection"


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

    inner = getattr(store, _ASYNC_STORE, store)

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


def plain_limit(store: Any, method: str, options: Mapping[str, Any]) -> int | None:
    """The limit of a search by `method`, if it is by vector alone and nothing narrows it."""
    inner = getattr(store, _ASYNC_STORE, store)
    given = {name for name, value in options.items() if value is not None}
    if (
        not method.startswith("similarity_search")
        or not given <= {"query", "embedding", "k"}
        or getattr(store, "retrieval_mode", "dense") != "dense"
        or getattr(inner, "hybrid_search_config", None)
    ):
        return None
    k = inspect.signature(getattr(store, method)).parameters.get("k")
    limits = options.get("k"), k and k.default, getattr(inner, "k", None)
    return next((one for one in (*limits, getattr(store, "limit", None)) if type(one) is int), None)


def clears(store: Any, ids: Any, options: Mapping[str, Any]) -> bool:
    return is_from(store, _LANCE) and not ids and options == {"delete_all": True}


def delete_condition(store: Any, ids: Any, options: Mapping[str, Any]) -> Any:
    """What a delete with `options` selects, for `Layout.matching`. None if it goes by `ids`."""
    if ids is not None and options.keys() <= {"collection_only"}:
        return None
    if is_from(store, "langchain_chroma") and {*options} & {"where", "where_document"}:
        return {"ids": ids, **options}
    if options.keys() == {"filter"} and is_from(store, _LANCE):
        return options["filter"]
    if options.keys() == {"filter"} and is_from(store, "langchain_postgres.v2"):
        from sqlalchemy import text

        inner = getattr(store, _ASYNC_STORE, store)
        clause, values = inner._create_filter_clause(options["filter"])
        id, table = quoted(inner.id_column), quoted(inner.schema_name, inner.table_name)
        if ids:
            clause = f"({clause}) AND CAST({id} AS text) = ANY(:_ids)"
            values = {**values, "_ids": [*map(str, ids)]}
        return text(f"SELECT {id} FROM {table} WHERE {clause}").bindparams(**values)
    raise invalid_argument(
        f"under a seal, delete by ids: it cannot tell which rows {sorted(options)} would remove"
    )


def catching(store: Any, caught: Caught) -> Any:
    """A view of `store` whose hits have their rows' ids, and that no odd row can make fail."""
    view = copy.copy(store)
    if is_from(store, _LANCE):
        view.results_to_docs = partial(_of_table, caught)
    elif is_from(store, "langchain_qdrant.qdrant"):
        view._document_from_point = lambda point, *_, **__: Document("", id=str(point.id))
    elif is_from(store, "langchain_postgres.vectorstores"):
        view._results_to_docs_and_scores = lambda results: [
            (Document("", id=str(result.EmbeddingStore.id)), result.distance) for result in results
        ]
    elif is_from(store, "langchain_postgres.v2"):
        inner = getattr(store, _ASYNC_STORE, store)
        inner_view = view if inner is store else copy.copy(inner)
        setattr(inner_view, _QUERY, partial(_without_content, inner))
        setattr(view, _ASYNC_STORE, inner_view)
    else:
        return store
    return view


def _of_table(caught: Caught, hits: Any, score: bool = False) -> list[Any]:
    stand_ins = (caught.stand_in(Row(None, source=(hits, at))) for at in range(len(hits)))
    documents = [Document("", metadata=metadata) for metadata in stand_ins]
    scores = [name for name in ("_distance", "_relevance_score") if name in hits.column_names]
    if not (score and scores):
        return documents
    return list(zip(documents, hits[scores[0]].to_pylist(), strict=True))


async def _without_content(store: Any, *args: Any, **options: Any) -> list[dict[str, Any]]:
    rows = await getattr(store, _QUERY)(*args, **options)
    return [{**row, store.content_column: "", store.metadata_json_column: None} for row in rows]
