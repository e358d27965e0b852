"""A Chroma collection that signs what is written and verifies what is read."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from chromadb import Collection, GetResult, QueryResult

from pinproof.stores._guard import Guard, Record, Scaling
from pinproof.stores._wrapping import PIN, confirm, invalid_argument, prepared

__all__ = ["PinnedCollection"]

_NEEDED = ("embeddings", "documents", "metadatas")
_PARTS = (*_NEEDED, "uris", "distances")


class PinnedCollection:
    """Wraps a `Collection`, whose documents are the texts. Each method is as the collection's."""

    def __init__(self, collection: Collection, guard: Guard) -> None:
        self._collection, self._guard = collection, guard

    def add(
        self,
        ids: Any,
        embeddings: Any = None,
        metadatas: Any = None,
        documents: Any = None,
        images: Any = None,
        uris: Any = None,
    ) -> None:
        signed = self._signed(ids, embeddings, metadatas, documents, images, uris)
        self._collection.add(**signed)
        self._confirm(signed["ids"])

    def upsert(
        self,
        ids: Any,
        embeddings: Any = None,
        metadatas: Any = None,
        documents: Any = None,
        images: Any = None,
        uris: Any = None,
    ) -> None:
        signed = self._signed(ids, embeddings, metadatas, documents, images, uris)
        # Chroma merges metadata, so a covered key that was signed as absent has to be deleted.
        absent = dict.fromkeys(path.split(".")[0] for path in self._guard.cover)
        signed["metadatas"] = [absent | metadata for metadata in signed["metadatas"]]
        self._collection.upsert(**signed)
        self._confirm(signed["ids"])

    def query(
        self,
        *args: Any,
        include: Sequence[str] = ("metadatas", "documents", "distances"),
        **options: Any,
    ) -> QueryResult:
        found = self._collection.query(*args, include=_with_required(include), **options)
        names = ["ids", *(name for name in _PARTS if name in include)]
        each = [
            self._verified({name: found[name][at] for name in {*names, *_NEEDED}}, names)
            for at in range(len(found["ids"]))
        ]
        return _result({name: [hits[name] for hits in each] for name in names}, include, _PARTS)

    def get(
        self, *args: Any, include: Sequence[str] = ("metadatas", "documents"), **options: Any
    ) -> GetResult:
        found = self._collection.get(*args, include=_with_required(include), **options)
        return _result(self._verified(found, ["ids", *include]), include, (*_NEEDED, "uris"))

    def _signed(
        self, ids: Any, embeddings: Any, metadatas: Any, documents: Any, images: Any, uris: Any
    ) -> dict[str, Any]:
        # Chroma's own preparation is the only way to the embedding function that it would choose.
        rows = self._collection._validate_and_prepare_upsert_request(
            ids, embeddings, deepcopy(metadatas), documents, images, uris
        )
        scaling, nothing = self._scaling(), [None] * len(rows["ids"])
        parts = rows["embeddings"], rows["documents"] or nothing, rows["metadatas"] or nothing
        vectors, records = [], []
        for id, vector, text, metadata in zip(rows["ids"], *parts, strict=True):
            sent, held = prepared(id, vector, scaling)
            vectors.append(sent)
            records.append(Record(id, held, text, metadata or {}))
        pins = self._guard.sign(self._collection.name, records)
        pinned = [{**record.fields, PIN: pin} for record, pin in zip(records, pins, strict=True)]
        return {**rows, "embeddings": np.array(vectors, "f4"), "metadatas": pinned}

    def _scaling(self) -> Scaling:
        settings = self._collection.configuration_json
        spaces = [(settings.get(index) or {}).get("space") for index in ("hnsw", "spann")]
        return "chroma-cosine" if "cosine" in spaces else None

    def _confirm(self, ids: list[str]) -> None:
        stored = self._collection.get(ids, include=list(_NEEDED))
        confirm(self._guard, self._collection.name, ids, _records(stored))

    def _verified(self, hits: Any, names: list[str]) -> dict[str, Any]:
        kept = self._guard.keep(self._collection.name, _records(hits))

        def taken(part: Any) -> Any:
            return part[kept] if isinstance(part, np.ndarray) else [part[at] for at in kept]

        return {name: taken(hits[name]) for name in names}


def _with_required(include: Sequence[str]) -> list[str]:
    if "data" in include:
        raise invalid_argument('include cannot have "data": no pin covers what a URI leads to')
    return sorted({*include, *_NEEDED})


def _records(hits: Any) -> list[Record]:
    rows = zip(hits["ids"], *(hits[name] for name in _NEEDED), strict=True)
    return [Record(id, vector, text, metadata or {}) for id, vector, text, metadata in rows]


def _result(parts: dict[str, Any], include: Sequence[str], others: Sequence[str]) -> Any:
    return {**dict.fromkeys([*others, "data"]), **parts, "included": list(include)}
