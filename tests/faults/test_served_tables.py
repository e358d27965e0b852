"""`ingest`, `sign` and `seal` on a server, killed or cut off in the middle of a page."""

import json

import pytest

from faults.chance import chance
from faults.disk import drafts, files
from faults.link import Point
from faults.tables import (
    PIN,
    SERVED,
    TEXT,
    check_between,
    check_finished,
    ingest,
    over_link,
    passages,
    pinned,
    revised,
    seal,
    sign,
)
from stores import kinds
from stores.test_behaviour import on

# The rows that each store's adapter reads at once.
PAGES = {kinds.Postgres: 1024, kinds.Chroma: 500, kinds.Qdrant: 256, kinds.Pinecone: 100}
each_fault = pytest.mark.parametrize(
    ("fault", "place"), [("kill", "request"), ("drop", "answer"), ("drop", "receipt")]
)


def table(store):
    """Makes an empty table, and gives rows for more than a page."""
    store.make(4)
    return passages(PAGES[type(store)] + 80)


def on_second_page(store, place):
    # The margin is for markers that are missed, because two reads or two frames divide them.
    count = PAGES[type(store)] + chance().randint(20, 60)
    return Point(place, TEXT if place == "answer" else PIN, count)


def check_exit(store, run, fault):
    """A request is tried again, but a snapshot or a transaction ends with its connection."""
    if fault == "drop":
        assert run.returncode == (2 if isinstance(store, kinds.Postgres) else 0), run.output


@each_fault
@on(SERVED)
def test_ingest_leaves_each_row_old_or_new(store, fault, place):
    rows = table(store)
    store.ingest(before := rows[:15])
    new = rows[:5] + revised(rows[5:])
    run = over_link(
        store, lambda target: ingest(target, new[5:]), on_second_page(store, place), fault
    )
    check_exit(store, run, fault)
    if run.returncode != 0:
        now = check_between(store, before, new)
        assert len(pinned(now)) == len(now)
        assert fault != "kill" or len(now) < len(new)
        store.run(*ingest(store, new[5:]))
    check_finished(store, new)


@each_fault
@on(SERVED)
def test_sign_changes_no_row_and_goes_on_where_it_stopped(store, fault, place):
    store.put(rows := table(store))
    run = over_link(store, sign, on_second_page(store, place), fault)
    check_exit(store, run, fault)
    if run.returncode != 0:
        done = len(pinned(check_between(store, rows, rows)))
        assert place == "answer" or 0 < done < len(rows)
        report = json.loads(store.run(*sign(store, "--trust-unpinned", "--json")).stdout)
        assert report["kept"] >= done and report["kept"] + report["pinned"] == len(rows)
    check_finished(store, rows)


@on(SERVED)
def test_seal_never_vouches_for_a_part_of_the_table(store):
    store.ingest(rows := table(store))
    first = store.seal()["seal"]
    before, point = files(store.folder), on_second_page(store, "answer")
    over_link(store, seal, point, "kill")
    assert files(store.folder) == before

    left = drafts(store.folder)
    run = over_link(store, seal, point, "drop")
    check_exit(store, run, "drop")
    assert drafts(store.folder) == left
    if run.returncode != 0:
        assert files(store.folder) == before
        store.seal()
    second = store.audit("--seal", "docs.seal")["seal"]
    assert (second["sequence"], second["count"], second["root"]) == (2, len(rows), first["root"])
