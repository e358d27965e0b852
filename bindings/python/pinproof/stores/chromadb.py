"""A Chroma collection that signs what is written and verifies what is read."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from chromadb import Collection, GetResult, QueryResult
from chromadb.api.models.AsyncCollection import AsyncCollection

from pinproof.stores._backends import CHROMA_PARTS, Chroma, as_signed, chroma_records
from pinproof.stores._calls import blocking, by_name, call
from pinproof.stores._guard import Guard
from pinproof.stores._read import Read
from pinproof.stores._records import Record
from pinproof.stores._wrapping import PIN, confirm, invalid_argument, prepared, prepared_fields

__all__ = ["AsyncPinnedCollection", "PinnedCollection"]

_PARTS = (*CHROMA_PARTS, "distances")


class _Wrapper:
    def __init__(self, collection: Collection | AsyncCollection, guard: Guard) -> None:
        self._collection, self._guard = collection, guard

    async def _add(
        self,
        ids: Any,
        embeddings: Any = None,
        metadatas: Any = None,
        documents: Any = None,
        images: Any = None,
        uris: Any = None,
    ) -> None:
        signed = await self._signed(
            (ids, embeddings, metadatas, documents, images, uris), merges=False
        )
        await call(self._collection.add, **signed)
        await self._confirm(signed["ids"])

    async def _upsert(
        self,
        ids: Any,
        embeddings: Any = None,
        metadatas: Any = None,
        documents: Any = None,
        images: Any = None,
        uris: Any = None,
    ) -> None:
        signed = await self._signed(
            (ids, embeddings, metadatas, documents, images, uris), merges=True
        )
        await call(self._collection.upsert, **signed)
        await self._confirm(signed["ids"])

    async def _query(
        self,
        *args: Any,
        include: Sequence[str] = ("metadatas", "documents", "distances"),
        **options: Any,
    ) -> QueryResult:
        options |= by_name(self._collection.query, args) | {"include": _with_required(include)}
        names, read = ["ids", *(name for name in _PARTS if name in include)], Read(self._guard)
        while True:
            found, each = await call(self._collection.query, **options), []
            for at in range(len(found["ids"])):
                hits = {name: found[name][at] for name in {*names, *CHROMA_PARTS}}
                each.append(await self._verified(hits, names, read))
            pairs = zip(found["ids"], each, strict=True)
            if not read.widens(*((len(ids), len(good["ids"])) for ids, good in pairs)):
                break
            options["n_results"] = read.size
        parts = {name: [good[name][: read.wanted] for good in each] for name in names}
        return _result(parts, include, _PARTS)

    async def _get(
        self, *args: Any, include: Sequence[str] = ("metadatas", "documents"), **options: Any
    ) -> GetResult:
        found = await call(self._collection.get, *args, include=_with_required(include), **options)
        kept = await self._verified(found, ["ids", *include], Read(self._guard))
        return _result(kept, include, CHROMA_PARTS)

    async def _signed(self, given: tuple[Any, ...], *, merges: bool) -> dict[str, Any]:
        # Chroma's own preparation is the only way to the embedding function that it would choose.
        ids, embeddings, metadatas, *others = given
        rows = await call(
            self._collection._validate_and_prepare_upsert_request,
            ids,
            embeddings,
            deepcopy(metadatas),
            *others,
        )
        backend = Chroma(self._collection)
        scaling, vectors, records = backend.scaling(), [], []
        for record in chroma_records(rows):
            sent, held = prepared(record.id, record.vector, scaling)
            fields = prepared_fields(record.id, record.fields, "chroma")
            vectors.append(sent)
            records.append(as_signed(self._guard, replace(record, vector=held, fields=fields)))
        whole = await backend.with_kept(self._guard, records) if merges else records
        pins = await call(self._guard.sign, self._collection.name, whole)
        pinned = [{**record.fields, PIN: pin} for record, pin in zip(records, pins, strict=True)]
        return {**rows, "embeddings": np.array(vectors, "f4"), "metadatas": pinned}

    async def _confirm(self, ids: list[str]) -> None:
        stored = await call(self._collection.get, ids, include=list(CHROMA_PARTS))
        confirm(self._guard, self._collection.name, ids, self._records(stored))

    def _records(self, hits: Any) -> list[Record]:
        return [as_signed(self._guard, record) for record in chroma_records(hits)]

    async def _verified(self, hits: Any, names: list[str], read: Read) -> dict[str, Any]:
        kept = await read.keep(self._collection.name, self._records(hits))

        def taken(part: Any) -> Any:
            return part[kept] if isinstance(part, np.ndarray) else [part[at] for at in kept]

        return {name: taken(hits[name]) for name in names}


class PinnedCollection(_Wrapper):
    """Wraps a `Collection`, whose documents are the texts. Each method is as the collection's."""

    add = blocking(_Wrapper._add)
    upsert = blocking(_Wrapper._upsert)
    query = blocking(_Wrapper._query)
    get = blocking(_Wrapper._get)


class AsyncPinnedCollection(_Wrapper):
    """Wraps an `AsyncCollection` in the same way."""

    add = _Wrapper._add
    upsert = _Wrapper._upsert
    query = _Wrapper._query
    get = _Wrapper._get


def _with_required(include: Sequence[str]) -> list[str]:
    if "data" in include:
        raise invalid_argument('include cannot have "data": no pin covers what a URI leads to')
    return sorted({*include, *CHROMA_PARTS})


def _result(parts: dict[str, Any], include: Sequence[str], others: Sequence[str]) -> Any:
    return {**dict.fromkeys([*others, "data"]), **parts, "included": list(include)}
