"""Describes NumPy and Arrow data to Rust as views of their own memory."""

import math
import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A flat array of values, and where each row starts and ends in it. A null starts at -1.
Chunk = tuple[NDArray[Any], NDArray[np.int64], NDArray[np.int64]]
Texts = list[str | bytes | None] | list[Chunk]

_FLOATS = np.dtype("f4"), np.dtype("f8"), np.dtype("f2")


def seconds(time: datetime | None, *, up: bool = False) -> int | None:
    """A pin's time has whole seconds, so the bounds of a window are rounded `up`."""
    return None if time is None else (math.ceil if up else math.floor)(time.timestamp())


def _arrow_chunks(column: Any) -> list[Any] | None:
    arrow = sys.modules.get("pyarrow")
    if arrow and isinstance(column, arrow.Array | arrow.ChunkedArray):
        return [chunk for chunk in getattr(column, "chunks", [column]) if len(chunk)]
    return None


def _chunk(values: NDArray[Any], offsets: NDArray[Any], is_null: Any = False) -> Chunk:
    bounds = offsets.astype(np.int64)
    return values, np.where(is_null, -1, bounds[:-1]), bounds[1:]


def _flat(array: Any) -> NDArray[Any]:
    """Copies only what is not floats, in the machine's byte order, one after another."""
    array = np.asarray(array)
    if array.dtype.kind not in "fiu" or array.dtype.itemsize > 8:
        raise TypeError(f"a vector must hold numbers of up to 64 bits, not {array.dtype}")
    native = array.dtype.newbyteorder("=")
    return np.require(array, native if native in _FLOATS else "f8", ["C", "A"]).reshape(-1)


def _arrow_vectors(lists: Any) -> Chunk:
    import pyarrow as pa

    if pa.types.is_fixed_size_list(lists.type):
        offsets = (lists.offset + np.arange(len(lists) + 1)) * lists.type.list_size
    elif pa.types.is_list(lists.type) or pa.types.is_large_list(lists.type):
        offsets = lists.offsets.to_numpy()
    else:
        raise TypeError(f"vectors must be lists of numbers, not {lists.type}")
    # A null element becomes NaN, which no pin is for.
    values = _flat(lists.values.to_numpy(zero_copy_only=False))
    return _chunk(values, offsets, lists.is_null().to_numpy(zero_copy_only=False))


def vectors(column: Any) -> list[Chunk]:
    """A matrix, an Arrow column of lists, or any other sequence of vectors and nulls."""
    if (chunks := _arrow_chunks(column)) is not None:
        return [_arrow_vectors(chunk) for chunk in chunks]
    if getattr(column, "ndim", None) == 2:
        rows, size = column.shape
        return [_chunk(_flat(column), np.arange(rows + 1) * size)]
    return [vector(row) for row in column]


def vector(row: Any) -> Chunk:
    if row is None:
        return np.empty(0, "f4"), np.array([-1], np.int64), np.array([0], np.int64)
    if np.ndim(row) != 1:
        raise ValueError(f"a vector has one axis, and this has the shape {np.shape(row)}")
    values = _flat(row)
    return values, np.array([0], np.int64), np.array([len(values)], np.int64)


def _arrow_texts(strings: Any) -> Chunk:
    import pyarrow as pa

    if strings.type not in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        strings = strings.cast(pa.large_string())
    _, offsets, data = strings.buffers()
    width = np.int32 if strings.type in (pa.string(), pa.binary()) else np.int64
    bounds = np.frombuffer(offsets, width, strings.offset + len(strings) + 1)[strings.offset :]
    is_null = strings.is_null().to_numpy(zero_copy_only=False)
    return _chunk(np.frombuffer(data or b"", np.uint8), bounds, is_null)


def _refuse(value: object) -> str:
    raise TypeError(f"expected text, not {type(value).__name__}")


def texts(column: Any, to_str: Callable[[Any], str] = _refuse) -> Texts:
    """An Arrow column or any other sequence. `to_str` converts an item that is not text."""
    if isinstance(column, str | bytes):
        raise TypeError("expected one text for each row, not one text")
    if (chunks := _arrow_chunks(column)) is not None:
        return [_arrow_texts(chunk) for chunk in chunks]
    return [
        item if item is None or isinstance(item, str | bytes) else to_str(item) for item in column
    ]


def id_to_str(id: object) -> str:
    """Integers and UUIDs are bound as they print. A float would not keep every integer apart."""
    if isinstance(id, int | np.integer) or type(id).__name__ == "UUID":
        return str(id)
    raise TypeError(f"an id is text, an integer or a UUID, not {type(id).__name__}")
