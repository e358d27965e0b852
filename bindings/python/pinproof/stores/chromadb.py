"""A Chroma collection that signs what is written and verifies what is read."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from chromadb import Collection, GetResult, QueryResult
from chromadb.api.models.AsyncCollection import AsyncCollection

from pinproof.stores._backends import CHROMA_PARTS, Chroma, as_signed, chroma_read, chroma_records
from pinproof.stores._calls import blocking, by_name, call
from pinproof.stores._guard import Guard
from pinproof.stores._read import Read
from pinproof.stores._records import Record
from pinproof.stores._wrapping import PIN, confirm, invalid_argument, prepared, prepared_fields
from pinproof.stores._write import Write, writing

__all__ = ["AsyncPinnedCollection", "PinnedCollection"]

_PARTS = (*CHROMA_PARTS, "distances")
_FILTERS = ("where", "where_document")
_DEFAULT_LIMIT = 10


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
        await self._write((ids, embeddings, metadatas, documents, images, uris), merges=False)

    async def _upsert(
        self,
        ids: Any,
        embeddings: Any = None,
        metadatas: Any = None,
        documents: Any = None,
        images: Any = None,
        uris: Any = None,
    ) -> None:
        await self._write((ids, embeddings, metadatas, documents, images, uris), merges=True)

    async def _delete(self, *args: Any, **options: Any) -> Any:
        """Under a seal, a row that matches a filter and does not verify is reported, and stays."""
        collection = self._collection
        if self._guard.seal is None:
            return await call(collection.delete, *args, **options)
        options |= by_name(collection.delete, args)
        request = collection._validate_and_prepare_delete_request(
            **dict.fromkeys(("ids", *_FILTERS)) | options
        )
        async with self._writing() as write:
            ids = request["ids"]
            if any(request[name] for name in _FILTERS):
                found = self._as_signed(await Chroma(collection).matching(request))
                ids = await write.deletable(found, [record.id for record in found])
            await write.delete(ids)
            return await call(collection.delete, ids) if ids else {"deleted": 0}

    async def _query(
        self,
        *args: Any,
        include: Sequence[str] = ("metadatas", "documents", "distances"),
        **options: Any,
    ) -> QueryResult:
        options |= by_name(self._collection.query, args) | {"include": _with_required(include)}
        names = ["ids", *(name for name in _PARTS if name in include)]
        is_plain = all(options.get(name) is None for name in ("ids", *_FILTERS))
        limit = options.get("n_results", _DEFAULT_LIMIT) if is_plain else None
        read = await Read.begin(self._guard, limit=limit)
        while True:
            found = await chroma_read(self._collection.query, **options)
            answers = [
                {name: found[name][at] for name in {*names, *CHROMA_PARTS}}
                for at in range(len(found["ids"]))
            ]
            if (each := await self._verified(answers, names, read)) is None:
                continue
            await read.report_short(self._collection.name, min(map(len, found["ids"]), default=0))
            pairs = zip(found["ids"], each, strict=True)
            if not read.widens(*((len(ids), len(good["ids"])) for ids, good in pairs)):
                break
            options["n_results"] = read.size
        parts = {name: [good[name][: read.wanted] for good in each] for name in names}
        return _result(parts, include, _PARTS)

    async def _get(
        self, *args: Any, include: Sequence[str] = ("metadatas", "documents"), **options: Any
    ) -> GetResult:
        read = await Read.begin(self._guard)
        options["include"] = _with_required(include)
        while True:
            found = await chroma_read(self._collection.get, *args, **options)
            if each := await self._verified([found], ["ids", *include], read):
                return _result(each[0], include, CHROMA_PARTS)

    def _writing(self) -> AbstractAsyncContextManager[Write]:
        return writing(self._guard, self._collection.name, self._fetch)

    async def _write(self, given: tuple[Any, ...], *, merges: bool) -> None:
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
        async with self._writing() as write:
            # Chroma's `add` skips a row whose id is there.
            write.is_conditional = not merges
            whole = await backend.with_kept(self._guard, records) if merges else records
            pairs = zip(records, await write.sign(whole), strict=True)
            pinned = [{**record.fields, PIN: pin} for record, pin in pairs]
            signed = {**rows, "embeddings": np.array(vectors, "f4"), "metadatas": pinned}
            await call(self._collection.upsert if merges else self._collection.add, **signed)
            confirm(self._guard, backend.name, rows["ids"], await self._fetch(rows["ids"]))

    async def _fetch(self, ids: list[str]) -> list[Record]:
        return self._as_signed(await Chroma(self._collection).rows(ids))

    def _as_signed(self, records: Sequence[Record]) -> list[Record]:
        return [as_signed(self._guard, record) for record in records]

    async def _verified(
        self, answers: list[Any], names: list[str], read: Read
    ) -> list[dict[str, Any]] | None:
        """The parts `names` of each answer's good rows, or None if Chroma is to be asked again."""
        table = self._collection.name
        each = [await read.check(table, self._as_signed(chroma_records(hits))) for hits in answers]
        if read.doubts(finding for findings in each for finding in findings):
            return None
        return [
            _taken(hits, names, read.report(table, len(hits["ids"]), findings))
            for hits, findings in zip(answers, each, strict=True)
        ]


class PinnedCollection(_Wrapper):
    """Wraps a `Collection`, whose documents are the texts. Each method is as the collection's."""

    add = blocking(_Wrapper._add)
    upsert = blocking(_Wrapper._upsert)
    delete = blocking(_Wrapper._delete)
    query = blocking(_Wrapper._query)
    get = blocking(_Wrapper._get)


class AsyncPinnedCollection(_Wrapper):
    """Wraps an `AsyncCollection` in the same way."""

    add = _Wrapper._add
    upsert = _Wrapper._upsert
    delete = _Wrapper._delete
    query = _Wrapper._query
    get = _Wrapper._get


def _with_required(include: Sequence[str]) -> list[str]:
    if "data" in include:
        raise invalid_argument('include cannot have "data": no pin covers what a URI leads to')
    return sorted({*include, *CHROMA_PARTS})


def _taken(hits: Any, names: list[str], kept: list[int]) -> dict[str, Any]:
    def taken(part: Any) -> Any:
        return part[kept] if isinstance(part, np.ndarray) else [part[at] for at in kept]

    return {name: taken(hits[name]) for name in names}


def _result(parts: dict[str, Any], include: Sequence[str], others: Sequence[str]) -> Any:
    return {**dict.fromkeys([*others, "data"]), **parts, "included": list(include)}
