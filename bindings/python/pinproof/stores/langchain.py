"""A LangChain vector store that signs what it writes and verifies what it returns."""

import copy
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore, VectorStore

from pinproof._errors import PinproofError
from pinproof.stores._backends import VERIFIED_PIN, Chroma, Qdrant, is_from, point_id
from pinproof.stores._guard import Guard
from pinproof.stores._records import Cells, Record, Scaling, Store, as_stored, path, without_nulls
from pinproof.stores._wrapping import PIN, excluding, prepared_fields

__all__ = ["PinnedVectorStore"]

# langchain-qdrant adds these to the metadata that it returns.
_QDRANT_KEYS = ("_id", "_collection_name")


class _Prepared(Embeddings):  # type: ignore[misc]
    """Hands a store the vectors that were signed, where it would embed the texts again."""

    def __init__(self, vectors: Mapping[str, list[float]]) -> None:
        self._vectors = vectors

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return list(self._vectors[text])


class PinnedVectorStore(VectorStore):  # type: ignore[misc]
    """`store`, with every write signed and every read verified by `guard`.

    Vectors are read back from Qdrant, Chroma and `InMemoryVectorStore`. Reading any other store
    needs `without_vector=True`, which checks all but the vector. `scaling` and `is_half` say what
    such a store does to the vectors that it is given.

    The async methods and `as_retriever` are inherited, and lead to the methods here.
    """

    def __init__(
        self,
        store: VectorStore,
        guard: Guard,
        *,
        without_vector: bool = False,
        scaling: Scaling = None,
        is_half: bool = False,
    ) -> None:
        self._store, self._guard = store, guard
        self._without_vector, self._storage = without_vector, (scaling, is_half)
        self._is_qdrant = is_from(store, "langchain_qdrant.qdrant")
        self._is_chroma = is_from(store, "langchain_chroma")
        # Where the store keeps the metadata, and any keys of it that have columns of their own.
        self._root, self._own_columns = "metadata", []
        self._kind: Store | None = "chroma" if self._is_chroma else None
        if self._is_qdrant:
            self._root, self._kind = store.metadata_payload_key, "qdrant"
        elif is_from(store, "langchain_postgres.vectorstores"):
            self._root, self._kind = "cmetadata", "postgres"
        elif is_from(store, "langchain_postgres.v2"):
            inner = getattr(store, "_PGVectorStore__vs", store)
            self._root = inner.metadata_json_column or "langchain_metadata"
            self._own_columns = inner.metadata_columns
        # Any other path would lead to nothing.
        for name in (name for name in guard.cover if name.split(".")[0] != self._root):
            message = f"cover takes paths into the metadata, such as {self._root}.{name}"
            raise PinproofError("INVALID_ARGUMENT", message)

    @property
    def embeddings(self) -> Embeddings | None:
        return self._store.embeddings

    @classmethod
    def from_texts(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise PinproofError("INVALID_ARGUMENT", "make the store, wrap it, and call add_texts")

    def add_texts(self, texts: Iterable[str], *args: Any, **kwargs: Any) -> list[str]:
        # The base class uses up an iterator before it reads it, and then writes nothing.
        return list(super().add_texts(list(texts), *args, **kwargs))

    def add_documents(
        self, documents: list[Document], ids: Sequence[Any] | None = None, **kwargs: Any
    ) -> list[str]:
        given = [document.id for document in documents] if ids is None else ids
        if len(given) != len(documents):
            raise PinproofError("INVALID_ARGUMENT", "give one id for each document")
        if not documents:
            return []
        if self._guard.signer is None:
            raise PinproofError("INVALID_ARGUMENT", "writing needs a guard with a signer")
        new_ids = [self._new_id(id) for id in given]
        texts = [document.page_content for document in documents]
        metadatas = [self._to_store(*pair) for pair in zip(new_ids, documents, strict=True)]

        sent: dict[str, list[float]] = {}
        held: dict[str, list[float]] = {}
        writer = self._writer(_Prepared(sent))
        backend = self._backend()
        scaling, is_half = backend.storage() if backend else self._storage
        distinct = list(dict.fromkeys(texts))
        vectors = self._store.embeddings.embed_documents(distinct)
        for text, vector in zip(distinct, vectors, strict=True):
            sent[text], held[text] = as_stored(vector, scaling, is_half=is_half)

        records = [
            self._with(Record(id, held[text], None), text, metadata)
            for id, text, metadata in zip(new_ids, texts, metadatas, strict=True)
        ]
        if isinstance(backend, Chroma):
            records = backend.with_kept(self._guard, records)
        # The store itself computes a hybrid collection's sparse vectors.
        guard = excluding(self._guard, backend.other_vectors() if backend else [])
        pins = guard.sign(self._collection(), records, **self._names())
        pinned = [metadata | {PIN: pin} for metadata, pin in zip(metadatas, pins, strict=True)]
        return [str(id) for id in writer.add_texts(texts, pinned, ids=new_ids, **kwargs)]

    def delete(self, ids: list[str] | None = None, **kwargs: Any) -> Any:
        return self._store.delete(ids, **kwargs)

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        return self._verified(self._store.get_by_ids(ids))

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        return self._verified(self._store.similarity_search(query, k=k, **kwargs))

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, **kwargs: Any
    ) -> list[Document]:
        return self._verified(self._store.similarity_search_by_vector(embedding, k=k, **kwargs))

    def similarity_search_with_score(
        self, query: str, k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        hits = self._store.similarity_search_with_score(query, k=k, **kwargs)
        kept = self._kept([document for document, _ in hits])
        return [(document, hits[at][1]) for at, document in kept.items()]

    def max_marginal_relevance_search(self, *args: Any, **kwargs: Any) -> list[Document]:
        return self._verified(self._store.max_marginal_relevance_search(*args, **kwargs))

    def max_marginal_relevance_search_by_vector(self, *args: Any, **kwargs: Any) -> list[Document]:
        return self._verified(self._store.max_marginal_relevance_search_by_vector(*args, **kwargs))

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        relevance: Callable[[float], float] = self._store._select_relevance_score_fn()
        return relevance

    def _verified(self, documents: Sequence[Document]) -> list[Document]:
        return list(self._kept(documents).values())

    def _kept(self, documents: Sequence[Document]) -> dict[int, Document]:
        """Copies of the documents that verify, by position, with no pin in their metadata."""
        ids = [
            str(document.metadata["_id"]) if self._is_qdrant else document.id
            for document in documents
        ]
        stored = self._stored(ids)
        if not documents:
            return {}
        records = [
            self._with(stored.get(id, Record(id, None, None)), hit.page_content, hit.metadata)
            for id, hit in zip(ids, documents, strict=True)
        ]
        rows, names = (Cells.of(records), Cells.NAMES) if self._own_columns else (records, {})
        names = {**names, **self._names(), "without_vector": self._without_vector}
        kept = self._guard.keep(self._collection(), rows, **names)
        served = {at: documents[at].model_copy(update={"id": ids[at]}, deep=True) for at in kept}
        for document in served.values():
            vars(document)[VERIFIED_PIN] = document.metadata.pop(PIN)
            document.metadata = without_nulls(document.metadata)
        return served

    def _stored(self, ids: Sequence[str]) -> dict[str, Record]:
        """The rows as the store has them, for the parts that LangChain leaves out."""
        if backend := self._backend():
            return backend.rows(ids)
        if self._without_vector:
            return {}
        if isinstance(self._store, InMemoryVectorStore):
            rows = self._store.store
            return {id: Record(id, rows[id].get("vector"), None) for id in ids if id in rows}
        raise PinproofError(
            "INVALID_ARGUMENT",
            f"cannot read vectors from a {type(self._store).__name__}; "
            "pass without_vector=True to check everything else",
        )

    def _writer(self, prepared: Embeddings) -> VectorStore:
        """A view of the store that embeds with `prepared`.

        LangChain has no common way to add vectors. Swapping the embedder in the store itself would
        disturb other threads that use it.
        """
        embedder, writer = self._store.embeddings, copy.copy(self._store)
        for name, value in vars(self._store).items():
            if embedder is not None and value is embedder:
                setattr(writer, name, prepared)
        if writer.embeddings is not prepared:
            raise PinproofError(
                "INVALID_ARGUMENT",
                f"cannot sign for a {type(self._store).__name__} that does not hold an Embeddings "
                "object of its own; write through it directly, then run `vectorpin sign`",
            )
        return writer

    def _backend(self) -> Qdrant | Chroma | None:
        store = self._store
        if self._is_qdrant:
            return Qdrant(store.client, store.collection_name, store.vector_name)
        return Chroma(store._collection) if self._is_chroma else None

    def _collection(self) -> str | None:
        backend = self._backend()
        return backend.name if backend else getattr(self._store, "collection_name", None)

    def _new_id(self, id: object) -> int | str:
        if id is None or id == "":
            return str(uuid.uuid4())
        if not self._is_qdrant:
            return str(id)
        if (point := point_id(id)) is None:
            raise PinproofError("INVALID_ARGUMENT", f"Qdrant takes UUIDs and integers, not {id!r}")
        return point

    def _to_store(self, id: object, document: Document) -> dict[str, Any]:
        added = _QDRANT_KEYS if self._is_qdrant else ()
        metadata = {key: value for key, value in document.metadata.items() if key not in added}
        return prepared_fields(id, metadata, self._kind) if self._kind else copy.deepcopy(metadata)

    def _with(self, row: Record, text: str, metadata: Mapping[str, Any]) -> Record:
        """`row`, with this text and metadata where the store keeps them."""
        if self._is_chroma:
            return replace(row, text=text, fields=metadata, root="metadata")
        fields, metadata = dict(row.fields), dict(metadata)
        if self._is_qdrant:
            fields.pop(self._store.content_payload_key, None)
            # A hit has other values under these keys than the store may have.
            own = fields.get(self._root)
            metadata |= {
                key: own.get(key) if isinstance(own, dict) else None for key in _QDRANT_KEYS
            }
        fields |= {name: metadata.pop(name, None) for name in self._own_columns}
        return replace(row, text=text, fields=fields | {self._root: metadata}, root="payload")

    def _names(self) -> dict[str, Any]:
        container = {} if self._is_chroma else {"container": self._root}
        return {"pin_column": path(self._root, PIN), "is_of_framework": True, **container}
