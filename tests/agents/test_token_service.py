import json
import re
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import jwt
import pytest

from agents.fleets import JWKS, TokenService, workload
from identities import DISCOVERY, wait_for
from servers.oidc import CONFIGURATION, GENERATORS, KEYS, SUBJECT, Oidc, exchange_form
from servers.web import Answer


@pytest.fixture
def oidc():
    with Oidc() as oidc:
        yield oidc


@pytest.fixture
def start(serve, org):
    return partial(TokenService, serve, org)


@pytest.fixture
def service(start, oidc):
    return start(oidc.table() + workload())


def kid_of(credential):
    return jwt.get_unverified_header(credential)["kid"]


def test_a_workloads_token_is_exchanged_for_a_credential(service, oidc, org):
    response = service.exchange(oidc.token() + "\n")
    answer = response.json()
    result = org.result(answer.pop("access_token"), *org.files, "--audience", "api.test")
    assert (result["valid"], result["agent_id"]) == (True, org.scout)
    assert answer == {
        "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
        "token_type": "Bearer",
        "expires_in": 300,
        "scope": "read:codebase write:report",
    }
    assert response.headers["cache-control"] == "no-store"
    assert "access-control-allow-origin" not in response.headers
    narrow = service.credential(oidc.token(), scope="read:codebase.docs", audience="api.test")
    claims = jwt.decode(narrow, options={"verify_signature": False})
    assert (claims["capabilities"], claims["exp"] - claims["iat"]) == (["read:codebase.docs"], 300)
    assert [request.path for request in oidc.requests] == [CONFIGURATION, KEYS]
    event = wait_for(lambda: service.server.log("issued")[1:])[0]
    assert (event["subject"], event["jti"]) == (SUBJECT, claims["jti"])


def test_a_bad_token_is_refused_and_no_token_is_logged(service, oidc):
    now, header = int(time.time()), {"kid": oidc.kid}
    with Oidc() as stranger:
        tokens = [
            oidc.token(SUBJECT + "2"),
            oidc.token(SUBJECT.upper()),
            oidc.token(sub=None),
            oidc.token(aud="another-service"),
            oidc.token(aud=None),
            oidc.token(exp=now - 120),
            oidc.token(exp=None),
            oidc.token(exp="never"),
            oidc.token(nbf=now + 600),
            oidc.token(iss=oidc.url + "/"),
            oidc.token(iss=[oidc.url]),
            stranger.token(),
            jwt.encode(oidc.claims(), stranger.key, "RS256", header),
            jwt.encode(oidc.claims(), oidc.key, "PS256", header),
            jwt.encode(oidc.claims(), oidc.key, "RS256", header | {"crit": ["x"], "x": 1}),
            jwt.encode(oidc.claims(), oidc.keys[0]["n"], "HS256", header),
            jwt.encode(oidc.claims(), None, "none", header),
            "not-a-token",
        ]
        for number, token in enumerate(tokens):
            response = service.exchange(token)
            assert response.status_code == 400, number
            assert response.json()["error"] == "invalid_request"
        assert stranger.requests == []
    good = oidc.token()
    assert service.client.post("/token", params=exchange_form(good)).status_code == 400
    tokens += [good, service.credential(good)]
    wait_for(lambda: service.server.log("issued"))
    log = service.server.log_file.read_text()
    assert [part for token in tokens for part in token.split(".") if part and part in log] == []


def test_a_bad_request_gets_oauths_error(service, oidc):
    token = oidc.token()
    for change, error in [
        ({"grant_type": "client_credentials"}, "unsupported_grant_type"),
        ({"grant_type": ""}, "invalid_request"),
        ({"subject_token": [token, token]}, "invalid_request"),
        ({"subject_token_type": "urn:ietf:params:oauth:token-type:saml2"}, "invalid_request"),
        ({"requested_token_type": "urn:ietf:params:oauth:token-type:saml2"}, "invalid_request"),
        ({"actor_token": token}, "invalid_request"),
        ({"padding": "x" * 66_000}, "invalid_request"),
        ({"audience": "other.test"}, "invalid_target"),
        ({"audience": "*"}, "invalid_target"),
        ({"audience": ["api.test", "other.test"]}, "invalid_target"),
        ({"resource": "https://api.test"}, "invalid_target"),
        ({"scope": "read:codebase write:codebase"}, "invalid_scope"),
        ({"scope": "read:*"}, "invalid_scope"),
        ({"scope": "openid"}, "invalid_scope"),
        ({"client_id": "ignored", "scope": ""}, "OK"),
    ]:
        assert service.outcome(token, **change) == error, change
    assert service.client.post("/token", json=exchange_form(token)).status_code == 400
    assert service.client.get("/token").status_code == 405


def test_claims_are_matched_exactly_and_the_config_is_reloaded(service, oidc):
    match = 'claims = { protected = true, "kubernetes.io" = { namespace = "prod" } }'
    service.reconfigure(oidc.table() + workload(match, audiences='"a.test", "b.test"'))
    good = {"protected": True, "kubernetes.io": {"namespace": "prod", "pod": {"name": "x"}}}
    assert service.outcome(oidc.token("anyone", **good), audience="b.test") == "OK"
    assert service.outcome(oidc.token("anyone", **good)) == "invalid_target"
    for change in [
        {"protected": "true"},
        {"protected": None},
        {"kubernetes.io": {"namespace": "prod2"}},
        {"kubernetes.io": "prod"},
    ]:
        assert service.outcome(oidc.token(**good | change), audience="b.test") == "invalid_request"
    service.org.write("tokens.toml", "[[workload")
    wait_for(lambda: service.server.log("cannot reload"))
    assert service.outcome(oidc.token(**good), audience="b.test") == "OK"


def test_one_issuers_subject_is_not_anothers(start, oidc):
    with Oidc("ES256") as other:
        service = start(oidc.table() + other.table("ci") + workload())
        assert service.outcome(other.token()) == "invalid_request"


def test_it_does_not_start_on_an_unsafe_or_mistaken_config(serve, org, oidc):
    table = oidc.table()
    for config, cause in [
        (table + workload(""), "would match every token"),
        (table + workload(f'claims = {{ iss = "{oidc.url}" }}'), "would match every token"),
        (table + workload("claims = { a = {} }"), "empty table"),
        (table + workload('subject = "repo:acme/*"'), "cannot hold a *"),
        (table + workload('subjects = "x"'), "line 7: unknown field `subjects`"),
        (table + workload(audiences=""), "audiences must name"),
        (table + workload(lifetime=3601), "from 1 to 3600"),
        (workload(), "no [[issuer]]"),
        (table + oidc.table("again"), "the url of another"),
        (table.replace("127.0.0.1", "issuer.test"), "over https"),
        (table + 'jwks_file = "absent.json"', "absent.json"),
        ('signing_keys = ["public"]\n' + table, "has no key"),
    ]:
        server = serve(org, "--token-config", org.write("tokens.toml", config))
        assert server.port is None, config
        assert server.process.wait() == 1 and cause in server.log("cannot serve")[0]["error"]


def test_a_key_that_no_longer_opens_does_not_stop_the_start(start, oidc):
    service = start('signing_keys = ["command:false", "keys"]\n' + oidc.table() + workload())
    assert service.exchange(oidc.token()).status_code == 200


def test_nothing_is_issued_that_the_domains_documents_forbid(service, oidc, org):
    def becomes(outcome):
        wait_for(lambda: service.outcome(oidc.token()) == outcome)

    org.run("agent", "add", "reader", "--capabilities", "read:codebase")
    service.reconfigure(oidc.table() + workload(agent="reader"))
    becomes("invalid_scope")
    service.reconfigure(oidc.table() + workload(agent="ghost"))
    assert service.outcome(oidc.token()) == "invalid_request"
    service.reconfigure(oidc.table() + workload(agent=org.scout))
    for command, outcome in [
        (["agent", "suspend", "scout"], "invalid_request"),
        (["agent", "resume", "scout"], "OK"),
        (["revoke", "--agent", "scout"], "invalid_request"),
    ]:
        org.run(*command)
        becomes(outcome)


def test_a_revoked_key_never_signs_and_leaves_the_jwks(start, oidc, org):
    service = start(f'signing_keys = ["keys/{org.key.name}"]\n' + oidc.table() + workload())
    listed = org.discovery.read_bytes()
    org.run("rotate")
    with_both = org.discovery.read_bytes()
    org.run("revoke", "--key", org.kid, "--reason", "key_compromise")
    wait_for(lambda: org.kid not in service.kids())
    assert service.exchange(oidc.token()).status_code == 503
    # Listing it again does not bring it back.
    org.discovery.write_bytes(with_both)
    wait_for(lambda: service.client.get(DISCOVERY).content == with_both)
    assert org.kid not in service.kids()
    assert service.exchange(oidc.token()).status_code == 503
    # With no other key left, a new one signs at once.
    service.reconfigure(oidc.table() + workload())
    wait_for(lambda: service.outcome(oidc.token()) == "OK")
    assert kid_of(service.credential(oidc.token())).encode() not in listed


@pytest.mark.parametrize("source", ["keys", "current.pem"])
def test_a_rotation_fails_no_request_and_pyjwt_follows_it(start, oidc, org, source, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    org.write("current.pem", org.key.read_bytes())
    config = f'signing_keys = ["{source}"]\nnew_key_delay = 1\n' + oidc.table() + workload()
    service, token = start(config), oidc.token()

    def signing_kid():
        published = service.kids()
        credential = service.credential(token)
        key = jwt.PyJWKClient(service.url + JWKS).get_signing_key_from_jwt(credential)
        required = {"require": ["iss", "aud", "exp"]}
        claims = jwt.decode(
            credential, key, ["ES256"], required, audience="api.test", issuer="a.test"
        )
        assert claims["sub"] == org.scout and kid_of(credential) in published
        return kid_of(credential)

    assert signing_kid() == org.kid
    org.run("rotate")
    new = org.document()["public_keys"][-1]["kid"]
    org.write("next.pem", (org.path / f"keys/{new}.private.pem").read_bytes())
    (org.path / "next.pem").replace(org.path / "current.pem")
    wait_for(lambda: signing_kid() == new)
    org.run("revoke", "--key", org.kid, "--reason", "superseded")
    wait_for(lambda: signing_kid() == new and org.kid not in service.kids())


def test_a_new_key_waits_for_its_delay_even_after_a_restart(start, oidc, org):
    org.run("rotate")
    service = start("new_key_delay = 3600\n" + oidc.table() + workload())
    assert kid_of(service.credential(oidc.token())) == org.kid


def test_an_issuers_new_key_is_fetched_and_unknown_ones_cause_few_fetches(service, oidc):
    assert service.outcome(oidc.token()) == "OK"
    oidc.rotate("ES256")
    unknown = [{"kid": secrets.token_hex()} for _ in range(15)]
    tokens = [oidc.token(), *(jwt.encode(oidc.claims(), oidc.key, "ES256", h) for h in unknown)]
    with ThreadPoolExecutor(len(tokens)) as pool:
        assert list(pool.map(service.outcome, tokens)) == ["OK"] + ["invalid_request"] * 15
    assert sum(request.path == KEYS for request in oidc.requests) <= 3
    oidc.hook = lambda *_: Answer({}, 500)
    assert service.outcome(oidc.token()) == "OK"


def test_a_faulty_issuer_is_not_a_wrong_token(start, oidc):
    def instead(path, answer):
        return lambda request, proceed: answer if request.path == path else proceed()

    with Oidc("ES256") as elsewhere:
        for hook, cause in [
            (instead(KEYS, Answer({}, 500)), "status 500"),
            (instead(KEYS, Answer({}, 302, {"Location": elsewhere.url + KEYS})), "status 302"),
            (instead(KEYS, Answer({"keys": oidc.keys, "x": "x" * (1 << 20)})), "over 1 MiB"),
            (instead(KEYS, Answer(b"<html>")), "not JSON"),
            (instead(CONFIGURATION, Answer({"issuer": elsewhere.url})), "another issuer"),
            (
                instead(CONFIGURATION, Answer({"issuer": oidc.url, "jwks_uri": elsewhere.url})),
                "no jwks_uri that is https",
            ),
        ]:
            oidc.hook, service = hook, start(oidc.table() + workload())
            response = service.exchange(oidc.token())
            assert response.status_code == 503
            assert response.json()["error"] == "temporarily_unavailable"
            assert cause in wait_for(partial(service.server.log, "refused"))[0]["cause"]
        assert elsewhere.requests == []


def test_an_issuer_in_a_cluster_has_its_own_ca_and_wants_a_token(start, org, authority):
    tls = authority.issue("localhost")
    with Oidc(tls=tls) as oidc, Oidc("ES256", tls) as mirror:
        service = start(oidc.table() + workload())
        assert service.outcome(oidc.token()) == "temporarily_unavailable"
        org.write("own-token", "secret\n")
        table = oidc.table() + f'ca_file = "{authority.certificate}"\ntoken_file = "own-token"\n'
        mirror.keys = oidc.keys
        oidc.hook = lambda *_: Answer({"issuer": oidc.url, "jwks_uri": mirror.url + KEYS})
        service.reconfigure(table + workload())
        assert service.outcome(oidc.token()) == "OK"
        assert oidc.requests[-1].headers["authorization"] == "Bearer secret"
        assert "authorization" not in mirror.requests[-1].headers
        service.reconfigure(table + f'jwks_url = "{mirror.url}{KEYS}"\n' + workload())
        assert service.outcome(oidc.token()) == "OK"
        assert mirror.requests[-1].headers["authorization"] == "Bearer secret"


def test_a_local_jwks_serves_every_kind_of_key_and_nothing_is_fetched(start, oidc, org):
    org.write("jwks.json", {"keys": []})
    service = start(oidc.table() + 'jwks_file = "jwks.json"\n' + workload())
    for algorithm in GENERATORS:
        oidc.rotate(algorithm)
        key = {name: value for name, value in oidc.keys[-1].items() if name != "alg"}
        org.write("jwks.json", {"keys": [{"kty": "oct", "k": "AA", "kid": "shared"}, key]})
        assert service.outcome(oidc.token()) == "OK", algorithm
        shared = jwt.encode(oidc.claims(), json.dumps(key)[1:], "HS256", {"kid": oidc.kid})
        assert service.outcome(shared) == "invalid_request"
        org.write("jwks.json", {"keys": [key | {"use": "enc"}]})
        assert service.outcome(oidc.token()) == "invalid_request"
    assert oidc.requests == []


def test_dev_issues_and_verifies_with_nothing_set_up(serve, folder):
    home = folder.path / ".agentpin-dev"

    def run():
        server = serve(folder, "--dev")
        client = httpx.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False)
        answer = client.post("/token", data=exchange_form((home / "token").read_text())).json()
        headers = {"Authorization": f"AgentPin {answer['access_token']}"}
        assert client.get("/verify").status_code == 401
        return server, partial(client.get, "/verify", headers=headers)

    server, ask = run()
    assert ask().headers["x-agentpin-agent"] == "urn:agentpin:dev.localhost:demo"
    server.stop()
    _, ask = run()
    assert ask().status_code == 200
    folder.run("revoke", "--dir", home, "--agent", "demo")
    wait_for(lambda: ask().status_code == 401)


def test_dev_keeps_away_from_a_real_identity(serve, org):
    for _ in range(2):
        server = serve(org, "--dev", ".")
        assert server.process.wait() == 1
        assert re.search("not empty|another domain", server.log("cannot serve")[0]["error"])
        org.write("tokens.toml", "")
    assert not (org.path / "token").exists()
