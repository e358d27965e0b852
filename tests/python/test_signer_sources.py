"""Keys from a file, the environment and a callback."""

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from wrapped import refused

from pinproof.vectorpin import Signer, Verifier

KEY = Ed25519PrivateKey.generate()
SEED, PUBLIC = KEY.private_bytes_raw(), KEY.public_key().public_bytes_raw()


def test_a_key_is_loaded_by_the_programs_names_for_it(tmp_path, monkeypatch):
    (tmp_path / "prod.priv").write_bytes(SEED)
    monkeypatch.setenv("SIGNING_KEY", SEED.hex())
    signers = [Signer.load(tmp_path / "prod.priv"), Signer.load("env:SIGNING_KEY", key_id="prod")]
    assert {(one.key_id, one.private_key_bytes()) for one in signers} == {("prod", SEED)}
    with refused("NO_SUCH_KEY"):
        Signer.load("env:NO_SUCH_KEY", "k")


def test_a_public_key_is_refused_by_name(tmp_path):
    (tmp_path / "prod.pub").write_bytes(PUBLIC)
    with refused("public key"):
        Signer.load(tmp_path / "prod.pub")
    pem = KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    for key in (pem, KEY.public_key()):
        with refused("(?i)public key"):
            Signer(key, "k")
    with refused("Signer.load"):
        Signer(tmp_path / "prod.pub", "k")


def test_a_callback_signs_from_many_threads_and_keeps_its_key():
    signer, texts = Signer.from_callback(KEY.sign, PUBLIC, "k"), [*map(str, range(600))]
    pins = signer.pin_batch(texts, "m", [[1.0, 2.0]] * len(texts))
    assert all(
        Verifier({"k": PUBLIC}).verify_batch(pins, sources=texts, vectors=[[1.0, 2.0]] * 600)
    )
    with refused("held elsewhere"):
        signer.private_key_bytes()


@pytest.mark.parametrize(
    ("sign", "cause"),
    [
        (Ed25519PrivateKey.generate().sign, "not one by the public key"),
        (lambda _: b"short", "not one by the public key"),
        (lambda _: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_callback_that_fails_makes_no_pin(sign, cause):
    with refused(cause):
        Signer.from_callback(sign, PUBLIC, "k").pin("text", "m", [1.0])
