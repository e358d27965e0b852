"""The Python package's batches beside a loop over the reference package."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import vectorpin
from ratios import Ratio, interleaved_medians
from table import DIMENSIONS, columns

from pinproof.vectorpin import Signer, Verifier

ROWS = 10_000
ROUNDS = 7
MODEL = "m"


def microseconds(work: Callable[[], int]) -> float:
    start = time.perf_counter()
    if work() != ROWS:
        sys.exit("some rows failed")
    return 1e6 * (time.perf_counter() - start) / ROWS


def batches(_: Path) -> Iterator[Ratio]:
    _ids, texts, vectors = columns(ROWS, DIMENSIONS)
    signer = Signer.generate("k")
    their_signer = vectorpin.Signer.from_private_bytes(signer.private_key_bytes(), "k")
    keys, pins = {"k": signer.public_key_bytes()}, signer.pin_batch(texts, MODEL, vectors)

    # Each verification starts from stored text and a new verifier, which has learned no key yet.
    def we_verify() -> int:
        return sum(map(bool, Verifier(keys).verify_batch(pins, sources=texts, vectors=vectors)))

    def they_verify() -> int:
        verify, parse = vectorpin.Verifier(keys).verify, vectorpin.Pin.from_json
        each = zip(pins, texts, vectors, strict=True)
        return sum(bool(verify(parse(pin), source=text, vector=row)) for pin, text, row in each)

    def we_sign() -> int:
        return len(signer.pin_batch(texts, MODEL, vectors))

    def they_sign() -> int:
        each = zip(texts, vectors, strict=True)
        return len([their_signer.pin(text, MODEL, vector).to_json() for text, vector in each])

    works = [("pin_batch", we_sign, they_sign, None), ("verify_batch", we_verify, they_verify, 5)]
    for name, we, they, least in works:
        ours, theirs = interleaved_medians(
            ROUNDS, (partial(microseconds, side) for side in (we, they))
        )
        yield Ratio(f"Python's `{name}`, a pin", "The package", "µs", ours, theirs, least)
