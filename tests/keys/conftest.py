import os
import subprocess
from pathlib import Path

import pytest

from identities import Folder
from support import Bench

PIN = "pin-5eCrEt"


class Token:
    """A SoftHSM2 token in a folder of its own."""

    def __init__(self, folder):
        (folder / "tokens").mkdir()
        (folder / "softhsm.conf").write_text(f"directories.tokendir = {folder}/tokens\n")
        self.module, self.pin = os.environ["SOFTHSM_MODULE"], PIN
        self.environment = {"SOFTHSM2_CONF": str(folder / "softhsm.conf")}
        self.environment |= {"PINPROOF_PKCS11_MODULE": self.module, "PINPROOF_PIN": PIN}
        self.initialise("vault")

    def run(self, *command):
        subprocess.run(command, env=os.environ | self.environment, check=True, capture_output=True)

    def initialise(self, label):
        flags = ["--free", "--label", label, "--pin", PIN, "--so-pin", "officer"]
        self.run("softhsm2-util", "--init-token", *flags)

    def tool(self, *flags):
        login = ["--module", self.module, "--token-label", "vault", "--login", "--pin", PIN]
        self.run("pkcs11-tool", *login, *flags)

    def generate(self, label, curve, id):
        """The key is made in the token, and cannot be taken out."""
        self.tool("--keypairgen", "--key-type", f"EC:{curve}", "--label", label, "--id", id)
        return f"pkcs11:token=vault;object={label.replace(' ', '%20')}"


@pytest.fixture
def token(tmp_path_factory):
    return Token(Path(tmp_path_factory.mktemp("token")))


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
