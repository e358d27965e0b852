"""Real proxies on loopback, with the configurations of docs/proxies.md."""

import os
import re
from contextlib import contextmanager
from http.client import HTTPConnection

from identities import Folder
from servers.process import free_port, serving
from support import ROOT

PAGE = (ROOT / "docs/proxies.md").read_text("utf-8")


def nginx(home, port, block):
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {home.path};" for kind in kinds)
    # Only root looks the default group up, and Debian has none of that name.
    user = "user root;" if os.getuid() == 0 else ""
    file = home.write(
        "nginx.conf",
        f"{user} daemon off; master_process off; pid {home.path}/pid; events {{}}"
        f"http {{ access_log off; {paths} server {{ listen 127.0.0.1:{port}; {block} }} }}",
    )
    return [os.environ["NGINX_PROGRAM"], "-p", home.path, "-e", "stderr", "-c", file]


def caddy(home, port, block):
    options = "{\nadmin off\nauto_https off\npersist_config off\ndefault_bind 127.0.0.1\n}\n"
    site = block.replace("api.example.net", f"http://127.0.0.1:{port}")
    return [os.environ["CADDY_PROGRAM"], "run", "--config", home.write("Caddyfile", options + site)]


def traefik(home, port, block):
    file = home.write("routes.yaml", block.replace("api.example.net", "127.0.0.1"))
    return [
        os.environ["TRAEFIK_PROGRAM"],
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
        f"--entryPoints.web.address=127.0.0.1:{port}",
        f"--providers.file.filename={file}",
    ]


PROXIES = {"nginx": (nginx, "nginx"), "caddy": (caddy, "caddyfile"), "traefik": (traefik, "yaml")}


@contextmanager
def proxy(kind, folder, guard_port, service_port, changes=None):
    """Yields the proxy's URL. `changes` are replacements in the page's configuration."""
    command, language = PROXIES[kind]
    [block] = re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)
    ports = {":8080": f":{guard_port}", ":3000": f":{service_port}"}
    for old, new in ((changes or {}) | ports).items():
        assert old in block
        block = block.replace(old, new)
    port = free_port()
    home = Folder(folder / f"{kind}-{port}")

    def is_ready():
        # Traefik listens before it has read its routes.
        assert status(port, "/") != 404

    environment = {"HOME": str(home.path), "PATH": os.defpath}
    arguments = command(home, port, block)
    with serving(arguments, home.path / "log", is_ready, env=environment, cwd=home.path):
        yield f"http://127.0.0.1:{port}"


def status(port, target, headers=None):
    """Sends `target` exactly as it is written."""
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET", target, headers=headers or {})
        return connection.getresponse().status
    finally:
        connection.close()
