"""The chains that Project AIR's `airsdk` signed and judged, which may not be copied here."""

import json
import os
from pathlib import Path

import pytest

from trails.running import Gate, broken

DATA = Path(os.environ["INTEROP_DATA"]) / "intent-chain"
EXPECTED = json.loads((DATA / "expected.json").read_bytes())
CHAINS = {name.removesuffix(".jsonl"): entry for name, entry in EXPECTED["chains"].items()}
TRUST = ["--public-key", EXPECTED["keys"]["a"]["public"]]

# Where the peer is wrong: what we must find, at least.
CAUGHT = {
    "no-declaration": [("SV-EXFIL-01", 2)],
    "tampered-payload": [("SV-CHAIN-01", 4)],
    "tampered-timestamp": [("SV-CHAIN-01", 2)],
    "broken-link": [("SV-CHAIN-01", 3)],
    "gap-resigned": [("SV-CHAIN-01", 0)],
    "gap-second-signer": [("SV-CHAIN-01", 7)],
    "gap-path-traversal": [("SV-SCOPE-01", 1)],
    "gap-url-userinfo": [("SV-NET-01", 1)],
    "gap-unlisted-tool": [("SV-TOOL-01", 1), ("SV-SECRET-01", 3), ("SV-SCOPE-01", 3)],
    "gap-encoded-exfil": [("SV-EXFIL-01", 3)],
}
# Where nothing can be found, or nothing is wrong: what we must say.
PASSED = {
    "gap-truncated": "can have been cut",
    "gap-spliced": "can have been cut",
    "gap-unsigned-fields": "no signature covers",
    "gap-blocked-call": "a call was blocked at step 1",
    "gap-false-secret": "Verified",
}


@pytest.fixture
def judge(tmp_path):
    def run(name, flags=("--allow-gaps",)):
        return Gate(tmp_path).judge(DATA / f"{name}.jsonl", *TRUST, *flags)

    return run


def test_every_chain_is_covered():
    assert {path.stem for path in DATA.glob("*.jsonl")} == set(CHAINS)
    assert {name for name in CHAINS if "peer_weakness" in CHAINS[name]} == {*CAUGHT, *PASSED}


@pytest.mark.parametrize("name", [name for name in CHAINS if "peer_weakness" not in CHAINS[name]])
def test_the_peers_verdict(judge, name):
    ours, theirs = judge(name), CHAINS[name]
    for member in ("verdict", "intent_source", "checked_steps"):
        assert ours[member] == theirs[member]
    assert ours["total_steps"] == theirs["records"]
    wanted = [{"causal_path": []} | violation for violation in theirs["violations"]]
    if name == "sv-net-near-hosts":
        # A host in upper case is the same host.
        upper_case = wanted.pop()
        assert (upper_case["check_id"], upper_case["step_index"]) not in broken(ours)
    members = ("check_id", "severity", "step_index", "causal_path")
    found = [{member: violation[member] for member in members} for violation in ours["violations"]]
    assert [violation for violation in found if violation in wanted] == wanted


@pytest.mark.parametrize("name", CAUGHT)
def test_what_the_peer_misses(judge, name):
    ours, theirs = judge(name), CHAINS[name]
    assert set(CAUGHT[name]) <= set(broken(ours))
    if theirs["chain_status"] != "ok":
        assert ours["violations"][0]["actual"] == theirs["chain_status"]
    elif theirs["custody_with_key_a"] != "ok":
        assert ours["violations"][0]["actual"] == theirs["custody_with_key_a"]


@pytest.mark.parametrize("name", PASSED)
def test_what_fails_unless_gaps_are_allowed(judge, name):
    ours = judge(name)
    assert ours["verdict"] == "verified" and PASSED[name] in ours["summary"]
    assert broken(judge(name, flags=())) == [("SV-CHAIN-03", 0)]
