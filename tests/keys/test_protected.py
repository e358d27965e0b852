"""Keys under a passphrase, and keys in the environment."""

import base64
import json
import os
import pty
import subprocess
import termios

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from identities import Org, pem, wait_for
from support import MODEL, PROGRAM, rows

PASSPHRASE = "pass 5eCrEt é"
SEED = bytes(range(224, 256))
KEY = ed25519.Ed25519PrivateKey.from_private_bytes(SEED)


def encrypted(plain, *flags, tool=("pkcs8", "-topk8")):
    command = ["openssl", *tool, "-passout", f"pass:{PASSPHRASE}", *flags]
    return subprocess.run(command, input=plain, check=True, capture_output=True).stdout


def public_half(bench, key):
    bench.run("keygen", "--key-id", "half", "--from", key, "--output", ".")
    return (bench.folder / "half.pub").read_bytes()


def refusal(bench, key):
    error = bench.run("keygen", "--key-id", "half", "--from", key, code=1).stderr
    assert "5eCrEt" not in error and SEED.hex() not in error
    return error


@pytest.mark.parametrize(
    "flags", [[], ["-scrypt"], ["-v2", "aes-128-cbc", "-v2prf", "hmacWithSHA512"]], ids=str
)
@pytest.mark.parametrize("encoding", ["ascii", "utf-16"])
def test_what_openssl_encrypts_is_read(bench, flags, encoding):
    text = encrypted(pem(KEY), *flags).decode().replace("\n", "\r\n")
    bench.environment = {"PINPROOF_PASSPHRASE": PASSPHRASE}
    key = bench.write("key.pem", text.encode(encoding))
    assert public_half(bench, key) == KEY.public_key().public_bytes_raw()


def test_an_encrypted_key_in_the_folder_issues_credentials(tmp_path):
    org = Org(tmp_path, "a.test")
    org.key.write_bytes(encrypted(org.key.read_bytes()))
    assert "set PINPROOF_PASSPHRASE" in org.run("issue", "--agent-id", "scout", code=1).stderr
    org.write("passphrase.txt", f"\ufeff{PASSPHRASE}\r\n")
    token = org.issue(env={"PINPROOF_PASSPHRASE_FILE": "passphrase.txt"})
    assert org.verdict(token, *org.files) == "OK"


def test_a_person_is_asked_for_the_passphrase_and_it_is_not_echoed(bench):
    key = bench.folder / bench.write("key.pem", encrypted(pem(KEY)))
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", "--wait", PROGRAM, "inspect", "--private-key", key, "--json"]
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process:
        screen = b""
        while not screen.endswith(b": "):
            screen += os.read(ours, 1000)
        wait_for(lambda: not termios.tcgetattr(ours)[3] & termios.ECHO)
        os.write(ours, f"{PASSPHRASE}\n".encode())
        assert json.loads(process.stdout.read())["key_id"] == "key"
    screen += os.read(ours, 1000)
    assert b"The passphrase for" in screen and b"5eCrEt" not in screen


def test_each_fault_of_an_encrypted_key_is_named(bench):
    good = encrypted(pem(KEY), "-iter", "65536")
    der = base64.b64decode(b"".join(good.splitlines()[1:-1]))

    def armoured(der):
        body = base64.b64encode(der).decode()
        lines = [body[at : at + 64] for at in range(0, len(body), 64)]
        return "\n".join([good.decode().splitlines()[0], *lines, good.decode().splitlines()[-1]])

    scrypt = base64.b64decode(b"".join(encrypted(pem(KEY), "-scrypt").splitlines()[1:-1]))
    greedy = scrypt.replace(b"\x02\x01\x08\x02\x01\x01", b"\x02\x01\x7f\x02\x01\x7f")
    for file, passphrase, cause in [
        (good, "wrong 5eCrEt", "the passphrase is wrong"),
        (armoured(der[:-5]), PASSPHRASE, "damaged"),
        (armoured(greedy), PASSPHRASE, "the limit is 1 GiB"),
        (encrypted(pem(KEY), "-v1", "PBE-SHA1-3DES"), PASSPHRASE, "openssl pkcs8 -topk8"),
        (encrypted(pem(KEY), "-v2prf", "hmacWithSHA1"), PASSPHRASE, "openssl pkcs8 -topk8"),
        (
            encrypted(pem(ec.generate_private_key(ec.SECP256R1())), "-aes256", tool=["ec"]),
            PASSPHRASE,
            "old form",
        ),
    ]:
        bench.environment = {"PINPROOF_PASSPHRASE": passphrase}
        assert cause in refusal(bench, bench.write("key.pem", file))
    bench.environment = {"PINPROOF_PASSPHRASE_FILE": PASSPHRASE}
    assert "cannot read the file of" in refusal(bench, bench.write("key.pem", good))


FORMS = {
    "pem": pem(KEY).decode(),
    "one line": pem(KEY).decode().replace("\n", "\\n"),
    "encrypted": encrypted(pem(KEY)).decode(),
    "hex": SEED.hex().upper() + "\n",
    "base64": base64.b64encode(SEED).decode(),
    "base64url": base64.urlsafe_b64encode(SEED).decode().rstrip("="),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_variable_holds_the_key_in_any_form(bench, form):
    bench.environment = {"SIGNING_KEY": FORMS[form], "PINPROOF_PASSPHRASE": PASSPHRASE}
    assert public_half(bench, "env:SIGNING_KEY") == KEY.public_key().public_bytes_raw()


def test_both_programs_sign_with_a_variable(bench):
    bench.environment = {"KEY": (bench.folder / "k.priv").read_bytes().hex()}
    bench.create(rows(3))
    sign = ["sign", *bench.place(), "--model", MODEL, "--private-key", "env:KEY"]
    assert "give the id" in bench.run(*sign, code=2).stderr
    bench.run(*sign, "--key-id", "k")
    assert bench.audit()["verified_ok"] == 3

    org = Org(bench.folder, "a.test")
    secret = org.key.read_text()
    org.key.unlink()
    token = org.issue("--private-key", "env:KEY", env={"KEY": secret})
    assert org.verdict(token, *org.files) == "OK"


def test_a_misplaced_or_damaged_secret_is_never_printed(bench):
    body = pem(KEY).decode().splitlines()[1]
    bench.environment = {"EMPTY": " ", "SHORT": "5eCrEt", "CUT": pem(KEY).decode()[:70]}
    for key, cause in [
        ("env:ABSENT", "not set"),
        ("env:EMPTY", "is empty"),
        ("env:SHORT", "neither PEM"),
        ("env:CUT", "damaged"),
        (f"env:{SEED.hex()}", "name of a variable"),
        (SEED.hex(), "a key itself"),
    ]:
        error = refusal(bench, key)
        assert cause in error and body[24:40] not in error, error
    for flags in ([f"--from={FORMS['pem']}"], ["--from", FORMS["pem"]], [FORMS["pem"]]):
        done = subprocess.run(
            [PROGRAM, "keygen", "--key-id", "k", *flags], capture_output=True, text=True
        )
        assert done.returncode and "a key itself" in done.stderr and body not in done.stderr
