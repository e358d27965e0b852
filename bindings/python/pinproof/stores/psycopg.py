"""A pgvector table, signed on write and verified on read through a psycopg connection."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from psycopg import Connection, Cursor, sql
from psycopg.rows import dict_row

from pinproof.stores._guard import BadRow, Finding, Guard
from pinproof.stores._postgres import COLUMNS, Table
from pinproof.stores._postgres import name as _name
from pinproof.stores._wrapping import (
    PIN,
    invalid_argument,
    prepared,
    require_distinct,
    require_vouched,
)

__all__ = ["PinnedPostgres"]

_OPERATORS = {"l2": sql.SQL("<->"), "cosine": sql.SQL("<=>"), "dot": sql.SQL("<#>")}
# The name under which a query returns a row's cells as text.
_CELLS = "_pinproof_cells"

_Row = dict[str, Any]


class PinnedPostgres:
    """Wraps a connection for one table, `name` or `schema.name`, in its own letter case.

    Each call is a transaction, or a savepoint if the connection is already in one.
    """

    def __init__(
        self,
        connection: Connection[Any],
        table: str,
        guard: Guard,
        *,
        id_column: str | None = None,
        text_column: str | None = None,
        vector_column: str | None = None,
    ) -> None:
        self._connection, self._guard = connection, guard
        self._id = id_column or guard.columns.get("id", "id")
        self._text = text_column or guard.columns.get("text", "text")
        self._vector = vector_column or guard.columns.get("vector", "embedding")
        self._names: dict[str, Any] = {
            "id_column": self._id,
            "text_column": self._text,
            "vector_column": self._vector,
        }
        self._given = sql.Identifier(*next(csv.reader([table], delimiter=".")))

    def upsert(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Writes all the rows or none. Each maps columns to values, and updates any with its id.

        A table with no column for pins gets one.
        """
        with self._connection.transaction(), self._cursor() as cursor:
            table, rows = self._describe(cursor), list(rows)
            ids = self._as_returned(cursor, table, [row.get(self._id) for row in rows])
            require_distinct(ids)
            rows = [self._prepared(table, id, row) for id, row in zip(ids, rows, strict=True)]
            if PIN not in table.types:
                add = sql.SQL("ALTER TABLE {} ADD COLUMN IF NOT EXISTS {} text")
                cursor.execute(add.format(table.sql, _name(PIN)), [])
                table = self._describe(cursor)
            stored, given = self._lock(cursor, table, ids), dict(zip(ids, rows, strict=True))
            for old in stored:
                self._check_kept(table, old, given[old[self._id]])
            present = {old[self._id] for old in stored}
            for row in rows:
                self._write(cursor, table, row, exists=row[self._id] in present)
            self._sign(cursor, table, given)

    def search(
        self,
        vector: Any,
        limit: int = 10,
        *,
        metric: Literal["l2", "cosine", "dot"] = "l2",
        where: sql.Composable | None = None,
        params: Sequence[Any] = (),
    ) -> list[dict[str, Any]]:
        """Those of the nearest rows that verify, each with all its columns and `_distance`.

        `where` is a condition, with a `%s` for each of `params`.
        """
        if metric not in _OPERATORS:
            raise invalid_argument('metric is "l2", "cosine" or "dot"')
        if not isinstance(where, sql.Composable | None):
            raise invalid_argument("where is built with psycopg.sql, and its values go in params")
        with self._connection.transaction(), self._cursor() as cursor:
            table = self._describe(cursor)
            rest = sql.SQL(
                ", {} {} %s AS _distance FROM {} t WHERE ({}) ORDER BY _distance LIMIT %s"
            ).format(_name(self._vector), _OPERATORS[metric], table.sql, where or sql.SQL("true"))
            query = str(np.asarray(vector, "f4").tolist())
            hits = self._select(cursor, table, rest, [query, *params, limit])
            # An index finds its candidates before any condition, and IVFFlat probes one list.
            if len(hits) < limit:
                with self._connection.transaction(force_rollback=True):
                    cursor.execute(
                        "SET LOCAL enable_indexscan = off; SET LOCAL enable_seqscan = on"
                    )
                    hits = self._select(cursor, table, rest, [query, *params, limit])
        cells = table.cells([hit.pop(_CELLS) for hit in hits])
        return [hits[at] for at in self._guard.keep(table.name, cells, **self._names)]

    def _cursor(self) -> Cursor[Any]:
        # Not the connection's factories, which may give other rows or other placeholders.
        return Cursor(self._connection, row_factory=dict_row)

    def _describe(self, cursor: Cursor[Any]) -> Table:
        given = self._given.as_string(cursor)
        if not (columns := cursor.execute(COLUMNS, [given]).fetchall()):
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

    def _as_returned(self, cursor: Cursor[Any], table: Table, ids: list[Any]) -> list[Any]:
        """The server respells some ids, such as a UUID in capitals."""
        cast = sql.SQL(
            "SELECT id::{} FROM unnest(%s::text[]) WITH ORDINALITY AS given(id, n) ORDER BY n"
        ).format(table.casts[self._id])
        cursor.execute(cast, [[None if id is None else str(id) for id in ids]])
        return [row["id"] for row in cursor]

    def _prepared(self, table: Table, id: object, row: Mapping[str, Any]) -> _Row:
        if any(isinstance(value, str) and "\0" in value for value in row.values()):
            raise invalid_argument(f"the row {id!r}: PostgreSQL cannot hold U+0000 in text")
        if id is None:
            raise invalid_argument(f"a row has no value for {self._id!r}")
        _, held = prepared(
            id, row.get(self._vector), is_half=table.types[self._vector] == "halfvec"
        )
        return {**row, self._id: id, self._vector: held}

    def _lock(self, cursor: Cursor[Any], table: Table, ids: list[Any]) -> list[_Row]:
        """The rows with `ids`, which no other writer can then change."""
        rest = sql.SQL(" FROM {} t WHERE {} = ANY(%s) FOR NO KEY UPDATE")
        return self._select(cursor, table, rest.format(table.sql, _name(self._id)), [ids])

    def _check_kept(self, table: Table, old: _Row, new: _Row) -> None:
        settled = {PIN, *new, *self._guard.exclude}
        kept = [name for name in table.types if name not in settled and old[name] is not None]
        if kept:
            require_vouched(
                self._guard, table.name, table.cells([old[_CELLS]]), kept, **self._names
            )

    def _write(self, cursor: Cursor[Any], table: Table, row: _Row, *, exists: bool) -> None:
        values = {name: table.adapted(name, value) for name, value in row.items()}
        # The column of pins may forbid a null.
        values |= {self._vector: str(row[self._vector]), PIN: self._as_pin(table, "{}")}
        if exists:
            self._update(cursor, table, values.pop(self._id), values)
            return
        # ON CONFLICT would need a unique index on the id, which many tables lack.
        names = sql.SQL(", ").join(map(_name, values))
        marks = sql.SQL(", ").join([sql.Placeholder()] * len(values))
        insert = sql.SQL("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE VALUES ({})")
        cursor.execute(insert.format(table.sql, names, marks), [*values.values()])

    def _update(self, cursor: Cursor[Any], table: Table, id: object, values: _Row) -> None:
        changes = sql.SQL(", ").join(sql.SQL("{} = %s").format(_name(name)) for name in values)
        update = sql.SQL("UPDATE {} SET {} WHERE {} = %s").format(
            table.sql, changes, _name(self._id)
        )
        cursor.execute(update, [*values.values(), id])

    def _sign(self, cursor: Cursor[Any], table: Table, given: dict[Any, _Row]) -> None:
        """Signs the rows as the server has them, with its defaults and in its own spelling."""
        written = self._lock(cursor, table, [*given])
        if missing := given.keys() - {row[self._id] for row in written}:
            raise BadRow(
                Finding(0, str(min(missing)), "VECTOR_MISSING", "the store did not keep it")
            )
        for at, row in enumerate(written):
            self._check_written(table, at, row, given[row[self._id]])
        pins = self._guard.sign(
            table.name, table.cells([row[_CELLS] for row in written]), **self._names
        )
        for row, pin in zip(written, pins, strict=True):
            self._update(cursor, table, row[self._id], {PIN: self._as_pin(table, pin)})
        signed = table.cells([row[_CELLS] for row in self._lock(cursor, table, [*given])])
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

    def _select(
        self, cursor: Cursor[Any], table: Table, rest: sql.Composable, params: list[Any]
    ) -> list[dict[str, Any]]:
        # A vector's text is exact, and needs no adapter to be registered.
        columns = sql.SQL(", ").join(
            sql.SQL("t.{}::text" if name == self._vector else "t.{}").format(_name(name))
            for name in table.types
        )
        select = sql.SQL("SELECT {}, {} AS {}").format(columns, table.texts(), _name(_CELLS))
        # A prepared plan would outlast a change of the planner's settings.
        rows = list(cursor.execute(select + rest, params, prepare=False))
        for row in rows:
            row[_CELLS] = dict(zip(table.types, row[_CELLS], strict=True))
            if (text := row[self._vector]) is not None:
                row[self._vector] = np.array(text[1:-1].split(","), "f4").tolist()
        return rows
