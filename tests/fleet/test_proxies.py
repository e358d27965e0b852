"""One suite of requests, through nginx, Caddy and Traefik."""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import pytest

from fleet.proxies import PROXIES, proxy, status
from fleet.rig import bearer, guard, server, service
from identities import Authority, Folder, Org, wait_for
from pinproof.agentpin import Issuer
from pinproof.httpx import AgentAuth

DIRECTORY = "https://a.test/.well-known/http-message-signatures-directory"
RULES = [
    "--route=/code/**=read:codebase",
    "--route=/code/secret/**=admin:users",
    "--route=/one/*=read:codebase",
    "--public=/open/**",
    "--public=/page/*",
]
PREFLIGHT = {"Origin": "https://app.test", "Access-Control-Request-Method": "POST"}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("world"))
    authority, org = Authority(folder), Org(folder.path, "a.test")
    key_id = org.run("wba", "keygen", "--name", "scout").stdout.strip()
    certificate, key = authority.issue(org.domain)
    issuer = Issuer(org.domain, org.kid, org.key.read_bytes())

    def token(**claims):
        return issuer.issue("scout", ["read:codebase"], audience="api.test", **claims)

    def signed(url):
        key = (org.path / "scout.ed25519.pem").read_bytes()
        bound = token(wba_jkt=key_id)
        auth = AgentAuth(url, lambda: bound, wba_key=key, signature_agent=DIRECTORY)
        return dict(next(auth.auth_flow(httpx.Request("GET", url))).headers)

    flags = ["--wba-key=scout.ed25519.pem", "--tls-cert", certificate, "--tls-key", key]
    with ExitStack() as stack:
        route = authority.route(org.domain, stack.enter_context(server(org, *flags)).port)
        flags = [*route, *RULES, "--trusted-proxy=127.0.0.1"]
        yield SimpleNamespace(
            path=folder.path,
            org=org,
            token=token,
            signed=signed,
            service=stack.enter_context(service()),
            usual=stack.enter_context(guard(folder.path, *flags, "--allow-preflight")),
            strict=stack.enter_context(guard(folder.path, *flags, "--refuse-replays")),
            distrustful=stack.enter_context(guard(folder.path, *route, "--refuse-replays")),
        )


@contextmanager
def through(world, kind, asked, changes=None):
    with (
        proxy(kind, world.path, asked.port, world.service.port, changes) as url,
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        yield client


@pytest.fixture(scope="module", params=PROXIES)
def client(request, world):
    with through(world, request.param, world.usual) as client:
        yield client


def ask(asked, headers, query=""):
    url = f"http://127.0.0.1:{asked.port}/verify{query}"
    return httpx.get(url, headers=headers, trust_env=False).status_code


def test_the_service_gets_the_agent_and_neither_the_credential_nor_a_forgery(world, client):
    names = [f"x-agentpin-{name}" for name in ("agent", "issuer", "capabilities")]
    forged = dict.fromkeys(names, "root")
    seen = client.post("/code/a", headers=bearer(world.token()) | forged, json=1).json()["headers"]
    assert [seen[name] for name in names] == [world.org.scout, "a.test", "read:codebase"]
    assert "authorization" not in seen
    seen = client.get("/open/a", headers=forged).json()["headers"]
    assert not any(seen.get(name) for name in names)


def test_refusals_reach_the_client(world, client):
    refused = client.get("/code/a")
    assert refused.status_code == 401 and "AgentPin" in refused.headers["www-authenticate"]
    assert client.get("/code/secret/a", headers=bearer(world.token())).status_code == 403


@pytest.mark.parametrize("query", ["page=2", "a=1&b=%20&c", "capability=x", "request_id=1"])
def test_a_query_is_the_services_business(world, client, query):
    answer = client.get(f"/code/a?{query}", headers=bearer(world.token()))
    assert answer.json()["target"] == f"/code/a?{query}"


@pytest.mark.parametrize(
    ("path", "with_token", "without"),
    [
        ("/code/a%2Fb", 200, 401),
        ("/code/a%2fb/c", 200, 401),
        ("/code/secret/a%2Fb", 403, 401),
        ("/code/secret%2Fa", 403, 401),
        ("/code/a%2F..%2Fsecret/a", 403, 401),
        ("/code/%2Fsecret/a", 403, 401),
        ("/code/a%252Fb", 403, 401),
        ("/code%2Fa", 403, 401),
        ("/one/a%2Fb", 403, 401),
        ("/open/a%2Fb", 200, 200),
        ("/open/..%2Fcode/a", 403, 401),
        ("/page/a%2Fb", 403, 401),
    ],
)
def test_an_encoded_slash_passes_if_both_readings_agree(world, client, path, with_token, without):
    port = client.base_url.port
    assert [status(port, path, bearer(world.token())), status(port, path)] == [with_token, without]


def test_a_client_cannot_choose_the_route_that_is_judged(client):
    for name in ("X-Original-URI", "X-Forwarded-Uri"):
        assert client.get("/code/a", headers={name: "/open/a"}).status_code == 401
    for name in ("X-Original-Method", "X-Forwarded-Method"):
        assert client.get("/code/a", headers=PREFLIGHT | {name: "OPTIONS"}).status_code == 401


def test_a_signature_is_checked_against_the_clients_own_request(world, client):
    target = "/code/a%2Fb?page=2"
    headers = world.signed(f"{client.base_url}{target}")
    assert client.get("/code/a%2Fb?page=3", headers=headers).status_code == 401
    assert client.get(target, headers=headers).status_code == 200
    elsewhere = world.signed(f"http://127.0.0.1:1{target}")
    elsewhere["x-forwarded-host"] = elsewhere.pop("host")
    assert client.get(target, headers=elsewhere).status_code == 401


def test_a_digest_that_the_agent_did_not_sign_does_not_reach_the_service(world, client):
    headers = world.signed(f"{client.base_url}/code/a")
    assert "content-digest" not in headers
    added = headers | {"content-digest": "sha-256=:RBNvo1WzZ4oRRq0W9+hknpT7T8If536DEMBg9hyq/4o=:"}
    assert [client.get("/code/a", headers=h).status_code for h in (added, headers)] == [401, 200]


def test_a_preflight_needs_no_credential_where_that_is_allowed(world, client):
    assert client.options("/code/a", headers=PREFLIGHT).status_code == 200
    assert client.options("/code/a").status_code == 401
    asked = PREFLIGHT | {"X-Forwarded-Method": "OPTIONS", "X-Forwarded-Uri": "/code/a"}
    assert ask(world.strict, asked) == 401


def test_only_a_trusted_proxy_names_the_host(world):
    for asked, expected in ((world.usual, 200), (world.distrustful, 401)):
        headers = world.signed("https://api.test/code/a") | {"X-Forwarded-Uri": "/code/a"}
        headers["x-forwarded-host"] = f"other.test, {headers.pop('host')}"
        assert ask(asked, headers) == expected


def test_caddy_may_repeat_the_clients_query(world):
    with through(world, "caddy", world.strict, {"/verify?": "/verify"}) as client:
        for query in ("page=2", "a=1;b=%zz&&c", "request_id=1"):
            port, headers = client.base_url.port, bearer(world.token())
            assert [status(port, f"/code/a?{query}", headers) for _ in "12"] == [200, 401]


def test_a_client_cannot_cancel_the_proxys_demand_by_repeating_it(world):
    query = "?capability=admin:users"
    headers = bearer(world.token()) | {"X-Forwarded-Uri": f"/code/a{query}"}
    assert ask(world.usual, headers, query) == 403


def test_a_final_slash_is_not_taken_for_the_root(world):
    assert ask(world.usual, {"X-Forwarded-Uri": "/code/a"}, "/") == 503


def test_nginx_may_ask_twice_and_a_client_may_not(world):
    redirecting = "location /code/ { auth_request /_agentpin; try_files /none /again; }\n"
    with through(world, "nginx", world.strict, {"location / {": redirecting + "location / {"}) as c:
        for headers in (bearer(world.token()), world.signed(f"{c.base_url}/code/twice")):
            assert [c.get("/code/twice", headers=headers).status_code for _ in "12"] == [200, 401]
        slow = [bearer(world.token(constraints={"rate_limit": "2/hour"})) for _ in "123"]
        assert [c.get("/code/a", headers=token).status_code for token in slow] == [200, 200, 403]

    def answers():
        return [e["status"] for e in world.strict.log("request") if e["path"] == "/code/twice"]

    assert wait_for(lambda: answers()[5:]) and answers() == [200, 200, 401] * 2


def test_a_request_id_counts_only_for_its_request_and_from_a_trusted_proxy(world):
    uri = {"X-Original-URI": "/code/a"}
    for asked, again in ((world.strict, 200), (world.distrustful, 401)):
        headers = bearer(world.token()) | uri
        assert [ask(asked, headers, f"?request_id={id}") for id in "aab"] == [200, again, 401]
        assert ask(asked, uri, "?request_id=a") == 401
        assert ask(asked, headers | {"X-Original-Method": "PUT"}, "?request_id=a") in (401, 403)
        chosen = bearer(world.token()) | {"X-Original-URI": "/code/a?request_id=c#x"}
        assert [ask(asked, chosen, "?request_id=c") for _ in range(2)][1] != 200
        assert ask(asked, headers, "?request_id=a&capability=admin:users") in (401, 403)
        assert ask(asked, headers | {"X-Original-URI": "/code/b"}, "?request_id=a") == 401
