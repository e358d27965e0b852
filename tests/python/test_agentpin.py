import asyncio
import json
import os
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from identities import ENVIRONMENT, Authority, Org, Server
from pinproof import PinproofError
from pinproof.agentpin import Issuer, Verifier
from support import ROOT


@pytest.fixture
def org(tmp_path):
    org = Org(tmp_path, "a.test")
    org.issuer = Issuer(org.domain, org.kid, org.key.read_text())
    org.token = org.issuer.issue("scout", ["read:codebase"], audience="api.test")
    return org


def offline(org, **options):
    usual = {
        "issuers": ["a.test"],
        "audience": "api.test",
        "bundle": org.run("bundle", *org.files).stdout,
    }
    return Verifier(**usual | options)


def refusal(call, *args, **options):
    with pytest.raises(PinproofError) as caught:
        call(*args, **options)
    return caught.value.code, caught.value.unavailable


def test_constraints_get_the_programs_verdict(org):
    declared = {"rate_limit": "10/hour", "allowed_domains": ["a.test"]}
    org.run(
        "agent", "add", "bound", "--capabilities", "read:a", "--constraints", json.dumps(declared)
    )
    verifier, bundle = offline(org), org.write("bundle.json", org.run("bundle", *org.files).stdout)

    def issued(rate, code):
        limits = {"rate_limit": rate}
        token = org.issuer.issue("bound", ["read:a"], audience="api.test", constraints=limits)
        flags = ["--audience", "api.test", "--trust-bundle", bundle]
        done = org.run("verify", "--credential", token, *flags, code=code)
        return token, json.loads(done.stdout)

    token, result = issued("5/hour", 0)
    merged = declared | {"rate_limit": "5/hour"}
    assert verifier.verify(token).constraints == result["constraints"] == merged
    token, result = issued("11/hour", 1)
    assert refusal(verifier.verify, token)[0] == result["error_code"] == "CONSTRAINT_VIOLATION"


def test_what_is_issued_is_what_is_verified(org, tmp_path):
    maker, now = Org(tmp_path, "m.test"), datetime.now(UTC).replace(microsecond=0)
    org.run(
        "agent",
        "add",
        "made",
        "--capabilities",
        "read:codebase,write:report",
        "--agent-type",
        maker.scout,
    )
    link = json.loads(maker.attest("urn:agentpin:a.test:made").read_bytes())
    limits = {"rate_limit": "10/hour"}
    token = org.issuer.issue(
        "made",
        ["read:codebase", "write:report"],
        audience="api.test",
        ttl=60,
        constraints=limits,
        delegation_chain=[link],
        now=now,
    )
    bundle = org.run("bundle", *org.files, *maker.files).stdout
    agent = offline(org, bundle=bundle, require_maker=["m.test"]).verify(token)
    assert (agent.agent_id, agent.key_id) == ("urn:agentpin:a.test:made", org.kid)
    assert (agent.expires, agent.constraints) == (now + timedelta(seconds=60), limits)
    assert (
        agent.delegation_chain == [link]
        and agent.may("read:codebase")
        and not agent.may("admin:all")
    )


def test_pins_last_in_a_file_that_the_program_reads(org):
    pins = org.path / "pins.json"
    statuses = [offline(org, pin_store=pins).verify(org.token).pin_status for _ in range(2)]
    assert statuses == ["first_use", "pinned"]
    result = org.result(org.token, *org.files, "--audience", "api.test", "--pin-store", pins)
    assert result["key_pinning"]["status"] == "pinned"
    pins.write_text("{")
    assert refusal(offline(org, pin_store=pins).verify, org.token) == ("SYSTEM_ERROR", True)


def test_mistakes_are_refused_and_never_turn_a_check_off(org):
    for options in (
        {"issuers": "a.test"},
        {"issuers": None},
        {"timeout": -1, "online": True},
        {"bundle_key": "x"},
    ):
        assert refusal(offline, org, **options) == ("INVALID_ARGUMENT", False)
    assert refusal(org.issuer.issue, "scout", "read:codebase")[0] == "INVALID_ARGUMENT"
    assert (
        refusal(org.issuer.issue, "scout", ["read:a"], constraints={"rate_limit": 5})[0]
        == "INVALID_ARGUMENT"
    )
    for token in "", "\ud800", b"\xff", "." * 10**6:
        assert refusal(offline(org).verify, token) == ("ALGORITHM_REJECTED", False)
    assert (
        refusal(offline(org).verify, org.issuer.issue("scout", ["read:codebase"]))[0]
        == "AUDIENCE_MISMATCH"
    )


@pytest.fixture
def site(org, monkeypatch):
    for name in os.environ.keys() - ENVIRONMENT.keys():
        monkeypatch.delenv(name)
    authority = Authority(org)
    certificate, key = authority.issue("a.test")
    server = Server(org, "--tls-cert", certificate, "--tls-key", key)
    server.certificates = authority.certificate.read_text()
    server.routes = [f"a.test:443:127.0.0.1:{server.port}"]
    yield server
    server.stop()


def test_online_both_sync_and_async(org, site):
    def verifier():
        return Verifier(
            issuers=["a.test"],
            audience="api.test",
            ca_certificates=site.certificates,
            connect_to=site.routes,
        )

    async def many(verifier):
        return await asyncio.gather(*(verifier.verify_async(org.token) for _ in range(20)))

    assert verifier().verify(org.token).agent_id == org.scout
    warm = verifier()
    assert {agent.agent_id for agent in asyncio.run(many(warm))} == {org.scout}
    site.stop()
    assert warm.verify(org.token).pin_status == "pinned"
    assert refusal(verifier().verify, org.token) == ("DISCOVERY_FETCH_FAILED", True)


def test_online_from_node(org, site):
    def verdict():
        request = {"call": "verify_credential", "domain": "a.test", "audience": "api.test"}
        request |= {"credential": org.token, "capability": "read:codebase"}
        request["options"] = {"caCertificates": site.certificates, "connectTo": site.routes}
        command = [os.environ["NODE"], ROOT / "tests/node/ours.js"]
        return json.loads(subprocess.check_output(command, input=json.dumps(request), text=True))

    assert verdict() is True
    site.stop()
    assert verdict() == ["DISCOVERY_FETCH_FAILED", True]
