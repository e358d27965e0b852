"""A writer of a seal that is killed, or whose disk is full, at each of its renames."""

import pytest

from faults.disk import each_fault, strikes
from faults.tables import check_finished, ingest, passages, revised
from stores.samples import on
from support import PROGRAM, found

SEAL, ROWS = ["--seal", "docs.seal"], passages(6)


def missing(store):
    return [id for id, code in found(store.audit(*SEAL, code=1)) if code != "SEAL_MISMATCH"]


@on(["Parquet"])
@each_fault
@pytest.mark.parametrize("kind", ["ingest", "delete"])
def test_a_killed_writer_loses_nothing_and_blesses_nothing(store, fault, kind):
    store.ingest(ROWS[:4], *SEAL)
    store.delete(ROWS[0]["id"])
    job = ingest(store, [*revised(ROWS[1:2]), ROWS[4]], *SEAL)
    if kind == "delete":
        job = ["delete", *store.place(), "--id", ROWS[1]["id"], "--private-key", "k.priv", *SEAL]
    for run in strikes(store.folder, [PROGRAM, *job], fault):
        # The index is a cache, which a writer builds again if it cannot write to it.
        assert run.returncode in (-9, 2) or ".index" in str(run.steps), run.output
        assert missing(store) == [ROWS[0]["id"]]
        store.ingest(ROWS[5:], *SEAL)
        assert missing(store) == [ROWS[0]["id"]]


@on(["Parquet"])
def test_an_unfinished_change_allows_two_states_until_the_next_write_and_then_one(store):
    store.ingest(ROWS[:2], *SEAL)
    oldest = store.rows()[0]
    store.ingest(revised(ROWS[:1]), *SEAL)
    old, job = store.by_id()[oldest["id"]], ingest(store, revised(revised(ROWS[:1])), *SEAL)
    commit = next(strikes(store.folder, [PROGRAM, *job], "kill", is_commit, at_random=False))
    new = store.by_id()[old["id"]]
    assert commit.returncode == -9 and new != old
    for row, code in [(old, 0), (oldest, 1), (new, 0)]:
        store.put([row])
        assert "unfinished write" in store.audit(*SEAL, code=code)["not_checked"][-1]
    store.ingest(ROWS[2:3], *SEAL)
    store.put([old])
    assert missing(store) == [old["id"]]


def is_commit(step):
    return step.path.name == "7.jsonl"


@on(["Npy", "Faiss"])
def test_a_deletion_that_stops_between_two_files_is_finished_by_the_next_job(store):
    store.make(4)
    store.ingest(ROWS, *SEAL)
    job = ["delete", *store.place(), "--id", ROWS[1]["id"], "--private-key", "k.priv", *SEAL]
    for _ in strikes(
        store.folder, [PROGRAM, *job], "kill", lambda step: "seal" not in str(step.path)
    ):
        store.sign(*SEAL)
        store.audit(*SEAL)
        store.run(*job)
        check_finished(store, ROWS[:1] + ROWS[2:])
        store.audit(*SEAL)
        assert not list(store.folder.glob("*.deleting"))
