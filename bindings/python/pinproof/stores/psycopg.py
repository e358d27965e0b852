"""A pgvector table, signed on write and verified on read through a psycopg connection."""

import asyncio
import csv
import threading
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, Literal

import numpy as np
from psycopg import AsyncConnection, AsyncCursor, Connection, Cursor, errors, sql
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

from pinproof._seal import id_text
from pinproof.stores._calls import blocking, call, entered, pause
from pinproof.stores._guard import BadRow, Finding, Guard
from pinproof.stores._postgres import COLUMNS, Table, quoted
from pinproof.stores._read import Read
from pinproof.stores._records import Cells
from pinproof.stores._wrapping import (
    PIN,
    invalid_argument,
    prepared,
    require_distinct,
    require_vouched,
)
from pinproof.stores._write import Write, writing

__all__ = ["AsyncPinnedPostgres", "PinnedPostgres"]

_OPERATORS = {"l2": sql.SQL("<->"), "cosine": sql.SQL("<=>"), "dot": sql.SQL("<#>")}
# The name under which a query returns a row's cells as text.
_CELLS = "_pinproof_cells"

_ALTER_ATTEMPTS = 30
_IN_TRANSACTION = (TransactionStatus.INTRANS, TransactionStatus.INERROR)

_Row = dict[str, Any]
_Cursor = Any


class _Wrapper:
    def __init__(
        self,
        connection: Any,
        table: str,
        guard: Guard,
        *,
        id_column: str | None = None,
        text_column: str | None = None,
        vector_column: str | None = None,
    ) -> None:
        """`table` is `name` or `schema.name`, in its own letter case."""
        self._source, self._guard = connection, guard
        # The transactions of two callers must not interleave on one connection.
        self._turn = (
            asyncio.Lock() if isinstance(connection, AsyncConnection) else threading.RLock()
        )
        self._id = id_column or guard.columns.get("id", "id")
        self._text = text_column or guard.columns.get("text", "text")
        self._vector = vector_column or guard.columns.get("vector", "embedding")
        self._names: dict[str, Any] = {
            "id_column": self._id,
            "text_column": self._text,
            "vector_column": self._vector,
        }
        self._given = quoted(*next(csv.reader([table], delimiter=".")))

    async def _upsert(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Writes all the rows or none. Each maps columns to values, and updates any with its id.

        A table with no column for pins gets one.
        """
        async with self._writing(await self._add_pin_column()) as write, self._changing() as cursor:
            table, rows = await self._describe(cursor), list(rows)
            ids = await self._as_returned(cursor, table, [row.get(self._id) for row in rows])
            require_distinct(ids)
            rows = [self._prepared(table, id, row) for id, row in zip(ids, rows, strict=True)]
            stored, given = await self._lock(cursor, table, ids), dict(zip(ids, rows, strict=True))
            for old in stored:
                self._check_kept(table, old, given[old[self._id]])
            present = {old[self._id] for old in stored}
            for row in rows:
                await self._write(cursor, table, row, exists=row[self._id] in present)
            await self._sign(write, cursor, table, given)

    async def _delete(self, ids: Iterable[object]) -> int:
        """Deletes the rows with `ids`, and returns how many there were."""
        if isinstance(ids, str):
            raise invalid_argument("delete takes a list of ids")
        async with self._changing() as cursor:
            table = await self._describe(cursor)
        async with self._writing(table) as write, self._changing() as cursor:
            # The server respells some ids, such as a UUID in capitals.
            spell = sql.SQL("SELECT unnest({})::text AS id").format(self._id_array(table))
            texts = [row["id"] for row in await _rows(cursor, spell, [[*map(id_text, ids)]])]
            delete = sql.SQL("DELETE FROM {} WHERE {} = ANY({})")
            parts = _raw(table.sql), _name(self._id), self._id_array(table)
            await _run(cursor, delete.format(*parts), [texts])
            await write.delete(texts)
            return int(cursor.rowcount)

    def _writing(self, table: Table) -> AbstractAsyncContextManager[Write]:
        """Enter it before the transaction, so that the seal commits after that has."""
        if self._guard.seal is not None and table.types[self._id] == "bytea":
            raise invalid_argument("under a seal, the wrapper cannot write rows whose id is bytea")
        return writing(self._guard, table.name, self._fetch, **self._names)

    async def _fetch(self, ids: list[str]) -> Cells:
        """It locks the rows, and so waits for the transaction of a writer that has just died."""
        async with self._changing() as cursor:
            table = await self._describe(cursor)
            rest = sql.SQL(" FROM {} t WHERE {} = ANY({}) FOR SHARE")
            parts = _raw(table.sql), _name(self._id), self._id_array(table)
            rows = await self._select(cursor, table, rest.format(*parts), [ids])
        return table.cells([row[_CELLS] for row in rows])

    def _id_array(self, table: Table) -> sql.SQL:
        return sql.SQL(table.array_of(self._id, "%s"))

    async def _search(
        self,
        vector: Any,
        limit: int = 10,
        *,
        metric: Literal["l2", "cosine", "dot"] = "l2",
        where: sql.Composable | None = None,
        params: Sequence[Any] = (),
    ) -> list[dict[str, Any]]:
        """The nearest rows that verify, each with all its columns and `_distance`.

        `where` is a condition, with a `%s` for each of `params`.
        """
        if metric not in _OPERATORS:
            raise invalid_argument('metric is "l2", "cosine" or "dot"')
        if not isinstance(where, sql.Composable | None):
            raise invalid_argument("where is built with psycopg.sql, and its values go in params")
        query = str(np.asarray(vector, "f4").tolist())
        read = await Read.begin(self._guard, limit=limit if where is None else None)
        while True:
            async with self._transaction() as cursor:
                table = await self._describe(cursor)
                rest = sql.SQL(
                    ", {} {} %s AS _distance FROM {} t WHERE ({}) ORDER BY _distance LIMIT %s"
                ).format(
                    _name(self._vector),
                    _OPERATORS[metric],
                    _raw(table.sql),
                    where or sql.SQL("true"),
                )
                hits = await self._nearest(
                    cursor, table, rest, [query, *params, read.size or limit]
                )
            cells = table.cells([hit.pop(_CELLS) for hit in hits])
            kept = await read.keep(table.name, cells, **self._names)
            await read.report_short(table.name, len(hits))
            if not read.widens((len(hits), len(kept))):
                return [hits[at] for at in kept[:limit]]

    async def _nearest(
        self, cursor: _Cursor, table: Table, rest: sql.Composable, params: list[Any]
    ) -> list[_Row]:
        """The last of `params` is the limit."""
        hits = await self._select(cursor, table, rest, params)
        # An index finds its candidates before any condition, and IVFFlat probes one list.
        if len(hits) < params[-1]:
            async with entered(cursor.connection.transaction(force_rollback=True)):
                await _run(cursor, "SET LOCAL enable_indexscan = off")
                await _run(cursor, "SET LOCAL enable_seqscan = on")
                hits = await self._select(cursor, table, rest, params)
        return hits

    def _changing(self) -> AbstractAsyncContextManager[_Cursor]:
        return self._transaction(must_commit=self._guard.seal is not None)

    @asynccontextmanager
    async def _transaction(self, *, must_commit: bool = False) -> AsyncIterator[_Cursor]:
        is_pool = not isinstance(self._source, Connection | AsyncConnection)
        async with entered(self._source.connection() if is_pool else self._turn) as lent:
            connection = lent if is_pool else self._source
            if must_commit and connection.info.transaction_status in _IN_TRANSACTION:
                raise invalid_argument(
                    "the connection is in a transaction, which could be rolled back after the seal"
                    " has advanced; commit it first"
                )
            # Not the connection's factories, which may give other rows or other placeholders.
            kind = AsyncCursor if isinstance(connection, AsyncConnection) else Cursor
            async with (
                entered(connection.transaction()),
                entered(kind(connection, row_factory=dict_row)) as cursor,
            ):
                yield cursor

    async def _add_pin_column(self) -> Table:
        """New readers queue behind an ALTER that waits, so it waits only briefly each time."""
        for _ in range(_ALTER_ATTEMPTS):
            with suppress(errors.LockNotAvailable):
                async with self._changing() as cursor:
                    if PIN in (table := await self._describe(cursor)).types:
                        return table
                    [shown] = await _rows(cursor, "SHOW lock_timeout")
                    limit = "SELECT set_config('lock_timeout', %s, true)"
                    await _run(cursor, limit, ["100ms"])
                    add = sql.SQL("ALTER TABLE {} ADD COLUMN IF NOT EXISTS {} text")
                    await _run(cursor, add.format(_raw(table.sql), _name(PIN)))
                    await _run(cursor, limit, [shown["lock_timeout"]])
                    return table
            await pause(0.9)
        raise invalid_argument("a long transaction keeps the table from getting a column for pins")

    async def _describe(self, cursor: _Cursor) -> Table:
        given = self._given
        if not (columns := await _rows(cursor, COLUMNS.format("%s"), [given])):
            raise invalid_argument(f"there is no table {given}")
        table = Table(columns)
        for name in (self._id, self._vector, *[self._text] * (not self._guard.without_source)):
            if name not in table.types:
                raise invalid_argument(f"{given} has no column {name!r}, only {list(table.types)}")
        if table.types[self._vector] not in ("vector", "halfvec"):
            raise invalid_argument(
                f"cannot verify: the column {self._vector!r} is no vector or halfvec"
            )
        return table

    async def _as_returned(self, cursor: _Cursor, table: Table, ids: list[Any]) -> list[Any]:
        """The server respells some ids, such as a UUID in capitals."""
        cast = sql.SQL(
            "SELECT id::{} FROM unnest(%s::text[]) WITH ORDINALITY AS given(id, n) ORDER BY n"
        ).format(_raw(table.casts[self._id]))
        texts = [None if id is None else str(id) for id in ids]
        return [row["id"] for row in await _rows(cursor, cast, [texts])]

    def _prepared(self, table: Table, id: object, row: Mapping[str, Any]) -> _Row:
        if any(isinstance(value, str) and "\0" in value for value in row.values()):
            raise invalid_argument(f"the row {id!r}: PostgreSQL cannot hold U+0000 in text")
        if id is None:
            raise invalid_argument(f"a row has no value for {self._id!r}")
        _, held = prepared(
            id, row.get(self._vector), is_half=table.types[self._vector] == "halfvec"
        )
        return {**row, self._id: id, self._vector: held}

    async def _lock(self, cursor: _Cursor, table: Table, ids: list[Any]) -> list[_Row]:
        """The rows with `ids`, which no other writer can then change."""
        rest = sql.SQL(" FROM {} t WHERE {} = ANY(%s) FOR NO KEY UPDATE")
        return await self._select(
            cursor, table, rest.format(_raw(table.sql), _name(self._id)), [ids]
        )

    def _check_kept(self, table: Table, old: _Row, new: _Row) -> None:
        settled = {PIN, *new, *self._guard.exclude}
        kept = [name for name in table.types if name not in settled]
        # Only a seal can tell a null from the null of an older state that was put back.
        if self._guard.seal is None:
            kept = [name for name in kept if old[name] is not None]
        if kept:
            require_vouched(
                self._guard, table.name, table.cells([old[_CELLS]]), kept, **self._names
            )

    async def _write(self, cursor: _Cursor, table: Table, row: _Row, *, exists: bool) -> None:
        values = {name: _adapted(table, name, value) for name, value in row.items()}
        # The column of pins may forbid a null.
        values |= {self._vector: str(row[self._vector]), PIN: self._as_pin(table, "{}")}
        if exists:
            await self._update(cursor, table, values.pop(self._id), values)
            return
        # ON CONFLICT would need a unique index on the id, which many tables lack.
        names = sql.SQL(", ").join(map(_name, values))
        marks = sql.SQL(", ").join([sql.Placeholder()] * len(values))
        insert = sql.SQL("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE VALUES ({})")
        await _run(cursor, insert.format(_raw(table.sql), names, marks), [*values.values()])

    async def _update(self, cursor: _Cursor, table: Table, id: object, values: _Row) -> None:
        changes = sql.SQL(", ").join(sql.SQL("{} = %s").format(_name(name)) for name in values)
        update = sql.SQL("UPDATE {} SET {} WHERE {} = %s").format(
            _raw(table.sql), changes, _name(self._id)
        )
        await _run(cursor, update, [*values.values(), id])

    async def _sign(
        self, write: Write, cursor: _Cursor, table: Table, given: dict[Any, _Row]
    ) -> None:
        """Signs the rows as the server has them, with its defaults and in its own spelling."""
        written = await self._lock(cursor, table, [*given])
        if missing := given.keys() - {row[self._id] for row in written}:
            raise BadRow(
                Finding(0, str(min(missing)), "VECTOR_MISSING", "the store did not keep it")
            )
        for at, row in enumerate(written):
            self._check_written(table, at, row, given[row[self._id]])
        pins = await write.sign(table.cells([row[_CELLS] for row in written]))
        for row, pin in zip(written, pins, strict=True):
            await self._update(cursor, table, row[self._id], {PIN: self._as_pin(table, pin)})
        signed = table.cells([row[_CELLS] for row in await self._lock(cursor, table, [*given])])
        for finding in self._guard.check(table.name, signed, **self._names):
            raise BadRow(finding)

    def _check_written(self, table: Table, at: int, row: _Row, given: _Row) -> None:
        """The server may respell a date or a number, but a trigger must not put words in a row."""
        codes = {self._vector: "VECTOR_TAMPERED", self._text: "SOURCE_MISMATCH"}
        for name, value in given.items():
            is_text = isinstance(value, str) and table.types[name] in ("text", "varchar")
            if name != PIN and (is_text or name in codes) and row[name] != value:
                code = codes.get(name, "FIELD_MISMATCH")
                raise BadRow(
                    Finding(at, str(row[self._id]), code, f"the server changed its {name!r}")
                )

    @staticmethod
    def _as_pin(table: Table, pin: str) -> str | bytes:
        return pin.encode() if table.types[PIN] == "bytea" else pin

    async def _select(
        self, cursor: _Cursor, table: Table, rest: sql.Composable, params: list[Any]
    ) -> list[dict[str, Any]]:
        # A vector's text is exact, and needs no adapter to be registered.
        columns = sql.SQL(", ").join(
            sql.SQL("t.{}::text" if name == self._vector else "t.{}").format(_name(name))
            for name in table.types
        )
        select = sql.SQL("SELECT {}, {} AS {}").format(columns, _raw(table.texts()), _name(_CELLS))
        rows = await _rows(cursor, select + rest, params)
        for row in rows:
            row[_CELLS] = dict(zip(table.types, row[_CELLS], strict=True))
            if (text := row[self._vector]) is not None:
                row[self._vector] = np.array(text[1:-1].split(","), "f4").tolist()
        return rows


class PinnedPostgres(_Wrapper):
    """Wraps a `Connection` or a `ConnectionPool`, for one table.

    Each call is a transaction, or a savepoint if the connection is already in one. Under a seal,
    a write in such a transaction is refused.
    """

    upsert = blocking(_Wrapper._upsert)
    delete = blocking(_Wrapper._delete)
    search = blocking(_Wrapper._search)


class AsyncPinnedPostgres(_Wrapper):
    """Wraps an `AsyncConnection` or an `AsyncConnectionPool` in the same way."""

    def __init__(self, connection: Any, *args: Any, **options: Any) -> None:
        if not hasattr(connection, "__aenter__"):
            raise invalid_argument("the connection would block the event loop; use PinnedPostgres")
        super().__init__(connection, *args, **options)

    upsert = _Wrapper._upsert
    delete = _Wrapper._delete
    search = _Wrapper._search


async def _run(cursor: _Cursor, statement: Any, params: Sequence[Any] = ()) -> None:
    # A prepared plan would outlast a change of the planner's settings, and clash behind a pooler.
    await call(cursor.execute, statement, list(params), prepare=False)


async def _rows(cursor: _Cursor, query: Any, params: Sequence[Any] = ()) -> list[_Row]:
    await _run(cursor, query, params)
    return list(await call(cursor.fetchall))


def _adapted(table: Table, column: str, value: Any) -> Any:
    is_json = table.types.get(column) in ("json", "jsonb")
    return Jsonb(value) if is_json and isinstance(value, dict | list | str | float | int) else value


def _raw(text: str) -> sql.SQL:
    """For a query with parameters, where psycopg reads `%` even between quotes."""
    return sql.SQL(text.replace("%", "%%"))


def _name(column: str) -> sql.SQL:
    return _raw(quoted(column))
