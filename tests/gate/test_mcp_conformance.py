"""MCP's own conformance suite: with the gate before a server, and as a remote server's client."""

import os
import subprocess
from pathlib import Path

import pytest

from gate.rig import AGENTGATE, NODE, running
from servers.process import free_port
from support import ROOT

HERE = Path(__file__).parent
SUITE = [
    os.environ["NODE_22"],
    ROOT / "node_modules/@modelcontextprotocol/conformance/dist/index.js",
]
PLAIN = "initialize tools_call elicitation-sep1034-client-defaults sse-retry"
# The others need a client id that is a URL, or a grant with no person, which the gate lacks.
# One has metadata that names another issuer than its own address, which the SDK refuses.
OAUTH = """metadata-default metadata-var1 metadata-var2 metadata-var3 scope-from-www-authenticate
    scope-from-scopes-supported scope-omitted-when-undefined scope-step-up scope-retry-limit
    token-endpoint-auth-basic token-endpoint-auth-post token-endpoint-auth-none pre-registration
    2025-03-26-oauth-endpoint-fallback resource-mismatch
    offline-access-scope offline-access-not-supported"""


def run_suite(rig, *args):
    command = list(map(str, [*SUITE, *args]))
    done = subprocess.run(command, cwd=rig.path, env=rig.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout + done.stderr


def test_a_server_behind_the_gate_passes_every_scenario(rig):
    gate = [AGENTGATE, "mcp", "--unflag", "*", "--", NODE, HERE / "conformance_server.js"]
    port = free_port()
    with running(rig, [NODE, HERE / "bridge.js", port, *gate], port, env=rig.env) as url:
        report = run_suite(rig, "server", "--url", url)
    assert report.count("✓") == 30 and "✗" not in report, report


@pytest.mark.parametrize("scenario", PLAIN.split() + [f"auth/{name}" for name in OAUTH.split()])
def test_the_gate_as_a_client_of_a_remote_server(rig, scenario):
    rig.env["BROWSER"] = rig.browser()
    client = f"{NODE} {HERE / 'conformance_client.js'} {AGENTGATE}"
    assert ", 0 failed" in run_suite(rig, "client", "--scenario", scenario, "--command", client)
