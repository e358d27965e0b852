"""Cards in AgentPin's own form: made, served, and crossed with the reference SDKs 0.3.0."""

import json

import agentpin.a2a
import pytest
from test_peers import node

from identities import DISCOVERY, Org

URL = "https://a.test/a2a"
ENDPOINT = f"https://a.test{DISCOVERY}"


def create(org, *flags):
    return json.loads(org.run("card", "create", "scout", "--url", URL, "-o", "-", *flags).stdout)


def verdict(org, card, *flags):
    path = org.write("card.json", card)
    done = org.run("card", "verify", "--card", path, *org.files, *flags, code=None)
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["valid"] else 1)
    return result.get("error_code", "OK")


@pytest.fixture
def org(tmp_path):
    limits = '{"allowed_domains": ["api.test"]}'
    return Org(tmp_path, "a.test", "--description", 'Prüft "Code" / 検査', "--constraints", limits)


@pytest.mark.parametrize("sdk", ["python", "javascript"])
def test_cards_cross_both_ways(org, sdk):
    build, check = agentpin.a2a.build_and_sign_agent_card, agentpin.a2a.verify_agentpin_extension
    if sdk == "javascript":
        build = lambda *args: node("buildAndSignAgentCard", *args)  # noqa: E731
        check = lambda card: node("verifyAgentpinExtension", card)  # noqa: E731
    theirs = build(URL, org.document()["agents"][0], org.key.read_text(), org.kid, ENDPOINT)
    assert verdict(org, theirs, "--allow-legacy-cards") == "OK"
    assert verdict(org, theirs) == "DISCOVERY_INVALID"
    assert verdict(org, theirs, "--refuse-legacy-cards") == "DISCOVERY_INVALID"
    ours = create(org, "--compat", "sdk-0.3")
    check(ours)
    assert ours | {"agentpin": None} == theirs | {"agentpin": None}
    with pytest.raises((AssertionError, agentpin.AgentPinError)):
        check(ours | {"url": "https://b.test/"})


def test_a_card_holds_only_by_its_domains_document(tmp_path, org):
    card = create(org, "--streaming")
    assert verdict(org, card, "--refuse-legacy-cards") == "OK"
    assert verdict(org, card | {"provider": "added"}) == "DISCOVERY_INVALID"
    assert verdict(org, card, "b.test") == "DOMAIN_MISMATCH"
    # This one is sound in itself, which is all that the reference asks.
    (tmp_path / "other").mkdir()
    assert verdict(org, create(Org(tmp_path / "other", "a.test"))) == "KEY_NOT_FOUND"

    org.run("rotate")
    org.run("revoke", "--key", org.kid, "--reason", "key_compromise")
    document = org.document()
    document["public_keys"].append(org.jwk)
    org.discovery.write_text(json.dumps(document))
    assert verdict(org, card) == "KEY_REVOKED"


def test_a_card_of_ones_own_keeps_its_fields(org):
    own = {"name": "S", "url": URL, "capabilities": {}, "skills": [], "x-vendor": {"tier": 1}}
    sign = ["card", "sign", "own.json", "--compat", "sdk-0.4", "-o", "-"]
    org.write("own.json", own)
    signed = json.loads(org.run(*sign).stdout)
    assert signed == own | {"agentpin": signed["agentpin"]} and verdict(org, signed) == "OK"
    assert verdict(org, signed | {"x-vendor": {"tier": 2}}) == "DISCOVERY_INVALID"
    org.write("own.json", own | {"a": 0.5})
    assert "fraction" in org.run(*sign, code=1).stderr


def test_a_card_is_served_and_fetched(folder, org, authority, serve):
    certificate, key = authority.issue("a.test")
    tls = ["--tls-cert", certificate, "--tls-key", key]

    def fetch(code):
        server = serve(org, *tls)
        done = folder.run(
            "card", "verify", "a.test", *authority.route("a.test", server.port), code=code
        )
        # The next one writes to the same log.
        server.stop()
        return json.loads(done.stdout)

    assert fetch(1)["error_code"] == "DISCOVERY_FETCH_FAILED"
    org.run("card", "create", "scout", "--url", URL)
    result = fetch(0)
    assert (result["kid"], result["card"]["url"]) == (org.kid, URL)
    org.run("check")
