"""A reader's folder, shell and interpreter, in which every host is a server on loopback."""

import json
import os
import re
import select
import shutil
import signal
import socket
import ssl
import subprocess
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from http.client import HTTPConnection

from identities import ENVIRONMENT, Authority, Folder, wait_for
from servers.process import free_port
from servers.qdrant_front import Front
from support import PROGRAMS, ROOT

# All that is changed in an example before it runs. A name in braces is an attribute of the desk.
CHANGES = {
    r"--bind 0\.0\.0\.0": "--bind 127.0.0.1",
    r"--port (443|8443|8080)\b": r"--port {ports[\1]}",
    r"(--connect-to \S+:127\.0\.0\.1):8443": r"\1:{ports[8443]}",
    r"(--listen |http://)127\.0\.0\.1:8080": r"\g<1>127.0.0.1:{ports[8080]}",
    r"qdrant://localhost:6334": "qdrant://127.0.0.1:{qdrant.port}",
    r"qdrant\+https://db\.example\.com": "qdrant+https://localhost:{qdrant_tls.port}",
    # Whatever can fetch a domain's documents is told where every domain is.
    r"agentpin (verify|check|(card|wba) verify|pins repin)(?!.*--connect-to)": r"\g<0> {flags}",
    r"agentgate (verify-intent|schema verify).*--(domain|agent) \S+": r"\g<0> {flags}",
    r"--trust [\w.]+|--forward-auth|agentgate (mcp|serve) (?=--listen)": r"\g<0> {flags} ",
    r'from_domain\("example\.com"': r"\g<0>, connect_to={routes}",
    r'fromDomain\("example\.com", \{+': r"\g<0> connectTo: {routes},",
    r"/usr/lib/softhsm/libsofthsm2\.so": os.environ["SOFTHSM_MODULE"],
    # The guides are set in 2026, and a key's id has the year that it was made in.
    r"example\.com-2026-": "example.com-{year}-",
    r"--expires 2027-": "--expires {next_year}-",
}
# An example that still has one of these is refused.
PUBLIC = re.compile(
    r"\w://(?!(127\.0\.0\.1|localhost):\{)\S*|--bind (?!127\.0\.0\.1)|--port \d|--check-dns"
)
# These are written into a card or compared with a request's URL, and never dialled.
ONLY_NAMED = ["--url https://example.com/a2a", 'AgentAuth("https://api.example.net"']
PATIENCE = 60


def template(text):
    """The example with its changes, which a desk then fills in."""
    text = text.replace("{", "{{").replace("}", "}}")
    for pattern, change in CHANGES.items():
        text = re.sub(pattern, change, text, flags=re.S)
    if found := PUBLIC.search(re.sub("|".join(map(re.escape, ONLY_NAMED)), "", text)):
        raise PermissionError(f"{found[0]} is not mapped to loopback in CHANGES")
    return text


class Desk(ExitStack):
    def __init__(self, path, request):
        super().__init__()
        self.fixture = request.getfixturevalue
        self._move_to(path)

    def _move_to(self, path):
        self.path = path
        self.aside = Folder(self.fixture("tmp_path_factory").mktemp("aside"))
        self.authority = Authority(self.aside)
        self.year = datetime.now(UTC).year
        self.next_year = self.year + 1
        self.ports = {port: free_port() for port in (443, 8443, 8080)}
        # Every domain is at the page's own port 443, unless a scene puts a route before this one.
        self.routes = [f"::127.0.0.1:{self.ports[443]}"]
        # The globals of the Python examples, and the lines around the next JavaScript one.
        self.names, self.js = {}, ("", "")
        self.output, self._count, self._fronts = "", 0, {}

    def __enter__(self):
        # A client that CHANGES knows nothing of meets a proxy that is bound and never listens.
        closed = self.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        settings = {"SSL_CERT_FILE": str(self.authority.certificate)}
        for name, value in {"http": proxy, "https": proxy, "no": "127.0.0.1,localhost"}.items():
            settings |= {f"{name}_proxy": value, f"{name.upper()}_PROXY": value}
        self.patch = self.fixture("monkeypatch")
        self.patch.chdir(self.path)
        for setting in settings.items():
            self.patch.setenv(*setting)
        path = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
        self._shell = self.enter_context(
            subprocess.Popen(
                ["bash", "-u", "-o", "pipefail"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=ENVIRONMENT | settings | {"PATH": path},
                text=True,
                start_new_session=True,
            )
        )
        self.callback(self._end_shell)
        return self

    def start_afresh(self):
        """An empty folder, a new shell, no servers and no pins, for a part that stands alone."""
        self.close()
        shutil.rmtree(f"{os.environ['XDG_STATE_HOME']}/pinproof/agents", ignore_errors=True)
        self._move_to(self.fixture("tmp_path_factory").mktemp("afresh"))
        self.__enter__()

    def _end_shell(self):
        """Its process group holds the servers that the page left running."""
        with suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)

    @property
    def flags(self):
        return " ".join(f"--connect-to {route}" for route in self.routes)

    def _front(self, is_tls):
        if is_tls not in self._fronts:
            certificate, key = self.authority.issue("localhost")
            tls = (key.read_bytes(), certificate.read_bytes()) if is_tls else None
            folder = Folder(self.aside.path / f"qdrant-{is_tls}").path
            self._fronts[is_tls] = self.enter_context(Front(folder, tls=tls))
        return self._fronts[is_tls]

    qdrant = property(lambda self: self._front(is_tls=False))
    qdrant_tls = property(lambda self: self._front(is_tls=True))

    def run(self, example):
        getattr(self, {"js": "node"}.get(example.language, example.language))(example.text)

    def _changed(self, text):
        return template(text).format_map(Attributes(self))

    def sh(self, command, code=0):
        """Runs it in the page's one shell, and waits for a server that it starts with `&`."""
        command = self._changed(command)
        self._count += 1
        script = self.aside.write(f"{self._count}.sh", command + "\n")
        log = script.with_suffix(".log")
        print(
            f"source '{script}' </dev/null &>'{log}'; echo $?", file=self._shell.stdin, flush=True
        )
        has_ended = select.select([self._shell.stdout], [], [], PATIENCE)[0]
        status = self._shell.stdout.readline().strip() if has_ended else "no end"
        self.output = log.read_text("utf-8")
        assert status == str(code), f"{command}\n{self.output}"
        if command.endswith("&"):
            # The gate says other things first, and the approvals page prints only its address.
            ready = re.compile(
                r"listening on (loopback|http://127)|^http://127|(^error|ERROR)", re.M
            )
            first = wait_for(lambda: ready.search(log.read_text("utf-8")))
            assert not first[2], f"{command}\n{log.read_text('utf-8')}"
        return self.output

    def json(self, command, code=0):
        return json.loads(self.sh(f"{command} 2>/dev/null", code))

    def python(self, code):
        exec(compile(self._changed(code), "<example>", "exec"), self.names)

    def node(self, code):
        (before, after), self.js = self.js, ("", "")
        with suppress(FileExistsError):
            (self.path / "node_modules").symlink_to(ROOT / "node_modules")
        lines = ['import assert from "node:assert/strict";', before, self._changed(code), after]
        (self.path / "example.mjs").write_text("\n".join(lines), "utf-8")
        self.sh(f"'{os.environ['NODE']}' example.mjs")

    def wait_until_served(self):
        """The server takes up to a second to notice an edit, and a reader takes longer."""
        context = ssl.create_default_context(cafile=self.authority.certificate)

        def is_served(file):
            connection = HTTPConnection("example.com")
            plain = socket.create_connection(("127.0.0.1", self.ports[443]))
            with context.wrap_socket(plain, server_hostname="example.com") as connection.sock:
                connection.request("GET", f"/.well-known/{file.name}")
                return connection.getresponse().read() == file.read_bytes()

        wait_for(lambda: all(map(is_served, (self.path / "public/.well-known").iterdir())))


class Attributes:
    def __init__(self, of):
        self.of = of

    def __getitem__(self, name):
        return getattr(self.of, name)
