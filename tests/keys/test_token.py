"""Keys that stay in a PKCS#11 token, with SoftHSM2."""

import json
import subprocess

import jwt
import pytest

from keys.uses import FILES
from support import MODEL, PROGRAM, rows


def ingest(bench, key, *flags, code=0):
    chunks = ["--chunks", bench.jsonl(rows(50)), "--model", MODEL]
    return bench.run("ingest", *bench.place(), *chunks, "--private-key", key, *flags, code=code)


def test_an_ed25519_key_signs_rows_seals_and_reports(bench, token):
    key, bench.environment = token.generate("prod", "edwards25519", "01"), token.environment
    token.generate("another", "edwards25519", "02")
    bench.run("keygen", "--key-id", "prod", "--from", key, "--output", ".")
    assert not (bench.folder / "prod.priv").exists()

    ingest(bench, key)
    bench.run("seal", *bench.place(), "--private-key", key, "--output", "docs.seal")
    signed = ["--report", "report.json", "--report-key", key]
    assert bench.audit("--seal", "docs.seal", *signed, key="prod")["verified_ok"] == 50
    bench.run("verify-report", "report.json", "--public-key", "prod.pub")

    trust = ["--public-key", "prod.pub", "--key-id", "prod", "--source-column", "text"]
    theirs = bench.reference("audit-lancedb", "--uri", *bench.place(), *trust)
    assert json.loads(theirs.stdout)["verified_ok"] == 50


def test_a_p256_key_founds_a_domain_issues_revokes_and_rotates(folder, token):
    old, new = (
        token.generate(*key) for key in [("a b", "prime256v1", "01"), ("c", "prime256v1", "02")]
    )

    def run(*args, **options):
        return folder.run(*args, env=token.environment, **options).stdout.strip()

    def verdict(credential):
        return folder.verdict(credential, *FILES, "--pin-store", "pins.json")

    run("init", "--domain", "a.test", "--private-key", old)
    run("agent", "add", "scout", "--capabilities", "read:code")
    first = run("issue", "--agent-id", "scout", "--private-key", old)
    jwk = json.loads((folder.path / FILES[1]).read_bytes())["public_keys"][0]
    assert jwt.decode(first, jwt.PyJWK(jwk, "ES256"), ["ES256"])["iss"] == "a.test"
    assert verdict(first) == "OK"

    run("rotate", "--endorse-with", old, "--new-key", "pkcs11:id=%02")
    run("rotate", "--endorse-with", old, "--new-key", new, code=1)
    run("revoke", "--key", jwk["kid"], "--reason", "superseded", "--private-key", new)
    second = run("issue", "--agent-id", "scout", "--private-key", new, "--compat", "sdk-0.3")
    assert (verdict(second), verdict(first) != "OK") == ("OK", True)
    assert not (folder.path / "keys").exists()


@pytest.mark.parametrize("way", ["pin-value", "pin-source", "PINPROOF_PIN_FILE"])
def test_the_pin_and_the_module_can_be_given_in_other_ways(bench, token, way):
    key = token.generate("prod", "edwards25519", "01") + f";type=private?module-path={token.module}"
    bench.environment = {"SOFTHSM2_CONF": token.environment["SOFTHSM2_CONF"]}
    bench.write("pin.txt", f"{token.pin}\r\n".encode("utf-16"))
    if way == "PINPROOF_PIN_FILE":
        bench.environment[way] = "pin.txt"
    else:
        key += f"&{way}=" + (token.pin if way == "pin-value" else "file:pin.txt")
    shown = bench.run("inspect", "--private-key", key, "--json").stdout
    assert json.loads(shown)["key_id"] == "prod" and token.pin not in shown


def test_each_fault_is_named_and_no_pin_is_shown(bench, token):
    key, bench.environment = token.generate("prod", "edwards25519", "01"), token.environment
    token.generate("twin", "edwards25519", "02")
    nist = token.generate("nist", "prime256v1", "03")
    token.initialise("spare")
    for uri, cause in [
        (f"{key}?pin-value=wrong-5eCrEt", "the PIN is wrong"),
        (f"{key}?pin-value={token.pin}&module-path=absent.so", "cannot load absent.so"),
        (f"{key};pin={token.pin}", "attribute 3"),
        (f"{key};type=public", "type=private"),
        (f"{key};object=twin", "repeats object"),
        ("pkcs11:token=absent", "no such token"),
        ("pkcs11:object=prod", "2 tokens match"),
        ("pkcs11:token=vault", "2 private keys match"),
        (nist, "no such Ed25519 private key"),
    ]:
        error = ingest(bench, uri, "--key-id", "k", code=2).stderr
        assert cause in error and "5eCrEt" not in error, error
    bench.environment = token.environment | {"PINPROOF_PIN": ""}
    assert "set PINPROOF_PIN or PINPROOF_PIN_FILE" in ingest(bench, key, code=2).stderr
    assert not (bench.folder / "db").exists()


def test_a_key_on_another_curve_is_refused(folder, token):
    for id, curve in [("01", "secp384r1"), ("02", "secp256k1")]:
        key = token.generate(curve, curve, id)
        done = folder.run(
            "init", "--domain", "a.test", "--private-key", key, env=token.environment, code=1
        )
        assert "P-256" in done.stderr


def test_a_public_key_that_is_not_the_private_ones_half_signs_nothing(bench, token):
    key, bench.environment = token.generate("prod", "edwards25519", "01"), token.environment
    token.tool("--delete-object", "--type", "pubkey", "--id", "01")
    assert "no such Ed25519 public key" in ingest(bench, key, code=2).stderr
    token.generate("impostor", "edwards25519", "01")
    assert "does not fit the public key" in ingest(bench, key, code=2).stderr
    assert "does not fit" in bench.run("keygen", "--key-id", "x", "--from", key, code=1).stderr
    assert not (bench.folder / "db").exists()


def test_a_request_key_is_published_from_its_token(folder, token):
    key, env = token.generate("requests", "edwards25519", "01"), token.environment
    token.generate("shares-its-id", "edwards25519", "01")
    [jwk] = json.loads(folder.run("wba", "directory", "--key", key, env=env).stdout)["keys"]
    assert jwk["crv"] == "Ed25519"


def test_a_uri_in_the_place_of_a_path_shows_no_pin(bench):
    uri = "pkcs11:token=vault?pin-value=5eCrEt"
    for command in (["inspect", uri], ["inspect", "--private-key", f"'{uri}'"], ["keygen", uri]):
        done = subprocess.run([PROGRAM, *command], capture_output=True, text=True)
        assert done.returncode and "error" in done.stderr and "5eCrEt" not in done.stderr
