"""A PostgreSQL table, and its cells as the program reads them. The SQL is for any driver."""

from collections.abc import Mapping, Sequence
from typing import Any

from pinproof.stores._records import Cells

# A domain is read as the type that it is over.
COLUMNS = """
    SELECT nspname, relname, attname, b.typname, b.typcategory = 'A' AS is_array,
        format_type(atttypid, atttypmod) AS spelled,
        atthasdef OR attidentity <> '' AS has_default
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
    JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
    WHERE c.oid = to_regclass({}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""

# For each type: the kind of its cells, and the SQL that makes text of one. Any other type is text.
_KINDS = {
    **dict.fromkeys(("bool", "int2", "int4", "int8", "json", "jsonb"), ("json", "{}::text")),
    **dict.fromkeys(("float4", "float8"), ("float", "{}::float8::text")),
    **dict.fromkeys(("vector", "halfvec"), ("vector", "{}::text")),
    **dict.fromkeys(
        ("date", "timestamp", "timestamptz"),
        ("time", "(extract(epoch FROM {}) * 1000000)::int8::text"),
    ),
    "numeric": ("decimal", "{}::text"),
    "bytea": ("bytes", "encode({}, 'hex')"),
    "array": ("json", "to_jsonb({})::text"),
}
_TEXT = ("text", "{}::text")


class Table:
    def __init__(self, columns: Sequence[Mapping[str, Any]]) -> None:
        schema, table = columns[0]["nspname"], columns[0]["relname"]
        self.sql = quoted(schema, table)
        self.name = ".".join(map(_quote_part, [table] if schema == "public" else [schema, table]))
        self.types = {
            column["attname"]: "array" if column["is_array"] else column["typname"]
            for column in columns
        }
        # format_type has quoted these.
        self.casts = {column["attname"]: column["spelled"] for column in columns}
        self.defaulted = [column["attname"] for column in columns if column["has_default"]]

    def texts(self) -> str:
        """The SQL for an array of the cells of the row `t`."""
        cells = (
            _KINDS.get(type, _TEXT)[1].format(f"t.{quoted(column)}")
            for column, type in self.types.items()
        )
        return f"ARRAY[{', '.join(cells)}]"

    def array_of(self, column: str, texts: str) -> str:
        """The SQL that makes values for `column` of `texts`, with no length to cut them to."""
        return f"CAST(CAST({texts} AS text[]) AS {quoted(self.types[column])}[])"

    def cells(self, rows: Sequence[Mapping[str, str | None]]) -> Cells:
        """`rows` have the cells of `texts`, by column."""
        return Cells(
            [
                {
                    "name": column,
                    "kind": _KINDS.get(type, _TEXT)[0],
                    "cells": [row[column] for row in rows],
                }
                for column, type in self.types.items()
            ]
        )


def _quote_part(part: str) -> str:
    """As the program names a table, so that `a.b` and `"a.b"` are two collections."""
    return '"' + part.replace('"', '""') + '"' if "." in part or '"' in part else part


def quoted(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)
