"""The tools of GitHub's MCP server, which may not be copied here.

`INTEROP_DATA` names the folder that holds `public/github-mcp-tools.json`.
"""

import json
import os
from pathlib import Path

import pytest

from gate.rig import Rig, code

LISTED = json.loads(
    (Path(os.environ["INTEROP_DATA"]) / "public/github-mcp-tools.json").read_bytes()
)
TOOLS = LISTED["tools"] if isinstance(LISTED, dict) else LISTED
USUAL = {"path": "src/private/token.json", "url": "https://github.com/ada/notes", "owner": "ada"}


def example(schema, name=""):
    """A value that fits `schema`, with every member that it lists."""
    schema = next(iter(schema.get("oneOf") or schema.get("anyOf") or [schema]))
    if "enum" in schema:
        return schema["enum"][0]
    kind = schema.get("type", "string")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            return {key: example(inner, key) for key, inner in schema.get("properties", {}).items()}
        case "array":
            return [example(schema.get("items", {}))]
        case "boolean":
            return True
        case "number" | "integer":
            return schema.get("minimum", 1)
    return USUAL.get(name, "notes")


@pytest.fixture
def rig(tmp_path):
    yield (rig := Rig(tmp_path))
    rig.stop()


def test_every_tool_that_reads_runs_and_every_other_asks(rig):
    rig.offer(*TOOLS)
    client = rig.connect("--allow-host", "api.github.com", config="[budgets]\npending_seconds = 1")
    assert client.ask("tools/list")["result"]["tools"] == TOOLS and len(TOOLS) == 114
    calls = {
        tool["name"]: client.begin(tool["name"], **example(tool["inputSchema"])) for tool in TOOLS
    }
    expected = {
        tool["name"]: "OK" if tool["annotations"]["readOnlyHint"] else "APPROVAL_PENDING"
        for tool in TOOLS
    }
    assert {name: code(client.result(call)) for name, call in calls.items()} == expected
    client.close()
    assert rig.verdict() == "verified"
