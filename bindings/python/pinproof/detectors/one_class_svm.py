from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinproof.detectors._extras import require
from pinproof.detectors._sklearn import SklearnDetector


class OneClassSVMDetector(SklearnDetector):
    """Flags rows outside a boundary around the clean ones, which is where scores are positive."""

    def __init__(self, nu: float = 0.05, kernel: str = "rbf", gamma: str | float = "scale") -> None:
        """`nu` is roughly the share of the clean rows that are left outside."""
        svm = require("sklearn.svm", "detectors").OneClassSVM
        super().__init__(svm(nu=nu, kernel=kernel, gamma=gamma))

    def _normality(self, matrix: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(self._model.decision_function(matrix))

    def _fitted_threshold(self) -> float:
        return 0.0
