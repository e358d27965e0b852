"""`vectorpin` on whole LanceDB tables: beside the reference and a bare scan, and at each size."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pyarrow as pa
from process import Command, Run, measure, output, program
from ratios import Ratio, figure, row
from table import DIMENSIONS, append_all, columns, create
from vectorpin import Signer
from vectorpin.adapters.lancedb import LanceDBAdapter

ROWS = 1_000_000
ROUNDS = 3
ATTACHED_ROWS = 200
# Rows, the width of their vectors, and the cores to run on.
SIZES = [(100_000, DIMENSIONS, [2]), (1_000_000, DIMENSIONS, [1, 2])]
# Ten million rows fit in the page cache only with narrow vectors.
SIZES += [(1_000_000, 8, [2]), (10_000_000, 8, [2])]

TABLE_ARGS = ["db", "--table", "docs"]
PUBLIC = ["--public-key", "keys/k.pub", "--key-id", "k"]
PRIVATE = ["--private-key", "keys/k.priv"]
COMMANDS = {
    "sign": ["sign", *TABLE_ARGS, *PRIVATE, "--model", "m"],
    "seal": ["seal", *TABLE_ARGS, *PRIVATE, "--output", "docs.seal"],
    "audit": ["audit", *TABLE_ARGS, *PUBLIC],
    "audit --seal": ["audit", *TABLE_ARGS, *PUBLIC, "--seal", "docs.seal"],
}


class Table:
    """An unsigned table and a key, in `folder`."""

    def __init__(self, folder: Path, rows: int, width: int, *, has_fields: bool = False) -> None:
        self.folder, self.rows = folder, rows
        create(folder / "db", rows, width, has_fields=has_fields)
        output([program("vectorpin"), "keygen", "--key-id", "k"], folder)

    def run(self, name: str, cores: int = 2) -> Run:
        # Or the kernel would write the last step's files during this one.
        os.sync()
        command: Command = [program("vectorpin"), *COMMANDS[name], "--json"]
        counter = "pinned" if name == "sign" else "verified_ok"
        return measure(command, self.folder, counter, self.rows, cores=cores)

    def floor(self) -> Run:
        return measure([program("bench-lance"), "floor"], self.folder, "hashed", self.rows)

    def reference(self) -> Run:
        command: Command = [Path(sys.executable).with_name("vectorpin"), "audit-lancedb", "--uri"]
        command += [*TABLE_ARGS, *PUBLIC, "--source-column", "text"]
        return measure(command, self.folder, "verified_ok", self.rows)


def attach_pin(folder: Path, width: int) -> float:
    """The reference's seconds a row. The table is tiny, which is its best case."""
    create(folder, ATTACHED_ROWS, width).add_columns(pa.field("vectorpin", pa.string()))
    adapter, signer = LanceDBAdapter.connect(str(folder), "docs"), Signer.generate("k")
    rows = list(zip(*columns(ATTACHED_ROWS, width), strict=True))
    start = time.perf_counter()
    for id, text, vector in rows:
        adapter.attach_pin(id, signer.pin(text, "m", vector))
    return (time.perf_counter() - start) / ATTACHED_ROWS


def median_run(runs: tuple[Run, ...]) -> Run:
    return Run(median(run.seconds for run in runs), max(run.megabytes for run in runs))


def compare_audits(table: Table, name: str) -> Iterator[Ratio]:
    table.run("seal")
    rounds = [(table.run("audit"), table.run("audit --seal"), table.floor()) for _ in range(ROUNDS)]
    audit, sealed, floor = map(median_run, zip(*rounds, strict=True))
    theirs, peer = table.reference(), "`audit-lancedb`"
    yield Ratio(f"`audit`, {name}", peer, "s", audit.seconds, theirs.seconds, 35)
    yield Ratio("Its memory", peer, "MB", audit.megabytes, theirs.megabytes, most=0.25)
    yield Ratio(f"`audit --seal`, {name}", peer, "s", sealed.seconds, theirs.seconds, 80)
    yield Ratio("The same", "The floor", "s", sealed.seconds, floor.seconds, most=1.25)


def audits(folder: Path) -> Iterator[Ratio]:
    table = Table(folder / "signed", ROWS, DIMENSIONS)
    costs = table.run("sign").seconds / ROWS, attach_pin(folder / "tiny", DIMENSIONS)
    yield Ratio("`sign`, a row", "`attach_pin`", "µs", 1e6 * costs[0], 1e6 * costs[1], 500)
    yield from compare_audits(table, "signed in place")
    shutil.copytree(table.folder / "keys", folder / "appended/keys")
    append_all(table.folder / "db", folder / "appended/db")
    shutil.rmtree(table.folder)
    table.folder = folder / "appended"
    yield from compare_audits(table, "written by Python")


def records(folder: Path) -> Iterator[Ratio]:
    """What it costs to cover ten fields."""
    tables = [Table(folder / str(has), ROWS, DIMENSIONS, has_fields=has) for has in (True, False)]
    for table in tables:
        table.run("sign")
    rounds = [[table.run("audit") for table in tables] for _ in range(2 * ROUNDS - 1)]
    whole, bare = map(median_run, zip(*rounds, strict=True))
    yield Ratio(
        "`audit`, with ten fields", "With none", "s", whole.seconds, bare.seconds, most=1.25
    )


def sizes(folder: Path) -> None:
    """Prints the seconds and the peak memory of one run of each command."""
    print(row("rows", "width", "cores", *(f"`{name}`" for name in COMMANDS)))
    print("|" + "--:|" * (3 + len(COMMANDS)))
    for rows, width, counts in SIZES:
        with TemporaryDirectory(dir=folder) as home:
            table = Table(unsigned := Path(home) / "unsigned", rows, width)
            for cores in counts:
                # Lance never changes a file, so links make another unsigned table.
                table.folder = Path(home) / str(cores)
                shutil.copytree(unsigned, table.folder, copy_function=os.link)
                runs = [table.run(command, cores) for command in COMMANDS]
                cells = (f"{figure(run.seconds)} s, {run.megabytes:,.0f} MB" for run in runs)
                print(row(f"{rows:,}", width, cores, *cells), flush=True)
                shutil.rmtree(table.folder)
