"""What SchemaPin's Python package signed and judged, which may not be copied here."""

import json
import os
import shutil
from pathlib import Path

import pytest

from trails.running import Gate, code_of

DATA = Path(os.environ["INTEROP_DATA"]) / "schemapin"
EXPECTED = json.loads((DATA / "expected.json").read_bytes())
PUBLIC = DATA.parent / "public/schemapin-1.4"
KEY = ["--public-key", DATA / "public.pem"]
DOMAIN = ["--domain", "example.com", "--discovery", DATA / "discovery.json"]


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


def agrees(ours, theirs):
    members = ("valid", "error_code", "key_pinning", "modified", "added", "removed")
    return all(ours.get(name) == theirs[name] for name in members if name in theirs)


@pytest.mark.parametrize("name", EXPECTED["schemas"])
def test_schemas(gate, name):
    theirs, ours = EXPECTED["schemas"][name], gate.check("--schema", DATA / name, *DOMAIN)
    assert agrees(ours, theirs), ours
    if "sha256" in theirs:
        assert ours["signed_hash"] == f"sha256:{theirs['sha256']}"
        assert ours["key_fingerprint"] == EXPECTED["fingerprint"]
    code = theirs["cli_exit_with_exit_code_flag"]
    gate.run("schema", "verify", "--schema", DATA / name, *KEY, code=code)


def test_scenarios(gate):
    def check(pins, *sources, schema="schemas/basic.json", domain="example.com"):
        flags = ["--domain", domain, "--tool-id", "add", "--pinning-db", pins]
        return gate.check("--schema", DATA / schema, *flags, *sources)

    usual, other, revoked = (
        ["--discovery", DATA / f"discovery{suffix}.json"]
        for suffix in ("", "-other-key", "-revoked")
    )
    keyless = gate.read(DATA / "discovery.json")
    del keyless["public_key_pem"]
    bundle = ["--trust-bundle", DATA / "bundle.json"]
    assert code_of(check("after a failure", *other)) == "signature_invalid"
    results = [
        check("kept", *usual),
        check("kept", *usual),
        check("kept", *other, schema="invalid/other-key.json"),
        check("listed", *revoked),
        check("listed apart", *usual, "--revocation", DATA / "revocations.json"),
        check("keyless", "--discovery", gate.write("keyless.json", keyless)),
        check("bundled", *bundle),
        check("bundled", *bundle, domain="example.net"),
        check("after a failure", *usual),
    ]
    right = {"valid": True, "key_pinning": {"status": "first_use"}}
    for ours, theirs in zip(results, EXPECTED["scenarios"], strict=True):
        assert agrees(ours, right if "peer_weakness" in theirs else theirs), (ours, theirs)


def test_the_skill(gate):
    for trust in (KEY, DOMAIN):
        ours = gate.check("--skill", DATA / "skill", *trust)
        assert ours["signed_hash"] == f"sha256:{EXPECTED['skill']['root_hash']}"


def edit_signature(skill, **members):
    path = skill / ".schemapin.sig"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | members))


def move_a_letter(skill):
    (skill / "notes.tx").write_bytes(b"t" + (skill / "notes.txt").read_bytes())
    (skill / "notes.txt").unlink()


def append(path):
    path.write_bytes(path.read_bytes() + b"x")


ZEROS = "sha256:" + "0" * 64
EDITS = {
    "skill_name": "other",
    "domain": "example.net",
    "skill_hash": ZEROS,
    "signer_kid": ZEROS,
    "file_manifest": {},
}
CHANGES = {
    "append a byte": lambda skill: append(skill / "SKILL.md"),
    "add extra.txt": lambda skill: (skill / "extra.txt").write_text("x"),
    "remove empty.txt": lambda skill: (skill / "empty.txt").unlink(),
    "remove .schemapin.sig": lambda skill: (skill / ".schemapin.sig").unlink(),
    "add a symlink": lambda skill: (skill / "link.md").symlink_to("SKILL.md"),
    "add notes/.schemapin.sig": lambda skill: (skill / "notes/.schemapin.sig").write_text("x"),
    "edit skill_name": lambda skill: edit_signature(skill, **EDITS),
    "rename notes.txt": move_a_letter,
}


def writable_copy(folder, gate):
    copy = shutil.copytree(folder, gate.path / "skill")
    for path in (copy, *copy.rglob("*")):
        path.chmod(0o700)
    return copy


@pytest.fixture
def skill(gate):
    return writable_copy(DATA / "skill", gate)


@pytest.mark.parametrize(
    "theirs", EXPECTED["skill"]["mutations"], ids=lambda case: case["change"][:24]
)
def test_every_change_to_the_skill_fails(gate, skill, theirs):
    [change] = (CHANGES[start] for start in CHANGES if theirs["change"].startswith(start))
    change(skill)
    for trust in (KEY, DOMAIN):
        ours = gate.check("--skill", skill, *trust)
        assert agrees(ours, theirs | {"valid": False, "error_code": "signature_invalid"}), ours


@pytest.mark.parametrize("member", EDITS)
def test_each_unsigned_member_alone(gate, skill, member):
    edit_signature(skill, **{member: EDITS[member]})
    ours = gate.check("--skill", skill, *DOMAIN)
    if member == "skill_name":
        assert "skill_name" in ours["warnings"][0]
    else:
        assert code_of(ours) == ("domain_mismatch" if member == "domain" else "signature_invalid")


def test_the_limit_of_the_format(gate, skill):
    """Nothing signed says where a name ends, so with the manifest edited too this passes."""
    move_a_letter(skill)
    manifest = dict(EXPECTED["skill"]["file_manifest"])
    manifest["notes.tx"] = manifest.pop("notes.txt")
    edit_signature(skill, file_manifest=manifest)
    assert gate.check("--skill", skill, *KEY)["valid"]


def test_the_skill_of_1_4(gate):
    def check():
        return gate.check("--skill", skill, "--public-key", PUBLIC / "public.pem")

    skill = writable_copy(PUBLIC / "fixture-skill", gate)
    theirs = gate.read(skill / ".schemapin.sig")
    assert (check()["signed_hash"], check()["warnings"]) == (theirs["skill_hash"], [])
    document = gate.write("key.json", {"public_key_pem": (PUBLIC / "public.pem").read_text()})
    named = ["--skill", skill, "--discovery", document, "--tool-id", theirs["skill_name"]]
    assert gate.check(*named, "--domain", theirs["domain"])["valid"]
    assert code_of(gate.check(*named, "--domain", "a.test")) == "domain_mismatch"

    for name in theirs["file_manifest"]:
        before = (skill / name).read_bytes()
        append(skill / name)
        assert check()["modified"] == [name]
        (skill / name).write_bytes(before)
    for name in theirs.keys() - {"file_manifest"}:
        edit_signature(skill, **theirs | {name: ZEROS})
        assert not check()["valid"], name

    gate.run("schema", "keygen")
    flags = ["--key", "schemapin_private.pem", "--domain", theirs["domain"]]
    gate.run("schema", "sign", "--skill", skill, *flags)
    ours = gate.read(skill / ".schemapin.sig")
    for name in ("schemapin_version", "skill_name", "skill_hash", "file_manifest"):
        assert ours[name] == theirs[name]
