"""`agentpin-server` beside nginx, each serving the discovery document to `wrk` on loopback."""

import os
import re
import sys
from collections.abc import Iterator
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from calls import declare_domain
from process import Command, output, program
from ratios import Ratio, interleaved_medians

from servers.process import free_port, serving

PATH = "/.well-known/agent-identity.json"
ROUNDS = 5
LOAD = ["--threads", "1", "--connections", "64", "--duration", "4s"]


def nginx(folder: Path, port: int) -> Command:
    """With a worker for each core, the file kept open, and a buffered log, as we have."""
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        f"""
        {"user root;" if os.getuid() == 0 else ""}
        daemon off; worker_processes auto; pid {folder}/pid;
        events {{}}
        http {{
            {"".join(f"{kind}_temp_path {folder};" for kind in kinds)}
            access_log {folder}/access.log combined buffer=64k flush=100ms;
            open_file_cache max=16;
            keepalive_requests 1000000;
            default_type application/json;
            server {{ listen 127.0.0.1:{port} reuseport; root {folder}/public; }}
        }}"""
    )
    return [os.environ["NGINX_PROGRAM"], "-p", folder, "-e", "stderr", "-c", folder / "nginx.conf"]


def check_serves(port: int, document: bytes) -> None:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", PATH)
    assert connection.getresponse().read() == document


def microseconds(folder: Path, port: int) -> float:
    """Between one answer and the next."""
    report = output([os.environ["WRK"], *LOAD, f"http://127.0.0.1:{port}{PATH}"], folder)
    rate = re.search(r"Requests/sec: +(\S+)", report)
    if not rate or "Socket errors" in report or "Non-2xx" in report:
        sys.exit(f"there were errors on port {port}:\n{report}")
    return 1e6 / float(rate[1])


def requests(folder: Path) -> Iterator[Ratio]:
    declare_domain(folder)
    document, ports = (folder / f"public{PATH}").read_bytes(), [free_port(), free_port()]
    ready = [partial(check_serves, port, document) for port in ports]
    server: Command = [program("agentpin-server"), "--port", str(ports[0])]
    with (
        serving(server, folder / "our.log", ready[0], cwd=folder),
        serving(nginx(folder, ports[1]), folder / "their.log", ready[1]),
    ):
        ours, theirs = interleaved_medians(
            ROUNDS, (partial(microseconds, folder, port) for port in ports)
        )
    yield Ratio("`agentpin-server`, a request", "nginx", "µs", ours, theirs, 0.8)
