from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


class BaseDetector(ABC):
    """Learns from vectors that you trust, and judges others. Each argument has a vector a row."""

    @abstractmethod
    def fit(self, clean: ArrayLike) -> Self:
        """Learns from `clean`, and forgets any earlier fit."""

    @abstractmethod
    def score(self, embeddings: ArrayLike) -> NDArray[np.float64]:
        """A number for each row, which is higher for a more unusual one."""

    @abstractmethod
    def decide(self, embeddings: ArrayLike, threshold: float | None = None) -> NDArray[np.bool_]:
        """True for each row whose score is above `threshold`, or else above the fitted one."""
