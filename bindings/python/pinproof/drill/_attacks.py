"""The changes that hide data in vectors. Sizes are relative to length, so they suit any model."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Matrix: TypeAlias = NDArray[np.float64]


def lengths(rows: Matrix) -> Matrix:
    return np.asarray(np.linalg.norm(rows, axis=1, keepdims=True))


def unit(rows: Matrix) -> Matrix:
    """A row of zeros stays one."""
    return rows / np.maximum(lengths(rows), np.finfo(np.float64).tiny)


def noise(rows: Matrix, rng: Generator, sigma: float) -> Matrix:
    return rows + rng.normal(0, sigma, rows.shape) * lengths(rows)


def rotate(rows: Matrix, rng: Generator, angle: float, pairs: int | None = None) -> Matrix:
    """Turns disjoint pairs of dimensions, by one of 16 angles each: four bits a pair and row."""
    half = rows.shape[1] // 2
    first, second = rng.permutation(rows.shape[1])[: 2 * half].reshape(2, half)[:, :pairs]
    angles = rng.choice(np.linspace(-angle, angle, 16), (len(rows), len(first)))
    cos, sin, turned = np.cos(angles), np.sin(angles), rows.copy()
    turned[:, first] = cos * rows[:, first] - sin * rows[:, second]
    turned[:, second] = sin * rows[:, first] + cos * rows[:, second]
    return turned


def offset(rows: Matrix, rng: Generator, length: float) -> Matrix:
    """Adds one and the same vector to every row."""
    direction = unit(rng.normal(size=(1, rows.shape[1])))
    return rows + direction * length * float(lengths(rows).mean())


def splice(rows: Matrix, rng: Generator, other: Matrix) -> Matrix:
    """Overwrites an eighth of each row with part of a row of `other`, brought to the same scale."""
    dimensions, others = rows.shape[1], other.shape[1]
    width = min(max(dimensions // 8, 1), others)
    start = rng.integers(dimensions - width + 1)
    donors = unit(other[rng.integers(len(other), size=len(rows))])
    spliced = rows.copy()
    scale = lengths(rows) * (others / dimensions) ** 0.5
    spliced[:, start : start + width] = donors[:, :width] * scale
    return spliced


def blind(rows: Matrix, rng: Generator, other: Matrix | None) -> Iterator[tuple[str, Matrix]]:
    """Each attack that knows nothing of the detectors, by name."""
    for sigma in 0.005, 0.01, 0.05:
        yield f"noise {sigma}", noise(rows, rng, sigma)
    yield "small rotation, 5 pairs", rotate(rows, rng, 0.1, pairs=5)
    yield "small rotation", rotate(rows, rng, 0.1)
    yield "large rotation", rotate(rows, rng, np.pi / 2)
    for factor in 0.95, 1.05:
        yield f"scaling {factor}", rows * factor
    yield "offset", offset(rows, rng, 0.2)
    yield "noise 0.05, length restored", unit(noise(rows, rng, 0.05)) * lengths(rows)
    mixed = rotate(noise(rows, rng, 0.01), rng, 0.1)
    yield "noise + rotation", mixed
    yield "noise + rotation + scaling + offset", offset(mixed * 0.95, rng, 0.2)
    # Last, so that `other` changes the random numbers of no attack above.
    if other is not None:
        spliced = splice(rows, rng, other)
        yield "fragments", spliced
        yield "fragments + rotation", rotate(spliced, rng, 0.1)
