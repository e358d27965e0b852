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


def with_fields(batch: pa.RecordBatch) -> pa.RecordBatch:
    """`batch`, with the metadata that a loader of documents gives its chunks."""
    numbers = np.random.default_rng(2).integers(1 << 30, size=len(batch))
    fields = {
        "url": [f"https://docs.example.com/guides/{number}/index.html" for number in numbers],
        "title": [f"Guide {number} to the product" for number in numbers],
        "author": [f"writer-{number % 500}" for number in numbers],
        "lang": ["en"] * len(batch),
        "acl": [["staff", f"team-{number % 50}"] for number in numbers],
        "page": numbers % 400,
        "offset": numbers,
        "score": numbers / (1 << 30),
        "is_public": numbers % 2 == 0,
        "modified": numbers.astype("datetime64[s]"),
    }
    return pa.record_batch({**dict(zip(batch.column_names, batch.columns, strict=True)), **fields})


def create(folder: Path, rows: int, dimensions: int, *, has_fields: bool = False) -> Any:
    """The unsigned table `docs`."""
    shape = with_fields if has_fields else lambda batch: batch
    data, columns = (
        map(shape, batches(rows, dimensions)),
        shape(next(batches(1, dimensions))).schema,
    )
    return lancedb.connect(folder).create_table("docs", data, schema=columns)


def append_all(source: Path, folder: Path) -> None:
    """Writes the rows of a signed table anew, with their pins, as a pipeline adds its batches."""
    signed = lancedb.connect(source).open_table("docs")
    table = lancedb.connect(folder).create_table("docs", schema=signed.schema)
    for start in range(0, signed.count_rows(), BATCH_ROWS):
        table.add(signed.search().offset(start).limit(BATCH_ROWS).to_arrow())
