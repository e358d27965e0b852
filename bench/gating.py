"""What the gate adds to a call; and the scan's speed, false alarms and hits."""

import base64
import importlib.metadata
import json
import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from process import Command, program
from ratios import Ratio, interleaved_medians, row

ROOT = Path(__file__).resolve().parent.parent
FILESYSTEM = ROOT / "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
ROUNDS, CALLS, PIECE = 20, 100, 16 << 10
CONFIG = 'allow = ["read_*"]\n[budgets]\ncalls_per_minute = 1000000'
POLICY = 'permit (principal, action, resource) when { context.path like "*.txt" };'


def reader(stack: ExitStack, command: Command, file: Path) -> Callable[[], float]:
    """Starts a server. The function gives the median milliseconds of some reads of `file`."""
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    server = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=quiet))
    assert server.stdin and server.stdout
    requests, answers = server.stdin, server.stdout

    def send(**message: object) -> None:
        requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        requests.flush()

    def read(number: int) -> float:
        params = {"name": "read_text_file", "arguments": {"path": str(file)}}
        start = time.perf_counter()
        send(id=number, method="tools/call", params=params)
        line = answers.readline()
        elapsed = time.perf_counter() - start
        assert json.loads(line)["result"]["content"][0]["text"] == file.read_text(), line
        return 1e3 * elapsed

    hello = {"protocolVersion": "2025-11-25", "clientInfo": {"name": "bench", "version": "1"}}
    send(id=0, method="initialize", params={**hello, "capabilities": {}})
    answers.readline()
    send(method="notifications/initialized")
    return lambda: median(map(read, range(1, CALLS + 1)))


def calls(folder: Path) -> Iterator[Ratio]:
    (folder / "work").mkdir()
    file, config = folder / "work/notes.txt", folder / "gate.toml"
    config.write_text(CONFIG)
    (folder / "rules.cedar").write_text(POLICY)
    server: Command = [os.environ["NODE"], FILESYSTEM, file.parent]
    gate: Command = [program("agentgate"), "mcp", "--config", config, "--allow-path", file.parent]
    with ExitStack() as stack:
        # A sync costs nothing on a file system in memory.
        memory = stack.enter_context(TemporaryDirectory(dir="/dev/shm"))
        options: dict[str, Command] = {
            "": ["--home", memory],
            ", under Cedar": ["--home", memory, "--policy", folder / "rules.cedar"],
            ", with its two syncs": ["--home", folder / "home"],
        }
        gated = ([*gate, *flags, "--", *server] for flags in options.values())
        sides = [reader(stack, command, file) for command in (server, *gated)]
        for size in (100, 1000):
            file.write_bytes((ROOT / "README.md").read_bytes()[:size])
            direct, *times = interleaved_medians(ROUNDS, sides)
            yield Ratio(f"Read {size:,} bytes, gated", "The server alone", "ms", times[0], direct)
            for name, taken in zip(options, times, strict=True):
                if "syncs" in name:
                    yield Ratio(f"The same{name}", "The server alone", "ms", taken, direct)
                else:
                    yield Ratio(
                        f"What the gate adds{name}", "The limit", "ms", taken - direct, 1, most=1
                    )


def scan(texts: Iterable[str]) -> list[dict[str, Any]]:
    lines = "".join(json.dumps(text) + "\n" for text in texts).encode()
    done = subprocess.run([program("bench-scan")], input=lines, capture_output=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def readmes() -> dict[str, set[str]]:
    """Those of our dependencies, by registry."""
    command = ["cargo", "metadata", "--locked", "--format-version=1"]
    crates = json.loads(subprocess.check_output(command, cwd=ROOT))["packages"]
    folders = [Path(crate["manifest_path"]).parent for crate in crates if crate["source"]]
    packages = [manifest.parent for manifest in ROOT.glob("node_modules/**/package.json")]

    def read(folders: list[Path]) -> set[str]:
        files = (file for folder in folders for file in folder.glob("[Rr][Ee][Aa][Dd][Mm][Ee]*"))
        return {file.read_text("utf-8", "replace") for file in files if file.is_file()}

    described = (
        package.read_text("METADATA") or "" for package in importlib.metadata.distributions()
    )
    python = {text.partition("\n\n")[2] for text in described} - {""}
    return {"crates.io": read(folders), "npm": read(packages), "PyPI": python}


def scans(_: Path) -> Iterator[Ratio]:
    whole = "\n".join(sorted(set().union(*readmes().values()))).encode()
    pieces = [whole[at : at + PIECE] for at in range(0, len(whole) - PIECE, PIECE)]
    kinds = {
        "READMEs": [piece.decode(errors="ignore") for piece in pieces],
        "base64": [base64.b64encode(piece[: PIECE * 3 // 4]).decode() for piece in pieces],
    }
    for kind, texts in kinds.items():
        times = sorted(1e3 * result["seconds"] for result in scan(texts))
        for name, time_taken in [
            ("median", median(times)),
            ("99th centile", times[-len(times) // 100]),
        ]:
            yield Ratio(f"Scan 16 KB of {kind}, {name}", "The limit", "ms", time_taken, 3, most=1)


def hits(_: Path) -> None:
    groups: dict[str, list[str]] = defaultdict(list)
    for registry, texts in readmes().items():
        groups[f"READMEs from {registry}"] += texts
    for line in (ROOT / "bench/scan-examples.jsonl").read_bytes().splitlines():
        example = json.loads(line)
        groups[f"Model-labelled {example['label']}: {example['style']}"].append(example["text"])
    print(
        row(
            "texts",
            "count",
            "taken for an injection",
            "with a secret redacted",
            "with personal data",
        )
    )
    print("|---|" + "--:|" * 4)
    secrets = {"private_key", "token", "password"}
    for name, group in groups.items():
        found = scan(group)
        suspected = sum(bool(result["suspected"]) for result in found)
        kinds = [set(result["redacted"]) for result in found]
        redacted = (
            sum(bool(names & secrets) for names in kinds),
            sum(bool(names - secrets) for names in kinds),
        )
        print(row(name, len(found), suspected, *redacted))
