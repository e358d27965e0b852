"""Random rows, and LanceDB tables of them as Python's client writes them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lancedb
import numpy as np
import pyarrow as pa

DIMENSIONS = 384
WIDTHS = (DIMENSIONS, 1536)
TEXT_BYTES = 800
BATCH_ROWS = 10_000


def schema(dimensions: int) -> pa.Schema:
    vector = pa.list_(pa.float32(), dimensions)
    return pa.schema([("id", pa.string()), ("text", pa.string()), ("vector", vector)])


def batches(rows: int, dimensions: int = DIMENSIONS, seed: int = 1) -> Iterator[pa.RecordBatch]:
    random = np.random.default_rng(seed)
    letters = b"abcdefghijklmnopqrstuvwxyz      " * 8
    for start in range(0, rows, BATCH_ROWS):
        count = min(BATCH_ROWS, rows - start)
        vectors = random.random((count, dimensions), np.float32) - np.float32(0.5)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        texts = np.frombuffer(random.bytes(count * TEXT_BYTES).translate(letters), f"S{TEXT_BYTES}")
        columns = [
            pa.array(f"chunk-{row}" for row in range(start, start + count)),
            pa.array(texts).cast(pa.string()),
            pa.FixedSizeListArray.from_arrays(vectors.ravel(), dimensions),
        ]
        yield pa.record_batch(columns, schema=schema(dimensions))


def columns(rows: int, dimensions: int, seed: int = 1) -> tuple[list[str], list[str], Any]:
    """The ids, the texts and the matrix of vectors."""
    table = pa.Table.from_batches(batches(rows, dimensions, seed)).combine_chunks()
    vectors = table["vector"].chunk(0).flatten().to_numpy().reshape(rows, dimensions)
    return table["id"].to_pylist(), table["text"].to_pylist(), vectors


def create(folder: Path, rows: int, dimensions: int) -> Any:
    """The unsigned table `docs`."""
    data = batches(rows, dimensions)
    return lancedb.connect(folder).create_table("docs", data, schema=schema(dimensions))
