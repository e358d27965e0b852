"""Our figures beside a peer's, and whether each reaches its target."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Ratio:
    """Two costs in one unit. With `most`, the ratio is ours to theirs; otherwise theirs to ours."""

    work: str
    peer: str
    unit: str
    ours: float
    theirs: float
    least: float | None = None
    most: float | None = None

    @property
    def value(self) -> float:
        return self.theirs / self.ours if self.most is None else self.ours / self.theirs

    @property
    def is_met(self) -> bool:
        return (self.least or 0) <= self.value <= (self.most or float("inf"))

    def row(self) -> str:
        target = f"≥ {self.least:g}" if self.least else f"≤ {self.most:g}" if self.most else ""
        costs = (f"{figure(cost)} {self.unit}" for cost in (self.ours, self.theirs))
        verdict = "" if self.is_met else ", **missed**"
        return row(self.work, self.peer, *costs, figure(self.value), target + verdict)


HEADER = "| work | peer | ours | the peer's | ratio | target |\n|---|---|--:|--:|--:|---|"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def interleaved_medians(rounds: int, sides: Iterable[Callable[[], float]]) -> list[float]:
    """The median of each side. They take turns, so that a busy spell falls on all alike."""
    sides = list(sides)
    results = [[side() for side in sides] for _ in range(rounds)]
    return [median(side) for side in zip(*results, strict=True)]
