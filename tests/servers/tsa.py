"""An RFC 3161 timestamp authority: `openssl ts -reply` behind an HTTP server on loopback."""

import re
import subprocess
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

from identities import pem
from servers.web import Answer, Web

KEYS = {
    "rsa": lambda: rsa.generate_private_key(65537, 2048),
    "p256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "p384": lambda: ec.generate_private_key(ec.SECP384R1()),
}
TIME_STAMPING = (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.TIME_STAMPING]), True)
ISSUER = (x509.BasicConstraints(True, None), True)
SETTINGS = {
    "serial": "serial",
    "signer_cert": "signer.pem",
    "signer_key": "signer.key",
    "certs": "chain.pem",
    "signer_digest": "sha256",
    "digests": "sha256, sha512",
    "default_policy": "1.2.3.4.1",
    "ess_cert_id_alg": "sha256",
}
GRANTED = bytes.fromhex("3003020100")


def days(count):
    return datetime.now(UTC) + timedelta(days=count)


def der(tag, content):
    length = len(content).to_bytes(2).lstrip(b"\0") or b"\0"
    return bytes([tag, *([0x80 + len(length)] if len(content) > 127 else [])]) + length + content


def reply(response):
    return Answer(response, headers={"Content-Type": "application/timestamp-reply"})


class Certificate:
    def __init__(self, name, kind, extensions, issuer=None, valid=(-30, 30)):
        self.name, self.key = x509.Name.from_rfc4514_string(f"CN={name}"), KEYS[kind]()
        issuer, serial = issuer or self, x509.random_serial_number()
        builder = x509.CertificateBuilder(
            issuer.name, self.name, self.key.public_key(), serial, *map(days, valid)
        )
        for extension in extensions:
            builder = builder.add_extension(*extension)
        signed = builder.sign(issuer.key, hashes.SHA256())
        self.pem = signed.public_bytes(serialization.Encoding.PEM)


class Tsa(Web):
    """Its certificate is issued by an intermediate, whose root is in the file `root`.

    `valid` and `issuer_valid` are in days from now. `settings` go in OpenSSL's configuration.
    """

    def __init__(
        self,
        folder,
        kind="p256",
        *,
        extensions=(TIME_STAMPING,),
        issuer_extensions=(ISSUER,),
        valid=(-30, 30),
        issuer_valid=(-30, 30),
        is_self_signed=False,
        tls=None,
        port=0,
        **settings,
    ):
        super().__init__(lambda request: reply(self.respond(request.body)), tls, port)
        self.folder, self.root, self.signer = folder, folder / "root.pem", folder / "signer.pem"
        self.url = f"{'https://localhost' if tls else 'http://127.0.0.1'}:{self.port}/tsr"
        root = Certificate("Test root", kind, [ISSUER])
        issuer = Certificate("Test issuer", kind, issuer_extensions, root, issuer_valid)
        parent = None if is_self_signed else issuer
        signer = Certificate("Test TSA", kind, extensions, parent, valid)
        lines = [f"{name} = {value}" for name, value in (SETTINGS | settings).items()]
        folder.mkdir()
        for name, content in {
            "root.pem": root.pem,
            "chain.pem": issuer.pem,
            "signer.pem": signer.pem,
            "signer.key": pem(signer.key),
            "serial": b"01\n",
            "tsa.cnf": "\n".join(["[tsa]", "default_tsa = ours", "[ours]", *lines, ""]).encode(),
        }.items():
            (folder / name).write_bytes(content)

    def openssl(self, *args, stdin=b""):
        command = ["openssl", *map(str, args)]
        done = subprocess.run(command, cwd=self.folder, input=stdin, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def query(self, file, *flags):
        return self.openssl("ts", "-query", "-data", file, *flags)

    def respond(self, query, *flags):
        (self.folder / "query.tsq").write_bytes(query)
        return self.openssl("ts", "-reply", "-config", "tsa.cnf", "-queryfile", "query.tsq", *flags)

    def content(self, query, time=None):
        """The TSTInfo that answers `query`, with another time if one is given."""
        token = self.respond(query, "-token_out")
        info = self.openssl("cms", "-verify", "-noverify", "-binary", "-inform", "DER", stdin=token)
        if time:
            stamp = time.strftime("%Y%m%d%H%M%SZ").encode()
            info = re.sub(rb"(?<=\x18\x0f)\d{14}Z", stamp, info, count=1)
        return info

    def sign(self, content, content_type="id-smime-ct-TSTInfo", flags=("-cades",)):
        """A response that `openssl ts` would refuse to make, or could not."""
        signer = ["-signer", "signer.pem", "-inkey", "signer.key", "-certfile", "chain.pem"]
        form = ["-binary", "-nodetach", "-outform", "DER", "-econtent_type", content_type]
        token = self.openssl("cms", "-sign", *signer, *form, *flags, stdin=content)
        return der(0x30, GRANTED + token)

    def set_clock(self, time):
        self.answer = lambda request: reply(self.sign(self.content(request.body, time)))

    def openssl_accepts(self, file, token=None):
        flags = ["-data", file, "-in", token or f"{file}.tsr", "-CAfile", self.root]
        done = subprocess.run(["openssl", "ts", "-verify", *flags], capture_output=True)
        return done.returncode == 0
