"""A Qdrant or Chroma collection's settings and rows, from its blocking or its async client."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinproof import _native
from pinproof.stores._calls import call, pause
from pinproof.stores._guard import Guard
from pinproof.stores._records import Record, Scaling, path
from pinproof.stores._wrapping import PIN, invalid_argument, lossy, require_vouched

# Where a verified LangChain document keeps its pin: beside its fields, and so out of any prompt.
VERIFIED_PIN = "_pinproof_pin"

# What the program calls a Chroma record's document and URI.
_DOCUMENT, _URI = "document", "chroma:uri"
CHROMA_PARTS = ("embeddings", "documents", "metadatas", "uris")
_PAGE = 256
# The seconds to wait before each further try of a read.
_CHROMA_WAITS = (0.01, 0.05, 0.25, 1)


def is_from(store: object, package: str) -> bool:
    """Tells a store's kind without importing a package that may not be installed."""
    return any(f"{base.__module__}.".startswith(f"{package}.") for base in type(store).__mro__)


def _is_text(id: str) -> bool:
    """Half of a surrogate pair would make the client refuse the whole request."""
    return id.encode(errors="replace").decode() == id


def point_id(id: object) -> int | str | None:
    """`id` as Qdrant returns it, or None if no point can have it."""
    text = _native.point_id(str(id))
    return int(text) if text and text.isdigit() else text


@dataclass(frozen=True)
class Qdrant:
    """`given` is the name that requests use, which may be an alias."""

    client: Any
    given: str
    vector_name: str

    async def name(self) -> str:
        """The collection's own name, to which pins are bound. An alias can move at any time."""
        aliases = (await call(self.client.get_aliases)).aliases
        return next(
            (one.collection_name for one in aliases if one.alias_name == self.given), self.given
        )

    async def params(self) -> Any:
        return (await call(self.client.get_collection, self.given)).config.params

    def storage(self, params: Any) -> tuple[Scaling, bool]:
        return self.storage_of(self._split(params.vectors)[0])

    def other_vectors(self, params: Any) -> list[str]:
        """The paths of the collection's vectors but the pinned one."""
        names = [*self._split(params.vectors)[1], *(params.sparse_vectors or {})]
        return [path(vector_column(name)) for name in names]

    def storage_of(self, params: Any) -> tuple[Scaling, bool]:
        """How vectors are scaled, and whether they are kept as float16."""
        datatype = params.datatype.value if params.datatype else "float32"
        if datatype not in ("float32", "float16"):
            raise lossy(f"the datatype {datatype} of {self.given!r}")
        opened = self.client.init_options
        is_local = opened.get("location") == ":memory:" or opened.get("path") is not None
        is_cosine = params.distance == "Cosine"
        if is_local and is_cosine:
            raise invalid_argument(
                "cannot verify: the client's local mode changes Cosine vectors by no stable rule;"
                " use a server, or Dot with vectors of unit length"
            )
        # Local mode ignores the datatype.
        return "qdrant-cosine" if is_cosine else None, datatype == "float16" and not is_local

    async def rows(self, ids: Sequence[str]) -> list[Record]:
        # One malformed id would make the server refuse the whole request.
        valid = [point for point in map(point_id, ids) if point is not None]
        if not valid:
            return []
        points = await call(self.client.retrieve, self.given, valid, with_vectors=True)
        return [self.record(point) for point in points]

    async def matching(self, condition: Any) -> list[Record]:
        points, offset = [], None
        while True:
            options = {"limit": _PAGE, "offset": offset, "with_vectors": True}
            page, offset = await call(self.client.scroll, self.given, condition, **options)
            points += page
            if offset is None:
                return [*map(self.record, points)]

    def record(self, point: Any) -> Record:
        """A point, whose text is still among its fields."""
        pinned, others = self._split(point.vector)
        others = {vector_column(name): _widened(vector) for name, vector in others.items()}
        return Record(point.id, pinned, None, point.payload or {}, others, "payload")

    def _split(self, vectors: Any) -> tuple[Any, dict[str, Any]]:
        """What `vectors` has for the pinned one, and for each of the others."""
        others = dict(vectors) if isinstance(vectors, dict) else {"": vectors}
        return others.pop(self.vector_name if self.vector_name in others else "", None), others


def vector_column(name: str) -> str:
    """What the program calls a Qdrant vector."""
    return f"vector:{name}" if name else "vector"


def _widened(vector: Any) -> Any:
    """The client may give a float32 as its shortest decimal."""
    if hasattr(vector, "indices"):
        return {"indices": vector.indices, "values": _widened(vector.values)}
    return np.asarray(vector, "f4").tolist()


@dataclass(frozen=True)
class Chroma:
    collection: Any

    @property
    def name(self) -> str:
        return str(self.collection.name)

    def scaling(self) -> Scaling:
        settings = self.collection.configuration_json
        spaces = [(settings.get(index) or {}).get("space") for index in ("hnsw", "spann")]
        return "chroma-cosine" if "cosine" in spaces else None

    async def rows(self, ids: Sequence[str]) -> list[Record]:
        if not (valid := [id for id in dict.fromkeys(ids) if id and _is_text(id)]):
            return []
        return await self.matching({"ids": valid})

    async def matching(self, condition: Mapping[str, Any]) -> list[Record]:
        """`condition` has arguments of the collection's `get`."""
        found = await chroma_read(self.collection.get, **condition, include=list(CHROMA_PARTS))
        return chroma_records(found)

    async def with_kept(self, guard: Guard, records: Sequence[Record]) -> list[Record]:
        """`records` as an upsert will leave them, since Chroma keeps what the new row lacks."""
        stored = {old.id: old for old in await self.rows([str(new.id) for new in records])}
        return [self._merged(guard, new, stored.get(str(new.id))) for new in records]

    def _merged(self, guard: Guard, new: Record, old: Record | None) -> Record:
        if old is None:
            return new
        settled = {PIN, *new.fields, *(name.removeprefix("metadata.") for name in guard.exclude)}
        kept = [path("metadata", name) for name in old.fields if name not in settled]
        others = {name: value for name, value in new.others.items() if value is not None}
        kept += [_URI] * (old.others.get(_URI) is not None and _URI not in others)
        if kept:
            require_vouched(guard, self.name, [as_signed(guard, old)], kept)
        return replace(new, fields={**old.fields, **new.fields}, others={**old.others, **others})


async def chroma_read(method: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Chroma fails a read of vectors if its index lacks one of the rows, as during a write."""
    for wait in _CHROMA_WAITS:
        try:
            return await call(method, *args, **options)
        except Exception as error:
            if "Error finding id" not in str(error):
                raise
        await pause(wait)
    return await call(method, *args, **options)


def chroma_records(rows: Mapping[str, Any]) -> list[Record]:
    nothing = [None] * len(rows["ids"])
    parts = (nothing if rows.get(name) is None else rows[name] for name in CHROMA_PARTS)
    return [
        Record(id, vector, text, fields or {}, {_URI: uri}, "metadata")
        for id, vector, text, fields, uri in zip(rows["ids"], *parts, strict=True)
    ]


def as_signed(guard: Guard, record: Record) -> Record:
    """With no text to sign, a Chroma record's document is one more of its parts."""
    if not guard.without_source:
        return record
    return replace(record, text=None, others={**record.others, _DOCUMENT: record.text})
