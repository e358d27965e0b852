"""A write that lands after `ingest` has read what it will keep, and before it writes."""

import json
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from psycopg.types.json import Jsonb
from qdrant_client import models

from faults.tables import (
    ON_DISK,
    SERVED,
    Writer,
    check_finished,
    ingest,
    passages,
    raced,
    revised,
    sign,
    verified,
)
from stores import kinds
from stores.test_behaviour import on

ROWS = passages(6)
IDS = [row["id"] for row in ROWS]


def without_url(rows):
    return [{name: row[name] for name in ("id", "text", "vector")} for row in rows]


@on(ON_DISK + SERVED)
def test_what_the_input_lacks_is_not_put_back(store):
    store.make(4)
    store.ingest(ROWS[:4])
    writer, new = Writer(store), revised(ROWS[2:4])

    def job(store):
        return ingest(store, without_url(new))

    def meddle():
        writer.edit(IDS[0], text="poison")
        writer.delete(IDS[1])
        writer.add(ROWS[4:5])
        if not isinstance(store, kinds.Postgres):
            return writer.edit(IDS[2], url="https://b.test")
        # The job has locked this row, so the edit waits for its commit.
        update = f"UPDATE {store.name} SET url = 'https://b.test' WHERE id = %s"
        return pool.submit(store.sql, update, [IDS[2]])

    with ThreadPoolExecutor() as pool:
        run = raced(store, job, meddle)
    if run.returncode != 0:
        store.run(*job(store), "--trust-stored")
    rows = store.rows()
    assert sorted((row["text"], row["url"]) for row in rows) == [
        ("Passage 2, revised", "https://b.test"),
        ("Passage 3, revised", "https://a.test"),
        ("Passage 4", "https://a.test"),
        ("poison", "https://a.test"),
    ]
    assert verified(store, rows) == set(IDS[2:4])


@on(ON_DISK + SERVED)
def test_two_jobs_lose_none_of_each_others_rows(store):
    store.make(4)
    store.ingest(ROWS[:2])
    direct = store.location

    def job(store):
        return ingest(store, ROWS[2:4])

    def meddle():
        # From elsewhere than the link, which is holding all its traffic.
        store.location = direct
        others.append(pool.submit(store.ingest, ROWS[4:]))
        # Where jobs take turns, it cannot end before the first does.
        wait(others, timeout=3)

    with ThreadPoolExecutor() as pool:
        others = []
        run = raced(store, job, meddle)
        others[0].result()
    if run.returncode != 0:
        check_finished(store, ROWS[:2] + ROWS[4:])
        store.run(*job(store))
    check_finished(store, ROWS)


@pytest.mark.parametrize("command", ["ingest", "sign"])
@on(["Postgres", "Qdrant"])
def test_the_other_members_of_the_pins_object_are_not_put_back(store, command):
    [row], flags = without_url(ROWS[:1]), ["--pin-column", "meta.pin"]
    store.make(4)
    is_postgres = isinstance(store, kinds.Postgres)
    if is_postgres:
        store.sql(f"ALTER TABLE {store.name} ADD meta jsonb")
    store.put([row])

    def set_readers(readers):
        meta = {"readers": readers}
        if is_postgres:
            store.sql(f"UPDATE {store.name} SET meta = coalesce(meta, '{{}}') || %s", [Jsonb(meta)])
        else:
            points = models.PointIdsList(points=[row["id"]])
            store.client.set_payload(store.name, {"meta": meta}, points)

    def job(store):
        signing = [*flags, "--exclude", "meta.readers"]
        if command == "sign":
            return sign(store, *signing)
        return ingest(store, revised([row]), *signing, "--trust-stored")

    set_readers("all")
    with ThreadPoolExecutor() as pool:
        # In PostgreSQL, `ingest` has locked the row, so the edit waits for its commit.
        run = raced(store, job, lambda: wait([pool.submit(set_readers, "none")], timeout=3))
    if run.returncode != 0:
        store.run(*job(store))
    assert store.rows()[0]["meta"]["readers"] == "none"
    assert store.audit(*flags)["verified_ok"] == 1


@on(["Postgres", "Qdrant", "Chroma", "Pinecone"])
def test_nested_objects_keep_the_members_that_the_input_lacks(store):
    is_flat = isinstance(store, kinds.Chroma | kinds.Pinecone)
    text = "meta.body" if is_flat else "meta.inner.body"
    [row], flags = without_url(ROWS[:1]), ["--text-column", text]
    store.make(4)
    if isinstance(store, kinds.Postgres):
        store.sql(f"ALTER TABLE {store.name} ADD meta jsonb")

    def meta(body):
        inner = {"body": body, "acl": "a"}
        return inner if is_flat else {"inner": inner, "owner": "o"}

    del row["text"]
    store.ingest([row | {"meta": meta("old")}], *flags)
    store.ingest([row | {text: "new"}], *flags)
    [stored] = store.rows()
    assert (json.loads(stored["meta"]) if is_flat else stored["meta"]) == meta("new")
    assert store.audit(*flags)["verified_ok"] == 1
