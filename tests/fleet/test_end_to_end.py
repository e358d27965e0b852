"""Vault holds the key, the token service issues, and each proxy guards a service."""

import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec

from fleet.proxies import PROXIES, proxy
from fleet.rig import bearer, guard, server, service
from identities import ENVIRONMENT, Authority, Folder, pem, wait_for
from pinproof.httpx import AgentAuth
from pinproof.tokens import TokenError, TokenSource
from servers.oidc import Oidc
from servers.vault import vault

AGENTS = ["scout", "rogue"]


def configuration(oidc, keys):
    # With no delay, it is the guards that must cope with a key that they have not seen.
    text = f"signing_keys = {json.dumps(keys)}\nnew_key_delay = 0\n{oidc.table()}"
    for agent in AGENTS:
        text += f"""
            [[workload]]
            issuer = "cluster"
            subject = "system:serviceaccount:prod:{agent}"
            agent = "{agent}"
            capabilities = ["read:codebase"]
            audiences = ["api.test"]
            lifetime = {6 if agent == "scout" else 300}
        """
    return text


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    site, authority = Folder(tmp_path / "site"), Authority(Folder(tmp_path))
    tls_key = ec.generate_private_key(ec.SECP256R1())
    names = x509.SubjectAlternativeName([x509.DNSName("a.test"), x509.DNSName("localhost")])
    tls = ["--tls-cert", authority.folder.write("tls.crt", authority.sign("a", tls_key, names))]
    tls += ["--tls-key", authority.folder.write("tls.key", pem(tls_key))]
    with ExitStack() as stack:
        safe, oidc = stack.enter_context(vault(tmp_path)), stack.enter_context(Oidc())
        key = safe.generate("issuer")
        access = safe.environment | {"VAULT_TOKEN": safe.token_for("issuer")}
        site.run("init", "--domain", "a.test", "--private-key", key, env=access)
        for agent in AGENTS:
            site.run("agent", "add", agent, "--capabilities", "read:codebase")
        site.write("tokens.toml", configuration(oidc, [key]))
        # Of the servers, only the token service can reach Vault.
        with monkeypatch.context() as patch:
            for name, value in access.items():
                patch.setitem(ENVIRONMENT, name, value)
            flags = ["--token-config=tokens.toml", "--revocation-max-age=1", *tls]
            issuer = stack.enter_context(server(site, *flags))
        backend, urls = stack.enter_context(service()), []
        for kind in PROXIES:
            flags = ["--trusted-proxy=127.0.0.1", "--route=GET /code/**=read:codebase"]
            flags += authority.route("a.test", issuer.port)
            asked = stack.enter_context(guard(tmp_path, *flags))
            urls.append(stack.enter_context(proxy(kind, tmp_path, asked.port, backend.port)))

        def workload(agent):
            """All that it holds is the token that its cluster gave it."""
            token = oidc.token(f"system:serviceaccount:prod:{agent}")
            return TokenSource(
                f"https://localhost:{issuer.port}/token",
                token_file=authority.folder.write(f"{agent}.token", token),
                audience="api.test",
                ssl_context=ssl.create_default_context(cafile=authority.certificate),
            )

        yield SimpleNamespace(
            site=site, vault=safe, oidc=oidc, key=key, access=access, urls=urls, workload=workload
        )


def key_id(request):
    return jwt.get_unverified_header(request.headers["authorization"].split()[1])["kid"]


def call_until(stop, url, source, calls):
    with httpx.Client(auth=AgentAuth(url, source), trust_env=False, timeout=30) as client:
        while not stop.wait(0.02):
            answer = client.get(f"{url}/code/a?page=2")
            assert answer.status_code == 200, f"{url}: {answer.text}"
            assert answer.json()["headers"]["x-agentpin-agent"] == "urn:agentpin:a.test:scout"
            calls.append(key_id(answer.request))


def test_a_workload_calls_through_a_rotation_and_a_revoked_one_is_refused(fleet):
    site, stop, calls = fleet.site, threading.Event(), [[] for _ in fleet.urls]
    sources = [fleet.workload("scout") for _ in fleet.urls]

    def until(condition):
        wait_for(
            lambda: any(caller.done() and caller.result() for caller in callers) or condition()
        )

    def everywhere(token, expected):
        options = {"headers": bearer(token), "trust_env": False}
        return all(httpx.get(f"{u}/code/a", **options).status_code == expected for u in fleet.urls)

    with ThreadPoolExecutor(len(calls)) as pool, ExitStack() as stack:
        stack.callback(stop.set)
        work = zip(fleet.urls, sources, calls, strict=True)
        callers = [pool.submit(call_until, stop, *each) for each in work]
        until(lambda: all(calls))
        old_id, old_token = calls[0][0], fleet.workload("rogue").credential()

        new = fleet.vault.rotate("issuer")
        site.run("rotate", "--endorse-with", fleet.key, "--new-key", new, env=fleet.access)
        site.write("tokens.new", configuration(fleet.oidc, [new])).replace(
            site.path / "tokens.toml"
        )
        until(lambda: all(each[-1] != old_id for each in calls))
        assert everywhere(old_token, 200)

        signing = ["--private-key", new]
        site.run("revoke", "--key", old_id, "--reason=superseded", *signing, env=fleet.access)
        until(lambda: everywhere(old_token, 401))

        token = fleet.workload("rogue").credential()
        assert everywhere(token, 200)
        site.run("revoke", "--agent", "rogue", *signing, env=fleet.access)
        until(lambda: everywhere(token, 401))
        with pytest.raises(TokenError):
            fleet.workload("rogue").credential()

        counts = [len(each) for each in calls]
        until(lambda: all(len(each) > n + 1 for each, n in zip(calls, counts, strict=True)))
    for caller in callers:
        caller.result()
    assert not list(site.path.glob("keys/*.private.pem"))
