"""A verified top-10 search beside the same query unverified, from Rust and from Python."""

import json
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import lancedb
from process import Command, measure, output, program
from ratios import Ratio, interleaved_medians
from table import WIDTHS, columns
from tables import PUBLIC, TABLE_ARGS, Table

from pinproof.stores import Guard
from pinproof.stores.lancedb import PinnedTable
from pinproof.vectorpin import Verifier

ROWS = 100_000
QUERIES = 400
HITS = 10
COMMANDS = 9
SCRIPT = f"""import json, lancedb
query = lancedb.connect("db").open_table("docs").search(json.load(open("query.json")))
print(json.dumps(dict(hits=len(query.limit({HITS}).to_arrow()))))"""


def from_rust(folder: Path, queries: Any) -> list[list[float]]:
    queries.astype("<f4").tofile(folder / "queries.f32")
    lines = output([program("bench-lance"), "search", str(queries.shape[1])], folder).splitlines()
    return [[float(seconds) for seconds in line.split()] for line in lines]


def from_python(folder: Path, queries: Any) -> list[list[float]]:
    table = lancedb.connect(folder / "db").open_table("docs")
    verifier = Verifier({"k": (folder / "keys/k.pub").read_bytes()})
    sides = [table, PinnedTable(table, Guard(verifier=verifier, on_bad="raise"))]
    times = [[0.0, 0.0] for _ in queries]
    for turn, query in enumerate(queries):
        # The second run of a query finds more in the caches, so they take turns at going first.
        for side in (turn % 2, 1 - turn % 2):
            start = time.perf_counter()
            hits = sides[side].search(query).limit(HITS).to_arrow()
            times[turn][side] = time.perf_counter() - start
            assert len(hits) == HITS
    return times


def whole_command(folder: Path, query: Any) -> Ratio:
    """Both sides start, open the table and load its index. Python's hits are not verified."""
    (folder / "query.json").write_text(json.dumps(query.tolist()))
    ours: Command = [program("vectorpin"), "search", *TABLE_ARGS, *PUBLIC]
    ours += ["--vector", "query.json", "--json"]

    def run(command: Command) -> float:
        return 1e3 * measure(command, folder, "hits", HITS).seconds

    theirs: Command = [sys.executable, "-c", SCRIPT]
    costs = interleaved_medians(COMMANDS, (partial(run, command) for command in (ours, theirs)))
    work = f"The command `search`, {len(query):,} wide"
    return Ratio(work, "A Python script", "ms", costs[0], costs[1], most=1)


def searches(folder: Path) -> Iterator[Ratio]:
    for width in WIDTHS:
        table = Table(folder / str(width), ROWS, width)
        table.run("sign")
        lancedb.connect(table.folder / "db").open_table("docs").create_index(
            "vector", config=lancedb.index.IvfPq()
        )
        _, _, queries = columns(QUERIES, width, seed=2)
        costs = {}
        for language, search in (("Rust", from_rust), ("Python", from_python)):
            times = zip(*search(table.folder, queries), strict=True)
            unverified, costs[language] = (1e3 * median(side) for side in times)
            work = f"A verified top 10 from {language}, {width:,} wide"
            yield Ratio(work, "Unverified", "ms", costs[language], unverified, most=1.1)
        work = f"From Rust, {width:,} wide"
        yield Ratio(work, "From Python", "ms", costs["Rust"], costs["Python"], most=1)
        yield whole_command(table.folder, queries[0])
