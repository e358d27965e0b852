"""Rows as the Rust code takes them. It alone hashes them."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from pinproof import _columns, _native
from pinproof._seal import id_text

Scaling = Literal["qdrant-cosine", "chroma-cosine"] | None
Store = Literal["chroma", "postgres", "qdrant"]

# JSON for a value that has none. No pin can cover it, and it hinders no other value.
_UNREADABLE = "1e999"
_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*"|NaN|Infinity')


@dataclass(frozen=True)
class Record:
    """A row of a store that keeps float32 vectors.

    `fields` holds its pin and all its fields. `others` holds what the row has beside those, such as
    a second vector. With no `root`, which is the store's name for the fields, they may be the whole
    row: its `id`, `text` and `vector` are then left out of them.
    """

    id: object
    vector: Any
    text: object
    fields: Mapping[str, Any] = field(default_factory=dict)
    others: Mapping[str, Any] = field(default_factory=dict)
    root: str | None = None


@dataclass(frozen=True)
class Cells:
    """Rows whose cells are text. Each column has a `name`, a `kind` and its `cells`."""

    columns: Sequence[Mapping[str, Any]]

    def __len__(self) -> int:
        return len(self.columns[0]["cells"])


def as_stored(
    vector: Any, scaling: Scaling = None, *, is_half: bool = False
) -> tuple[list[float], list[float]]:
    """The vector to send to a store, and the one to sign, which it will then hold."""
    with np.errstate(over="ignore"):
        sent, held = _native.as_stored(np.asarray(vector, "f4").tolist(), scaling, is_half)
    return sent, held


def settled(fields: Mapping[str, Any] | None, store: Store) -> dict[str, Any]:
    """The fields to send to `store`, which it will then always return unchanged."""

    def number(digits: str) -> float | int:
        # Python would give a large float an exponent again, and PostgreSQL read another number.
        is_large = store == "postgres" and 2**53 <= abs(float(digits)) < float("inf")
        return int(float(digits)) if is_large else float(digits)

    return dict(json.loads(_native.settle(_fields(fields), store), parse_float=number))


def without_nulls(value: Any) -> Any:
    """A pin takes a null for an absent field, so a writer could add one under any name."""
    if isinstance(value, dict):
        return {name: without_nulls(item) for name, item in value.items() if item is not None}
    return [*map(without_nulls, value)] if isinstance(value, list) else value


def path(*names: str) -> str:
    """The path through `names`, whatever dots and quotes they have."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def encode(rows: Any) -> Any:
    if isinstance(rows, Cells):
        return json.dumps(rows.columns)
    if hasattr(rows, "schema"):
        import pyarrow as pa

        stream = pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, rows.schema) as writer:
            writer.write(rows)
        return stream.getvalue().to_pybytes()
    # A store can hold anything, so what is of the wrong type counts as absent.
    return (
        [_or_none(id_text, row.id) for row in rows],
        [row.text if isinstance(row.text, str) else None for row in rows],
        [_fields(_own_fields(row)) for row in rows],
        [_fields(row.others) for row in rows],
        [_columns.vector(_or_none(_float32, row.vector)) for row in rows],
        (rows[0].root if len(rows) else None) or "_record",
    )


def _own_fields(row: Record) -> Mapping[str, Any]:
    fields = dict(row.fields or {})
    for name in ("id", "text", "vector") if row.root is None else ():
        value, own = fields.get(name), getattr(row, name)
        if value is own or (isinstance(value, str | int) and str(value) == str(own)):
            fields.pop(name, None)
    return fields


def _or_none(convert: Callable[[Any], Any], value: object) -> Any:
    try:
        return None if value is None else convert(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None


def _float32(vector: Any) -> Any:
    """Clients give float32 as Python's floats, some by way of the shortest decimal."""
    with np.errstate(over="ignore"):
        floats = np.asarray(vector, "f4")
    return floats if floats.ndim == 1 else None


def _to_jsonable(value: Any) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    try:
        # The clients and the frameworks all turn dates, decimals and the like into JSON with it.
        from pydantic_core import to_jsonable_python
    except ImportError:
        return id_text(value)
    return to_jsonable_python(value)


def to_json(value: object) -> str:
    """NaN is null, as the stores have it."""
    text = json.dumps(value, default=_to_jsonable)
    if "NaN" not in text and "Infinity" not in text:
        return text
    constants = {"NaN": "null", "Infinity": _UNREADABLE}
    return _STRING_OR_CONSTANT.sub(lambda found: constants.get(found[0], found[0]), text)


def _fields(fields: Mapping[str, Any] | None) -> str:
    def member(name: str, value: object) -> str:
        encoded = "null" if value is None else _or_none(to_json, value)
        if encoded is None and isinstance(value, Mapping):
            encoded = _or_none(_fields, value)
        return f"{json.dumps(str(name))}:{encoded or _UNREADABLE}"

    return "{" + ",".join(member(*item) for item in (fields or {}).items()) + "}"
