"""A pgvector table, signed on write and verified on read through a psycopg connection."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from psycopg import Connection, Cursor, sql
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

from pinproof.stores._guard import Guard, Record
from pinproof.stores._wrapping import PIN, confirm, invalid_argument, prepared, require_distinct

__all__ = ["PinnedPostgres"]

_OPERATORS = {"l2": sql.SQL("<->"), "cosine": sql.SQL("<=>"), "dot": sql.SQL("<#>")}
_COLUMNS = """
    SELECT nspname, relname, attname, typname, format_type(atttypid, atttypmod) AS spelled
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
    WHERE c.oid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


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
        id_column: str = "id",
        text_column: str = "text",
        vector_column: str = "embedding",
    ) -> None:
        self._connection, self._guard = connection, guard
        self._id, self._text, self._vector = id_column, text_column, vector_column
        self._given = sql.Identifier(*next(csv.reader([table], delimiter=".")))

    def upsert(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Writes all the rows or none. Each maps columns to values, and updates any with its id.

        A table with no column for pins gets one.
        """
        with self._connection.transaction(), self._cursor() as cursor:
            table, rows = self._describe(cursor), list(rows)
            ids = self._as_returned(cursor, table, [row.get(self._id) for row in rows])
            require_distinct(ids)
            is_half = table.types[self._vector] == "halfvec"
            records = []
            for id, row in zip(ids, rows, strict=True):
                if any(isinstance(value, str) and "\0" in value for value in row.values()):
                    raise invalid_argument(f"the row {id!r}: PostgreSQL cannot hold U+0000 in text")
                _, held = prepared(id, row.get(self._vector), is_half=is_half)
                records.append(self._record({**row, self._id: id, self._vector: held}))
            pins = self._guard.sign(table.name, records)
            if PIN not in table.types:
                add = sql.SQL("ALTER TABLE {} ADD COLUMN IF NOT EXISTS {} text")
                cursor.execute(add.format(table.sql, _name(PIN)), [])
                table = self._describe(cursor)
            for row, record, pin in zip(rows, records, pins, strict=True):
                values = {name: table.adapted(name, value) for name, value in row.items()}
                values[self._vector] = str(record.vector)
                values[PIN] = pin.encode() if table.types[PIN] == "bytea" else pin
                self._write(cursor, table, values)
            written = sql.SQL(" FROM {} t WHERE {} = ANY(%s)").format(table.sql, _name(self._id))
            stored = self._select(cursor, table, written, [ids])
            confirm(self._guard, table.name, ids, [self._record(row) for row in stored])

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
        return [hits[at] for at in self._guard.keep(table.name, [*map(self._record, hits)])]

    def _cursor(self) -> Cursor[Any]:
        # Not the connection's factories, which may give other rows or other placeholders.
        return Cursor(self._connection, row_factory=dict_row)

    def _describe(self, cursor: Cursor[Any]) -> "_Table":
        given = self._given.as_string(cursor)
        if not (columns := cursor.execute(_COLUMNS, [given]).fetchall()):
            raise invalid_argument(f"there is no table {given}")
        table = _Table(columns)
        for name in (self._id, self._text, self._vector):
            if name not in table.types:
                raise invalid_argument(f"{given} has no column {name!r}, only {list(table.types)}")
        if table.types[self._vector] not in ("vector", "halfvec"):
            raise invalid_argument(
                f"cannot verify: the column {self._vector!r} is no vector or halfvec"
            )
        return table

    def _as_returned(self, cursor: Cursor[Any], table: "_Table", ids: list[Any]) -> list[Any]:
        """The server respells some ids, such as a UUID in capitals."""
        cast = sql.SQL(
            "SELECT id::{} FROM unnest(%s::text[]) WITH ORDINALITY AS given(id, n) ORDER BY n"
        ).format(table.casts[self._id])
        cursor.execute(cast, [[None if id is None else str(id) for id in ids]])
        return [row["id"] for row in cursor]

    def _write(self, cursor: Cursor[Any], table: "_Table", values: dict[str, Any]) -> None:
        # ON CONFLICT would need a unique index on the id, which many tables lack.
        names = sql.SQL(", ").join(map(_name, values))
        marks = sql.SQL(", ").join([sql.Placeholder()] * len(values))
        update = sql.SQL("UPDATE {} SET ({}) = ROW({}) WHERE {} = %s")
        update = update.format(table.sql, names, marks, _name(self._id))
        if not cursor.execute(update, [*values.values(), values[self._id]]).rowcount:
            insert = sql.SQL("INSERT INTO {} ({}) VALUES ({})").format(table.sql, names, marks)
            cursor.execute(insert, [*values.values()])

    def _select(
        self, cursor: Cursor[Any], table: "_Table", rest: sql.Composable, params: list[Any]
    ) -> list[dict[str, Any]]:
        # A vector's text is exact, and needs no adapter to be registered.
        columns = sql.SQL(", ").join(
            sql.SQL("t.{}::text" if name == self._vector else "t.{}").format(_name(name))
            for name in table.types
        )
        rows = list(cursor.execute(sql.SQL("SELECT ") + columns + rest, params))
        for row in rows:
            if (text := row[self._vector]) is not None:
                row[self._vector] = np.array(text[1:-1].split(","), "f4").tolist()
        return rows

    def _record(self, row: Mapping[str, Any]) -> Record:
        fields = {name: value for name, value in row.items() if name != self._vector}
        if isinstance(pin := fields.get(PIN), bytes):
            fields[PIN] = pin.decode(errors="replace")
        return Record(row[self._id], row[self._vector], row.get(self._text), fields)


class _Table:
    """What the catalogue says of a table."""

    def __init__(self, columns: list[dict[str, str]]) -> None:
        schema, table = columns[0]["nspname"], columns[0]["relname"]
        self.sql = _name(schema, table)
        self.name = ".".join(map(_quote_part, [table] if schema == "public" else [schema, table]))
        self.types = {column["attname"]: column["typname"] for column in columns}
        # format_type has quoted these.
        self.casts = {
            column["attname"]: sql.SQL(column["spelled"].replace("%", "%%")) for column in columns
        }

    def adapted(self, column: str, value: Any) -> Any:
        is_json = self.types.get(column) in ("json", "jsonb")
        return (
            Jsonb(value)
            if is_json and isinstance(value, dict | list | str | float | int)
            else value
        )


def _quote_part(part: str) -> str:
    """As the program names a table, so that `a.b` and `"a.b"` are two collections."""
    return '"' + part.replace('"', '""') + '"' if "." in part or '"' in part else part


def _name(*parts: str) -> sql.Identifier:
    """For a query with parameters, where psycopg reads `%` even between quotes."""
    return sql.Identifier(*(part.replace("%", "%%") for part in parts))
