"""Seals, proofs and signed reports, as the program offers them."""

import json
import os

import pytest

from support import found, rows

SEAL, STATE = ["--seal", "docs.seal"], ["--seal-state", "state"]
ACCEPT, NO_STATE = "--accept-changes", "--no-seal-state"
WHOLE = (None, "SEAL_MISMATCH")


@pytest.fixture
def sealed(bench):
    bench.ingest(rows(5))
    return bench.seal()["seal"]


def read(bench, name):
    return (bench.folder / name).read_bytes()


def copy_seal(bench, name):
    for ending in ("", ".rows"):
        bench.write(name + ending, read(bench, f"docs.seal{ending}"))
    return ["--seal", name]


def ring(bench, **limits):
    """A ring of the keys that are named, each with its limits."""
    keys = json.loads(
        bench.run("inspect", "--jwks", *(f"{key_id}.pub" for key_id in limits)).stdout
    )["keys"]
    keys = [key | limits[key["kid"]] for key in keys]
    return ["--keyring", bench.write("ring.json", json.dumps({"keys": keys}))]


def test_compaction_changes_nothing(bench):
    for start in range(0, 30, 10):
        bench.ingest(rows(30)[start : start + 10])
    bench.table().delete("id = 'r4'")
    seal = bench.seal()["seal"]
    bench.table().optimize()
    report = bench.audit(*SEAL)
    assert (report["seal"]["sequence"], report["root"], report["total"]) == (1, seal["root"], 29)
    assert report["signatures_presumed"] and not bench.audit()["signatures_presumed"]
    assert not {"deleted rows", "later seals"} & set(report["not_checked"])
    assert "is intact, and is as in seal 1" in bench.audit_text(*SEAL).stdout


@pytest.mark.parametrize("change", ["added", "replaced", "removed"])
def test_a_change_is_shown_and_sealed_only_once_it_is_accepted(bench, sealed, change):
    before = read(bench, "docs.seal"), read(bench, "docs.seal.rows")
    if change == "removed":
        bench.table().delete("id = 'r1'")
    else:
        bench.ingest([rows(2)[1] | {"id": "r1" if change == "replaced" else "r9", "text": "new"}])
    report = bench.seal(code=1)
    assert (report["seal"], report["stopped"], report["changes"][change]["count"]) == (
        None,
        True,
        1,
    )
    flags = ["--private-key", "k.priv", "--output", "docs.seal"]
    shown = bench.run("seal", *bench.place(), *flags, code=1).stdout
    assert f"1 {change}" in shown and "--accept-changes" in shown
    assert (read(bench, "docs.seal"), read(bench, "docs.seal.rows")) == before
    assert bench.seal(ACCEPT)["seal"]["sequence"] == 2
    assert bench.seal()["seal"]["sequence"] == 3


def test_a_table_with_findings_is_not_sealed_and_the_last_seal_stays(bench, sealed):
    before = read(bench, "docs.seal"), read(bench, "docs.seal.rows")
    bench.table().update("id = 'r1'", {"text": "poison"})
    report = bench.seal(code=1)
    assert (report["seal"], found(report["audit"])) == (None, [("r1", "SOURCE_MISMATCH")])
    assert (read(bench, "docs.seal"), read(bench, "docs.seal.rows")) == before
    assert not list(bench.folder.glob(".tmp*"))


def test_sealing_again_reports_what_changed(bench, sealed):
    first = bench.audit(*SEAL)["seal"]["hash"]
    bench.table().delete("id = 'r0'")
    bench.ingest([rows(6)[5], rows(6)[1] | {"text": "new"}])
    report = bench.seal("--previous", "docs.seal", ACCEPT, output="next.seal")
    changes = {kind: change["ids"] for kind, change in report["changes"].items()}
    assert changes == {"added": ["r5"], "replaced": ["r1"], "removed": ["r0"]}
    assert (report["seal"]["sequence"], report["seal"]["previous"]) == (2, first)
    flags = ["--private-key", "k.priv", "-o", "docs.seal", ACCEPT, NO_STATE]
    text = bench.run("seal", *bench.place(), *flags).stdout
    assert "Since the last seal: 1 added, 1 replaced, 1 removed." in text and "removed  r0" in text


def test_a_dry_run_lists_every_change_and_seals_nothing(bench):
    bench.ingest(rows(1200))
    bench.seal()
    before = read(bench, "docs.seal")
    bench.table().delete("id != 'r0'")
    report = bench.seal("--dry-run", "--changes", "changes.jsonl")
    assert (report["seal"], report["changes"]["removed"]["count"]) == (None, 1199)
    changes = [json.loads(line) for line in read(bench, "changes.jsonl").splitlines()]
    changes.sort(key=lambda change: int(change["id"][1:]))
    assert changes == [{"id": f"r{row}", "change": "removed"} for row in range(1, 1200)]
    assert read(bench, "docs.seal") == before


@pytest.mark.parametrize("lost", ["list", "key"])
def test_no_seal_follows_blindly_unless_it_is_told_to(bench, sealed, lost):
    bench.table().delete("id = 'r0'")
    bench.key("old")
    if lost == "list":
        (bench.folder / "docs.seal.rows").unlink()
        (bench.folder / "docs.seal.index").unlink()
    else:
        bench.seal(*ring(bench, k={}), ACCEPT, key="old")
    flags = ring(bench, old={"revoked": True})
    seal = ["seal", *bench.place(), "--private-key", "k.priv", "-o", "docs.seal", *flags]
    assert "--allow-unknown-changes" in bench.run(*seal, code=2).stderr
    assert bench.seal(*flags, "--allow-unknown-changes")["changes"] is None


def test_a_log_never_takes_the_place_of_a_seal_or_its_state(bench, sealed):
    bench.audit(*SEAL, *STATE)
    names = ["docs.seal", "docs.seal.rows", "state"]
    before = [read(bench, name) for name in names]
    for name in names:
        bench.audit_text("--findings", name, code=2)
    seal = ["seal", *bench.place(), "--private-key", "k.priv", "-o", "new"]
    for flags in (["--findings", "new"], ["--changes", "./new.rows"], ["--seal-state", "new"]):
        bench.run(*seal, *flags, code=2)
    bench.write("new.rows", "precious")
    bench.run(*seal, code=2)
    assert [read(bench, name) for name in [*names, "new.rows"]] == [*before, b"precious"]


@pytest.mark.parametrize("output", ["k.priv", "other.seal"])
def test_no_other_file_is_written_over(bench, sealed, output):
    bench.seal("--timestamp", "2026-01-01T00:00:00Z", NO_STATE, output="other.seal")
    before = read(bench, output)
    flags = ["--private-key", "k.priv", "--previous", "docs.seal", "--output", output]
    bench.run("seal", *bench.place(), *flags, code=2)
    assert read(bench, output) == before


def test_the_state_refuses_an_older_seal_and_a_fork(bench, sealed):
    old = copy_seal(bench, "old.seal")
    fork = ["--previous", "old.seal", "--timestamp", "2026-01-01T00:00:00Z", NO_STATE]
    bench.seal(*fork, output="fork.seal")
    bench.seal(NO_STATE)
    assert "later seals" not in bench.audit(*SEAL, *STATE)["not_checked"]
    assert bench.audit(*old, NO_STATE)["intact"]
    assert found(bench.audit(*old, *STATE, code=1)) == [(None, "SEAL_STALE")]
    assert found(bench.audit("--seal", "fork.seal", *STATE, code=1)) == [(None, "SEAL_FORKED")]
    done = bench.search([1] * 4, *old, *STATE, code=1)
    assert "SEAL_STALE" in done.stderr and not done.stdout
    seal = ["seal", *bench.place(), "--private-key", "k.priv", *STATE, "--output"]
    # One seal ahead is what a stopped run leaves.
    bench.seal("--previous", "docs.seal", NO_STATE, output="next.seal")
    bench.seal("--previous", "next.seal", NO_STATE, output="ahead.seal")
    for output in ("old.seal", "new.seal", "ahead.seal"):
        assert "remembers seal 2" in bench.run(*seal, output, code=2).stderr
    second = copy_seal(bench, "second.seal")
    bench.seal(*STATE)
    assert found(bench.audit(*second, *STATE, code=1)) == [(None, "SEAL_STALE")]


def test_a_damaged_state_is_an_error_and_is_kept(bench, sealed):
    bench.write("state", "{")
    assert "cannot use" in bench.audit_text(*SEAL, *STATE, code=2).stderr
    assert read(bench, "state") == b"{"


@pytest.mark.parametrize("damage", ["absent", "pipe", "forged", "broken"])
def test_a_row_list_counts_only_if_it_gives_the_root(bench, sealed, damage):
    (bench.folder / "docs.seal.index").unlink()
    lines = read(bench, "docs.seal.rows").splitlines(keepends=True)
    bench.write("docs.seal.rows", b"".join(lines[1:]) if damage == "forged" else b"[")
    if damage in ("absent", "pipe"):
        (bench.folder / "docs.seal.rows").unlink()
    if damage == "pipe":
        os.mkfifo(bench.folder / "docs.seal.rows")
    assert bench.audit(*SEAL)["intact"]
    assert "row list" in bench.search([1] * 4, *SEAL, code=2).stderr
    bench.table().delete("id = 'r0'")
    report = bench.audit(*SEAL, code=1)
    assert found(report) == [WHOLE] and "cannot be named" in report["findings"][0]["detail"]


def test_the_finding_on_the_whole_comes_first_among_thousands(bench):
    bench.ingest(rows(1500))
    bench.seal()
    bench.table().delete("id != 'r0'")
    report = bench.audit(*SEAL, "--findings", "all.jsonl", code=1)
    assert report["codes"] == {"ROW_MISSING": 1499, "SEAL_MISMATCH": 1}
    assert report["findings"][0]["code"] == "SEAL_MISMATCH" and len(report["findings"]) == 1000
    assert len(read(bench, "all.jsonl").splitlines()) == 1500
    text = bench.audit_text(*SEAL, code=1).stdout
    assert "it has 1500, and the table has 1" in text and "and 1479 more" in text


def test_a_sealed_audit_is_as_strict_as_any(bench, sealed):
    for flags, code in [
        (["--model", "other"], "MODEL_MISMATCH"),
        (["--tenant-id", "acme"], "TENANT_MISMATCH"),
    ]:
        assert bench.audit(*SEAL, *flags, code=1)["codes"] == {code: 5}
    assert "--no-source" in bench.audit_text(*SEAL, "--no-source", code=2).stderr
    bench.audit_text(*SEAL, "--allow-unpinned", code=2)
    assert bench.audit(*SEAL, "--collection-id", "b", code=1)["codes"] == {"COLLECTION_MISMATCH": 6}


def test_a_key_of_its_own_seals_the_rows_of_others(bench):
    bench.ingest([row | {"url": "u"} for row in rows(3)], "--cover", "url")
    bench.key("sealer")
    assert bench.seal(key="sealer", code=1)["audit"]["codes"] == {"UNKNOWN_KEY": 3}
    assert list(bench.seal(*ring(bench, k={}), key="sealer")["seal"]["keys"]) == ["k"]
    assert found(bench.audit(*SEAL, code=1)) == [(None, "UNKNOWN_KEY")]
    for limits, codes in [
        ({"k": {}, "sealer": {"collections": ["docs"]}}, {}),
        ({"k": {}, "sealer": {"collections": ["other"]}}, {"KEY_NOT_ALLOWED": 1}),
        ({"k": {"seals": False}, "sealer": {}}, {}),
        ({"k": {}, "sealer": {"seals": False}}, {"KEY_NOT_ALLOWED": 1}),
        ({"k": {"revoked": True}, "sealer": {}}, {"KEY_REVOKED": 3}),
        ({"k": {"valid_until": "2020-01-01T00:00:00Z"}, "sealer": {}}, {"KEY_EXPIRED": 3}),
    ]:
        assert (
            bench.audit(*SEAL, *ring(bench, **limits), key=None, code=len(codes))["codes"] == codes
        )
    flags = ["--private-key", "sealer.priv", *ring(bench, k={}, sealer={"collections": ["other"]})]
    assert "may not sign" in bench.run("seal", *bench.place(), *flags, "-o", "x", code=2).stderr


def test_rows_of_a_stolen_key_are_signed_again_only_if_a_seal_holds_them(bench):
    bench.ingest(rows(4))
    bench.key("sealer"), bench.key("new")
    bench.seal(*ring(bench, k={}), key="sealer")
    old = [*copy_seal(bench, "old.seal"), NO_STATE]
    bench.ingest([rows(5)[4], rows(5)[0] | {"text": "the thief's"}])
    keys = ring(bench, k={"revoked": True}, sealer={}, new={})
    for flags in ([], ["--resign-failing"]):
        report = bench.sign_json("--rotate", *keys, *flags, key="new", code=1)
        assert (report["codes"], report["commits"]) == ({"KEY_REVOKED": 5}, 0)
    for rotated, kept in [(3, 0), (0, 3)]:
        report = bench.sign_json("--rotate", *keys, *SEAL, key="new", code=1)
        assert (report["rotated"], report["kept"]) == (rotated, kept)
        assert found(report) == [("r0", "ROW_REPLACED"), ("r4", "ROW_ADDED")]
    assert bench.audit(*SEAL, *keys, key=None, code=1)["verified_ok"] == 3
    keys = ring(bench, k={"revoked": True}, sealer={"revoked": True})
    assert "KEY_REVOKED" in bench.sign("--rotate", *keys, *old, key="new", code=2).stderr


@pytest.mark.parametrize("why", ["an old copy", "a key that may not seal"])
def test_a_recovery_that_cannot_advance_the_seal_leaves_it_as_it_is(bench, sealed, why):
    bench.key("new")
    is_copy, before = why == "an old copy", read(bench, "docs.seal")
    flags = [*ring(bench, k={}, new={"seals": is_copy}), *SEAL, *[NO_STATE] * is_copy]
    done = bench.sign("--rotate", *flags, key="new")
    assert "Signed 5 rows" in done.stdout and "the seal stays as it is" in done.stderr
    assert read(bench, "docs.seal") == before


def test_one_row_is_proved_without_the_others(bench, sealed):
    def verify(row, proof, code):
        files = ["--pin", bench.write("pin.json", row["vectorpin"])]
        files += ["--source", bench.write("text.txt", row["text"])]
        files += ["--vector", bench.write("vector.json", json.dumps(row["vector"]))]
        files += [*SEAL, "--proof", bench.write("proof.json", json.dumps(proof))]
        return bench.run("verify-pin", "--public-key", "k.pub", *files, code=code).stderr

    proof = json.loads(bench.run("prove", *SEAL, "--record-id", "r2").stdout)
    assert "no row" in bench.run("prove", *SEAL, "--record-id", "r9", code=1).stderr
    (bench.folder / "docs.seal.rows").unlink()
    stored = {row["id"]: row for row in bench.rows()}
    assert 'the row "r2" of seal 1' in verify(stored["r2"], proof, 0)
    assert "[seal_mismatch]" in verify(stored["r3"], proof, 2)
    assert "[proof_invalid]" in verify(stored["r2"], proof | {"leaves": proof["leaves"][::-1]}, 2)
    bench.ingest([rows(5)[2] | {"text": "later"}])
    [later] = [row for row in bench.rows() if row["id"] == "r2"]
    assert "[row_replaced]" in verify(later, proof, 2)


def test_a_signed_report_is_evidence_of_a_pass_or_a_failure(bench, sealed):
    def verify(name, *flags, code=0, key="auditor"):
        return bench.run("verify-report", name, "--public-key", f"{key}.pub", *flags, code=code)

    bench.key("auditor")
    signing = ["--report-key", "auditor.priv", "--report"]
    printed = bench.audit(*SEAL, *signing, "good.json")
    assert json.loads(verify("good.json", "--json").stdout)["report"] == printed
    assert "docs was intact" in verify("good.json", "--require-intact").stdout
    assert '["model","tenant"]' in verify("good.json").stdout
    assert "COLLECTION_MISMATCH" in verify("good.json", "--collection-id", "b", code=1).stderr
    assert "UNKNOWN_KEY" in verify("good.json", key="k", code=1).stderr
    assert "never overwritten" in bench.audit_text(*signing, "good.json", code=2).stderr

    bench.table().update("id = 'r1'", {"id": "\x1b[2J\u202e"})
    bench.audit(*SEAL, *signing, "bad.json", code=1)
    assert "FAILED its audit" in verify("bad.json", code=1).stdout
    assert read(bench, "bad.json").isascii()
    verify("bad.json", "--allow-failed")
    verify("bad.json", "--allow-failed", "--require-intact", code=1)
    bench.write(
        "edited.json", read(bench, "bad.json").replace(b'"intact": false', b'"intact": true')
    )
    assert "SIGNATURE_INVALID" in verify("edited.json", "--allow-failed", code=1).stderr
    assert "REPORT_INVALID" in verify("docs.seal", key="k", code=1).stderr


def test_a_seal_is_no_key_ring(bench, sealed):
    assert sealed["root"] in bench.run("inspect", "docs.seal").stdout
    bench.run("inspect", "--jwks", "docs.seal", code=1)
    bench.audit_text("--keyring", "docs.seal", key=None, code=2)
