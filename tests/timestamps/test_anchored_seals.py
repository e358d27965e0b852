"""A timestamp holds a collection to one seal in its history, however the seal advances."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from servers.tsa import days
from support import Bench, rows

ROWS = rows(6)


class Sealed(Bench):
    def __init__(self, folder, tsa):
        super().__init__(folder)
        self.tsa, self.file = tsa, folder / "docs.seal"
        self.flags = ["--seal", "docs.seal", "--tsa-cert", tsa.root]
        self.ingest(ROWS[:3])
        self.seal()

    def anchor(self, *flags, code=0):
        return self.run("anchor", "docs.seal", "--tsa", self.tsa.url, *flags, code=code)

    def advance(self, row):
        self.ingest([row], "--seal", "docs.seal")

    def newest(self):
        return json.loads(self.file.read_bytes())

    def anchored(self):
        return self.audit(*self.flags)["anchored"]

    def failure(self):
        done = self.audit_text(*self.flags, code=1)
        assert "ANCHOR_INVALID" in done.stdout + done.stderr
        assert "ANCHOR_INVALID" in self.audit_text(*self.flags, "--json", code=1).stdout
        return done.stdout + done.stderr


@pytest.fixture
def sealed(tmp_path, tsa):
    return Sealed(tmp_path, tsa)


def test_we_and_openssl_accept_the_stored_token(sealed, tsa):
    seal, said = sealed.newest(), sealed.anchor("--tsa-cert", tsa.root).stdout
    assert tsa.openssl_accepts(sealed.file)
    anchored = sealed.anchored()
    own = {"sequence": seal["sequence"], "signed_at": seal["signed_at"], "later_seals": 0}
    assert anchored == own | {"time": anchored["time"]}
    assert said == f"wrote docs.seal.tsr: seal {seal['sequence']} existed by {anchored['time']}\n"
    sentence = f"which is dated {seal['signed_at']}, existed by {anchored['time']}"
    for done in [sealed.audit_text(*sealed.flags), sealed.search(ROWS[0]["vector"], *sealed.flags)]:
        assert sentence in done.stdout + done.stderr


def test_an_advanced_seal_reports_its_anchored_ancestor(sealed, tsa):
    sealed.advance(ROWS[3])
    sealed.anchor()
    first, copy = sealed.anchored(), sealed.folder / sealed.write("copy", sealed.file.read_bytes())
    sealed.advance(ROWS[4])
    sealed.advance(ROWS[5])
    later = sealed.newest()["sequence"] - first["sequence"]
    assert later >= 2 and sealed.anchored() == first | {"later_seals": later}
    assert f"the {later} seals after it are not anchored" in sealed.audit_text(*sealed.flags).stdout

    assert "kept the earlier timestamp as docs.seal.tsr.1" in sealed.anchor().stdout
    assert sealed.anchored()["sequence"] == sealed.newest()["sequence"]
    assert tsa.openssl_accepts(sealed.file) and tsa.openssl_accepts(copy, f"{sealed.file}.tsr.1")


def test_a_seal_that_is_advanced_and_anchored_during_an_audit_passes(sealed, tsa):
    audited, pipe = sealed.newest()["sequence"], sealed.folder / "pipe"
    os.mkfifo(pipe)

    def write():
        # The audit reads the certificates after the rows, and waits there.
        with pipe.open("wb") as certificates:
            sealed.advance(ROWS[3])
            sealed.anchor()
            certificates.write(tsa.root.read_bytes())

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            anchored = sealed.audit("--seal", "docs.seal", "--tsa-cert", pipe)["anchored"]
        finally:
            # An audit that never opened the pipe must not leave the writer waiting.
            with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb"):
                writer.result()
    assert (anchored["sequence"], anchored["later_seals"]) == (audited, 0)


def test_one_pin_is_held_to_the_timestamp_too(sealed):
    row = sealed.rows()[0]
    proof = sealed.run("prove", "--seal", "docs.seal", "--record-id", row["id"]).stdout
    files = {"--pin": row["vectorpin"], "--source": row["text"], "--proof": proof}
    flags = [word for flag, text in files.items() for word in (flag, sealed.write(flag[2:], text))]
    flags += ["--vector", sealed.npy(np.array(row["vector"], "f4")), "--public-key", "k.pub"]
    assert "[anchor_invalid]" in sealed.run("verify-pin", *flags, *sealed.flags, code=2).stderr
    sealed.anchor()
    assert "existed by" in sealed.run("verify-pin", *flags, *sealed.flags).stderr


def test_a_missing_untrusted_or_foreign_token_fails(sealed, tsa, start_tsa):
    assert "there is no timestamp docs.seal.tsr" in sealed.failure()
    sealed.search(ROWS[0]["vector"], *sealed.flags, code=1)
    other = start_tsa()
    sealed.write("docs.seal.tsr", other.respond(other.query(sealed.file, "-cert")))
    assert "is not trusted" in sealed.failure()
    sealed.write("docs.seal.tsr", tsa.respond(tsa.query(tsa.root, "-cert")))
    assert "is not for this seal" in sealed.failure()


def test_a_history_that_was_made_anew_fails(sealed, tsa, tmp_path):
    (tmp_path / "anew").mkdir()
    anew = Sealed(tmp_path / "anew", tsa)
    sealed.anchor()
    anew.write("docs.seal.tsr", (tmp_path / "docs.seal.tsr").read_bytes())
    anew.advance(ROWS[3])
    assert "is not for this seal" in anew.failure()


def test_a_seal_that_is_dated_after_its_timestamp_fails(sealed, tsa):
    then, signed_at = days(-1), sealed.newest()["signed_at"]
    both = f"dated {signed_at}, but its timestamp says that it existed by {then:%Y-%m-%dT%H:%M:%SZ}"
    tsa.set_clock(then)
    assert both in sealed.anchor(code=2).stderr and not list(sealed.folder.glob("*.tsr"))
    sealed.write("docs.seal.tsr", tsa.sign(tsa.content(tsa.query(sealed.file, "-cert"), then)))
    assert both in sealed.failure()

    tsa.set_clock(datetime.now(UTC) - timedelta(minutes=2))
    sealed.anchor()
    assert sealed.anchored()["time"] < signed_at


def test_what_cannot_be_read_is_an_error_and_not_a_finding(sealed, tsa):
    done = sealed.audit_text("--seal", "docs.seal", "--tsa-cert", "absent.pem", code=2)
    assert "cannot read absent.pem" in done.stderr
    for file in ("absent.seal", "k.pub"):
        sealed.run("anchor", file, "--tsa", tsa.url, code=2)
    assert not tsa.requests
