"""Changes by someone who has the fitted detector, and moves each row to where it looks cleaner."""

import math
from collections.abc import Callable

import numpy as np

from pinproof.detectors import BaseDetector, IsolationForestDetector, OneClassSVMDetector
from pinproof.drill._attacks import Matrix, lengths, unit

# Each row turns by this much and keeps its length, so that no check of lengths finds it.
ANGLE = math.acos(0.99)
STEPS = 12


def _descend(rows: Matrix, detector: BaseDetector, downhill: Callable[[Matrix], Matrix]) -> Matrix:
    """Each row's best position on a walk along `downhill`, within `ANGLE` of where it began."""
    start, length = unit(rows), lengths(rows)
    shift = np.zeros_like(rows)
    moved, best, lowest = rows, rows.copy(), np.full(len(rows), np.inf)
    for step in range(STEPS):
        direction = downhill(moved)
        direction -= start * (direction * start).sum(axis=1, keepdims=True)
        shift += unit(direction) * math.tan(ANGLE) / (step + 1) ** 0.5
        shift = unit(shift) * np.minimum(lengths(shift), math.tan(ANGLE))
        moved = unit(start + shift) * length
        scores = detector.score(moved)
        is_better = scores < lowest
        best[is_better], lowest[is_better] = moved[is_better], scores[is_better]
    return best


def against_svm(rows: Matrix, svm: OneClassSVMDetector, fitted: Matrix) -> Matrix:
    """Follows the gradient of an SVM that learnt from `fitted` with the default kernel."""
    # This is what `gamma="scale"` stands for. scikit-learn keeps the number private.
    gamma = 1 / (fitted.shape[1] * fitted.var()) if fitted.var() else 1
    support, weights = svm._model.support_vectors_, svm._model.dual_coef_

    def downhill(at: Matrix) -> Matrix:
        squares = lengths(at) ** 2 - 2 * at @ support.T + lengths(support).T ** 2
        pulls = weights * np.exp(-gamma * squares)
        return np.asarray(pulls @ support - pulls.sum(axis=1, keepdims=True) * at)

    return _descend(rows, svm, downhill)


def against_forest(rows: Matrix, forest: IsolationForestDetector) -> Matrix:
    """Trees have no gradient, so each nearby cut on a row's path pulls it to the fuller side."""
    trees = [estimator.tree_ for estimator in forest._model.estimators_]
    # All trees as one array of nodes, so that every row walks down all of them at once.
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left, right, feature, cut, count = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("children_left", "children_right", "feature", "threshold", "n_node_samples")
    )
    is_leaf = left < 0
    left, right = (child + np.repeat(roots, sizes) for child in (left, right))
    # A path's expected length grows with the logarithm of the clean rows that share it.
    gain = np.log(count[right] / count[left])
    dimensions = rows.shape[1]
    reach = lengths(rows)[:, 0] * ANGLE / dimensions**0.5

    def downhill(at: Matrix) -> Matrix:
        pulls = np.zeros(at.size)
        row, node = np.arange(len(at)).repeat(len(roots)), np.tile(roots, len(at))
        while (is_inner := ~is_leaf[node]).any():
            row, node = row[is_inner], node[is_inner]
            gap = at[row, feature[node]] - cut[node]
            pull = gain[node] * np.exp(-np.abs(gap) / reach[row])
            pulls += np.bincount(row * dimensions + feature[node], pull, at.size)
            node = np.where(gap <= 0, left[node], right[node])
        return pulls.reshape(at.shape)

    return _descend(rows, forest, downhill)
