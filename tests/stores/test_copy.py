"""`vectorpin copy`, two writers at once, and a collection's settings in a file."""

import json
from concurrent.futures import ThreadPoolExecutor
from copy import copy as duplicate

import pytest

from pinproof import PinproofError
from pinproof.stores import Guard
from pinproof.stores.lancedb import PinnedTable
from stores.samples import EACH, codes, id_for, on, small
from stores.test_records import FIELDS, digests, records
from support import MODEL

SETTINGS = f"""\
location = "../db"
table = "docs"
model = "{MODEL}"
source_column = "body"
exclude = ["hits"]
tenant_id = "acme"
private_key = "../k.priv"
public_key = "../k.pub"
"""


def copy(source, target, *args, code=0):
    source.environment |= target.environment
    flags = ["--to", target.location, "--to-table", target.name, "--model", MODEL, "--json"]
    return source.run("copy", *source.place(), *flags, "--private-key", "k.priv", *args, code=code)


def test_a_collection_keeps_its_records_through_every_store(open_store):
    first, *others = map(open_store, [name for name in EACH if name != "Faiss"])
    first.ingest(rows := [row | {"hits": 1} for row in records(5)], "--exclude", "hits")
    for source, target in zip([first, *others], others, strict=False):
        assert json.loads(copy(source, target).stdout)["added"] == 5
        target.set_field(rows[0]["id"], "hits", 2)
        assert target.audit()["verified_ok"] == 5
        assert digests(target) == digests(first)
    row = others[-1].by_id()[rows[1]["id"]]
    assert {name: row[name] for name in rows[1]} == rows[1]


@on(["Qdrant"])
def test_nothing_is_copied_if_a_row_fails_or_a_tenant_would_be_lost(store, open_store):
    target = open_store("Parquet")
    store.ingest(rows := records(3), "--tenant-column", "acl")
    assert "--tenant-column" in copy(store, target, code=2).stderr
    assert "must be checked" in copy(store, target, "--no-source", code=2).stderr
    store.set_field(rows[2]["id"], "page", 9)
    report = json.loads(copy(store, target, "--tenant-column", "acl", code=1).stdout)
    assert codes(report) == {rows[2]["id"]: "FIELD_MISMATCH"} and not target.path.exists()
    store.set_field(rows[2]["id"], "page", FIELDS["page"])
    copy(store, target, "--tenant-column", "acl")
    assert target.audit("--tenant-id", FIELDS["acl"])["intact"]


@on(["Lance"])
def test_a_copy_can_enter_and_leave_langchains_layout(store, open_store):
    middle, last = open_store("Qdrant"), open_store("Chroma")
    store.ingest(records(2))
    copy(store, middle, "--to-layout", "langchain")
    assert middle.points()[0].payload["metadata"].items() >= FIELDS.items()
    copy(middle, last, "--layout", "langchain")
    assert last.audit()["intact"] and digests(last) == digests(store)


@pytest.mark.parametrize(
    ("store", "is_one_user"),
    [*((name, True) for name in EACH), ("Lance", False), ("Postgres", False)],
    indirect=["store"],
)
def test_two_ingests_at_once_add_each_row_once(store, is_one_user):
    store.make(4)
    store.ingest([small(1)[0] | {"id": id_for("first")}])
    chunks = store.jsonl(small(1500))

    def ingest(user):
        own = duplicate(store)
        if not is_one_user:
            own.environment = {"XDG_STATE_HOME": str(store.folder / user)}
        return json.loads(own.ingest(chunks, "--json").stdout)["added"]

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(ingest, "ab")) == [0, 1500]
    assert store.audit()["verified_ok"] == 1501


@on(["Lance"])
def test_one_file_of_settings_serves_the_program_and_the_package(store):
    (store.folder / "conf").mkdir()
    config = ["--config", store.write("conf/docs.toml", "\ufeff" + SETTINGS.replace("\n", "\r\n"))]
    rows = [{"id": "a", "body": "text", "vector": [1, 2], "hits": 0}]
    store.run("ingest", *config, "--chunks", store.jsonl(rows))
    file = store.folder / config[1]
    PinnedTable(store.table(), Guard.from_config(file, signs=True)).add([rows[0] | {"id": "b"}])
    store.table().update(values={"hits": 5})
    report = json.loads(store.run("audit", *config, "--json").stdout)
    assert (report["verified_ok"], report["tenant"], report["model"]) == (2, "acme", MODEL)
    reader = Guard.from_config(file, on_bad="raise")
    assert reader.signer is None and len(PinnedTable(store.table(), reader).search().to_list()) == 2

    assert "TENANT_MISMATCH" in store.run("audit", *config, "--tenant-id", "other", code=1).stdout
    store.write("ring.json", store.run("inspect", "--jwks", "k.pub").stdout)
    store.run("audit", "db", *config, "--keyring", "ring.json")
    for command in (["sign"], ["seal", "--output", "docs.seal"]):
        store.run(*command, *config)

    store.write("conf/docs.toml", SETTINGS + "tennant = 'a'")
    assert 'no setting "tennant"' in store.run("audit", *config, code=2).stderr
    with pytest.raises(PinproofError, match="tennant"):
        Guard.from_config(file)


@on(["Postgres"])
def test_typed_values_keep_their_types(store):
    columns = "raw bytea, score float8, price numeric, added timestamptz, meta jsonb, tags text[]"
    store.sql(f"CREATE TABLE {store.name} (id text, text text, embedding vector(1), {columns})")
    values = """'\\x00ff', 'NaN', 1.50, now(), '{"a": [1.5, "b"]}', '{x}'"""
    store.sql(f"INSERT INTO {store.name} VALUES ('a', 't', '[1]', {values})")
    store.sign()
    for name in ("made", "alike"):
        target = duplicate(store)
        target.name = name
        store.sql(f"CREATE TABLE IF NOT EXISTS alike (LIKE {store.name})")
        copy(store, target)
        assert target.audit()["intact"] and digests(target) == digests(store)


@on(["Npy"])
@pytest.mark.parametrize("kind", ["Lance", "Parquet", "Postgres", "Qdrant"])
def test_a_copy_has_just_the_fields_that_were_verified(store, open_store, kind):
    target, side = open_store(kind), store.folder / "docs.jsonl"
    store.ingest(rows := [row | {"share": "all", "box": {"at": [1, 0.5]}} for row in small(2)])
    side.write_text(side.read_text().replace('{"', '{"acl":"planted","acl":null,"', 1))
    copy(store, target)
    assert digests(target) == digests(store) and target.audit()["intact"]
    store.ingest([rows[0] | {"share": None}])
    copy(store, target)
    assert digests(target) == digests(store) and target.audit()["intact"]
    store.ingest([rows[1] | {"share": None}])
    assert 'has the field "share"' in copy(store, target, code=2).stderr


@on(["Qdrant cosine"])
def test_a_copy_keeps_the_metric_and_refuses_a_field_that_it_has_no_place_for(store, open_store):
    target = open_store("Chroma")
    store.make(4)
    store.ingest(rows := small(2))
    copy(store, target)
    assert target.collection().configuration["hnsw"]["space"] == "cosine"
    store.set_field(rows[0]["id"], "id", "another")
    store.sign("--resign-failing")
    assert 'a field "id" beside' in copy(store, target, code=2).stderr
