"""The row of a case in records.jsonl, as the Rust code takes it."""

from decimal import Decimal

import numpy as np
import pyarrow as pa

from pinproof import _columns
from pinproof.stores._records import encode

PLAIN = {"bool": pa.bool_(), "text": pa.string(), "json": pa.json_()}
COUNTED = {
    "int": lambda _: pa.int64(),
    "date": lambda _: pa.date32(),
    "timestamp": pa.timestamp,
    "duration": pa.duration,
    "time": lambda unit: pa.time32(unit) if unit in ("s", "ms") else pa.time64(unit),
}


def array(typed):
    """One cell, as an array."""
    kind, value = typed["type"], typed["value"]
    if value is None:
        return pa.nulls(1, PLAIN.get(kind, pa.int64()))
    if kind in PLAIN:
        return pa.array([value], PLAIN[kind])
    if kind in COUNTED:
        return pa.array([int(value)], COUNTED[kind](typed.get("unit")))
    if kind.startswith("float"):
        return pa.array(np.frombuffer(bytes.fromhex(value), kind))
    if kind == "list" and value[0]["type"] == "decimal":
        return pa.array([[Decimal(item["value"]) for item in value]])
    if kind == "list":
        return pa.ListArray.from_arrays([0, len(value)], pa.concat_arrays([*map(array, value)]))
    if kind == "map":
        keys, items = (pa.concat_arrays([*map(array, side)]) for side in zip(*value, strict=True))
        return pa.MapArray.from_arrays([0, len(value)], keys, items)
    if kind == "struct":
        return pa.StructArray.from_arrays([*map(array, value)], [one["name"] for one in value])
    if kind == "interval":
        return pa.array([pa.MonthDayNano([*map(int, value)])])
    return pa.array([{"decimal": Decimal, "bytes": bytes.fromhex}[kind](value)])


def encoded(case):
    vector = np.frombuffer(bytes.fromhex(case["vector"]["le_hex"]), "<f4")
    if case["fields"] is not None:
        # The fields stay the text that they are, since Python would respell them.
        return (
            [case["id"]],
            [case["text"]],
            [case["fields"]],
            [None],
            [_columns.vector(vector)],
            "payload",
        )
    columns = {"id": [case["id"]], "vector": [vector], "vectorpin": [case["pin"]]}
    columns |= {} if case["text"] is None else {"text": [case["text"]]}
    return encode(pa.table(columns | {column["name"]: array(column) for column in case["columns"]}))
