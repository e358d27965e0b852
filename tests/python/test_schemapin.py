import json
import os
import shutil

import pytest

from identities import DISCOVERY, ENVIRONMENT, Authority, Org, Server, wait_for
from pinproof import PinproofError, trail
from pinproof.schemapin import Key, Verifier, sign_schema, sign_skill
from support import ROOT

KEY, OTHER = Key.generate(), Key.generate()
SCHEMA = {"name": "add", "inputSchema": {"maximum": 2.0, "const": 2**70 + 1, "default": None}}
SIGNED = sign_schema(SCHEMA, KEY)


def document(key, **more):
    usual = {"schema_version": "1.2", "developer_name": "Ada", "public_key_pem": key.public_key}
    return usual | more


def bundle(key, **more):
    documents = [document(key, domain="a.test", **more)]
    return json.dumps({"schemapin_bundle_version": "1.2", "documents": documents})


def refusal(call, *args, **options):
    with pytest.raises(PinproofError) as caught:
        call(*args, **options)
    return caught.value.code


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def test_a_key_loads_again_and_never_prints():
    assert Key.load(KEY.private_key) == Key.load(KEY.private_key.encode()) == KEY != OTHER
    assert KEY.private_key.splitlines()[1] not in repr(KEY) and KEY.fingerprint in repr(KEY)
    for contents in None, "", KEY.public_key, trail.Key.generate().private_key:
        assert refusal(Key.load, contents) == "INVALID_ARGUMENT"


def test_a_schema_in_any_form_is_signed_and_comes_back_exactly():
    verify, text = Verifier(online=False).verify_schema, json.dumps(SCHEMA)
    first = verify(SIGNED, public_key=KEY.public_key)
    assert json.dumps(first.schema) == json.dumps(SCHEMA, sort_keys=True)
    assert (first.key_fingerprint, first.pin_status) == (KEY.fingerprint, None)
    for schema in text, text.encode():
        signed = sign_schema(schema, KEY.private_key, metadata={"version": "1"})
        assert json.loads(signed)["metadata"] == {"version": "1"}
        for form in signed, signed.encode(), json.loads(signed):
            assert verify(form, public_key=KEY.public_key) == first
    assert verify(sign_schema({}, KEY), public_key=KEY.public_key).schema == {}

    edited = SIGNED.replace('"maximum": 2.0', '"maximum": 2')
    assert refusal(verify, edited, public_key=KEY.public_key) == "signature_invalid"
    assert refusal(verify, SIGNED, public_key=OTHER.public_key) == "signature_invalid"
    assert refusal(verify, "{", public_key=KEY.public_key) == "schema_canonicalization_failed"


def test_mistakes_are_refused():
    for schema in {"a": float("nan")}, {"a": {1}}, {"a": "\ud800"}, [], "{", '{"a":1,"a":2}':
        assert refusal(sign_schema, schema, KEY) == "INVALID_ARGUMENT"
    assert refusal(sign_schema, SCHEMA, KEY, metadata={"a": float("inf")}) == "INVALID_ARGUMENT"
    verify = Verifier(bundle=bundle(KEY)).verify_schema
    for whose in {}, {"domain": "a.test", "public_key": KEY.public_key}, {"agent": "scout"}:
        assert refusal(verify, SIGNED, **whose) == "INVALID_ARGUMENT"
    assert refusal(Verifier, bundle="") == "discovery_invalid"


def test_a_key_is_pinned_only_once_it_verifies(tmp_path):
    def verify(key, **more):
        verifier = Verifier(bundle=bundle(key, **more), pin_store=tmp_path / "pins.json")
        return verifier.verify_schema(SIGNED, domain="a.test", tool_id="add")

    assert refusal(verify, OTHER) == "signature_invalid"
    assert [verify(KEY).pin_status for _ in range(2)] == ["first_use", "pinned"]
    assert verify(KEY).developer_name == "Ada"
    assert refusal(verify, OTHER) == "key_pin_mismatch"
    assert refusal(verify, KEY, revoked_keys=[KEY.fingerprint]) == "key_revoked"


def test_a_skill_is_signed_in_place_and_any_change_fails_it(tmp_path):
    folder = fill(tmp_path, {"SKILL.md": "---\nname: add\n---\n", "lib/add.py": "pass"})
    verify = Verifier(bundle=bundle(KEY)).verify_skill
    assert refusal(verify, folder, domain="a.test") == "signature_invalid"
    for key in OTHER, KEY:
        assert sign_skill(folder, key, domain="a.test") is None
    assert sorted(os.listdir(folder)) == [".schemapin.sig", "SKILL.md", "lib"]
    assert verify(folder, domain="a.test", tool_id="add").schema is None

    (folder / "link").symlink_to("SKILL.md")
    assert refusal(verify, folder, domain="a.test") == "signature_invalid"
    assert refusal(sign_skill, folder, KEY, domain="a.test") == "INVALID_ARGUMENT"
    (folder / "link").unlink()
    assert verify(folder, public_key=KEY.public_key).key_fingerprint == KEY.fingerprint
    with pytest.raises(PinproofError, match="signature_invalid.*lib/add.py"):
        verify(fill(folder, {"lib/add.py": "fail"}), domain="a.test")


def test_a_skill_expires(tmp_path):
    def outcome(**options):
        try:
            return Verifier(bundle=bundle(KEY), **options).verify_skill(folder, domain="a.test")
        except PinproofError as error:
            return error.code

    folder = fill(tmp_path, {"SKILL.md": ""})
    for wrong in {"expires_in": 0}, {"expires_in": 1, "compat": "1.3"}, {"compat": "2"}:
        assert refusal(sign_skill, folder, KEY, domain="a.test", **wrong) == "INVALID_ARGUMENT"
    sign_skill(folder, KEY, domain="a.test", expires_in=1)
    wait_for(lambda: outcome() == "signature_expired")
    assert "expired at" in outcome(allow_expired=True).warnings[0]


def test_a_bundle_with_an_authority_must_be_signed():
    assert (
        refusal(Verifier, bundle=bundle(KEY), bundle_authority=KEY.public_key) == "bundle_unsigned"
    )
    assert refusal(Verifier, bundle_authority=KEY.public_key) == "INVALID_ARGUMENT"


def test_a_signature_that_cannot_be_written_leaves_no_draft(tmp_path):
    (fill(tmp_path, {"SKILL.md": ""}) / ".schemapin.sig").mkdir()
    assert refusal(sign_skill, tmp_path, KEY, domain="a.test") == "SYSTEM_ERROR"
    assert sorted(os.listdir(tmp_path)) == [".schemapin.sig", "SKILL.md"]


@pytest.fixture
def org(tmp_path):
    org = Org(tmp_path, "a.test")
    org.run("tools")
    org.tool_key = org.write("public/.well-known/schemapin.json", document(KEY))
    return org


def test_an_agent_leads_to_its_tools_in_a_directory(org, tmp_path):
    shutil.copy(org.path / f"public{DISCOVERY}", tmp_path / "a.test.json")
    shutil.copy(org.tool_key, tmp_path / "a.test.schemapin.json")
    verify = Verifier(directory=tmp_path).verify_schema
    assert verify(SIGNED, agent=org.scout).pin_status == "first_use"
    assert verify(SIGNED, domain="a.test").pin_status == "pinned"
    assert refusal(verify, SIGNED, domain="b.test") == "discovery_fetch_failed"


def test_online(org, monkeypatch):
    for name in os.environ.keys() - ENVIRONMENT.keys():
        monkeypatch.delenv(name)
    authority = Authority(org)
    certificate, key = authority.issue("a.test")
    server = Server(org, "--tls-cert", certificate, "--tls-key", key)
    route = {
        "ca_certificates": authority.certificate.read_text(),
        "connect_to": [f"a.test:443:127.0.0.1:{server.port}"],
    }
    try:
        for whose in {"domain": "a.test"}, {"agent": org.scout}:
            assert Verifier(**route).verify_schema(SIGNED, **whose).schema == SCHEMA
    finally:
        server.stop()
    with pytest.raises(PinproofError, match="discovery_fetch_failed") as caught:
        Verifier(**route).verify_schema(SIGNED, domain="a.test")
    assert caught.value.unavailable


VECTORS = list(map(json.loads, (ROOT / "test-vectors/schemas.jsonl").read_bytes().splitlines()))


@pytest.mark.parametrize("case", VECTORS, ids=lambda case: case["name"])
def test_a_vector_gets_its_code(case, tmp_path):
    pins = fill(tmp_path, {"pins.json": case["pins"] or ""}) / "pins.json"

    def verify():
        verifier = Verifier(bundle=case["bundle"], pin_store=pins)
        whose = {"domain": case["domain"], "tool_id": case["tool_id"]}
        if case["skill"] is None:
            return verifier.verify_schema(case["signed"], **whose)
        (tmp_path / "skill").mkdir()
        return verifier.verify_skill(fill(tmp_path / "skill", case["skill"]), **whose)

    if case["expect"] == "OK":
        verified = verify()
        assert verified.signed_hash == f"sha256:{case['signed_hex']}"
        assert verified.pin_status == case["pin_status"]
    else:
        assert refusal(verify) == case["expect"].lower()
        assert pins.read_text() == (case["pins"] or "")
