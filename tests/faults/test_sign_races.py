"""A write that lands after `sign` or `seal` has read a row, and before it writes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from faults.disk import held
from faults.link import Point
from faults.tables import (
    ON_DISK,
    SERVED,
    TEXT,
    Writer,
    check_finished,
    contents,
    over_link,
    passages,
    raced,
    revised,
    seal,
    sign,
)
from stores import kinds
from stores.samples import codes
from stores.test_behaviour import on
from support import PROGRAM

ROWS = passages(7)
IDS = [row["id"] for row in ROWS]


def sign_the_rest(store):
    return sign(store, "--trust-unpinned")


@pytest.fixture
def writer(store):
    """For six rows. One is signed, so that the job's only write is that of its pins."""
    store.make(4)
    store.ingest(ROWS[:1])
    writer = Writer(store)
    writer.add(ROWS[1:6])
    return writer


@on(ON_DISK + SERVED)
def test_an_edit_is_kept_and_ends_as_a_finding(store, writer):
    edits = [{"text": "poison"}, {"vector": [1, 2, 3, 4]}, {"url": "https://b.test"}]

    def meddle():
        for id, edit in zip(IDS[1:], edits, strict=False):
            writer.edit(id, **edit)

    run = raced(store, sign_the_rest, meddle)
    expected = [row | edit for row, edit in zip(ROWS[:6], [{}, *edits, {}, {}], strict=True)]
    assert contents(store.rows()) == contents(expected)
    findings = codes(store.audit(code=1))
    if isinstance(store, kinds.Whole | kinds.Postgres):
        assert run.returncode == 2 and "changed" in run.output
        assert [findings.get(id) for id in IDS[1:4]] == ["UNPINNED"] * 3
        store.run(*sign_the_rest(store))
        check_finished(store, expected)
    else:
        faults = ["SOURCE_MISMATCH", "VECTOR_TAMPERED", "FIELD_MISMATCH"]
        assert findings == dict(zip(IDS[1:4], faults, strict=True))
        store.run(*sign_the_rest(store), code=1)
        report = store.audit(code=1)
        assert (codes(report), report["verified_ok"]) == (findings, 3)


@on(ON_DISK + SERVED)
def test_a_deleted_row_stays_deleted_and_a_new_one_gets_no_pin(store, writer):
    def meddle():
        writer.delete(IDS[2])
        writer.add(ROWS[6:])

    raced(store, sign_the_rest, meddle)
    expected = ROWS[:2] + ROWS[3:]
    assert contents(store.rows()) == contents(expected)
    findings = codes(store.audit(code=1))
    assert IDS[6] in findings and set(findings.values()) == {"UNPINNED"}
    store.run(*sign_the_rest(store))
    check_finished(store, expected)


@on(["Lance"])
def test_a_compaction_moves_no_pin_to_another_row(store, writer):
    def meddle():
        writer.delete(IDS[1])
        store.table(store.name).optimize()

    raced(store, sign_the_rest, meddle)
    store.run(*sign_the_rest(store))
    check_finished(store, ROWS[:1] + ROWS[2:6])


@on(ON_DISK + SERVED)
def test_a_seal_is_of_the_rows_that_were_read(store):
    store.make(4)
    store.ingest(ROWS)
    root = store.seal("--no-seal-state", output="first.seal")["seal"]["root"]

    def meddle():
        # From elsewhere than the link, which is holding all its traffic.
        store.location = direct
        store.ingest(revised(ROWS[:1]))

    direct = store.location
    if isinstance(store, kinds.Whole):
        run = held(store.folder, [PROGRAM, *seal(store)], lambda _: True, meddle)
    else:
        run = over_link(store, seal, Point("answer", TEXT), meddle)
    assert run.returncode == 0, run.output
    report = store.audit("--seal", "docs.seal", code=1)
    assert report["seal"]["root"] == root
    assert codes(report) == {None: "SEAL_MISMATCH", IDS[0]: "ROW_REPLACED"}


@on(["Parquet"])
def test_two_sealers_take_turns(store):
    state = ["--seal-state", "seals.json"]
    store.ingest(ROWS[:6])
    store.seal(*state)

    def meddle():
        store.ingest(ROWS[6:])
        second.append(pool.submit(store.seal, *state, "--accept-changes"))

    second = []
    with ThreadPoolExecutor() as pool:
        run = held(store.folder, [PROGRAM, *seal(store, *state)], lambda _: True, meddle)
    assert run.returncode == 0, run.output
    assert second[0].result()["changes"]["added"]["count"] == 1
    sealed = store.audit("--seal", "docs.seal", *state)["seal"]
    assert (sealed["sequence"], sealed["count"]) == (3, 7)
    store.run("prove", "--seal", "docs.seal", "--record-id", IDS[6])
