"""A signer command for tests: `signer_command.py KEY FORM OPERATION`, with a key in a PEM file."""

import base64
import os
import sys
from pathlib import Path

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat


def answer(key, form, operation):
    is_p256 = os.environ["PINPROOF_KEY_TYPE"] == "P-256"
    if operation == "public-key":
        bare = (Encoding.X962, PublicFormat.UncompressedPoint)
        if form == "raw":
            return key.public_key().public_bytes(
                *(bare if is_p256 else (Encoding.Raw, PublicFormat.Raw))
            )
        encoding = Encoding.PEM if form == "pem" else Encoding.DER
        return key.public_key().public_bytes(encoding, PublicFormat.SubjectPublicKeyInfo)
    message = sys.stdin.buffer.read()
    if not is_p256:
        return key.sign(message)
    der = key.sign(message, ec.ECDSA(hashes.SHA256()))
    return (
        b"".join(n.to_bytes(32) for n in utils.decode_dss_signature(der)) if form == "raw" else der
    )


if __name__ == "__main__":
    path, form, operation = sys.argv[1:]
    output = answer(
        serialization.load_pem_private_key(Path(path).read_bytes(), None), form, operation
    )
    if form == "base64":
        output = base64.encodebytes(output).replace(b"\n", b"\r\n")
    elif form == "base64url":
        output = base64.urlsafe_b64encode(output).rstrip(b"=")
    sys.stdout.buffer.write(output)
