"""Finds the fields of a row, and writes the bytes and hints of spec/record.md."""

import json
import math
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate
from typing import Any

from .common import Json, base64url, sha256

MAX_DEPTH = 64
MAX_HINTS = 1024


class Node(dict[str, Any]):
    """The object that a field `_node_content` holds as text."""


@dataclass(frozen=True)
class Temporal:
    letter: bytes
    counts: tuple[int, ...]


@dataclass(frozen=True)
class Record:
    inside: Json
    outside: Json

    def fields(self) -> list[tuple[bytes, str, object]]:
        return [
            (letter, name, group[name])
            for letter, group in ((b"k", self.inside), (b"K", self.outside))
            for name in sorted(group)
            if group[name] is not None
        ]

    def hashed_bytes(self) -> bytes:
        fields = (letter + string(name) + encode(value) for letter, name, value in self.fields())
        return b"pinproof-record-v1" + b"".join(fields)

    def hints(self) -> str | None:
        hints = [
            f"{'/' if letter == b'K' else ''}{escape(name)}:{base64url(sha256(encode(value))[:3])}"
            for letter, name, value in self.fields()
        ]
        if len(",".join(hints)) > MAX_HINTS:
            ends = accumulate(len(hint) + 1 for hint in hints)
            hints = [*hints[: sum(end - 1 <= MAX_HINTS - 2 for end in ends)], "*"]
        return ",".join(hints) or None


def escape(name: str) -> str:
    return re.sub(rb"[^\w-]", lambda byte: b"%%%02X" % byte[0][0], name.encode()).decode()


def string(content: str | bytes) -> bytes:
    data = content.encode() if isinstance(content, str) else content
    return len(data).to_bytes(8) + data


def digits(number: int | float | Decimal) -> bytes:
    text = f"{Decimal(number):f}" if number else "0"
    return string(text.rstrip("0").rstrip(".") if "." in text else text)


def encode(value: object, in_node: bool = False) -> bytes:
    match value:
        case None:
            return b"n"
        case bool():
            return b"b" + bytes([value])
        case float() if math.isnan(value):
            return b"f" + bytes.fromhex("7FF8000000000000")
        case float() if not value.is_integer():
            return b"f" + struct.pack(">d", value)
        case int() | float() | Decimal():
            return b"d" + digits(value)
        case str():
            return b"s" + string(value)
        case bytes():
            return b"x" + string(value)
        case Temporal(letter, counts):
            return letter + b"".join(map(digits, counts))
        case list():
            return b"l" + b"".join(encode(item, in_node) for item in value) + b"e"
        case dict():
            is_node = isinstance(value, Node)
            in_node = in_node or is_node
            members = (
                b"k" + string(name) + encode(value[name], in_node)
                for name in sorted(value)
                if in_node or value[name] is not None
            )
            return (b"j" if is_node else b"o") + b"".join(members) + b"e"
    raise TypeError(f"a record cannot hold {value!r}")


def is_readable(value: object, depth: int = 0) -> bool:
    """For a value from `json.loads`, which reads a number that is too large as infinity."""
    match value:
        case float():
            return math.isfinite(value)
        case str():
            return not re.search("[\ud800-\udfff]", value)
        case list() | dict():
            parts = [*value, *value.values()] if isinstance(value, dict) else value
            return depth < MAX_DEPTH and all(is_readable(part, depth + 1) for part in parts)
    return True


def as_node(text: str, pin: str) -> Node | str:
    try:
        members = json.loads(text)
    except ValueError:
        return text
    if not isinstance(members, dict):
        return text
    if members.get("text") == "":
        del members["text"]
    metadata = members.get("metadata")
    if isinstance(metadata, dict) and metadata.get("vectorpin") == pin:
        del metadata["vectorpin"]
    return Node(members)


def remove(members: Json, path: Sequence[str], in_node: bool = False) -> None:
    """Removes the value at a path of escaped names, and each emptied object outside a node."""
    for name in [name for name in members if escape(name) == path[0]]:
        if len(path) == 1:
            del members[name]
        elif isinstance(inner := members[name], dict):
            keeps_nulls = in_node or isinstance(inner, Node)
            remove(inner, path[1:], keeps_nulls)
            if not keeps_nulls and all(value is None for value in inner.values()):
                del members[name]


def record_of(
    fields: Json, pin: str, pin_path: str, container: str | None, excluded: Sequence[str]
) -> Record:
    """Takes `fields` apart. `pin_path` is where the store has the pin, so it goes first."""
    remove(fields, pin_path.split("."))
    inside, outside = fields, dict[str, Any]()
    if container is not None:
        outside = fields
        inside = outside.pop(container) if isinstance(outside.get(container), dict) else {}
    if isinstance(inside.get("_node_content"), str):
        inside["_node_content"] = as_node(inside["_node_content"], pin)
    for path in excluded:
        if path == "*":
            inside.clear()
        else:
            remove(outside if path.startswith("/") else inside, path.removeprefix("/").split("."))
    return Record(inside, outside)
