"""Samples the rows, fits and signs, and measures each attack."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from pinproof.detectors import IsolationForestDetector, OneClassSVMDetector
from pinproof.detectors._extras import require
from pinproof.detectors._matrix import LARGEST, as_matrix, check_finite, invalid
from pinproof.detectors._sklearn import SklearnDetector
from pinproof.drill import _attacks, _tuned
from pinproof.drill._attacks import Matrix, unit
from pinproof.drill._report import Outcome, Report
from pinproof.vectorpin import Signer, Verifier

MIN_ROWS = 100
DEFAULT_ROWS = 4000


def _sample(vectors: ArrayLike, name: str, least: int, most: int, rng: Generator) -> NDArray[Any]:
    """A copy of up to `most` rows, shuffled. No other row is read."""
    matrix = as_matrix(vectors, name, least)
    if matrix.dtype.kind != "f" or matrix.dtype.itemsize > 8:
        raise invalid(f"{name} must hold float16, float32 or float64, not {matrix.dtype}")
    if matrix.shape[1] < 2:
        raise invalid(f"{name} has one dimension, and a rotation takes two")
    numbers = rng.choice(len(matrix), min(most, len(matrix)), replace=False)
    sample = np.ascontiguousarray(matrix[numbers], matrix.dtype.newbyteorder("="))
    check_finite(sample, name, numbers)
    if len(zeros := numbers[~sample.astype(np.float32).any(axis=1)]):
        raise invalid(f"row {zeros.min()} of {name} is all zeros as float32, so it has no cosine")
    return sample


class _Table:
    """Signed rows. The detectors learn from the first half, and the second half is attacked."""

    def __init__(self, rows: NDArray[Any]) -> None:
        self.rows, self.half = rows, len(rows) // 2
        self.fitted, self.held_out = np.split(rows.astype(np.float64), [self.half])
        self.forest = IsolationForestDetector().fit(self.fitted)
        self.svm = OneClassSVMDetector().fit(self.fitted)
        detectors: list[SklearnDetector] = [self.forest, self.svm]
        self.clean_scores = {detector: detector.score(self.held_out) for detector in detectors}

        signer = Signer.generate("drill")
        self.verifier = Verifier({signer.key_id: signer.public_key_bytes()})
        self.texts = [f"row {number}" for number in range(len(rows))]
        self.pins = signer.pin_batch(
            self.texts, "drill", rows, vec_dtype="f64" if rows.dtype == np.float64 else "f32"
        )

    def attacks(self, rng: Generator, other: Matrix | None) -> Iterator[tuple[str, Matrix]]:
        yield "none", self.held_out
        yield from _attacks.blind(self.held_out, rng, other)
        yield "tuned against the forest", _tuned.against_forest(self.held_out, self.forest)
        yield "tuned against the SVM", _tuned.against_svm(self.held_out, self.svm, self.fitted)

    def measure(self, attack: str, written: Matrix) -> Outcome:
        # Everything is judged as a store of the rows' type would return it.
        stored, largest = self.rows.copy(), min(LARGEST, np.finfo(self.rows.dtype).max)
        stored[self.half :] = written.clip(-largest, largest)
        read = stored[self.half :].astype(np.float64)

        is_changed = (stored.view(np.uint8) != self.rows.view(np.uint8)).any(axis=1)
        verdicts = self.verifier.verify_batch(self.pins, sources=self.texts, vectors=stored)
        is_refused = np.array([not verdict for verdict in verdicts])
        forest_auc, forest_flagged = self._detect(self.forest, read)
        svm_auc, svm_flagged = self._detect(self.svm, read)
        return Outcome(
            attack=attack,
            cosine=float((unit(read) * unit(self.held_out)).sum(axis=1).mean()),
            forest_auc=forest_auc,
            svm_auc=svm_auc,
            forest_flagged=forest_flagged,
            svm_flagged=svm_flagged,
            changed=int(is_changed.sum()),
            caught=int((is_refused & is_changed).sum()),
            false_alarms=int((is_refused & ~is_changed).sum()),
        )

    def _detect(self, detector: SklearnDetector, read: Matrix) -> tuple[float, float]:
        """The AUC against the same rows unchanged, and the share that `decide` would flag."""
        scores = detector.score(read)
        labels = [False] * len(read) + [True] * len(read)
        both = np.concatenate([self.clean_scores[detector], scores])
        auc = require("sklearn.metrics", "drill").roc_auc_score(labels, both)
        return float(auc), float((scores > detector._fitted_threshold()).mean())


def run(
    vectors: ArrayLike, *, other: ArrayLike | None = None, rows: int = DEFAULT_ROWS, seed: int = 0
) -> Report:
    """Drills a copy of up to `rows` of `vectors`, under a key that is made for it and dropped.

    `other` is vectors from another model, of any number and width. Without it, the attacks with
    fragments are left out.
    """
    require("sklearn", "drill")
    if rows < MIN_ROWS:
        raise invalid(f"too few rows asked for: {rows}, and it takes {MIN_ROWS} or more")
    if seed < 0:
        raise invalid(f"the seed must not be negative, and is {seed}")
    own, others, attacks = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(3))
    sample = _sample(vectors, "vectors", MIN_ROWS, rows, own)
    donors = None if other is None else _sample(other, "other", 1, rows, others).astype(np.float64)
    table = _Table(sample)
    outcomes = tuple(table.measure(*attack) for attack in table.attacks(attacks, donors))
    return Report(len(table.fitted), len(table.held_out), sample.shape[1], outcomes)
