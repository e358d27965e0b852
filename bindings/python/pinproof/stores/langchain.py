"""A LangChain vector store that signs what it writes and verifies what it returns."""

import copy
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore

from pinproof.stores._backends import VERIFIED_PIN
from pinproof.stores._calls import blocking, by_name, call, is_blocking
from pinproof.stores._guard import Guard
from pinproof.stores._layouts.base import Caught, Layout, Reader, Row
from pinproof.stores._layouts.langchain import (
    catching,
    clears,
    delete_condition,
    layout_of,
    plain_limit,
)
from pinproof.stores._layouts.records import QdrantLayout
from pinproof.stores._records import Scaling, without_nulls
from pinproof.stores._wrapping import PIN, invalid_argument, prepared_fields, require_distinct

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


def _method(target: Any, name: str) -> Callable[..., Any]:
    """The form of a method that suits the call in progress, and that `target` can serve."""
    # PGVector has both forms, but refuses those of the mode that it was not made for.
    blocks = is_blocking() or getattr(target, "async_mode", True) is False
    method: Callable[..., Any] = getattr(target, name if blocks else f"a{name}")
    return method


class PinnedVectorStore(VectorStore):  # type: ignore[misc]
    """`store`, with every write signed and every read verified by `guard`.

    `store` gives only ids and scores. Documents are built from the stored rows that verify. For a
    store whose rows this cannot fetch, `without_vector=True` checks its hits instead, and `scaling`
    and `is_half` say what it does to the vectors that it is given.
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

    @property
    def embeddings(self) -> Embeddings | None:
        return self._store.embeddings

    @classmethod
    def from_texts(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise invalid_argument("make the store, wrap it, and call add_texts")

    async def aadd_texts(
        self,
        texts: Iterable[str],
        metadatas: Sequence[dict[str, Any]] | None = None,
        **kwargs: Any,
    ) -> list[str]:
        texts = list(texts)
        if metadatas and len(metadatas) != len(texts):
            raise invalid_argument("give one dict of metadata for each text")
        pairs = zip(texts, metadatas or [{}] * len(texts), strict=True)
        return await self.aadd_documents(
            [Document(text, metadata=own) for text, own in pairs], **kwargs
        )

    async def aadd_documents(
        self, documents: list[Document], ids: Sequence[Any] | None = None, **kwargs: Any
    ) -> list[str]:
        given = [document.id for document in documents] if ids is None else ids
        if len(given) != len(documents):
            raise invalid_argument("give one id for each document")
        if not documents:
            return []
        if self._guard.signer is None:
            raise invalid_argument("writing needs a guard with a signer")
        layout, texts = self._layout(), [document.page_content for document in documents]
        new_ids = [layout.row_id(uuid.uuid4() if id in (None, "") else id) for id in given]
        require_distinct(new_ids)
        metadatas = [_to_store(layout, *pair) for pair in zip(new_ids, documents, strict=True)]
        distinct = list(dict.fromkeys(texts))
        embedded = await call(_method(self._store.embeddings, "embed_documents"), distinct)
        vectors = dict(zip(distinct, embedded, strict=True))

        async def add(sent: Sequence[list[float]], pins: Sequence[str]) -> None:
            pinned = [own | {PIN: pin} for own, pin in zip(metadatas, pins, strict=True)]
            if layout.numbers == "postgres":
                write = _method(self._store, "add_embeddings")
                await call(write, texts, list(sent), pinned, new_ids, **kwargs)
            else:
                writer = self._writer(_Prepared(dict(zip(texts, sent, strict=True))))
                await call(_method(writer, "add_texts"), texts, pinned, ids=new_ids, **kwargs)

        rows = zip(new_ids, texts, metadatas, map(vectors.get, texts), strict=True)
        async with layout.writing(self._guard) as write:
            await layout.write(write, [Row(*parts) for parts in rows], add)
        return [str(id) for id in new_ids]

    async def adelete(self, ids: list[str] | None = None, **kwargs: Any) -> Any:
        """Under a seal, a row that matches a filter and does not verify is reported, and stays."""
        delete = partial(call, _method(self._store, "delete"))
        if self._guard.seal is None:
            return await delete(ids, **kwargs)
        if isinstance(ids, str):
            raise invalid_argument("delete takes a list of ids")
        options = {name: value for name, value in kwargs.items() if value}
        if clears(self._store, ids, options):
            async with self._layout().writing(self._guard) as write:
                await write.clear()
                return await delete(ids, **options)
        condition = delete_condition(self._store, ids, options)
        remove = partial(delete, **options) if condition is None else delete
        return await self._layout().delete(self._guard, ids, condition, remove)

    async def aget_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        reader = self._reader()
        if reader.layout.is_opaque:
            found = await call(_method(self._store, "get_by_ids"), ids)
            hits = [_hit(document) for document in found]
        else:
            hits = [*map(reader.layout.sought, ids)]
        return [self._document(reader.layout, row) for row in await reader.by_id(hits)]

    async def asimilarity_search(self, *args: Any, **kwargs: Any) -> list[Document]:
        return await self._documents("similarity_search", args, kwargs)

    async def asimilarity_search_by_vector(self, *args: Any, **kwargs: Any) -> list[Document]:
        return await self._documents("similarity_search_by_vector", args, kwargs)

    async def asimilarity_search_with_score(
        self, *args: Any, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        return await self._search("similarity_search_with_score", args, kwargs)

    async def amax_marginal_relevance_search(self, *args: Any, **kwargs: Any) -> list[Document]:
        return await self._documents("max_marginal_relevance_search", args, kwargs)

    async def amax_marginal_relevance_search_by_vector(
        self, *args: Any, **kwargs: Any
    ) -> list[Document]:
        return await self._documents("max_marginal_relevance_search_by_vector", args, kwargs)

    add_texts = blocking(aadd_texts)
    add_documents = blocking(aadd_documents)
    delete = blocking(adelete)
    get_by_ids = blocking(aget_by_ids)
    similarity_search = blocking(asimilarity_search)
    similarity_search_by_vector = blocking(asimilarity_search_by_vector)
    similarity_search_with_score = blocking(asimilarity_search_with_score)
    max_marginal_relevance_search = blocking(amax_marginal_relevance_search)
    max_marginal_relevance_search_by_vector = blocking(amax_marginal_relevance_search_by_vector)

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        relevance: Callable[[float], float] = self._store._select_relevance_score_fn()
        return relevance

    async def _documents(self, *search: Any) -> list[Document]:
        return [document for document, _ in await self._search(*search)]

    async def _search(
        self, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> list[tuple[Document, Any]]:
        reader, caught = self._reader(), Caught()
        store = catching(self._store, caught)
        options = {**by_name(getattr(store, name), args), **kwargs}

        async def find(k: int | None) -> list[tuple[Row, Any]]:
            hits = await call(_method(store, name), **options | ({"k": k} if k else {}))
            pairs = (hit if isinstance(hit, tuple) else (hit, None) for hit in hits)
            return [(caught.hit(one.metadata) or _hit(one), score) for one, score in pairs]

        limit = None if self._guard.seal is None else plain_limit(self._store, name, options)
        served = await reader.search(find, limit=limit)
        return [(self._document(reader.layout, row), score) for row, score in served]

    def _layout(self) -> Layout:
        return layout_of(self._store, self._guard, self._storage)

    def _reader(self) -> Reader:
        return Reader.of(self._store, self._layout(), self._guard, self._without_vector)

    def _document(self, layout: Layout, row: Row) -> Document:
        metadata = without_nulls(dict(row.metadata))
        pin = metadata.pop(PIN, None)
        if isinstance(layout, QdrantLayout):
            metadata |= dict(zip(_QDRANT_KEYS, (row.id, self._store.collection_name), strict=True))
        text = row.text if isinstance(row.text, str) else ""
        document = Document(text, id=str(row.id), metadata=metadata)
        vars(document)[VERIFIED_PIN] = row.pin or pin
        return document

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
            raise invalid_argument(
                f"cannot sign for a {type(self._store).__name__} that does not hold an Embeddings "
                "object of its own; write through it directly, then run `vectorpin sign`"
            )
        return writer


def _hit(document: Document) -> Row:
    return Row(document.id, document.page_content, document.metadata)


def _to_store(layout: Layout, id: object, document: Document) -> dict[str, Any]:
    added = (PIN, *_QDRANT_KEYS) if isinstance(layout, QdrantLayout) else (PIN,)
    metadata = {key: value for key, value in document.metadata.items() if key not in added}
    return (
        prepared_fields(id, metadata, layout.numbers) if layout.numbers else copy.deepcopy(metadata)
    )
