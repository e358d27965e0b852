"""The packages' `TokenSource`, against the real service. tests/node has the rest of Node's."""

import asyncio
import os
import ssl
import subprocess
import time
from types import SimpleNamespace

import httpx
import pytest

from agents.fleets import TokenService, workload
from identities import ENVIRONMENT
from pinproof import PinproofError, tokens
from pinproof.httpx import AgentAuth
from pinproof.tokens import TokenError, TokenSource
from servers.oidc import Oidc
from servers.web import Answer, Web
from support import ROOT


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.time())
    monkeypatch.setattr(tokens, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


@pytest.fixture
def fleet(serve, org):
    with Oidc("ES256") as oidc:
        service = TokenService(serve, org, oidc.table() + workload())
        file = org.write("token", oidc.token() + "\n")
        source = TokenSource(f"{service.url}/token", token_file=file)
        yield SimpleNamespace(oidc=oidc, service=service, file=file, source=source)


def test_a_credential_is_kept_then_renewed_with_the_files_new_token(fleet, clock):
    first = fleet.source.credential()
    fleet.file.write_text(fleet.oidc.token("someone-else"))
    clock.now += 149
    assert fleet.source.credential() == first
    clock.now += 2
    with pytest.raises(TokenError, match="no workload") as refusal:
        fleet.source.credential()
    assert (refusal.value.code, refusal.value.unavailable) == ("invalid_request", False)
    fleet.file.write_text(fleet.oidc.token())
    assert len({first, fleet.source.credential(), fleet.source()}) == 3


def test_an_outage_fails_nothing_until_the_credential_expires(fleet, clock):
    first = fleet.source.credential()
    fleet.service.server.stop()
    clock.now += 298
    assert fleet.source.credential() == fleet.source() == first
    clock.now += 3
    with pytest.raises(TokenError) as failure:
        fleet.source.credential()
    assert failure.value.unavailable


def test_an_outage_of_the_workloads_own_issuer_is_one_too(fleet, clock):
    def own_token():
        if clock.now > started:
            raise httpx.ConnectError("down")
        return fleet.oidc.token()

    started, source = clock.now, TokenSource(f"{fleet.service.url}/token", token=own_token)
    first = source.credential()
    clock.now += 200
    assert source.credential() == first


def test_httpx_presents_it_and_gets_another_after_a_401(fleet):
    statuses = iter([200, 401, 200])
    with Web(lambda _: Answer({}, next(statuses))) as api:
        origin = f"http://127.0.0.1:{api.port}"
        options = {"auth": AgentAuth(origin, fleet.source), "trust_env": False}
        with httpx.Client(**options) as client:
            client.get(origin)
            client.get(origin)
        asyncio.run(httpx.AsyncClient(**options).get(origin))
    first, second, third = (request.headers["authorization"] for request in api.requests)
    assert first == second != third


def test_the_workloads_token_goes_nowhere_else(fleet, authority, monkeypatch):
    for options in [
        {"url": "http://tokens.test/token"},
        {"capabilities": []},
        {"capabilities": "read:codebase"},
        {"token": str},
    ]:
        with pytest.raises(PinproofError, match="INVALID_ARGUMENT"):
            TokenSource(**{"url": fleet.service.url, "token_file": fleet.file} | options)
    monkeypatch.setenv("no_proxy", "localhost")
    moved = Answer({}, 302, {"Location": "/elsewhere"})
    with Web(lambda _: moved, authority.issue("localhost")) as web:
        trusting = ssl.create_default_context(cafile=authority.certificate)
        trusting.verify_flags &= ~ssl.VERIFY_X509_STRICT
        for context, cause in [(None, "CERTIFICATE_VERIFY_FAILED"), (trusting, "status 302")]:
            url = f"https://localhost:{web.port}/token"
            with pytest.raises(TokenError, match=cause):
                TokenSource(url, token=fleet.oidc.token, ssl_context=context)()
        assert [request.path for request in web.requests] == ["/token"]


def test_both_packages_can_ask_for_less(fleet, org):
    script = """
        const { TokenSource } = require("pinproof/tokens");
        const [url, tokenFile] = process.argv.slice(1);
        const options = { tokenFile, audience: "api.test", capabilities: ["read:codebase"] };
        new TokenSource(url, options).credential().then(console.log);
    """
    url = f"{fleet.service.url}/token"
    command = [os.environ["NODE"], "-e", script, url, fleet.file]
    from_node = subprocess.check_output(command, cwd=ROOT, env=ENVIRONMENT, text=True).strip()
    from_python = TokenSource(url, token_file=fleet.file, capabilities=["read:codebase"])()
    for credential in (from_node, from_python):
        result = org.result(credential, *org.files, "--audience", "api.test")
        assert result["capabilities"] == ["read:codebase"]
