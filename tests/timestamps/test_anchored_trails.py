"""A timestamp holds a trail to its start, however the trail grows."""

from pathlib import Path

import pytest

from servers.tsa import days
from trails.running import broken, call, leak

REWRITTEN = "the trail does not start with what run.jsonl.tsr"


def rewrite(trail, record):
    """What the key's holder can do: another trail, just as valid."""
    trail.unlink()
    record(lambda recorder: [call(recorder, "read_file", path="src/a.py") for _ in range(4)])


def test_a_grown_trail_passes_and_says_what_is_not_anchored(
    tsa, anchor, judge, record, gate, trust
):
    assert "wrote run.jsonl.tsr: records 1 to 6 existed by 20" in anchor(tsa).stdout
    first = judge(tsa.root)["anchored"]
    assert first == {"records": 6, "time": first["time"], "later_records": 0, "earlier": []}
    record()
    assert judge(tsa.root)["anchored"] == first | {"later_records": 6}
    said = f"records 1 to 6 existed by {first['time']}; the 6 records after that are not anchored"
    flags = ["run.jsonl", *trust, "--tsa-cert", tsa.root]
    assert said in gate.run("verify-intent", *flags).stdout
    assert said in gate.run("explain", *flags, "--html", "run.html").stdout
    assert said in (gate.path / "run.html").read_text()


def test_without_the_flag_the_result_is_as_it_was(tsa, anchor, gate, trail, trust):
    before = gate.judge(trail, *trust)
    anchor(tsa)
    assert gate.judge(trail, *trust) == before and "anchored" not in before


def test_a_rewritten_trail_fails(tsa, anchor, failure, record, gate, trail, trust):
    anchor(tsa)
    rewrite(trail, record)
    assert gate.judge(trail, *trust)["verdict"] == "verified"
    assert REWRITTEN in failure(tsa.root)
    flags = ["run.jsonl", *trust, "--tsa-cert", tsa.root]
    assert gate.run("verify-intent", *flags, code=2).stdout.startswith(f"Failed: {REWRITTEN}")
    gate.run("explain", *flags, "--html", "run.html")
    assert "run.jsonl: failed" in (gate.path / "run.html").read_text()
    assert REWRITTEN in anchor(tsa, code=1).stderr and len(tsa.requests) == 1


def test_a_trail_that_is_cut_back_to_an_earlier_run_fails(tsa, anchor, failure, record, trail):
    first_run = trail.read_bytes()
    record()
    anchor(tsa)
    trail.write_bytes(first_run)
    assert REWRITTEN in failure(tsa.root)


def test_a_token_for_another_file_or_for_no_whole_record_fails(tsa, failure, gate, trail):
    for content in [b"other", b"", trail.read_bytes()[:-9]]:
        response = tsa.respond(tsa.query(gate.write("other", content), "-cert"))
        gate.write("run.jsonl.tsr", response)
        assert REWRITTEN in failure(tsa.root)


def test_anchoring_again_keeps_each_earlier_token(tsa, anchor, judge, record, gate, trail, trust):
    tsa.set_clock(days(-2))
    anchor(tsa)
    copy, oldest = gate.write("copy", trail.read_bytes()), judge(tsa.root)["anchored"]["time"]
    for number in (1, 2):
        record()
        tsa.set_clock(days(number - 2))
        assert f"kept the earlier timestamp as run.jsonl.tsr.{number}" in anchor(tsa).stdout
    assert tsa.openssl_accepts(trail) and tsa.openssl_accepts(copy, f"{trail}.tsr.1")
    anchored = judge(tsa.root)["anchored"]
    assert [each["records"] for each in [*anchored["earlier"], anchored]] == [6, 12, 18]
    text = gate.run("verify-intent", trail, *trust, "--tsa-cert", tsa.root).stdout
    assert f"1 to 6 existed by {oldest}\n" in text and "1 to 18 existed by" in text


def test_an_earlier_token_still_binds_the_trail(tsa, anchor, failure, record, gate, trail):
    anchor(tsa)
    anchor(tsa)
    rewrite(trail, record)
    gate.write("run.jsonl.tsr", tsa.respond(tsa.query(trail, "-cert")))
    assert f"{REWRITTEN}.1" in failure(tsa.root)


def test_a_change_of_authority_is_only_a_warning(start_tsa, anchor, judge):
    old, new = start_tsa(), start_tsa()
    anchor(old)
    anchor(new)
    result = judge(new.root)
    assert (result["verdict"], result["anchored"]["earlier"]) == ("verified", [])
    assert "Warning: the timestamp run.jsonl.tsr.1 is refused" in result["summary"]


def test_a_failed_request_leaves_the_stored_token(start_tsa, tsa, anchor, trail):
    anchor(tsa)
    stored = Path(f"{trail}.tsr").read_bytes()
    anchor(start_tsa(digests="sha512"), code=1)
    assert [file.read_bytes() for file in trail.parent.glob("*.tsr*")] == [stored]


@pytest.mark.parametrize(
    "crash", [lambda file: file + b'{"version":"0.', lambda file: file.removesuffix(b"\n")]
)
def test_a_trail_that_is_resumed_after_a_crash_passes(tsa, anchor, judge, record, trail, crash):
    trail.write_bytes(crash(trail.read_bytes()))
    anchor(tsa)
    record()
    result = judge(tsa.root)
    assert (result["verdict"], result["anchored"]["records"]) == ("verified", 6)


def test_a_mark_and_blank_lines_are_not_counted(tsa, anchor, judge, trail):
    trail.write_bytes(b"\xef\xbb\xbf\r\n" + trail.read_bytes().replace(b"\n", b"\r\n\r\n"))
    anchor(tsa)
    anchored = judge(tsa.root)["anchored"]
    assert tsa.openssl_accepts(trail) and (anchored["records"], anchored["later_records"]) == (6, 0)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda file: file.replace(b"src/login", b"src/other"), "is damaged"),
        (lambda file: b"", "has no records"),
        (lambda file: file.decode().encode("utf-16"), "is in UTF-16"),
        (lambda file: b"hello\n", "is not a record"),
    ],
)
def test_only_a_sound_trail_is_anchored(tsa, anchor, trail, change, reason):
    trail.write_bytes(change(trail.read_bytes()))
    assert reason in anchor(tsa, code=1).stderr and not tsa.requests


def test_a_timestamp_excuses_nothing_and_hides_nothing(tsa, anchor, judge, record, gate, trail):
    anchor(tsa)
    assert gate.judge(trail, "--tsa-cert", tsa.root)["verdict"] == "inconclusive"
    record(leak)
    anchored = judge(tsa.root)
    assert anchored["verdict"] == "failed" and anchored["anchored"]["records"] == 6
    Path(f"{trail}.tsr").unlink()
    assert broken(judge(tsa.root)) == [("SV-ANCHOR-01", 0), *broken(anchored)]
