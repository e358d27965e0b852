"""A clean file of every kind that users hand over, and a command that reads each."""

import json
import os
import shlex
import subprocess
import tempfile
from contextlib import contextmanager
from typing import NamedTuple

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from identities import (
    CAPABILITIES,
    DISCOVERY,
    ENVIRONMENT,
    REVOCATIONS,
    Authority,
    Folder,
    Org,
    Server,
    pem,
)
from support import PROGRAMS

KIB, MIB, TIB = 1 << 10, 1 << 20, 1 << 40
MEMORY, CPU_SECONDS = 128 * MIB, 60
# The stacks of threads count as data, so their number must not follow the machine's.
THREADS = {"TOKIO_WORKER_THREADS": "2", "RAYON_NUM_THREADS": "2"}
PASSPHRASE = "pass phrasé"

DOCUMENT, LIST = f"public{DISCOVERY}", f"public{REVOCATIONS}"
PUBLISHED_RING = "public/.well-known/vectorpin-keys.json"
FILES = f"--discovery {DOCUMENT} --revocation {LIST}"
SIGNER = "--model m --private-key k.priv"
CONTENT = "--source text.txt --vector vector.json"
PIN = f"vectorpin pin --model m --key-id k --timestamp 2026-01-01T00:00:00Z {CONTENT} --private-key"
VERIFY_PIN = f"vectorpin verify-pin --pin pin.json {CONTENT}"
PROVED = f"{VERIFY_PIN} --public-key k.pub --seal docs.seal --proof proof.json"
AUDIT = "vectorpin audit docs.npy --json"
AUDIT_POSTGRES = "vectorpin audit --table docs --public-key k.pub --json"
TOKEN = "agentpin verify --at {now} --credential token.jwt"
# With pins, a second run would have another result than the first.
VERIFY = f"{TOKEN} --no-pin-store"
ANSWERED = f"{VERIFY} {FILES} --challenge challenge.json --response response.json"
CARD = f"agentpin card verify --card card.json {FILES} --no-pin-store"
ISSUE = "agentpin issue --agent-id scout"
ROUTE = "--connect-to a.test:443:127.0.0.1:{port}"
# The port is taken, so a server that has accepted its files stops there.
SERVE = "agentpin-server --port {port} --tls-cert a.test.crt --tls-key a.test.key"
ACCEPTED = "cannot listen"


class Reader(NamedTuple):
    file: str
    command: str
    # The most bytes that the file may have, and the exit code for one that is refused.
    limit: int
    refusal: int


READERS = {
    "Ed25519 private key": Reader("k.key", f"{PIN} k.key", 64 * KIB, 1),
    "Ed25519 public key": Reader("k.pem", f"{VERIFY_PIN} --public-key k.pem", 64 * KIB, 1),
    "encrypted key": Reader("locked.pem", f"{PIN} locked.pem", 64 * KIB, 1),
    "passphrase": Reader("passphrase.txt", f"{PIN} locked.pem", 4 * KIB, 1),
    "key ring": Reader("ring.json", f"{AUDIT} --keyring ring.json", 4 * MIB, 2),
    "pin": Reader("pin.json", f"{VERIFY_PIN} --public-key k.pub", 64 * KIB, 2),
    "source": Reader("text.txt", f"{PIN} k.priv", 256 * MIB, 1),
    "vector": Reader("vector.json", f"{PIN} k.priv", 64 * MIB, 1),
    "JSON Lines": Reader(
        "chunks.jsonl", f"vectorpin ingest docs.npy --chunks chunks.jsonl {SIGNER}", 64 * MIB, 2
    ),
    "CSV": Reader(
        "chunks.csv", f"vectorpin ingest docs.npy --chunks chunks.csv {SIGNER}", 64 * MIB, 2
    ),
    "side file": Reader("docs.jsonl", f"{AUDIT} --public-key k.pub", 64 * MIB, 2),
    "seal": Reader("docs.seal", PROVED, MIB, 2),
    "proof": Reader("proof.json", PROVED, MIB, 2),
    "row list": Reader("docs.seal.rows", "vectorpin prove --seal docs.seal --id é", MIB, 2),
    "seal state": Reader(
        "seals.json",
        f"{AUDIT} --public-key k.pub --seal docs.seal --seal-state seals.json",
        16 * MIB,
        2,
    ),
    "report": Reader(
        "report.json", "vectorpin verify-report report.json --public-key k.pub", 64 * MIB, 1
    ),
    "published key ring": Reader(
        "a.test.vectorpin-keys.json", f"{AUDIT} --trust a.test --trust-bundle bundle.json", MIB, 2
    ),
    "bundle of vector keys": Reader(
        "bundle.json", f"{AUDIT} --trust a.test --trust-bundle bundle.json", 64 * MIB, 2
    ),
    "P-256 private key": Reader(
        "op.private.pem", f"{ISSUE} --private-key op.private.pem", 64 * KIB, 1
    ),
    "P-256 public key": Reader(
        "op.public.pem",
        f"{VERIFY} --trust-bundle bundle.json --bundle-key op.public.pem",
        64 * KIB,
        1,
    ),
    "JWK": Reader(
        "op.jwk.json", f"{VERIFY} --trust-bundle bundle.json --bundle-key op.jwk.json", 64 * KIB, 1
    ),
    "token": Reader("token.jwt", f"{VERIFY} {FILES}", 64 * KIB, 1),
    "discovery document": Reader(DOCUMENT, f"{VERIFY} {FILES}", MIB, 1),
    "document in a folder": Reader("all/a.test.json", f"{VERIFY} --discovery-dir all", MIB, 1),
    "served document": Reader(DOCUMENT, SERVE, MIB, 1),
    "revocation list": Reader(LIST, f"{VERIFY} {FILES} --require-signed-revocations", MIB, 1),
    "bundle": Reader(
        "bundle.json", f"{VERIFY} --trust-bundle bundle.json --bundle-key op.jwk.json", 64 * MIB, 1
    ),
    "pin store": Reader("pins.json", f"{TOKEN} {FILES} --pin-store pins.json", 256 * MIB, 1),
    "pin store's state": Reader(
        "pins.json.state", f"{TOKEN} {FILES} --pin-store pins.json", 256 * MIB, 1
    ),
    "link": Reader("link.json", f"{ISSUE} --delegation-chain link.json", 64 * KIB, 1),
    "constraints": Reader("limits.json", f"{ISSUE} --constraints-file limits.json", 64 * KIB, 1),
    "challenge": Reader("challenge.json", ANSWERED, 128 * KIB, 1),
    "response": Reader("response.json", ANSWERED, 128 * KIB, 1),
    "card": Reader("card.json", CARD, MIB, 1),
    "key directory": Reader(
        "keys.json",
        "agentpin wba verify --at {now} --url https://api.test/ --directory keys.json {signature}",
        64 * KIB,
        1,
    ),
    "authority of an issuer": Reader("ca.pem", f"{VERIFY} --ca-cert ca.pem {ROUTE}", 4 * MIB, 1),
    "authority of vector keys": Reader(
        "ca.pem", f"{AUDIT} --trust a.test --trust-ca-cert ca.pem {ROUTE}", 4 * MIB, 2
    ),
    "authority of a store": Reader(
        "store.pem", AUDIT_POSTGRES + " {postgres} --ca-cert store.pem", 4 * MIB, 2
    ),
    "sslrootcert": Reader(
        "store.pem", AUDIT_POSTGRES + " {postgres}&sslrootcert=store.pem", 4 * MIB, 2
    ),
    "TLS certificate": Reader("a.test.crt", SERVE, 4 * MIB, 1),
    "TLS key": Reader("a.test.key", SERVE, 4 * MIB, 1),
}


class Desk(Folder):
    """A folder in which the programs run under a cap on their memory and processor time."""

    def __init__(self, path, values):
        super().__init__(path)
        self.values = values

    def call(self, command, *args, code=0, memory=MEMORY):
        """What the program printed, on both streams. Commands have `values` in braces."""
        program, *words = shlex.split(command.format(**self.values))
        caps = f'ulimit -d {memory // KIB} && ulimit -t {CPU_SECONDS} && exec "$@"'
        env = ENVIRONMENT | THREADS | {"PINPROOF_PASSPHRASE_FILE": "passphrase.txt"}
        if words[:1] == ["prove"]:
            # With no index from an earlier call, it must read the row list.
            env["XDG_STATE_HOME"] = tempfile.mkdtemp(dir=self.path)
        done = subprocess.run(
            ["sh", "-c", caps, "sh", PROGRAMS / program, *words, *map(str, args)],
            cwd=self.path,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        self.stdout, printed = done.stdout, done.stdout + done.stderr
        assert done.returncode == code, printed[:2000]
        assert "panicked" not in printed and "gave up" not in printed, printed[:2000]
        return printed

    def keep(self, name, command, *args):
        self.call(command, *args)
        return self.write(name, self.stdout)

    def read(self, name):
        return (self.path / name).read_bytes()

    def json(self, name):
        return json.loads(self.read(name))

    def grow(self, name, size):
        """Adds zeros, which take no room on the disk."""
        os.truncate(self.path / name, size)

    def accepts(self, reader, **caps):
        """The result of a reader that must accept its file, less what differs from run to run."""
        if reader.command == SERVE:
            assert ACCEPTED in self.call(SERVE, code=1, **caps)
            return ACCEPTED
        self.call(reader.command, **caps)
        if reader.command.startswith(ISSUE):
            self.call("agentpin inspect", self.stdout.strip())
            return json.loads(self.stdout)["claims"] | dict.fromkeys(["iat", "exp", "jti"])
        return json.loads(self.stdout) if self.stdout.startswith("{") else self.stdout


def furnish_vectors(desk):
    key = Ed25519PrivateKey.generate()
    desk.write("k.priv", key.private_bytes_raw())
    desk.write("k.pub", key.public_key().public_bytes_raw())
    desk.write("k.key", pem(key))
    desk.write("k.pem", public_pem(key))
    lock = serialization.BestAvailableEncryption(PASSPHRASE.encode())
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    desk.write("locked.pem", key.private_bytes(*form, lock))
    desk.write("passphrase.txt", f"{PASSPHRASE}\n")
    desk.keep("ring.json", "vectorpin inspect --jwks k.pub")

    desk.write("text.txt", "café")
    desk.write("vector.json", "[0.5, -1.25]\n")
    desk.write("chunks.csv", 'id,text,vector\né,café,"[0.5, -1.25]"\nb,tea,"[1, 2]"\n')
    desk.write(
        "chunks.jsonl",
        '{"id": "é", "text": "café", "vector": [0.5, -1.25]}\n'
        '{"id": "b", "text": "tea", "vector": [1, 2]}\n',
    )
    for store in "docs.npy", "{postgres} --table docs --ca-cert store.pem":
        desk.call(f"vectorpin ingest {store} --chunks chunks.jsonl {SIGNER}")
    desk.write("pin.json", json.loads(desk.read("docs.jsonl").splitlines()[0])["vectorpin"])
    desk.call("vectorpin seal docs.npy --private-key k.priv -o docs.seal --seal-state seals.json")
    (desk.path / "docs.seal.index").unlink()
    desk.keep("proof.json", READERS["row list"].command)
    desk.call(f"{AUDIT} --public-key k.pub --report report.json --report-key k.priv")


def furnish_agents(desk, org):
    key = serialization.load_pem_private_key(org.key.read_bytes(), None)
    desk.write("op.private.pem", pem(key))
    desk.write("op.public.pem", public_pem(key))
    desk.write("op.jwk.json", org.jwk)
    desk.call("agentpin vector-keys add k.pub")
    desk.call("agentpin revoke --jti perdu-à-jamais")
    signed = f"--vector-keys {PUBLISHED_RING} --private-key op.private.pem"
    desk.call(f"agentpin bundle {FILES} {signed} -o bundle.json")
    (desk.path / "all").mkdir()
    desk.write("all/a.test.json", desk.read(DOCUMENT))
    desk.write("all/a.test.revocations.json", desk.read(LIST))

    desk.write("limits.json", {"rate_limit": "5/minute", "allowed_domains": ["bücher.test"]})
    attest = f"--delegatee {org.scout} --capabilities {CAPABILITIES}"
    desk.keep("link.json", f"agentpin attest --agent-id scout {attest}")
    desk.keep("card.json", "agentpin card create scout --url https://a.test/a2a -o -")
    desk.keep("token.jwt", ISSUE)

    desk.call("agentpin wba keygen --name scout")
    desk.keep("keys.json", "agentpin wba directory --key scout.ed25519.pem")
    request = "--signature-agent https://a.test/keys --url https://api.test/"
    desk.call(f"agentpin wba sign --key scout.ed25519.pem {request}")
    desk.values["signature"] = shlex.join(f"--header={line}" for line in desk.stdout.splitlines())

    desk.keep("challenge.json", "agentpin challenge")
    desk.keep("response.json", "agentpin respond --challenge challenge.json")
    desk.values["now"] = desk.json("challenge.json")["timestamp"]
    desk.call(READERS["pin store"].command)


def public_pem(key):
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(*form)


@contextmanager
def furnished(path, postgres, tls):
    """The clean files, with a.test served from them and their rows in PostgreSQL too."""
    org = Org(path.parent, "a.test", "--description", "Prüft 検査")
    database = postgres.url(postgres.new_database(), host="localhost")
    desk = Desk(path, {"postgres": f"{database}?sslmode=verify-full"})
    desk.write("store.pem", tls.authority.read_bytes())
    furnish_vectors(desk)
    furnish_agents(desk, org)
    certificate, key = Authority(desk).issue("a.test")
    server = Server(desk, "--tls-cert", certificate, "--tls-key", key)
    try:
        desk.values["port"] = server.port
        yield desk
    finally:
        server.stop()
