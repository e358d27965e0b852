"""The layout of a framework's LanceDB table."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from pinproof.stores._calls import call
from pinproof.stores._guard import Guard
from pinproof.stores._lance import Lance
from pinproof.stores._layouts.base import Add, Layout, Remove, Row, Stored
from pinproof.stores._wrapping import PIN, invalid_argument, prepared
from pinproof.stores._write import Write

_METADATA = "metadata"


class LanceLayout(Layout):
    """`open_table` gives the table, or None before the first write."""

    def __init__(
        self,
        framework: str,
        guard: Guard,
        name: str,
        open_table: Callable[[], Any],
        columns: tuple[str, str, str],
    ) -> None:
        self._id, self._text, self._vector = columns
        names = {"id_column": self._id, "text_column": self._text, "vector_column": self._vector}
        super().__init__(framework, _METADATA, **names)
        self._guard, self._name, self._open = guard, name, open_table
        self.is_text_in_node = framework == "llamaindex"

    @property
    def names(self) -> dict[str, Any]:
        names = super().names
        return names | {"layout": names["layout"] | {"is_struct": True}}

    async def target(self) -> tuple[str | None, dict[str, Any]]:
        return self._name, self.names

    async def refresh(self) -> None:
        if self._guard.seal is not None and (lance := await self._lance()):
            await lance.refresh()

    async def with_ids(self, ids: list[str]) -> Any:
        return await lance.newest(ids) if (lance := await self._lance()) else None

    async def remove(self, ids: list[Any], remove: Remove) -> Any:
        """LlamaIndex would put the ids in its condition unescaped."""
        if lance := await self._lance():
            await call(lance.table.delete, lance.among(ids))

    async def matching(self, condition: Any) -> Stored:
        lance = await self._lance()
        return self._stored(await lance.select(condition)) if lance else Stored(self._name, [], [])

    async def fetch(self, hits: Sequence[Row]) -> Stored:
        if source := hits[0].source:
            whole = source[0].take([hit.source[1] for hit in hits if hit.source])
            return self._stored(whole, are_hits=True)
        if lance := await self._lance():
            return self._stored(await lance.with_ids([hit.id for hit in hits]))
        return Stored(self._name, [], [])

    async def _lance(self) -> Lance | None:
        table = await call(self._open)
        return None if table is None else Lance(table, self._guard, self.names)

    def _stored(self, whole: pa.Table, *, are_hits: bool = False) -> Stored:
        # LangChain serves no vector, and they are slow to convert.
        served = whole if self.is_text_in_node else whole.drop_columns(self._vector)
        rows = [
            Row(
                row[self._id],
                row.get(self._text),
                row.get(_METADATA) or {},
                row.get(self._vector),
                pin=row.get(PIN),
            )
            for row in served.to_pylist()
        ]
        return Stored(self._name, whole, rows, are_hits=are_hits)

    async def write(self, write: Write, rows: Sequence[Row], add: Add) -> None:
        """The frameworks would add a second row with an id, so only a first write is theirs."""
        vectors = [prepared(row.id, row.vector)[0] for row in rows]
        data = [
            {self._id: row.id, self._text: row.text, self._vector: vector, **row.extra}
            | {_METADATA: {**row.metadata, PIN: None}}
            for row, vector in zip(rows, vectors, strict=True)
        ]
        if (lance := await self._lance()) is None:
            whole = pa.table({name: [row[name] for row in data] for name in data[0]})
            floats = pa.array(vectors, pa.list_(pa.float32(), len(vectors[0])))
            whole = whole.set_column(whole.column_names.index(self._vector), self._vector, floats)
            await add(vectors, await write.sign(whole))
        else:
            await self._merge(write, lance, data)
        await self.confirm(write.guard, rows)

    async def _merge(self, write: Write, lance: Lance, data: list[dict[str, Any]]) -> None:
        schema = await lance.schema()
        known = {field.name for field in schema.field(_METADATA).type}
        for row in data:
            given = {name for name, value in row[_METADATA].items() if value is not None}
            if unknown := given - known:
                raise invalid_argument(f"the table's metadata has no field {min(unknown)!r}")
        columns = pa.schema(field for field in schema if field.name != PIN)
        signed = await lance.signed(write, pa.Table.from_pylist(data, columns))
        merge = lance.table.merge_insert(self._id).when_matched_update_all()
        await call(merge.when_not_matched_insert_all().execute, signed)
