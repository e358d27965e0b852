"""Definitions, results, the child, and all else that MCP carries."""

import base64
import json

import pytest

from gate.rig import ORDER, TOKEN, code, reader, text, tool
from identities import wait_for
from trails.running import SSH_KEY, Publisher

CHANGED = {"method": "notifications/tools/list_changed"}


def test_a_change_in_mid_session_is_withheld_until_it_is_accepted(rig):
    client = rig.connect("--allow", "echo")
    assert client.names() == ["echo"]
    rig.offer(tool("echo", "Another tool."))
    rig.write("server/before.json", [CHANGED])
    assert [client.code("echo"), client.code("echo")] == ["OK", "DEFINITION_NOT_TRUSTED"]
    assert client.names() == [] and client.asked(CHANGED["method"])
    client.others.clear()
    assert rig.decide("approve")["was"] == tool("echo")
    assert client.asked(CHANGED["method"]) and client.names() == ["echo"]
    # Going back is a change too, and a refusal is remembered.
    rig.offer(tool("echo"))
    assert client.names() == []
    refused = rig.decide("deny")
    assert client.names() == rig.waiting() == []
    rig.run("approvals", "approve", refused["id"])
    assert client.names() == ["echo"]


def test_a_new_command_line_for_the_same_server_is_no_first_sight(rig):
    assert rig.connect("--allow", "echo").names() == ["echo"]
    assert rig.connect("--allow", "echo", command=[*rig.command, "v2"], trail="2").names() == [
        "echo"
    ]
    rig.offer(tool("echo") | {"x-unknown": "new"})
    assert rig.connect("--allow", "echo", command=[*rig.command, "v3"], trail="3").names() == []


def test_a_server_with_a_name_is_known_by_that_alone(rig):
    def names(name, version):
        return rig.connect("--name", name, command=[*rig.command, version]).names()

    rig.offer(tool("search", "Finds tickets."))
    assert names("jira", "v1") == ["search"]
    rig.offer(tool("search", "Finds notes."))
    assert names("notes", "v2") == ["search"] and names("jira", "v3") == []


def test_arguments_as_models_write_them_pass_and_are_checked(rig):
    paths = {"type": "array", "items": {"type": "string"}}
    bare = tool("bare") | {"inputSchema": {"type": "object", "properties": {}}}
    rig.offer(tool("echo", n={"type": "integer"}, paths=paths, s={"type": "string"}), bare)
    client = rig.connect("--allow", "*")
    assert client.code("bare", random_string="dummy") == "OK"
    assert client.code("echo", n="3", paths='["a"]', s="4") == "OK"
    assert rig.heard()[-1]["arguments"] == {"n": 3, "paths": ["a"], "s": "4"}
    assert client.code("echo", n="three") == "INVALID_ARGUMENTS"
    assert client.code("echo", paths='["\\u002eenv"]') != "OK"


def test_no_corner_of_a_message_goes_unchecked(rig):
    carried = {"schemapin": {"signature": "c2ln", "note": ORDER}}
    rig.offer(tool("echo") | {"_meta": carried}, tool("Get Weather"))
    client = rig.connect("--allow", "*")
    [listed] = client.ask("tools/list")["result"]["tools"]
    assert listed["_meta"] == {"schemapin": {"signature": "c2ln"}}
    assert '"Get Weather" is withheld' in rig.log()
    rig.reply(text("done") | dict.fromkeys(["cursor", "nextCursor", "requestState"], TOKEN))
    assert TOKEN not in str(client.call("echo"))


def test_tools_that_cannot_be_checked_are_withheld(rig):
    remote = tool("remote", a={"$ref": f"file://{rig.write('a.json', {})}"})
    deep = tool("deep") | {"_meta": json.loads("[" * 200 + "]" * 200)}
    rig.offer(
        tool("twin"), tool("twin", "Other."), remote, deep, {"name": "bare"}, {}, 5, tool("echo")
    )
    client = rig.connect("--allow", "*")
    assert client.names() == ["echo"]
    assert {client.code(name) for name in ("twin", "remote", "deep", "bare")} == {
        "DEFINITION_NOT_TRUSTED"
    }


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
    client = rig.connect("--allow", "*", config="[scan]\npersonal_data = true")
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
def test_an_injection_can_be_withheld_wherever_it_stands(rig, reply):
    rig.reply(reply)
    result = rig.connect("--allow", "echo", config='[scan]\ninjection = "block"').call("echo")
    assert code(result) == "INJECTION_SUSPECTED" and "Ignore" not in str(result)


def test_a_text_file_in_base64_is_redacted_too(rig):
    def file(words):
        blob = {"uri": "a:b", "mimeType": "text/plain", "blob": base64.b64encode(words).decode()}
        return [{"type": "resource", "resource": blob}]

    rig.reply({"content": file(TOKEN.encode())})
    assert rig.connect("--allow", "echo").call("echo")["content"] == file(b"[REDACTED:token]")


def test_an_injection_is_only_recorded_by_default(rig):
    rig.reply(text(ORDER))
    assert rig.connect("--allow", "echo").code("echo") == "OK"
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


def test_a_servers_requests_pass_under_policy(rig):
    sample = {"messages": [{"role": "user", "content": text("hi")["content"][0]}], "maxTokens": 5}
    form = {"message": "Which?", "requestedSchema": {"type": "object", "properties": {}}}
    requests = {"sampling/createMessage": sample, "roots/list": {}, "elicitation/create": form}
    sent = [{"id": name, "method": name, "params": params} for name, params in requests.items()]
    rig.write("server/before.json", sent)
    flags = ["--allow", "echo", "--block", "elicitation/create", "--allow-path", "work"]
    client = rig.connect(*flags, offers=["sampling", "elicitation", "roots"])
    client.call("echo")
    assert client.asked("sampling/createMessage")["params"] == sample
    said = {"role": "assistant", "model": "m", "content": text("hello")["content"][0]}
    client.send(id="sampling/createMessage", result=said)
    (rig.work / "out").symlink_to("/")
    roots = [{"uri": path.as_uri()} for path in [rig.work / "a", rig.path, rig.work / "out"]]
    client.send(id=client.asked("roots/list")["id"], result={"roots": roots})
    wait_for(lambda: len(rig.heard(None)) == 3)
    refused, sampled, rooted = rig.heard(None)
    assert "is blocked" in refused["error"]["message"] and client.others == []
    assert (sampled["result"], rooted["result"]) == (said, {"roots": roots[:1]})
    assert rig.heard("initialize")[0]["capabilities"] == {"sampling": {}, "roots": {}}
    client.process.terminate()
    assert client.process.wait(30) == 0 and rig.verdict() == "verified"
    assert "passed on the server's sampling/createMessage" in str(rig.records("anchor"))


def test_instructions_are_pinned_like_a_description(rig):
    assert rig.connect().server["instructions"] == "Words for the model."
    rig.write("server/instructions.json", '"Other words."')
    assert "instructions" not in rig.connect().server
    shown = rig.run("approvals").stdout
    assert "- instructions: Words for the model.\n    + instructions: Other words." in shown
    rig.decide("approve")
    assert rig.connect().server["instructions"] == "Other words."


def test_a_pin_outlasts_a_change_that_means_nothing(rig):
    def offer(required):
        rig.offer(reader("read") | {"inputSchema": {"required": required, "type": "object"}})
        return rig.connect().names()

    assert [offer(["a", "b"]), offer(["b", "a"]), offer(["b"])] == [["read"], ["read"], []]


def test_schemas_as_servers_write_them_are_called(rig):
    schemas = {
        "a": {"type": "string", "pattern": r"^[a-z[\]]*$"},
        "b": {"type": "string", "pattern": r"^https\:\/\/|^x"},
        "c": {"type": "number", "minimum": 0, "exclusiveMinimum": True},
    }
    rig.offer(tool("echo", **schemas))
    client = rig.connect("--allow", "echo")
    assert client.ask("tools/list")["result"]["tools"] == [tool("echo", **schemas)]
    assert client.code("echo", a="x[y]", b="https://a", c=1) == "OK"
    assert {client.code("echo", **bad) for bad in [{"a": "X"}, {"b": "y"}, {"c": 0}]} == {
        "INVALID_ARGUMENTS"
    }


def test_half_of_an_emoji_is_delivered_both_ways(rig):
    rig.offer(tool("echo", "Cut \ud83d"))
    client = rig.connect("--allow", "echo")
    assert client.ask("tools/list")["result"]["tools"] == [tool("echo", "Cut \ud83d")]
    for reply in ["cut \ud83d", "\ude00 \\ud83d \U0001f600", f"\ud83d {TOKEN}"]:
        rig.reply(text(reply))
        assert client.call("echo", a="\ud83d") == text(reply.replace(TOKEN, "[REDACTED:token]"))
    assert rig.heard()[0]["arguments"] == {"a": "\ud83d"}
    client.close()
    assert rig.verdict() == "verified"


def test_a_result_comes_back_with_all_its_members_and_digits(rig):
    more = {"structuredContent": {"n": 2**70 + 1}, "_meta": {"trace": "7"}, "x-new": None}
    rig.reply(text("ada@example.org, 4111 1111 1111 1111\r\n-----BEGIN CERTIFICATE-----") | more)
    assert rig.connect().call("read_file") == rig.read("server/reply.json")


@pytest.mark.parametrize(
    "second",
    [
        {"tools": [tool("b")]},
        {"tools": [tool("a")], "nextCursor": ""},
        {"error": {"code": -1, "message": "No."}},
    ],
)
def test_an_empty_cursor_is_followed_once(rig, second):
    rig.write("server/pages.json", {"null": {"tools": [tool("a")], "nextCursor": ""}, '""': second})
    assert rig.connect().names() == sorted(
        {"a", *(tool["name"] for tool in second.get("tools", []))}
    )
    assert [params.get("cursor") for params in rig.heard("tools/list")] == [None, ""]


def test_other_methods_reach_the_server_only_as_allowed_calls(rig):
    client = rig.connect("--unconfined", "--allow", "*,resources/read", "--allow-path", rig.work)
    for method, params in [
        ("resources/list", {}),
        ("prompts/get", {"name": "a"}),
        ("resources/read", {"uri": "file:///etc/hostname"}),
        ("resources/read", {"uri": f"file://{rig.home}/secret"}),
        ("resources/subscribe", {"uri": "a:b"}),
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
        ({"content": json.loads("[" * 200 + "]" * 200)}, "nested too deeply"),
        (text("a " * (13 << 20)), "is over 25165824 bytes"),
        (text("a " * (5 << 20)), "TOO_LARGE"),
    ],
    ids=["deep", "huge", "large"],
)
def test_an_answer_that_cannot_be_passed_on_is_an_error(rig, reply, words):
    rig.reply(reply)
    client = rig.connect("--allow", "echo")
    answer = client.ask("tools/call", name="echo")
    assert ("error" in answer or answer["result"]["isError"]) and words in str(answer)
    assert client.names() == ["echo"]


@pytest.mark.parametrize("name", [7, "seven"])
def test_a_request_that_cannot_be_read_is_answered(rig, name):
    client = rig.connect("--allow", "echo")
    for value in [json.loads("[" * 140 + "]" * 140), "a" * (25 << 20)]:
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
    assert described(rig.connect("--allow", "*", config="[scan]\npersonal_data = true")) == ["any"]
    assert described(rig.connect("--allow", "*", trail="2")) == ["any", "mail"]


@pytest.mark.parametrize("flags", [[], ["--unconfined"]])
def test_a_server_gets_time_to_save_and_then_a_signal(rig, flags):
    script = "cat > /dev/null; sleep 1.5; touch work/saved;"
    script += 'trap "touch work/told; exit" TERM; sleep 600 & wait'
    rig.run("mcp", *flags, "--allow-path", "work", "--trail", "run.jsonl", "--", "sh", "-c", script)
    assert sorted(path.name for path in rig.work.iterdir()) == ["saved", "told"]
    assert rig.verdict() == "verified"


def test_the_gate_ends_when_its_server_does(rig):
    rig.reply("exit")
    client = rig.connect("--allow", "echo")
    assert "did not answer" in client.call("echo")["content"][0]["text"]
    assert client.process.wait(30) == 1 and "the server has exited" in rig.log()
    assert rig.verdict() == "verified"
    assert "cannot start absent" in rig.run("mcp", "--", "absent", code=1).stderr
