"""Runs `agentpin` and `agentpin-server`, with a certificate authority of the test's own."""

import itertools
import json
import os
import subprocess
import time
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support import PROGRAMS

DISCOVERY = "/.well-known/agent-identity.json"
REVOCATIONS = "/.well-known/agent-identity-revocations.json"
CAPABILITIES = "read:codebase,write:report"
# No test may go through the machine's proxy, or pick up its settings.
ENVIRONMENT = {
    k: v for k, v in os.environ.items() if not k.upper().endswith("_PROXY") and "AGENTPIN" not in k
}


def wait_for(condition):
    for _ in range(600):
        if value := condition():
            return value
        time.sleep(0.05)
    raise TimeoutError


def pem(key, form=serialization.PrivateFormat.PKCS8):
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


def framed(context, fields):
    """The bytes that AgentPin 0.4 signs."""
    return context.encode() + b"\0" + b"".join(len(field).to_bytes(4) + field for field in fields)


class Folder:
    def __init__(self, path):
        self.path = path
        path.mkdir(exist_ok=True)

    def run(self, *args, code=0, stdin=None, env=None):
        command, env = [PROGRAMS / "agentpin", *map(str, args)], ENVIRONMENT | (env or {})
        done = subprocess.run(
            command, cwd=self.path, env=env, input=stdin, capture_output=True, encoding="utf-8"
        )
        assert code is None or done.returncode == code, done.stdout + done.stderr
        return done

    def write(self, name, content):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (self.path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self.path / name

    def result(self, token, *args, **options):
        done = self.run("verify", "--credential", token, *args, code=None, **options)
        assert done.stdout, done.stderr
        result = json.loads(done.stdout)
        assert done.returncode == (0 if result["valid"] else 1)
        return result

    def verdict(self, token, *args, **options):
        return self.result(token, *args, **options).get("error_code", "OK")


class Org(Folder):
    """A domain that has run `init` and declared the agent `scout`."""

    def __init__(self, parent, domain, *declaration):
        super().__init__(parent / domain)
        self.domain, self.scout = domain, f"urn:agentpin:{domain}:scout"
        self.discovery, self.revocations = (
            self.path / f"public{p}" for p in (DISCOVERY, REVOCATIONS)
        )
        self.files = ["--discovery", self.discovery, "--revocation", self.revocations]
        self.run("init", "--domain", domain)
        self.run("agent", "add", "scout", "--capabilities", CAPABILITIES, *declaration)
        self.jwk = self.document()["public_keys"][0]
        self.kid = self.jwk["kid"]
        self.key = self.path / f"keys/{self.kid}.private.pem"
        [self.standby] = (self.path / "standby").iterdir()

    def document(self):
        return json.loads(self.discovery.read_bytes())

    def issue(self, *args, **options):
        return self.run("issue", "--agent-id", "scout", *args, **options).stdout.strip()

    def attest(self, delegatee, *args):
        flags = ["--agent-id", "scout", "--delegatee", delegatee, "--capabilities", CAPABILITIES]
        return self.write("link.json", self.run("attest", *flags, *args).stdout)


class Authority:
    def __init__(self, folder):
        self.folder, self.key = folder, ec.generate_private_key(ec.SECP256R1())
        self.certificate = folder.write(
            "ca.pem", self.sign("Test CA", self.key, x509.BasicConstraints(True, 0))
        )

    def sign(self, subject, key, extension):
        names = [x509.Name.from_rfc4514_string(f"CN={name}") for name in ("Test CA", subject)]
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            *names, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        certificate = builder.add_extension(extension, critical=True).sign(
            self.key, hashes.SHA256()
        )
        return certificate.public_bytes(serialization.Encoding.PEM)

    def issue(self, host):
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = self.sign(host, key, x509.SubjectAlternativeName([x509.DNSName(host)]))
        return self.folder.write(f"{host}.crt", certificate), self.folder.write(
            f"{host}.key", pem(key)
        )

    def route(self, host, port):
        return ["--ca-cert", self.certificate, "--connect-to", f"{host}:443:127.0.0.1:{port}"]


class Server:
    _numbers = itertools.count()

    def __init__(self, folder, *args):
        # A folder may have several servers at once, which would write over each other in one log.
        self.log_file = folder.path / f"server-{next(self._numbers)}.log"
        with self.log_file.open("w") as log:
            command = [PROGRAMS / "agentpin-server", "--port", "0", *map(str, args)]
            self.process = subprocess.Popen(command, cwd=folder.path, stderr=log, env=ENVIRONMENT)
        wait_for(lambda: self.log("listening") or self.process.poll() is not None)
        self.port = next((int(e["url"].rsplit(":", 1)[1]) for e in self.log("listening")), None)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def log(self, start=""):
        events = map(json.loads, self.log_file.read_text().split("\n")[:-1])
        return [event for event in events if event["message"].startswith(start)]
