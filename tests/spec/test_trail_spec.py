"""Holds `agentgate` to the pages on trails, intents and SchemaPin, and to their vectors."""

import base64
import hashlib
import json
import re
import subprocess

import pytest
from blake3 import blake3
from cryptography.hazmat.primitives.asymmetric import ec
from test_spec import BLOCKS, ED25519, ES256, SPEC, encode, example, faults, signed, token_of

from identities import ENVIRONMENT, Folder, pem
from support import PROGRAMS, ROOT

EXITS = {"OK": 0, "UNREADABLE": 1, "FAILED": 2, "INCONCLUSIVE": 3}
VERDICTS = {"OK": "verified", "FAILED": "failed", "INCONCLUSIVE": "inconclusive"}
PUBLIC = ED25519.public_key().public_bytes_raw()
KEY = ["--public-key", PUBLIC.hex()]
TOOL = ["--domain", "example.com", "--tool-id", "tide_height", "--pinning-db", "db.json"]
AGENT = ["--agent", example("claims")["sub"]]


def read_vectors(file):
    lines = (ROOT / "test-vectors" / file).read_bytes().splitlines()
    return {vector["name"]: vector for vector in map(json.loads, lines)}


TRAILS, SCHEMAS = read_vectors("trails.jsonl"), read_vectors("schemas.jsonl")


class Gate(Folder):
    """A folder with every example in it, which is also the program's home."""

    def run(self, *args, code=0):
        env = ENVIRONMENT | {"HOME": str(self.path), "USERPROFILE": str(self.path)}
        command = [PROGRAMS / "agentgate", *args]
        done = subprocess.run(
            command, cwd=self.path, env=env, capture_output=True, encoding="utf-8", timeout=120
        )
        assert code is None or done.returncode == code, done.stdout + done.stderr
        return done

    def judge(self, expect, *args):
        done = self.run("verify-intent", *args, "--json", code=EXITS[expect])
        if expect == "UNREADABLE":
            assert "is not a record" in done.stderr
            return {"violations": []}
        result = json.loads(done.stdout)
        assert (result["verdict"], faults("intent-result", result)) == (VERDICTS[expect], [])
        return result

    def judge_vector(self, vector):
        flags = ["--require-delegation", vector["require_delegation"]]
        flags += ["--allow-gaps"] * vector["allow_gaps"]
        flags += ["--trust-first-key"] * vector["trust_first_key"]
        if vector["public_key"]:
            flags += ["--public-key", vector["public_key"]]
        if vector["openings"] is not None:
            flags += ["--openings", self.write("case.openings", vector["openings"])]
        for number, text in enumerate(vector["checkpoints"]):
            flags += ["--checkpoint", self.write(f"{number}.checkpoint", text)]
        return self.judge(vector["expect"], self.write("case.jsonl", vector["trail"]), *flags)

    def verify(self, *args):
        done = self.run("schema", "verify", *args, "--json", code=None)
        assert done.stdout, done.stderr
        [result] = json.loads(done.stdout)["results"]
        assert done.returncode == (0 if result["valid"] else 1)
        return {"error_code": "ok"} | result

    def skill(self, files):
        for path, text in files.items():
            (self.path / "skill" / path).parent.mkdir(parents=True, exist_ok=True)
            self.write(f"skill/{path}", text)
        return self.path / "skill"

    def pins(self):
        path = self.path / "db.json"
        return json.loads(path.read_bytes()) if path.exists() else {}


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path)
    for name, text in BLOCKS.items():
        gate.write(name, text)
    return gate


@pytest.fixture
def skill(gate):
    return gate.skill({name: BLOCKS[name] for name in ("SKILL.md", ".schemapin.sig")})


def compact(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def one_record(**marks):
    """A trail of one marker under the example's key. It is inconclusive unless it fails."""
    record = json.loads(BLOCKS["trail.jsonl"].splitlines()[0])
    payload = {"pinproof": record["payload"]["pinproof"] | marks}
    record |= {"kind": "anchor", "payload": payload}
    meta = {name: record[name] for name in ("kind", "signature_algorithm", "step_id", "timestamp")}
    content = blake3(compact(payload)).digest()
    signature = ED25519.sign(bytes(32) + content + blake3(compact(meta)).digest())
    return json.dumps(record | {"content_hash": content.hex(), "signature": signature.hex()})


def broken(result):
    return [[violation["check_id"], violation["step_index"]] for violation in result["violations"]]


@pytest.mark.parametrize("name", TRAILS)
def test_a_trail_gets_its_verdict(gate, name):
    assert broken(gate.judge_vector(TRAILS[name])) == TRAILS[name]["violations"]


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_schema_or_a_skill_gets_its_code_and_is_pinned_only_if_valid(gate, name):
    vector = SCHEMAS[name]
    domain, tool, pins = vector["domain"], vector["tool_id"], json.loads(vector["pins"] or "{}")
    flags = ["--trust-bundle", gate.write("case.bundle", vector["bundle"]), "--domain", domain]
    flags += ["--pinning-db", "db.json", *(["--tool-id", tool] if tool else [])]
    if vector["pins"]:
        gate.write("db.json", vector["pins"])
    if vector["skill"]:
        result = gate.verify("--skill", gate.skill(vector["skill"]), *flags)
    else:
        result = gate.verify("--schema", gate.write("case.json", vector["signed"]), *flags)
    assert result["error_code"].upper() == vector["expect"]
    assert result.get("key_pinning", {}).get("status") == vector["pin_status"]
    if result["valid"]:
        assert result["signed_hash"] == f"sha256:{vector['signed_hex']}"
        pins[f"{tool or '*'}@{domain}"] = result["key_fingerprint"]
    assert gate.pins() == pins


def test_the_stated_bytes_of_the_trail_are_the_signed_ones():
    record = json.loads(BLOCKS["trail.jsonl"].splitlines()[1])
    assert blake3(signed("payload")).hexdigest() == record["content_hash"]
    for name, holder in [("record", record), ("checkpoint", example("checkpoint"))]:
        ED25519.public_key().verify(bytes.fromhex(holder["signature"]), signed(name))


def test_the_trail_is_verified_only_with_its_opening(gate):
    flags = ["trail.jsonl", *KEY, "--checkpoint", "checkpoint.json"]
    gate.judge("OK", *flags, "--openings", "openings.jsonl")
    assert "withheld" in gate.judge("INCONCLUSIVE", *flags)["summary"]


def test_a_new_checkpoint_has_the_stated_head_and_cannot_go_back(gate):
    gate.write("key.pem", pem(ED25519)).chmod(0o600)
    flags = ["--private-key", "key.pem", "--output", "new.json"]
    gate.run("checkpoint", "trail.jsonl", *flags)
    cut = gate.write("cut.jsonl", BLOCKS["trail.jsonl"].splitlines()[0])
    assert "has not only grown" in gate.run("checkpoint", cut, *flags, code=1).stderr
    written, stated = json.loads((gate.path / "new.json").read_bytes()), example("checkpoint")
    assert (written["length"], written["head"]) == (stated["length"], stated["head"])
    assert faults("checkpoint", written) == faults("checkpoint", stated) == []
    assert faults("checkpoint", stated | {"length": 0})


def test_the_stated_result_is_that_of_its_vector(gate):
    result = gate.judge_vector(TRAILS["trail-secret-sent-base64"])
    assert result == example("result")
    assert faults("intent-result", result | {"verdict": "verified"})


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("name-repeated", "malformed"),
        ("spliced", "broken_chain"),
        ("payload-edited", "tampered"),
        ("second-signer", "unauthorized_key"),
        ("kind-edited", "tampered"),
        ("foreign-after-ours", "broken_chain"),
        ("version-edited", "tampered"),
        ("start-of-another-run", "broken_chain"),
        ("resumed-with-no-marker", "broken_chain"),
        ("rotated-to-nothing", "invalid_transition"),
    ],
)
def test_damage_has_the_stated_status(gate, name, status):
    assert gate.judge_vector(TRAILS[f"trail-{name}"])["violations"][0]["actual"] == status


def trail_credential(**changes):
    jwk = {"crv": "Ed25519", "kty": "OKP", "x": encode(PUBLIC)}
    binding = {"jkt": encode(hashlib.sha256(compact(jwk)).digest())}
    return token_of(example("claims") | {"aud": "urn:pinproof:trail", "cnf": binding} | changes)


def judge_agent(gate, expect, token, at="2026-05-05T12:00:30Z"):
    trail = gate.write("case.jsonl", one_record(event="open", credential=token))
    documents = ["--discovery", "discovery.json", "--revocation", "revocations.json"]
    return gate.judge(expect, trail, *AGENT, *documents, "--at", at)


def test_a_credential_is_judged_at_the_verifiers_time(gate):
    summary = judge_agent(gate, "INCONCLUSIVE", trail_credential())["summary"]
    assert "no key" not in summary and "credential" not in summary
    # The record is still dated within the credential's life.
    late = judge_agent(gate, "FAILED", trail_credential(), at="2026-05-06T12:00:00Z")
    assert broken(late) == [["SV-AGENT-01", 0]]


@pytest.mark.parametrize(
    "change", [{"aud": "api.example.net"}, {"cnf": None}, {"cnf": {"jkt": encode(bytes(32))}}]
)
def test_a_credential_must_be_for_trails_and_for_this_key(gate, change):
    assert broken(judge_agent(gate, "FAILED", trail_credential(**change))) == [["SV-AGENT-01", 0]]


def test_a_retrieved_pin_must_be_signed_by_the_ring(gate):
    def judge(expect, pin):
        trail = one_record(event="retrieval", chunks=[{"pin": json.dumps(pin)}])
        return gate.judge(expect, gate.write("case.jsonl", trail), *KEY, "--keyring", "ring.json")

    assert "pins" not in judge("INCONCLUSIVE", example("pin"))["summary"]
    assert broken(judge("FAILED", example("pin") | {"vec_dim": 9})) == [["SV-PIN-01", 0]]


def test_the_schema_and_the_skill_verify_and_give_the_stated_pin(gate, skill):
    key = ec.derive_private_key(5, ec.SECP256R1()).public_key()
    digest = hashlib.sha256(signed("tool")).digest()
    key.verify(base64.b64decode(example("tool")["signature"]), digest, ES256)
    for subject, status in [
        (["--schema", "tool.json"], "first_use"),
        (["--skill", skill], "pinned"),
    ]:
        result = gate.verify(*subject, *TOOL, "--discovery", "schemapin.json")
        assert (result["key_pinning"], result["warnings"]) == ({"status": status}, [])
    assert gate.pins() == example("tool-pins")


def test_a_link_in_a_skill_is_named(gate, skill):
    (skill / "more.md").symlink_to("SKILL.md")
    result = gate.verify("--skill", skill, *TOOL, "--discovery", "schemapin.json")
    assert (result["error_code"], result["unsigned"]) == ("signature_invalid", ["more.md"])


def test_a_revocation_cannot_be_taken_back(gate):
    revoked = list(example("tool-pins").values())
    gate.write("revoking.json", example("schemapin") | {"revoked_keys": revoked})
    for document in ("revoking.json", "schemapin.json"):
        result = gate.verify("--schema", "tool.json", *TOOL, "--discovery", document)
        assert result["error_code"] == "key_revoked"
    state = json.loads((gate.path / "db.json.state").read_bytes())
    assert state == {"pinproof_schema_state": 1, "revoked": {"example.com": revoked}}


def test_a_moved_endpoint_is_no_first_use(gate):
    def verify(host, document, schema):
        endpoint = {"schemapin_endpoint": f"https://{host}/.well-known/schemapin.json"}
        gate.write("example.com.json", example("discovery") | endpoint)
        gate.write(f"{host}.schemapin.json", document)
        flags = [*AGENT, *TOOL[2:], "--discovery-dir", "."]
        return gate.verify("--schema", gate.write("case.json", schema), *flags)["error_code"]

    assert verify("example.com", example("schemapin"), BLOCKS["tool.json"]) == "ok"
    other = SCHEMAS["schema-honest"]
    [document] = json.loads(other["bundle"])["documents"]
    assert verify(other["domain"], document, other["signed"]) == "key_pin_mismatch"


@pytest.mark.parametrize(
    ("title", "source"), [("Trails", "trail/chain.rs"), ("SchemaPin", "schema/rejection.rs")]
)
def test_the_listed_codes_are_those_in_the_sources(title, source):
    section = (SPEC / "codes.md").read_text("utf-8").split(f"## {title}\n")[1].split("\n## ")[0]
    text = (ROOT / "crates/core/src" / source).read_text("utf-8")
    codes = re.findall(r'"([a-z_]+)"', text.split("fn code(")[1].split("\n    }\n")[0])
    assert sorted(re.findall(r"^\| `(\w+)` \|", section, re.M)) == sorted(set(codes))


def test_the_listed_rules_are_those_in_the_sources():
    rules = re.compile(r"SV-[A-Z]+-\d\d")
    sources = [*(ROOT / "crates/intent/src/rules").glob("*.rs")]
    sources += [ROOT / "crates/agentgate/src/judgement.rs"]
    in_sources = {rule for path in sources for rule in rules.findall(path.read_text("utf-8"))}
    assert set(rules.findall((SPEC / "intent.md").read_text("utf-8"))) == in_sources


def test_the_vectors_that_the_threat_model_names_exist():
    page = (SPEC / "threat-model.md").read_text("utf-8")
    named = set(re.findall(r"`((?:trail|schema|skill)-[a-z0-9-]+)`", page))
    assert named and not named - TRAILS.keys() - SCHEMAS.keys()
