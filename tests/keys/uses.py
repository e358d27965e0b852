"""What a key must be able to do, wherever it is kept."""

import json
import os
import subprocess
import sys

import jwt

from identities import DISCOVERY, REVOCATIONS
from pinproof.vectorpin import Verifier
from support import MODEL, rows

FILES = ["--discovery", f"public{DISCOVERY}", "--revocation", f"public{REVOCATIONS}"]


def signs_rows_and_seals(bench, key, kid, *flags):
    bench.run("keygen", "--key-id", kid, "--from", key, "--output", ".")
    chunks = ["--chunks", bench.jsonl(rows(5)), "--model", MODEL]
    bench.run("ingest", *bench.place(), *chunks, "--private-key", key, *flags)
    bench.run("seal", *bench.place(), "--private-key", key, *flags, "--output", "docs.seal")
    assert bench.audit("--seal", "docs.seal", key=kid)["verified_ok"] == 5
    assert not (bench.folder / f"{kid}.priv").exists()


def founds_a_domain_and_rotates(folder, old, new, environment):
    def run(*args):
        return folder.run(*args, env=environment).stdout.strip()

    def verdict(credential):
        return folder.verdict(credential, *FILES, "--pin-store", "pins.json")

    run("init", "--domain", "a.test", "--private-key", old)
    run("agent", "add", "scout", "--capabilities", "read:code")
    first = run("issue", "--agent-id", "scout", "--private-key", old)
    jwk = json.loads((folder.path / FILES[1]).read_bytes())["public_keys"][0]
    assert jwt.decode(first, jwt.PyJWK(jwk, "ES256"), ["ES256"])["iss"] == "a.test"
    assert verdict(first) == "OK"

    run("rotate", "--endorse-with", old, "--new-key", new)
    run("revoke", "--key", jwk["kid"], "--reason", "superseded", "--private-key", new)
    second = run("issue", "--agent-id", "scout", "--private-key", new)
    assert (verdict(second), verdict(first) != "OK") == ("OK", True)
    assert not (folder.path / "keys").exists()


def signs(signer):
    """Whether a signer of the Python package makes a pin that its public key verifies."""
    pin = signer.pin("text", MODEL, [1.0, 2.0])
    verifier = Verifier({signer.key_id: signer.public_key_bytes()})
    return bool(verifier.verify(pin, source="text", vector=[1.0, 2.0]))


def in_a_new_python(script, *args, environment=None):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | (environment or {})
    subprocess.run([sys.executable, "-c", script, *args], env=environment, check=True, timeout=120)


def refusal(folder, key, environment=None):
    """What `agentpin` says of a key that it cannot use. It must publish and leak nothing."""
    done = folder.run("init", "--domain", "a.test", "--private-key", key, env=environment, code=1)
    assert not (folder.path / FILES[1]).exists()
    assert "5eCrEt" not in done.stdout + done.stderr
    return done.stderr
