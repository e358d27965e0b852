"""What the program remembers about a table from one run to the next, with no flags."""

import json
import shutil

import pytest

from support import Bench, found, rows

SEAL = ["--seal", "docs.seal"]
SEALED = ["db", "docs.seal", "docs.seal.rows", "docs.seal.index", "docs.seal.log"]


def move(names, source, target):
    target.mkdir(exist_ok=True)
    for name in names:
        shutil.rmtree(target / name, ignore_errors=True)
        copy = shutil.copytree if (source / name).is_dir() else shutil.copy
        copy(source / name, target / name)


@pytest.fixture
def rolled_back(bench):
    """A table that is back at its first seal, after a second seal without the row r0."""
    bench.ingest(rows(3))
    bench.seal()
    move(SEALED, bench.folder, bench.folder / "old")
    bench.table().delete("id = 'r0'")
    bench.seal("--accept-changes")
    assert "later seals" not in bench.audit(*SEAL)["not_checked"]
    move(SEALED, bench.folder / "old", bench.folder)
    return bench


def test_an_old_table_with_its_old_seal_is_refused(rolled_back):
    assert found(rolled_back.audit(*SEAL, code=1)) == [(None, "SEAL_STALE")]
    assert "SEAL_STALE" in rolled_back.search([1, 0, 0, 0], *SEAL, code=1).stderr
    assert "--no-seal-state" in rolled_back.sign("--rotate", *SEAL, code=2).stderr
    assert "later seals" in rolled_back.audit(*SEAL, "--no-seal-state")["not_checked"]


def test_another_spelling_of_the_place_or_a_link_there_forgets_nothing(rolled_back):
    shutil.rmtree(rolled_back.folder / "db")
    (rolled_back.folder / "db").symlink_to("old/db")
    for place in ["./db/", "old/../db", rolled_back.folder / "db"]:
        flags = ["--table", "docs", "--public-key", "k.pub", "--seal", "old/docs.seal"]
        assert "SEAL_STALE" in rolled_back.run("audit", place, *flags, code=1).stdout


def test_a_deleted_seal_is_not_begun_again_until_its_state_is_deleted_too(rolled_back):
    for name in SEALED[1:-1]:
        (rolled_back.folder / name).unlink()
    shutil.rmtree(rolled_back.folder / SEALED[-1])
    flags = ["--private-key", "k.priv", "--output", "docs.seal"]
    refusal = rolled_back.run("seal", *rolled_back.place(), *flags, code=2).stderr
    state = rolled_back.folder / refusal.split("remembered in ")[1].split(". If")[0]
    assert json.loads(state.read_bytes())["collections"]["docs"]["sequence"] == 2
    state.unlink()
    assert rolled_back.seal()["seal"]["sequence"] == 1


def test_two_tables_of_one_name_do_not_collide(rolled_back):
    (rolled_back.folder / "staging").mkdir()
    other = Bench(rolled_back.folder / "staging")
    other.create(rows(2))
    assert other.sign_json()["pinned"] == 2
    assert other.seal()["seal"]["sequence"] == 1
    assert other.audit(*SEAL)["intact"]


@pytest.mark.parametrize("signer", ["ingest", "sign"])
@pytest.mark.parametrize("strip", ["nulls", "column"])
def test_a_table_that_lost_all_its_pins_is_not_signed_as_new(bench, signer, strip):
    if signer == "ingest":
        bench.ingest(rows(3))
    else:
        bench.create(rows(3))
        bench.sign()
    if strip == "nulls":
        bench.rewrite([row | {"vectorpin": None} for row in bench.rows()])
    else:
        bench.table().drop_columns(["vectorpin"])
    version = bench.table().version
    assert "was signed before" in bench.sign(code=1).stdout
    assert bench.table().version == version
    assert bench.sign_json("--trust-unpinned")["pinned"] == 3


def test_a_dry_run_is_not_remembered(bench):
    bench.create(rows(3))
    bench.sign("--dry-run")
    assert bench.sign_json()["pinned"] == 3


def test_with_no_state_folder_rows_are_signed_and_a_seal_names_the_ways_on(bench):
    bench.environment = {"XDG_STATE_HOME": str(bench.folder / bench.write("a-file", ""))}
    assert "cannot remember" in bench.ingest(rows(3)).stderr
    assert bench.audit()["intact"]
    bench.seal("--seal-state", "state")
    assert "--no-seal-state" in bench.audit_text(*SEAL, code=2).stderr
    assert bench.audit(*SEAL, "--seal-state", "state")["intact"]
