"""Both ways with Project AIR's `airsdk` and with SchemaPin's Python package."""

import json
import math
import os
import random
import struct
from pathlib import Path

import pytest

from pinproof.trail import Key
from pinproof.vectorpin import Signer
from trails.running import INTENT, TOOL, broken, call, code_of, leak, tidy

# The released SchemaPin reads no later form.
RELEASED = ["--compat", "1.3"]
ODD = ["", "\0\x1f\x7f\x85", '"\\/\b\f\n\r\t', "\u2028\u2029\ufeff", "é e\u0301", "\uffff", "😀"]


def awkward(seed):
    """Values that JSON libraries spell, round or sort in different ways."""
    chance = random.Random(seed)
    floats = [0.0, -0.0, 2.0, 1e-4, 9.9e-5, 1e15, 1e16, 1e22, 1e23, 5e-324, 1.7976931348623157e308]
    floats += filter(math.isfinite, struct.unpack("300d", chance.randbytes(2400)))
    floats += (chance.random() * 10.0 ** chance.randint(-8, 20) for _ in range(300))
    # Halfway between two shortest spellings.
    floats += (chance.getrandbits(51) + 0.25 for _ in range(50))
    integers = [sign * (2**bits + 1) for bits in (53, 63, 64, 128, 400) for sign in (1, -1)]
    names = {name: [name, None, {}] for name in [*ODD, "10", "9", "B", "a"]}
    return {"floats": floats, "integers": integers, "names": names, "nothing": None}


def texts(names):
    return dict.fromkeys(names.split(), "x")


def accepted(result):
    return result["chain"], result["custody"], result["verdict"]


def test_airsdk_accepts_all_that_we_write(gate, key, trust, record, org, peer):
    second, pin = Key.generate(), Signer.generate("k").pin("text", "m", [1.0, 0.0]).to_json()

    def act(recorder):
        recorder.retrieved([{"id": "c1", "pin": pin}])
        call(recorder, "read_file", "".join(ODD), path="src/a.py", more=awkward(1))
        recorder.blocked("read_file", {"path": "src/b.py"}, "not now")
        recorder.record("llm_end", {"provenance": {"temperature": 1, "logprobs": {}, "seed": None}})
        recorder.rotate(second)

    credential = org.issue("--audience", "urn:pinproof:trail", "--wba-jkt", key.id)
    record(tidy, act, credential=credential)
    hidden = {"withhold": ["prompt", "tool_args"], "openings": gate.path / "openings"}
    trail = record(key=second, **hidden)
    theirs = peer("air_verify", trail, key.public_key)
    assert accepted(theirs) == ("ok", "ok", "verified")
    ours = gate.judge(trail, *trust, "--openings", "openings")
    for name in ("verdict", "intent", "intent_source", "checked_steps", "total_steps"):
        assert ours[name] == theirs[name]
    assert peer("air_verify", trail, second.public_key)["custody"] == "unauthorized_key"


def test_airsdk_finds_the_same_leak_in_ours(gate, key, trust, record, peer):
    trail = record(tidy, leak)
    ours, theirs = gate.judge(trail, *trust), peer("air_verify", trail, key.public_key)
    assert accepted(theirs) == ("ok", "ok", "failed")
    assert broken(ours) == broken(theirs)


def test_we_accept_every_kind_of_theirs(gate, peer):
    times = {"expires_at": 2**32}
    grant = texts("delegation_id agent_id authorizer_sub policy_id policy_hash") | times
    grant |= {"auth_method": "webauthn", "scope": INTENT, "granted_at": 1}
    token = texts("issuer audience signed_token")
    approval = texts("challenge_id approver_sub") | token | times
    approval |= {"decision": "approve", "issued_at": 1, "meaning": "review"}
    review = texts("reviewer_sub reviewed_from_step reviewed_to_step outcome") | token
    stamp = texts("tsa_url timestamp_token_b64 timestamp_iso") | {"tsa_certificate_chain_pem": []}
    rekor = texts("uuid log_id rekor_url") | {"log_index": 1, "integrated_time": 2}
    gpu = texts("nonce nras_url detached_eat gpu_arch claims_version measured_at verification_hint")
    logprobs = {"mean_logprob": -1, "min_logprob": -1e-7, "full": [{"token": None}]}
    data = {"data_assets": [texts("asset_id asset_type")], "data_subjects": [texts("subject_id")]}
    health = {"hl7v2_segments": {"PID": None}, "fhir_resources": [{"id": None}]}
    steps = [
        ("delegation", {"delegation": grant}),
        ("intent_declaration", {"intent_spec": INTENT | {"entity_scope": {"scope_type": "unit"}}}),
        ("gpu_attestation", {"attestation": gpu | {"device_eats": ["x"], "rim_matched": True}}),
        ("llm_start", {"prompt": "".join(ODD), "provenance": {"temperature": 0, "top_p": 1e-5}}),
        ("llm_end", {"response": "", "provenance": {"seed": 2**70, "logprobs": logprobs}}),
        ("tool_start", {"tool_name": "read_file", "blocked": True, "challenge_id": "x"}),
        ("human_approval", {"challenge_id": "x", "human_approval": approval}),
        ("tool_start", {"tool_name": "read_file", "tool_args": awkward(2)} | data),
        ("tool_end", {"tool_output": "ok", "unknown": awkward(3), "dropped": None} | health),
        ("key_transition", None),
        ("agent_message", texts("source_agent_id target_agent_id message_content message_id")),
        ("audit_review", {"audit_review": review | {"reviewed_at": 1}}),
        ("anchor", {"rfc3161": stamp, "rekor": rekor | {"inclusion_proof": {"hashes": None}}}),
        ("agent_finish", {"final_output": "Done."}),
    ]
    assert {kind for kind, _ in steps} == set(peer("air_kinds"))
    first = peer("air_sign", gate.path / "all.jsonl", steps)
    trust = ["--public-key", first, "--allow-gaps"]
    result = gate.judge("all.jsonl", *trust, "--require-delegation", "always")
    assert (result["verdict"], result["total_steps"]) == ("verified", len(steps)), result
    gate.run("explain", "all.jsonl", *trust, "--html", "all.html")

    # Defaults are signed whether or not the file spells them out.
    records = [json.loads(line) for line in gate.lines("all.jsonl")]
    del records[0]["payload"]["delegation"]["proof"]
    del records[1]["payload"]["intent_spec"]["entity_scope"]["refresh_interval_seconds"]
    del records[7]["payload"]["data_assets"][0]["namespace"]
    del records[9]["payload"]["key_transition"]["reason"]
    del records[12]["payload"]["rfc3161"]["hash_algorithm"]
    bare = gate.write("bare.jsonl", "\n".join(map(json.dumps, records)))
    assert peer("air_verify", bare, first)["chain"] == "ok"
    assert gate.judge(bare, *trust)["verdict"] == "verified"


@pytest.mark.parametrize(("withholds", "verdict"), [(False, "verified"), (True, "inconclusive")])
def test_their_recorder(gate, peer, withholds, verdict):
    trust = ["--public-key", peer("air_record", gate.path / "run.jsonl", INTENT, withholds)]
    result = gate.judge("run.jsonl", *trust, "--allow-gaps")
    assert result["verdict"] == verdict and "can have been cut" in result["summary"]
    assert broken(gate.judge("run.jsonl", *trust)) == [("SV-CHAIN-03", 0)]


def test_we_resume_their_chain(gate, key, trust, record, peer):
    steps = [("intent_declaration", {"intent_spec": INTENT}), ("llm_start", {"prompt": "Hello"})]
    peer("air_sign", gate.path / "run.jsonl", steps, key.private_key)
    assert accepted(peer("air_verify", record(), key.public_key)) == ("ok", "ok", "verified")
    assert "until step 2" in gate.judge("run.jsonl", *trust)["summary"]


def test_our_json_is_their_result(gate, trust, record, peer):
    good, bad = record(), record(leak, name="bad.jsonl")
    cut = gate.write("cut.jsonl", b"".join(gate.lines()[1:]))
    for code, *args in [(0, good, *trust), (2, bad, *trust), (2, cut, *trust), (3, good)]:
        text = gate.run("verify-intent", "--json", *args, code=code).stdout
        assert peer("air_validate", text) == json.loads(text)


def theirs(gate, command, *args, code=0):
    program = Path(os.environ["PEERS"]).with_name(f"schemapin-{command}")
    return gate.run(*args, code=code, program=program)


def test_schemapin_accepts_ours(gate, publisher, skill, peer):
    schema = gate.write("odd.json", TOOL | awkward(4))
    publisher.sign("--schema", schema, "--output", "odd.signed", "--developer", "Zoë", *RELEASED)
    publisher.sign("--skill", skill, "--domain", "a.test", *RELEASED)
    for subject in (["--schema", "odd.signed"], ["--skill", skill]):
        theirs(gate, "verify", *subject, "--public-key", publisher.public, "--exit-code")
    assert peer("skill_verify", skill, publisher.document())["valid"]

    by_domain = ["--domain", "a.test", "--discovery", publisher.discovery, "--tool-id", "add"]
    assert gate.check("--schema", "odd.signed", *by_domain, "--pinning-db", "pins")["valid"]
    pins = (gate.path / "pins").read_text()
    result = peer("schema_verify", gate.read("odd.signed"), publisher.document(), "add", pins)
    assert result["valid"] and result["key_pinning"]["status"] == "pinned"
    assert result["developer_name"] == "first" and not result.get("warnings")

    theirs(gate, "sign", "--key", publisher.key, "--schema", schema, "--no-validate", "--output=o")
    assert gate.check("--schema", "o", "--public-key", publisher.public)["valid"]


def test_we_accept_schemapins(gate, publisher, skill, peer):
    theirs(gate, "keygen", "--output-dir", ".", "--well-known", "--developer", "Zoë")
    key, public = ["--key", "schemapin_private.pem"], ["--public-key", "schemapin_public.pem"]
    schema = gate.write("odd.json", {"type": "object"} | awkward(5))
    theirs(gate, "sign", *key, "--schema", schema, "--output", "odd.signed", "--version", "1")
    theirs(gate, "sign", *key, "--skill", skill, "--domain", "a.test")
    signed, document = ["--schema", "odd.signed"], gate.read("schemapin.json")
    by_domain = ["--domain", "a.test", "--discovery", "schemapin.json"]
    for subject in (signed, ["--skill", skill]):
        assert gate.check(*subject, *public)["valid"]
        assert gate.check(*subject, *by_domain)["developer_name"] == "Zoë"

    gate.write("pins", peer("schema_verify", gate.read("odd.signed"), document, "add")["pins"])
    pinned = ["--tool-id", "add", "--pinning-db", "pins"]
    result = gate.check(*signed, *by_domain, *pinned)
    assert result["key_pinning"] == {"status": "pinned"}
    other = ["--schema", publisher.signed, "--domain", "a.test", "--discovery", publisher.discovery]
    assert code_of(gate.check(*other, *pinned)) == "key_pin_mismatch"
    for revoked, code in [([], "OK"), ([result["key_fingerprint"]], "key_revoked")]:
        bundle = gate.write("bundle.json", peer("schema_bundle", document, revoked))
        assert code_of(gate.check(*signed, "--domain", "a.test", "--trust-bundle", bundle)) == code

    before = gate.read(skill / ".schemapin.sig")
    gate.run("schema", "sign", *key, "--skill", skill, "--domain", "a.test", *RELEASED)
    fresh = {"signature": "", "signed_at": ""}
    assert gate.read(skill / ".schemapin.sig") | fresh == before | fresh
    assert peer("skill_verify", skill, document)["valid"]
