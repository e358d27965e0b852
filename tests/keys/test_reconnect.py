"""A signer whose PKCS#11 session is lost, with SoftHSM2."""

import textwrap

import pytest

from keys import uses

# SoftHSM runs inside the process, so a script of its own takes the signer's session away.
START = """
import ctypes, os, subprocess
from pinproof import PinproofError
from pinproof.vectorpin import Signer, Verifier

module = os.environ["PINPROOF_PKCS11_MODULE"]
hsm = ctypes.CDLL(module)
signers = [Signer.load(f"pkcs11:token=vault;object={name}") for name in ("a", "b")]
slots, count = (ctypes.c_ulong * 8)(), ctypes.c_ulong(8)
assert hsm.C_GetSlotList(1, slots, ctypes.byref(count)) == 0

def close_sessions():
    for slot in slots[: count.value]:
        assert hsm.C_CloseAllSessions(ctypes.c_ulong(slot)) == 0

def log_out():
    assert any(hsm.C_Logout(ctypes.c_ulong(session)) == 0 for session in range(1, 100))

def restart():
    assert hsm.C_Finalize(None) == 0

def outcome(signer):
    try:
        pin = signer.pin("text", "model", [1.0])
    except PinproofError as error:
        return str(error)
    assert Verifier({signer.key_id: signer.public_key_bytes()}).verify(pin, source="text")
    return "signed"

def tool(*flags):
    login = ["--module", module, "--token-label", "vault", "--login"]
    subprocess.run(["pkcs11-tool", *login, *flags], check=True, capture_output=True)

pin = os.environ.pop("PINPROOF_PIN")
"""


@pytest.fixture
def run(token):
    token.generate("a", "edwards25519", "01")
    token.generate("b", "edwards25519", "02")

    def run(script):
        uses.in_a_new_python(START + textwrap.dedent(script), environment=token.environment)

    return run


@pytest.mark.parametrize("loss", ["close_sessions", "log_out", "restart"])
def test_no_signature_fails_when_the_session_is_lost(run, loss):
    run(f"""
        for order in (signers, signers[::-1], signers):
            {loss}()
            assert [outcome(signer) for signer in order * 2] == ["signed"] * 4
    """)


def test_a_token_that_comes_back_signs_again(run):
    run("""
        tokens = os.path.join(os.path.dirname(os.environ["SOFTHSM2_CONF"]), "tokens")
        restart()
        os.rename(tokens, tokens + ".away")
        assert outcome(signers[0]) != "signed"
        os.rename(tokens + ".away", tokens)
        assert outcome(signers[0]) == "signed"
    """)


def test_a_pin_that_was_refused_is_not_tried_again(run):
    run("""
        restart()
        tool("--pin", pin, "--change-pin", "--new-pin", "another")
        assert "the PIN is wrong" in outcome(signers[0])
        restart()
        # If it were tried again, it would now work.
        tool("--pin", "another", "--change-pin", "--new-pin", pin)
        assert "no longer takes the PIN" in outcome(signers[0])
        assert outcome(signers[1]) == "signed"
    """)


def test_another_key_under_the_same_label_signs_nothing(run):
    run("""
        restart()
        for half in ("privkey", "pubkey"):
            tool("--pin", pin, "--delete-object", "--type", half, "--id", "01")
        tool("--pin", pin, "--keypairgen", "--key-type", "EC:edwards25519", "--label", "a")
        assert "does not fit the public key" in outcome(signers[0])
    """)
