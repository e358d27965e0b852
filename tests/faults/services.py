"""Our three long-lived services, and clients for them."""

import http.client
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from identities import ENVIRONMENT, Folder, wait_for
from middleware.conftest import server
from support import PROGRAMS

AUDIENCE = "api.test"
PATIENCE = 120
MB = 1 << 20


@dataclass
class Service:
    process: subprocess.Popen
    port: int
    # What `ask` asks for, unless it is told otherwise.
    path: str

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE))

    def ask(self, token=None, path=None, connection=None):
        """The response, with its `body`."""
        if connection is None:
            with self.connect() as connection:
                return self.ask(token, path, connection)
        headers = {"Authorization": f"AgentPin {token}"} if token else {}
        connection.request("GET", path or self.path, headers=headers)
        response = connection.getresponse()
        response.body = response.read()
        return response

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) << 10


@contextmanager
def forward_auth(folder, issuers, *sources):
    flags = ["--forward-auth", "--audience", AUDIENCE, "--allow-issuer", ",".join(issuers)]
    with server(Folder(folder.path / "guard"), *flags, *sources) as started:
        yield Service(started.process, started.port, "/verify")


@contextmanager
def axum(issuers, authority, *routes):
    command = [PROGRAMS / "examples/service", ",".join(issuers), AUDIENCE, authority.certificate]
    options = {"stdout": subprocess.PIPE, "text": True, "env": ENVIRONMENT}
    with subprocess.Popen([*command, *routes], **options) as process:
        try:
            yield Service(process, int(process.stdout.readline().rsplit(":", 1)[1]), "/code/a")
        finally:
            process.kill()


def guard(kind, folder, authority, issuers, ports):
    """A guard that finds hosts at `ports` on loopback. The host "" stands for any other."""
    routes = [f"{host}:443:127.0.0.1:{port}" for host, port in ports.items()]
    if kind == "axum":
        return axum(issuers, authority, *routes)
    flags = ["--ca-cert", authority.certificate, *(f"--connect-to={route}" for route in routes)]
    return forward_auth(folder, issuers, *flags)


def serve_with_tls(serve, org, authority, *flags):
    certificate, key = authority.issue(org.domain)
    return serve(org, "--tls-cert", certificate, "--tls-key", key, *flags)


def wait_for_each(responses):
    """Waits until every client has had one more."""
    counts = [(each, len(each)) for each in responses]
    wait_for(lambda: all(len(each) > count for each, count in counts))


@contextmanager
def stream(service, requests):
    """Has a client repeat each of `requests` until the block ends. Gives each one's responses."""
    responses, stop = [[] for _ in requests], threading.Event()

    def repeat(request, responses):
        with service.connect() as connection:
            while not stop.wait(0.002):
                responses.append(service.ask(**request, connection=connection))

    with ThreadPoolExecutor(len(requests)) as pool:
        clients = [pool.submit(repeat, *each) for each in zip(requests, responses, strict=True)]
        try:
            wait_for_each(responses)
            yield responses
        finally:
            stop.set()
            for client in clients:
                client.result()
