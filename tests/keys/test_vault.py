"""Keys in the transit engine of a real Vault, and what a proxy before it can do to a call."""

import socket
import subprocess
import threading

import pytest

from identities import Authority
from keys import uses
from pinproof import PinproofError
from pinproof.stores import Guard
from pinproof.vectorpin import Signer
from servers.vault import ROOT_TOKEN, vault
from servers.web import Answer, proxy
from support import MODEL, PROGRAMS


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with vault(tmp_path_factory.mktemp("vault")) as running:
        yield running


@pytest.fixture(autouse=True)
def only_our_vault(monkeypatch, server):
    """The settings of whoever runs the tests must reach no program."""
    for name in ["VAULT_TOKEN_FILE", "VAULT_NAMESPACE", "VAULT_CACERT"]:
        monkeypatch.delenv(name, raising=False)
    for setting in server.environment.items():
        monkeypatch.setenv(*setting)


def settings(server, **others):
    blank = dict.fromkeys(["VAULT_TOKEN_FILE", "VAULT_NAMESPACE", "VAULT_CACERT"], "")
    return blank | server.environment | others


@pytest.fixture
def front(server, monkeypatch):
    with proxy(server.port) as web:
        web.address = f"http://127.0.0.1:{web.port}"
        monkeypatch.setenv("VAULT_ADDR", web.address)
        yield web


def test_a_p256_key_founds_a_domain_and_rotates_with_the_least_policy(folder, server):
    old, new = server.generate("issuer"), server.rotate("issuer")
    environment = settings(server, VAULT_TOKEN=server.token_for("issuer"))
    uses.founds_a_domain_and_rotates(folder, old, new, environment)


def test_an_ed25519_key_signs_rows_and_seals(bench, server):
    uses.signs_rows_and_seals(bench, server.generate("rows", "ed25519"), "rows-v1")


def test_a_request_key_is_published(folder, server):
    key = server.generate("requests", "ed25519")
    assert "Ed25519" in folder.run("wba", "directory", "--key", key, env=settings(server)).stdout


def test_a_rotation_in_vault_changes_no_key(server):
    key = server.generate("steady", "ed25519")
    before = Signer.load(key)
    newer, after = Signer.load(server.rotate("steady")), Signer.load(key)
    assert [signer.key_id for signer in (after, newer)] == ["steady-v1", "steady-v2"]
    assert before.public_key_bytes() == after.public_key_bytes() != newer.public_key_bytes()
    assert all(map(uses.signs, [before, after, newer]))

    server.call("transit/keys/steady/config", {"min_encryption_version": 2})
    with pytest.raises(PinproofError, match="less than the minimum"):
        uses.signs(before)


def test_another_key_under_the_same_name_signs_nothing(server):
    signer = Signer.load(server.generate("swapped", "ed25519"))
    server.call("transit/keys/swapped/config", {"deletion_allowed": True})
    server.call("transit/keys/swapped", method="DELETE")
    server.generate("swapped", "ed25519")
    with pytest.raises(PinproofError, match="does not fit the public key"):
        uses.signs(signer)


def test_a_token_file_is_read_for_each_call(server, tmp_path, monkeypatch):
    key, file = server.generate("renewed", "ed25519"), tmp_path / "token"
    file.write_text(first := server.token_for("renewed"))
    monkeypatch.delenv("VAULT_TOKEN")
    monkeypatch.setenv("VAULT_TOKEN_FILE", str(file))
    signer = Signer.load(key)
    server.call("auth/token/revoke", {"token": first})
    with pytest.raises(PinproofError, match="403") as refused:
        uses.signs(signer)
    assert first not in str(refused.value)
    file.write_bytes(f"\ufeff{server.token_for('renewed')} \r\n".encode())
    assert uses.signs(signer)


def test_a_settings_file_names_a_key_in_a_nested_mount(server, tmp_path):
    server.call("sys/mounts/team/transit", {"type": "transit"})
    server.call("team/transit/keys/docs", {"type": "ed25519"})
    file = tmp_path / "docs.toml"
    file.write_text(f'model = "{MODEL}"\nprivate_key = "vault:team/transit/docs@1"\n')
    assert Guard.from_config(file, signs=True).signer.key_id == "docs-v1"


def test_each_fault_is_named_and_no_token_is_shown(folder, server):
    key = server.generate("faults")
    server.generate("edwards", "ed25519")
    folder.write("empty", "")
    # Not loopback by the rule, yet this machine if the rule were ever broken.
    unspecified = f"http://0.0.0.0:{server.port}"
    for source, changes, cause in [
        ("vault:transit/faults", {}, "MOUNT/KEY@VERSION"),
        ("vault:transit/faults@0", {}, "MOUNT/KEY@VERSION"),
        ("vault:transit/faults@latest", {}, "MOUNT/KEY@VERSION"),
        ("vault:transit/../faults@1", {}, "MOUNT/KEY@VERSION"),
        (f"vault:{ROOT_TOKEN}", {}, "MOUNT/KEY@VERSION"),
        ("vault:transit/faults@2", {}, "the latest is 1"),
        ("vault:transit/absent@1", {}, "no such key"),
        ("vault:absent/faults@1", {}, "no such mount"),
        ("vault:transit/edwards@1", {}, "type=ecdsa-p256"),
        (key, {"VAULT_ADDR": ""}, "set VAULT_ADDR"),
        (key, {"VAULT_ADDR": ROOT_TOKEN}, "set VAULT_ADDR"),
        (key, {"VAULT_ADDR": server.address.replace("//", "//a:5eCrEt@")}, "set VAULT_ADDR"),
        (key, {"VAULT_ADDR": unspecified}, "in clear only to loopback"),
        (key, {"VAULT_TOKEN": ""}, "set VAULT_TOKEN or VAULT_TOKEN_FILE"),
        (key, {"VAULT_TOKEN": "wrong-5eCrEt"}, "403"),
        (key, {"VAULT_TOKEN": "a\n5eCrEt"}, "control character"),
        (key, {"VAULT_TOKEN_FILE": "empty"}, "both"),
        (key, {"VAULT_TOKEN": "", "VAULT_TOKEN_FILE": "empty"}, "is empty"),
        (key, {"VAULT_TOKEN": "", "VAULT_TOKEN_FILE": ROOT_TOKEN}, "cannot read"),
    ]:
        assert cause in uses.refusal(folder, source, settings(server, **changes))
    with pytest.raises(PinproofError, match="derived"):
        Signer.load(server.generate("derived", "ed25519", derived=True))


def test_tls_trusts_the_named_authority_and_no_other(folder, tmp_path_factory):
    with vault(tmp_path_factory.mktemp("tls"), tls=True) as server:
        key = server.generate("issuer")
        assert "VAULT_CACERT" in uses.refusal(folder, key, settings(server, VAULT_CACERT=""))
        other = str(Authority(folder).certificate)
        system = {"SSL_CERT_FILE": str(server.ca_cert)}
        assert "certificate" in uses.refusal(
            folder, key, settings(server, VAULT_CACERT=other, **system)
        )
        folder.run("init", "--domain", "a.test", "--private-key", key, env=settings(server))


def test_a_vault_that_is_down_is_named(folder, server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environment = settings(server, VAULT_ADDR=f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert "cannot reach Vault" in uses.refusal(folder, "vault:transit/k@1", environment)


def test_the_token_goes_nowhere_else(folder, server, front):
    key, environment = server.generate("kept"), settings(server, VAULT_ADDR=front.address)
    with proxy(server.port) as other:
        elsewhere = f"http://127.0.0.1:{other.port}"
        environment |= {"http_proxy": elsewhere, "no_proxy": ""}
        front.hook = lambda request, _: Answer({}, 307, {"Location": elsewhere + request.path})
        assert "no redirect is followed" in uses.refusal(folder, key, environment)
        assert not other.requests
    front.hook = lambda request, _: Answer({"errors": [str(request.headers)]}, 400)
    assert "[token]" in uses.refusal(folder, key, environment)


def test_one_connection_serves_every_call_and_names_the_namespace(server, front, monkeypatch):
    # The front serves each connection on a thread of its own.
    threads = set()
    front.hook = lambda _, proceed: threads.add(threading.current_thread()) or proceed()
    monkeypatch.setenv("VAULT_NAMESPACE", "root")
    signer = Signer.load(server.generate("reused", "ed25519"))
    assert all(uses.signs(signer) for _ in range(20))
    # A call can start just before the last one's connection is back in the pool.
    assert len(threads) <= 3
    assert {request.headers["x-vault-namespace"] for request in front.requests} == {"root"}


def test_a_passing_failure_is_tried_again_and_a_lasting_one_ends(server, front, monkeypatch):
    monkeypatch.setenv("PINPROOF_SIGNER_TIMEOUT", "3")
    signer = Signer.load(server.generate("busy", "ed25519"))
    failures = [Answer({"errors": ["sealed"]}, 503), Answer({"data": {}}, is_cut=True)]
    front.hook = lambda _, proceed: failures.pop() if failures else proceed()
    assert uses.signs(signer) and not failures

    front.hook = lambda *_: Answer(b"<html>")
    with pytest.raises(PinproofError, match="no data"):
        uses.signs(signer)
    # The late answer meets a closed connection.
    released, front.handle_error = threading.Event(), lambda *_: None
    front.hook = lambda _, proceed: released.wait(60) and proceed()
    with pytest.raises(PinproofError, match="no answer in 3 s"):
        uses.signs(signer)
    released.set()
    assert uses.signs(signer)


FORKS = """
import os, sys
from pinproof.vectorpin import Signer

def sign():
    assert len(signer.pin_batch(["text"] * 100, "model", [[1.0, 2.0]] * 100)) == 100

signer = Signer.load(sys.argv[1])
sign()
for signs in (True, False):
    if (child := os.fork()) == 0:
        if signs:
            sign()
        del signer
        os._exit(0)
    sign()
    assert os.waitpid(child, 0)[1] == 0
sign()
"""


def test_batches_are_signed_on_both_sides_of_a_fork(server):
    key = server.generate("forked", "ed25519")
    uses.in_a_new_python(FORKS, key)


def test_the_gate_gives_no_child_the_token_for_its_key(server, tmp_path):
    key = server.generate("gate", "ed25519")
    done = subprocess.run(
        [PROGRAMS / "agentgate", "mcp", "--private-key", key, "--env", "VAULT_TOKEN", "--", "true"],
        cwd=tmp_path,
        env=settings(server, HOME=str(tmp_path)),
        input="",
        capture_output=True,
        text=True,
    )
    assert done.returncode and "VAULT_TOKEN holds the gate's key" in done.stderr
