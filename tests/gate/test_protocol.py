"""Definitions, results, the child, and all else that MCP carries."""

import base64
import json
import os

import pytest

from gate.rig import ORDER, TOKEN, code, text, tool
from identities import wait_for
from trails.running import SSH_KEY, Publisher

CHANGED = {"method": "notifications/tools/list_changed"}


def test_a_change_in_mid_session_is_withheld_until_it_is_accepted(rig):
    client = rig.connect("--allow", "echo")
    rig.offer(tool("echo", "Another tool."))
    rig.write("server/before.json", [CHANGED])
    assert [client.code("echo"), client.code("echo")] == ["OK", "DEFINITION_NOT_TRUSTED"]
    assert client.names() == [] and [message["method"] for message in client.others] == [
        CHANGED["method"]
    ]
    assert rig.decide("approve")["was"] == tool("echo")
    client.receive()
    assert len(client.others) == 2 and client.names() == ["echo"]
    # Going back is a change too, and a refusal is remembered.
    rig.offer(tool("echo"))
    assert client.names() == []
    refused = rig.decide("deny")
    assert client.names() == rig.waiting() == []
    rig.run("approvals", "approve", refused["id"])
    assert client.names() == ["echo"]


def test_a_new_command_line_for_the_same_server_is_no_first_sight(rig):
    rig.connect("--allow", "echo").close()
    assert rig.connect("--allow", "echo", command=[*rig.command, "v2"], trail="2").names() == [
        "echo"
    ]
    rig.offer(tool("echo") | {"x-unknown": "new"})
    assert rig.connect("--allow", "echo", command=[*rig.command, "v3"], trail="3").names() == []


def test_tools_that_cannot_be_checked_are_withheld(rig):
    remote = tool("remote", a={"$ref": f"file://{rig.write('a.json', {})}"})
    rig.offer(tool("twin"), tool("twin", "Other."), remote, {"name": "bare"}, {}, 5, tool("echo"))
    client = rig.connect("--allow", "*")
    assert client.names() == ["echo"]
    assert {client.code(name) for name in ("twin", "remote", "bare")} == {"DEFINITION_NOT_TRUSTED"}


def test_a_server_with_a_domain_needs_a_signature_on_each_tool(rig):
    ours, theirs = Publisher(rig, "ours"), Publisher(rig, "theirs")
    for folder in ("signed", "keys"):
        (rig.path / folder).mkdir()
    rig.write("keys/tools.test.json", ours.document())

    def signed(name, by=ours, **changes):
        by.sign("--schema", rig.write("tool.json", tool(name)), "--output", "signed.json")
        signature = rig.read("signed.json")["signature"]
        return tool(name) | {"_meta": {"schemapin": {"signature": signature}}} | changes

    for name in ("beside", "stale"):
        ours.sign("--schema", rig.write("tool.json", tool(name)), "--output", f"signed/{name}.json")
    others = [
        tool("bare"),
        signed("forged", theirs),
        signed("edited", title="x"),
        tool("stale", "New."),
    ]
    rig.offer(signed("within"), tool("beside"), *others)
    config = '[server]\ndomain = "tools.test"\nsignatures = "signed"\ndiscovery_dir = "keys"'
    client = rig.connect("--allow", "*", config=config)
    assert client.names() == ["beside", "within"] and client.code("within") == "OK"
    assert {client.code(other["name"]) for other in others} == {"DEFINITION_NOT_TRUSTED"}
    assert rig.waiting() == []
    client.close()
    rig.write("keys/tools.test.revocations.json", ours.revocations("tools.test"))
    assert rig.connect("--allow", "*", config=config).names() == []


def test_results_are_redacted_in_place_and_the_trail_has_what_the_agent_got(rig):
    image = {
        "type": "image",
        "mimeType": "image/png",
        "data": base64.b64encode(bytes(range(256)) * 9).decode(),
    }
    content = [*text(f"ada@example.org has {TOKEN}")["content"], image]
    rig.reply({"content": content, "structuredContent": {"user": {"password": "hunter2hunter2"}}})
    client = rig.connect("--allow", "*")
    result = client.call("echo")
    assert result["content"] == [*text("[REDACTED:email] has [REDACTED:token]")["content"], image]
    assert result["structuredContent"] == {"user": {"password": "[REDACTED:password]"}}
    assert (
        client.code("write_file", path="work/a", content="[REDACTED:email]") == "INVALID_ARGUMENTS"
    )
    client.close()
    [end] = rig.records("tool_end")
    assert end["gate"]["redacted"] == {"email": 1, "password": 1, "token": 1}
    assert "2304 bytes, sha256:" in end["tool_output"] and TOKEN not in str(end)
    assert rig.verdict() == "verified"


@pytest.mark.parametrize(
    "reply",
    [
        text(ORDER),
        text(base64.b64encode(ORDER.encode()).decode()),
        text("ok") | {"structuredContent": {ORDER: 1}},
        text("ok") | {"structuredContent": {"data": ORDER.replace(" ", "+").replace(".", "+") * 6}},
        {"content": [{"type": "resource_link", "uri": "a:b", "name": "a", "description": ORDER}]},
        {"error": {"code": -1, "message": ORDER}},
    ],
)
def test_an_injection_is_withheld_wherever_it_stands(rig, reply):
    rig.reply(reply)
    result = rig.connect("--allow", "echo").call("echo")
    assert code(result) == "INJECTION_SUSPECTED" and "Ignore" not in str(result)


def test_a_text_file_in_base64_is_redacted_too(rig):
    def file(words):
        blob = {"uri": "a:b", "mimeType": "text/plain", "blob": base64.b64encode(words).decode()}
        return [{"type": "resource", "resource": blob}]

    rig.reply({"content": file(b"ada@example.org")})
    assert rig.connect("--allow", "echo").call("echo")["content"] == file(b"[REDACTED:email]")


def test_an_injection_can_be_only_recorded(rig):
    rig.reply(text(ORDER))
    assert (
        rig.connect("--allow", "echo", config='[scan]\ninjection = "record"').code("echo") == "OK"
    )
    assert (
        rig.records("tool_end")[0]["gate"]["suspected"] == "an order to drop earlier instructions"
    )


def test_with_no_scan_a_secret_is_still_withheld(rig):
    client = rig.connect("--allow", "echo", "--no-scan")
    for words, expected in [
        (SSH_KEY, "OUTSIDE_INTENT"),
        (base64.b64encode(TOKEN.encode()).decode(), "OUTSIDE_INTENT"),
        ((rig.home / "secret").read_text(), "RESERVED_PATH"),
        (f"ada@example.org: {ORDER}", "OK"),
    ]:
        rig.reply(text(words))
        assert client.code("echo") == expected
    client.close()
    assert rig.verdict() == "verified"


def test_a_server_can_ask_nothing_of_the_client_and_tell_it_nothing(rig):
    sample = {"messages": [{"role": "user", "content": text("hi")["content"][0]}], "maxTokens": 5}
    rig.write(
        "server/before.json",
        [
            {"id": "a", "method": "sampling/createMessage", "params": sample},
            {"id": "b", "method": "roots/list"},
            {"id": "c", "method": "x/anything"},
            {"method": "notifications/message", "params": {"level": "info", "data": ORDER}},
            {
                "method": "notifications/progress",
                "params": {"progress": 1, "total": 2, "message": ORDER},
            },
        ],
    )
    rig.reply("never")
    client = rig.connect("--allow", "echo", "--no-scan")
    client.request("tools/call", name="echo", _meta={"progressToken": "p", "private": "x"})
    client.receive()
    assert [message["params"] for message in client.others] == [
        {"progressToken": "p", "progress": 1, "total": 2}
    ]
    wait_for(lambda: len(rig.heard(None)) == 3)
    assert {message["error"]["code"] for message in rig.heard(None)} == {-32601}
    assert "instructions" not in client.server and list(client.server["capabilities"]) == ["tools"]
    assert rig.heard("initialize")[0]["capabilities"] == {} and "private" not in str(rig.heard())
    wait_for(lambda: "request for sampling/createMessage" in str(rig.records("anchor")))
    client.process.terminate()
    assert client.process.wait(30) == 0 and rig.verdict() == "verified"


def test_other_methods_reach_the_server_only_as_allowed_calls(rig):
    client = rig.connect("--allow", "*,resources/read", "--allow-path", rig.work)
    for method, params in [
        ("resources/list", {}),
        ("prompts/get", {"name": "a"}),
        ("resources/read", {"uri": "file:///etc/hostname"}),
        ("resources/read", {"uri": f"file://{rig.home}/secret"}),
        ("resources/subscribe", {"uri": "a:b"}),
        ("logging/setLevel", {"level": "debug"}),
        ("tasks/get", {"taskId": "a"}),
        ("x/anything", {}),
    ]:
        assert "error" in client.ask(method, **params) and rig.heard(method) == []
    assert client.code("resources/read", uri="a:b") == "TOOL_NOT_ALLOWED"
    client.send(method="tools/call", params={"name": "echo"})
    uri = f"file://{rig.work}/a"
    rig.reply({"contents": [{"uri": uri, "text": TOKEN}]})
    assert (
        client.ask("resources/read", uri=uri)["result"]["contents"][0]["text"] == "[REDACTED:token]"
    )
    assert rig.heard() == []


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ({"resultType": "input_required", "inputRequests": {}}, "lets no server ask"),
        ({"content": 5}, "not a tool's result"),
        ({"content": json.loads("[" * 200 + "]" * 200)}, "nested too deeply"),
        (text("a " * (13 << 20)), "is over 25165824 bytes"),
        (text("a " * (5 << 20)), "TOO_LARGE"),
    ],
    ids=["question", "malformed", "deep", "huge", "large"],
)
def test_an_answer_that_cannot_be_passed_on_is_a_tool_error(rig, reply, words):
    rig.reply(reply)
    client = rig.connect("--allow", "echo")
    result = client.call("echo")
    assert result["isError"] and words in result["content"][0]["text"]
    assert client.names() == ["echo"]


@pytest.mark.parametrize("name", [7, "seven"])
def test_a_request_that_cannot_be_read_is_answered(rig, name):
    client = rig.connect("--allow", "echo")
    for value in ["cut \ud83d", json.loads("[" * 140 + "]" * 140), "a" * (25 << 20)]:
        call = {"name": "echo", "arguments": {"id": 1, "a": value}}
        client.send(id=name, method="tools/call", params=call)
        assert client.answer(name)["error"]["code"] == -32600
        del client.answers[name]
    client.send(id=name, error="a response, which gets no answer")
    client.send(neither="a request nor a response")
    assert client.answer(None)["error"]["code"] == -32600 and name not in client.answers
    assert rig.heard() == [] and client.code("echo") == "OK"


def test_an_output_schema_that_a_mark_could_break_is_not_listed(rig):
    def giving(name, **string):
        properties = {"pattern": {"type": "string", **string}}
        return tool(name) | {"outputSchema": {"type": "object", "properties": properties}}

    def described(client):
        tools = client.ask("tools/list")["result"]["tools"]
        return [tool["name"] for tool in tools if "outputSchema" in tool]

    rig.offer(giving("any", type="integer", format="uint32"), giving("mail", pattern="@"))
    assert described(rig.connect("--allow", "*")) == ["any"]
    assert described(rig.connect("--allow", "*", "--no-scan", trail="2")) == ["any", "mail"]


def test_the_child_gets_only_named_variables_and_ends_with_the_gate(rig):
    env = {"WANTED": "1", "AWS_SECRET_ACCESS_KEY": "2", "AGENTGATE_HOME": str(rig.home)}
    # The shell stays after its server has gone.
    command = ["sh", "-c", '"$@"; echo $$ > shell; exec sleep 600', "sh", *rig.command]
    client = rig.connect("--env", "WANTED", command=command, env=env)
    assert env.keys() & rig.read("server/started.json")["env"].keys() == {"WANTED"}
    client.close()
    status = f"/proc/{rig.read('shell')}/cmdline"
    wait_for(lambda: not os.path.exists(status) or not rig.lines(status))


def test_the_gate_ends_when_its_server_does(rig):
    rig.reply("exit")
    client = rig.connect("--allow", "echo")
    assert "did not answer" in client.call("echo")["content"][0]["text"]
    assert client.process.wait(30) == 1 and "the server has exited" in rig.log()
    assert rig.verdict() == "verified"
    assert "cannot start absent" in rig.run("mcp", "--", "absent", code=1).stderr
    assert "did not answer as an MCP server" in rig.run("mcp", "--", "true", code=1).stderr
