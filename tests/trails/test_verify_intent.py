"""`agentgate verify-intent`, `checkpoint` and `keygen`. The rules have vectors of their own."""

import json
import os
import random
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives import serialization

from identities import Org
from pinproof.trail import Key
from pinproof.vectorpin import Signer, Verifier
from support import ROOT
from trails.running import INTENT, KEY_BODY, broken, call, leak, tidy

AUDIENCE = "urn:pinproof:trail"


def test_exit_codes(gate, trust, record):
    good, bad = record(), record(tidy, leak, name="bad.jsonl")
    for code, start, *args in [
        (0, "Verified: 6 records", good, *trust),
        (0, "Verified", good, *trust, "--strict"),
        (0, "Verified", good, "--trust-first-key"),
        (2, "Failed", bad, *trust),
        (2, "Failed", bad),
        (2, "Failed", good, "--public-key", Key.generate().public_key),
        (2, "Failed", good, *trust, "--require-delegation", "always"),
        (3, "Inconclusive: no key", good),
        (3, "Inconclusive: the trail has no records", gate.write("empty", ""), *trust),
    ]:
        assert gate.run("verify-intent", *args, code=code).stdout.startswith(start)
    # A mistake in the flags must not look like a verdict.
    for args in [
        [],
        ["absent"],
        [gate.path],
        [gate.write("notes.txt", "hello\n")],
        [good, "--no-such-flag"],
        [good, *trust, "--trust-first-key"],
        [good, "--public-key", "abcd"],
        [good, "--public-key", "00" * 32],
        [good, "--no-pin-store"],
        [good, "--strict", "--allow-gaps"],
        [good, "--at", "2026-01-01T00:00:00Z"],
        *([good, flag, "notes.txt"] for flag in ("--checkpoint", "--openings", "--keyring")),
    ]:
        done = gate.run("verify-intent", "--json", *args, code=1)
        assert done.stderr and not done.stdout


def test_forms_of_the_key(gate, key, record):
    trail, digits = record(), key.public_key
    public = serialization.load_pem_private_key(key.private_key.encode(), None).public_key()
    pem = public.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    gate.run("verify-intent", trail, "--public-key", digits.upper())
    for content in (digits, f"{digits}\r\n".encode("utf-16"), bytes.fromhex(digits), pem):
        gate.run("verify-intent", trail, "--public-key", gate.write("k.pub", content))
    private = gate.write("k.pem", key.private_key)
    done = gate.run("verify-intent", trail, "--public-key", private, code=1)
    assert key.private_key.splitlines()[1] not in done.stderr


def test_keygen(gate, record):
    printed = gate.run("keygen", "--name", "bot", "--output-dir", "safe").stdout
    private = gate.path / "safe/bot.pem"
    key = Key.load(private.read_text())
    assert printed == f"{key.id}\n" and private.stat().st_mode & 0o77 == 0
    gate.run("verify-intent", record(key=key), "--public-key", "safe/bot.pub")
    gate.run("keygen", "--name", "bot", "--output-dir", "safe", code=1)
    gate.run("keygen", "--name", "../bot", code=1)
    assert private.read_text() == key.private_key


def test_no_span_can_be_cut_or_repeated(gate, trust, record):
    def act(recorder):
        for host in ("api.test", "evil.test", "api.test"):
            call(recorder, "http_post", "ok", url=f"https://{host}/")

    assert broken(gate.judge(record(act), *trust)) == [("SV-NET-01", 3)]
    # Records 2, 4 and 6 say the same, which is all that a chain of airsdk's needs.
    lines, twin = gate.lines(), gate.lines(record(act, name="twin.jsonl"))
    for index, changed in [
        (3, lines[:3] + lines[5:]),
        (5, lines[:5] + lines[3:]),
        (1, lines[:1] + twin[1:2] + lines[2:]),
        (0, lines[1:]),
        (8, lines + lines),
    ]:
        result = gate.judge(gate.write("changed", b"".join(changed)), *trust)
        assert ("SV-CHAIN-01", index) in broken(result)
        assert f"record {index} (line {index + 1})" in result["summary"]


def test_a_cut_tail_is_never_verified(gate, trust, record):
    record(tidy, leak, checkpoint=gate.path / "head")
    lines = gate.lines()
    for rest in (b"", lines[5][:100]):
        cut = gate.write("cut", b"".join(lines[:5]) + rest)
        assert gate.judge(cut, *trust)["verdict"] == "inconclusive"
        assert broken(gate.judge(cut, *trust, "--checkpoint", "head")) == [("SV-CHAIN-02", 4)]
    resumed = record(name="cut")
    for flags, verdict in [([], "inconclusive"), (["--allow-gaps"], "verified")]:
        result = gate.judge(resumed, *trust, *flags)
        assert result["verdict"] == verdict and "never closed" in result["summary"]


def test_checkpoints_show_that_a_trail_only_grew(gate, key, trust, record):
    def checkpoint(trail, output, key="k.pem", **options):
        return gate.run("checkpoint", trail, "--private-key", key, "--output", output, **options)

    gate.write("k.pem", key.private_key)
    assert "covers 6 records" in checkpoint(record(), "early").stdout
    first_run = gate.write("first.jsonl", b"".join(gate.lines()))
    # A run that is still going can be given one.
    record(tidy, lambda _: checkpoint("run.jsonl", "late", "env:K", env={"K": key.private_key}))
    both = [*trust, "--checkpoint", "early", "--checkpoint", "late"]
    assert gate.judge("run.jsonl", *both)["verdict"] == "verified"

    # Cut at a closing record, or written again by whoever holds the key.
    for other in (first_run, record(tidy, tidy, tidy, name="again.jsonl")):
        assert gate.judge(other, *trust)["verdict"] == "verified"
        assert broken(gate.judge(other, *both))[0][0] == "SV-CHAIN-02"
        assert "not only grown" in checkpoint(other, "late", code=1).stderr
    checkpoint("run.jsonl", "late")
    assert gate.read("late")["length"] == len(gate.lines())

    edited = gate.write("edited", gate.read("late") | {"signed_at": "2020-01-01T00:00:00Z"})
    assert "not signed" in gate.judge("run.jsonl", *trust, "--checkpoint", edited)["summary"]
    checkpoint("run.jsonl", "new", gate.write("other.pem", Key.generate().private_key), code=1)
    for precious in ("k.pem", "run.jsonl"):
        checkpoint("run.jsonl", precious, code=1)
    assert not (gate.path / "new").exists()


@pytest.mark.parametrize(("act", "verdict"), [(tidy, "verified"), (leak, "failed")])
def test_openings_put_content_back(gate, trust, record, act, verdict):
    openings = gate.path / "openings"
    trail = record(act, withhold=["tool_args", "tool_output"], openings=openings)
    assert not any(secret in trail.read_text() for secret in (KEY_BODY, "id_rsa", "login.py"))
    assert gate.judge(trail, *trust, "--openings", openings)["verdict"] == verdict
    edited = gate.write("edited", openings.read_text().replace("/", "/x"))
    for flags in ([], ["--openings", edited]):
        result = gate.judge(trail, *trust, *flags)
        assert result["verdict"] != "verified" and "withheld" in result["summary"]


def test_a_credential_names_the_agent(gate, key, record, org):
    def refusal(*args, trail="run.jsonl", files=org.files):
        result = gate.judge(trail, *args, *files)
        assert broken(result) == [("SV-AGENT-01", 0)]
        return result["summary"]

    token = org.issue("--audience", AUDIENCE, "--wba-jkt", key.id, "--ttl", 600)
    trail, agent = record(credential=token), ["--agent", org.scout]
    for flags in (agent, ["--allow-issuer", "b.test,a.test", "--pin-store", "pins.json"]):
        assert org.scout in gate.run("verify-intent", trail, *flags, *org.files).stdout
    assert "a.test" in (gate.path / "pins.json").read_text()
    assert "was not checked" in gate.run("verify-intent", trail, code=3).stdout

    assert org.scout in refusal("--agent", "urn:agentpin:a.test:other")
    refusal("--allow-issuer", "b.test")
    refusal(*agent, "--require-maker", "b.test")
    refusal(*agent, trail=record(name="nameless.jsonl"))
    (gate.path / "impostor").mkdir()
    refusal(*agent, files=Org(gate.path / "impostor", "a.test").files)
    for hours in (-1, 1):
        refusal(*agent, "--at", (datetime.now(UTC) + timedelta(hours=hours)).isoformat())
    assert gate.judge(trail, *agent, "--discovery-dir", "impostor")["verdict"] == "inconclusive"

    # Whoever reads the trail has the token, and it must get them nowhere.
    for audience in ([], ["--audience", "api.test"], ["--audience", AUDIENCE]):
        assert org.verdict(token, *org.files, *audience) != "OK"
    org.run("revoke", "--credential", token)
    assert "revoked" in refusal(*agent)


def test_a_credential_for_something_else_names_nobody(gate, key, record, org, peer):
    def issue(audience, *binding):
        return org.issue("--audience", audience, *(f"--wba-jkt={key.id}" for key in binding))

    good = issue(AUDIENCE, key)
    opening = json.loads(gate.lines(record(credential=good))[0])["payload"]["pinproof"]
    tokens = [good, issue("api.test", key), issue(AUDIENCE, Key.generate()), issue(AUDIENCE)]
    for number, token in enumerate(tokens):
        # Our recorder refuses these, so another signs the record.
        trail, payload = gate.path / f"{number}.jsonl", opening | {"credential": token}
        peer("air_sign", trail, [("anchor", {"pinproof": payload})], key.private_key)
        result = gate.judge(trail, "--agent", org.scout, *org.files)
        assert broken(result) == ([] if token == good else [("SV-AGENT-01", 0)])


def test_the_pins_of_what_was_retrieved(gate, trust, record):
    signer = Signer.generate("k")
    chunk = {"id": "c1", "pin": signer.pin("text", "m", [1.0, 0.0]).to_json()}
    trail = record(lambda recorder: recorder.retrieved([chunk]))
    assert "1 retrieved chunk were not checked" in gate.judge(trail, *trust)["summary"]
    for owner, expected in [(signer, []), (Signer.generate("k"), [("SV-PIN-01", 1)])]:
        ring = gate.write("ring.json", Verifier({"k": owner.public_key_bytes()}).jwks())
        result = gate.judge(trail, *trust, "--keyring", ring)
        assert broken(result) == expected and "not checked" not in result["summary"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_files_as_editors_save_them(gate, trust, record, encoding):
    files = {"checkpoint": gate.path / "head", "openings": gate.path / "openings"}
    trail = record(
        lambda recorder: call(recorder, "read_file", "é😀\u2028", path="src/é"),
        withhold=["tool_args"],
        **files,
    )
    flags = [f"--{name}={path}" for name, path in files.items()]
    originals = {path: path.read_bytes().decode() for path in (trail, *files.values())}
    for save in (str.rstrip, lambda text: text.replace("\n", " \r\n\r\n")):
        for path, text in originals.items():
            mark = "\ufeff" if encoding == "utf-16-be" else ""
            path.write_bytes((mark + save(text)).encode(encoding))
        assert gate.judge(trail, *trust, *flags)["verdict"] == "verified"


def test_limits_are_refused_quickly(gate, trust, record):
    trail, huge = record(), gate.write("huge", "")
    os.truncate(huge, 2**30 + 1)
    start = time.monotonic()
    for flags in ([], *([trail, f"--{flag}"] for flag in ("openings", "checkpoint", "keyring"))):
        assert "bytes" in gate.run("verify-intent", *flags, huge, code=1).stderr
    gate.run("verify-intent", trail, "--public-key", huge, code=1)
    first, second, *_ = gate.lines()
    for value in (b"[" * 10**5 + b"]" * 10**5, b"9" * 10**6, b"1e999", b'"%b"' % (b"a" * 2**24)):
        line = second.replace(b'"payload":{', b'"payload":{"more":%b,' % value)
        result = gate.judge(gate.write("big", first + line), *trust)
        assert broken(result) == [("SV-CHAIN-01", 1)] and len(json.dumps(result)) < 2000
    assert time.monotonic() - start < 20


AGENT = """
import json, os, sys
from pinproof.trail import Key, Recorder
options = {"intent": json.loads(sys.argv[1]), "checkpoint": "head", "sync": False}
recorder = Recorder("run.jsonl", Key.load(os.environ["KEY"]), **options)
while True:
    print(recorder.llm_start("é" * 5000), flush=True)
    recorder.checkpoint()
"""


def test_a_killed_recorder_is_resumed(gate, key, trust, record):
    chance, head = random.Random(1), ["--checkpoint", "head"]
    environment = os.environ | {"KEY": key.private_key, "PYTHONPATH": str(ROOT / "bindings/python")}
    for _ in range(3):
        command = [sys.executable, "-c", AGENT, json.dumps(INTENT)]
        with subprocess.Popen(
            command, cwd=gate.path, env=environment, stdout=subprocess.PIPE
        ) as agent:
            stored = agent.stdout.readline()
            time.sleep(chance.uniform(0, 0.05))
            agent.kill()
            last = int((stored + agent.stdout.read()).split()[-1])
        result = gate.judge("run.jsonl", *trust, *head)
        assert result["verdict"] == "inconclusive" and result["total_steps"] > last
    # A signal seldom stops a write halfway, as a full disk or a power cut does.
    whole = [line for line in gate.lines() if line.endswith(b"\n")]
    gate.write("run.jsonl", b"".join(whole) + whole[-1][: chance.randrange(1, len(whole[-1]) - 1)])
    result = gate.judge(record(checkpoint=gate.path / "head"), *trust, *head, "--allow-gaps")
    assert result["verdict"] == "verified" and "never closed" in result["summary"]
    assert gate.lines()[: len(whole)] == whole
