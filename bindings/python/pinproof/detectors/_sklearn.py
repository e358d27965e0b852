"""What the detectors on scikit-learn share."""

import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinproof.detectors._matrix import as_matrix, check_finite, invalid
from pinproof.detectors.base import BaseDetector


class SklearnDetector(BaseDetector):
    def __init__(self, model: Any) -> None:
        self._model = model
        self._dimensions: int | None = None

    @abstractmethod
    def _normality(self, matrix: NDArray[Any]) -> NDArray[np.float64]:
        """scikit-learn's score, which is lower for a more unusual row."""

    @abstractmethod
    def _fitted_threshold(self) -> float: ...

    def fit(self, clean: ArrayLike) -> Self:
        matrix = as_matrix(clean, "clean", min_rows=2)
        check_finite(matrix, "clean")
        # A fit that fails may leave the model half made.
        self._dimensions = None
        self._model.fit(matrix)
        self._dimensions = matrix.shape[1]
        return self

    def score(self, embeddings: ArrayLike) -> NDArray[np.float64]:
        if self._dimensions is None:
            raise RuntimeError("the detector is not fitted: call fit with clean vectors first")
        matrix = as_matrix(embeddings, "embeddings")
        if matrix.shape[1] != self._dimensions:
            fitted = f"the detector was fitted on {self._dimensions}"
            raise invalid(f"embeddings has {matrix.shape[1]} dimensions, and {fitted}")
        check_finite(matrix, "embeddings")
        return -self._normality(matrix) if len(matrix) else np.empty(0)

    def decide(self, embeddings: ArrayLike, threshold: float | None = None) -> NDArray[np.bool_]:
        if threshold is not None and math.isnan(threshold):
            raise invalid("the threshold is NaN, which would flag nothing")
        scores = self.score(embeddings)
        return scores > (self._fitted_threshold() if threshold is None else threshold)
