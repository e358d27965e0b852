"""ToolClad's own example, which may not be copied here. `contract test` runs nothing."""

import json
import os
import shlex
from pathlib import Path

import pytest

from trails.running import Gate

CURL = Path(os.environ["INTEROP_DATA"]) / "public/toolclad/curl_fetch.clad.toml"
# An address and not a name, so that nothing is looked up either.
URL = "https://11.0.0.1/a"


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


def test_it_loads_with_no_warning(gate):
    done = gate.run("contract", "validate", CURL)
    assert (done.stdout, done.stderr) == ("curl_fetch is valid\n", "")
    schema = json.loads(gate.run("contract", "schema", CURL).stdout)["inputSchema"]
    assert (list(schema["properties"]), schema["required"]) == (
        ["url", "method", "headers"],
        ["url"],
    )


@pytest.mark.parametrize("header", [[], ["-H", "X-Trace: a b"]])
def test_its_command(gate, header):
    flags = [f"--arg=url={URL}", *(f"--arg=headers={value}" for value in header[1:])]
    words = shlex.split(gate.run("contract", "test", CURL, *flags).stdout)
    assert words[-3 - len(header) :] == ["-w", "\\n%{http_code}", *header, URL]


@pytest.mark.parametrize("host", ["127.0.0.1:8080", "localhost", "10.0.0.1", "db.internal"])
def test_it_is_aimed_at_nothing_internal(gate, host):
    done = gate.run("contract", "test", CURL, f"--arg=url=http://{host}/", code=1)
    assert "block_internal refuses" in done.stderr
