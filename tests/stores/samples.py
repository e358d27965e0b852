import uuid

import numpy as np
import pytest

from support import CHUNKS, VECTORS, rows

EACH = ["Lance", "Qdrant", "Postgres", "Chroma", "Pinecone", "Parquet", "Npy", "Faiss"]

# Lengths from 1.9 to 6.7, as the model gives them before it normalises.
SCALED = (VECTORS * np.random.default_rng(4).uniform(1.9, 6.7, (len(VECTORS), 1))).astype("f4")


def on(stores):
    return pytest.mark.parametrize("store", stores, indirect=True)


def id_for(name):
    """An id that every store takes."""
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def minilm(vectors=VECTORS):
    return [
        {"id": id_for(chunk["id"]), "text": chunk["text"], "url": f"https://a.test/{at}"}
        | {"vector": vector.tolist()}
        for at, (chunk, vector) in enumerate(zip(CHUNKS, vectors, strict=True))
    ]


def small(count):
    return [row | {"id": id_for(row["id"]), "url": "https://a.test"} for row in rows(count)]


def codes(report):
    return {finding["id"]: finding["code"] for finding in report["findings"]}


def random_fields(random, nested=True):
    """Metadata of the kinds that people have, and of those that stores mishandle."""

    def number():
        return random.random() * 10.0 ** random.choice([0, 0, 0, 9, 15, 18, 23, -7, -300, 300])

    def text():
        return "".join(
            random.choices('aZ 0"\\\n\u00e9e\u0301\U0001f600{}.,', k=random.randrange(12))
        )

    fields = {
        "score": random.choice([number(), -number(), float(random.randrange(9)), -0.0]),
        "mtime": 1_700_000_000 + random.random() * 1e7,
        "page": random.randrange(-(2**53), 2**53),
        "title": text(),
        "is_public": random.random() < 0.5,
        "tags": [text() for _ in range(random.randrange(1, 4))],
        "mixed": random.choice([1, "1", True, number(), None]),
        "a name, with: \u00e9": text(),
    }
    if nested:
        fields["box"] = {
            "at": [number(), number()],
            "label": random.choice([text(), None]),
            "in": {},
        }
    return {name: value for name, value in fields.items() if random.random() < 0.85}
