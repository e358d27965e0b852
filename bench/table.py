"""Writes an unsigned table with Python's LanceDB client: `table.py FOLDER ROWS`."""

import sys
from collections.abc import Iterator

import lancedb
import numpy as np
import pyarrow as pa

DIMENSIONS = 384
TEXT_BYTES = 800
BATCH_ROWS = 10_000
SCHEMA = pa.schema(
    [("id", pa.string()), ("text", pa.string()), ("vector", pa.list_(pa.float32(), DIMENSIONS))]
)


def batches(rows: int) -> Iterator[pa.RecordBatch]:
    random = np.random.default_rng(1)
    alphabet = np.frombuffer(b"abcdefghijklmnopqrstuvwxyz      ", np.uint8)
    for start in range(0, rows, BATCH_ROWS):
        count = min(BATCH_ROWS, rows - start)
        vectors = random.standard_normal((count, DIMENSIONS), np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        letters = alphabet[random.integers(len(alphabet), size=count * TEXT_BYTES, dtype=np.uint8)]
        columns = [
            pa.array(f"chunk-{row}" for row in range(start, start + count)),
            pa.array(letters.view(f"S{TEXT_BYTES}")).cast(pa.string()),
            pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSIONS),
        ]
        yield pa.record_batch(columns, schema=SCHEMA)


if __name__ == "__main__":
    lancedb.connect(sys.argv[1]).create_table("docs", batches(int(sys.argv[2])), schema=SCHEMA)
