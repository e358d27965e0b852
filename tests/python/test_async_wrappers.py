"""The wrappers around asynchronous clients and pools."""

import asyncio

import chromadb
import lancedb
import pytest
from psycopg import AsyncConnection
from psycopg_pool import AsyncConnectionPool, ConnectionPool
from qdrant_client import AsyncQdrantClient
from qdrant_client.models import PointStruct
from wrapped import Behaviour, guard_for, refused

from pinproof.stores.chromadb import AsyncPinnedCollection
from pinproof.stores.lancedb import AsyncPinnedTable
from pinproof.stores.psycopg import AsyncPinnedPostgres, PinnedPostgres
from pinproof.stores.qdrant import AsyncPinnedQdrant, PinnedQdrant
from stores.samples import small


async def lance(store, guard, _):
    connection = await lancedb.connect_async(store.folder / "db")
    table = AsyncPinnedTable(await connection.open_table(store.name), guard)

    async def read(vector, k):
        query = (await table.search(vector)).limit(k).select(["id", "text"])
        return {hit["id"]: hit["text"] for hit in await query.to_list()}

    return table.add, read


async def qdrant(store, guard, closers):
    client = AsyncQdrantClient(**store.client.init_options)
    pinned = AsyncPinnedQdrant(client, guard)
    closers.append(client.close)

    def point(row):
        payload = {name: row[name] for name in ("text", "url")}
        return PointStruct(id=row["id"], vector=row["vector"], payload=payload)

    async def read(vector, k):
        points = (await pinned.query_points(store.name, vector, limit=k)).points
        return {str(point.id): point.payload["text"] for point in points}

    return lambda rows: pinned.upsert(store.name, [*map(point, rows)]), read


async def chroma(store, guard, _):
    settings = store.client.get_settings()
    client = await chromadb.AsyncHttpClient(
        settings.chroma_server_host,
        settings.chroma_server_http_port,
        settings=chromadb.Settings(anonymized_telemetry=False),
    )
    pinned = AsyncPinnedCollection(await client.get_collection(store.name), guard)

    def write(rows):
        ids, vectors, texts = ([row[name] for row in rows] for name in ("id", "vector", "text"))
        return pinned.upsert(ids, vectors, [{"url": row["url"]} for row in rows], texts)

    async def read(vector, k):
        found = await pinned.query([vector], n_results=k)
        return dict(zip(found["ids"][0], found["documents"][0], strict=True))

    return write, read


def for_postgres(rows):
    return [{name.replace("vector", "embedding"): row[name] for name in row} for row in rows]


async def postgres(store, guard, closers):
    pool = AsyncConnectionPool(store.location, min_size=1, open=False)
    await pool.open()
    closers.append(pool.close)
    table = AsyncPinnedPostgres(pool, store.name, guard)

    async def read(vector, k):
        return {hit["id"]: hit["text"] for hit in await table.search(vector, k)}

    return lambda rows: table.upsert(for_postgres(rows)), read


@pytest.fixture
def wrap(store):
    opener, closers = globals()[type(store).__name__.lower()], []

    def wrap(guard):
        write, read = runner.run(opener(store, guard, closers))
        return lambda rows: runner.run(write(rows)), lambda *query: runner.run(read(*query))

    with asyncio.Runner() as runner:
        yield wrap
        for close in closers:
            runner.run(close())


@pytest.mark.parametrize("store", ["Lance", "Qdrant", "Chroma", "Postgres"], indirect=True)
class TestBehaviour(Behaviour):
    pass


async def test_tasks_share_one_connection_and_threads_a_pool(open_store):
    store, rows = open_store("Postgres"), for_postgres(small(8))
    store.make(4)
    guard = guard_for(store, on_bad="raise")
    async with await AsyncConnection.connect(store.location) as connection:
        table = AsyncPinnedPostgres(connection, store.name, guard)
        await asyncio.gather(*(table.upsert([row]) for row in rows[:4]))
    with ConnectionPool(store.location) as pool:
        table = PinnedPostgres(pool, store.name, guard)
        await asyncio.gather(*(asyncio.to_thread(table.upsert, [row]) for row in rows[4:]))
        assert len(table.search([1, 0, 0, 0])) == store.audit()["verified_ok"] == 8


def test_a_blocking_wrapper_names_an_async_client(open_store):
    guard = guard_for(open_store("Lance"))
    with refused("asynchronous"):
        PinnedQdrant(AsyncQdrantClient(":memory:"), guard).retrieve("docs", [1])
