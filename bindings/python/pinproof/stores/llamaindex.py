"""A LlamaIndex ingestion step that signs nodes, and a post-processor that verifies them."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NoReturn

from llama_index.core.bridge.pydantic import PrivateAttr
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import (
    BaseNode,
    MetadataMode,
    NodeWithScore,
    QueryBundle,
    TextNode,
    TransformComponent,
)
from llama_index.core.vector_stores import SimpleVectorStore
from llama_index.core.vector_stores.types import BasePydanticVectorStore, VectorStoreQueryResult
from llama_index.core.vector_stores.utils import metadata_dict_to_node, node_to_metadata_dict

from pinproof._errors import PinproofError
from pinproof.stores._backends import Chroma, Qdrant, is_from, point_id, vector_column
from pinproof.stores._guard import BadRow, Finding, Guard
from pinproof.stores._records import Record, Scaling, as_stored, path
from pinproof.stores._wrapping import PIN, excluding, prepared_fields

__all__ = ["SignNodes", "VerifyNodes", "WithRowIds"]

# For each store that keeps a node's fields in one column: that column, and those that it fills in.
_TABLES = {
    "postgres": ("metadata_", ["id", "text_search_tsv"]),
    "lancedb": ("metadata", ["doc_id", "text"]),
}


def _table(store: object) -> tuple[str | None, list[str]]:
    kinds = (kind for kind in _TABLES if is_from(store, f"llama_index.vector_stores.{kind}"))
    return next((_TABLES[kind] for kind in kinds), (None, []))


def _names(store: object) -> dict[str, Any]:
    root, _ = _table(store)
    place = {"container": root, "pin_column": path(root, PIN)} if root else {}
    return {"is_of_framework": True, **place}


def _fields(store: object, node: BaseNode) -> dict[str, Any]:
    """What `store` keeps of `node`, beside its text and its vector."""
    fields: dict[str, Any] = node_to_metadata_dict(node, remove_text=True)
    if isinstance(_backend(store), Chroma):
        return {key: "" if value is None else value for key, value in fields.items()}
    root, _ = _table(store)
    return {root: fields} if root else fields


def _is_qdrant(store: object) -> bool:
    return is_from(store, "llama_index.vector_stores.qdrant")


def _is_postgres(store: object) -> bool:
    return is_from(store, "llama_index.vector_stores.postgres")


def _backend(store: Any) -> Qdrant | Chroma | None:
    if _is_qdrant(store):
        if store.client is None:
            raise PinproofError("INVALID_ARGUMENT", "give the QdrantVectorStore a `client` too")
        return Qdrant(store.client, store.collection_name, store.dense_vector_name)
    return Chroma(store.client) if is_from(store, "llama_index.vector_stores.chroma") else None


def _row_id(store: object, node: BaseNode) -> str:
    point = point_id(node.node_id) if _is_qdrant(store) else None
    return str(node.node_id if point is None else point)


def _as_list(vector: Any) -> Any:
    """pgvector gives a `halfvec` as a type of its own."""
    return vector.to_list() if hasattr(vector, "to_list") else vector


def _refuse_pickling(component: object) -> NoReturn:
    # LlamaIndex would otherwise drop the guard, from the original as well as from the copy.
    raise PinproofError(
        "INVALID_ARGUMENT",
        f"{type(component).__name__} holds keys and cannot be pickled; run without num_workers",
    )


class WithRowIds(BasePydanticVectorStore):  # type: ignore[misc]
    """`store`, whose hits have the ids of their rows. Build the index on it.

    LlamaIndex takes a hit's id from JSON that any writer can copy. A copy under another id, with a
    vector of the writer's choice, would then be verified as the original.
    """

    stores_text: bool = True
    _store: Any = PrivateAttr()

    def __init__(self, store: BasePydanticVectorStore) -> None:
        super().__init__(stores_text=store.stores_text, is_embedding_query=store.is_embedding_query)
        self._store = store

    @property
    def client(self) -> Any:
        return self._store.client

    def add(self, *args: Any, **kwargs: Any) -> Any:
        return self._store.add(*args, **kwargs)

    async def async_add(self, *args: Any, **kwargs: Any) -> Any:
        return await self._store.async_add(*args, **kwargs)

    def delete(self, *args: Any, **kwargs: Any) -> None:
        self._store.delete(*args, **kwargs)

    def query(self, *args: Any, **kwargs: Any) -> VectorStoreQueryResult:
        return self._named(self._store.query(*args, **kwargs))

    async def aquery(self, *args: Any, **kwargs: Any) -> VectorStoreQueryResult:
        return self._named(await self._store.aquery(*args, **kwargs))

    @staticmethod
    def _named(result: VectorStoreQueryResult) -> VectorStoreQueryResult:
        if result.nodes:
            for node, id in zip(result.nodes, result.ids or [], strict=True):
                # Qdrant respells a UUID, and the index knows the node by its own spelling.
                if point_id(id) is None or point_id(id) != point_id(node.node_id):
                    node.id_ = str(id)
        return result


def _unwrapped(store: object) -> object:
    return store._store if isinstance(store, WithRowIds) else store


class SignNodes(TransformComponent):  # type: ignore[misc]
    """The last step of an ingestion pipeline: returns signed copies of embedded text nodes.

    `store` is where they will go. Qdrant and Chroma tell their collection's name and what they do
    to vectors. For others, give the guard a `collection_id`, and `scaling` or `is_half` if needed.
    """

    _guard: Guard = PrivateAttr()
    _store: Any = PrivateAttr()
    _storage: tuple[Scaling, bool] = PrivateAttr()

    def __init__(
        self,
        guard: Guard,
        store: BasePydanticVectorStore | None = None,
        *,
        scaling: Scaling = None,
        is_half: bool = False,
    ) -> None:
        super().__init__()
        self._guard, self._store, self._storage = guard, _unwrapped(store), (scaling, is_half)

    @classmethod
    def class_name(cls) -> str:
        return "SignNodes"

    def to_dict(self, **kwargs: Any) -> dict[str, Any]:
        # A pipeline's cache is keyed by this and the nodes' text, but not by their ids or vectors.
        # A hit would bring back old nodes, perhaps under an old key, so there must never be one.
        return {"class_name": self.class_name(), "run": uuid.uuid4().hex}

    def __getstate__(self) -> NoReturn:
        _refuse_pickling(self)

    def __call__(self, nodes: Sequence[BaseNode], **kwargs: Any) -> list[BaseNode]:
        store, backend = self._store, _backend(self._store)
        if isinstance(backend, Qdrant) and not backend.client.collection_exists(backend.given):
            # LlamaIndex makes the collection at the first write, and by default it is cosine.
            default_params = SimpleNamespace(distance="Cosine", datatype=None)
            storage = backend.storage_of(store._dense_config or default_params)
            filled = [path(vector_column(store.sparse_vector_name))] * store.enable_hybrid
        else:
            storage = backend.storage() if backend else self._storage
            filled = backend.other_vectors() if backend else _table(store)[1]
        copies = [self._prepared(node, storage) for node in nodes]
        records = [
            Record(_row_id(store, node), held, node.text, _fields(store, node), root="payload")
            for node, held in copies
        ]
        guard, collection = excluding(self._guard, filled), backend.name if backend else None
        pins = guard.sign(collection, records, **_names(store))
        for (node, _), pin in zip(copies, pins, strict=True):
            node.metadata[PIN] = pin
        return [node for node, _ in copies]

    def _prepared(self, node: BaseNode, storage: Any) -> tuple[BaseNode, list[float]]:
        """A copy that is ready for its pin, and the vector that the store will hold for it."""
        if node.class_name() != TextNode.class_name() or node.embedding is None:
            raise PinproofError(
                "INVALID_ARGUMENT",
                f"the node {node.node_id!r} is not a TextNode with an embedding; "
                "put SignNodes after the splitter and the embedding model",
            )
        scaling, is_half = storage
        sent, held = as_stored(node.embedding, scaling, is_half=is_half)
        node = node.model_copy(update={"embedding": sent}, deep=True)
        node.metadata.pop(PIN, None)
        for name in ("excluded_embed_metadata_keys", "excluded_llm_metadata_keys"):
            setattr(node, name, list(dict.fromkeys([*getattr(node, name), PIN])))
        backend = _backend(self._store)
        if kind := backend.kind if backend else "postgres" if _is_postgres(self._store) else None:
            given = node.model_dump(mode="json", include={"metadata"})["metadata"]
            kept = prepared_fields(node.node_id, given, kind)
            node.metadata |= {
                key: value for key, value in kept.items() if repr(value) != repr(given[key])
            }
        return node, held


class VerifyNodes(BaseNodePostprocessor):  # type: ignore[misc]
    """The first post-processor of a query: passes on only the nodes that verify.

    Vectors are read from `store`, which is the default one, Qdrant, Chroma or PostgreSQL. For any
    other, `without_vector=True` checks all but the vector. Pins that the `vectorpin` program wrote
    need a Qdrant, Chroma or PostgreSQL `store`.
    """

    _guard: Guard = PrivateAttr()
    _store: Any = PrivateAttr()
    _without_vector: bool = PrivateAttr()

    def __init__(
        self,
        guard: Guard,
        store: BasePydanticVectorStore | None = None,
        *,
        without_vector: bool = False,
    ) -> None:
        super().__init__()
        store = _unwrapped(store)
        # The embedding in a hit will not do, since a writer can plant the signed one there.
        is_known = isinstance(store, SimpleVectorStore) or _is_postgres(store) or _backend(store)
        if not is_known and not without_vector:
            raise PinproofError(
                "INVALID_ARGUMENT",
                "give VerifyNodes a store whose vectors it can read, "
                "or pass without_vector=True to check everything else",
            )
        self._guard, self._store, self._without_vector = guard, store, without_vector

    @classmethod
    def class_name(cls) -> str:
        return "VerifyNodes"

    def __getstate__(self) -> NoReturn:
        _refuse_pickling(self)

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        backend = _backend(self._store)
        ids = [_row_id(self._store, hit.node) for hit in nodes]
        rows = backend.rows(ids) if backend else self._rows(ids)
        kept, collection = [], backend.name if backend else None
        for at, (id, hit) in enumerate(zip(ids, nodes, strict=True)):
            outcome = self._judge(collection, hit.node, rows.get(id, Record(id, None, None)))
            if isinstance(outcome, Finding):
                self._reject(replace(outcome, row=at))
            else:
                kept.append(NodeWithScore(node=outcome, score=hit.score))
        return kept

    def _judge(self, collection: str | None, hit: BaseNode, row: Record) -> BaseNode | Finding:
        """The node to serve, or why there is none."""
        names, text = _names(self._store), hit.get_content(MetadataMode.NONE)
        if not (stored := row.fields):
            try:
                row = replace(row, text=text, fields=_fields(self._store, hit), root="payload")
            except (ValueError, RuntimeError):
                why = "the node holds what JSON or UTF-8 cannot"
                return Finding(0, str(row.id), "FIELD_MISMATCH", why)
        elif _is_qdrant(self._store):
            names |= {"text_column": "_node_content.text"}
        options: dict[str, Any] = {"without_vector": self._without_vector, **names}
        for finding in self._guard.check(collection, [row], **options):
            return finding
        # The hit came from an earlier read, so serve the row that was verified.
        fields = stored[names["container"]] if stored and "container" in names else stored
        return metadata_dict_to_node(dict(fields), row.text) if stored else hit

    def _reject(self, finding: Finding) -> None:
        if self._guard.on_bad == "raise":
            raise BadRow(finding)
        self._guard.on_finding(finding)

    def _rows(self, ids: Sequence[str]) -> dict[str, Record]:
        """As much of each row as can be read from a store other than Qdrant or Chroma."""
        store = self._store
        if isinstance(store, SimpleVectorStore):
            return {id: Record(id, store.data.embedding_dict.get(id), None) for id in ids}
        if not _is_postgres(store) or not ids:
            return {}
        store._initialize()
        table = store._table_class
        with store._session() as session:
            columns = table.node_id, table.embedding, table.text, table.metadata_
            rows = session.query(*columns).filter(table.node_id.in_(ids)).all()
        return {
            id: Record(id, _as_list(vector), text, {"metadata_": fields}, root="payload")
            for id, vector, text, fields in rows
        }
