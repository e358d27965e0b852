"""Times `vectorpin audit` beside bare reads of the same rows, and fails if a target is missed."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from process import Command, Run, measure, program

MAX_SLOWDOWN = 1.5
MIN_BUSY = 0.85
MAX_GROWTH = 1.25
# What the set of ids, which finds repeats, may take for each row.
ID_BYTES = 30
HERE = Path(__file__).resolve().parent
CHROMA_PAGE = 2000


@dataclass
class Result:
    audit: Run
    bare: float
    # The same audit with a key of another id: it reads and parses all, and verifies nothing.
    keyless: float
    # The share of all cores that the audit and the server together kept busy.
    busy: float


def read_postgres(location: str, table: str, rows: int) -> None:
    """The same columns in binary, by COPY, thrown away unparsed."""
    query = f"COPY (SELECT id, text, embedding, vectorpin FROM {table}) TO STDOUT (FORMAT binary)"
    command: Command = [Path(os.environ["POSTGRES"]) / "psql", "-X", location, "-c", query]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def read_chroma(location: str, table: str, rows: int) -> None:
    """The same records over HTTP, page after page, thrown away unparsed."""
    server = HTTPConnection(location.removeprefix("chroma://"))
    collections = "/api/v2/tenants/default_tenant/databases/default_database/collections"
    server.request("GET", f"{collections}/{table}")
    path = f"{collections}/{json.load(server.getresponse())['id']}/get"
    for offset in range(0, rows, CHROMA_PAGE):
        page = {"offset": offset, "limit": CHROMA_PAGE}
        body = json.dumps({**page, "include": ["embeddings", "documents", "metadatas"]})
        server.request("POST", path, body, {"Content-Type": "application/json"})
        response = server.getresponse()
        while response.read(1 << 20):
            pass
        if response.status != 200:
            sys.exit(f"Chroma answered {response.status}")


def idle_and_total_ticks() -> tuple[int, int]:
    ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:8]]
    return ticks[3] + ticks[4], sum(ticks)


def compare(
    audit: Command, bare: Callable[[], None], folder: str, rows: int, repeats: int
) -> Result:
    audits, bares, keyless, busy = [], [], [], []
    for _ in range(repeats):
        start = time.perf_counter()
        bare()
        bares.append(time.perf_counter() - start)
        unknown: Command = [*audit, "--key-id", "another"]
        keyless.append(measure(unknown, folder, "verification_failed", rows, code=1).seconds)
        before = idle_and_total_ticks()
        audits.append(measure(audit, folder, "verified_ok", rows))
        idle, total = (b - a for a, b in zip(before, idle_and_total_ticks(), strict=True))
        busy.append(1 - idle / total)
    seconds = statistics.median(run.seconds for run in audits)
    run = Run(seconds, max(run.megabytes for run in audits))
    return Result(run, *map(statistics.median, (bares, keyless, busy)))


def run_store(vectorpin: Path, store: str, sizes: list[int], repeats: int) -> bool:
    read = {"PostgreSQL": read_postgres, "Chroma": read_chroma}[store]
    serve: Command = [sys.executable, HERE / "served.py", store, *map(str, sizes)]
    results = []
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server,
    ):
        # Or `sign` would remember the last run's table at this address, and refuse to sign it anew.
        os.environ["XDG_STATE_HOME"] = folder
        location = server.stdout.readline().strip() if server.stdout else ""
        subprocess.run(
            [vectorpin, "keygen", "--key-id", "k"], cwd=folder, check=True, capture_output=True
        )
        for rows in sizes:
            table = f"docs_{rows}"
            table_args = [location, "--table", table, "--json"]
            sign: Command = [
                vectorpin,
                "sign",
                *table_args,
                "--model",
                "m",
                "--private-key",
                "keys/k.priv",
            ]
            signing = measure(sign, folder, "pinned", rows)
            if store == "PostgreSQL":
                # Signing leaves a dead version of each row, which both readers would have to pass.
                vacuum: Command = [Path(os.environ["POSTGRES"]) / "psql", "-Xq", location]
                subprocess.run([*vacuum, "-c", f"VACUUM FULL {table}"], check=True)
            audit: Command = [vectorpin, "audit", *table_args, "--public-key", "keys/k.pub"]
            result = compare(audit, partial(read, location, table, rows), folder, rows, repeats)
            print(
                f"| {store} | {rows:,} | {result.bare:.2f} | {result.keyless:.2f} "
                f"| {result.audit.seconds:.2f} "
                f"| {result.audit.seconds / result.bare:.2f} | {result.busy:.0%} "
                f"| {result.audit.megabytes:.0f} "
                f"| {signing.seconds:.1f} |",
                flush=True,
            )
            results.append(result)
    small, large = results[0], results[-1]
    bound = MAX_SLOWDOWN * large.bare
    is_quick = large.audit.seconds <= bound or (large.keyless <= bound and large.busy >= MIN_BUSY)
    ids = ID_BYTES * (sizes[-1] - sizes[0]) / 1e6
    return is_quick and large.audit.megabytes <= MAX_GROWTH * small.audit.megabytes + ids


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres-rows", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--chroma-rows", type=int, nargs="*", default=[20_000, 100_000])
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    print(
        "| store | rows | bare read, s | no key, s | `audit`, s | ratio | cores busy "
        "| peak MB | `sign`, s |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    stores = [("PostgreSQL", args.postgres_rows), ("Chroma", args.chroma_rows)]
    met = [
        run_store(program("vectorpin"), store, sizes, args.repeats)
        for store, sizes in stores
        if sizes
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
