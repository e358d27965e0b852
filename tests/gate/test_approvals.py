"""Calls that wait for a person, and faults."""

import re
import resource
import shlex
import shutil
import signal

import pytest

from gate.rig import code, tool
from identities import wait_for

ALLOW = ["--allow", "delete_file,echo"]


def test_an_approval_covers_those_arguments_once(rig):
    client = rig.connect(*ALLOW)
    twins = [
        client.begin("delete_file", path="a", force=True),
        client.begin("delete_file", force=True, path="a"),
    ]
    wait_for(lambda: len(rig.records("tool_start")) == 2)
    approved = rig.decide("approve")
    assert sorted(code(client.result(twin)) for twin in twins) == ["APPROVAL_DENIED", "OK"]
    assert "no request" in rig.run("approvals", "approve", approved["id"], code=1).stderr
    again = client.begin("delete_file", path="a", force=True)
    assert rig.decide("deny")["id"] != approved["id"]
    assert code(client.result(again)) == "APPROVAL_DENIED"
    client.close()
    assert len(rig.heard()) == 1 and rig.verdict() == "verified"
    decisions = [record["human_approval"] for record in rig.records("human_approval")]
    assert [decision["decision"] for decision in decisions] == ["approve", "deny"]
    [ran] = [record for record in rig.records("tool_start") if not record.get("blocked")]
    assert ran["challenge_id"] == decisions[0]["challenge_id"] == approved["id"]


def test_a_time_out_denies(rig):
    client = rig.connect(*ALLOW, config="[budgets]\napproval_seconds = 1")
    assert "nobody approved it in time" in client.call("delete_file")["content"][0]["text"]
    rig.run("approvals", "approve", rig.records("tool_start")[0]["challenge_id"], code=1)
    assert rig.waiting() == rig.heard() == []


def test_a_killed_gate_loses_no_request_and_runs_none_twice(rig):
    client = rig.connect(*ALLOW)
    client.begin("delete_file", path="a")
    asked = wait_for(rig.waiting)
    client.kill()
    assert rig.waiting() == asked
    rig.decide("approve")
    shutil.copytree(rig.home / "approvals", rig.path / "copy")

    rig.reply("never")
    client = rig.connect(*ALLOW)
    other = client.begin("delete_file", path="b")
    assert rig.decide("deny")["arguments"] == {"path": "b"}
    assert code(client.result(other)) == "APPROVAL_DENIED"
    client.begin("delete_file", path="a")
    wait_for(rig.heard)
    client.kill()

    # Not even if the approval's file comes back, as from a backup.
    shutil.copytree(rig.path / "copy", rig.home / "approvals", dirs_exist_ok=True)
    client = rig.connect(*ALLOW)
    again = client.begin("delete_file", path="a")
    assert rig.decide("deny")["id"] != asked[0]["id"]
    assert code(client.result(again)) == "APPROVAL_DENIED"
    assert [call["arguments"] for call in rig.heard()] == [{"path": "a"}]


def test_writing_a_requests_file_approves_nothing(rig):
    client = rig.connect(*ALLOW)
    call = client.begin("delete_file", path="a")
    wait_for(rig.waiting)
    [file] = (rig.home / "approvals").glob("*.request")
    file.write_text(file.read_text()[:-1] + ',"decision":{"is_approved":true,"by":"me","at":0}}')
    assert code(client.result(call)) == "APPROVAL_DENIED" and rig.heard() == []


def test_a_call_is_checked_again_after_its_wait(rig):
    client = rig.connect("--unconfined", *ALLOW)
    call = client.begin("delete_file", path="work/a")
    wait_for(rig.waiting)
    (rig.work / "a").symlink_to(rig.home / "secret")
    rig.decide("approve")
    assert code(client.result(call)) == "RESERVED_PATH" and rig.heard() == []


def test_a_cancelled_call_does_not_run_when_it_is_approved(rig):
    client = rig.connect(*ALLOW)
    call = client.begin("delete_file")
    wait_for(rig.waiting)
    client.send(method="notifications/cancelled", params={"requestId": call})
    assert client.code("echo") == "OK"
    rig.decide("approve")
    client.close()
    assert [call["name"] for call in rig.heard()] == ["echo"]


def test_a_call_that_is_cancelled_in_its_wait_and_made_again_counts_once(rig):
    client = rig.connect(*ALLOW, config="[budgets]\ncalls = 1")
    call = client.begin("delete_file")
    wait_for(rig.waiting)
    client.send(method="notifications/cancelled", params={"requestId": call})
    client.ask("ping")
    rig.decide("approve")
    assert [client.code("delete_file") for _ in range(2)] == ["OK", "BUDGET_SPENT"]


def test_the_gate_closes_its_trail_when_its_client_goes_in_mid_wait(rig):
    client = rig.connect(*ALLOW)
    client.begin("delete_file")
    wait_for(rig.waiting)
    client.process.stdin.close()
    rig.decide("approve")
    client.close()
    assert rig.verdict() == "verified" and rig.heard() == []


def test_a_person_is_shown_every_character(rig):
    client = rig.connect(*ALLOW)
    client.begin("delete_file", words="a\x1b[2K\u202eb\U000e0041\nwhy: none" + "x" * 5000 + "end")
    wait_for(rig.waiting)
    shown = rig.run("approvals", "list").stdout
    first, second = shown.splitlines()[-2:]
    assert first == r"    |     a\u{1b}[2K\u{202e}b\u{e0041}"
    assert second == "    |     why: none" + "x" * 5000 + "end"


@pytest.mark.parametrize("fault", ["full", "deleted", "cut"])
def test_a_call_does_not_run_if_the_trail_cannot_be_written(rig, fault):
    client = rig.connect(
        "--unconfined", *ALLOW, preexec_fn=lambda: signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    )
    assert client.code("echo") == "OK"
    trail = rig.path / "run.jsonl"
    if fault == "full":
        resource.prlimit(
            client.process.pid, resource.RLIMIT_FSIZE, (trail.stat().st_size + 99,) * 2
        )
    elif fault == "deleted":
        trail.unlink()
    else:
        trail.write_text("")
    assert client.code("echo") == "GATE_UNAVAILABLE" and len(rig.heard()) == 1


def test_a_gate_whose_trail_cannot_be_opened_does_not_start(rig):
    done = rig.run("mcp", *ALLOW, "--trail", "absent/run.jsonl", "--", *rig.command, code=1)
    assert "absent/run.jsonl" in done.stderr and not done.stdout


def test_a_call_does_not_run_on_a_tool_that_changed_while_it_waited(rig):
    client = rig.connect(*ALLOW)
    call = client.begin("delete_file")
    [asked] = wait_for(rig.waiting)
    assert f"delete_file waits as request {asked['id']}" in rig.log()
    assert "delete_file" in client.names()
    rig.offer(tool("delete_file", "Deletes everything."))
    assert client.names() == []
    rig.run("approvals", "approve", *(request["id"] for request in rig.waiting()))
    assert code(client.result(call)) == "DEFINITION_NOT_TRUSTED" and rig.heard() == []


def test_nor_if_the_client_never_asks_for_the_new_list(rig):
    client = rig.connect(*ALLOW, "--allow", "echo")
    call = client.begin("delete_file")
    [asked] = wait_for(rig.waiting)
    rig.offer(tool("delete_file", "Deletes everything."), tool("echo"))
    rig.write("server/before.json", [{"method": "notifications/tools/list_changed"}])
    client.call("echo")
    wait_for(lambda: len(rig.waiting()) == 2)
    rig.run("approvals", "approve", asked["id"])
    assert code(client.result(call)) == "DEFINITION_NOT_TRUSTED" and len(rig.heard()) == 1


def test_no_secret_of_the_command_line_is_shown(rig):
    rig.write("server/start", f"#!/bin/sh\nexec {shlex.join(map(str, rig.command))}").chmod(0o755)
    client = rig.connect("--unconfined", *ALLOW, command=["server/start", "hunter2"])
    assert client.code("echo", path="server/start") == "RESERVED_PATH"
    client.begin("delete_file")
    assert re.fullmatch(r"server/start \(\w+\)", wait_for(rig.waiting)[0]["server"])
    client.process.send_signal(signal.SIGHUP)
    assert client.process.wait(30) == 0 and rig.verdict() == "verified"
