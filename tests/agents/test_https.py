"""Fetching, from a misbehaving server and a proxy that the test runs on loopback."""

import json
import select
import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from identities import DISCOVERY, REVOCATIONS, Org

JSON = {"Content-Type": "application/json"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.path)
        status, headers, body = self.server.pages.get(self.path, (404, {}, b""))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body) if body is not None else self.rfile.read(1)

    def do_CONNECT(self):
        """As a proxy, leads every host to the test's own server."""
        self.server.seen.append(self.path)
        self.send_response(200)
        self.end_headers()
        with socket.create_connection(self.server.target) as upstream, suppress(OSError):
            ends = {self.connection: upstream, upstream: self.connection}
            while data := (ready := select.select(list(ends), [], [])[0][0]).recv(65536):
                ends[ready].sendall(data)

    def log_message(self, *args):
        pass


@pytest.fixture
def listen():
    servers = []

    def start(certificate=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.seen, server.pages = [], {}
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()


def host(org, authority, listen):
    site = listen(authority.issue(org.domain))
    site.pages = {
        DISCOVERY: (200, JSON, org.discovery.read_bytes()),
        REVOCATIONS: (200, JSON, org.revocations.read_bytes()),
    }
    site.route = authority.route(org.domain, site.server_port)
    return site


@pytest.mark.parametrize("path", [DISCOVERY, REVOCATIONS])
@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ((302, {"Location": "/moved"}, b""), "redirects are refused"),
        ((503, JSON, b"secret"), "status 503"),
        ((200, {"Content-Type": "text/html"}, b"secret"), "Content-Type"),
        ((200, JSON, b" " * 2_000_000), "over the limit"),
        ((200, JSON | {"Content-Length": str(10**12)}, None), "over the limit"),
        ((200, JSON, None), "no answer within 2s"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_answer_fails_closed(folder, org, authority, listen, path, page, cause):
    site = host(org, authority, listen)
    site.pages[path] = page
    patience = ["--timeout", 2] if "no answer" in cause else []
    result = folder.result(org.issue(), *site.route, *patience, "--allow-missing-revocations")
    assert result["error_code"] == "DISCOVERY_FETCH_FAILED" and cause in result["error_message"]
    assert "secret" not in result["error_message"] and "/moved" not in site.seen


def test_the_certificate_must_be_trusted_and_for_the_domain(folder, org, authority, listen):
    site, impostor = host(org, authority, listen), listen(authority.issue("b.test"))
    for flags in (site.route[2:], authority.route("a.test", impostor.server_port)):
        assert "certificate" in folder.result(org.issue(), *flags)["error_message"]
    assert site.seen == impostor.seen == []


def test_a_404_for_the_list_passes_only_if_none_is_declared_or_was_ever_seen(
    folder, org, authority, listen
):
    site, token = host(org, authority, listen), org.issue()
    remembering = [*site.route, "--pin-store", "pins.json"]
    assert folder.verdict(token, *remembering) == "OK"
    del site.pages[REVOCATIONS]
    assert folder.verdict(token, *site.route) == "DISCOVERY_FETCH_FAILED"
    site.pages[DISCOVERY] = (
        200,
        JSON,
        json.dumps(org.document() | {"revocation_endpoint": None}).encode(),
    )
    assert "revocation was not checked" in folder.result(token, *site.route)["warnings"][0]
    assert folder.verdict(token, *remembering) == "DISCOVERY_FETCH_FAILED"


def test_the_short_form_and_another_entity_are_refused_from_the_network(
    folder, org, authority, listen
):
    site, document = host(org, authority, listen), org.document()
    short = {"issuer": "a.test", "keys": document["public_keys"], "agents": document["agents"]}
    for served, verdict in [
        (short, "DISCOVERY_INVALID"),
        (Org(folder.path, "b.test").document(), "DOMAIN_MISMATCH"),
    ]:
        site.pages[DISCOVERY] = (200, JSON, json.dumps(served).encode())
        assert folder.verdict(org.issue(), *site.route) == verdict
        folder.run("check", "a.test", *site.route, code=1)
    assert set(site.seen) == {DISCOVERY}


def test_an_issuer_that_is_not_allowed_is_not_fetched(folder, org, authority, listen):
    site = host(org, authority, listen)
    assert (
        folder.verdict(org.issue(), *site.route, "--allow-issuer", "b.test") == "ISSUER_NOT_ALLOWED"
    )
    assert site.seen == []


def test_a_name_that_resolves_to_loopback_is_dialled_only_if_allowed(folder, authority, listen):
    org = Org(folder.path, "localhost")
    site = host(org, authority, listen)
    # Only the port is changed, so the address is still the token's choice.
    flags = ["--ca-cert", authority.certificate, "--connect-to", f":::{site.server_port}"]
    assert "--allow-private-addresses" in folder.result(org.issue(), *flags)["error_message"]
    assert site.seen == []
    assert folder.verdict(org.issue(), *flags, "--allow-private-addresses") == "OK"


def test_a_proxy_is_used_and_is_no_way_round_the_address_check(folder, authority, listen):
    org, proxy = Org(folder.path, "localhost"), listen()
    proxy.target = host(org, authority, listen).server_address
    flags, env = (
        ["--ca-cert", authority.certificate],
        {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.server_port}"},
    )
    assert "not public" in folder.result(org.issue(), *flags, env=env)["error_message"]
    assert proxy.seen == []
    assert folder.verdict(org.issue(), *flags, "--allow-private-addresses", env=env) == "OK"
    assert proxy.seen == ["localhost:443"] * 2
