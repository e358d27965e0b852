"""The scenes of the pages on the gate."""

import json
from pathlib import Path

from guides import pages
from guides.scenes import SERVE, identity, scene
from support import ROOT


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


def a_server(desk):
    Path("project").mkdir()
    desk.sh(f"export PATH='{ROOT}/node_modules/.bin':$PATH")


@scene("docs/gate.md", "agentgate doctor")
@scene("README.md", "agentgate wrap")
def a_client(desk):
    a_server(desk)
    entry = {"command": "mcp-server-filesystem", "args": ["./project"]}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"files": entry}}))
    yield


@scene("docs/gate.md", "agentgate mcp --trail")
def the_server_runs(desk):
    yield
    assert "running on stdio" in desk.output and "warning" not in desk.output


@scene("docs/gate.md", "agentgate approvals$")
def a_request(desk):
    Path("write.clad.toml").write_text(
        'tool.name = "delete_file"\ncommand.exec = ["true"]\n[output]'
    )
    assert "APPROVAL_PENDING" in desk.sh("agentgate contract run write.clad.toml", 1)
    desk.sh(f"id={desk.json('agentgate approvals --json')[0]['id']}")
    yield
    assert "local calls delete_file" in desk.output


@scene("docs/gate-reference.md", "agentgate mcp --listen")
def the_configuration_loads(desk):
    a_server(desk)
    save("docs/gate-reference.md", "toml", "gate.toml")
    save("docs/gate-reference.md", "cedar", "rules.cedar")
    desk.sh("agentgate mcp --config gate.toml -- mcp-server-filesystem project < /dev/null")
    yield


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
