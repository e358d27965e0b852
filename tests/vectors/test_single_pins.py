"""`keygen`, `pin`, `verify-pin` and `inspect`."""

import base64
import hashlib
import json

import numpy as np
import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from support import ROOT

CASES = (ROOT / "test-vectors/vectorpin/cases.jsonl").read_bytes().splitlines()
CONTENT = ["--source", "s.txt", "--vector", "v.json"]


def make_pin(bench, *flags, key="k.priv", text="a\nb", vector="[0.5, -0]"):
    bench.write("s.txt", text)
    bench.write("v.json", vector)
    pin = bench.run("pin", "--private-key", key, "--model", "m", *CONTENT, *flags).stdout
    bench.write("p.json", pin)
    return pin


def verify(bench, *flags, key="k.pub", code=0):
    return bench.run("verify-pin", "--public-key", key, "--pin", "p.json", *flags, code=code)


@pytest.mark.parametrize(
    "case", [json.loads(line) for line in CASES], ids=lambda case: case["name"]
)
def test_the_shared_cases(bench, case):
    keys = [{"kty": "OKP", "crv": "Ed25519", "x": key["public_key"], **key} for key in case["keys"]]
    flags = ["--keyring", bench.write("ring.json", json.dumps({"keys": keys}))]
    flags += ["--pin", bench.write("p.json", case["pin"])]
    if case.get("source") is not None:
        flags += ["--source", bench.write("s.txt", case["source"])]
    if vector := case.get("vector"):
        packed = base64.urlsafe_b64decode(vector["le_base64url"] + "==")
        flags += [
            "--vector",
            bench.npy(np.frombuffer(packed, "<f4" if vector["dtype"] == "f32" else "<f8")),
        ]
    for name, value in (case.get("policy") or {}).items():
        flag = "--" + name.replace("_", "-")
        flags += [flag] * value if isinstance(value, bool) else [flag, value]
    if case["expect"] == "OK":
        assert bench.run("verify-pin", *flags).stdout == "OK\n"
    else:
        assert bench.run("verify-pin", *flags, code=2).stderr.startswith(
            f"FAIL [{case['expect'].lower()}] "
        )


def test_a_private_key_is_private_and_never_overwritten(bench):
    bench.run("keygen", "--key-id", "a", "--output", "out")
    private = bench.folder / "out/a.priv"
    seed = private.read_bytes()
    assert (private.stat().st_mode & 0o777, len(seed)) == (0o600, 32)
    assert (
        "never overwritten"
        in bench.run("keygen", "--key-id", "a", "--output", "out", code=1).stderr
    )
    assert "slash" in bench.run("keygen", "--key-id", "../b", "--output", "out", code=1).stderr
    assert private.read_bytes() == seed
    assert sorted(path.name for path in private.parent.iterdir()) == ["a.priv", "a.pub"]


def test_keys_load_as_pem_and_the_wrong_half_is_refused(bench):
    key = Ed25519PrivateKey.from_private_bytes(bench.signer.private_key_bytes())
    private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    make_pin(bench, key=bench.write("k.key", private.replace(b"\n", b"\r\n")))
    verify(bench, *CONTENT, key=bench.write("k.pem", public.decode().encode("utf-16")))
    assert "PRIVATE KEY" in verify(bench, key="k.key", code=1).stderr
    assert "needs the .pub file" in verify(bench, key="k.priv", code=1).stderr
    refusal = bench.run("pin", "--private-key", "k.pub", "--model", "m", *CONTENT, code=1)
    assert "needs the .priv file" in refusal.stderr


def test_line_ends_are_signed_but_a_pin_file_may_be_saved_any_way(bench):
    pin = make_pin(bench)
    for encoding in ("utf-8-sig", "utf-16"):
        bench.write(
            "p.json", json.dumps(json.loads(pin), indent=2).replace("\n", "\r\n").encode(encoding)
        )
        verify(bench, *CONTENT)
    bench.write("s.txt", "a\r\nb")
    failure = verify(bench, *CONTENT, code=2).stderr
    assert failure.startswith("FAIL [source_mismatch]") and "line ends" in failure
    assert "the source was not checked" in verify(bench, "--vector", "v.json").stderr


def test_decimals_are_parsed_straight_to_the_pins_type(bench):
    def check(vector, code):
        verify(bench, "--vector", bench.write("w.json", vector), code=code)

    make_pin(bench, vector="[-0.03210742026567459, -0]")
    check("[-0.03210742, -0.0]", 0)
    check("[-0.03210742, 0]", 2)
    make_pin(bench, "--dtype", "f64", vector="[0.9999999999999999]")
    check("[[0.9999999999999999]]", 0)
    check("[1.0]", 2)


@pytest.mark.parametrize("junk", [b"", b"[]", b"\xff\x00", b"{" * 1_000_000], ids=len)
def test_a_malformed_pin_fails_as_a_parse_error(bench, junk):
    bench.write("p.json", junk)
    assert verify(bench, code=2).stderr.startswith("FAIL [parse_error] ")


def test_inspect_explains_without_showing_a_secret(bench):
    digits = hashlib.sha256(bench.signer.public_key_bytes()).hexdigest()
    fingerprint = ":".join(digits[at : at + 4] for at in range(0, 16, 4))
    for name in ("k.pub", "k.priv"):
        assert json.loads(bench.run("inspect", name, "--json").stdout)["fingerprint"] == fingerprint
    bench.write("seed", bench.signer.private_key_bytes())
    assert "either half" in bench.run("inspect", "seed", code=1).stderr

    make_pin(bench, "--record-id", "r7")
    shown = bench.run("inspect", "p.json").stdout
    assert "not verified" in shown and "record       r7" in shown

    bench.key("other")
    ring = bench.write("ring.json", bench.run("inspect", "--jwks", "k.priv", "other.pub").stdout)
    assert fingerprint in bench.run("inspect", ring).stdout
    bench.run("verify-pin", "--keyring", ring, "--pin", "p.json", "--record-id", "r7")
