"""A LanceDB table that signs what is written and verifies what is found."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Self

import pyarrow as pa
from lancedb.table import AsyncTable, Table

from pinproof.stores._calls import blocking, call, finish
from pinproof.stores._guard import Guard
from pinproof.stores._lance import Lance, quoted
from pinproof.stores._lance_query import AsyncPinnedQuery, PinnedQuery
from pinproof.stores._wrapping import PIN, invalid_argument
from pinproof.stores._write import Write

__all__ = ["AsyncPinnedQuery", "AsyncPinnedTable", "PinnedQuery", "PinnedTable"]


class _Merge:
    """LanceDB's builder of a merge, whose rows are signed."""

    def __init__(self, table: Lance, on: str | Iterable[str]) -> None:
        self._table, self._on = table, [on] if isinstance(on, str) else list(on)
        self._builder, self._updates = table.table.merge_insert(self._on), False
        self._updates_all = self._inserts = self._deletes = False
        self._delete_condition: Any = None

    def when_matched_update_all(self, **options: Any) -> Self:
        self._builder, self._updates = self._builder.when_matched_update_all(**options), True
        self._updates_all = options.get("where") is None
        return self

    def when_not_matched_insert_all(self) -> Self:
        self._builder, self._inserts = self._builder.when_not_matched_insert_all(), True
        return self

    def when_not_matched_by_source_delete(self, condition: Any = None) -> Self:
        self._builder = self._builder.when_not_matched_by_source_delete(condition)
        self._deletes, self._delete_condition = True, condition
        return self

    def use_index(self, use_index: bool) -> Self:
        self._builder = self._builder.use_index(use_index)
        return self

    async def _execute(
        self, new_data: Any, on_bad_vectors: str = "error", fill_value: float = 0.0, **options: Any
    ) -> Any:
        lance, is_sealed = self._table, self._table.guard.seal is not None
        if is_sealed and self._on != [lance.id_column]:
            raise invalid_argument(
                f"under a seal, merge on {lance.id_column!r}: another key could change a row's id"
            )
        rows = await lance.converted(new_data, on_bad_vectors, fill_value)
        async with lance.writing() as write:
            write.is_conditional = not (self._updates_all and self._inserts)
            kept = await lance.kept_by_merge(rows, self._on) if self._updates else None
            doomed = []
            if is_sealed and self._deletes:
                given = rows[lance.id_column].to_pylist()
                doomed = await lance.deletable(write, self._delete_condition, but=given)
                self._builder = self._builder.when_not_matched_by_source_delete(lance.among(doomed))
            signed = await lance.signed(write, rows, kept)
            await lance.announce_delete(write, doomed)
            return await call(self._builder.execute, signed, **options)


class PinnedMerge(_Merge):
    execute = blocking(_Merge._execute)


class AsyncPinnedMerge(_Merge):
    execute = _Merge._execute


class _Wrapper:
    def __init__(
        self,
        table: Table | AsyncTable,
        guard: Guard,
        *,
        id_column: str | None = None,
        text_column: str | None = None,
        vector_column: str | None = None,
    ) -> None:
        if isinstance(table, AsyncTable) != isinstance(self, AsyncPinnedTable):
            raise invalid_argument("PinnedTable is for a Table, AsyncPinnedTable for an AsyncTable")
        names = {
            "id_column": id_column or guard.columns.get("id", "id"),
            "text_column": text_column or guard.columns.get("text", "text"),
            "vector_column": vector_column or guard.columns.get("vector", "vector"),
        }
        self._table, self._lance = table, Lance(table, guard, names)

    async def _add(
        self,
        data: Any,
        mode: str = "append",
        on_bad_vectors: str = "error",
        fill_value: float = 0.0,
        **options: Any,
    ) -> Any:
        """A table with no column for pins gets one."""
        lance, overwrites = self._lance, mode == "overwrite"
        rows = await lance.converted(data, on_bad_vectors, fill_value)
        async with lance.writing() as write:
            if lance.guard.seal is not None and not overwrites:
                await lance.require_new(rows)
            signed = await lance.signed(write, rows, overwrites=overwrites)
            return await call(self._table.add, signed, mode=mode, **options)

    async def _delete(self, where: Any) -> Any:
        """Under a seal, a row that matches and does not verify is reported, and stays."""
        if self._lance.guard.seal is None:
            return await call(self._table.delete, where)
        if where is None or (isinstance(where, str) and not where.strip()):
            raise invalid_argument("delete needs a condition")
        async with self._lance.writing() as write:
            ids = await self._lance.deletable(write, where)
            await self._lance.announce_delete(write, ids)
            return await call(self._table.delete, self._lance.among(ids))

    async def _update(
        self, where: Any, values: Mapping[str, Any] | None, sql: Mapping[str, str] | None
    ) -> Any:
        async with self._lance.writing() as write:
            rows = await self._updated(write, where, values or {}, sql or {})
            merge = self._table.merge_insert(self._lance.id_column).when_matched_update_all()
            return await call(merge.execute, rows)

    async def _updated(
        self, write: Write, where: Any, values: Mapping[str, Any], sql: Mapping[str, str]
    ) -> pa.Table:
        """Signs the rows anew. One read gives the old values and the new, so both are verified."""
        lance = self._lance
        schema = await lance.schema()
        for name in (*values, *sql):
            if name in (PIN, lance.id_column) or name not in schema.names:
                raise invalid_argument(f"update cannot set {name!r}")
        computed = {name: f"_pinproof_{at}" for at, name in enumerate(sql)}
        columns = {name: quoted(name) for name in schema.names}
        columns |= {computed[name]: expression for name, expression in sql.items()}
        found = await lance.select(where, columns if sql else None)
        stored = await lance.vouched(found.select(schema.names))
        # Another writer may be changing an excluded column, so that is not written back.
        untouched = {PIN, *lance.guard.exclude} - {*values, *sql}
        rows = stored.select([name for name in schema.names if name not in untouched])
        for name in (*values, *sql):
            new = found[computed[name]] if name in sql else pa.array([values[name]] * len(rows))
            at = rows.schema.get_field_index(name)
            rows = rows.set_column(at, rows.field(at), new.cast(rows.field(at).type))
        return await lance.signed(write, rows, stored)


class PinnedTable(_Wrapper):
    """Wraps a `Table`, to whose name pins are bound. Each method is as the table's."""

    add = blocking(_Wrapper._add)
    delete = blocking(_Wrapper._delete)

    def update(
        self,
        where: Any = None,
        values: Mapping[str, Any] | None = None,
        *,
        values_sql: Mapping[str, str] | None = None,
    ) -> Any:
        return finish(self._update(where, values, values_sql))

    def merge_insert(self, on: str | Iterable[str]) -> PinnedMerge:
        return PinnedMerge(self._lance, on)

    def search(self, *args: Any, **options: Any) -> PinnedQuery:
        start = partial(self._table.search, *args, **options)
        return PinnedQuery(self._lance, start(), start)


class AsyncPinnedTable(_Wrapper):
    """Wraps an `AsyncTable` in the same way."""

    add = _Wrapper._add
    delete = _Wrapper._delete

    async def update(
        self,
        updates: Mapping[str, Any] | None = None,
        *,
        where: Any = None,
        updates_sql: Mapping[str, str] | None = None,
    ) -> Any:
        return await self._update(where, updates, updates_sql)

    def merge_insert(self, on: str | Iterable[str]) -> AsyncPinnedMerge:
        return AsyncPinnedMerge(self._lance, on)

    async def search(self, *args: Any, **options: Any) -> AsyncPinnedQuery:
        start = partial(self._table.search, *args, **options)
        return AsyncPinnedQuery(self._lance, await start(), start)

    def query(self) -> AsyncPinnedQuery:
        return AsyncPinnedQuery(self._lance, self._table.query(), self._table.query)
