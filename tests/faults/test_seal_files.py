"""`seal`, killed or with a write that fails, while it writes the seal, its list and the state."""

import json
import re

import pytest

from faults.disk import drafts, each_fault, files, strikes
from faults.tables import passages, revised, seal
from support import PROGRAM

STORE = "Parquet"
ROWS = passages(5)
STATE = ["--seal-state", "seals.json"]
# So that each run writes the same bytes.
TIME = ["--timestamp", "2026-01-01T00:00:00Z"]
NAMES = ["docs.seal", "docs.seal.rows", "seals.json"]


def struck_runs(store, job, fault):
    """Also checks that each file is the old one or the new one."""
    before = files(store.folder)
    for run in strikes(store.folder, [PROGRAM, *job], fault):
        now = files(store.folder)
        assert all(now.get(name) in (before.get(name), run.finished.get(name)) for name in NAMES)
        if fault == "fail":
            assert run.returncode == 2 and re.search(
                "No space left|disk is full|disk I/O", run.output
            )
            assert drafts(store.folder) == []
        yield now


def check_sealed(store, flags, count):
    assert store.audit("--seal", "docs.seal", *flags)["seal"]["count"] == count
    store.run("prove", "--seal", "docs.seal", "--record-id", ROWS[0]["id"])


@each_fault
@pytest.mark.parametrize("flags", [[], STATE], ids=["alone", "with a state"])
def test_a_second_run_makes_the_first_seal(store, fault, flags):
    store.ingest(ROWS)
    job = seal(store, *flags, *TIME)
    for _ in struck_runs(store, job, fault):
        store.run(*job)
        check_sealed(store, flags, 5)


@each_fault
@pytest.mark.parametrize("flags", [[], STATE], ids=["alone", "with a state"])
def test_a_second_run_makes_the_next_seal_and_still_lists_the_changes(store, fault, flags):
    store.ingest(ROWS)
    store.seal(*flags, *TIME)
    store.ingest(revised(ROWS[:1]))
    store.delete(ROWS[1]["id"])
    old = files(store.folder)["docs.seal"]
    job = seal(store, *flags, *TIME, "--accept-changes", "--json")
    for now in struck_runs(store, job, fault):
        changes = json.loads(store.run(*job).stdout)["changes"]
        if now["docs.seal"] == old:
            assert changes["removed"]["ids"] == [ROWS[1]["id"]]
        check_sealed(store, flags, 4)
