"""Checks on a matrix of vectors, whose messages call it by the `name` that its owner knows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinproof._errors import PinproofError

# The forest works in float32, whatever it is given.
LARGEST = np.finfo(np.float32).max


def invalid(message: str) -> PinproofError:
    return PinproofError("INVALID_ARGUMENT", message)


def as_matrix(vectors: ArrayLike, name: str, min_rows: int = 0) -> NDArray[Any]:
    """Reads no element of an array, so a mapped file stays on disk."""
    try:
        matrix = np.asarray(vectors)
    except ValueError as error:
        raise invalid(f"the rows of {name} are not all of one length") from error
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise invalid(f"{name} must have the shape (rows, dimensions), not {matrix.shape}")
    if matrix.dtype.kind not in "fiu":
        raise invalid(f"{name} must hold numbers, not {matrix.dtype}")
    if len(matrix) < min_rows:
        raise invalid(f"too few rows in {name}: {len(matrix)}, and it takes {min_rows} or more")
    return matrix


def check_finite(matrix: NDArray[Any], name: str, numbers: NDArray[Any] | None = None) -> None:
    """If `matrix` is a sample, `numbers` says which rows of the whole it holds."""
    is_bad = ~(np.abs(matrix) <= LARGEST)
    if is_bad.any():
        row, column = np.unravel_index(is_bad.argmax(), matrix.shape)
        where = f"row {row if numbers is None else numbers[row]} of {name}"
        value = f"{matrix[row, column]} in dimension {column}"
        raise invalid(f"{where} has {value}: every element must be finite as a float32")
