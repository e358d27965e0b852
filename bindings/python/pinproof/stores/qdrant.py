"""A Qdrant client that signs the points it upserts and verifies those it returns."""

import json
from collections.abc import Sequence
from typing import Any

from qdrant_client import QdrantClient
from qdrant_client.http import models

from pinproof.stores._backends import Qdrant, point_id
from pinproof.stores._guard import Guard, Record, Scaling
from pinproof.stores._wrapping import PIN, confirm, invalid_argument, prepared, require_distinct

__all__ = ["PinnedQdrant"]


class PinnedQdrant:
    """Wraps a `QdrantClient`, for any of its collections. Each method is as the client's.

    `text_key` is the payload's key for the text, and `vector_name` the dense vector to pin.
    """

    def __init__(
        self, client: QdrantClient, guard: Guard, *, text_key: str = "text", vector_name: str = ""
    ) -> None:
        self._client, self._guard = client, guard
        self._text_key, self._vector_name = text_key, vector_name
        self._readable: set[str] = set()

    def upsert(
        self,
        collection_name: str,
        points: Sequence[models.PointStruct] | models.Batch,
        wait: bool = True,
        **options: Any,
    ) -> models.UpdateResult:
        """It waits whatever `wait` says, since the points are then read back."""
        scaling, is_half = self._settings(collection_name)
        ids, vectors, records = [], [], []
        for id, vector, payload in _parts(points):
            id = _as_returned(id)
            sent, held = prepared(id, self._pinned(vector), scaling, is_half=is_half)
            ids.append(id)
            vectors.append(vector | {self._vector_name: sent} if isinstance(vector, dict) else sent)
            records.append(self._record(id, held, payload))
        require_distinct(ids)
        pins = self._guard.sign(collection_name, records)
        signed = [
            models.PointStruct(
                id=record.id, vector=vector, payload={**record.fields, PIN: json.loads(pin)}
            )
            for record, vector, pin in zip(records, vectors, pins, strict=True)
        ]
        result = self._client.upsert(collection_name, signed, wait=True, **options)
        stored = self._client.retrieve(
            collection_name,
            ids,
            shard_key_selector=options.get("shard_key_selector"),
            **self._needed(False),
        )
        may_skip = options.get("update_mode") == "update_only"
        confirm(self._guard, collection_name, [] if may_skip else ids, self._records(stored))
        return result

    def query_points(
        self,
        collection_name: str,
        *args: Any,
        with_payload: Any = True,
        with_vectors: bool | Sequence[str] = False,
        **options: Any,
    ) -> models.QueryResponse:
        options |= self._reading(collection_name, with_vectors)
        points = self._client.query_points(collection_name, *args, **options).points
        kept = self._verified(collection_name, points, with_payload, with_vectors)
        return models.QueryResponse(points=kept)

    def scroll(
        self,
        collection_name: str,
        *args: Any,
        with_payload: Any = True,
        with_vectors: bool | Sequence[str] = False,
        **options: Any,
    ) -> tuple[list[models.Record], Any]:
        """A page can be empty and yet not the last: go on until the offset is `None`."""
        options |= self._reading(collection_name, with_vectors)
        points, offset = self._client.scroll(collection_name, *args, **options)
        return self._verified(collection_name, points, with_payload, with_vectors), offset

    def retrieve(
        self,
        collection_name: str,
        ids: Sequence[Any],
        with_payload: Any = True,
        with_vectors: bool | Sequence[str] = False,
        **options: Any,
    ) -> list[models.Record]:
        options |= self._reading(collection_name, with_vectors)
        points = self._client.retrieve(collection_name, ids, **options)
        return self._verified(collection_name, points, with_payload, with_vectors)

    def _settings(self, collection: str) -> tuple[Scaling, bool]:
        vectors = self._client.get_collection(collection).config.params.vectors
        named = vectors if isinstance(vectors, dict) else {"": vectors}
        params = named.get(self._vector_name)
        if params is None or params.multivector_config is not None:
            raise invalid_argument(
                f"vector_name must be a single dense vector among {sorted(named)}"
            )
        return Qdrant(self._client, collection, self._vector_name).storage_of(params)

    def _reading(self, collection: str, with_vectors: bool | Sequence[str]) -> dict[str, Any]:
        # Remembered, because a read needs the settings only to explain a refusal.
        if collection not in self._readable:
            self._settings(collection)
            self._readable.add(collection)
        return self._needed(with_vectors)

    def _needed(self, asked: bool | Sequence[str]) -> dict[str, Any]:
        if asked is True or not self._vector_name:
            return {"with_payload": True, "with_vectors": True}
        return {"with_payload": True, "with_vectors": sorted({self._vector_name, *(asked or ())})}

    def _pinned(self, vector: Any) -> Any:
        return (vector if isinstance(vector, dict) else {"": vector}).get(self._vector_name)

    def _record(self, id: object, vector: Any, payload: dict[str, Any] | None) -> Record:
        return Record(id, vector, (payload or {}).get(self._text_key), payload or {})

    def _records(self, points: Sequence[Any]) -> list[Record]:
        return [
            self._record(point.id, self._pinned(point.vector), point.payload) for point in points
        ]

    def _verified(
        self, collection: str, points: Sequence[Any], payload: Any, vectors: bool | Sequence[str]
    ) -> list[Any]:
        def as_asked(point: Any) -> Any:
            vector = point.vector if vectors else None
            if isinstance(vector, dict) and not isinstance(vectors, bool):
                vector = {name: value for name, value in vector.items() if name in vectors}
            changes = {"vector": vector, "payload": _selected(point.payload, payload)}
            return point.model_copy(update=changes)

        return [as_asked(points[at]) for at in self._guard.keep(collection, self._records(points))]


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
