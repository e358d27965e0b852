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
from pinproof.stores._backends import Chroma, Qdrant, Rows, is_from, point_id
from pinproof.stores._guard import BadRow, Finding, Guard, Record, Scaling, as_stored
from pinproof.stores._wrapping import PIN

__all__ = ["SignNodes", "VerifyNodes", "WithRowIds"]

_NODE, _NODE_TYPE = "_node_content", "_node_type"
# Pins name what they cover, so paths must start as they do in the store, where the program looks.
_POSTGRES_ROOT = "metadata_."
# Beside the text and the metadata, these decide what a prompt gets from a node.
_MEMBERS = (
    "text_template",
    "metadata_template",
    "metadata_separator",
    "excluded_llm_metadata_keys",
    "excluded_embed_metadata_keys",
    "relationships",
)


def _parts(node: BaseNode, root: str) -> list[str]:
    """What a pin inside `node` covers. It cannot cover the node whole, being a part of it.

    A reader demands every key that it is served, so one that was added later fails.
    """
    keys = [str(key).replace('"', '""') for key in node.metadata if key != PIN]
    members = [*_MEMBERS, *(f'metadata."{key}"' for key in keys)]
    return [f"{root}{_NODE_TYPE}", *(f"{root}{_NODE}.{member}" for member in members)]


def _fields(node: BaseNode, root: str) -> dict[str, Any]:
    fields: dict[str, Any] = node_to_metadata_dict(node)
    return {root.removesuffix("."): fields} if root else fields


def _covering(guard: Guard, paths: Sequence[str]) -> Guard:
    return replace(guard, cover=list(dict.fromkeys([*guard.cover, *paths])))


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
        backend = _backend(self._store)
        if isinstance(backend, Qdrant) and not backend.client.collection_exists(backend.name):
            # LlamaIndex makes the collection at the first write, and by default it is cosine.
            default_params = SimpleNamespace(distance="Cosine", datatype=None)
            storage = backend.storage_of(self._store._dense_config or default_params)
        else:
            storage = backend.storage() if backend else self._storage
        return [self._signed(node, backend.name if backend else None, storage) for node in nodes]

    def _signed(self, node: BaseNode, collection: str | None, storage: Any) -> BaseNode:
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
        root = _POSTGRES_ROOT if _is_postgres(self._store) else ""
        record = Record(_row_id(self._store, node), held, node.text, _fields(node, root))
        guard = _covering(self._guard, _parts(node, root))
        [node.metadata[PIN]] = guard.sign(collection, [record], pin_column=root + PIN)
        return node


class VerifyNodes(BaseNodePostprocessor):  # type: ignore[misc]
    """The first post-processor of a query: passes on only the nodes that verify.

    Vectors are read from `store`, which is the default one, Qdrant, Chroma or PostgreSQL. For any
    other, `without_vector=True` checks all but the vector. Pins that the `vectorpin` program wrote
    need a Qdrant or Chroma `store`.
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
        rows = backend.rows(ids) if backend else self._rows([hit.node for hit in nodes])
        kept, collection = [], backend.name if backend else None
        for at, (id, hit) in enumerate(zip(ids, nodes, strict=True)):
            outcome = self._judge(collection, id, hit.node, *rows.get(id, (None, {})))
            if isinstance(outcome, Finding):
                self._reject(replace(outcome, row=at))
            else:
                kept.append(NodeWithScore(node=outcome, score=hit.score))
        return kept

    def _judge(
        self, collection: str | None, id: str, node: BaseNode, vector: Any, stored: Any
    ) -> BaseNode | Finding:
        """The node to serve, or why there is none."""
        text, own_pin = node.get_content(MetadataMode.NONE), node.metadata.get(PIN)
        # The program keeps its pin beside the node, and covers the stored JSON whole.
        is_outside_node = stored.get(PIN) not in (None, own_pin)
        # Either root leads to the same values, so the pin may choose.
        root = (
            _POSTGRES_ROOT
            if not is_outside_node and _POSTGRES_ROOT + _NODE_TYPE in str(own_pin)
            else ""
        )
        try:
            served = {} if is_outside_node else _fields(node, root)
            paths = [_NODE, _NODE_TYPE] if is_outside_node else _parts(node, root)
            "".join(paths).encode()
        except (ValueError, RuntimeError):
            return Finding(0, id, "FIELD_MISMATCH", "the node holds what JSON or UTF-8 cannot")
        # Filters go by the stored copies of the metadata, so a covered key is read from those.
        of_node = {name: served[name] for name in (_NODE, _NODE_TYPE, PIN) if name in served}
        fields = {**stored, **of_node} if stored and not root else served
        findings = _covering(self._guard, paths).check(
            collection,
            [Record(id, vector, text, fields)],
            without_vector=self._without_vector,
            pin_column=root + PIN,
        )
        if findings:
            return findings[0]
        # The hit came from an earlier read, so serve the JSON that was verified.
        return metadata_dict_to_node(stored, text) if is_outside_node else node

    def _reject(self, finding: Finding) -> None:
        if self._guard.on_bad == "raise":
            raise BadRow(finding)
        self._guard.on_finding(finding)

    def _rows(self, nodes: Sequence[BaseNode]) -> Rows:
        """The vectors of a store whose rows we cannot read."""
        if self._without_vector or not nodes:
            return {}
        ids = [node.node_id for node in nodes]
        if isinstance(self._store, SimpleVectorStore):
            return {id: (self._store.data.embedding_dict.get(id), {}) for id in ids}
        return {node.node_id: (node.embedding, {}) for node in self._store.get_nodes(ids)}
