"""Seals in the Python package, against the program's."""

import json
import pickle

import pytest
from wrapped import guard_for, refused

from pinproof import seals
from pinproof.seals import Parts, Seal, SealOptions
from pinproof.stores import Record
from pinproof.stores.lancedb import PinnedTable
from pinproof.vectorpin import Signer
from support import MODEL, Bench, rows

SEAL = ["--seal", "docs.seal", "--model", MODEL]


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    bench.ingest([row | {"url": "u", "note": "n"} for row in rows(5000)], "--cover", "url")
    return bench


def without_version(report):
    return report | {"table_version": None}


def test_each_side_accepts_the_others_seal_and_gives_the_same_report(bench, tmp_path):
    made = seals.seal(guard_for(bench), "docs", bench.table().to_arrow(), tmp_path / "docs.seal")
    assert made and made.changes is None and bench.audit(*SEAL)["root"] == made.seal["root"]
    assert bench.seal()["changes"]["replaced"]["count"] == 0

    guard = guard_for(bench, seal=Seal.open(tmp_path / "docs.seal"))
    assert guard.seal.document["sequence"] == 2
    report = seals.audit(guard, "docs", bench.table().to_arrow())
    assert report and report.json == without_version(bench.audit(*SEAL))
    table = bench.table()
    table.delete("id = 'r1'")
    table.update("id = 'r2'", {"text": "poison"})
    table.update("id = 'r4000'", {"vectorpin": ""})
    table.add(table.to_arrow().slice(7, 1))
    report = seals.audit(guard, "docs", table.to_arrow())
    assert not report and len(report.findings) == 8
    assert report.json == without_version(bench.audit(*SEAL, code=1))


def test_a_sealed_guard_seals_again_with_the_flags_of_the_program(bench, tmp_path):
    bench.seal()
    guard, rows = guard_for(bench, seal=Seal.open(tmp_path / "docs.seal")), bench.table().to_arrow()

    def again(**options):
        return seals.seal(guard, "docs", rows[1:], tmp_path / "docs.seal", SealOptions(**options))

    trial = again(dry_run=True)
    assert not trial and trial.audit and trial.changes["removed"]["ids"] == ["r0"]
    (tmp_path / "docs.seal.rows").unlink()
    assert again(dry_run=True).changes == trial.changes
    (tmp_path / "docs.seal.index").unlink()
    with refused("CHANGES_UNKNOWN"):
        again()
    assert again(allow_unknown_changes=True, state=tmp_path / "state").seal["sequence"] == 2


def test_records_give_the_root_that_their_table_does(bench, tmp_path):
    records = [Record(row["id"], row["vector"], row["text"], row) for row in bench.rows()]
    made = seals.seal(guard_for(bench), "docs", records, tmp_path / "records.seal")
    assert made.seal["root"] == bench.seal()["seal"]["root"]


def test_a_wrapper_refuses_a_hit_that_is_not_in_the_seal(bench, tmp_path):
    bench.seal()
    bench.ingest([rows(1)[0] | {"id": "late", "url": "u"}], "--cover", "url")
    seal, findings = Seal.open(tmp_path / "docs.seal", state=tmp_path / "state"), []

    def nearest(seal):
        guard = guard_for(bench, seal=seal, refill=0, on_finding=findings.append)
        return (
            PinnedTable(bench.table(), guard)
            .search(rows(1)[0]["vector"])
            .limit(2)
            .to_arrow()["id"]
            .to_pylist()
        )

    assert nearest(seal) == ["r0"]
    proved = Seal((tmp_path / "docs.seal").read_bytes(), proofs=[seal.prove("r0")])
    assert nearest(proved) == ["r0"]
    assert [(finding.id, finding.code) for finding in findings] == [
        ("late", "ROW_ADDED"),
        ("late", "SEAL_MISMATCH"),
    ]
    with refused("ROW_LIST_INVALID"):
        nearest(Seal(json.dumps(seal.document)))
    with refused("has no row"):
        seal.prove("late")
    document, listed = (tmp_path / name for name in ("docs.seal", "docs.seal.rows"))
    old = Seal(document.read_bytes(), rows=listed.read_bytes(), state=tmp_path / "state")
    bench.seal("--seal-state", "state", "--accept-changes")
    assert sorted(nearest(seal)) == ["late", "r0"]
    with refused("SEAL_STALE"):
        nearest(old)


def test_changes_wait_to_be_accepted_and_an_older_seal_at_that_path_is_refused(bench, tmp_path):
    guard, path = guard_for(bench), tmp_path / "docs.seal"
    old_rows = bench.table().to_arrow()
    assert seals.seal(guard, "docs", old_rows, path)
    old = {file: file.read_bytes() for file in (path, tmp_path / "docs.seal.rows")}

    def audit(rows, **options):
        return seals.audit(guard_for(bench, seal=Seal.open(path, **options)), "docs", rows)

    fewer = old_rows.slice(1)
    stopped = seals.seal(guard, "docs", fewer, path)
    assert not stopped and stopped.stopped and stopped.changes["removed"]["count"] == 1
    assert seals.seal(guard, "docs", fewer, path, SealOptions(accept_changes=True))
    assert audit(fewer)
    for file, content in old.items():
        file.write_bytes(content)
    assert audit(old_rows).json["codes"] == {"SEAL_STALE": 1}
    assert audit(old_rows, state=False)


def test_a_job_travels_without_a_secret_and_its_parts_are_counted(bench, tmp_path):
    table, guard = bench.table().to_arrow(), guard_for(bench)

    def run(starts, damage=bytes):
        def parts(job):
            sent = pickle.dumps(job)
            assert guard.signer.private_key_bytes() not in sent
            return [damage(pickle.loads(sent).judge(at, table.slice(at, 2000))) for at in starts]

        return parts

    parts = Parts(guard, "docs", 5000)
    assert parts.audit(run([4000, 0, 2000])).json == seals.audit(guard, "docs", table).json
    for faulty in (run([0, 4000]), run([0, 2000, 2000, 4000]), run([0], lambda part: part[:-1])):
        with refused("PARTS_INVALID"):
            parts.seal(faulty, tmp_path / "docs.seal")
    assert not list(tmp_path.glob("docs.seal*"))


def test_each_side_checks_the_others_report(bench, tmp_path):
    guard = guard_for(bench)
    signed = seals.audit(guard, "docs", bench.table().to_arrow()).sign(guard.signer)
    bench.run("verify-report", bench.write("ours.json", signed), "--public-key", "k.pub")
    printed = bench.audit("--report", "theirs.json", "--report-key", "k.priv")
    report = seals.verify_report((tmp_path / "theirs.json").read_bytes(), guard.verifier)
    assert report and report.json == printed
    with refused("SIGNATURE_INVALID"):
        seals.verify_report(report.sign(Signer.generate("k")), guard.verifier)
