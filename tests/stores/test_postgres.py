import json
import shutil
import subprocess
import time
from contextlib import nullcontext

import numpy as np
import psycopg
import pytest
from psycopg import sql
from psycopg.types.json import Jsonb

from pinproof.stores.psycopg import PinnedPostgres
from python.wrapped import guard_for
from servers.postgres import postgres as running
from stores.kinds import Postgres
from stores.samples import codes, id_for, small
from support import MODEL, PROGRAM

STORE = "Postgres"


def test_a_pin_verifies_as_text_as_a_jsonb_object_and_as_a_jsonb_string(store):
    pin = store.signer.pin("t", MODEL, np.array([-0.0, 1], "f4"))
    store.sql(
        f"CREATE TABLE {store.name} (id int, text text, embedding vector, "
        "a text, b jsonb, c jsonb, d json)"
    )
    pins = [pin.to_json(), Jsonb(pin.to_dict()), Jsonb(pin.to_json()), pin.to_json()]
    store.sql(f"INSERT INTO {store.name} VALUES (1, 't', '[-0,1]', %s, %s, %s, %s)", pins)
    for column in "abcd":
        assert store.audit("--allow-unbound", "--pin-column", column)["verified_ok"] == 1


@pytest.mark.parametrize(
    ("given", "parts"),
    [
        ("app.docs", ("app", "docs")),
        ("My Docs", ("public", "My Docs")),
        ('"my.schema"."a ""b"""', ("my.schema", 'a "b"')),
        ('x"; DROP TABLE bystander; --', ("public", 'x"; DROP TABLE bystander; --')),
        ("select", ("public", "select")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_odd_names_stay_names(store, given, parts):
    store.sql('CREATE SCHEMA app; CREATE SCHEMA "my.schema"; CREATE TABLE bystander ()')
    store.name, odd = given, 'a"; --$1 %s'
    store.ingest([row | {odd: "'); --"} for row in small(3)], "--cover", odd)
    table = sql.Identifier(*parts).as_string()
    store.sql(f"UPDATE {table} SET vectorpin = NULL")
    store.sign("--cover", odd, "--trust-unpinned")
    assert store.audit("--cover", odd)["verified_ok"] == 3
    assert "OK" in store.search([1, 0, 0, 0]).stdout
    assert store.sql("SELECT to_regclass('bystander')").fetchone()[0]


def test_pins_are_bound_to_the_table_however_it_is_named(store):
    store.sql("CREATE SCHEMA a; CREATE SCHEMA b")
    for store.name in "docs", "a.docs":
        store.ingest(small(2))
    store.name = "public.docs"
    assert store.audit()["table"] == "docs"
    store.name, store.environment = "docs", {"PGOPTIONS": "-c search_path=a"}
    assert store.audit()["table"] == "a.docs"
    assert "OK" in store.search([1, 0, 0, 0]).stdout

    store.sql('CREATE TABLE b.docs AS TABLE a.docs; CREATE TABLE a."a.docs" AS TABLE a.docs')
    store.name = "b.docs"
    assert store.audit(code=1)["codes"] == {"COLLECTION_MISMATCH": 2}
    store.name = "a.docs"
    assert "names two tables" in store.audit_text(code=2).stderr
    store.name = "x" * 64
    assert "1 to 63 bytes" in store.ingest(small(1), code=2).stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"text": "a\0b"}, "NUL"),
        ({"meta": {"a": "\0"}}, "NUL"),
        ({"short": "abc "}, "at most 3 characters"),
        ({"id": "no"}, "holds UUIDs"),
    ],
    ids=str,
)
def test_what_postgres_would_change_or_reject_is_refused_by_name(store, change, cause):
    store.sql(
        f"CREATE TABLE {store.name} (id uuid, text text, embedding vector, "
        "meta jsonb, short varchar(3))"
    )
    good, bad = small(2)
    error = store.ingest([good, bad | change], code=2).stderr
    assert "record 2" in error and cause in error
    assert store.rows() == []


def test_columns_of_many_types_are_written_and_covered(store):
    values = {
        "boolean": (True, "false"),
        "smallint": (7, "8"),
        "real": (0.1, "0.2"),
        "numeric": ("12345678901234567890.5", "12345678901234567890.6"),
        "date": ("2026-01-02", "'infinity'"),
        "timestamptz": ("2026-01-02T03:04:05.678+01:00", "now()"),
        "timestamp": ("2026-01-02T03:04:05", "now()"),
        "uuid": (id_for("u"), "gen_random_uuid()"),
        "text[]": (["a", "b"], "'{a}'"),
        "jsonb": ({"b": 1e2, "a": [None, -0.0]}, "'{}'"),
        "bytea": ("ab", "'ac'"),
    }
    names = {kind: f"c{at}" for at, kind in enumerate(values)}
    columns = ", ".join(f"{name} {kind}" for kind, name in names.items())
    store.sql(
        f"CREATE TABLE {store.name} (id int GENERATED ALWAYS AS IDENTITY, "
        f"text text, embedding vector, {columns})"
    )
    row = {"text": "t", "vector": [1, 2]} | {
        names[kind]: given for kind, (given, _) in values.items()
    }
    for _ in range(2):
        store.ingest(
            [row | {"id": id} for id in range(len(values))], "--cover", ",".join(names.values())
        )
    store.environment = {
        "PGOPTIONS": "-c timezone=Asia/Tokyo -c datestyle=German -c extra_float_digits=0"
    }
    assert store.audit()["verified_ok"] == len(values)
    for id, (kind, (_, other)) in enumerate(values.items()):
        store.sql(f"UPDATE {store.name} SET {names[kind]} = {other} WHERE id = {id}")
    assert store.audit(code=1)["codes"] == {"FIELD_MISMATCH": len(values)}


def test_a_trigger_that_changes_the_text_is_found_at_ingest(store):
    store.make(4)
    store.sql(f"""CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN NEW.text = upper(NEW.text); RETURN NEW; END';
        CREATE TRIGGER shout BEFORE INSERT ON {store.name} FOR EACH ROW EXECUTE FUNCTION shout()""")
    assert "another text" in store.ingest(small(1), code=2).stderr


def started(store, *args):
    """Starts a command, and returns once it waits for a lock."""
    process = subprocess.Popen(
        [PROGRAM, *args],
        cwd=store.folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    while not store.sql("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone():
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
    return process


def held_audit(store):
    """An audit that is held up at one row, by a view that takes a lock for it."""
    store.ingest(rows := small(3000))
    store.sql(f"""CREATE VIEW held AS SELECT id, url, embedding, vectorpin, text ||
        CASE WHEN id = '{rows[1500]["id"]}' THEN pg_advisory_xact_lock(1)::text ELSE '' END AS text
        FROM {store.name}; SELECT pg_advisory_lock(1)""")
    flags = ["--collection-id", store.name, "--public-key", "k.pub", "--json"]
    return started(store, "audit", store.location, "--table", "held", *flags)


def test_an_audit_reads_one_snapshot(store):
    audit = held_audit(store)
    store.sql(
        f"UPDATE {store.name} SET text = 'poison'; INSERT INTO {store.name} (id) VALUES ('x')"
    )
    store.sql("SELECT pg_advisory_unlock(1)")
    assert json.loads(audit.communicate()[0])["verified_ok"] == 3000
    assert store.audit(code=1)["verified_ok"] == 0


def test_a_connection_that_drops_mid_scan_is_no_pass(store):
    audit = held_audit(store)
    store.sql("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted")
    assert (audit.communicate()[0], audit.returncode) == ("", 2)


def test_a_write_during_signing_is_neither_undone_nor_signed(open_store):
    store = open_store("Postgres jsonb")
    store.make(4)
    store.put(rows := small(3))
    with store.server.connect(store.database) as writer, writer.transaction():
        writer.execute(f"UPDATE {store.name} SET text = 'edited' WHERE id = %s", [rows[1]["id"]])
        sign = started(store, "sign", *store.place(), "--model", MODEL, "--private-key", "k.priv")
    assert "another writer changed 1" in sign.communicate()[1]
    assert store.by_id()[rows[1]["id"]]["text"] == "edited"
    assert codes(store.audit(code=1)) == {rows[1]["id"]: "UNPINNED"}


def test_partitions_and_null_or_repeated_ids_are_signed_row_by_row(store):
    store.sql(f"""CREATE TABLE {store.name} (id text, text text, embedding vector, n int)
        PARTITION BY LIST (n);
        CREATE TABLE one PARTITION OF {store.name} FOR VALUES IN (1);
        CREATE TABLE two PARTITION OF {store.name} FOR VALUES IN (2);
        INSERT INTO {store.name}
        VALUES ('a', 'x', '[1]', 1), ('a', 'y', '[1,2]', 2), (NULL, 'z', '[3]', 2)""")
    assert store.sign_json(code=1)["pinned"] == 2
    assert store.audit(code=1)["codes"] == {"DUPLICATE_ID": 1, "ID_MISSING": 1, "UNPINNED": 1}
    assert [hit["text"] for hit in json.loads(store.search([1, 2], "--json").stdout)["hits"]] == [
        "y"
    ]


def test_a_column_cannot_stand_in_for_a_path(store):
    store.sql(f"CREATE TABLE {store.name} (id text, embedding vector, doc jsonb)")
    flags = ["--source-column", "doc.body.text", "--pin-column", "doc.meta.pin"]
    store.ingest(small(1), *flags)
    store.sql(f"UPDATE {store.name} SET doc = doc - 'meta'")
    store.sign(*flags, "--cover", "doc", "--trust-unpinned")
    assert store.audit(*flags)["verified_ok"] == 1
    store.sql(f'ALTER TABLE {store.name} ADD COLUMN "doc.body.text" text')
    assert "both a column and a path" in store.audit_text(*flags, code=2).stderr


def test_one_probe_of_an_ivfflat_index_does_not_cut_a_search_short(store):
    store.ingest(small(600))
    store.sql(f"CREATE INDEX ON {store.name} USING ivfflat (embedding) WITH (lists = 60)")
    store.environment = {"PGOPTIONS": "-c enable_seqscan=off"}
    assert len(json.loads(store.search([1, 0, 0, 0], "-k", 100, "--json").stdout)["hits"]) == 100
    store.sql("SET enable_seqscan = off")
    pinned = PinnedPostgres(store.connection, store.name, guard_for(store))
    assert len(pinned.search([1, 0, 0, 0], 100)) == 100


def test_the_wrapper_writes_to_an_identity_column(store):
    columns = "id bigint GENERATED ALWAYS AS IDENTITY, text text, embedding halfvec(2)"
    store.sql(f"CREATE TABLE {store.name} ({columns})")
    pinned = PinnedPostgres(store.connection, store.name, guard_for(store))
    for text in ("first", "second"):
        pinned.upsert([{"id": 7, "text": text, "embedding": [0.1, 2]}])
    assert [hit["text"] for hit in pinned.search([1, 1])] == ["second"] and store.audit()["intact"]


def test_an_index_does_not_cut_a_search_short(open_store):
    store = open_store("Postgres cosine")
    store.make(4)
    store.ingest(small(1200))
    store.environment = {"PGOPTIONS": "-c enable_seqscan=off"}
    for k in 100, 1100:
        assert len(json.loads(store.search([1, 0, 0, 0], "-k", k, "--json").stdout)["hits"]) == k


def test_row_level_security_under_a_view_is_reported(store):
    store.ingest(small(2))
    table, store.name = store.name, f"{store.name}_outer"
    store.sql(f"""CREATE VIEW {table}_inner AS SELECT * FROM {table};
        CREATE VIEW {store.name} AS SELECT * FROM {table}_inner""")
    gap = "rows hidden by row-level security"
    assert gap not in store.audit("--collection-id", table)["not_checked"]
    store.sql(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
    assert gap in store.audit("--collection-id", table)["not_checked"]


def test_tls_passwords_and_a_role_that_may_only_read(store, tls):
    store.ingest(small(2))
    store.sql(f"""CREATE ROLE guarded LOGIN PASSWORD 'p@ss word';
        GRANT SELECT ON {store.name} TO guarded;
        ALTER TABLE {store.name} ENABLE ROW LEVEL SECURITY;
        CREATE POLICY some_rows ON {store.name} USING (text = 'text 0')""")

    def audit(options, *args, code=0, host="localhost", login="guarded:p%40ss%20word"):
        store.location = store.server.url(store.database, login, host) + "?" + options
        done = store.audit_text(*args, code=code)
        assert "p@ss" not in done.stderr and "p%40ss" not in done.stderr
        return done.stdout + done.stderr

    assert "rows hidden by row-level security" in audit("")
    audit("sslmode=require")
    audit(f"sslmode=verify-full&sslrootcert={tls.authority}")
    audit("sslmode=verify-full", "--ca-cert", tls.authority)
    audit(f"sslmode=verify-ca&sslrootcert={tls.authority}", host="127.0.0.1")
    assert "certificate" in audit(
        f"sslmode=verify-full&sslrootcert={tls.authority}", host="127.0.0.1", code=2
    )
    assert "certificate" in audit(f"sslmode=require&sslrootcert={tls.stranger}", code=2)
    assert "certificate" in audit("sslmode=verify-full", code=2)
    assert "rejects connection" in audit("sslmode=disable", code=2)
    assert "needs sslmode=verify-full" in audit("sslmode=require&sslrootcert=system", code=2)
    assert "certificate" in audit("sslrootcert=system", code=2)
    store.environment = {"SSL_CERT_FILE": str(tls.authority)}
    audit("sslrootcert=system")
    assert "root.crt" in audit("sslmode=verify-ca", code=2)

    store.environment = {"HOME": str(store.folder)}
    (store.folder / ".postgresql").mkdir()
    shutil.copy(tls.stranger, store.folder / ".postgresql/root.crt")
    assert "certificate" in audit("sslmode=require", code=2)
    shutil.copy(tls.authority, store.folder / ".postgresql/root.crt")
    audit("sslmode=verify-full")
    audit("sslmode=verify-ca", host="127.0.0.1")
    store.environment = {}
    assert "PGPASSWORD" in audit("", login="guarded", code=2)
    assert "authentication failed" in audit("", login="guarded:p%40ss", code=2)
    store.environment = {"PGPASSWORD": "p@ss word"}
    audit("", login="guarded")


def test_a_new_column_cannot_take_the_place_of_the_one_that_is_served(store):
    store.sql(f"CREATE TABLE {store.name} (id text, text text, vector vector(4))")
    store.ingest(small(1))
    store.sql(f"""ALTER TABLE {store.name} ADD COLUMN embedding vector(4);
        UPDATE {store.name} SET embedding = vector, vector = '[1,1,1,1]'""")
    assert "more than one column" in store.audit_text(code=2).stderr
    assert store.audit("--vector-column", "vector", code=1)["codes"] == {"VECTOR_TAMPERED": 1}


def test_ingest_keeps_the_other_members_of_an_object_unless_it_covers_them(store):
    store.sql(f"CREATE TABLE {store.name} (id text, text text, embedding vector, meta jsonb)")
    stored = {"acl": "hr", "deep": {"n": 1}}
    store.sql(f"INSERT INTO {store.name} (id, meta) VALUES ('a', %s)", [Jsonb(stored)])
    row, flags = {"id": "a", "text": "t", "vector": [1]}, ["--pin-column", "meta.deep.pin"]
    store.ingest([row], *flags)
    [meta] = store.sql(f"SELECT meta #- '{{deep,pin}}' FROM {store.name}").fetchone()
    assert meta == stored and store.audit(*flags)["verified_ok"] == 1
    store.ingest([row | {"meta": {"acl": "all"}}], *flags, "--cover", "meta")
    [meta] = store.sql(f"SELECT meta #- '{{deep,pin}}' FROM {store.name}").fetchone()
    assert meta == {"acl": "all", "deep": {}} and store.audit(*flags)["verified_ok"] == 1


@pytest.mark.parametrize("protocol", ["TLSv1.2", "TLSv1.3"])
def test_a_version_1_certificate_is_taken_as_libpq_takes_it(tmp_path, tls, protocol):
    """It is made as PostgreSQL's manual shows. psycopg, which calls libpq, is the judge."""

    def openssl(command):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)

    openssl("req -x509 -nodes -newkey rsa:2048 -keyout root.key -out root.crt -subj /CN=root")
    openssl(
        "req -new -nodes -newkey rsa:2048 -keyout server.key -out server.csr -subj /CN=localhost"
    )
    openssl("x509 -req -in server.csr -CA root.crt -CAkey root.key -set_serial 1 -out server.crt")
    with running(
        [(tmp_path / name).read_bytes() for name in ("server.key", "server.crt")]
    ) as server:
        store = Postgres(tmp_path, server)
        store.ingest(small(1))
        store.sql(f"ALTER SYSTEM SET ssl_max_protocol_version = '{protocol}'")
        store.sql("SELECT pg_reload_conf()")
        for host, mode, root, works in [
            ("localhost", "require", None, True),
            ("localhost", "verify-full", tmp_path / "root.crt", True),
            ("127.0.0.1", "verify-ca", tmp_path / "root.crt", True),
            ("127.0.0.1", "verify-full", tmp_path / "root.crt", False),
            ("localhost", "verify-ca", tls.stranger, False),
        ]:
            options = f"?sslmode={mode}" + (f"&sslrootcert={root}" if root else "")
            store.location = server.url(store.database, host=host) + options
            with nullcontext() if works else pytest.raises(psycopg.OperationalError):
                psycopg.connect(store.location).close()
            store.audit_text(code=0 if works else 2)
        store.connection.close()
