"""Draws docs/performance.png from the tables of docs/performance.md."""

import re
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

PAGE = Path(__file__).parent.parent / "docs/performance.md"
REFERENCES = {"The crate", "The package", "audit-lancedb", "attach_pin"}
MET, MISSED = "#2a7ab0", "#d98324"


def table(header: str) -> list[dict[str, str]]:
    """The rows of the first table whose header starts so."""
    text = PAGE.read_text("utf-8").replace("`", "")
    lines = takewhile(bool, text[text.index(f"\n{header}") + 1 :].splitlines())
    names, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(names, row, strict=True)) for row in rows]


def numbers(cell: str) -> list[float]:
    return [float(digits.replace(",", "")) for digits in re.findall(r"\d[\d,]*(?:\.\d+)?", cell)]


def draw_ratios(axes: Any) -> None:
    rows = [row for row in table("| work | peer")[::-1] if row["peer"] in REFERENCES]
    rows = [row for row in rows if row["target"].startswith("≥")]
    names, ratios = [row["work"] for row in rows], [numbers(row["ratio"])[0] for row in rows]
    colours = [MISSED if "missed" in row["target"] else MET for row in rows]
    axes.barh(names, ratios, color=colours, log=True)
    targets = [numbers(row["target"])[0] for row in rows]
    for row, end in zip(rows, map(max, ratios, targets), strict=True):
        axes.text(1.15 * end, row["work"], f"{row['ratio']}×", va="center")
    label = "target (orange if missed)"
    axes.scatter(targets, names, marker="|", s=220, color="black", label=label, zorder=3)
    axes.set(title="Times as fast as the reference", xlim=(1, 3 * max(ratios)))
    axes.legend(loc="upper right")


def draw_growth(time: Any, memory: Any) -> None:
    rows = [row for row in table("| rows | width") if row["cores"] == "2"]
    for width, group in groupby(rows, lambda row: row["width"]):
        sizes = list(group)
        for command, colour in (("audit", MET), ("audit --seal", "#3a9a5c")):
            counts = [numbers(row["rows"])[0] for row in sizes]
            style = {"color": colour, "marker": "o", "linestyle": "-" if width == "384" else "--"}
            for at, axes in enumerate((time, memory)):
                costs = [numbers(row[command])[at] for row in sizes]
                axes.plot(counts, costs, label=f"{command}, {width} wide", **style)
    time.set(title="Seconds", xscale="log", yscale="log")
    memory.set(title="Peak memory, MB", xscale="log", xlabel="rows", ylim=0)
    time.legend(fontsize="small")


if __name__ == "__main__":
    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplot_mosaic("RT\nRM")
    draw_ratios(panels["R"])
    draw_growth(panels["T"], panels["M"])
    figure.savefig(PAGE.with_suffix(".png"), dpi=100)
