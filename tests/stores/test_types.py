"""Every type that a store of typed columns holds is covered by its value."""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import lancedb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pinproof.stores.lancedb import PinnedTable
from pinproof.stores.psycopg import PinnedPostgres
from python.wrapped import guard_for
from stores.samples import codes, id_for, on, small

NOON = datetime(2026, 5, 5, 12, tzinfo=UTC)
BOX = pa.struct({"at": pa.list_(pa.float32()), "price": pa.decimal128(5, 2), "label": pa.string()})
# The type of each column, the value that is signed, and the least change to it.
COLUMNS = {
    "price": (pa.decimal128(12, 4), Decimal("1.5"), Decimal("1.5001")),
    "huge": (pa.decimal256(60, 2), Decimal(10**50), Decimal(10**50 + 1)),
    "day": (pa.date32(), date(2026, 5, 5), date(2026, 5, 6)),
    "moment": (pa.timestamp("us", "UTC"), NOON, NOON + timedelta(microseconds=1)),
    "opens": (pa.time64("us"), time(9), time(9, 0, 0, 1)),
    "lasts": (pa.duration("ms"), timedelta(hours=1), timedelta(hours=1, milliseconds=1)),
    "count": (pa.uint64(), 2**64 - 1, 2**64 - 2),
    "narrow": (pa.float32(), 0.1, 0.10000001),
    "unknown": (pa.float64(), float("nan"), float("inf")),
    "raw": (pa.binary(), b"\0\xff", b"\0\xfe"),
    "tags": (pa.list_(pa.string()), ["a", None], ["a"]),
    "box": (
        BOX,
        {"at": [0.1], "price": Decimal(1)},
        {"at": [0.1], "price": Decimal(1), "label": ""},
    ),
}


def typed(count):
    table = pa.Table.from_pylist(small(count))
    table = table.set_column(2, "vector", table["vector"].cast(pa.list_(pa.float32(), 4)))
    for name, (kind, value, _) in COLUMNS.items():
        table = table.append_column(name, pa.array([value] * (count - 1) + [None], kind))
    return table


def ingest_typed(store, table):
    pq.write_table(table, store.folder / "typed.parquet")
    store.ingest("typed.parquet")


@on(["Lance", "Parquet"])
@pytest.mark.parametrize("by_ingest", [True, False])
def test_the_least_change_to_each_type_is_found(store, by_ingest):
    table = typed(len(COLUMNS) + 1)
    ingest_typed(store, table) if by_ingest else (store.replace(table), store.sign())
    assert store.audit()["intact"]
    ids = table["id"].to_pylist()
    for id, (name, (*_, changed)) in zip(ids, COLUMNS.items(), strict=False):
        store.set_field(id, name, changed)
    named = {one["id"]: one["detail"].split('"')[1] for one in store.audit(code=1)["findings"]}
    assert named == dict(zip(ids, COLUMNS, strict=False))


@on(["Postgres", "Qdrant", "Chroma", "Npy"])
def test_typed_input_is_signed_as_another_store_keeps_it(store):
    table = typed(3)
    ingest_typed(store, table if "Postgres" in str(store) else table.drop_columns("count"))
    assert store.audit()["verified_ok"] == 3


@on(["Lance"])
@pytest.mark.parametrize("version", [1, 2])
def test_two_blobs_of_one_size_cannot_be_swapped(store, version):
    old = pa.field("image", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    schema = typed(2).select(["id", "text", "vector", "url"]).schema
    schema = schema.append(old if version == 1 else lancedb.blob("image"))
    rows = [row | {"image": bytes([at]) * 100} for at, row in enumerate(small(3))]
    store.create(None, store.name, schema=schema).add(rows[:2])
    store.sign()
    findings, query = [], rows[0]["vector"]
    pinned = PinnedTable(store.table(store.name), guard_for(store, on_finding=findings.append))
    pinned.add(rows[2:])
    assert store.audit()["verified_ok"] == 3
    assert store.search(query).returncode == 0
    assert pinned.search(query).to_list()[0]["image"] == rows[0]["image"] and findings == []

    pins = {row["id"]: row["vectorpin"] for row in store.rows()}
    rows[0]["image"], rows[1]["image"] = rows[1]["image"], rows[0]["image"]
    schema = schema.append(pa.field("vectorpin", pa.string()))
    store.create(None, store.name, schema=schema).add(
        [row | {"vectorpin": pins[row["id"]]} for row in rows]
    )
    assert codes(store.audit(code=1)) == {row["id"]: "FIELD_MISMATCH" for row in rows[:2]}


@on(["Lance"])
def test_a_json_column_is_covered_by_its_meaning(store):
    schema = typed(2).select(["id", "text", "vector"]).schema.append(pa.field("meta", pa.json_()))
    table = store.create(None, store.name, schema=schema)
    metas = [{"z": 0.9452706955539223, "a": [1, 2.0, 1e23, None]}, "text", 7, {"big": 2**63 + 1}]
    rows = [row | {"meta": meta} for row, meta in zip(small(4), metas, strict=True)]
    store.ingest([{name: row[name] for name in schema.names} for row in rows])
    pinned = PinnedTable(store.table(store.name), guard_for(store, on_bad="raise"))
    pinned.add([{"id": "new", "text": "t", "vector": [1] * 4, "meta": json.dumps(metas[0])}])
    assert store.audit()["verified_ok"] == len(pinned.search().to_list()) == 5
    table.checkout_latest()
    table.update("id = 'new'", {"meta": '{"z": 1}'})
    assert codes(store.audit(code=1)) == {"new": "FIELD_MISMATCH"}


SQL_TYPES = {
    "price numeric(8, 3)": ("1.5", "1.501"),
    "code char(4)": ("ab", "ac"),
    "moment timestamptz(0)": ("2026-05-05T14:00:00.2+02:00", "2026-05-05T12:00:01Z"),
    "day date": ("2026-05-05", "2026-05-06"),
    "opens time": ("9:00", "9:01"),
    "lasts interval": ("90 minutes", "91 minutes"),
    "host inet": ("10.0.0.1/32", "10.0.0.2"),
    "owner uuid": (id_for("a").upper(), id_for("b")),
    "narrow real": (0.1, 0.2),
    "tags text[]": (["a"], ["a", ""]),
    "image halfvec(2)": ([0.1, 2], "[0.1,3]"),
}


@on(["Postgres"])
@pytest.mark.parametrize("writer", ["ingest", "wrapper", "sign"])
def test_postgres_rows_are_signed_as_the_server_spells_and_fills_them(store, writer):
    filled = """serial bigint GENERATED ALWAYS AS IDENTITY,
        added timestamptz DEFAULT clock_timestamp(), raw bytea DEFAULT 'x',
        words tsvector GENERATED ALWAYS AS (to_tsvector('simple', text)) STORED"""
    store.sql(
        f"CREATE TABLE {store.name} (id text PRIMARY KEY, text text, url text, "
        f"embedding vector(4), {', '.join(SQL_TYPES)}, {filled})"
    )
    given = {name.split()[0]: value for name, (value, _) in SQL_TYPES.items()}
    rows = [row | given for row in small(len(SQL_TYPES) + 2)]
    pinned = PinnedPostgres(store.connection, store.name, guard_for(store, on_finding=lambda _: 0))
    for text in ("first", "second"):
        rows = [row | {"text": text} for row in rows]
        if writer == "wrapper":
            written = [row | {"embedding": row["vector"], "image": "[0.1,2]"} for row in rows]
            pinned.upsert([{k: v for k, v in row.items() if k != "vector"} for row in written])
        else:
            store.ingest(rows)
    if writer == "sign":
        store.sql(f"UPDATE {store.name} SET vectorpin = NULL")
        store.sign("--trust-unpinned")
    assert store.audit()["verified_ok"] == len(pinned.search([1] * 4, 50)) == len(rows)

    changes = [(name.split()[0], value) for name, (_, value) in SQL_TYPES.items()]
    for row, (name, value) in zip(rows, [*changes, ("added", "2020-01-01")], strict=False):
        store.set_field(row["id"], name, value)
    assert store.audit(code=1)["codes"] == {"FIELD_MISMATCH": len(rows) - 1}
    assert [hit["id"] for hit in pinned.search([1] * 4, 50)] == [rows[-1]["id"]]


@on(["Postgres"])
def test_a_column_that_a_trigger_touches_is_refused_before_any_pin_is_written(store):
    store.make(4)
    store.put(small(2))
    store.sql(
        f"""ALTER TABLE {store.name} ADD touched timestamptz;
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN NEW.touched = clock_timestamp(); RETURN NEW; END';
        CREATE TRIGGER touch BEFORE UPDATE ON {store.name} FOR EACH ROW EXECUTE FUNCTION touch()"""
    )
    error = store.sign(code=2).stderr
    assert '"touched"' in error and "--exclude" in error
    assert [row["vectorpin"] for row in store.rows()] == [None] * 2
    store.sign("--exclude", "touched")
    store.ingest(small(3), "--exclude", "touched")
    assert store.audit()["verified_ok"] == 3
