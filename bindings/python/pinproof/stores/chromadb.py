"""A Chroma collection that signs what is written and verifies what is read."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from chromadb import Collection, GetResult, QueryResult

from pinproof.stores._backends import CHROMA_PARTS, Chroma, as_signed, chroma_records
from pinproof.stores._guard import Guard
from pinproof.stores._records import Record, Scaling
from pinproof.stores._wrapping import PIN, confirm, invalid_argument, prepared, prepared_fields

__all__ = ["PinnedCollection"]

_PARTS = (*CHROMA_PARTS, "distances")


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
        signed = self._signed((ids, embeddings, metadatas, documents, images, uris), merges=False)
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
        signed = self._signed((ids, embeddings, metadatas, documents, images, uris), merges=True)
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
            self._verified({name: found[name][at] for name in {*names, *CHROMA_PARTS}}, names)
            for at in range(len(found["ids"]))
        ]
        return _result({name: [hits[name] for hits in each] for name in names}, include, _PARTS)

    def get(
        self, *args: Any, include: Sequence[str] = ("metadatas", "documents"), **options: Any
    ) -> GetResult:
        found = self._collection.get(*args, include=_with_required(include), **options)
        return _result(self._verified(found, ["ids", *include]), include, CHROMA_PARTS)

    def _signed(self, given: tuple[Any, ...], *, merges: bool) -> dict[str, Any]:
        # Chroma's own preparation is the only way to the embedding function that it would choose.
        ids, embeddings, metadatas, *others = given
        rows = self._collection._validate_and_prepare_upsert_request(
            ids, embeddings, deepcopy(metadatas), *others
        )
        scaling, vectors, records = self._scaling(), [], []
        for record in chroma_records(rows):
            sent, held = prepared(record.id, record.vector, scaling)
            fields = prepared_fields(record.id, record.fields, "chroma")
            vectors.append(sent)
            records.append(as_signed(self._guard, replace(record, vector=held, fields=fields)))
        whole = Chroma(self._collection).with_kept(self._guard, records) if merges else records
        pins = self._guard.sign(self._collection.name, whole)
        pinned = [{**record.fields, PIN: pin} for record, pin in zip(records, pins, strict=True)]
        return {**rows, "embeddings": np.array(vectors, "f4"), "metadatas": pinned}

    def _scaling(self) -> Scaling:
        settings = self._collection.configuration_json
        spaces = [(settings.get(index) or {}).get("space") for index in ("hnsw", "spann")]
        return "chroma-cosine" if "cosine" in spaces else None

    def _confirm(self, ids: list[str]) -> None:
        stored = self._collection.get(ids, include=list(CHROMA_PARTS))
        confirm(self._guard, self._collection.name, ids, self._records(stored))

    def _records(self, hits: Any) -> list[Record]:
        return [as_signed(self._guard, record) for record in chroma_records(hits)]

    def _verified(self, hits: Any, names: list[str]) -> dict[str, Any]:
        kept = self._guard.keep(self._collection.name, self._records(hits))

        def taken(part: Any) -> Any:
            return part[kept] if isinstance(part, np.ndarray) else [part[at] for at in kept]

        return {name: taken(hits[name]) for name in names}


def _with_required(include: Sequence[str]) -> list[str]:
    if "data" in include:
        raise invalid_argument('include cannot have "data": no pin covers what a URI leads to')
    return sorted({*include, *CHROMA_PARTS})


def _result(parts: dict[str, Any], include: Sequence[str], others: Sequence[str]) -> Any:
    return {**dict.fromkeys([*others, "data"]), **parts, "included": list(include)}
