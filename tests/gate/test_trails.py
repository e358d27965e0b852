"""The files of a gate's trail, and what `agentgate activity` makes of them."""

import base64
import json

import pytest
from google.protobuf.json_format import Parse
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from gate.rig import TOKEN, code, text
from pinproof.trail import verify_intent
from servers.web import Answer, Web


def judge(rig, name):
    return rig.judge(name, "--public-key", rig.home / "trail.pub")


@pytest.fixture
def rolled(rig):
    """The names of the files of one trail."""
    rig.reply(text("A line of text.\n" * 25_000))
    client = rig.connect(config="trail_megabytes = 1")
    # Two at a time, so that a file ends between a call and its result.
    for _ in range(4):
        calls = [client.begin("read_file") for _ in range(2)]
        assert {code(client.result(call)) for call in calls} == {"OK"}
    client.close()
    names = ["run.jsonl", "run.2.jsonl", "run.3.jsonl"]
    assert {path.name for path in rig.path.glob("run*")} == set(names)
    return names


def test_a_trail_rolls_over_and_is_verified_whole_from_any_file(rig, rolled):
    total = sum(len(rig.lines(name)) for name in rolled)
    for name in rolled:
        assert (judge(rig, name)["verdict"], judge(rig, name)["total_steps"]) == ("verified", total)
        assert "the kernel confines the server" in str(rig.records("anchor", name))
    # A verifier that is given one file does not pass it for the whole.
    alone = verify_intent(rig.path / rolled[1], trust_first_key=True)
    assert alone.verdict == "inconclusive"

    # The next run goes on in the last file, even with a higher limit.
    rig.connect().close()
    assert judge(rig, rolled[0])["total_steps"] > total and rig.verdict() == "verified"


@pytest.mark.parametrize("fault", ["missing", "cut", "edited", "another"])
@pytest.mark.parametrize("at", [0, 1, 2])
def test_no_file_of_it_can_be_dropped_or_changed(rig, rolled, fault, at):
    file = rig.path / rolled[at]
    if fault == "missing":
        file.unlink()
    elif fault == "another":
        rig.connect(trail="other.jsonl").close()
        (rig.path / "other.jsonl").replace(file)
    else:
        lines = rig.lines(file)
        file.write_bytes(
            b"".join(lines[:-2])
            if fault == "cut"
            else b"".join(lines).replace(b"A line", b"A lime", 1)
        )
    result = judge(rig, rolled[at - 1])
    # A file whose end is cut off looks like one that is still being written.
    assert result["verdict"] == ("inconclusive" if fault == "cut" and at else "failed")
    assert rolled[at] in result["summary"]
    if (fault, at) != ("cut", 2) and (fault, at) != ("another", 2):
        assert seen(rig, "--verdict", "damaged", code=1)


def test_two_gates_with_one_trail_both_start(rig):
    clients = [rig.connect(), rig.connect(), rig.connect("--allow", "read_file")]
    assert [client.code("read_file") for client in clients] == ["OK"] * 3
    for client in clients:
        client.close()
    assert {rig.verdict(name) for name in ["run.jsonl", "run.2.jsonl", "run.3.jsonl"]} == {
        "verified"
    }
    assert f"the trail is {rig.path}/run.2.jsonl" in rig.log()


@pytest.fixture
def busy(rig):
    notes = rig.connect(
        "--name", "notes", "--block", "delete_file", config="[budgets]\npending_seconds = 1"
    )
    mail = rig.connect("--name", "mail", "--allow", "echo", "--no-scan", trail="mail.jsonl")
    for client, name in [
        (notes, "read_file"),
        (mail, "echo"),
        (notes, "delete_file"),
        (notes, "echo"),
    ]:
        client.call(name, note="\x1b[2J")
    rig.reply(text(base64.b64encode(TOKEN.encode()).decode()))
    mail.call("echo")
    return rig


def seen(rig, *flags, code=0):
    events = json.loads(rig.run("activity", "--json", *flags, code=code).stdout)
    return [f"{event['server'].split()[0]} {event['tool']} {event['verdict']}" for event in events]


def test_activity_is_shown_across_trails_by_time_server_tool_and_verdict(busy):
    day = [
        "notes read_file allowed",
        "mail echo allowed",
        "notes delete_file refused",
        "notes echo waiting",
    ]
    day += ["mail echo allowed", "mail echo withheld"]
    assert (
        seen(busy) == seen(busy, "--since", "1h") == day and seen(busy, "--limit", "2") == day[-2:]
    )
    assert seen(busy, "--until", "2020-01-01T00:00:00Z") == []
    assert seen(busy, "--server", "NOTES", "--tool", "_file") == [day[0], day[2]]
    assert seen(busy, "--verdict", "withheld") == day[-1:]
    table = busy.run("activity").stdout
    assert len(table.splitlines()) == 7 and "\x1b" not in table

    busy.stop()
    busy.write("mail.jsonl", (busy.path / "mail.jsonl").read_text().replace('"echo"', '"ecco"'))
    assert [event for event in seen(busy, code=1) if "mail" in event] == ["mail  damaged"]


def test_servers_that_had_one_trail_in_turn_keep_their_names(rig):
    for name in ["notes", "mail"]:
        client = rig.connect("--name", name)
        client.call("read_file")
        client.close()
    assert seen(rig) == ["notes read_file allowed", "mail read_file allowed"]


def test_each_event_reaches_a_collector_once(busy):
    with Web(lambda _: Answer({}, 503)) as web:
        export = ["activity", "--otlp", f"http://localhost:{web.port}"]
        assert "503" in busy.run(*export, code=1).stderr
        web.answer, web.requests[:] = (lambda _: Answer({})), []
        env = {"OTEL_EXPORTER_OTLP_HEADERS": "x-team=blue%20one"}
        assert [busy.run(*export, env=env).stdout for _ in range(2)] == [
            "events sent: 6\n",
            "events sent: 0\n",
        ]
    assert {(request.path, request.headers["x-team"]) for request in web.requests} == {
        ("/v1/logs", "blue one")
    }
    batches = [Parse(request.body, ExportLogsServiceRequest()) for request in web.requests]
    records = [
        record for batch in batches for record in batch.resource_logs[0].scope_logs[0].log_records
    ]
    verdicts = [
        pair.value.string_value
        for record in records
        for pair in record.attributes
        if pair.key == "agentgate.verdict"
    ]
    assert sorted(verdicts) == ["allowed"] * 3 + ["refused", "waiting", "withheld"]
    assert all(record.time_unix_nano for record in records) and "note\\" not in str(records)
