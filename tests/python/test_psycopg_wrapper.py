from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import sql
from wrapped import Behaviour, guard_for, refused

from pinproof.stores import BadRow
from pinproof.stores.psycopg import PinnedPostgres

STORE = "Postgres"
ROW = {"id": "a", "text": "x", "embedding": [0.1, -0.0]}


@pytest.fixture
def wrap(store):
    def wrap(guard):
        table = PinnedPostgres(store.connection, store.name, guard)

        def write(rows):
            names = {"vector": "embedding"}
            table.upsert(
                {names.get(name, name): value for name, value in row.items()} for row in rows
            )

        def read(vector, k):
            return {hit["id"]: hit["text"] for hit in table.search(vector, k)}

        return write, read

    return wrap


@pytest.mark.parametrize("store", ["Postgres", "Postgres jsonb-f16"], indirect=True)
class TestBehaviour(Behaviour):
    pass


@pytest.mark.parametrize(
    ("kind", "id", "pin"),
    [("uuid", "C9A52F5499C2D5B7BD1F61DA14EBE68D", "json"), ("bigint", 2**53 + 1, "bytea")],
)
def test_odd_names_and_types(store, kind, id, pin):
    store.sql('CREATE SCHEMA "My"')
    columns = f'id {kind} PRIMARY KEY, "a""%s" text, embedding vector, meta jsonb, vectorpin {pin}'
    store.sql(f'CREATE TABLE "My"."Do.cs; %" ({columns})')
    store.name = 'My."Do.cs; %"'
    guard = guard_for(store, cover=["meta.n"], on_bad="raise")
    table = PinnedPostgres(store.connection, store.name, guard, text_column='a"%s')
    for text in ("old", "new"):
        table.upsert([{"id": id, 'a"%s': text, "embedding": [0.1, -0.0], "meta": {"n": 1.5}}])
    assert [hit['a"%s'] for hit in table.search([1, 0])] == ["new"]
    assert store.audit("--source-column", 'a"%s', "--cover", "meta.n")["verified_ok"] == 1


def test_a_search_takes_a_metric_and_a_condition(store):
    store.make(2)
    table = PinnedPostgres(store.connection, store.name, guard_for(store))
    table.upsert([ROW, ROW | {"id": "b", "embedding": [0, 2]}])
    (hit,) = table.search([0, 1], metric="dot", where=sql.SQL("id = %s"), params=["b"])
    assert (hit["embedding"], hit["_distance"]) == ([0, 2], -2)
    with refused("psycopg.sql"):
        table.search([0, 1], where="true")
    with refused("'a'.*U.0000"):
        table.upsert([ROW | {"text": "a\0b"}])


def test_a_write_that_the_server_changes_is_rolled_back(store):
    store.make(2)
    body = "BEGIN NEW.text = upper(NEW.text); RETURN NEW; END"
    store.sql(f"CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS '{body}'")
    store.sql(
        f"CREATE TRIGGER t BEFORE INSERT ON {store.name} FOR EACH ROW EXECUTE FUNCTION shout()"
    )
    with pytest.raises(BadRow, match="SOURCE_MISMATCH"):
        PinnedPostgres(store.connection, store.name, guard_for(store)).upsert([ROW])
    assert store.rows() == []


@pytest.mark.parametrize("also", ["", "ALTER TABLE {} DROP COLUMN vectorpin"])
def test_an_upsert_does_not_sign_what_a_writer_planted(store, also):
    store.make(2)
    table, row = PinnedPostgres(store.connection, store.name, guard_for(store)), {"id": "a"}
    table.upsert([row | {"text": "t", "embedding": [1, 2], "url": "u"}])
    table.upsert([row | {"text": "kept", "embedding": [1, 2]}])
    store.sql(f"UPDATE {store.name} SET url = 'evil'; {also.format(store.name)}")
    with pytest.raises(BadRow, match="would keep its values"):
        table.upsert([row | {"text": "new", "embedding": [1, 2]}])


@pytest.mark.parametrize("writer", ["wrapper", "program"])
def test_readers_go_on_while_the_column_for_pins_waits(store, writer):
    store.make(2)
    store.put([{"id": "old", "text": "x", "vector": [1, 0]}])
    slow, other = (store.server.connect(store.database) for _ in range(2))
    table = PinnedPostgres(other, store.name, guard_for(store))
    store.sql("SET lock_timeout = '20s'")
    with slow, other, ThreadPoolExecutor() as pool:
        with slow.transaction():
            slow.execute(f"SELECT FROM {store.name}")
            work = pool.submit(store.sign if writer == "program" else lambda: table.upsert([ROW]))
            while not store.sql("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0]:
                assert not work.done()
            assert store.sql(f"SELECT id FROM {store.name}").fetchall() == [("old",)]
        work.result()
    assert store.audit("--allow-unpinned")["verified_ok"] == 1
