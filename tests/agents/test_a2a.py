"""Agent cards with A2A's standard signatures, crossed with the official SDK."""

import json

import jwt
import pytest
from a2a.types import AgentCard
from a2a.utils.signing import _canonicalize_agent_card
from jwt.utils import base64url_decode, base64url_encode

from a2a_peer import result, sdk_accepts, sdk_read, sdk_serve, sdk_sign, sign, unsigned, verdict
from identities import Org

URL = "https://a.test/a2a"
SKILL = {"id": "review", "name": "Review", "description": 'Prüft "Code"\n検査', "tags": ["code"]}
COMMON = {
    "name": "Scout",
    "description": "Reviews code",
    "version": "2.0.0",
    "capabilities": {"streaming": False},
    "defaultInputModes": ["text/plain"],
    "defaultOutputModes": ["text/plain"],
    "skills": [SKILL],
}
INTERFACE = {"url": URL, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
CARD = COMMON | {"supportedInterfaces": [INTERFACE]}
BEARER = {
    "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "bearer"}}},
    "securityRequirements": [{"schemes": {"bearer": {"list": []}}}],
}
FLOW = {"tokenUrl": "https://a.test/token", "scopes": {"read": "Reads"}}
OLD = COMMON | {
    "url": URL,
    "protocolVersion": "0.3.0",
    "additionalInterfaces": [{"url": f"{URL}/grpc", "transport": "GRPC"}],
    "supportsAuthenticatedExtendedCard": True,
    "security": [{"oauth": ["read"]}],
    "skills": [SKILL | {"security": [{"oauth": ["write"]}]}],
    "securitySchemes": {
        "key": {"type": "apiKey", "in": "header", "name": "X-Key"},
        "http": {"type": "http", "scheme": "bearer"},
        "oauth": {"type": "oauth2", "flows": {"implicit": None, "clientCredentials": FLOW}},
        "oidc": {"type": "openIdConnect", "openIdConnectUrl": "https://a.test/oidc"},
        "tls": {"type": "mutualTLS", "description": "A client certificate"},
    },
}


def extension(**members):
    return CARD | {"capabilities": {"extensions": [{"uri": "urn:x", **members}]}}


PARAMS = "capabilities.extensions[0].params"
TWO_FLOWS = {"type": "oauth2", "flows": {"password": FLOW, "clientCredentials": FLOW}}
# Each card, and the members that the SDK's signature of it leaves out.
CARDS = {
    "plain": (CARD, []),
    "defaults": (extension(required=False) | {"description": "", "skills": [], "iconUrl": ""}, []),
    "null": (CARD | {"provider": None}, []),
    "numbers": (extension(params={"n": [0, -0.0, 1.0, 0.1, 1e-7, 2**53 - 1], "f": False}), []),
    "order": (extension(params={"\ufb33": 1, "😀": 2, "\r": 3, "a b": 4, "a": "\x7f\u2028"}), []),
    "empty params": (
        extension(params={"a": [1, "", None], "b": {"c": []}}),
        [f"{PARAMS}.a[1]", f"{PARAMS}.a[2]", f"{PARAMS}.b"],
    ),
    "no scopes": (CARD | BEARER, ["securityRequirements[0]"]),
    "unknown": (CARD | {"skills": [SKILL | {"cost": 0.5}], "x": ""}, ["skills[0].cost", "x"]),
    "proto names": (CARD | {"icon_url": "https://a.test/i.png"}, []),
    "0.3": (OLD, []),
    "0.3, two flows": (OLD | {"securitySchemes": {"o": TWO_FLOWS}}, ["securitySchemes.o.flows"]),
}
each_card = pytest.mark.parametrize(("card", "left_out"), CARDS.values(), ids=CARDS)


@pytest.fixture
def org(tmp_path):
    return Org(tmp_path, "a.test")


def header(signature):
    return json.loads(base64url_decode(signature["protected"]))


def signed_over(org, card, payload, **headers):
    headers = {"kid": org.kid} | headers
    token = jwt.api_jws.encode(payload.encode(), org.key.read_text(), "ES256", headers)
    protected, _, signature = token.split(".")
    return card | {"signatures": [{"protected": protected, "signature": signature}]}


@each_card
def test_the_sdk_verifies_ours(org, card, left_out):
    signed = sign(org, card)
    assert json.dumps(unsigned(signed)) == json.dumps(card)
    assert sdk_accepts(org, signed) and not sdk_accepts(org, signed | {"name": "Other"})
    answer = result(org, signed)
    assert (answer["unsigned_members"], answer["warnings"]) == ([], [])
    assert any("pinproof_partial" in header(one) for one in signed["signatures"]) == bool(left_out)
    assert verdict(org, signed | {"name": "Other"}) == "DISCOVERY_INVALID"


@each_card
def test_we_verify_the_sdks(org, card, left_out):
    signed = sdk_sign(org, card)
    answer = result(org, signed)
    assert answer["unsigned_members"] == left_out
    assert "names no domain" in answer["warnings"][0]
    assert answer["card"] == json.loads(_canonicalize_agent_card(sdk_read(card)))
    assert verdict(org, signed | {"name": "Other"}) == "DISCOVERY_INVALID"


def filled(message, flag):
    """Values of `message` that between them set every field, with `flag` for each boolean."""
    values = {}
    for field in message.fields:
        entry = field.message_type and field.message_type.GetOptions().map_entry
        inner = field.message_type.fields_by_name["value"] if entry else field
        if inner.message_type is None:
            choices = [flag if inner.type == inner.TYPE_BOOL else "x"]
        elif inner.message_type.name == "Struct":
            choices = [{"x": 1}]
        else:
            choices = filled(inner.message_type, flag)
        if entry:
            choices = [{f"k{index}": choice for index, choice in enumerate(choices)}]
        values[field.json_name] = [choices] if field.is_repeated and not entry else choices
    if any(len(oneof.fields) > 1 for oneof in message.oneofs):
        return [{name: choice} for name, choices in values.items() for choice in choices]
    count = max(map(len, values.values()))
    return [{name: each[n % len(each)] for name, each in values.items()} for n in range(count)]


@pytest.mark.parametrize("flag", [True, False])
def test_we_know_every_field_that_the_sdk_knows(org, flag):
    [card] = map(unsigned, filled(AgentCard.DESCRIPTOR, flag))
    answer = result(org, sdk_sign(org, card) | {"added": 1})
    assert answer["unsigned_members"] == ["added"]
    assert (answer["card"] == card) == flag


@pytest.mark.parametrize("card", [CARD, CARD | BEARER, OLD], ids=["plain", "no scopes", "0.3"])
@pytest.mark.parametrize("signer", [sign, sdk_sign])
def test_a_card_outlasts_the_sdks_server(org, card, signer):
    served = sdk_serve(signer(org, card))
    assert sdk_accepts(org, served)
    assert result(org, served)["card"]["supportedInterfaces"][0]["url"] == URL


@pytest.mark.parametrize("signer", [sign, sdk_sign])
def test_what_is_not_signed_is_not_reported(org, signer):
    for moved in {"url": "https://b.test/"}, {"additionalInterfaces": [{"url": "https://b.test/"}]}:
        assert verdict(org, signer(org, CARD) | moved) == "DISCOVERY_INVALID"
    added = {"url": URL, "securityRequirements": [{}], "\x1b[2J": 1}
    answer = result(org, signer(org, CARD) | added | {"skills": [SKILL | {"admin": True}, {}]})
    assert answer["card"] == CARD
    paths = ["skills[0].admin", "skills[1]", "url", "securityRequirements[0]", r"\u{1b}[2J"]
    assert answer["unsigned_members"] == paths
    assert "does not cover" in answer["warnings"][-1]


def test_what_only_we_sign_cannot_be_changed_or_taken_away(org):
    signed = sign(org, CARD | BEARER | {"tier": 1})
    whole, for_sdk = signed["signatures"]
    assert result(org, signed)["card"]["tier"] == 1
    assert verdict(org, signed | {"tier": 2}) == "DISCOVERY_INVALID"
    for kept in ([whole, for_sdk], [for_sdk]):
        stripped = CARD | {"securitySchemes": BEARER["securitySchemes"], "signatures": kept}
        assert sdk_accepts(org, stripped) and verdict(org, stripped) == "DISCOVERY_INVALID"


def test_defaults_as_the_specification_has_them_or_as_written(org):
    card = {"name": "S", "description": "", "capabilities": {"streaming": False, "extensions": []}}
    specified = card | {"capabilities": {"streaming": False}}
    for covered in (specified, card):
        payload = json.dumps(covered, sort_keys=True, separators=(",", ":"))
        assert result(org, signed_over(org, card, payload))["card"] == covered


def test_digits_that_are_not_signed_are_not_reported(org):
    signed = signed_over(org, {"name": "S", "n": 2**53 + 1}, f'{{"n":{2**53},"name":"S"}}')
    assert result(org, signed)["card"]["n"] == 2**53


def test_the_header_supplies_no_key(tmp_path, org):
    (tmp_path / "other").mkdir()
    other = Org(tmp_path / "other", "a.test")
    assert other.kid == org.kid
    forged = sdk_sign(other, CARD, jwk=other.jwk, jku=other.discovery.as_uri())
    forged["signatures"][0]["header"] = {"jwk": other.jwk}
    assert verdict(org, forged) == "DISCOVERY_INVALID"
    assert verdict(org, sdk_sign(other, CARD, kid="theirs", jwk=other.jwk)) == "KEY_NOT_FOUND"
    assert verdict(org, sdk_sign(org, CARD, jwk=other.jwk)) == "OK"


def test_what_is_no_es256_signature_is_passed_over(org):
    [good] = sign(org, CARD)["signatures"]
    none = base64url_encode(json.dumps({"alg": "none", "kid": org.kid}).encode()).decode()
    [critical] = sdk_sign(org, CARD, crit=["x"], x=1)["signatures"]
    for bad in ({"protected": none, "signature": ""}, critical, good | {"signature": "AA"}, 1):
        assert verdict(org, CARD | {"signatures": [bad]}) == "DISCOVERY_INVALID"
        assert verdict(org, CARD | {"signatures": [bad, good]}) == "OK"
    assert "not signed" in result(org, CARD)["error_message"]
    assert "over 16" in result(org, CARD | {"signatures": [good] * 17})["error_message"]


def test_our_signature_names_its_domain(tmp_path, org):
    ours, theirs = org.write("ours.json", sign(org, CARD)), sdk_sign(org, CARD)
    answer = json.loads(org.run("card", "verify", "--card", ours, *org.files).stdout)
    assert (answer["issuer"], answer["trusted"]) == ("a.test", False)
    assert result(org, theirs)["trusted"]
    done = org.run("card", "verify", "--card", "card.json", *org.files, code=None)
    assert done.returncode and "name the one" in done.stderr

    other = Org(tmp_path, "b.test")
    document = other.document()
    document["public_keys"].append(org.jwk)
    other.discovery.write_text(json.dumps(document))
    assert verdict(other, sign(org, CARD)) == "DOMAIN_MISMATCH"


def test_pins_and_revocations_apply(tmp_path, org):
    old = sign(org, CARD)
    assert result(org, old)["key_pinning"]["status"] == "first_use"
    (tmp_path / "other").mkdir()
    swapped = Org(tmp_path / "other", "a.test")
    assert verdict(swapped, sign(swapped, CARD)) == "KEY_PIN_MISMATCH"

    org.run("rotate")
    both = sign(org, sign(org, old))
    new_kid, old_kid = (header(one)["kid"] for one in both["signatures"])
    assert new_kid != old_kid == org.kid
    org.run("revoke", "--key", org.kid, "--reason", "superseded")
    assert verdict(org, old) == "KEY_NOT_FOUND"
    document = org.document()
    document["public_keys"].append(org.jwk)
    org.discovery.write_text(json.dumps(document))
    assert verdict(org, old) == "KEY_REVOKED"
    assert result(org, both | {"signatures": both["signatures"][::-1]})["kid"] == new_kid


@pytest.mark.parametrize(
    ("card", "problem"),
    [
        (COMMON, "needs supportedInterfaces"),
        (CARD | {"skills": [SKILL | {"tags": "code"}]}, "skills[0].tags: not an array"),
        (CARD | {"aud": "api.test"}, "could pass for a token"),
        ([CARD], "not a JSON object"),
    ],
)
def test_what_is_no_card_is_not_signed(org, card, problem):
    assert problem in org.run("card", "sign", org.write("own.json", card), code=1).stderr


def test_a_card_that_we_made_takes_a_standard_signature(org):
    made = json.loads(org.run("card", "create", "scout", "--url", URL, "-o", "-").stdout)
    signed = sign(org, made)
    assert "agentpin" not in signed and sdk_accepts(org, signed) and verdict(org, signed) == "OK"


def test_a_card_is_served_and_fetched(folder, org, authority, serve):
    org.run("card", "sign", org.write("own.json", CARD))
    org.run("check")
    certificate, key = authority.issue("a.test")
    route = authority.route("a.test", serve(org, "--tls-cert", certificate, "--tls-key", key).port)
    assert json.loads(folder.run("card", "verify", "a.test", *route).stdout)["card"] == CARD

    path = org.discovery.with_name("agent-card.json")
    path.write_text(path.read_text().replace("Scout", "Other"))
    assert "does not verify" in org.run("check", code=1).stdout
