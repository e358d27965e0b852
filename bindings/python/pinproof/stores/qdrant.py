"""A Qdrant client that signs the points it upserts and verifies those it returns."""

import json
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from qdrant_client import AsyncQdrantClient, QdrantClient
from qdrant_client.http import models

from pinproof.stores._backends import Qdrant, point_id
from pinproof.stores._calls import blocking, by_name, call
from pinproof.stores._guard import Guard
from pinproof.stores._read import Read
from pinproof.stores._records import Record, Scaling
from pinproof.stores._wrapping import (
    PIN,
    confirm,
    excluding,
    invalid_argument,
    prepared,
    prepared_fields,
    require_distinct,
    split_text,
)
from pinproof.stores._write import Write, writing

__all__ = ["AsyncPinnedQdrant", "PinnedQdrant"]

_DEFAULT_LIMIT = 10
# The arguments with which a search may rightly give fewer points than its limit.
_NARROWING = ("prefetch", "query_filter", "score_threshold", "shard_key_selector")


class _Wrapper:
    def __init__(
        self,
        client: QdrantClient | AsyncQdrantClient,
        guard: Guard,
        *,
        text_key: str | None = None,
        vector_name: str | None = None,
    ) -> None:
        """`text_key` is the payload's key for the text, and `vector_name` the vector to pin."""
        self._client, self._guard = client, guard
        self._text_key = guard.columns.get("text", "text") if text_key is None else text_key
        self._vector_name = guard.columns.get("vector", "") if vector_name is None else vector_name
        self._readable: set[str] = set()

    async def _upsert(
        self,
        collection_name: str,
        points: Sequence[models.PointStruct] | models.Batch,
        wait: bool = True,
        **options: Any,
    ) -> models.UpdateResult:
        """It waits whatever `wait` says, since the points are then read back."""
        backend, ids, sending, records = self._backend(collection_name), [], [], []
        params = await backend.params()
        scaling, is_half = self._storage(backend, params)
        for id, vector, payload in _parts(points):
            id = _as_returned(id)
            sent, held = prepared(id, self._pinned(vector), scaling, is_half=is_half)
            payload = prepared_fields(id, payload, "qdrant")
            ids.append(id)
            vector = vector | {self._vector_name: sent} if isinstance(vector, dict) else sent
            sending.append((id, vector, payload))
            records.append(self._with_text(Record(id, held, None, payload, root="payload")))
        require_distinct(ids)
        name, mode = await backend.name(), options.get("update_mode") or "upsert"
        async with self._writing(backend, name) as write:
            write.is_conditional = mode != "upsert" or options.get("update_filter") is not None
            # The server may compute or rescale a point's other vectors.
            exclude = excluding(self._guard, backend.other_vectors(params))
            pins = await write.sign(records, exclude=exclude)
            signed = [
                models.PointStruct(id=id, vector=vector, payload=payload | {PIN: json.loads(pin)})
                for (id, vector, payload), pin in zip(sending, pins, strict=True)
            ]
            result = await call(self._client.upsert, collection_name, signed, wait=True, **options)
            stored = await call(
                self._client.retrieve,
                collection_name,
                ids,
                shard_key_selector=options.get("shard_key_selector"),
                with_vectors=True,
            )
            expected = [] if mode == "update_only" else ids
            confirm(self._guard, name, expected, self._records(backend, stored))
            return result

    async def _delete(
        self, collection_name: str, points_selector: Any, wait: bool = True, **options: Any
    ) -> models.UpdateResult:
        """Under a seal it always waits, and a point that matches a filter and fails stays."""
        delete = partial(self._client.delete, collection_name, **options)
        if self._guard.seal is None:
            return await call(delete, points_selector, wait)
        shard_key = getattr(points_selector, "shard_key", None)
        if shard_key is not None or options.get("shard_key_selector") is not None:
            raise invalid_argument("a seal is of a whole collection, so delete with no shard key")
        backend, selector = self._backend(collection_name), _selector(points_selector)
        async with self._writing(backend, await backend.name()) as write:
            if isinstance(selector, models.Filter):
                found = [*map(self._with_text, await backend.matching(selector))]
                selector = await write.deletable(found, [record.id for record in found])
            await write.delete(selector)
            return await call(delete, models.PointIdsList(points=selector), True)

    async def _query_points(
        self,
        collection_name: str,
        *args: Any,
        with_payload: Any = True,
        with_vectors: bool | Sequence[str] = False,
        **options: Any,
    ) -> models.QueryResponse:
        query = self._client.query_points
        options |= by_name(query, (collection_name, *args)) | await self._reading(collection_name)
        # With an offset, a refilled page would overlap the next.
        refills, limit = not options.get("offset"), self._plain_limit(options)
        read = await Read.begin(self._guard, refills=refills, limit=limit)
        while True:
            points = (await call(query, **options)).points
            kept = await self._verified(collection_name, points, (with_payload, with_vectors), read)
            if not read.widens((len(points), len(kept))):
                return models.QueryResponse(points=kept[: read.wanted])
            options["limit"] = read.size

    async def _scroll(
        self,
        collection_name: str,
        *args: Any,
        with_payload: Any = True,
        with_vectors: bool | Sequence[str] = False,
        **options: Any,
    ) -> tuple[list[models.Record], Any]:
        """A page can be empty and yet not the last: go on until the offset is `None`."""
        options |= await self._reading(collection_name)
        read, asked = await Read.begin(self._guard), (with_payload, with_vectors)
        points, offset = await call(self._client.scroll, collection_name, *args, **options)
        return await self._verified(collection_name, points, asked, read), offset

    async def _retrieve(
        self,
        collection_name: str,
        ids: Sequence[Any],
        with_payload: Any = True,
        with_vectors: bool | Sequence[str] = False,
        **options: Any,
    ) -> list[models.Record]:
        options |= await self._reading(collection_name)
        read = await Read.begin(self._guard)
        points = await call(self._client.retrieve, collection_name, ids, **options)
        return await self._verified(collection_name, points, (with_payload, with_vectors), read)

    def _writing(self, backend: Qdrant, name: str) -> AbstractAsyncContextManager[Write]:
        async def fetch(ids: list[str]) -> list[Record]:
            return [*map(self._with_text, await backend.rows(ids))]

        return writing(self._guard, name, fetch)

    def _plain_limit(self, options: dict[str, Any]) -> int | None:
        """The limit, if this is a search among all the pinned vectors that nothing narrows."""
        is_plain = (
            isinstance(options.get("query"), list | np.ndarray)
            and (options.get("using") or "") == self._vector_name
            and all(options.get(name) is None for name in _NARROWING)
            and not options.get("offset")
            and not getattr(options.get("search_params"), "indexed_only", False)
        )
        return options.get("limit", _DEFAULT_LIMIT) if is_plain else None

    def _storage(self, backend: Qdrant, settings: Any) -> tuple[Scaling, bool]:
        vectors = settings.vectors
        named = vectors if isinstance(vectors, dict) else {"": vectors}
        params = named.get(self._vector_name)
        if params is None or params.multivector_config is not None:
            raise invalid_argument(
                f"vector_name must be a single dense vector among {sorted(named)}"
            )
        return backend.storage_of(params)

    async def _reading(self, collection: str) -> dict[str, Any]:
        # Remembered, because a read needs the settings only to explain a refusal.
        if collection not in self._readable:
            backend = self._backend(collection)
            self._storage(backend, await backend.params())
            self._readable.add(collection)
        return {"with_payload": True, "with_vectors": True}

    def _backend(self, collection: str) -> Qdrant:
        return Qdrant(self._client, collection, self._vector_name)

    def _pinned(self, vector: Any) -> Any:
        return (vector if isinstance(vector, dict) else {"": vector}).get(self._vector_name)

    def _with_text(self, record: Record) -> Record:
        text, fields = split_text(self._guard, record.fields, self._text_key)
        return replace(record, text=text, fields=fields)

    def _records(self, backend: Qdrant, points: Sequence[Any]) -> list[Record]:
        return [self._with_text(backend.record(point)) for point in points]

    async def _verified(
        self,
        collection: str,
        points: Sequence[Any],
        asked: tuple[Any, Any],
        read: Read,
    ) -> list[Any]:
        payload, vectors = asked

        def as_asked(point: Any) -> Any:
            vector = point.vector if vectors else None
            if isinstance(vector, dict) and not isinstance(vectors, bool):
                vector = {name: value for name, value in vector.items() if name in vectors}
            changes = {"vector": vector, "payload": _selected(point.payload, payload)}
            return point.model_copy(update=changes)

        backend = self._backend(collection)
        name = await backend.name()
        kept = await read.keep(name, self._records(backend, points))
        await read.report_short(name, len(points))
        return [as_asked(points[at]) for at in kept]


class PinnedQdrant(_Wrapper):
    """Wraps a `QdrantClient`, for any of its collections. Each method is as the client's."""

    upsert = blocking(_Wrapper._upsert)
    delete = blocking(_Wrapper._delete)
    query_points = blocking(_Wrapper._query_points)
    scroll = blocking(_Wrapper._scroll)
    retrieve = blocking(_Wrapper._retrieve)


class AsyncPinnedQdrant(_Wrapper):
    """Wraps an `AsyncQdrantClient` in the same way."""

    upsert = _Wrapper._upsert
    delete = _Wrapper._delete
    query_points = _Wrapper._query_points
    scroll = _Wrapper._scroll
    retrieve = _Wrapper._retrieve


def _parts(points: Any) -> list[tuple[Any, Any, Any]]:
    if not isinstance(points, models.Batch):
        points = list(points)
        if not all(isinstance(point, models.PointStruct) for point in points):
            raise invalid_argument("points are a models.Batch, or each a models.PointStruct")
        return [(point.id, point.vector, point.payload) for point in points]
    vectors = points.vectors
    if isinstance(vectors, dict):
        rows = zip(*vectors.values(), strict=True)
        vectors = [dict(zip(points.vectors, row, strict=True)) for row in rows]
    return list(zip(points.ids, vectors, points.payloads or [None] * len(vectors), strict=True))


def _as_returned(id: object) -> int | str:
    point = point_id(id)
    if point is None:
        raise invalid_argument(f"the id {id!r} is neither an unsigned integer nor a UUID")
    return point


def _selector(given: Any) -> Any:
    """A filter, or a list of ids."""
    if isinstance(given, models.Filter | models.FilterSelector):
        return getattr(given, "filter", given)
    if isinstance(given, list | models.PointIdsList):
        return [*map(_as_returned, getattr(given, "points", given))]
    raise invalid_argument("under a seal, delete by a list of ids or by a models.Filter")


def _selected(payload: dict[str, Any], selector: Any) -> Any:
    if isinstance(selector, bool) or selector is None:
        return payload if selector else None
    is_wanted = not isinstance(selector, models.PayloadSelectorExclude)
    paths = getattr(selector, "include", selector) if is_wanted else selector.exclude
    if any(mark in path for path in paths for mark in '["'):
        raise invalid_argument(
            "with_payload takes keys and dotted paths, without brackets or quotes"
        )
    return _pruned(payload, [path.split(".") for path in paths], is_wanted)


def _pruned(value: dict[str, Any], paths: list[list[str]], is_wanted: bool) -> dict[str, Any]:
    kept = {}
    for key, member in value.items():
        rests = [path[1:] for path in paths if path[0] == key]
        if rests and all(rests) and isinstance(member, dict):
            kept[key] = _pruned(member, rests, is_wanted)
        elif ([] in rests) == is_wanted:
            kept[key] = member
    return kept
