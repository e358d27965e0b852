"""Tests the reasons that the drill's figures differ from those of the VectorSmuggle study.

Run it as `python examples/drill/compare.py minilm.npy`, on what `embed.py` wrote.
"""

import sys
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from pinproof import drill
from pinproof.detectors import IsolationForestDetector, OneClassSVMDetector

Matrix: TypeAlias = NDArray[np.float64]

# The study's width, and the rows that its detectors were fitted on and tested on.
WIDTH, FITTED, HELD_OUT = 3072, 27, 41
DRAWS = 40


def unit(rows: Matrix) -> Matrix:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def noise(rows: Matrix, fitted: int, sigma: float, seed: int, restore: bool = False) -> list[float]:
    """The cosine and both AUCs, for noise on the rows after the first `fitted`."""
    clean, held_out = np.split(rows, [fitted])
    noisy = held_out + np.random.default_rng(seed).normal(0, sigma, held_out.shape)
    both = np.concatenate([held_out, unit(noisy) if restore else noisy])
    labels = [False] * len(noisy) + [True] * len(noisy)
    detectors = IsolationForestDetector(), OneClassSVMDetector()
    aucs = (roc_auc_score(labels, detector.fit(clean).score(both)) for detector in detectors)
    return [(unit(noisy) * unit(held_out)).sum(axis=1).mean(), *aucs]


def show(case: str, figures: list[float]) -> None:
    print(f"{case:<60}", *(f"{figure:.3f}" for figure in figures))


def main(vectors: Matrix) -> None:
    rng, half = np.random.default_rng(0), len(vectors) // 2
    print("The cosine, the forest's AUC and the SVM's AUC:")
    for theirs in 0.005, 0.01:
        sigma = theirs * (WIDTH / vectors.shape[1]) ** 0.5
        show(f"Noise {sigma:.4f}, as long as {theirs} at {WIDTH}", noise(vectors, half, sigma, 0))
        show("  with the length restored", noise(vectors, half, sigma, 0, restore=True))
        draws = [
            noise(rng.choice(vectors, FITTED + HELD_OUT, replace=False), FITTED, sigma, seed)
            for seed in range(DRAWS)
        ]
        for name, summary in ("mean", np.mean), ("least", np.min), ("most", np.max):
            show(f"  fitted on {FITTED} rows: {name} of {DRAWS} draws", summary(draws, axis=0))

    for outcome in drill.run(unit(rng.normal(size=(400, 128)))).outcomes:
        if outcome.attack.startswith(("tuned", "scaling 0.95")):
            case = f"Random unit vectors of 128: {outcome.attack}"
            show(case, [outcome.cosine, outcome.forest_auc, outcome.svm_auc])


if __name__ == "__main__":
    main(np.load(sys.argv[1]).astype(np.float64))
