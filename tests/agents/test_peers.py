"""JWT libraries, and the reference SDKs 0.3.0 from PyPI and npm."""

import dataclasses
import json
import os
import subprocess

import agentpin
import jwt
import pytest
from cryptography.hazmat.primitives import serialization

from identities import CAPABILITIES, Org
from support import ROOT

CLAIMED = CAPABILITIES.split(",")


def node(name, *args):
    command = [os.environ["NODE"], ROOT / "tests/node/peer.js"]
    done = subprocess.run(command, input=json.dumps([name, *args]), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def javascript(name, *args):
    first, *rest = name.split("_")
    result = node(first + "".join(map(str.title, rest)), *args)
    return list(result.values()) if name == "generate_key_pair" else result


def python(name, *args):
    if name == "verify_with_pins":
        token, bundle, pins, audience = args
        store = agentpin.KeyPinStore.from_json(pins)
        return dataclasses.asdict(
            agentpin.verify_credential_with_bundle(token, bundle, store, audience)
        )
    args = [[*map(agentpin.Capability, a)] if a in (CLAIMED, CLAIMED[:1]) else a for a in args]
    return getattr(agentpin, name)(*args)


both_sdks = pytest.mark.parametrize("sdk", [python, javascript])


def public_pem(org):
    key = serialization.load_pem_private_key(org.key.read_bytes(), None).public_key()
    return key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    ).decode()


def test_jwt_libraries_accept_our_default_tokens(org):
    token = org.issue("--audience", "api.test")
    claims = jwt.decode(token, jwt.PyJWK(org.jwk).key, ["ES256"], audience="api.test")
    assert claims["sub"] == org.scout and claims == node("jose", token, org.jwk, "api.test")


def test_we_accept_a_jwt_librarys_token(folder, org):
    claims = jwt.decode(org.issue(), options={"verify_signature": False})
    headers = {"typ": "agentpin-credential+jwt", "kid": org.kid}
    assert (
        folder.verdict(jwt.encode(claims, org.key.read_text(), "ES256", headers), *org.files)
        == "OK"
    )


@both_sdks
def test_the_sdks_accept_our_tokens_documents_and_pin_files(folder, sdk):
    org = Org(folder.path, "a.test", "--constraints", '{"rate_limit": "100/hour"}')
    org.run("rotate")
    token = org.issue("--audience", "api.test", env={"AGENTPIN_COMPAT": "sdk-0.3"})
    flags = ["--audience", "api.test", "--pin-store", "pins.json"]
    assert folder.verdict(token, *org.files, *flags) == "OK"
    pins = (folder.path / "pins.json").read_text()

    def theirs():
        bundle = json.loads(folder.run("bundle", *org.files, "--private-key", org.key).stdout)
        return sdk("verify_with_pins", token, bundle, pins, "api.test")

    sdk("validate_discovery_document", org.document(), "a.test")
    result = theirs()
    assert (result["valid"], result["key_pinning"]["status"]) == (True, "pinned")
    org.run("revoke", "--credential", token)
    assert theirs()["error_code"] == "CREDENTIAL_REVOKED"


@both_sdks
def test_the_sdks_accept_our_attestations_and_responses(org, sdk):
    delegatee = ["b.test", "urn:agentpin:b.test:x", CLAIMED]
    link = json.loads(org.attest(delegatee[1], "--compat", "sdk-0.3").read_bytes())
    sdk("verify_attestation", link, public_pem(org), *delegatee)
    with pytest.raises((AssertionError, agentpin.AgentPinError)):
        sdk("verify_attestation", link, public_pem(org), *delegatee[:2], CLAIMED[:1])

    challenge = sdk("create_challenge")
    response = org.run(
        "respond", "--challenge", "-", "--compat", "sdk-0.3", stdin=json.dumps(challenge)
    )
    assert sdk("verify_response", json.loads(response.stdout), challenge, public_pem(org)) is True


@both_sdks
def test_we_accept_all_that_the_sdks_make(folder, sdk):
    keys, files = {}, []
    for domain in ("maker.test", "a.test"):
        keys[domain], public = sdk("generate_key_pair")
        agent = {
            "agent_id": f"urn:agentpin:{domain}:x",
            "name": "X",
            "capabilities": CLAIMED,
            "status": "active",
        }
        jwks = [sdk("pem_to_jwk", public, "k")]
        document = sdk(
            "build_discovery_document", domain, "both", jwks, [agent], 1, "2026-01-01T00:00:00Z"
        )
        files += ["--discovery", folder.write(f"{domain}.json", document)]
        files += [
            "--revocation",
            folder.write(f"{domain}.list", sdk("build_revocation_document", domain)),
        ]
    us, maker = (
        ["a.test", "urn:agentpin:a.test:x"],
        ["maker.test", "maker", "urn:agentpin:maker.test:x"],
    )
    link = sdk("create_attestation", keys["maker.test"], "k", *maker, *us, CLAIMED)
    limits = {"rate_limit": "5/minute"}
    token = sdk(
        "issue_credential", keys["a.test"], "k", *us, "api.test", CLAIMED, limits, [link], 600
    )
    files += ["--audience", "api.test", "--allow-issuer", "a.test", "--allow-legacy-links"]
    result = folder.result(token, *files)
    assert (result["delegation_verified"], result["constraints"]) == (True, limits)
    [warning] = result["warnings"]
    assert "0.3 form" in warning

    challenge = json.loads(folder.run("challenge").stdout)
    response = sdk("create_response", challenge, keys["a.test"], "k")
    files += [
        "--challenge",
        folder.write("c.json", challenge),
        "--response",
        folder.write("r.json", response),
    ]
    assert folder.verdict(token, *files) == "POSSESSION_NOT_PROVED"
    assert folder.verdict(token, *files, "--accept-legacy-response") == "OK"
