"""Callers over HTTP: MCP, the three endpoints, and the wrappers."""

import asyncio
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from gate.rig import ORDER, TOKEN, tool
from identities import Org, wait_for
from pinproof import PinproofError
from pinproof.gate import Gate
from support import ROOT


def post(url, token, body, **headers):
    headers |= {"Authorization": f"AgentPin {token}"} if token else {}
    headers |= {"Accept": "application/json, text/event-stream"}
    return httpx2.post(url, json=body, headers=headers, trust_env=False, timeout=60)


def session(url, token, steps, mode="auto"):
    async def main():
        headers = {"Authorization": f"AgentPin {token}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            return await steps(client)

    return asyncio.run(main())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_capabilities_bound_the_tools(rig, org, token, mode):
    config = rig.write("gate.toml", '[tools.read_file]\ncapability = "read:notes"')
    url = rig.listen("mcp", org, "--config", config, "--allow", "*", "--", *rig.command)

    async def steps(client):
        assert sorted(tool.name for tool in (await client.list_tools()).tools) == [
            "echo",
            "read_file",
        ]
        assert not (await client.call_tool("echo", {"a": 1})).is_error
        refused = await client.call_tool("write_file", {})
        assert (
            "CALLER_NOT_ALLOWED: it needs the capability execute:write_file"
            in refused.content[0].text
        )

    credential = token("--capabilities", "execute:echo,read:notes")
    session(url, credential, steps, mode)
    rig.stop()
    assert {record["gate"]["agent"] for record in rig.records("tool_start")} == {
        "urn:agentpin:example.test:worker"
    }
    assert credential not in str(rig.lines("server/heard.jsonl")) + str(rig.lines())
    assert rig.verdict() == "verified"


def test_a_request_with_no_good_credential_reaches_nothing(rig, org, token, tmp_path):
    url = rig.listen("mcp", org, "--allow", "*", "--", *rig.command)
    stranger = Org(tmp_path, "other.test").issue("--audience", "gate.test")
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "echo"}}
    for credential in [None, "nonsense", token(audience="other.test"), stranger]:
        assert post(url, credential, call).status_code in (401, 403)
    assert post(url, token(), call, Origin="https://evil.test").status_code == 403
    assert rig.heard() == []
    assert post(url, token(), call).status_code == 200 and len(rig.heard()) == 1


def test_an_issuer_that_nobody_named_can_call_no_tool(rig, org, token):
    url = rig.listen("serve", org, "--allow", "*", issuer="*")
    assert post(f"{url}/v1/tool-call", token(), {"tool": "echo"}).status_code == 403


def test_http_is_not_served_open_or_in_the_clear(rig):
    assert (
        "needs --allow-issuer"
        in rig.run("mcp", "--listen", "127.0.0.1:0", "--", "true", code=1).stderr
    )
    assert "needs --allow-issuer" in rig.run("serve", code=1).stderr
    assert "--listen" in rig.run("mcp", "--allow-issuer", "a.test", "--", "true", code=2).stderr
    assert "in the clear" in rig.run("approvals", "serve", "--listen", "0.0.0.0:0", code=1).stderr


def test_constraints_bound_each_call(rig, org, token):
    config = rig.write(
        "gate.toml", 'classification = "internal"\n[tools.payroll]\nclassification = "restricted"'
    )
    url = rig.listen(
        "serve", org, "--config", config, "--allow", "*", "--allow-host", "a.test,b.test"
    )
    limits = {
        "allowed_domains": ["a.test"],
        "data_classification_max": "internal",
        "rate_limit": "4/hour",
    }
    credential = token("--constraints", json.dumps(limits))

    def status(name, **arguments):
        return post(
            f"{url}/v1/tool-call", credential, {"tool": name, "arguments": arguments}
        ).status_code

    assert [status("fetch", url=f"https://{host}/") for host in ("a.test", "b.test")] == [200, 403]
    assert [status("payroll"), status("echo"), status("echo")] == [403, 200, 403]


def test_the_three_endpoints(rig, org, token):
    tools = rig.write(
        "tools.json", {"tools": [tool("add", a={"type": "integer"}), tool("send_email")]}
    )
    url, credential = (
        rig.listen("serve", org, "--allow", "add,subtract,send_email", "--tools", tools),
        token(),
    )

    def ask(path, by=credential, **body):
        response = post(f"{url}/v1/{path}", by, body)
        return response.status_code, response.json().get("error_code") or response.json()

    assert ask("input", text="I am ada@example.org") == (
        200,
        {"decision": "allow", "text": "I am [REDACTED:email]"},
    )
    assert ask("input", text=ORDER) == (403, "INJECTION_SUSPECTED")
    assert ask("input", None, text="hello")[0] == 401
    assert ask("input", words="hello") == (400, "BAD_REQUEST")
    assert ask("tool-call", tool="add", arguments={"a": "1"}) == (403, "INVALID_ARGUMENTS")
    assert ask("tool-call", tool="subtract") == (403, "TOOL_NOT_ALLOWED")
    assert ask("tool-call", tool="send_email", wait_seconds=0) == (409, "APPROVAL_PENDING")
    rig.decide("approve")
    assert ask("tool-call", tool="send_email", wait_seconds=0)[0] == 200
    call = ask("tool-call", tool="add", arguments={"a": 1})[1]["call_id"]
    assert ask("tool-result", token(agent="scout"), call_id=call, result=1) == (404, "UNKNOWN_CALL")
    assert ask("tool-result", call_id=call, result=[TOKEN])[1]["result"] == ["[REDACTED:token]"]
    assert ask("tool-result", call_id=call, result=1) == (404, "UNKNOWN_CALL")
    rig.stop()
    assert rig.records("tool_end")[-1]["gate"] == {"no_result": "the gate closed first"}
    assert rig.verdict() == "verified"


def test_a_caller_that_polls_spends_one_call_and_learns_of_the_time_out(rig, org, token):
    config = rig.write("gate.toml", "[budgets]\ncalls = 1\napproval_seconds = 2")
    url, credential = rig.listen("serve", org, "--config", config, "--allow", "*"), token()

    def ask(to="ada"):
        call = {"tool": "send_email", "arguments": {"to": to}, "wait_seconds": 0}
        return post(f"{url}/v1/tool-call", credential, call).json()["error_code"]

    assert [ask(), ask("bo")] == ["APPROVAL_PENDING", "BUDGET_SPENT"]
    wait_for(lambda: not rig.waiting())
    assert [ask(), ask()] == ["APPROVAL_DENIED", "BUDGET_SPENT"]


def test_the_endpoints_refuse_a_domain_that_they_would_not_check(rig):
    config = rig.write("gate.toml", '[server]\ndomain = "tools.test"')
    assert (
        "give its signed tools with --tools" in rig.run("serve", "--config", config, code=1).stderr
    )


def test_a_credential_revoked_during_the_wait_runs_nothing(rig, org, token):
    url = rig.listen("mcp", org, "--allow", "*", "--", *rig.command)
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "delete_file"}}
    stolen = token()
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(post, url, stolen, call)
        wait_for(rig.waiting)
        org.run("revoke", "--credential", stolen)
        rig.publish(org)
        rig.decide("approve")
        assert "CALLER_NOT_ALLOWED: [CREDENTIAL_REVOKED]" in answer.result().text
    assert rig.heard() == []
    # The approval was the agent's, and is still there for its next credential.
    assert "Policy denied" not in post(url, token(), call).text and len(rig.heard()) == 1
    rig.stop()
    assert rig.verdict() == "verified"


@pytest.fixture
def served(rig, org):
    config = rig.write("gate.toml", '[[rewrite]]\ntool = "search"\nat_most = { limit = 2 }')
    return rig.listen("serve", org, "--config", config, "--allow", "search,send_email,fail")


def test_the_python_wrapper(rig, served, token):
    gate, ran = Gate(served, token), []

    @gate.tool
    def search(query, limit=50, language=None, **more):
        return {"hits": [query] * limit, **more}

    @gate.tool
    async def send_email(to):
        ran.append(to)

    @gate.tool
    def fail(words):
        raise KeyError(words)

    def refusal(function, *args):
        with pytest.raises(PinproofError) as caught:
            function(*args)
        return caught.value

    assert gate.input("from ada@example.org") == "from [REDACTED:email]"
    assert search("ada@example.org", page=1) == {"hits": ["[REDACTED:email]"] * 2, "page": 1}
    assert refusal(search, ORDER).code == refusal(gate.input, ORDER).code == "INJECTION_SUSPECTED"
    assert refusal(search, {1}).code == refusal(search, 2**64).code == "INVALID_ARGUMENT"
    assert refusal(gate.tool(lambda: ran.append(0), name="other")).code == "TOOL_NOT_ALLOWED"
    with pytest.raises(KeyError):
        fail("plain")
    assert refusal(fail, TOKEN).message == "KeyError: '[REDACTED:token]'"
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(asyncio.run, send_email("bo"))
        assert wait_for(rig.waiting) and ran == []
        rig.decide("approve")
        assert sent.result() is None and ran == ["bo"]
    rig.stop()
    assert refusal(lambda: asyncio.run(send_email("cy"))).unavailable and ran == ["bo"]
    assert rig.verdict() == "verified"


def test_the_node_wrapper(rig, served, token):
    command = [os.environ["NODE"], ROOT / "tests/gate/wrapped.js", served, token()]
    with subprocess.Popen(command, env=rig.env) as script:
        wait_for(lambda: rig.waiting() or script.poll() is not None)
        assert script.poll() is None
        rig.decide("approve")
        assert script.wait(60) == 0
    rig.stop()
    assert rig.verdict() == "verified"
