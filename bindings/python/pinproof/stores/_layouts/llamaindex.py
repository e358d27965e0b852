"""Which layout a LlamaIndex store has, and how its hits name their rows."""

import copy
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llama_index.core.schema import MetadataMode, TextNode
from llama_index.core.vector_stores import SimpleVectorStore, VectorStoreQueryResult
from llama_index.core.vector_stores.utils import node_to_metadata_dict

from pinproof.stores._backends import Qdrant, is_from
from pinproof.stores._calls import call, is_blocking
from pinproof.stores._guard import Guard
from pinproof.stores._layouts.base import Layout, Row
from pinproof.stores._layouts.records import ChromaLayout, OtherLayout, QdrantLayout
from pinproof.stores._postgres import quoted
from pinproof.stores._records import Scaling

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
        return LanceLayout(_NAME, guard, store._table_name, lambda: store._table, columns)
    if is_kind(store, "postgres"):
        return _of_postgres(store)
    look_up = partial(_in_memory, store, docstore) if isinstance(store, SimpleVectorStore) else None
    return OtherLayout(_NAME, None, storage, look_up)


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


def _of_postgres(store: Any) -> Layout:
    from pinproof.stores._layouts.postgres import Place, PostgresLayout, in_blocking

    async def run(work: Callable[[Any], Any]) -> Any:
        # The store connects, and makes its table, at its first call.
        if store.client is None:
            await call(store.add, [])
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


@contextmanager
def with_ids(store: Any) -> Iterator[Any]:
    """A view of `store` whose hits have their rows' ids, and that no odd row can make fail.

    These two would otherwise parse each hit's node, and take its id from there.
    """
    if is_kind(store, "qdrant"):
        view = copy.copy(store)
        vars(view)["parse_to_query_result"] = partial(_of_points, store)
        learnt = ["_legacy_vector_format", "dense_vector_name", "sparse_vector_name"]
    elif is_kind(store, "lancedb") and store._table is not None:
        view = copy.copy(store)
        view._table = copy.copy(store._table)
        view._table.search = partial(_search_for_ids, store._table)
        learnt = ["_fts_index_ready"]
    else:
        view, learnt = store, []
    yield view
    for name in learnt:
        setattr(store, name, getattr(view, name))


def _of_points(store: Any, points: list[Any]) -> VectorStoreQueryResult:
    def node(point: Any) -> Any:
        # A function that fuses the hits of a hybrid query may read their text.
        try:
            [parsed] = (
                store.parse_to_query_result([point]).nodes if store.enable_hybrid else [TextNode()]
            )
        except (ValueError, TypeError, AttributeError):
            parsed = TextNode()
        parsed.id_ = str(point.id)
        return parsed

    scores = [getattr(point, "score", 1.0) for point in points]
    return VectorStoreQueryResult([*map(node, points)], scores, [str(one.id) for one in points])


def _search_for_ids(table: Any, *args: Any, **options: Any) -> Any:
    def to_pandas() -> Any:
        hits = type(builder).to_pandas(builder)
        return hits.assign(metadata=[{NODE: json.dumps({"id_": str(id)})} for id in hits["id"]])

    builder = table.search(*args, **options)
    builder.to_pandas = to_pandas
    return builder
