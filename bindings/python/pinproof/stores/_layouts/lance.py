"""The layout of a framework's LanceDB table."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from pinproof.stores._calls import call
from pinproof.stores._guard import Guard
from pinproof.stores._lance import Lance
from pinproof.stores._layouts.base import Add, Layout, Row, Stored
from pinproof.stores._wrapping import PIN, invalid_argument, prepared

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

    async def fetch(self, hits: Sequence[Row]) -> Stored:
        if source := hits[0].source:
            whole = source[0].take([hit.source[1] for hit in hits if hit.source])
        elif (table := await call(self._open)) is not None:
            whole = await Lance(table, self._guard, self.names).with_ids([hit.id for hit in hits])
        else:
            return Stored(self._name, [], [])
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
        return Stored(self._name, whole, rows, are_hits=source is not None)

    async def write(self, guard: Guard, rows: Sequence[Row], add: Add) -> None:
        """The frameworks would add a second row with an id, so only a first write is theirs."""
        vectors = [prepared(row.id, row.vector)[0] for row in rows]
        data = [
            {self._id: row.id, self._text: row.text, self._vector: vector, **row.extra}
            | {_METADATA: {**row.metadata, PIN: None}}
            for row, vector in zip(rows, vectors, strict=True)
        ]
        if (table := await call(self._open)) is None:
            whole = pa.table({name: [row[name] for row in data] for name in data[0]})
            floats = pa.array(vectors, pa.list_(pa.float32(), len(vectors[0])))
            whole = whole.set_column(whole.column_names.index(self._vector), self._vector, floats)
            await add(vectors, await call(guard.sign, self._name, whole, **self.names))
        else:
            await self._merge(Lance(table, guard, self.names), data)
        await self.confirm(guard, rows)

    async def _merge(self, lance: Lance, data: list[dict[str, Any]]) -> None:
        schema = await lance.schema()
        known = {field.name for field in schema.field(_METADATA).type}
        for row in data:
            given = {name for name, value in row[_METADATA].items() if value is not None}
            if unknown := given - known:
                raise invalid_argument(f"the table's metadata has no field {min(unknown)!r}")
        columns = pa.schema(field for field in schema if field.name != PIN)
        signed = await lance.signed(pa.Table.from_pylist(data, columns))
        merge = lance.table.merge_insert(self._id).when_matched_update_all()
        await call(merge.when_not_matched_insert_all().execute, signed)
