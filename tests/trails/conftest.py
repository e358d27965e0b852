import json
import os
import subprocess
from pathlib import Path

import pytest

from agents.conftest import authority, folder, org, serve  # noqa: F401
from identities import ENVIRONMENT
from pinproof.trail import Key, Recorder
from trails.running import INTENT, Gate, Publisher, tidy


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


@pytest.fixture
def key():
    return Key.generate()


@pytest.fixture
def trust(key):
    return ["--public-key", key.public_key]


@pytest.fixture
def record(gate, key):
    """Records one closed run, in which the agent does each of `acts`."""

    def run(*acts, name="run.jsonl", key=key, **options):
        recorder = Recorder(gate.path / name, key, **{"intent": INTENT, "sync": False} | options)
        for act in acts or [tidy]:
            act(recorder)
        recorder.close()
        return gate.path / name

    return run


@pytest.fixture
def publisher(gate):
    return Publisher(gate, "first")


@pytest.fixture
def skill(gate):
    (gate.path / "skill/notes").mkdir(parents=True)
    gate.write("skill/SKILL.md", "---\nname: greeter\n---\nSay hello.\n")
    # A walk of the folder and a sort of the whole paths put these in different orders.
    for name in ["notes/a.txt", "notes.txt", "notes-é😀", ".hidden"]:
        gate.write(f"skill/{name}", name.encode() + b"\xff\r\n")
    gate.write("skill/empty", "")
    return gate.path / "skill"


@pytest.fixture(scope="session")
def peer(tmp_path_factory):
    """Calls the functions of peer_libraries.py, in one process since it is slow to start."""
    with subprocess.Popen(
        [os.environ["PEERS"], "-I", Path(__file__).with_name("peer_libraries.py")],
        env=ENVIRONMENT | {"HOME": str(tmp_path_factory.mktemp("home"))},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def ask(*call):
            print(json.dumps(call, default=str), file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
            assert "error" not in answer, answer["error"]
            return answer["value"]

        yield ask
