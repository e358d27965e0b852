"""Layouts of the stores that keep a row as a vector and a JSON object."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from pinproof.stores._backends import Chroma, Qdrant, as_signed, point_id, vector_column
from pinproof.stores._calls import call
from pinproof.stores._guard import Guard
from pinproof.stores._layouts.base import Add, Layout, Row, Stored
from pinproof.stores._records import Record, Scaling, path
from pinproof.stores._wrapping import PIN, excluding, invalid_argument, prepared
from pinproof.stores._write import Write

# How LlamaIndex makes a collection at the first write, unless it is told otherwise.
_DEFAULT_PARAMS = SimpleNamespace(distance="Cosine", datatype=None)


def _vectors(rows: Sequence[Row], scaling: Scaling, is_half: bool) -> tuple[list[Any], list[Any]]:
    """Those to send, and those that the store will then hold."""
    pairs = [prepared(row.id, row.vector, scaling, is_half=is_half) for row in rows]
    return [sent for sent, _ in pairs], [held for _, held in pairs]


def _object(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


class QdrantLayout(Layout):
    """LangChain names the `keys` of the text and the metadata. LlamaIndex has its node for both.

    `planned` is for a collection that is not there yet: its vector's settings, if there are any,
    and the names of its other vectors.
    """

    numbers = "qdrant"

    def __init__(
        self,
        framework: str,
        backend: Qdrant,
        keys: tuple[str, str] | None = None,
        planned: tuple[Any, Sequence[str]] = (None, ()),
    ) -> None:
        super().__init__(framework, keys and keys[1], text_column=keys and path(keys[0]))
        self._backend, self._keys, self._planned = backend, keys, planned
        self.is_text_in_node = keys is None

    def row_id(self, id: object) -> int | str:
        if (point := point_id(id)) is None:
            raise invalid_argument(f"Qdrant takes UUIDs and integers, not {id!r}")
        return point

    def sought(self, id: object) -> Row:
        return Row(point_id(id))

    async def fetch(self, hits: Sequence[Row]) -> Stored:
        return await self._stored(await self._backend.rows([hit.id for hit in hits]))

    async def matching(self, condition: Any) -> Stored:
        records = await self._backend.matching(condition) if await self._exists() else []
        return await self._stored(records)

    async def with_ids(self, ids: list[str]) -> Any:
        return await self._backend.rows(ids) if await self._exists() else None

    async def target(self) -> tuple[str | None, dict[str, Any]]:
        return await self._backend.name(), self.names

    async def _exists(self) -> bool:
        return bool(await call(self._backend.client.collection_exists, await self._backend.name()))

    async def _stored(self, records: list[Record]) -> Stored:
        return Stored(await self._backend.name(), records, [*map(self._row, records)])

    async def write(self, write: Write, rows: Sequence[Row], add: Add) -> None:
        backend, (dense, sparse) = self._backend, self._planned
        if await call(backend.client.collection_exists, write.collection):
            params = await backend.params()
            storage, others = backend.storage(params), backend.other_vectors(params)
        else:
            storage = backend.storage_of(dense or _DEFAULT_PARAMS)
            others = [path(vector_column(other)) for other in sparse]
        sent, held = _vectors(rows, *storage)
        records = [self._record(*pair) for pair in zip(rows, held, strict=True)]
        # The store itself computes a hybrid collection's sparse vectors.
        await add(sent, await write.sign(records, exclude=excluding(write.guard, others)))
        await self.confirm(write.guard, rows)

    def _record(self, row: Row, vector: Any) -> Record:
        parts = dict(zip(self._keys, (row.text, row.metadata), strict=True)) if self._keys else None
        return Record(row.id, vector, None, parts or row.metadata, root="payload")

    def _row(self, record: Record) -> Row:
        if self._keys is None:
            return Row(record.id, None, record.fields, record.vector)
        text, metadata = map(record.fields.get, self._keys)
        return Row(record.id, text, _object(metadata), record.vector, pin=record.fields.get(PIN))


class ChromaLayout(Layout):
    """LangChain's write keeps the stored keys that a row lacks."""

    numbers = "chroma"
    tears_rows = True

    def __init__(self, framework: str, collection: Any, guard: Guard) -> None:
        super().__init__(framework)
        self._backend, self._guard = Chroma(collection), guard

    async def fetch(self, hits: Sequence[Row]) -> Stored:
        return self._stored(await self._backend.rows([hit.id for hit in hits]))

    async def matching(self, condition: Any) -> Stored:
        return self._stored(await self._backend.matching(condition))

    async def target(self) -> tuple[str | None, dict[str, Any]]:
        return self._backend.name, self.names

    def _stored(self, records: list[Record]) -> Stored:
        rows = [Row(record.id, record.text, record.fields, record.vector) for record in records]
        return Stored(self._backend.name, [as_signed(self._guard, one) for one in records], rows)

    async def write(self, write: Write, rows: Sequence[Row], add: Add) -> None:
        guard = write.guard
        sent, held = _vectors(rows, self._backend.scaling(), is_half=False)
        records = [
            as_signed(guard, Record(row.id, vector, row.text, row.metadata, root="metadata"))
            for row, vector in zip(rows, held, strict=True)
        ]
        if self.framework == "langchain":
            records = await self._backend.with_kept(guard, records)
        await add(sent, await write.sign(records))
        await self.confirm(guard, rows)


class OtherLayout(Layout):
    """A store in memory, whose rows `look_up` gives, or one whose hits are all that can be had."""

    def __init__(
        self,
        framework: str,
        collection: str | None,
        storage: tuple[Scaling, bool],
        look_up: Callable[[str], Row | None] | None = None,
    ) -> None:
        super().__init__(framework, "metadata" if framework == "langchain" else None)
        self._collection, self._storage, self._look_up = collection, storage, look_up
        self.is_opaque = look_up is None

    async def fetch(self, hits: Sequence[Row]) -> Stored:
        rows = list(hits)
        if self._look_up is not None:
            found = map(self._look_up, dict.fromkeys(hit.id for hit in hits))
            rows = [row for row in found if row is not None]
        return Stored(self._collection, [*map(self._record, rows)], rows, are_hits=self.is_opaque)

    async def matching(self, condition: Any) -> Stored:
        """`condition` gives the ids."""
        return await self.fetch([*map(Row, condition())])

    async def target(self) -> tuple[str | None, dict[str, Any]]:
        return self._collection, self.names

    async def write(self, write: Write, rows: Sequence[Row], add: Add) -> None:
        sent, held = _vectors(rows, *self._storage)
        pairs = zip(rows, held, strict=True)
        records = [self._record(replace(row, vector=vector)) for row, vector in pairs]
        await add(sent, await write.sign(records))

    def _record(self, row: Row) -> Record:
        fields = {self.container: row.metadata} if self.container else row.metadata
        return Record(row.id, row.vector, row.text, fields, root="payload")
