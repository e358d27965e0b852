"""Keys behind a signer command."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from identities import pem
from keys import uses
from pinproof import PinproofError
from pinproof.stores import Guard
from pinproof.vectorpin import Signer

SCRIPT = Path(__file__).with_name("signer_command.py")


def command(*words):
    return "command:" + shlex.join(map(str, words))


def held(path, key, form="pem"):
    path.write_bytes(pem(key))
    return command(sys.executable, SCRIPT, path, form)


def p256():
    return ec.generate_private_key(ec.SECP256R1())


def test_a_p256_key_founds_a_domain_and_rotates(folder):
    old = held(folder.path / "it's #1 $HOME *.pem", p256(), "der")
    new = held(folder.path / "new.pem", p256(), "raw")
    uses.founds_a_domain_and_rotates(folder, old, new, {})


def test_an_ed25519_key_signs_rows_and_seals(bench):
    key = held(bench.folder / "held.pem", ed25519.Ed25519PrivateKey.generate())
    uses.signs_rows_and_seals(bench, key, "prod", "--key-id", "prod")


@pytest.mark.parametrize("form", ["pem", "der", "raw", "base64", "base64url"])
def test_each_form_of_answer_is_read(folder, form):
    key = held(folder.path / "a.pem", p256(), form)
    folder.run("init", "--domain", "a.test", "--private-key", key)
    key = held(folder.path / "b.pem", ed25519.Ed25519PrivateKey.generate(), form)
    assert uses.signs(Signer.load(key, "k"))


def test_a_key_that_changes_behind_the_command_signs_nothing(tmp_path):
    signer = Signer.load(held(tmp_path / "k.pem", ed25519.Ed25519PrivateKey.generate()), "k")
    held(tmp_path / "k.pem", ed25519.Ed25519PrivateKey.generate())
    with pytest.raises(PinproofError, match="does not fit the public key"):
        uses.signs(signer)


def test_each_fault_is_named_and_no_argument_is_shown(folder):
    def script(text):
        return command("sh", "-c", text, "5eCrEt")

    other_curve = held(folder.path / "p384.pem", ec.generate_private_key(ec.SECP384R1()))
    for key, cause in [
        ("command:", "takes a program"),
        ("command:TOKEN=5eCrEt sign", "sets no variable"),
        ("command:sign '5eCrEt", "unclosed quote"),
        ("command:./absent 5eCrEt", "cannot start"),
        (script("printf 'first\\nno \\033[2Jaccess\\n' >&2; exit 3"), "3: no \\u{1b}[2Jaccess"),
        (script("head -c 1000000 /dev/zero >&2; printf '\\nlast' >&2; exit 1"), "1: last"),
        (script("true"), "wrote nothing"),
        (script("yes"), "over 16384 bytes"),
        (script("echo no key"), "not for P-256"),
        (other_curve, "not for P-256"),
    ]:
        assert cause in uses.refusal(folder, key)
    assert "whole seconds" in uses.refusal(folder, other_curve, {"PINPROOF_SIGNER_TIMEOUT": "0"})


def test_no_shell_reads_the_value(folder):
    uses.refusal(folder, "command:echo $(touch ran) `touch ran` ; touch ran > ran")
    assert not (folder.path / "ran").exists()


@pytest.mark.parametrize("start", ["", "exec >&- 2>&-;"])
def test_a_command_that_hangs_is_killed_with_its_children(folder, start):
    key = command("sh", "-c", f"{start} flock held sleep 600 & wait")
    assert "took over 1 s" in uses.refusal(folder, key, {"PINPROOF_SIGNER_TIMEOUT": "1"})
    # The lock is free only once the grandchild is gone.
    subprocess.run(["flock", "--wait", "30", folder.path / "held", "true"], check=True)


@pytest.mark.parametrize("setting", ["private_key", "seal_key"])
@pytest.mark.parametrize("scheme", ["command", "COMMAND"])
def test_a_settings_file_runs_no_command(bench, monkeypatch, setting, scheme):
    monkeypatch.chdir(bench.folder)
    bench.write("docs.toml", f'location = "db"\n{setting} = "{scheme}:touch ran a://b"\n')
    with pytest.raises(PinproofError, match=f"{setting} must be other than a command"):
        Guard.from_config("docs.toml", signs=True)
    done = bench.run("sign", "--config", "docs.toml", "--table", "docs", "--model", "m", code=2)
    assert "other than a command" in done.stderr
    assert not (bench.folder / "ran").exists()


def test_a_path_object_is_never_a_command(bench, monkeypatch):
    monkeypatch.chdir(bench.folder)
    name = bench.write("command:touch ran", bench.signer.private_key_bytes())
    assert Signer.load(Path(name), "k").public_key_bytes() == bench.signer.public_key_bytes()
    assert not (bench.folder / "ran").exists()
