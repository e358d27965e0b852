"""What a release stored opens, whole, in this one. Each folder was written by its commit."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

from support import PROGRAMS, ROOT, Bench

RELEASES = sorted(path for path in (ROOT / "test-vectors/released").iterdir() if path.is_dir())
SAMPLES = {
    *["old.priv", "old.pub", "covered.parquet", "uncovered.parquet", "report.json"],
    *["covered.seal", "covered.seal.rows", "seal-state.json", "trail.jsonl", "trail.pub"],
    *["scout.jwt", "made-at.txt", "bundle.json", "pins.json", "pins.json.state"],
}


class Release(Bench):
    def read(self, name):
        return (self.folder / name).read_text("utf-8")

    def report(self, table, *args, code=0):
        done = self.run("audit", table, "--public-key", "old.pub", "--json", *args, code=code)
        return json.loads(done.stdout)

    def verify(self, code=0):
        flags = ["--credential", "scout.jwt", "--audience", "api.example.net"]
        flags += ["--trust-bundle", "bundle.json", "--pin-store", "pins.json"]
        flags += ["--at", self.read("made-at.txt").strip()]
        return self.run("verify", *flags, code=code, program=PROGRAMS / "agentpin").stdout


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path):
    assert {path.name for path in request.param.iterdir()} == SAMPLES, "a sample has no test"
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return Release(tmp_path)


@pytest.mark.parametrize("table", ["covered.parquet", "uncovered.parquet"])
def test_its_pins_verify_and_its_private_key_signs_more(release, table):
    assert release.report(table, "--allow-uncovered")["verified_ok"] == 5
    [row, *_] = pq.read_table(release.folder / table).to_pylist()
    model = json.loads(row.pop("vectorpin"))["model"]
    flags = ["--chunks", release.jsonl([row | {"id": "new"}]), "--model", model]
    release.run("ingest", table, *flags, "--private-key", "old.priv")
    assert release.report(table, "--allow-uncovered")["verified_ok"] == 6


@pytest.mark.parametrize("key", ["old", "k"])
def test_its_pins_are_upgraded_to_cover_their_records(release, key):
    table, path = "uncovered.parquet", release.folder / "uncovered.parquet"
    assert release.report(table, code=1)["codes"] == {"UNCOVERED": 5}
    before = pq.read_table(path)
    model = json.loads(before["vectorpin"][0].as_py())["model"]
    flags = [
        "--rotate",
        "--model",
        model,
        "--private-key",
        f"{key}.priv",
        "--public-key",
        "old.pub",
    ]
    assert "UNCOVERED" in release.run("sign", table, *flags, code=1).stdout
    release.run("sign", table, *flags, "--allow-uncovered")
    after = pq.read_table(path)
    assert after.drop_columns("vectorpin") == before.drop_columns("vectorpin")
    release.run("audit", table, "--public-key", f"{key}.pub")

    pq.write_table(after.append_column("acl", [["all", *[None] * 4]]), path)
    assert '"acl"' in release.run("audit", table, "--public-key", f"{key}.pub", code=1).stdout


def test_its_seal_holds_and_its_row_list_names_a_lost_row(release):
    flags = ["--seal", "covered.seal", "--seal-state", "seal-state.json"]
    assert release.report("covered.parquet", *flags)["intact"]

    table = pq.read_table(release.folder / "covered.parquet")
    pq.write_table(table.slice(1), release.folder / "covered.parquet")
    findings = release.report("covered.parquet", *flags, code=1)["findings"]
    assert (table["id"][0].as_py(), "ROW_MISSING") in [(f["id"], f["code"]) for f in findings]


def test_a_new_seal_follows_its_seal_and_its_state_then_refuses_the_old_one(release):
    flags = ["--private-key", "old.priv", "--seal-state", "seal-state.json", "--json"]
    done = release.run(
        "seal", "covered.parquet", "--previous", "covered.seal", "--output", "next.seal", *flags
    )
    assert json.loads(done.stdout)["seal"]["sequence"] == 2
    stale = ["--seal", "covered.seal", "--seal-state", "seal-state.json"]
    assert not release.report("covered.parquet", *stale, code=1)["intact"]


def test_its_signed_report_verifies(release):
    release.run("verify-report", "report.json", "--public-key", "old.pub")
    release.write("report.json", release.read("report.json").replace('"total": 5', '"total": 6'))
    release.run("verify-report", "report.json", "--public-key", "old.pub", code=1)


def test_its_credential_verifies_by_its_bundle_and_no_pin_is_lost(release):
    before = [json.loads(release.read(name)) for name in ("pins.json", "pins.json.state")]
    assert json.loads(release.verify())["valid"]
    assert [json.loads(release.read(name)) for name in ("pins.json", "pins.json.state")] == before

    for key in before[0][0]["pinned_keys"]:
        key["public_key_hash"] = key["public_key_hash"][::-1]
    release.write("pins.json", json.dumps(before[0]))
    assert "KEY_PIN_MISMATCH" in release.verify(code=1)


def test_its_trail_verifies(release):
    command = ["verify-intent", "trail.jsonl", "--public-key", "trail.pub"]
    release.run(*command, program=PROGRAMS / "agentgate")
    release.write("trail.jsonl", release.read("trail.jsonl").replace("echo", "exec", 1))
    release.run(*command, code=2, program=PROGRAMS / "agentgate")
