"""The time and the peak memory of a command.

Linux counts a parent's memory in its child's peak, so the command is started by this small file.
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

Command = list[str | Path]


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    cpu_seconds: float = 0.0


def program(name: str) -> Path:
    return Path(os.environ["PROGRAMS"]) / name


def output(command: Command, folder: str | Path) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed: {done.stderr}")
    return done.stdout


def measure(
    command: Command, folder: str | Path, counter: str, rows: int, code: int = 0, cores: int = 2
) -> Run:
    """Runs `command` on so many cores. Its JSON must show that it dealt with all `rows`."""
    launcher: Command = [sys.executable, "-S", Path(__file__).resolve(), str(cores)]
    printed, _, usage = output([*launcher, *command], folder).rpartition("\0")
    status, *costs = json.loads(usage)
    counts = json.loads(printed or "{}")
    done = counts.get("audit", counts).get(counter)
    if status != code or (len(done) if isinstance(done, list) else done) != rows:
        sys.exit(f"{command} exited with {status}, and did not do {rows} rows: {printed[:500]!r}")
    return Run(*costs)


if __name__ == "__main__":
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
    seconds, megabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6
    code, cpu_seconds = os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime
    print("\0" + json.dumps([code, seconds, megabytes, cpu_seconds]))
