"""Which layout a LlamaIndex store has, and how its hits name their rows."""

import copy
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from llama_index.core.schema import MetadataMode, TextNode
from llama_index.core.vector_stores import (
    MetadataFilter,
    MetadataFilters,
    SimpleVectorStore,
    VectorStoreQueryResult,
)
from llama_index.core.vector_stores.utils import build_metadata_filter_fn, node_to_metadata_dict

from pinproof.stores._backends import Qdrant, is_from
from pinproof.stores._calls import call, is_blocking
from pinproof.stores._guard import Guard
from pinproof.stores._layouts.base import Caught, Layout, Row
from pinproof.stores._layouts.records import ChromaLayout, OtherLayout, QdrantLayout
from pinproof.stores._postgres import quoted
from pinproof.stores._records import Scaling
from pinproof.stores._wrapping import invalid_argument

_NAME = "llamaindex"
NODE = "_node_content"
# Where the default store, which has no place for a text, is given one.
TEXT = "_pinproof_text"


def is_kind(store: object, kind: str) -> bool:
    return is_from(store, f"llama_index.vector_stores.{kind}")


def layout_of(store: Any, guard: Guard, storage: tuple[Scaling, bool], docstore: Any) -> Layout:
    if is_kind(store, "qdrant"):
        client = store.client if is_blocking() or store._aclient is None else store._aclient
        backend = Qdrant(client or store._aclient, store.collection_name, store.dense_vector_name)
        planned = store._dense_config, [store.sparse_vector_name] * store.enable_hybrid
        return QdrantLayout(_NAME, backend, planned=planned)
    if is_kind(store, "chroma"):
        return ChromaLayout(_NAME, store.client, guard)
    if is_kind(store, "lancedb"):
        from pinproof.stores._layouts.lance import LanceLayout

        columns = "id", store.text_key, store.vector_column_name
        return LanceLayout(_NAME, guard, store._table_name, partial(_table, store), columns)
    if is_kind(store, "postgres"):
        return _of_postgres(store)
    look_up = partial(_in_memory, store, docstore) if isinstance(store, SimpleVectorStore) else None
    return OtherLayout(_NAME, None, storage, look_up)


def _table(store: Any) -> Any:
    """The store would overwrite a table that another writer has made since it was opened."""
    if store._table is None and store._table_exists():
        store._table = store._connection.open_table(store._table_name)
    return store._table


def _in_memory(store: Any, docstore: Any, id: str) -> Row | None:
    if (vector := store.data.embedding_dict.get(id)) is None:
        return None
    fields = dict(store.data.metadata_dict.get(id, {}))
    text = fields.pop(TEXT, None)
    if NODE not in fields and docstore is not None and docstore.document_exists(id):
        node = docstore.get_node(id)
        text = node.get_content(MetadataMode.NONE)
        fields[NODE] = node_to_metadata_dict(node, remove_text=True)[NODE]
    return Row(id, text, fields, vector)


async def connect(store: Any) -> None:
    """The store for PostgreSQL connects, and makes its table, at its first call."""
    if is_kind(store, "postgres") and store.client is None:
        await call(store.add, [])


def _of_postgres(store: Any) -> Layout:
    from pinproof.stores._layouts.postgres import Place, PostgresLayout, in_blocking

    async def run(work: Callable[[Any], Any]) -> Any:
        await connect(store)
        return await in_blocking(store.client.connect, work)

    place = Place(
        table=quoted(store.schema_name, f"data_{store.table_name}"),
        id="node_id",
        text="text",
        container="metadata_",
        filled=["id", "text_search_tsv"],
        serial="id",
    )
    return PostgresLayout(_NAME, run, place)


def of_document(store: Any, ref_doc_id: str) -> Any:
    """The nodes that `store.delete` removes, for `Layout.matching`."""
    if is_kind(store, "lancedb"):
        from pinproof.stores import _lance

        return f"{_lance.quoted(store.doc_id_key)} = {_lance.literal(ref_doc_id)}"
    if is_kind(store, "postgres"):
        return _select_ids(store, store._table_class.metadata_["ref_doc_id"].astext == ref_doc_id)
    key = "doc_id" if is_kind(store, "qdrant") else "document_id"
    filters = MetadataFilters(filters=[MetadataFilter(key=key, value=ref_doc_id)])
    return of_filters(store, None, filters)


def of_filters(store: Any, node_ids: Any, filters: MetadataFilters) -> Any:
    """The nodes that `store.delete_nodes` removes, for `Layout.matching`."""
    if is_kind(store, "qdrant"):
        from qdrant_client.models import HasIdCondition

        condition = store._build_subfilter(filters)
        if node_ids is not None:
            condition.should = [*(condition.should or []), HasIdCondition(has_id=node_ids)]
        return condition
    if is_kind(store, "chroma"):
        from llama_index.vector_stores.chroma.base import _to_chroma_filter

        return {"ids": node_ids or None, "where": _to_chroma_filter(filters)}
    if is_kind(store, "postgres"):
        return _select_ids(store, *_conditions(store, node_ids, filters))
    if isinstance(store, SimpleVectorStore):
        matches = build_metadata_filter_fn(lambda id: store.data.metadata_dict.get(id, {}), filters)
        stored = store.data.embedding_dict
        return lambda: [*filter(matches, stored if node_ids is None else node_ids)]
    raise invalid_argument(f"under a seal, a {type(store).__name__} deletes nodes only by id")


def _select_ids(store: Any, *conditions: Any) -> Any:
    from sqlalchemy import select

    return select(store._table_class.node_id).where(*conditions)


@contextmanager
def catching(store: Any, caught: Caught) -> Iterator[Any]:
    """A view of `store` whose hits have their rows' ids, and that no odd row can make fail.

    The stores would otherwise parse each hit's node, and take its id from there.
    """
    view = copy.copy(store)
    # What the view finds out that the store would have remembered.
    learnt = []
    if is_kind(store, "qdrant"):
        vars(view)["parse_to_query_result"] = partial(_of_points, store)
        learnt = ["_legacy_vector_format", "dense_vector_name", "sparse_vector_name"]
    elif is_kind(store, "chroma"):
        view._collection = _Collection(store.client)
    elif is_kind(store, "lancedb") and store._table is not None:
        view._table = copy.copy(store._table)
        view._table.search = partial(_search_table, store._table, caught)
        learnt = ["_fts_index_ready"]
    elif is_kind(store, "postgres") and store.client is not None:
        vars(view)["_db_rows_to_query_result"] = partial(_of_rows, caught)
        get_nodes = partial(_filter_rows, store, caught)
        vars(view).update(get_nodes=get_nodes, aget_nodes=get_nodes)
    else:
        view = store
    yield view
    for name in learnt:
        setattr(store, name, getattr(view, name))


def _stand_in(id: object, metadata: dict[str, int] | None = None) -> dict[str, str]:
    return {NODE: json.dumps({"id_": str(id), "metadata": metadata or {}})}


def _of_points(store: Any, points: list[Any]) -> VectorStoreQueryResult:
    def node(point: Any) -> Any:
        parsed = TextNode(id_=str(point.id))
        # A function that fuses the hits of a hybrid query may read their text.
        if store.enable_hybrid:
            with suppress(ValueError, TypeError, AttributeError):
                [parsed] = store.parse_to_query_result([point]).nodes
                parsed.id_ = str(point.id)
        return parsed

    scores = [getattr(point, "score", 1.0) for point in points]
    return VectorStoreQueryResult([*map(node, points)], scores, [str(one.id) for one in points])


class _Collection:
    """What LlamaIndex calls of a Chroma collection to read and to write."""

    def __init__(self, collection: Any) -> None:
        self._collection = collection

    def query(self, **options: Any) -> Any:
        found = self._collection.query(**options)
        return found | {"metadatas": [[*map(_stand_in, ids)] for ids in found["ids"]]}

    def get(self, **options: Any) -> Any:
        found = self._collection.get(**options)
        return found | {"metadatas": [*map(_stand_in, found["ids"])]}

    def add(self, *, ids: list[str], metadatas: list[Any], **parts: Any) -> None:
        """Chroma's own would silently skip a row whose id is there. A None removes an old key."""
        found = self._collection.get(ids, include=["metadatas"])
        old = dict(zip(found["ids"], found["metadatas"], strict=True))
        pairs = zip(ids, metadatas, strict=True)
        metadatas = [dict.fromkeys(old.get(id) or ()) | new for id, new in pairs]
        self._collection.upsert(ids=ids, metadatas=metadatas, **parts)


def _search_table(table: Any, caught: Caught, *args: Any, **options: Any) -> Any:
    def to_pandas() -> Any:
        hits = builder.to_arrow()
        stand_ins = [
            _stand_in(id, caught.stand_in(Row(id, source=(hits, at))))
            for at, id in enumerate(hits["id"].to_pylist())
        ]
        return hits.drop_columns("metadata").to_pandas().assign(metadata=stand_ins)

    builder = table.search(*args, **options)
    builder.to_pandas = to_pandas
    return builder


def _caught_node(caught: Caught, id: object, text: object, metadata: object) -> TextNode:
    hit = Row(id, text, metadata if isinstance(metadata, dict) else {})
    return TextNode(id_=str(id), metadata=caught.stand_in(hit))


def _of_rows(caught: Caught, rows: list[Any]) -> VectorStoreQueryResult:
    nodes = [_caught_node(caught, row.node_id, row.text, row.metadata) for row in rows]
    scores = [row.similarity for row in rows]
    return VectorStoreQueryResult(nodes, scores, [node.node_id for node in nodes])


def _conditions(store: Any, node_ids: Any, filters: Any) -> list[Any]:
    conditions = [store._table_class.node_id.in_(node_ids)] if node_ids else []
    return conditions + ([store._recursively_apply_filters(filters)] if filters else [])


def _filter_rows(store: Any, caught: Caught, node_ids: Any, filters: Any) -> list[TextNode]:
    if node_ids is None and filters is None:
        raise invalid_argument("give node_ids or filters")
    table, conditions = store._table_class, _conditions(store, node_ids, filters)
    with store._session() as session:
        rows = session.query(table.node_id, table.text, table.metadata_).filter(*conditions).all()
    return [_caught_node(caught, *row) for row in rows]
