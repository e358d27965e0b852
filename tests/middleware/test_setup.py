"""The client's side, rules that cannot be used, bundles, and the example."""

import asyncio
import socket
import subprocess
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from fastapi import FastAPI

from identities import Org, Server, wait_for
from pinproof import PinproofError
from pinproof.agentpin import Issuer, Verifier
from pinproof.asgi import AgentGuard
from pinproof.httpx import AgentAuth
from support import PROGRAMS


def test_httpx_keeps_a_token_until_it_is_old_or_refused(world):
    issuer, issued = Issuer("a.test", world.org.kid, world.org.key.read_bytes()), []

    def credential():
        age = timedelta(seconds=0 if issued else 3000)
        issued.append(issuer.issue("scout", ["read:codebase"], now=datetime.now(UTC) - age))
        return issued[-1]

    def answer(request):
        return httpx.Response(int(request.url.path[1:]), text=request.headers["authorization"])

    async def sent():
        auth, transport = AgentAuth("https://api.test", credential), httpx.MockTransport(answer)
        async with httpx.AsyncClient(auth=auth, transport=transport) as client:
            statuses = (200, 200, 403, 401, 200)
            return [(await client.get(f"https://api.test/{status}")).text for status in statuses]

    assert asyncio.run(sent()) == [f"AgentPin {issued[i]}" for i in (0, 1, 1, 1, 2)]


@pytest.mark.parametrize(
    ("origin", "url", "error", "message"),
    [
        ("https://api.test", "https://other.test/", PinproofError, "not for"),
        ("https://api.test", "http://api.test/", PinproofError, "not for"),
        ("http://api.test", "http://api.test/", PinproofError, "in clear"),
        ("https://api.test", "https://api.test/", ZeroDivisionError, "zero"),
    ],
)
def test_httpx_sends_nothing_that_it_should_not(origin, url, error, message):
    transport = httpx.MockTransport(lambda _: pytest.fail("a request was sent"))
    client = httpx.Client(auth=AgentAuth(origin, lambda: 1 / 0), transport=transport)
    with pytest.raises(error, match=message):
        client.get(url)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"audience": None}, "an audience"),
        ({"routes": {"/users/{id}": []}}, "not a route"),
        ({"routes": {"/a": "read:a"}}, "expected a sequence"),
        ({"routes": {"/a/b": []}, "public": ["/a/b/"]}, "also public"),
        ({"grants": {"b.test": []}}, "not an accepted issuer"),
        ({"trusted_proxies": ["proxy"]}, "not an address"),
    ],
)
def test_rules_that_would_not_apply_are_refused(rules, message):
    with pytest.raises(PinproofError, match=message):
        AgentGuard(None, **{"issuers": ["a.test"], "audience": "api.test"} | rules)


def test_a_guard_takes_any_issuer_only_when_it_is_itself_told_to():
    verifier = Verifier(issuers="any", audience="api.test")
    for grants in ({}, {"a.test": ["read:a"]}):
        with pytest.raises(PinproofError, match="accepts any issuer"):
            AgentGuard(None, verifier=verifier, grants=grants)
    AgentGuard(None, verifier=verifier, grants={"*": []})
    AgentGuard(None, issuers="any", audience="api.test")


def asgi_client(verifier, root_path="", **rules):
    app = FastAPI()
    app.add_middleware(AgentGuard, verifier=verifier, public=["/health"], **rules)
    app.get("/{path:path}")(lambda: "ok")
    return httpx.AsyncClient(
        transport=httpx.ASGITransport(app, root_path=root_path), base_url="https://api.test"
    )


def test_asgi_offline_and_under_a_root_path(world):
    org, url = world.org, "https://a.test/.well-known/http-message-signatures-directory"
    verifier = Verifier(
        issuers=["a.test"],
        audience=None,
        bundle=org.run("bundle", *org.files).stdout,
        wba_directories={url: org.run("wba", "directory", "--key", world.key).stdout},
    )
    client = asgi_client(verifier, "/api", routes={"/**": [], "/admin/**": ["admin:users"]})
    token, key = org.issue(f"--wba-jkt={world.key_id}"), world.key.read_bytes()
    auth = AgentAuth("https://api.test", lambda: token, wba_key=key, signature_agent=url)
    for path, status in {
        "/api/code": 200,
        "/admin": 403,
        "/api/admin": 403,
        "/%61pi/admin": 403,
    }.items():
        assert asyncio.run(client.get(path, auth=auth)).status_code == status
    assert asyncio.run(client.get("/api/health")).status_code == 200


def test_asgi_answers_others_while_an_issuer_hangs(world):
    headers = {"Authorization": f"AgentPin {world.down.issue()}"}

    async def ask(client):
        stuck = [asyncio.create_task(client.get("/a", headers=headers)) for _ in range(100)]
        await asyncio.sleep(0.2)
        assert (await client.get("/health")).status_code == 200
        assert not any(task.done() for task in stuck)
        silent.close()
        assert {response.status_code for response in await asyncio.gather(*stuck)} == {503}

    with socket.create_server(("127.0.0.1", 0)) as silent:
        route = f"down.test:443:127.0.0.1:{silent.getsockname()[1]}"
        verifier = Verifier(issuers=["down.test"], audience=None, connect_to=[route], timeout=60)
        asyncio.run(ask(asgi_client(verifier)))


def test_the_server_does_not_start_on_flags_that_would_not_apply(world):
    for flag in ("--require-possession", "--trust-bundle=b.json", "--allow-issuer=a.test"):
        command = [PROGRAMS / "agentpin-server", "--port=0", flag]
        assert "--forward-auth" in subprocess.run(command, capture_output=True, text=True).stderr
    flags = ["--forward-auth", "--allow-issuer=a.test", "--audience=api.test", "--trust-bundle"]
    assert Server(world.folder, *flags, world.folder.write("junk.json", "{")).log("cannot serve")


def test_forward_auth_follows_its_bundle(tmp_path, start):
    org = Org(tmp_path, "b.test")
    bundle, token = org.path / "bundle.json", org.issue("--audience", "api.test")
    org.run("bundle", *org.files, "-o", bundle)
    service = start("forward_auth", "--allow-issuer", "b.test", "--trust-bundle", bundle)

    def status():
        return service.get("/verify", headers={"Authorization": f"AgentPin {token}"}).status_code

    assert status() == 200
    org.run("revoke", "--credential", token)
    org.run("bundle", *org.files, "-o", bundle)
    wait_for(lambda: status() == 401)
    bundle.write_text("{")
    wait_for(lambda: status() == 503)


def test_two_agents_authenticate_each_other():
    done = subprocess.run([PROGRAMS / "examples/two_agents"], capture_output=True, text=True)
    verified, scout, replay, thief = done.stdout.splitlines()
    assert verified.endswith("urn:agentpin:library.example:librarian.")
    assert scout == "The scout gets 200: the report, for urn:agentpin:field.example:scout"
    assert "gets 401" in replay and "REPLAYED" in replay
    assert "gets 401" in thief and "POSSESSION_NOT_PROVED" in thief
