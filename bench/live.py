"""A seal that advances: what ten writes and a search cost, at one size and at ten times that."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import lancedb
import pyarrow as pa
from process import measure, program
from ratios import Ratio, interleaved_medians
from table import DIMENSIONS, batches
from tables import PRIVATE, PUBLIC, ROWS, TABLE_ARGS, Table

WRITTEN = HITS = 10
WRITES, SEARCHES = 9, 41
SEAL = ["--seal", "docs.seal"]
# The logarithm of a million over that of a hundred thousand.
LOGARITHMIC = 1.2


@dataclass(frozen=True)
class Costs:
    """In milliseconds: of the processor for the first two, and of the clock for the searches."""

    seal: float
    write: float
    search: float
    sealed_search: float


def write(folder: Path, turn: int) -> float:
    """Half of the rows replace old ones, and half are new."""
    rows = pa.Table.from_batches(batches(WRITTEN, seed=10 + turn)).to_pylist()
    for at, row in enumerate(rows):
        row["id"] = f"{'chunk' if at % 2 else 'new'}-{9973 * at + turn}"
    (folder / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    flags = [*TABLE_ARGS, *PRIVATE, *SEAL, "--model", "m", "--chunks", "rows.jsonl", "--json"]
    return measure([program("vectorpin"), "ingest", *flags], folder, "written", WRITTEN).cpu_seconds


def search(folder: Path, flags: list[str]) -> float:
    flags = [*TABLE_ARGS, *PUBLIC, *flags, "--vector", "query.json", "--json"]
    return measure([program("vectorpin"), "search", *flags], folder, "hits", HITS).seconds


def costs(folder: Path, rows: int) -> Costs:
    table = Table(folder, rows, DIMENSIONS)
    table.run("sign")
    stored = lancedb.connect(folder / "db").open_table("docs")
    stored.create_index("id", config=lancedb.index.BTree())
    stored.create_index("vector", config=lancedb.index.IvfPq(num_partitions=round(rows**0.5 / 4)))
    seal = table.run("seal").cpu_seconds
    writes = median(write(folder, turn) for turn in range(WRITES))
    (folder / "query.json").write_text(json.dumps(next(batches(1, seed=2))["vector"][0].as_py()))
    searches = interleaved_medians(SEARCHES, (partial(search, folder, own) for own in ([], SEAL)))
    table.rows += WRITES * WRITTEN // 2
    table.run("audit --seal")
    return Costs(*(1e3 * seconds for seconds in (seal, writes, *searches)))


def seals(folder: Path) -> Iterator[Ratio]:
    small, large = (costs(folder / str(rows), rows) for rows in (ROWS // 10, ROWS))
    work, tenth = "`ingest --seal` of ten rows, CPU", "At a tenth of the rows"
    yield Ratio(work, "A full `seal`", "ms", large.write, large.seal, 10)
    yield Ratio("The same", tenth, "ms", large.write, small.write, most=LOGARITHMIC)
    yield Ratio("`search --seal`", "`search`", "ms", large.sealed_search, large.search, most=1.5)
    shares = (100 * size.sealed_search / size.search for size in (large, small))
    yield Ratio("That ratio", tenth, "%", next(shares), next(shares), most=LOGARITHMIC)
