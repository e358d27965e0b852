"""Spells typed values as records.jsonl does, and reads them back for the record digest."""

import json
import struct
from decimal import Decimal

from .common import Json
from .record_digest import Temporal

FLOATS = {"float32": "<f", "float64": "<d"}
NANOSECONDS = {"day": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
LETTERS = {"date": b"t", "timestamp": b"t", "time": b"c", "duration": b"u"}


def typed(kind: str, value: object) -> Json:
    return {"type": kind, "value": value}


def floating(kind: str, number: float) -> Json:
    return typed(kind, struct.pack(FLOATS[kind], number).hex())


def temporal(kind: str, count: int, unit: str) -> Json:
    return {**typed(kind, str(count)), "unit": unit}


def columns(**values: Json) -> list[Json]:
    return [{"name": name, **value} for name, value in values.items()]


def structure(**members: Json) -> Json:
    return typed("struct", columns(**members))


def read_columns(spelled: list[Json]) -> Json:
    return {column["name"]: read_value(column) for column in spelled}


def read_value(spelled: Json) -> object:
    kind, value = spelled["type"], spelled["value"]
    if value is None or kind in ("bool", "text"):
        return value
    if kind in FLOATS:
        return struct.unpack(FLOATS[kind], bytes.fromhex(value))[0]
    if kind in LETTERS:
        return Temporal(LETTERS[kind], (int(value) * NANOSECONDS[spelled["unit"]],))
    match kind:
        case "int" | "decimal":
            return Decimal(value)
        case "bytes":
            return bytes.fromhex(value)
        case "json":
            return json.loads(value)
        case "interval":
            return Temporal(b"v", tuple(map(int, value)))
        case "list":
            return [read_value(item) for item in value]
        case "map":
            return [[read_value(key), read_value(item)] for key, item in value]
        case "struct":
            members = read_columns(value)
            return None if all(member is None for member in members.values()) else members
    raise ValueError(f"no column has the type {kind}")
