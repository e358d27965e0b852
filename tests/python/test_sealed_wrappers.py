"""The wrappers of the stores' clients advance a seal, blocking and async."""

import asyncio
import inspect
import threading
import uuid
from dataclasses import replace

import chromadb
import faiss
import lancedb
import psycopg
import pyarrow as pa
import pytest
from qdrant_client import AsyncQdrantClient, QdrantClient, models
from sealed import SealedBehaviour, Site, crash, edited, in_threads
from test_async_wrappers import for_postgres
from wrapped import guard_for, refused

from pinproof import seals
from pinproof.seals import Seal
from pinproof.stores import BadRow, Guard, _write
from pinproof.stores.chromadb import AsyncPinnedCollection, PinnedCollection
from pinproof.stores.faiss import PinnedIndex
from pinproof.stores.lancedb import AsyncPinnedTable, PinnedTable
from pinproof.stores.psycopg import AsyncPinnedPostgres, PinnedPostgres
from pinproof.stores.qdrant import AsyncPinnedQdrant, PinnedQdrant
from pinproof.vectorpin import Signer
from stores.samples import small
from support import MODEL


class Wrapped(Site):
    """With a `runner`, it uses the async client. `connect` gives a client of its own."""

    def __init__(self, store, runner):
        store.make(4)
        super().__init__(store, small(8))
        self.runner = runner
        self.client = self.connect()

    def wait(self, result):
        return self.runner.run(result) if inspect.isawaitable(result) else result

    def pinned(self, client=None, guard=None):
        client = self.client if client is None else client
        return self.wrappers[bool(self.runner)](client, guard or self.guard)

    def write(self, rows):
        self.wait(self.upsert(self.pinned(), rows))

    def read(self, row, k, **options):
        return self.search(self.pinned(**options), row["vector"], k)

    def close(self):
        pass


class Lance(Wrapped):
    wrappers = PinnedTable, AsyncPinnedTable

    def connect(self):
        connect = lancedb.connect_async if self.runner else lancedb.connect
        return self.wait(self.wait(connect(self.store.folder / "db")).open_table(self.store.name))

    def upsert(self, pinned, rows):
        merge = pinned.merge_insert("id").when_matched_update_all()
        return merge.when_not_matched_insert_all().execute(rows)

    def delete(self, ids):
        self.wait(self.pinned().delete(f"id IN ({', '.join(map(repr, ids))})"))

    def delete_edited(self):
        self.wait(self.pinned().delete("url = 'https://edited.test'"))

    def search(self, pinned, vector, k):
        hits = self.wait(self.wait(pinned.search(vector)).limit(k).to_list())
        return [hit["id"] for hit in hits]

    def filtered(self, vector):
        self.wait(self.wait(self.pinned().search(vector)).where("url = ''").to_list())


class Qdrant(Wrapped):
    wrappers = PinnedQdrant, AsyncPinnedQdrant
    only_edited = models.Filter(
        must=[models.FieldCondition(key="url", match={"value": "https://edited.test"})]
    )

    def connect(self):
        async def connect():
            return AsyncQdrantClient(**self.store.client.init_options)

        return self.wait(connect()) if self.runner else self.store.client

    def upsert(self, pinned, rows, **options):
        def point(row):
            payload = {name: row[name] for name in ("text", "url")}
            return models.PointStruct(id=row["id"], vector=row["vector"], payload=payload)

        return pinned.upsert(self.store.name, [*map(point, rows)], **options)

    def delete(self, ids):
        self.wait(self.pinned().delete(self.store.name, [id.upper() for id in ids]))

    def delete_edited(self):
        self.wait(self.pinned().delete(self.store.name, self.only_edited))

    def search(self, pinned, vector, k):
        found = self.wait(pinned.query_points(self.store.name, vector, limit=k))
        return [point.id for point in found.points]

    def filtered(self, vector):
        options = {"query_filter": self.only_edited}
        self.wait(self.pinned().query_points(self.store.name, vector, **options))


class Chroma(Wrapped):
    wrappers = PinnedCollection, AsyncPinnedCollection

    def connect(self):
        if not self.runner:
            return self.store.collection()
        settings = self.store.client.get_settings()
        place = settings.chroma_server_host, settings.chroma_server_http_port
        quiet = chromadb.Settings(anonymized_telemetry=False)
        client = self.wait(chromadb.AsyncHttpClient(*place, settings=quiet))
        return self.wait(client.get_collection(self.store.name))

    def upsert(self, pinned, rows, method="upsert"):
        ids, vectors, texts = ([row[name] for row in rows] for name in ("id", "vector", "text"))
        return getattr(pinned, method)(ids, vectors, [{"url": row["url"]} for row in rows], texts)

    def delete(self, ids):
        self.wait(self.pinned().delete(ids))

    def delete_edited(self):
        self.wait(self.pinned().delete(where={"url": "https://edited.test"}))

    def search(self, pinned, vector, k):
        return self.wait(pinned.query([vector], n_results=k))["ids"][0]

    def filtered(self, vector):
        self.wait(self.pinned().query([vector], where={"url": ""}))


class Postgres(Wrapped):
    def connect(self):
        kind = psycopg.AsyncConnection if self.runner else psycopg.Connection
        self.opened = [*getattr(self, "opened", ()), self.wait(kind.connect(self.store.location))]
        return self.opened[-1]

    def close(self):
        for connection in self.opened:
            self.wait(connection.close())

    def pinned(self, client=None, guard=None):
        wrapper = AsyncPinnedPostgres if self.runner else PinnedPostgres
        return wrapper(client or self.client, self.store.name, guard or self.guard)

    def upsert(self, pinned, rows):
        return pinned.upsert(for_postgres(rows))

    def delete(self, ids):
        self.wait(self.pinned().delete(ids))

    def search(self, pinned, vector, k):
        return [hit["id"] for hit in self.wait(pinned.search(vector, k))]

    def filtered(self, vector):
        self.wait(self.pinned().search(vector, where=psycopg.sql.SQL("url = ''")))


KINDS = ["Lance", "Qdrant", "Chroma", "Postgres"]
EVERY = [f"{kind}{mode}" for kind in KINDS for mode in ("", " async")]


def on(*sites):
    return pytest.mark.parametrize("site", sites, indirect=True)


@pytest.fixture
def site(request, open_store):
    kind, *is_async = request.param.split()
    with asyncio.Runner() as runner:
        site = globals()[kind](open_store(kind), runner if is_async else None)
        yield site
        site.close()


@on(*EVERY)
class TestBehaviour(SealedBehaviour):
    def test_writers_take_turns_and_an_earlier_reader_follows(self, site):
        rows = site.rows
        reader = {"client": site.connect(), "guard": site.new_guard(on_bad="raise")}
        site.write(rows[:1])
        assert site.read(rows[0], 20, **reader) == site.ids[:1]
        writers = [site.pinned(site.connect(), site.new_guard()) for _ in rows]
        jobs = [
            (writer, [row] if row is rows[0] else [row, rows[0] | {"url": row["id"]}])
            for writer, row in zip(writers, rows, strict=True)
        ]

        async def in_tasks():
            await asyncio.gather(*(site.upsert(*job) for job in jobs))

        site.wait(in_tasks() if site.runner else in_threads(lambda job: site.upsert(*job), jobs))
        assert (site.audit(), site.sealed()) == ({}, 8)
        assert set(site.read(rows[0], 20, **reader)) == set(site.ids)

    def test_only_an_unfiltered_search_can_be_short(self, site):
        site.write(site.rows[:3])
        with site.behind_its_back():
            site.delete(site.ids)
        site.filtered(site.rows[0]["vector"])
        assert site.reported() == []
        with refused("SEARCH_SHORT.*the search"):
            site.read(site.rows[0], 2, guard=site.new_guard(on_bad="raise"))


@on(*KINDS)
def test_a_row_that_is_written_between_a_query_and_its_check_passes(site, monkeypatch):
    site.write(site.rows[:2])
    check, reader = Guard.check, site.new_guard(on_bad="raise")

    def late(*args, **options):
        monkeypatch.undo()
        site.write([edited(site.rows[0]), site.rows[2]])
        site.delete(site.ids[1:2])
        site.write(site.rows[3:])
        return check(*args, **options)

    monkeypatch.setattr(Guard, "check", late)
    assert set(site.read(site.rows[0], 5, guard=reader)) == set(site.ids[:2])


@on(*EVERY[:6])
def test_a_filter_does_not_bless_the_deletion_of_a_row_that_was_edited_to_match(site):
    rows, ids = site.rows, site.ids
    site.write([edited(rows[0]), *rows[1:3]])
    site.store.set_field(ids[1], "url", "https://edited.test")
    site.delete_edited()
    assert site.reported() == [(ids[1], "FIELD_MISMATCH")]
    assert (set(site.store.by_id()), site.sealed()) == (set(ids[1:3]), 2)
    site.delete_edited()
    assert site.audit(1).keys() == {ids[1]}


@on("Lance", "Chroma", "Postgres")
def test_a_write_does_not_keep_the_values_of_a_replayed_row(site):
    row = site.rows[0]
    site.write([edited(row)])
    with site.behind_its_back():
        site.write([row])
    partial, before = {name: row[name] for name in ("id", "text", "vector")}, site.files()
    with pytest.raises(BadRow, match="ROW_REPLACED"):
        if isinstance(site, Chroma):
            site.pinned().upsert(row["id"], row["vector"], documents="new")
        else:
            site.write([partial])
    assert site.files() == before
    site.write([row])
    assert site.audit() == {}


@on("Qdrant")
def test_qdrant_seals_only_the_points_that_an_update_found(site):
    # Our server has no conditional upsert.
    site.client = QdrantClient(":memory:")
    site.client.create_collection(site.store.name, site.store.params(4))
    site.write(site.rows[:1])
    site.upsert(
        site.pinned(), map(edited, site.rows[:2]), update_mode=models.UpdateMode.UPDATE_ONLY
    )
    assert (site.read(site.rows[0], 5), site.reported(), site.sealed()) == (site.ids[:1], [], 1)


@on("Chroma", "Lance")
def test_a_conditional_write_seals_only_what_the_store_took(site):
    site.write(site.rows[:1])
    rows, pinned = [edited(row) for row in site.rows[:2]], site.pinned()
    if isinstance(site, Chroma):
        site.upsert(pinned, rows, "add")
    else:
        pinned.merge_insert("id").when_not_matched_insert_all().execute(rows[1:] + rows[:1])
        merge = pinned.merge_insert("id").when_matched_update_all(where="target.url = ''")
        merge.when_not_matched_insert_all().execute(site.rows[1:2])
    assert (site.audit(), site.sealed()) == ({}, 2)


@on("Qdrant", "Chroma", "Postgres")
def test_a_write_that_the_store_refuses_is_settled(site):
    site.write(site.rows[:1])
    bad = site.rows[1] | {"vector": [1.0] * 5}
    if isinstance(site, Postgres):
        unique = "ADD UNIQUE (text) DEFERRABLE INITIALLY DEFERRED"
        site.store.sql(f"ALTER TABLE {site.store.name} {unique}")
        bad = site.rows[1] | {"text": site.rows[0]["text"]}
    with pytest.raises(Exception, match="(?i)dimension|unique"):
        site.write([bad])
    assert site.audit() == {}
    site.write(site.rows[2:3])
    assert (site.audit(), site.sealed()) == ({}, 2)


@on("Lance", "Lance async")
def test_lancedbs_other_writes(site):
    rows, ids, table, wait = site.rows, site.ids, site.pinned(), site.wait
    wait(table.add(rows[:5]))
    with refused("DUPLICATE_ID"):
        wait(table.add(rows[4:]))
    with refused("merge on 'id'"):
        wait(table.merge_insert("text").when_matched_update_all().execute(rows))
    values = {"updates" if site.runner else "values": {"url": "gone"}}
    wait(table.update(where=f"id IN ('{ids[0]}', '{ids[1]}')", **values))
    assert site.audit() == {}

    site.store.set_field(ids[2], "url", "gone")
    with pytest.raises(BadRow):
        wait(table.update(where="url = 'gone'", **values))
    merge = table.merge_insert("id").when_not_matched_insert_all()
    wait(merge.when_not_matched_by_source_delete("url = 'gone'").execute([rows[1], rows[5]]))
    assert site.reported() == [(ids[2], "FIELD_MISMATCH")]
    assert (set(site.store.by_id()), site.audit(1).keys()) == (set(ids[1:6]), {ids[2]})

    before = site.files()
    with refused("no value"):
        wait(table.add([rows[0] | {"text": None}], mode="overwrite"))
    assert site.files() == before
    wait(table.add(rows[5:], mode="overwrite"))
    assert (site.audit(), site.sealed()) == ({}, 3)
    wait(table.merge_insert("id").when_not_matched_by_source_delete().execute(rows[5:6]))
    assert (site.audit(), site.sealed()) == ({}, 1)


@on("Lance")
@pytest.mark.parametrize(
    ("kind", "make"),
    [
        (pa.int64(), lambda at: at - 1),
        (pa.binary(), lambda at: bytes([at] * 16)),
        (pa.binary(16), lambda at: bytes([at] * 16)),
    ],
    ids=["int", "binary", "uuid"],
)
def test_lancedbs_ids_need_not_be_text(site, kind, make):
    schema = site.client.schema
    site.store.replace(schema.set(0, pa.field("id", kind)).empty_table())
    rows = [row | {"id": make(at)} for at, row in enumerate(site.rows)]
    table = site.pinned(site.connect())
    with crash("commit"):
        table.add(rows[:3])
    table.delete("text = 'text 1'")
    assert (site.audit(), site.sealed()) == ({}, 2)


@on("Postgres")
def test_postgres_refuses_a_transaction_and_respells_ids(site):
    site.store.sql(f"ALTER TABLE {site.store.name} ALTER id TYPE uuid USING id::uuid")
    site.write(site.rows[:2])
    with site.client.transaction():
        for write in (lambda: site.write(site.rows[2:]), lambda: site.delete(site.ids)):
            with refused("in a transaction"):
                write()
    assert site.pinned().delete([uuid.UUID(site.ids[0]).hex.upper()]) == 1
    assert (site.audit(), site.sealed()) == ({}, 1)


@on("Lance async")
def test_a_cancelled_task_holds_the_lock_until_the_store_has_answered(site, monkeypatch):
    add, pinned = site.client.add, site.pinned()

    async def cancel():
        began, go = asyncio.Event(), threading.Event()

        async def slow(*args, **options):
            began.set()
            await asyncio.to_thread(go.wait)
            return await add(*args, **options)

        monkeypatch.setattr(site.client, "add", slow)
        monkeypatch.setattr(_write, "_LOCK_SECONDS", 0)
        task = asyncio.create_task(pinned.add(site.rows[:1]))
        await began.wait()
        task.cancel()
        try:
            with refused("SEAL_BUSY"):
                await pinned.delete("true")
        finally:
            go.set()
        with pytest.raises(asyncio.CancelledError):
            await task

    site.wait(cancel())
    site.write(site.rows[1:2])
    assert (site.audit(), site.sealed()) == ({}, 2)


@on("Lance")
def test_a_sealer_of_its_own_and_a_seal_from_a_config(site):
    store, rows = site.store, site.rows
    sealer = Signer(store.key("sealer").private_key_bytes(), "sealer")
    site.guard = site.new_guard(sealer=sealer)
    site.write(rows[:3])
    assert site.guard.seal.document["kid"] == "sealer"
    site.guard = replace(site.guard, signer=None)
    site.delete(site.ids[:1])
    assert seals.audit(site.guard, store.name, store.load())
    site.guard = replace(site.guard, sealer=None)
    with refused("needs a signer or sealer"):
        site.delete(site.ids)

    Seal.create(store.folder / "other.seal", guard_for(store).signer, store.name)
    settings = f'model = "{MODEL}"\nprivate_key = "k.priv"\nseal = "other.seal"'
    site.guard = Guard.from_config(store.folder / store.write("docs.toml", settings), signs=True)
    site.write(rows[:1])
    assert site.guard.seal.document["count"] == 1
    with refused(None):
        Seal.create(site.path, sealer, store.name)


@on("Lance")
def test_your_own_client_advances_the_seal(site):
    table, guard = site.client, site.guard
    table.add_columns(pa.field("vectorpin", pa.string()))

    def fetch(ids):
        return table.search().where(f"id IN ({', '.join(map(repr, ids))})").to_arrow()

    def add(rows, stored, **options):
        with guard.writing(table.name, fetch, **options) as write:
            pins = write.sign(pa.Table.from_pylist(rows, table.schema))
            table.add([rows[at] | {"vectorpin": pins[at]} for at in stored])

    add(site.rows[:3], range(3))
    add(site.rows[3:5], [1], conditional=True)
    with pytest.raises(IndexError):
        add(site.rows[5:6], [1])
    before = table.to_arrow()
    checkpoint = replace(guard, seal=guard.seal.checkpoint())
    with guard.writing(table.name, fetch) as write:
        write.delete(site.ids[:1])
        table.delete(f"id = '{site.ids[0]}'")
    assert (site.audit(), site.sealed()) == ({}, 3)
    assert seals.audit(checkpoint, table.name, before)
    assert not seals.audit(guard, table.name, before)
    with guard.writing(table.name, fetch) as write:
        write.clear()
        table.delete("true")
    assert (site.audit(), site.sealed()) == ({}, 0)


def test_faiss_advances_the_seal_when_it_saves(open_store):
    store = open_store("Faiss")
    store.name = "docs"
    site = Site(store, small(8))
    rows, ids, guard = site.rows, site.ids, site.new_guard(collection_id="docs")

    def added(index, rows):
        records = [{name: row[name] for name in ("id", "text", "url")} for row in rows]
        index.add([row["vector"] for row in rows], records)
        return index

    def load():
        return PinnedIndex.load(store.path, guard)

    def read(index):
        return {hit["id"] for hit in index.search(rows[0]["vector"], 20)}

    index = added(PinnedIndex(faiss.IndexFlatL2(4), guard), rows[:2])
    assert read(index) == set(ids[:2])
    index.save(store.path)
    assert read(added(index, rows[2:3])) == set(ids[:3])
    assert (site.audit(), site.sealed()) == ({}, 2)
    with crash("announce"):
        index.save(store.path)
    with crash("commit"):
        added(load(), rows[3:4]).save(store.path)
    assert site.audit() == {}
    with refused("load it again"):
        index.save(store.path)
    added(load(), rows[4:5]).save(store.path)
    assert (site.audit(), site.sealed(), read(index), site.reported()) == ({}, 4, set(ids[:3]), [])

    store.delete(ids[0])
    added(load(), rows[5:6]).save(store.path)
    assert site.audit(1) == {ids[0]: "ROW_MISSING"}
    assert len(read(load())) == 4 and site.reported() == [(None, "SEARCH_SHORT")]

    old = store.rows()
    added(PinnedIndex(faiss.IndexFlatL2(4), guard), [edited(rows[1])]).save(store.path)
    assert (site.audit(), site.sealed()) == ({}, 1)
    store.save(old[:1])
    assert (read(load()), site.reported()) == (set(), [(ids[1], "ROW_REPLACED")])
