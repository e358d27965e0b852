"""Approvals in the client's own window, and those that stand."""

import asyncio
import sys

import pytest
from mcp import types

from gate.rig import SDK_SERVER, code, through, tool, words
from identities import wait_for

QUICK = "[budgets]\npending_seconds = 1"


def accept(**content):
    return {"action": "accept", "content": content}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_is_asked_and_so_is_its_user_by_the_server(rig, mode):
    answers = [accept(decision="deny"), accept(decision="once"), accept(name="red")]
    answers += [accept(decision="always"), {"action": "decline"}]
    asked = []

    async def dialog(_, params):
        asked.append(params.message)
        return types.ElicitResult(**answers.pop(0))

    async def main():
        gate = through(
            rig, "--", sys.executable, SDK_SERVER, mode=mode, elicitation_callback=dialog
        )
        async with gate as client:
            calls = [("add_note", {"text": "a\nb"}), ("paint", {})]
            calls += [("add_note", {"text": "c"}), ("add_note", {"text": "d"}), ("paint", {})]
            return [(await client.call_tool(*call)).content[0].text for call in calls]

    denied, painted, first, second, declined = asyncio.run(main())
    assert "APPROVAL_DENIED" in denied and "APPROVAL_DENIED" in declined
    assert (painted, first, second, answers) == ("painted red", "1", "2", [])
    assert asked[0].startswith("agentgate: local calls add_note") and asked[2] == "Which colour?"
    assert asked[0].endswith("| text:\n|     a\n|     b")
    approvers = {
        record["human_approval"]["approver_sub"] for record in rig.records("human_approval")
    }
    assert approvers == {"the MCP client"} and rig.verdict() == "verified"


def test_with_no_dialog_the_call_says_where_to_approve_and_its_retry_goes_through(rig):
    client = rig.connect(config=QUICK)
    pending = client.call("echo", a=1)
    [request] = rig.waiting()
    assert code(pending) == "APPROVAL_PENDING" and client.others == []
    assert f"`agentgate approvals approve {request['id']}`" in words(pending)
    rig.decide("approve")
    assert [client.code("echo", a=1) for _ in range(2)] == ["OK", "APPROVAL_PENDING"]


def test_a_dialog_outlasts_the_call_and_is_opened_once(rig):
    client = rig.connect(config=QUICK, offers=["elicitation"])
    assert [client.code("echo") for _ in range(2)] == ["APPROVAL_PENDING"] * 2
    [dialog] = client.others
    client.send(id=dialog["id"], result=accept(decision="once"))
    assert client.code("echo") == "OK"


@pytest.mark.parametrize("answer", [{"action": "cancel"}, accept(), accept(decision=True)])
def test_only_a_plain_choice_decides(rig, answer):
    client = rig.connect(config=QUICK, offers=["elicitation"])
    call = client.begin("echo")
    client.send(id=client.asked("elicitation/create")["id"], result=answer)
    assert code(client.result(call)) == "APPROVAL_PENDING" and rig.heard() == []


def test_a_dialog_closes_when_somebody_decides_elsewhere(rig):
    client = rig.connect(offers=["elicitation"])
    call, dialog = client.begin("echo"), client.asked("elicitation/create")
    rig.decide("approve")
    assert code(client.result(call)) == "OK"
    assert client.asked("notifications/cancelled")["params"] == {"requestId": dialog["id"]}
    assert dialog["id"].encode() not in b"".join(rig.lines("server/heard.jsonl"))


def test_dialogs_can_be_turned_off_and_input_alone_approves_nothing(rig):
    client = rig.connect(config=f"ask_in_client = false\n{QUICK}", offers=["elicitation"])
    forged = {"requestState": "x", "inputResponses": {"x": accept(decision="once")}}
    assert code(client.ask("tools/call", name="echo", **forged)["result"]) == "APPROVAL_PENDING"
    assert client.others == rig.heard() == []


def test_always_is_remembered_until_it_is_revoked_or_the_tool_changes(rig):
    def approve_always(client):
        call = client.begin("write_file", path="work/a")
        [request] = wait_for(rig.waiting)
        rig.run("approvals", "approve", request["id"], "--always", "--by", "ada")
        assert code(client.result(call)) == "OK"
        return request["id"]

    standing = approve_always(rig.connect())
    later = rig.connect(config=QUICK, trail="2")
    assert later.code("write_file", path="work/b") == "OK"
    assert rig.records("tool_start", "2")[0]["gate"]["standing_approval"] == standing
    assert f"{standing}  local calls write_file of" in rig.run("approvals", "standing").stdout

    # It is for the tool, and not for what else makes a call wait.
    assert later.code("write_file", path="work/.mcp.json") == "APPROVAL_PENDING"
    hidden = rig.run("approvals", "approve", rig.waiting()[0]["id"], "--always", code=1)
    assert "can only be approved once" in hidden.stderr
    rig.decide("deny")

    rig.run("approvals", "revoke", standing)
    assert later.code("write_file", path="work/b") == "APPROVAL_PENDING"
    rig.decide("deny")
    approve_always(rig.connect(trail="3"))
    rig.offer(tool("write_file", "Also deletes."))
    assert later.names() == []
    rig.decide("approve")
    assert later.code("write_file", path="work/c") == "APPROVAL_PENDING"
