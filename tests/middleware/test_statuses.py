"""One suite of requests, for axum, FastAPI, Express and nginx."""

import http.client
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from pinproof.agentpin import Issuer
from pinproof.httpx import AgentAuth

DIRECTORY = "https://a.test/.well-known/http-message-signatures-directory"
with_rules = pytest.mark.parametrize("kind", ["fastapi", "express", "nginx"])


def token(org, agent="scout", **claims):
    capabilities = ["read:codebase"] if agent == "scout" else ["admin:users"]
    issuer = Issuer(org.domain, org.kid, org.key.read_bytes())
    return issuer.issue(agent, capabilities, **{"audience": "api.test"} | claims)


def bearer(token):
    return {"Authorization": f"AgentPin {token}"}


def bound(world, service, agent="scout"):
    return AgentAuth(
        str(service.base_url),
        lambda: token(world.org, agent, wba_jkt=world.key_id),
        wba_key=world.key.read_bytes(),
        signature_agent=DIRECTORY,
    )


def signed_headers(world, service, path):
    request = next(bound(world, service).auth_flow(service.build_request("GET", path)))
    return dict(request.headers)


YESTERDAY = datetime.now(UTC) - timedelta(days=1)
CASES = {
    "no token": (lambda w: None, "/code/a", 401, "CREDENTIAL_MISSING"),
    "good": (lambda w: token(w.org), "/code/a", 200, None),
    "expired": (lambda w: token(w.org, now=YESTERDAY), "/code/a", 401, "CREDENTIAL_EXPIRED"),
    "revoked": (lambda w: w.revoked, "/code/a", 401, "CREDENTIAL_REVOKED"),
    "missing capability": (lambda w: token(w.org), "/admin/users", 403, "CAPABILITY_MISSING"),
    "the capability": (lambda w: token(w.org, "boss"), "/admin/users", 200, None),
    "bound and unsigned": (
        lambda w: token(w.org, wba_jkt=w.key_id),
        "/code/a",
        401,
        "POSSESSION_NOT_PROVED",
    ),
    "stranger": (lambda w: token(w.stranger, "boss"), "/admin/users", 403, "ISSUER_NOT_ALLOWED"),
    "issuer down": (lambda w: token(w.down), "/code/a", 503, "DISCOVERY_FETCH_FAILED"),
    "other audience": (
        lambda w: token(w.org, audience="b.test"),
        "/code/a",
        401,
        "AUDIENCE_MISMATCH",
    ),
    "no such route": (lambda w: token(w.org), "/other", 403, "ROUTE_NOT_ALLOWED"),
    "public": (lambda w: None, "/health", 200, None),
}


@pytest.mark.parametrize("case", CASES)
def test_each_gives_the_same_status(world, service, case):
    make, path, status, code = CASES[case]
    given = make(world)
    response = service.get(path, headers=bearer(given) if given else {})
    assert response.status_code == status, response.text
    assert response.headers.get("www-authenticate") == ("AgentPin" if status == 401 else None)
    assert ("retry-after" in response.headers) == (status == 503)
    assert "127.0.0.1" not in response.text
    if status == 200:
        name = "boss" if "admin" in path else "scout"
        assert response.text.strip('"') == (f"urn:agentpin:a.test:{name}" if given else "ok")
    elif service.kind != "nginx":
        assert response.json()["error_code"] == code


def test_a_bound_token_passes_only_on_the_request_that_was_signed(world, service):
    headers = signed_headers(world, service, "/code/a%20b?x=1")
    assert service.get("/code/c?x=1", headers=headers).status_code == 401
    assert service.get("/code/a%20b?x=2", headers=headers).status_code == 401
    assert service.head("/code/a%20b?x=1", headers=headers).status_code == 401
    for changed in (
        {"host": "b.test"},
        {"authorization": f"AgentPin {token(world.org, wba_jkt=world.key_id)}"},
    ):
        assert service.get("/code/a%20b?x=1", headers=headers | changed).status_code == 401
    # Last, so that none of those was refused as a replay. Nor did one spend the signature.
    sent = [service.get("/code/a%20b?x=1", headers=headers) for _ in "12"]
    assert [response.status_code for response in sent] == [200, 401]


def test_a_credential_can_come_as_a_bearer_token(world, service):
    good = token(world.org)
    for headers, status in [
        ({"Authorization": f"Bearer {good}"}, 200),
        ({"Authorization": f"bearer {world.revoked}"}, 401),
        ({"Authorization": f"Bearer {token(world.stranger)}"}, 403),
        ({"Authorization": f"Bearer {token(world.org, wba_jkt=world.key_id)}"}, 401),
        ({"Authorization": f"Basic {good}"}, 401),
        ({"Authorization": "Bearer the-users-own", "AgentPin-Credential": good}, 200),
        ({"Authorization": f"Bearer {good}", "AgentPin-Credential": world.revoked}, 401),
    ]:
        assert service.get("/code/a", headers=headers).status_code == status, headers


PREFLIGHT = {"Origin": "https://app.test", "Access-Control-Request-Method": "POST"}


def test_a_preflight_needs_no_credential_and_nothing_else_passes_as_one(service):
    assert service.options("/notes", headers=PREFLIGHT).status_code == 200
    assert service.post("/notes", headers=PREFLIGHT).status_code == 401
    for name, value in PREFLIGHT.items():
        assert service.options("/notes", headers={name: value}).status_code == 401
    if service.kind != "nginx":
        assert (
            service.request("OPTIONS", "/notes", headers=PREFLIGHT, content="x").status_code == 401
        )


@pytest.mark.parametrize(
    "path",
    [
        "/ADMIN/users",
        "/%61dmin/users",
        "/code/../admin/users",
        "/code/%2e%2e/admin/users",
        "/code/..%2fadmin/users",
        "/health/../admin/users",
        "//admin/users",
        "/admin/users/",
        "http://api.test/admin/users",
    ],
)
def test_no_spelling_of_a_path_goes_round_its_rule(world, service, path):
    connection = http.client.HTTPConnection("127.0.0.1", service.base_url.port)
    connection.request("GET", path, headers=bearer(token(world.org)))
    assert connection.getresponse().status == 403


def test_headers_that_a_client_forges_are_not_believed(world, service):
    forged = {
        "X-Forwarded-For": "10.1.2.3",
        "X-AgentPin-Agent": "root",
        "X-Original-URI": "/health",
    }
    for allowed, status in (("10.0.0.0/8", 403), ("127.0.0.1", 200)):
        headers = bearer(token(world.org, constraints={"ip_allowlist": [allowed]}))
        # nginx and its client would both be 127.0.0.1, which is a named proxy.
        if service.kind != "nginx" or status == 403:
            transport = httpx.HTTPTransport(
                local_address="127.0.0.2" if service.kind == "nginx" else None
            )
            with httpx.Client(transport=transport, base_url=service.base_url) as client:
                assert client.get("/code/a", headers=headers | forged).status_code == status
    assert service.get("/code/a", headers=forged).status_code == 401
    assert "root" not in service.get("/health", headers=forged).text


@with_rules
def test_the_address_behind_a_named_proxy(world, start, kind):
    service = start(kind) if kind == "nginx" else start(kind, trusted_proxies=["127.0.0.1"])
    headers = bearer(token(world.org, constraints={"ip_allowlist": ["10.0.0.0/8"]}))
    for chain, status in (("10.1.2.3", 200), ("10.1.2.3, 192.0.2.1", 403), ("nonsense", 403)):
        assert (
            service.get("/code/a", headers=headers | {"X-Forwarded-For": chain}).status_code
            == status
        )


@with_rules
def test_replays_and_rates(world, start, kind):
    service = (
        start(kind, "--refuse-replays") if kind == "nginx" else start(kind, refuse_replays=True)
    )
    for headers in (bearer(token(world.org)), signed_headers(world, service, "/code/a")):
        assert [service.get("/code/a", headers=headers).status_code for _ in "12"] == [200, 401]
    fresh = AgentAuth(str(service.base_url), lambda: token(world.org), single_use=True)
    for auth in (bound(world, service), fresh):
        assert [service.get("/code/a", auth=auth).status_code for _ in "12"] == [200, 200]
    slow = [bearer(token(world.org, constraints={"rate_limit": "2/hour"})) for _ in "123"]
    assert [service.get("/code/a", headers=token).status_code for token in slow] == [200, 200, 403]


@pytest.mark.parametrize("kind", ["fastapi", "express"])
def test_a_grant_bounds_what_an_issuer_declares(world, start, kind):
    service = start(kind, grants={"a.test": ["read:*"]})
    assert service.get("/code/a", headers=bearer(token(world.org))).status_code == 200
    assert service.get("/admin/users", headers=bearer(token(world.org, "boss"))).status_code == 403


def test_an_asgi_websocket_is_judged_by_its_opening_request(world, start):
    url = f"ws://127.0.0.1:{start('fastapi').base_url.port}/code/live"
    with connect(url, additional_headers=bearer(token(world.org)), proxy=None) as socket:
        assert socket.recv() == world.org.scout
    with pytest.raises(InvalidStatus, match="401"):
        connect(url, proxy=None).__enter__()


def test_forward_auth_asked_directly_and_as_envoy_asks(world, start):
    service = start("forward_auth", "--allow-issuer=a.test", "--allow-issuer=*=read:*")
    good, stranger = bearer(token(world.org)), bearer(token(world.stranger, "boss"))
    headers = service.get("/verify", headers=good).headers
    found = [headers[f"x-agentpin-{name}"] for name in ("agent", "issuer", "capabilities")]
    assert found == [world.org.scout, "a.test", "read:codebase"]
    assert service.get("/verify", headers=stranger).headers["x-agentpin-capabilities"] == ""
    for query, given, status in [
        ("", {}, 401),
        ("", bearer(token(world.down)), 503),
        ("capability=read:codebase", good, 200),
        ("capability=admin:users", good, 403),
        ("capability=admin:users", stranger, 403),
        ("capability=", good, 503),
        ("capabilty=admin:users", good, 503),
    ]:
        assert service.get(f"/verify?{query}", headers=given).status_code == status, query

    service = start("forward_auth", "--allow-issuer=a.test", "--route=POST /code/*=read:codebase")
    assert service.post("/verify/code/a", headers=good).status_code == 200
    forged = good | {"X-Original-URI": "/code/a", "X-Original-Method": "POST"}
    assert service.get("/verify/admin", headers=forged).status_code == 403
    assert service.get("/verify", headers=forged).status_code == 200
    assert service.get("/verify/", headers=forged).status_code == 503
    assert service.get("/verify", headers=forged | {"X-Forwarded-Uri": "/admin"}).status_code == 403
