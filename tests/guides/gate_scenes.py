"""The scenes of the pages on the gate."""

import json
import os
from pathlib import Path

from guides import pages
from guides.scenes import SERVE, identity, scene
from support import ROOT

FILESYSTEM = ROOT / "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"


def save(page, language, name):
    [block] = [text for kind, text in pages.blocks(pages.read(page)) if kind == language]
    Path(name).write_text(block)


def a_worker(desk):
    """A credential of example.com for the gate."""
    identity(desk)
    desk.sh("agentpin agent add worker --capabilities 'execute:*'")
    desk.sh(SERVE)
    return desk.sh(
        "agentpin issue --agent-id worker --audience gate.example.net 2>/dev/null"
    ).strip()


@scene("docs/gate.md", "agentgate mcp --home")
@scene("README.md", "agentgate mcp")
def a_server(desk):
    Path("project").mkdir()
    script = desk.aside.write(
        "mcp-server-filesystem", f'#!/bin/sh\nexec "{os.environ["NODE"]}" "{FILESYSTEM}" "$@"'
    )
    script.chmod(0o755)
    desk.sh(f"export PATH='{script.parent}':$PATH AGENTGATE_HOME=state")
    yield
    assert "the trail is" in desk.output and "warning" not in desk.output


@scene("docs/gate.md", "agentgate approvals --config")
def a_request(desk):
    save("docs/gate.md", "toml", "gate.toml")
    save("docs/gate.md", "cedar", "rules.cedar")
    Path("write.clad.toml").write_text(
        'tool.name = "write_file"\ncommand.exec = ["true"]\n[output]'
    )
    assert "APPROVAL_PENDING" in desk.sh(
        "agentgate contract run write.clad.toml --config gate.toml", 1
    )
    desk.sh(f"id={desk.json('agentgate approvals --json --config gate.toml')[0]['id']}")
    yield
    assert "assistant calls write_file" in desk.output


@scene("docs/contracts.md", "agentgate contract validate")
def a_contract(desk):
    Path("tools").mkdir()
    Path("notes.txt").write_text("a\nb\n")
    save("docs/contracts.md", "toml", "tools/count.clad.toml")
    yield


@scene("docs/contracts.md", "agentgate contract run")
def the_lines_are_counted(desk):
    yield
    assert json.loads(desk.output)["results"] == {"raw_output": "2 notes.txt\n"}


@scene("docs/contracts.md", "agentgate serve")
def an_agent_with_a_credential(desk):
    token = a_worker(desk)
    desk.names["get_token"], desk.js = (lambda: token), (f"const getToken = () => '{token}';", "")
    yield
