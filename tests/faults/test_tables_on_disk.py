"""`ingest` and `sign` on LanceDB and the file stores, killed or with a write that fails."""

from faults.disk import drafts, each_fault, files, strikes
from faults.tables import (
    ON_DISK,
    Writer,
    check_between,
    check_finished,
    ingest,
    passages,
    pinned,
    revised,
    sign,
)
from stores import kinds
from stores.test_behaviour import on
from support import PROGRAM

ROWS = passages(60)


def holds_rows(step):
    """Which LanceDB's records of transactions and its hint of the version do not."""
    return "_transactions" not in step.path.parts and "hint" not in step.path.name


def struck_runs(store, job, fault):
    """Also checks that a job which can still speak cleans up, and says what went wrong."""
    for run in strikes(store.folder, [PROGRAM, *job], fault, matters=holds_rows):
        if fault == "fail" and not isinstance(store, kinds.Lance):
            assert run.returncode == 2 and "No space left" in run.output
            assert drafts(store.folder) == []
        yield run


def exists(store):
    is_lance = isinstance(store, kinds.Lance)
    return any(store.path.rglob("*.manifest")) if is_lance else store.path.exists()


def is_torn(store, before, run):
    """Whether only the first of an index's two files is new. Each must be whole."""
    if not isinstance(store, kinds.Sided):
        return False
    now, names = files(store.folder), ["docs.jsonl", store.location]
    assert all(now.get(name) in (before.get(name), run.finished[name]) for name in names)
    return [now.get(name) == run.finished[name] for name in names] == [True, False]


@each_fault
@on(ON_DISK)
def test_a_new_table_appears_whole_or_not_at_all(store, fault):
    job = ingest(store, ROWS)
    for run in struck_runs(store, job, fault):
        if run.returncode == 0 or exists(store):
            check_finished(store, ROWS)
        store.run(*job)
        check_finished(store, ROWS)


@each_fault
@on(ON_DISK)
def test_ingest_leaves_the_old_rows_or_the_new(store, fault):
    store.ingest(ROWS[:40])
    new = revised(ROWS[20:])
    job, after = ingest(store, new), ROWS[:20] + new
    before = files(store.folder)
    for run in struck_runs(store, job, fault):
        if is_torn(store, before, run):
            assert store.audit(code=1)["codes"] == {"VECTOR_TAMPERED": 20, "VECTOR_MISSING": 20}
        else:
            is_done = run.returncode == 0 or len(store.rows()) > 40
            check_finished(store, after if is_done else ROWS[:40])
        store.run(*job)
        check_finished(store, after)
    assert store.audit()["verified_ok"] == len(ROWS)


@each_fault
@on(ON_DISK)
def test_sign_pins_all_rows_or_none(store, fault):
    store.make(4)
    for start in 0, 30:
        Writer(store).add(ROWS[start : start + 30])
    for run in struck_runs(store, sign(store), fault):
        done = len(pinned(check_between(store, ROWS, ROWS)))
        assert done in ([len(ROWS)] if run.returncode == 0 else [0, len(ROWS)])
        store.run(*sign(store))
        check_finished(store, ROWS)
    assert store.audit()["verified_ok"] == len(ROWS)
