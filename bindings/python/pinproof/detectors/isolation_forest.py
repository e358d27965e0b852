from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinproof.detectors._extras import require
from pinproof.detectors._sklearn import SklearnDetector


class IsolationForestDetector(SklearnDetector):
    """Flags rows that few random cuts set apart from the clean ones. Scores are from 0 to 1."""

    def __init__(
        self, n_estimators: int = 200, contamination: float = 0.05, random_state: int = 42
    ) -> None:
        """`contamination` is the share of the clean rows that the fitted threshold flags."""
        forest = require("sklearn.ensemble", "detectors").IsolationForest
        super().__init__(
            forest(
                n_estimators=n_estimators, contamination=contamination, random_state=random_state
            )
        )

    def _normality(self, matrix: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(self._model.score_samples(matrix))

    def _fitted_threshold(self) -> float:
        return -float(self._model.offset_)
