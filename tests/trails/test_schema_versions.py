"""SchemaPin 1.4 beside 1.3: numbers, a skill's signed claims, expiry and signed bundles."""

import base64
import hashlib
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ec import ECDSA
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from trails.running import Publisher, code_of

PAST, FUTURE = "2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z"
SIGNATURE = "skill/.schemapin.sig"
# As written, as 1.3 signs it, and as 1.4 does.
NUMBERS = [
    ("2.0", "2.0", "2"),
    ("-0.0", "-0.0", "0"),
    ("1e3", "1000.0", "1000"),
    ("-12.50", "-12.5", "-12.5"),
    ("1e-4", "0.0001", "0.0001"),
    ("2.5e-5", "2.5e-05", "0.000025"),
    ("-1e-6", "-1e-06", "-0.000001"),
    ("1.5e-7", "1.5e-07", "1.5e-7"),
    ("1e-10", "1e-10", "1e-10"),
    ("5e-324", "5e-324", "5e-324"),
    ("9007199254740991", "9007199254740991", "9007199254740991"),
]


def signature(publisher, message):
    key = load_pem_private_key(publisher.key.read_bytes(), None)
    return base64.b64encode(key.sign(message, ECDSA(SHA256()))).decode()


def signed_by(publisher, document):
    """`document` with the signature of 1.4, made without the program."""
    blank = document | {"signature": ""}
    text = json.dumps(blank, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return document | {"signature": signature(publisher, text.encode())}


def schema(numbers):
    return f'{{"enum":[{",".join(numbers)}],"type":"number"}}'


@pytest.mark.parametrize(("column", "flags"), [(1, ["--compat", "1.3"]), (2, [])])
def test_each_versions_numbers_are_signed_and_verified(gate, publisher, column, flags):
    def check(text):
        return gate.check("--stdin", "--public-key", publisher.public, stdin=text)

    written = schema(row[0] for row in NUMBERS)
    digest = hashlib.sha256(schema(row[column] for row in NUMBERS).encode())
    theirs = f'{{"schema": {written}, "signature": "{signature(publisher, digest.digest())}"}}'
    for file in (theirs, publisher.sign("--stdin", *flags, stdin=written).stdout):
        assert check(file)["signed_hash"] == f"sha256:{digest.hexdigest()}"
        assert code_of(check(file.replace("-12.5", "-12.6"))) == "signature_invalid"


def test_an_integer_beyond_1_4_is_signed_exactly(gate, publisher):
    signed = publisher.sign("--stdin", stdin=schema([str(2**53 + 1), "2.0"])).stdout
    trust = ["--stdin", "--public-key", publisher.public]
    assert gate.check(*trust, stdin=signed)["valid"]
    assert not gate.check(*trust, stdin=signed.replace(str(2**53 + 1), str(2**53)))["valid"]


@pytest.fixture
def check(gate, publisher, skill):
    return lambda *flags: gate.check("--skill", skill, "--public-key", publisher.public, *flags)


def test_every_claim_of_a_skill_is_signed(gate, publisher, skill, check):
    publisher.sign("--skill", skill, "--domain", "a.test", "--expires-in", 3600)
    honest = gate.read(SIGNATURE)
    assert check()["warnings"] == []
    edits = {
        "schemapin_version": "1.3",
        "skill_name": "other",
        "domain": "b.test",
        "signed_at": PAST,
        "signer_kid": "other",
        "schema_version": "2.0.0",
        "previous_hash": honest["skill_hash"],
    }
    for name, value in [*edits.items(), ("expires_at", FUTURE), ("expires_at", None)]:
        gate.write(SIGNATURE, honest | {name: value})
        assert code_of(check()) == "signature_invalid", name


def test_the_end_of_a_name_cannot_move_into_its_file(gate, publisher, skill, check):
    publisher.sign("--skill", skill, "--domain", "a.test")
    (skill / "empty").unlink()
    (skill / "empt").write_text("y")
    edited = gate.read(SIGNATURE)
    edited["file_manifest"]["empt"] = edited["file_manifest"].pop("empty")
    gate.write(SIGNATURE, edited)
    assert check()["modified"] == ["empt"]


def test_only_1_4_covers_a_signature_file_further_down(gate, publisher, skill, check):
    gate.write("skill/notes/.schemapin.sig", "a")
    flags = ["--skill", skill, "--domain", "a.test"]
    assert "notes/.schemapin.sig" in publisher.sign(*flags, "--compat", "1.3", code=1).stderr
    publisher.sign(*flags)
    assert check()["valid"]
    gate.write("skill/notes/.schemapin.sig", "b")
    assert check()["modified"] == ["notes/.schemapin.sig"]


def test_an_expired_skill_fails_and_pins_nothing(gate, publisher, skill, check):
    publisher.sign("--skill", skill, "--domain", "a.test")
    for time, code in [
        (FUTURE, "OK"),
        ("tomorrow", "schema_canonicalization_failed"),
        (PAST, "signature_expired"),
    ]:
        gate.write(SIGNATURE, signed_by(publisher, gate.read(SIGNATURE) | {"expires_at": time}))
        assert code_of(check()) == code
    assert check("--allow-expired")["warnings"] == [f"the signature expired at {PAST}"]
    trust = ["--domain", "a.test", "--discovery", publisher.discovery, "--pinning-db", "pins"]
    assert code_of(gate.check("--skill", skill, *trust)) == "signature_expired"
    assert not (gate.path / "pins").exists()


def test_an_expiry_that_would_not_be_signed_is_refused(gate, publisher, skill, check):
    old = ["--skill", skill, "--domain", "a.test", "--compat", "1.3"]
    for subject in (old, ["--schema", "tool.json"]):
        assert "expir" in publisher.sign(*subject, "--expires-in", 60, code=1).stderr
    publisher.sign(*old)
    assert "SchemaPin 1.3" in check()["warnings"][0]
    gate.write(SIGNATURE, gate.read(SIGNATURE) | {"expires_at": PAST})
    assert code_of(check()) == "signature_expired"


def test_a_signed_bundle_counts_only_under_its_authority(gate, publisher):
    def verify(bundle, key, code=1):
        flags = ["--domain", "a.test", "--trust-bundle", gate.write("bundle.json", bundle)]
        flags += ["--bundle-authority", key] if key else []
        done = gate.run("schema", "verify", "--schema", publisher.signed, *flags, code=code)
        return done.stdout + done.stderr

    authority = Publisher(gate, "authority")
    plain = {"schemapin_bundle_version": "1.2", "documents": [publisher.document(domain="a.test")]}
    flags = ["--key", authority.key, "--kid", "2027", "--expires-in", 3600]
    ours = json.loads(gate.run("schema", "sign-bundle", gate.write("plain", plain), *flags).stdout)
    assert ours["bundle_authority"]["kid"] == "2027" and ours["expires_at"] > ours["signed_at"]
    # Absent, these two are signed as empty lists.
    terse = signed_by(authority, ours)
    terse["documents"] = [{k: v for k, v in ours["documents"][0].items() if k != "revoked_keys"}]
    del terse["revocations"]
    for bundle in (ours, terse):
        verify(bundle, authority.public, code=0)

    swapped = ours | {"documents": [authority.document(domain="a.test")]}
    revoking = signed_by(authority, ours | {"revocations": [publisher.revocations("a.test")]})
    for bundle, key, code in [
        (ours, None, "bundle_authority_untrusted"),
        (plain, authority.public, "bundle_unsigned"),
        (ours, publisher.public, "signature_invalid"),
        (swapped, authority.public, "signature_invalid"),
        (ours | {"expires_at": FUTURE}, authority.public, "signature_invalid"),
        (revoking | {"revocations": []}, authority.public, "signature_invalid"),
        (signed_by(authority, ours | {"expires_at": PAST}), authority.public, "bundle_expired"),
        (plain | {"expires_at": PAST}, None, "bundle_expired"),
        (revoking, authority.public, "key_revoked"),
    ]:
        assert f"[{code}]" in verify(bundle, key)
