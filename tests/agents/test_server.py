import http.client
import json
import socket
import ssl
import urllib.parse
from types import SimpleNamespace

from identities import DISCOVERY, REVOCATIONS, Org, wait_for


def ask(server, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    response = connection.getresponse()
    response.body = response.read()
    return response


def scrape(server):
    port = urllib.parse.urlsplit(server.log("serving metrics")[0]["url"]).port
    return ask(SimpleNamespace(port=port), "/metrics").body


def test_documents_are_served_with_their_headers(org, serve):
    server = serve(org, *org.files, "--metrics-port", 0)
    assert "loopback only" in server.log("listening")[0]["message"]
    for path, file, seconds in [
        (DISCOVERY, org.discovery, 3600),
        (REVOCATIONS, org.revocations, 300),
    ]:
        response = ask(server, path)
        assert response.body == file.read_bytes()
        expected = {
            "content-type": "application/json",
            "cache-control": f"public, max-age={seconds}",
            "access-control-allow-origin": "*",
            "x-content-type-options": "nosniff",
            "x-frame-options": "DENY",
            "content-security-policy": "default-src 'none'",
            "strict-transport-security": None,
        }
        assert {name: response.headers[name] for name in expected} == expected
        tag = response.headers["etag"]
        assert [
            ask(server, path, If_None_Match=tags).status for tags in (f'"x", W/{tag}', '"x"')
        ] == [304, 200]
        assert [ask(server, path, method).status for method in ("HEAD", "OPTIONS", "POST")] == [
            200,
            204,
            405,
        ]
    assert ask(server, "/health").body == b'{"status":"ok"}'
    assert ask(server, f"/../keys/{org.key.name}").status == 404
    assert [ask(server, path).status for path in ("/metrics", "/token")] == [404, 404]
    metrics = scrape(server).decode().splitlines()
    assert 'agentpin_requests_total{route="discovery",status="304"} 1' in metrics
    assert {"method": "POST", "path": DISCOVERY, "status": 405}.items() <= server.log("request")[
        5
    ].items()


def test_options_change_the_headers_and_no_list_is_a_404(org, serve):
    server = serve(org, "--discovery", org.discovery, "--hsts", "--discovery-max-age", 0)
    headers = ask(server, DISCOVERY).headers
    assert (headers["cache-control"], headers["strict-transport-security"]) == (
        "no-cache",
        "max-age=31536000",
    )
    assert ask(server, REVOCATIONS).status == 404


def test_it_does_not_start_on_invalid_files(org, serve):
    other, broken = (
        Org(org.path.parent, "b.test"),
        org.write("broken.json", org.document() | {"agents": 1}),
    )
    for flags, cause in [
        (["--discovery", broken], "agents: not an array"),
        (["--revocation", other.revocations], "entity: b.test, not a.test"),
        (["--tls-cert", org.key, "--tls-key", org.key], "no PEM certificate"),
    ]:
        server = serve(org, *flags)
        assert server.process.wait() == 1 and cause in server.log("cannot serve")[0]["error"]


def test_a_broken_file_is_not_served_and_does_not_hold_back_a_revocation(org, serve):
    good = org.discovery.read_bytes()
    copy = org.write("copy.json", good)
    server = serve(org, "--discovery", copy, "--revocation", org.revocations, "--metrics-port", 0)
    copy.write_bytes(good[:100])
    wait_for(lambda: server.log("cannot reload"))
    assert b"agentpin_files_refused 1" in scrape(server)
    org.run("revoke", "--jti", "lost")
    wait_for(lambda: b"lost" in ask(server, REVOCATIONS).body)
    assert ask(server, DISCOVERY).body == good

    copy.write_text(json.dumps(org.document() | {"revocation_endpoint": "https://a.test/list"}))
    wait_for(lambda: b"lost" in ask(server, "/list").body)
    wait_for(lambda: b"agentpin_files_refused 0" in scrape(server))


def test_a_renewed_certificate_is_served_once_its_key_is_there_too(org, serve, authority):
    chain, key = (org.write(file.name, file.read_bytes()) for file in authority.issue("a.test"))
    server = serve(org, "--tls-cert", chain, "--tls-key", key)

    def served():
        return ssl.get_server_certificate(("127.0.0.1", server.port))

    old = chain.read_text()
    new_chain, new_key = authority.issue("a.test")
    chain.write_bytes(new_chain.read_bytes())
    wait_for(lambda: server.log("cannot renew"))
    assert served() == old
    key.write_bytes(new_key.read_bytes())
    wait_for(lambda: served() == new_chain.read_text())


def test_a_silent_client_is_dropped(org, serve):
    with socket.create_connection(("127.0.0.1", serve(org).port), timeout=60) as client:
        assert client.recv(1) == b""


def test_a_request_under_way_is_answered_before_the_server_stops(org, serve):
    server = serve(org)
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as client:
        client.sendall(b"GET /health HTTP/1.1\r\n")
        ask(server, "/health")
        server.process.terminate()
        wait_for(lambda: server.log("stopping"))
        client.sendall(b"Host: a.test\r\n\r\n")
        assert client.recv(4096).startswith(b"HTTP/1.1 200")
    assert server.process.wait() == 0
