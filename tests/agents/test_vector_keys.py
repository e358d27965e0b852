"""One trust root: a domain publishes its vector keys, and audits find them over TLS on loopback."""

import json
import os
import ssl
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from identities import wait_for
from pinproof import PinproofError, seals
from pinproof.stores import Guard
from pinproof.vectorpin import Signer, Verifier
from support import MODEL, ROOT, Bench, found, rows

SEAL, PINS = ["--seal", "docs.seal"], ["--pin-store", "pins.json"]
EARLIER = ["--timestamp", (datetime.now(UTC) - timedelta(hours=1)).isoformat()]
LATER = ["--timestamp", (datetime.now(UTC) + timedelta(hours=1)).isoformat()]


@pytest.fixture
def site(tmp_path, org, authority, serve, monkeypatch):
    """The key `k` has signed three rows, and a.test publishes it from a running server."""
    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    bench = Bench(tmp_path)
    bench.ingest(rows(3), *EARLIER)
    chain, key = authority.issue("a.test")
    server = serve(org, "--tls-cert", chain, "--tls-key", key, "--revocation-max-age", 0)
    route = f"a.test:443:127.0.0.1:{server.port}"
    trust = ["--trust", "a.test", "--trust-ca-cert", authority.certificate, "--connect-to", route]

    ring = org.discovery.with_name("vectorpin-keys.json")
    context = ssl.create_default_context(cafile=authority.certificate)
    context.check_hostname = False
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def is_served(path):
        url = f"https://127.0.0.1:{server.port}/.well-known/{path.name}"
        with suppress(HTTPError), urlopen(url, context=context) as response:
            return response.read() == path.read_bytes()

    def settle():
        wait_for(lambda: all(map(is_served, (org.discovery, org.revocations, ring))))

    def edit(*args):
        org.run(*args)
        settle()

    def audit(*args, code=0):
        return bench.audit(*trust, *args, key=None, code=code)

    def refusal(*args):
        return bench.audit_text(*trust, *args, key=None, code=2).stderr

    assert "DISCOVERY_FETCH_FAILED" in refusal()
    edit("vector-keys", "add", tmp_path / "k.pub", "--model", MODEL, "--collection", "docs")
    return SimpleNamespace(**locals())


def test_revoking_the_key_fails_the_audit_with_a_seal_and_without(site):
    site.bench.seal(*site.trust)
    assert site.audit()["verified_ok"] == site.audit(*SEAL)["verified_ok"] == 3
    search = [
        "search",
        "db",
        "--table",
        "docs",
        "--vector",
        site.bench.write("q.json", "[1,1,1,1]"),
    ]
    site.bench.run(*search, *site.trust, *SEAL)

    site.edit("revoke", "--key", "k", "--reason", "key_compromise")
    revoked = [(f"r{row}", "KEY_REVOKED") for row in range(3)]
    assert found(site.audit(code=1)) == revoked
    assert found(site.audit(*SEAL, code=1)) == [*revoked, (None, "KEY_REVOKED")]
    assert site.bench.run(*search, *site.trust, code=1).stdout.count("KEY_REVOKED") == 3
    assert json.loads(site.ring.read_bytes())["keys"][0]["revoked"] is True
    assert "stays" in site.org.run("vector-keys", "remove", "k", code=1).stderr


def test_a_seal_by_a_sound_key_does_not_save_the_rows_of_a_revoked_one(site, tmp_path):
    site.bench.key("sealer")
    flags = ["--private-key", "sealer.priv", *site.trust, "-o", "docs.seal"]
    assert "does not publish" in site.bench.run("seal", *site.bench.place(), *flags, code=2).stderr
    assert "does not publish" in site.bench.sign(*site.trust, key="sealer", code=2).stderr
    site.edit("vector-keys", "add", tmp_path / "sealer.pub")
    site.bench.seal(*site.trust, key="sealer")
    site.edit("revoke", "--key", "k", "--reason", "policy_violation")
    assert site.audit(*SEAL, code=1)["codes"] == {"KEY_REVOKED": 3}
    assert site.bench.sign_json("--rotate", *site.trust, *SEAL, key="sealer")["rotated"] == 3
    assert site.audit(*SEAL)["intact"]


def test_only_superseded_keeps_earlier_pins_and_a_revocation_never_weakens(site):
    site.bench.ingest([rows(4)[3]], *LATER)
    site.edit("revoke", "--key", "k", "--reason", "superseded")
    assert found(site.audit(code=1)) == [("r3", "KEY_REVOKED")]
    again = site.org.run("revoke", "--key", "k", "--reason", "superseded", code=1)
    assert "revoked already" in again.stderr
    site.edit("revoke", "--key", "k", "--reason", "key_compromise")
    assert site.audit(code=1)["codes"] == {"KEY_REVOKED": 4}


def test_a_key_is_held_to_its_models_and_collections(site):
    site.bench.ingest(rows(2), table="other")
    assert site.bench.audit(*site.trust, table="other", key=None, code=1)["codes"] == {
        "KEY_NOT_ALLOWED": 2
    }
    site.bench.create(rows(2))
    site.bench.sign("--trust-unpinned", model="another")
    assert site.audit(code=1)["codes"] == {"KEY_NOT_ALLOWED": 2}


def test_a_key_for_rows_alone_cannot_seal(site, tmp_path):
    site.bench.key("rows")
    site.edit("vector-keys", "add", tmp_path / "rows.pub", "--no-seals")
    flags = ["--private-key", "rows.priv", *site.trust, "-o", "docs.seal"]
    assert (
        "may not sign seals" in site.bench.run("seal", *site.bench.place(), *flags, code=2).stderr
    )
    site.bench.seal("--public-key", "k.pub", key="rows")
    assert found(site.audit(*SEAL, code=1)) == [(None, "KEY_NOT_ALLOWED")]


def test_a_signed_or_recent_list_can_be_required(site):
    revocations = json.loads(site.org.revocations.read_bytes())
    del revocations["signature"]
    site.org.revocations.write_text(json.dumps(revocations | {"updated_at": EARLIER[1]}))
    site.settle()
    assert site.audit()["intact"]
    assert "must be signed" in site.refusal("--require-signed-revocations")
    assert "60 seconds old" in site.refusal("--max-revocation-age", 60)


def test_a_ring_may_not_go_back(site):
    old = site.ring.read_bytes()
    site.edit("vector-keys", "remove", "k")
    assert site.audit(*PINS, code=1)["codes"] == {"UNKNOWN_KEY": 3}
    site.ring.write_bytes(old)
    site.settle()
    assert "DISCOVERY_INVALID" in site.refusal(*PINS)
    assert site.audit()["intact"]


def test_an_edited_ring_is_neither_served_nor_signed_again_unseen(site, tmp_path):
    ring = json.loads(site.ring.read_bytes())
    del ring["keys"][0]["models"]
    site.ring.write_text(json.dumps(ring))
    wait_for(lambda: site.server.log("cannot reload"))
    assert site.audit()["intact"]
    assert "signature" in site.org.run("check", code=1).stdout
    site.bench.key("other")
    for command in (["add", tmp_path / "other.pub"], ["resign"], ["remove", "k"]):
        assert "--unverified" in site.org.run("vector-keys", *command, code=1).stderr
    site.edit("vector-keys", "resign", "--unverified")
    site.org.run("check")


def test_the_ring_follows_a_rotation_of_the_domains_key(site):
    assert site.audit(*PINS)["intact"]
    site.edit("rotate")
    site.edit("revoke", "--key", site.org.kid, "--reason", "superseded")
    assert json.loads(site.ring.read_bytes())["kid"] != site.org.kid
    assert site.audit(*PINS)["intact"]


def test_the_ring_of_a_stolen_domain_key_is_refused_until_it_is_reviewed(site):
    site.edit("rotate", "--endorse-with", site.org.standby)
    site.edit("revoke", "--key", site.org.kid, "--reason", "key_compromise")
    assert "KEY_NOT_FOUND" in site.refusal()
    site.edit("vector-keys", "resign", "--unverified")
    assert site.audit()["intact"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [([], "two keys have the id"), (["--key-id", "KID"], "id of an AgentPin key")],
)
def test_an_id_is_given_once(site, tmp_path, flags, cause):
    flags = [site.org.kid if flag == "KID" else flag for flag in flags]
    assert cause in site.org.run("vector-keys", "add", tmp_path / "k.pub", *flags, code=1).stderr
    assert "private key" in site.org.run("vector-keys", "add", tmp_path / "k.priv", code=1).stderr


def test_the_ring_travels_beside_a_bundle(site, tmp_path):
    bundle = ["bundle", *site.org.files, "--vector-keys", site.ring, "-o", tmp_path / "bundle.json"]
    offline = ["--trust", "a.test", "--trust-bundle", "bundle.json"]
    site.org.run(*bundle)
    assert site.bench.audit(*offline, key=None)["intact"]
    site.org.run("revoke", "--key", "k", "--reason", "key_compromise")
    site.org.run(*bundle)
    assert site.bench.audit(*offline, key=None, code=1)["codes"] == {"KEY_REVOKED": 3}


def test_pythons_verified_reads_hear_of_a_revocation_and_of_an_outage(site, authority):
    network = {"ca_certificates": authority.certificate.read_text(), "connect_to": [site.route]}
    fresh, lazy = (Verifier.from_domain("a.test", refresh=age, **network) for age in (0, 3600))
    table = site.bench.table().to_arrow()
    assert Guard(verifier=fresh).check("docs", table) == []
    site.edit("revoke", "--key", "k", "--reason", "key_compromise")
    assert [finding.code for finding in Guard(verifier=fresh).check("docs", table)] == [
        "KEY_REVOKED"
    ] * 3
    assert Guard(verifier=lazy).check("docs", table) == []
    with pytest.raises(PinproofError, match="does not publish"):
        seals.seal(Guard(verifier=lazy, signer=Signer.generate("new")), "docs", table, "unused")
    with pytest.raises(PinproofError, match="only the domain"):
        lazy.add_key("mine", site.bench.signer.public_key_bytes())
    site.server.stop()
    with pytest.raises(PinproofError, match="DISCOVERY_FETCH_FAILED") as raised:
        Guard(verifier=fresh).check("docs", table)
    assert raised.value.unavailable


def test_nodes_verified_reads_get_their_keys_by_domain(site, authority):
    def codes():
        script = [os.environ["NODE"], ROOT / "tests/node/by-domain.js", site.bench.folder / "db"]
        done = subprocess.run([*script, authority.certificate, site.route], capture_output=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert codes() == []
    site.edit("revoke", "--key", "k", "--reason", "key_compromise")
    assert codes() == ["KEY_REVOKED"] * 3
