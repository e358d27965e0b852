"""`keygen` and `init`, killed or with a write that fails."""

import json

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from jwt import PyJWK

from faults.disk import drafts, each_fault, files, strikes, traced
from identities import CAPABILITIES, DISCOVERY, REVOCATIONS
from support import PROGRAM, PROGRAMS

AGENTPIN = PROGRAMS / "agentpin"


def struck_runs(folder, command, fault):
    """Also checks that each file is whole, and that no secret can be read by others."""
    for run in strikes(folder, command, fault):
        now = files(folder)
        for name, content in now.items():
            if name.endswith((".priv", ".pub")):
                assert len(content) == 32
            elif name.endswith(".json"):
                json.loads(content)
            elif name.endswith("private.pem"):
                serialization.load_pem_private_key(content, None)
            else:
                serialization.load_pem_public_key(content)
        for path in folder.rglob("*"):
            if path.is_file() and (path.suffix == ".priv" or b"PRIVATE" in path.read_bytes()):
                assert path.stat().st_mode & 0o077 == 0
        if fault == "fail":
            assert run.returncode == 1 and "No space left" in run.output
            assert drafts(folder) == []
        yield now


@each_fault
def test_a_second_run_makes_a_vector_key_pair(tmp_path, fault):
    command = [PROGRAM, "keygen", "--key-id", "new"]
    for _ in struck_runs(tmp_path, command, fault):
        again = traced(tmp_path, command)
        assert again.returncode == 0, again.output
        now = files(tmp_path)
        key = Ed25519PrivateKey.from_private_bytes(now["keys/new.priv"])
        assert key.public_key().public_bytes_raw() == now["keys/new.pub"]


@each_fault
def test_a_second_run_with_force_makes_an_agent_key_pair(folder, fault):
    job = ["keygen", "--domain", "a.test", "--kid", "new"]
    for _ in struck_runs(folder.path, [AGENTPIN, *job], fault):
        folder.run(*job, "--force")
        now = files(folder.path)
        key = serialization.load_pem_private_key(now["new.private.pem"], None).public_key()
        assert key == serialization.load_pem_public_key(now["new.public.pem"])
        assert key == PyJWK(json.loads(now["new.public.jwk.json"])).key


@each_fault
def test_a_second_run_makes_an_identity(folder, fault):
    job = ["init", "--domain", "a.test"]
    documents = ["--discovery", f"public{DISCOVERY}", "--revocation", f"public{REVOCATIONS}"]
    for _ in struck_runs(folder.path, [AGENTPIN, *job], fault):
        folder.run(*job)
        folder.run("agent", "add", "scout", "--capabilities", CAPABILITIES)
        token = folder.run("issue", "--agent-id", "scout").stdout.strip()
        assert folder.verdict(token, *documents, "--require-signed-revocations") == "OK"
