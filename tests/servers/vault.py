"""A real HashiCorp Vault in dev mode, on loopback, with its transit engine mounted."""

import json
import os
import ssl
from contextlib import contextmanager
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from servers.process import free_port, serving

ROOT_TOKEN = "root-5eCrEt"


class Vault:
    def __init__(self, folder, tls):
        self.port = free_port()
        self.address = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.ca_cert = folder / "vault-ca.pem" if tls else None
        # What a program needs to reach it.
        self.environment = {"VAULT_ADDR": self.address, "VAULT_TOKEN": ROOT_TOKEN}
        if tls:
            self.environment["VAULT_CACERT"] = str(self.ca_cert)

    def call(self, path, body=None, method=None):
        """Vault's answer to its root, for a `path` under /v1/."""
        context = ssl.create_default_context(cafile=self.ca_cert) if self.ca_cert else None
        opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))
        data = None if body is None else json.dumps(body).encode()
        headers = {"X-Vault-Token": ROOT_TOKEN}
        request = Request(f"{self.address}/v1/{path}", data, headers, method=method)
        with opener.open(request, timeout=30) as response:
            return json.loads(response.read() or "null")

    def generate(self, name, kind="ecdsa-p256", **options):
        """Makes a key, `ecdsa-p256` or `ed25519`, and returns what `--private-key` takes for it."""
        self.call(f"transit/keys/{name}", {"type": kind, **options})
        return f"vault:transit/{name}@1"

    def rotate(self, name):
        """Makes the key's next version, and returns what `--private-key` takes for that."""
        version = self.call(f"transit/keys/{name}/rotate", {})["data"]["latest_version"]
        return f"vault:transit/{name}@{version}"

    def token_for(self, name):
        """A token that may only read the key `name` and sign with it."""
        policy = f'path "transit/keys/{name}" {{ capabilities = ["read"] }}\n'
        policy += f'path "transit/sign/{name}" {{ capabilities = ["update"] }}\n'
        self.call(f"sys/policies/acl/sign-{name}", {"policy": policy})
        request = {"policies": [f"sign-{name}"], "no_default_policy": True}
        return self.call("auth/token/create", request)["auth"]["client_token"]


@contextmanager
def vault(folder, tls=False):
    home = folder / "vault-home"
    home.mkdir()
    server = Vault(home, tls)
    command = [os.environ["VAULT_PROGRAM"], "server", "-dev", "-dev-no-store-token"]
    command += [f"-dev-listen-address=127.0.0.1:{server.port}", f"-dev-root-token-id={ROOT_TOKEN}"]
    if tls:
        command += ["-dev-tls", f"-dev-tls-cert-dir={home}"]
    # Dev mode mounts this last.
    with serving(
        command,
        folder / "vault.log",
        lambda: server.call("sys/mounts/secret"),
        env={"HOME": str(home), "PATH": os.defpath},
    ):
        server.call("sys/mounts/transit", {"type": "transit"})
        yield server
