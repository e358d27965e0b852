"""Clients and issuers that hold connections open, while others ask."""

import resource
import socket
from contextlib import ExitStack

import pytest

from faults.services import AUDIENCE, MB, PATIENCE, Service, guard, serve_with_tls
from identities import DISCOVERY, Org, wait_for

GUARDS = ["forward_auth", "axum"]


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def connect(port, sent=b""):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE))
            client.sendall(sent)
            client.setblocking(False)
            return client

        yield connect


@pytest.fixture(params=["documents", *GUARDS])
def service(request, folder, org, authority, serve):
    if request.param == "documents":
        # So that an answer which is not read cannot vanish into the sockets' buffers.
        org.write(org.discovery, org.document() | {"padding": "x" * (MB // 2)})
        server = serve(org)
        yield Service(server.process, server.port, DISCOVERY)
        return
    ports = {org.domain: serve_with_tls(serve, org, authority).port}
    with guard(request.param, folder, authority, [org.domain], ports) as service:
        yield service


def is_waiting(client):
    """Whether the connection is open, and nothing has come over it."""
    try:
        client.recv(1, socket.MSG_PEEK)
    except BlockingIOError:
        return True
    except ConnectionError:
        pass
    return False


def test_others_are_answered_in_bounded_memory(service, org, connect):
    token = org.issue("--audience", AUDIENCE)
    assert service.ask(token).status == 200
    at_rest = service.peak_memory()
    start = f"GET {service.path} HTTP/1.1\r\nHost: {AUDIENCE}\r\n".encode()
    # One kind never reads its answers, one never ends its body, and one never ends its head.
    for _ in range(20):
        connect(service.port, (start + b"\r\n") * 100)
        connect(service.port, start + b"Content-Length: 1000000000000\r\n\r\n" + bytes(1000))
    for _ in range(5):
        slow = [connect(service.port, start + b"X: " + b"x" * 8000) for _ in range(100)]
        assert service.ask(token).status == 200
        assert all(is_waiting(client) for client in slow)
    assert service.peak_memory() - at_rest < 64 * MB


def test_a_head_without_end_is_cut_off(service):
    at_rest = service.peak_memory()
    with socket.create_connection(("127.0.0.1", service.port), PATIENCE) as client:
        client.sendall(b"GET /health HTTP/1.1\r\nX: ")
        with pytest.raises(ConnectionError):
            for _ in range(256):
                client.sendall(b"x" * MB)
    assert service.ask(path="/health").status == 200
    assert service.peak_memory() - at_rest < 16 * MB


def test_the_server_outlasts_running_out_of_file_descriptors(org, serve, connect):
    server = serve(org)
    service = Service(server.process, server.port, DISCOVERY)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (64, 64))
    silent = [connect(server.port) for _ in range(100)]
    wait_for(lambda: server.log("cannot accept"))
    org.run("agent", "add", "clerk", "--capabilities", "read:codebase")
    for client in silent:
        client.close()
    assert service.ask().status == 200
    wait_for(lambda: service.ask().body == org.discovery.read_bytes())


@pytest.mark.parametrize("kind", GUARDS)
def test_an_issuer_that_hangs_holds_up_only_its_own_agents(
    folder, org, authority, serve, connect, kind
):
    hung = Org(folder.path, "hung.test")
    good, stuck = (each.issue("--audience", AUDIENCE) for each in (org, hung))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = {org.domain: serve_with_tls(serve, org, authority).port}
        ports[hung.domain] = silent.getsockname()[1]
        with guard(kind, folder, authority, list(ports), ports) as service:
            head = f"GET {service.path} HTTP/1.1\r\nHost: a\r\nAuthorization: AgentPin {stuck}"
            clients = [connect(service.port, f"{head}\r\n\r\n".encode()) for _ in range(100)]
            silent.settimeout(PATIENCE)
            with silent.accept()[0]:
                assert service.ask(good).status == 200
                assert all(is_waiting(client) for client in clients)
            for client in clients:
                client.settimeout(PATIENCE)
                assert client.recv(12) == b"HTTP/1.1 503"
