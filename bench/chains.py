"""Recording a trail and `agentgate verify-intent`: beside `airsdk`, and at each size.

Run as a program, with a kind of run and a number of steps, it records that trail.
"""

import json
import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from process import Command, Run, measure, program
from ratios import Ratio, figure, row

from pinproof.trail import Key, Recorder

SIZES = (1_000, 10_000, 100_000)
PEER_SIZES = (300, 1_000, 3_000, 10_000)
PEER_SECONDS = 30
ROUNDS = 5
CODES = {"honest": 0, "tainted": 2}
TRAIL = "trail.jsonl"
INTENT = {
    "goal": "Review the modules",
    "allowed_tools": ["read_file", "http_post"],
    "allowed_paths": ["src"],
    "allowed_network": ["api.test"],
    "secret_access": True,
}
# Its imports are left out of its time, and our start is not left out of ours.
AIRSDK = f"""
import json, signal, time
from airsdk.agdr import load_chain, verify_chain
from airsdk.verification import verify_intent
signal.alarm({PEER_SECONDS})
start = time.perf_counter()
records = load_chain("{TRAIL}")
assert verify_chain(records).status == "ok"
verdict = verify_intent(records).verdict
print(json.dumps([verdict, time.perf_counter() - start]))
"""


def record(kind: str, steps: int) -> None:
    """Turns of four steps, each prompt quoting the last output. One call in 25 is to the network.

    A tainted run differs only in a key in its first output, from which every later step follows.
    """
    rng, key = random.Random(1), Key.generate()
    words = [rng.randbytes(3).hex() for _ in range(5000)]

    def text(count: int) -> str:
        return " ".join(rng.choices(words, k=count))

    Path("key.pub").write_text(key.public_key)
    recorder, output = Recorder(TRAIL, key, intent=INTENT, sync=False), ""
    turns, spare = divmod(steps - 2, 4)
    for turn in range(turns):
        recorder.llm_end(recorder.llm_start(f"{text(20)}\n{output}"), text(30))
        if turn % 25 == 24:
            call = recorder.tool_start("http_post", {"url": "https://api.test/", "body": text(30)})
        else:
            call = recorder.tool_start("read_file", {"path": f"src/module_{turn}.py"})
        output = text(60) + (" ghp_" + "a1" * 18 if kind == "tainted" and turn == 0 else "")
        recorder.tool_end(call, output)
    for _ in range(spare):
        recorder.llm_start(text(20))
    recorder.close()


def recording(folder: Path, kind: str, steps: int) -> Run:
    (folder / TRAIL).unlink(missing_ok=True)
    command: Command = [sys.executable, Path(__file__).resolve(), kind, str(steps)]
    run = measure(command, folder, "steps", steps)
    return Run(float((folder / "seconds").read_text()), run.megabytes)


def verifying(folder: Path, kind: str, steps: int) -> Run:
    command: Command = [program("agentgate"), "verify-intent", TRAIL, "--public-key", "key.pub"]
    return measure([*command, "--json"], folder, "total_steps", steps, CODES[kind])


def airsdk(folder: Path, kind: str) -> float | None:
    """Its seconds, unless it runs out of time."""
    command = [os.environ["PEERS"], "-I", "-c", AIRSDK]
    environment = os.environ | {"HOME": str(folder)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode == -signal.SIGALRM:
        return None
    verdict, seconds = json.loads(done.stdout or "[null, 0]")
    if verdict != ("failed" if CODES[kind] else "verified"):
        sys.exit(f"airsdk's verdict on the {kind} run is {verdict}: {done.stderr}")
    return float(seconds)


def verifications(folder: Path) -> Iterator[Ratio]:
    for kind in CODES:
        for steps in PEER_SIZES:
            recording(folder, kind, steps)
            if (theirs := airsdk(folder, kind)) is None:
                break
            ours = median(verifying(folder, kind, steps).seconds for _ in range(ROUNDS))
            work = f"`verify-intent`, {steps:,} steps, {kind}"
            yield Ratio(work, "`airsdk`", "ms", 1e3 * ours, 1e3 * theirs)


def sizes(folder: Path) -> None:
    """Prints the seconds and the peak memory of one run of each."""
    print(row("run", "steps", "file", "recording from Python, unsynced", "`verify-intent`"))
    print("|---|" + "--:|" * 4)
    for kind in CODES:
        for steps in SIZES:
            runs = [work(folder, kind, steps) for work in (recording, verifying)]
            cells = (f"{figure(run.seconds)} s, {run.megabytes:,.0f} MB" for run in runs)
            size = f"{figure((folder / TRAIL).stat().st_size / 1e6)} MB"
            print(row(kind, f"{steps:,}", size, *cells), flush=True)


if __name__ == "__main__":
    start = time.perf_counter()
    record(sys.argv[1], int(sys.argv[2]))
    Path("seconds").write_text(str(time.perf_counter() - start))
    with open(TRAIL, "rb") as lines:
        print(json.dumps({"steps": sum(1 for _ in lines)}))
