"""Draws a report."""

import os

from pinproof.detectors._extras import require
from pinproof.drill._report import Report

_BLUE, _ORANGE, _GREEN, _GREY = "#0072b2", "#d55e00", "#009e73", "#777777"


def plot(report: Report, path: str | os.PathLike[str]) -> None:
    """Writes a picture in the format that the suffix of `path` names, such as .png or .svg."""
    outcomes, positions = report.outcomes, range(len(report.outcomes))
    # A bare figure needs no display, and leaves the caller's pyplot alone.
    figure = require("matplotlib.figure", "drill").Figure(
        figsize=(11, 1.6 + 0.3 * len(outcomes)), layout="constrained"
    )
    cosines, aucs, shares = figure.subplots(1, 3, sharey=True, width_ratios=[2, 3, 3])

    cosines.plot([outcome.cosine for outcome in outcomes], positions, "o", color=_GREY)
    cosines.set(xlabel="Cosine to the original", ylim=(len(outcomes) - 0.5, -0.5))
    cosines.set_yticks(positions, [outcome.attack for outcome in outcomes])

    forest = {"marker": "o", "color": _BLUE, "linestyle": "", "markersize": 8, "fillstyle": "none"}
    svm = {"marker": "x", "color": _ORANGE, "linestyle": ""}
    aucs.axvline(0.5, color=_GREY, linestyle="--", linewidth=1)
    aucs.plot([outcome.forest_auc for outcome in outcomes], positions, **forest)
    aucs.plot([outcome.svm_auc for outcome in outcomes], positions, **svm)
    aucs.set(xlabel="AUC (0.5 is chance)", xlim=(-0.04, 1.04))

    forest_flagged = [100 * outcome.forest_flagged for outcome in outcomes]
    shares.plot(forest_flagged, positions, label="Isolation Forest", **forest)
    shares.plot(
        [100 * outcome.svm_flagged for outcome in outcomes], positions, label="One-Class SVM", **svm
    )
    refused = [
        100 * (outcome.caught + outcome.false_alarms) / report.held_out for outcome in outcomes
    ]
    shares.plot(refused, positions, "s", color=_GREEN, label="Pins", zorder=1.8)
    shares.set(xlabel="Rows flagged (%)", xlim=(-4, 104))

    for axes in cosines, aucs, shares:
        axes.grid(axis="y", color="#e8e8e8")
        axes.spines[["top", "right"]].set_visible(False)
    title = f"{report.held_out:,} held-out rows of {report.dimensions:,} dimensions"
    figure.legend(loc="outside upper center", ncols=3, frameon=False, title=title)
    figure.savefig(path)
