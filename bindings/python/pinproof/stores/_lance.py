"""Signing and reading the rows of a LanceDB table, blocking or asynchronous."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
from lancedb.table import AsyncTable, _sanitize_data

from pinproof._errors import PinproofError
from pinproof.stores._calls import call
from pinproof.stores._guard import BadRow, Guard
from pinproof.stores._wrapping import PIN, invalid_argument, require_distinct
from pinproof.stores._write import Write, writing


@dataclass(frozen=True)
class Lance:
    """`names` says where a row's parts are, as `Guard.sign` takes that."""

    table: Any
    guard: Guard
    names: dict[str, Any]

    @property
    def id_column(self) -> str:
        return str(self.names["id_column"])

    async def schema(self) -> pa.Schema:
        is_async = isinstance(self.table, AsyncTable)
        return await call(self.table.schema if is_async else lambda: self.table.schema)

    async def select(self, where: Any, columns: dict[str, str] | None = None) -> pa.Table:
        query = self.table.query() if isinstance(self.table, AsyncTable) else self.table.search()
        query = query if where is None else query.where(where)
        query = query if columns is None else query.select(columns)
        return await call(query.to_arrow, blob_mode="bytes")

    async def refresh(self) -> None:
        """A handle stays at the version that it last saw, while the seal moves on."""
        if self.guard.seal is not None and self.guard.seal._follows:
            await call(self.table.checkout_latest)

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[Write]:
        async with writing(self.guard, self.table.name, self.newest, **self.names) as write:
            await self.refresh()
            yield write

    async def newest(self, ids: Sequence[str]) -> pa.Table:
        """The rows that now have `ids`, which are text as in a seal."""
        await self.refresh()
        kind = (await self.schema()).field(self.id_column).type
        return await self.with_ids([_id_from_text(id, kind) for id in ids])

    async def announce_delete(self, write: Write, ids: Sequence[Any]) -> None:
        kind = (await self.schema()).field(self.id_column).type
        await write.delete(_id_to_text(id, kind) for id in ids)

    def among(self, ids: Sequence[Any]) -> str:
        """The condition for the rows with `ids`."""
        known = [literal(id) for id in ids if id is not None]
        return f"{quoted(self.id_column)} IN ({', '.join(known)})" if known else "false"

    async def with_ids(self, ids: Sequence[Any]) -> pa.Table:
        if all(id is None for id in ids):
            return (await self.schema()).empty_table()
        return await self.select(self.among(ids))

    async def deletable(self, write: Write, where: Any, but: Sequence[Any] = ()) -> list[Any]:
        """The ids of the sealed rows that match `where`, other than those in `but`."""
        rows = await self.select(where)
        spared = pa.array(but, rows[self.id_column].type)
        rows = rows.filter(pc.invert(pc.is_in(rows[self.id_column], spared)))
        return await write.deletable(rows, rows[self.id_column].to_pylist())

    async def require_new(self, rows: pa.Table) -> None:
        """A seal has one row for each id, so a second would put the first out of it."""
        ids = rows[self.id_column].to_pylist() if self.id_column in rows.column_names else []
        for id in (await self.with_ids(ids))[self.id_column].to_pylist():
            raise PinproofError("DUPLICATE_ID", f"the table has the id {id!r}; use merge_insert")

    async def converted(self, data: Any, on_bad_vectors: str, fill_value: float) -> pa.Table:
        """LanceDB's own conversion, so that its casts and embeddings come before signing."""
        await self.refresh()
        schema = await self.schema()
        options = (schema, schema.metadata, on_bad_vectors, fill_value)
        rows = await call(lambda: _sanitize_data(data, *options, allow_subschema=True).read_all())
        return rows.drop_columns(PIN) if PIN in rows.column_names else rows

    async def kept_by_merge(self, rows: pa.Table, on: Sequence[str]) -> pa.Table | None:
        """The stored row for each of `rows`, if a merge would keep any of their columns."""
        if set((await self.schema()).names) <= {PIN, *rows.column_names}:
            return None
        if list(on) != [self.id_column]:
            raise invalid_argument(
                f"rows that lack columns can be merged only on {self.id_column!r}"
            )
        stored = await self.vouched(await self.with_ids(rows[self.id_column].to_pylist()))
        return stored.take(pc.index_in(rows[self.id_column], stored[self.id_column]))

    async def vouched(self, stored: pa.Table) -> pa.Table:
        """`stored`, if it all verifies. New pins would otherwise sign what a writer had planted."""
        guard = replace(self.guard, allow_unpinned=False)
        findings = await call(guard.check, self.table.name, stored, **self.names) if stored else []
        for finding in findings:
            raise BadRow(finding)
        return stored

    async def signed(
        self, write: Write, rows: pa.Table, kept: pa.Table | None = None, overwrites: bool = False
    ) -> pa.Table:
        """`rows` with their pins. Their other columns will be as in `kept`, or else null."""
        schema, stored = await self.schema(), rows
        for at, field in enumerate(rows.schema):
            if _is_blob(schema.field(field.name)) and not pa.types.is_large_binary(field.type):
                stored = stored.set_column(at, field.name, _bytes_of(rows, field.name))
        for field in (field for field in schema if field.name not in rows.column_names):
            other = pa.nulls(len(rows), field.type) if kept is None else kept[field.name]
            stored = stored.append_column(field.name, other)
        if self.id_column in rows.column_names:
            require_distinct(rows[self.id_column].to_pylist())
        pins = await write.sign(stored, overwrites=overwrites)
        if PIN not in schema.names:
            await call(self.table.add_columns, pa.field(PIN, pa.string()))
        return rows.append_column(PIN, pa.array(pins, pa.string()))


def quoted(column: str) -> str:
    return "`" + column.replace("`", "``") + "`"


def _id_to_text(id: object, kind: pa.DataType) -> str:
    """As the program spells it."""
    if isinstance(id, bytes):
        return str(UUID(bytes=id)) if kind == pa.binary(16) else id.hex()
    return str(id)


def _id_from_text(text: str, kind: pa.DataType) -> object:
    """None if no row can have that id."""
    try:
        if kind in (pa.binary(), pa.large_binary(), pa.uuid()) or pa.types.is_fixed_size_binary(
            kind
        ):
            return bytes.fromhex(text.replace("-", ""))
        return int(text) if pa.types.is_integer(kind) else text
    except ValueError:
        return None


def literal(id: object) -> str:
    if isinstance(id, UUID):
        id = id.bytes
    if isinstance(id, bytes):
        return f"X'{id.hex()}'"
    return str(id) if isinstance(id, int) else "'" + str(id).replace("'", "''") + "'"


def has_blobs(fields: Iterable[pa.Field]) -> bool:
    """In either of Lance's two forms, at any depth."""
    return any(
        _is_blob(field)
        or b"lance-encoding:blob" in (field.metadata or {})
        or has_blobs(map(field.type.field, range(field.type.num_fields)))
        for field in fields
    )


def _is_blob(field: pa.Field) -> bool:
    return getattr(field.type, "extension_name", None) == "lance.blob.v2"


def _bytes_of(rows: pa.Table, name: str) -> Any:
    """The column of blobs `name`, as a verified read will have it."""
    column = rows[name].combine_chunks()
    parts = getattr(column, "storage", column)
    if parts.type.get_field_index("uri") >= 0 and parts.field("uri").null_count < len(parts):
        raise invalid_argument(
            f"a blob of {name!r} is given by its URI, and a pin is for its bytes"
        )
    return parts.flatten()[parts.type.get_field_index("data")]
