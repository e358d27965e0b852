"""Three issuers, and one service that is written four ways."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from fleet import proxies
from identities import ENVIRONMENT, Authority, Folder, Org, Server
from servers.process import free_port, serving
from servers.web import Answer, Web
from support import PROGRAMS, ROOT

HERE = Path(__file__).parent
# As in adapters/tower/examples/service.rs.
PUBLIC = "GET /health"
ROUTES = {
    "GET /code/**": ["read:codebase"],
    "POST /notes": ["read:codebase"],
    "/admin/**": ["admin:users"],
}
ISSUERS = ["a.test", "down.test"]


@contextmanager
def server(folder, *args):
    started = Server(folder, *args)
    try:
        assert started.port, started.log()
        yield started
    finally:
        started.stop()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("world"))
    authority = Authority(folder)
    org, stranger, down = (Org(folder.path, f"{name}.test") for name in ("a", "stranger", "down"))
    for each in (org, stranger):
        each.run("agent", "add", "boss", "--capabilities", "admin:users")
    key_id = org.run("wba", "keygen", "--name", "scout").stdout.strip()
    revoked = org.issue("--audience", "api.test")
    org.run("revoke", "--credential", revoked)
    with ExitStack() as stack:
        # Bound and not listening, so that nothing else can answer there.
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        ports = {down.domain: closed.getsockname()[1]}
        for each, flags in ((org, ["--wba-key", "scout.ed25519.pem"]), (stranger, [])):
            certificate, key = authority.issue(each.domain)
            flags += ["--tls-cert", certificate, "--tls-key", key]
            ports[each.domain] = stack.enter_context(server(each, *flags)).port
        yield SimpleNamespace(
            folder=folder,
            org=org,
            stranger=stranger,
            down=down,
            revoked=revoked,
            key_id=key_id,
            key=org.path / "scout.ed25519.pem",
            ca=authority.certificate,
            connect_to=[f"{name}:443:127.0.0.1:{port}" for name, port in ports.items()],
        )


def listening(port):
    return lambda: socket.create_connection(("127.0.0.1", port)).close()


@contextmanager
def axum(world):
    program = PROGRAMS / "examples/service"
    command = [program, ",".join(ISSUERS), "api.test", world.ca, *world.connect_to]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


@contextmanager
def program(world, command, **rules):
    port = free_port()
    settings = {
        "issuers": ISSUERS,
        "ca": world.ca.read_text(),
        "connect_to": world.connect_to,
        "port": port,
        "rules": {"public": [PUBLIC], "routes": ROUTES, "allow_preflight": True} | rules,
    }
    environment = ENVIRONMENT | {"PYTHONPATH": str(ROOT / "bindings/python")}
    log = world.folder.path / f"{port}.log"
    with serving([*command, json.dumps(settings)], log, listening(port), env=environment):
        yield f"http://127.0.0.1:{port}"


def fastapi(world, **rules):
    return program(world, [sys.executable, HERE / "fastapi_service.py"], **rules)


def express(world, **rules):
    return program(world, [os.environ["NODE"], HERE / "express_service.js"], **rules)


@contextmanager
def forward_auth(world, *flags):
    flags = ["--forward-auth", "--audience", "api.test", "--ca-cert", world.ca, *flags]
    flags += ["--no-pin-store"]
    flags += [f"--connect-to={route}" for route in world.connect_to]
    with server(Folder(world.folder.path / f"guard-{free_port()}"), *flags) as started:
        yield started


@contextmanager
def nginx(world, *flags):
    """With the configuration of the docs, in which only the ports change."""
    block, *_ = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/proxies.md").read_text(), re.S)
    flags = [*flags, "--allow-issuer", ",".join(ISSUERS), "--trusted-proxy", "127.0.0.1"]
    flags += ["--public", PUBLIC, *(f"--route={route}={all[0]}" for route, all in ROUTES.items())]
    flags += ["--allow-preflight"]
    port = free_port()
    home = Folder(world.folder.path / f"nginx-{port}")
    with (
        forward_auth(world, *flags) as guard,
        Web(lambda request: Answer(request.headers.get("x-agentpin-agent", "ok"))) as backend,
    ):
        block = block.replace(":3000;", f":{backend.port};").replace(":8080/", f":{guard.port}/")
        command = proxies.nginx(home, port, block)
        with serving(command, home.path / "log", listening(port)):
            yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module", params=["axum", "fastapi", "express", "nginx"])
def service(request, world):
    started = globals()[request.param](world)
    with started as url, httpx.Client(base_url=url, trust_env=False) as client:
        client.kind = request.param
        yield client


@pytest.fixture
def start(world):
    """Starts a service of one kind, with rules of the test's own."""
    with ExitStack() as stack:

        def start(kind, *flags, **rules):
            url = stack.enter_context(globals()[kind](world, *flags, **rules))
            url = url if isinstance(url, str) else f"http://127.0.0.1:{url.port}"
            return stack.enter_context(httpx.Client(base_url=url, trust_env=False))

        yield start
