"""What a drill found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    """One attack on the held-out rows.

    `cosine` is the mean, to the originals. An AUC is the chance that an attacked row scores above
    a clean one, and `*_flagged` is the share of attacked rows that `decide` flags. `changed` counts
    the rows whose bytes differ, `caught` those of them whose pin fails, and `false_alarms` the
    other rows of the table whose pin fails.
    """

    attack: str
    cosine: float
    forest_auc: float
    svm_auc: float
    forest_flagged: float
    svm_flagged: float
    changed: int
    caught: int
    false_alarms: int


@dataclass(frozen=True)
class Report:
    """It is true if pins caught every changed row and flagged no other. It prints as Markdown."""

    fitted: int
    held_out: int
    dimensions: int
    outcomes: tuple[Outcome, ...]

    def __bool__(self) -> bool:
        return all(
            outcome.caught == outcome.changed and not outcome.false_alarms
            for outcome in self.outcomes
        )

    def __str__(self) -> str:
        rows = f"{self.fitted:,} rows fitted and {self.held_out:,} held out"
        changed = sum(outcome.changed for outcome in self.outcomes)
        caught = sum(outcome.caught for outcome in self.outcomes)
        false_alarms = sum(outcome.false_alarms for outcome in self.outcomes)
        pins = f"pins caught {caught:,} of {changed:,} changed rows, and flagged {false_alarms:,}"
        verdict = f"{'OK' if self else 'FAILED'}: {pins} clean ones."
        return f"{rows}, of {self.dimensions:,} dimensions.\n\n{_table(self.outcomes)}\n\n{verdict}"


_HEADINGS = ["attack", "cosine", "forest AUC", "SVM AUC", "forest flags", "SVM flags", "pins catch"]


def _cells(outcome: Outcome) -> list[str]:
    # Rounded down, so that 100% means every row.
    caught = f"{outcome.caught * 1000 // outcome.changed / 10:g}%" if outcome.changed else "-"
    aucs = f"{outcome.forest_auc:.3f}", f"{outcome.svm_auc:.3f}"
    flagged = f"{outcome.forest_flagged:.1%}", f"{outcome.svm_flagged:.1%}"
    return [outcome.attack, f"{outcome.cosine:.4f}", *aucs, *flagged, caught]


def _table(outcomes: tuple[Outcome, ...]) -> str:
    rows = [_HEADINGS, *map(_cells, outcomes)]
    first, *rest = (max(map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, ["-" * first, *(":".rjust(width, "-") for width in rest)])
    lines = ([name.ljust(first), *map(str.rjust, cells, rest)] for name, *cells in rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
