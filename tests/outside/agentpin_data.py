"""AgentPin's own conformance data and what its SDKs made, which may not be copied here.

`.ci/run` runs this when it finds the folder above it, whose path goes in `INTEROP_DATA`.
"""

import base64
import json
import os
from datetime import datetime, timedelta
from pathlib import Path

import jwt
import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from identities import Authority, Folder, Org, framed
from servers.web import Answer, Web

DATA = Path(os.environ["INTEROP_DATA"]) / "agentpin"
PEERS = json.loads((DATA / "peer/expected.json").read_bytes())
UPSTREAM = DATA / "upstream-0.4/conformance"
VECTORS = json.loads((UPSTREAM / "vectors.json").read_bytes())
DOCUMENT = json.loads((UPSTREAM / "discovery.json").read_bytes())
BOTS = json.loads((DATA / "upstream-0.4/web_bot_auth/vectors.json").read_bytes())
LISTLESS = "--allow-missing-revocations"

both_sdks = pytest.mark.parametrize("sdk", ["python", "javascript"])


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def window(entry):
    """Times, and whether each is inside the entry's period of validity."""
    start, end = (datetime.fromisoformat(entry[name]) for name in ("valid_from", "valid_until"))
    second = timedelta(seconds=1)
    times = [(start - second, False), (start, True), (end, True), (end + second, False)]
    return [(entry["verify_at"], True), *((time.isoformat(), inside) for time, inside in times)]


@both_sdks
def test_their_credentials(folder, sdk):
    for name, entry in PEERS[sdk]["files"].items():
        for at, is_inside in window(entry) if name.endswith(".jwt") else []:
            flags = [
                "--trust-bundle",
                DATA / "peer" / sdk / entry["bundle"],
                "--audience",
                entry["audience"],
                "--allow-legacy-links",
                "--no-pin-store",
            ]
            result = folder.result(DATA / "peer" / sdk / name, *flags, "--at", at)
            assert result.get("error_code", "OK") == (
                entry["expect"] if is_inside else "CREDENTIAL_EXPIRED"
            )
            if result["valid"]:
                assert all(
                    result[key] == PEERS[sdk][key]
                    for key in ("issuer", "agent_id", "capabilities", "constraints")
                )
                assert result.get("delegation_verified", False) == ("delegated" in name)


@both_sdks
def test_their_keys_documents_link_response_and_pins(folder, sdk):
    made, facts = DATA / "peer" / sdk, PEERS[sdk]
    for owner, key in facts["keys"].items():
        for ending in ("private.pem", "public.pem", "public.jwk.json"):
            assert (
                json.loads(folder.run("inspect", made / f"{owner}.{ending}").stdout)["thumbprint"]
                == key["pin_hash"]
            )
    for prefix in ("", "maker-"):
        folder.run(
            "check",
            "--discovery",
            made / f"{prefix}discovery.json",
            "--revocation",
            made / f"{prefix}revocations.json",
        )
    bundle = ["--trust-bundle", made / "bundle.json"]
    flags = ["--private-key", made / "issuer.private.pem", "--discovery", made / "discovery.json"]
    token = folder.run(
        "issue",
        *flags,
        "--agent-id",
        facts["agent_id"],
        "--delegation-chain",
        made / "attestation.json",
    )
    assert folder.result(token.stdout, *bundle, "--allow-legacy-links")["delegation_verified"]

    flags = [*bundle, "--pin-store", folder.write("pins.json", (made / "pins.json").read_bytes())]
    flags += [
        "--challenge",
        made / "challenge.json",
        "--response",
        made / "response.json",
        "--accept-legacy-response",
        "--audience",
        facts["files"]["credential.jwt"]["audience"],
    ]
    for at, is_inside in window(facts["files"]["response.json"]):
        result = folder.result(made / "credential.jwt", *flags, "--at", at)
        assert result["key_pinning"]["status"] == "pinned" if is_inside else not result["valid"]


@pytest.mark.parametrize("case", VECTORS["credentials"], ids=lambda case: case["name"])
def test_upstreams_credentials(folder, case):
    assert (
        folder.verdict(case["jwt"], "--discovery", UPSTREAM / "discovery.json", LISTLESS)
        == case["error_code"]
    )


def test_upstreams_documents(folder):
    org, case = Org(folder.path, "example.com"), VECTORS["revocation_wrong_field_names"]
    folder.run("check", "--discovery", UPSTREAM / "discovery.json")
    listed = ["--revocation", folder.write("list.json", case["document"])]
    assert folder.verdict(org.issue(), "--discovery", org.discovery, *listed) == case["error_code"]
    for url in VECTORS["invalid_revocation_endpoints"]:
        document = folder.write("d.json", DOCUMENT | {"revocation_endpoint": url})
        assert folder.verdict(org.issue(), "--discovery", document) == "DISCOVERY_INVALID"


def test_upstreams_issuer_in_another_case(folder):
    org, case, store = (
        Org(folder.path, "example.com"),
        VECTORS["case_variant_issuer"],
        ["--pin-store", "pins.json"],
    )
    folder.run("pins", "repin", "example.com", "--discovery", UPSTREAM / "discovery.json", *store)
    claims = jwt.decode(org.issue(), options={"verify_signature": False}) | {"iss": case["issuer"]}
    token = jwt.encode(
        claims, org.key.read_text(), "ES256", {"typ": "agentpin-credential+jwt", "kid": org.kid}
    )
    document = folder.write("d.json", org.document() | {"entity": case["issuer"]})
    assert folder.verdict(token, "--discovery", document, LISTLESS, *store) == case["error_code"]


def test_upstreams_framing_is_what_our_responses_sign(folder):
    org, case = Org(folder.path, "example.com"), VECTORS["domain_separated_input"]
    context = case["context"]
    assert framed(context, map(bytes.fromhex, case["fields_hex"])).hex() == case["expected_hex"]
    challenge = folder.run("challenge").stdout
    response = json.loads(org.run("respond", "--challenge", "-", stdin=challenge).stdout)
    fields = [response["nonce"], json.loads(challenge)["timestamp"], org.kid, ""]
    signed = framed(context, map(str.encode, fields))
    key = serialization.load_pem_private_key(org.key.read_bytes(), None).public_key()
    key.verify(base64.b64decode(response["signature"]), signed, ec.ECDSA(hashes.SHA256()))


def card_verdict(folder, card, *sources):
    done = folder.run("card", "verify", "--card", card, *sources, code=None)
    return json.loads(done.stdout).get("error_code", "OK")


@both_sdks
def test_their_cards(folder, sdk):
    made = DATA / "peer" / sdk
    sources = ["--trust-bundle", made / "bundle.json"]
    assert card_verdict(folder, made / "agent-card.json", *sources) == "DISCOVERY_INVALID"
    sources += ["--allow-legacy-cards"]
    assert card_verdict(folder, made / "agent-card.json", *sources) == "OK"
    card = json.loads((made / "agent-card.json").read_bytes()) | {"name": "Other"}
    assert card_verdict(folder, folder.write("card.json", card), *sources) == "DISCOVERY_INVALID"


@pytest.mark.parametrize("case", VECTORS["agent_cards"], ids=lambda case: case["name"])
def test_upstreams_cards(folder, case):
    sources = ["--discovery", UPSTREAM / "discovery.json", LISTLESS]
    verdict = card_verdict(folder, folder.write("card.json", case["card"]), *sources)
    assert verdict == ("OK" if case["valid"] else "DISCOVERY_INVALID")


def signature(folder, url, headers, *flags):
    flags = [*flags, *(f"--header={name}: {value}" for name, value in headers)]
    flags += ["--at", "2025-01-01T00:01:40Z", "--max-validity", 2**40]
    return json.loads(folder.run("wba", "verify", "--url", url, *flags, code=None).stdout)


def directory(folder):
    keys = [f"--key={folder.write(name, key['private_pem'])}" for name, key in BOTS["keys"].items()]
    return ["--directory", folder.write("keys.json", folder.run("wba", "directory", *keys).stdout)]


@pytest.mark.parametrize("case", BOTS["requests"], ids=lambda case: case["name"])
def test_the_drafts_requests(folder, case):
    result = signature(folder, case["url"], case["headers"], *directory(folder))
    assert result.get("keyid") == BOTS["keys"][case["key"]]["keyid"], result
    result = signature(folder, "https://example.net/", case["headers"], *directory(folder))
    assert result["outcome"] == "invalid"


def test_the_drafts_signed_directory(folder):
    served, case, authority = BOTS["directory"], BOTS["requests"][2], Authority(folder)
    host, media = served["authority"], "application/http-message-signatures-directory+json"
    headers = dict(served["headers"]) | {"Content-Type": media}
    for body, outcome in ((served["body"], "verified"), (served["body"] + " ", "unverified")):
        answer = Answer(body.encode(), headers=headers)
        with Web(lambda _, answer=answer: answer, authority.issue(host)) as web:
            flags = [*authority.route(host, web.port), "--require-proof"]
            assert signature(folder, case["url"], case["headers"], *flags)["outcome"] == outcome


def test_rfc_9421s_signature_base(folder):
    case = BOTS["rfc9421_b26"]
    headers = [*case["headers"], ("Signature-Input", case["signature_input"])]
    flags = [*directory(folder), "--explain", "--method", case["method"]]
    base = signature(folder, case["url"], headers, *flags)["signed"]["sig-b26"]
    key = serialization.load_pem_private_key(BOTS["keys"]["ed25519"]["private_pem"].encode(), None)
    assert base64.b64encode(key.sign(base.encode())).decode() == case["signature"].split(":")[1]


def test_rfc_9421s_query_parameters(folder):
    case, flags = BOTS["query_param"], [*directory(folder), "--explain"]
    expected = {name: value for _, name, value in case["values"]} | dict.fromkeys(case["errors"])
    for name, value in expected.items():
        component = f'"@query-param";name="{name}"'
        result = signature(folder, case["url"], [("Signature-Input", f"s=({component})")], *flags)
        base = result["signed"]["s"]
        assert base is None if value is None else base.startswith(f"{component}: {value}\n")
