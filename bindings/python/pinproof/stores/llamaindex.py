"""A LlamaIndex vector store that signs what it writes and verifies what it returns."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from llama_index.core.bridge.pydantic import PrivateAttr
from llama_index.core.schema import BaseNode, IndexNode, MetadataMode, TextNode
from llama_index.core.vector_stores import SimpleVectorStore
from llama_index.core.vector_stores.types import (
    BasePydanticVectorStore,
    MetadataFilters,
    VectorStoreQuery,
    VectorStoreQueryResult,
)
from llama_index.core.vector_stores.utils import (
    metadata_dict_to_node,
    node_to_metadata_dict,
)

from pinproof.stores._backends import point_id
from pinproof.stores._calls import blocking, call, is_blocking
from pinproof.stores._guard import Guard
from pinproof.stores._layouts.base import Caught, Layout, Reader, Row
from pinproof.stores._layouts.llamaindex import (
    NODE,
    TEXT,
    catching,
    connect,
    is_kind,
    layout_of,
    of_document,
    of_filters,
)
from pinproof.stores._records import Scaling, without_nulls
from pinproof.stores._wrapping import PIN, invalid_argument, prepared_fields, require_distinct

__all__ = ["PinnedVectorStore"]

_HIDDEN_KEYS = ("excluded_embed_metadata_keys", "excluded_llm_metadata_keys")
_LIMITS = ("similarity_top_k", "sparse_top_k", "hybrid_top_k")


class _VerifiedIndexNode(IndexNode):  # type: ignore[misc]
    """A retriever swaps any hit that is not text for the docstore's copy, which no pin covers."""

    @classmethod
    def get_type(cls) -> Any:
        return TextNode.get_type()


class PinnedVectorStore(BasePydanticVectorStore):  # type: ignore[misc]
    """`store`, with every write signed and every read verified by `guard`. Build the index on it.

    `store` gives only ids and scores. Nodes are built from the stored rows that verify. For a store
    whose rows this cannot fetch, `without_vector=True` checks its hits instead, and `scaling` and
    `is_half` say what it does to the vectors that it is given. `docstore` has the nodes that a
    `SimpleVectorStore` got before it was wrapped.
    """

    stores_text: bool = True
    _store: Any = PrivateAttr()
    _guard: Guard = PrivateAttr()
    _without_vector: bool = PrivateAttr()
    _layout: Callable[[], Layout] = PrivateAttr()

    def __init__(
        self,
        store: BasePydanticVectorStore,
        guard: Guard,
        *,
        docstore: Any = None,
        without_vector: bool = False,
        scaling: Scaling = None,
        is_half: bool = False,
    ) -> None:
        super().__init__(stores_text=store.stores_text, is_embedding_query=store.is_embedding_query)
        self._store, self._guard, self._without_vector = store, guard, without_vector
        self._layout = lambda: layout_of(store, guard, (scaling, is_half), docstore)

    @classmethod
    def class_name(cls) -> str:
        return "PinnedVectorStore"

    def __getstate__(self) -> NoReturn:
        # LlamaIndex would otherwise drop the guard, from the original as well as from the copy.
        raise invalid_argument("a PinnedVectorStore holds keys, and cannot be pickled")

    @property
    def client(self) -> Any:
        return self._store.client

    def persist(self, *args: Any, **kwargs: Any) -> None:
        self._store.persist(*args, **kwargs)

    async def adelete(self, ref_doc_id: str, **kwargs: Any) -> None:
        """Under a seal, a node of the document that does not verify is reported, and stays."""
        if self._guard.seal is None:
            await call(self._method(self._store, "delete"), ref_doc_id, **kwargs)
        else:
            await self._delete_sealed(None, of_document(self._store, ref_doc_id), kwargs)

    async def adelete_nodes(self, *args: Any, **kwargs: Any) -> None:
        if self._guard.seal is None:
            await call(self._method(self._store, "delete_nodes"), *args, **kwargs)
            return
        kwargs |= zip(("node_ids", "filters"), args, strict=False)
        ids, filters = kwargs.pop("node_ids", None), kwargs.pop("filters", None)
        has_filters = filters is not None and filters.filters
        if not has_filters and (ids is None or isinstance(ids, str)):
            raise invalid_argument("give a list of node_ids, or filters")
        condition = of_filters(self._store, ids, filters) if has_filters else None
        await self._delete_sealed(ids, condition, kwargs)

    async def _delete_sealed(self, ids: Any, condition: Any, others: dict[str, Any]) -> None:
        if given := [name for name, value in others.items() if value is not None]:
            raise invalid_argument(f"under a seal, a delete cannot take {given[0]!r}")
        remove = partial(call, self._method(self._store, "delete_nodes"))
        await self._layout().delete(self._guard, ids, condition, remove)

    async def aclear(self) -> None:
        clear = self._method(self._store, "clear")
        # A store that cannot clear raises, and must not leave every row's removal announced.
        if self._guard.seal is None or type(self._store).clear is BasePydanticVectorStore.clear:
            await call(clear)
            return
        async with self._layout().writing(self._guard) as write:
            await write.clear()
            await call(clear)

    async def async_add(self, nodes: Sequence[BaseNode], **kwargs: Any) -> list[str]:
        if not nodes:
            return []
        layout = self._layout()
        copies = [_prepared(layout, node) for node in nodes]
        rows = [self._row(layout, layout.row_id(node.node_id), node) for node in copies]
        require_distinct(row.id for row in rows)

        async def add(vectors: Sequence[list[float]], pins: Sequence[str]) -> None:
            for node, vector, pin in zip(copies, vectors, pins, strict=True):
                node.embedding, node.metadata[PIN] = vector, pin
            replaces = catching(self._store, Caught()) if layout.numbers == "chroma" else None
            with replaces or nullcontext(self._store) as view:
                await call(self._method(view, "add"), copies, **kwargs)
            if isinstance(self._store, SimpleVectorStore):
                for node in copies:
                    whole = {NODE: node_to_metadata_dict(node, True)[NODE], TEXT: node.text}
                    self._store.data.metadata_dict[node.node_id] |= whole

        async with layout.writing(self._guard) as write:
            await layout.write(write, rows, add)
        return [node.node_id for node in nodes]

    async def aquery(self, query: VectorStoreQuery, **kwargs: Any) -> VectorStoreQueryResult:
        reader = self._reader()

        async def find(k: int | None) -> list[tuple[Row, Any]]:
            limits = {name: k for name in _LIMITS if k and getattr(query, name)}
            caught = Caught()
            with catching(self._store, caught) as view:
                found = await call(self._method(view, "query"), replace(query, **limits), **kwargs)
            ids = found.ids or []
            pairs = zip(ids, found.nodes or [None] * len(ids), strict=True)
            hits = [self._hit(reader.layout, caught, *pair) for pair in pairs]
            return list(zip(hits, found.similarities or [None] * len(ids), strict=True))

        await connect(self._store)
        vector = query.query_embedding if query.mode == "default" else None
        is_narrowed = query.filters or query.doc_ids or query.node_ids or kwargs
        is_plain = vector is not None and getattr(self._store, "query_type", "vector") == "vector"
        limit = query.similarity_top_k if is_plain and not is_narrowed else None
        served = await reader.search(find, vector, limit=limit)
        nodes, scores = [_node(reader.layout, row) for row, _ in served], [one for _, one in served]
        ids = [node.node_id for node in nodes]
        return VectorStoreQueryResult(nodes, None if None in scores else scores, ids)

    async def aget_nodes(
        self,
        node_ids: list[str] | None = None,
        filters: MetadataFilters | None = None,
        **kwargs: Any,
    ) -> list[BaseNode]:
        reader = self._reader()
        layout, caught = reader.layout, Caught()
        if node_ids is not None and filters is None and not kwargs and not layout.is_opaque:
            rows = await reader.by_id([*map(layout.sought, node_ids)])
            return [_node(layout, row) for row in rows]

        async def find(_: int | None) -> list[tuple[Row, Any]]:
            with catching(self._store, caught) as view:
                found = await call(self._method(view, "get_nodes"), node_ids, filters, **kwargs)
            return [(self._hit(layout, caught, node.node_id, node), None) for node in found]

        await connect(self._store)
        return [_node(layout, row) for row, _ in await reader.search(find, refills=False)]

    add = blocking(async_add)
    query = blocking(aquery)
    get_nodes = blocking(aget_nodes)
    delete = blocking(adelete)
    delete_nodes = blocking(adelete_nodes)
    clear = blocking(aclear)

    def _method(self, store: Any, name: str) -> Callable[..., Any]:
        """The blocking form of a method serves where the store has no async one of its own."""
        async_name = "async_add" if name == "add" else f"a{name}"
        inherits = getattr(type(store), async_name) is getattr(BasePydanticVectorStore, async_name)
        lacks_client = is_kind(store, "qdrant") and store._aclient is None
        blocks = is_blocking() or inherits or lacks_client
        method: Callable[..., Any] = getattr(store, name if blocks else async_name)
        return method

    def _hit(self, layout: Layout, caught: Caught, id: object, node: Any) -> Row:
        if layout.is_opaque:
            return self._row(layout, id, node)
        return (node and caught.hit(node.metadata)) or Row(id)

    def _reader(self) -> Reader:
        return Reader.of(self._store, self._layout(), self._guard, self._without_vector)

    def _row(self, layout: Layout, id: object, node: BaseNode) -> Row:
        """What the store keeps of `node`."""
        fields = node_to_metadata_dict(node, remove_text=not layout.is_text_in_node)
        if layout.numbers == "chroma":
            fields = {key: "" if value is None else value for key, value in fields.items()}
        extra = {self._store.doc_id_key: node.ref_doc_id} if is_kind(self._store, "lancedb") else {}
        return Row(id, node.get_content(MetadataMode.NONE), fields, node.embedding, extra)


def _canonical(id: object) -> str:
    """Qdrant respells a UUID."""
    return str(point_id(id) or id)


def _prepared(layout: Layout, node: BaseNode) -> BaseNode:
    """A copy that is ready for its pin, which a reader with no wrapper keeps out of prompts too."""
    if node.class_name() not in (TextNode.class_name(), IndexNode.class_name()):
        raise invalid_argument(f"the node {node.node_id!r} is neither a TextNode nor an IndexNode")
    if node.embedding is None:
        raise invalid_argument(f"the node {node.node_id!r} has no embedding")
    metadata = {key: value for key, value in node.metadata.items() if key != PIN}
    hidden = {name: list(dict.fromkeys([*getattr(node, name), PIN])) for name in _HIDDEN_KEYS}
    node = node.model_copy(update={"metadata": metadata, **hidden})
    if layout.numbers:
        given = node.model_dump(mode="json", include={"metadata"})["metadata"]
        kept = prepared_fields(node.node_id, given, layout.numbers)
        node.metadata |= {
            key: value for key, value in kept.items() if repr(value) != repr(given[key])
        }
    return node


def _node(layout: Layout, row: Row) -> BaseNode:
    text = row.text if isinstance(row.text, str) else None
    try:
        node = metadata_dict_to_node(dict(row.metadata), None if layout.is_text_in_node else text)
    except (ValueError, TypeError):
        # Like the stores, serve a row that has no node as its text and its fields.
        node = TextNode(text=text or "", metadata=without_nulls(dict(row.metadata)))
    if isinstance(node, IndexNode):
        node = _VerifiedIndexNode(**dict(node))
    # The index knows a node by its own spelling of a UUID.
    if _canonical(node.node_id) != _canonical(row.id):
        node.id_ = str(row.id)
    node.metadata.pop(PIN, None)
    for name in _HIDDEN_KEYS:
        setattr(node, name, [key for key in getattr(node, name) if key != PIN])
    node.embedding = None if row.vector is None else [*map(float, row.vector)]
    return node
