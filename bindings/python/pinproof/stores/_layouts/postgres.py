"""The layouts of the frameworks' PostgreSQL tables, which they reach through SQLAlchemy."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import text

from pinproof.stores._calls import call
from pinproof.stores._guard import Guard
from pinproof.stores._layouts.base import Add, Layout, Row, Stored
from pinproof.stores._postgres import COLUMNS, Table, quoted
from pinproof.stores._records import Cells, to_json
from pinproof.stores._wrapping import PIN, invalid_argument, prepared
from pinproof.stores._write import Write

# Runs a function of a blocking connection or session, and commits.
Run = Callable[[Callable[[Any], Any]], Awaitable[Any]]

_COLLECTION_ID = "collection_id"


@dataclass(frozen=True, kw_only=True)
class Place:
    table: str
    id: str
    text: str
    vector: str = "embedding"
    container: str | None
    # The keys of the metadata that have columns to themselves.
    typed: Sequence[str] = ()
    # The columns that the framework or the server fills in.
    filled: Sequence[str] = ()
    # The collection, in the table that all of LangChain's `PGVector` stores share.
    collection: str | None = None
    # The column that numbers the rows, in a table where an id can be repeated.
    serial: str | None = None


class PostgresLayout(Layout):
    numbers = "postgres"

    def __init__(self, framework: str, run: Run, place: Place) -> None:
        names = {"id_column": place.id, "text_column": place.text, "vector_column": place.vector}
        super().__init__(framework, place.container, **names)
        self._run, self._place = run, place

    def likeness(self, row: Row) -> object:
        if not self._place.serial:
            return str(row.id)
        return row.id, row.text, json.dumps(row.metadata, sort_keys=True)

    async def fetch(self, hits: Sequence[Row]) -> Stored:
        stored: Stored = await self._run(partial(self._select, [str(hit.id) for hit in hits]))
        return stored

    async def matching(self, condition: Any) -> Stored:
        """`condition` is a query for the ids."""

        def select(connection: Any) -> Stored:
            # The rows that are verified must be the ones that matched.
            connection.execute(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
            return self._select([*map(str, connection.execute(condition).scalars())], connection)

        stored: Stored = await self._run(select)
        return stored

    async def stored_ids(self, ids: Sequence[Any]) -> list[Any]:
        def spell(connection: Any) -> list[str]:
            array = self._describe(connection).array_of(self._place.id, ":ids")
            query = text(f"SELECT CAST(unnest({array}) AS text)")
            return [*connection.execute(query, {"ids": [*map(str, ids)]}).scalars()]

        return list(await self._run(spell))

    async def target(self) -> tuple[str | None, dict[str, Any]]:
        table = await self._run(self._describe)
        return self._collection(table), self.names | self._own_columns(table)

    async def write(self, write: Write, rows: Sequence[Row], add: Add) -> None:
        vectors, cells = await self._run(partial(self._foresee, write.guard, rows))
        await add(vectors, await write.sign(cells))
        if self._place.serial:
            await self._run(partial(self._delete_older, [row.id for row in rows]))
        await self.confirm(write.guard, rows)

    def _describe(self, connection: Any) -> Table:
        found = connection.execute(text(COLUMNS.format(":name")), {"name": self._place.table})
        if not (columns := found.mappings().all()):
            raise invalid_argument(f"there is no table {self._place.table}")
        is_shared = self._place.collection is not None
        return Table(
            [one for one in columns if not (is_shared and one["attname"] == _COLLECTION_ID)]
        )

    def _collection(self, table: Table) -> str:
        return self._place.collection or table.name

    def _own_columns(self, table: Table) -> dict[str, Any]:
        return {"own_columns": [name for name in self._place.filled if name in table.types]}

    def _select(self, ids: list[str], connection: Any) -> Stored:
        table, place = self._describe(connection), self._place
        columns = [table.texts(), *(f"t.{quoted(name)}" for name in place.typed)]
        query = _escaped(
            f"SELECT {', '.join(columns)} FROM {table.sql} t WHERE t.{quoted(place.id)}"
        )
        query += f" = ANY(CAST(CAST(:ids AS text[]) AS {_escaped(table.casts[place.id])}[]))"
        if place.collection is not None:
            query += (
                f" AND t.{_COLLECTION_ID} IN"
                " (SELECT uuid FROM langchain_pg_collection WHERE name = :collection)"
            )
        if place.serial:
            query += f" ORDER BY t.{place.serial}"
        found = connection.execute(text(query), {"ids": ids, "collection": place.collection}).all()
        cells = [dict(zip(table.types, texts, strict=True)) for texts, *_ in found]
        rows = [self._row(own, typed) for own, (_, *typed) in zip(cells, found, strict=True)]
        return Stored(self._collection(table), table.cells(cells), rows, self._own_columns(table))

    def _row(self, cells: Mapping[str, Any], typed: Sequence[Any]) -> Row:
        place, pin = self._place, cells.get(PIN)
        try:
            metadata = json.loads(cells.get(place.container or "") or "{}")
        except (ValueError, RecursionError):
            metadata = None
        metadata = metadata if isinstance(metadata, dict) else {}
        metadata |= dict(zip(place.typed, typed, strict=True))
        vector = json.loads(cells[place.vector] or "null")
        return Row(cells[place.id], cells[place.text], metadata, vector, pin=pin)

    def _foresee(
        self, guard: Guard, rows: Sequence[Row], connection: Any
    ) -> tuple[list[Any], Cells]:
        """The vectors to send, and `rows` as the server will spell them."""
        table, place = self._describe(connection), self._place
        if place.container is None and PIN not in place.typed:
            raise invalid_argument(f"pins need a column of JSON, or {PIN!r} in metadata_columns")
        given = {place.id, place.text, place.vector, place.container, *place.typed, *place.filled}
        for name in (name for name in table.defaulted if name not in {*given, *guard.exclude}):
            raise invalid_argument(f"the server fills in {name!r}; put it in the guard's exclude")
        is_half = table.types[place.vector] == "halfvec"
        vectors = [prepared(row.id, row.vector, is_half=is_half)[1] for row in rows]
        records = [self._record(*pair) for pair in zip(rows, vectors, strict=True)]
        query = _escaped(f"SELECT {table.texts()} FROM json_populate_recordset(NULL::{table.sql}, ")
        query += "CAST(CAST(:rows AS text) AS json)) t"
        found = connection.execute(text(query), {"rows": to_json(records)}).scalars()
        cells = [dict(zip(table.types, one, strict=True)) for one in found]
        return vectors, table.cells(cells)

    def _record(self, row: Row, vector: list[float]) -> dict[str, Any]:
        place, rest = self._place, dict(row.metadata)
        record = {place.id: row.id, place.text: row.text, place.vector: str(vector)}
        record |= {name: rest.pop(name, None) for name in place.typed}
        return record | ({place.container: rest} if place.container else {})

    def _delete_older(self, ids: list[str], connection: Any) -> None:
        """LlamaIndex adds a row beside any with its id, which would then be a finding."""
        table, id, serial = _escaped(self._place.table), self._place.id, self._place.serial
        delete = (
            f"DELETE FROM {table} t USING {table} newer WHERE t.{id} = ANY(:ids)"
            f" AND newer.{id} = t.{id} AND newer.{serial} > t.{serial}"
        )
        connection.execute(text(delete), {"ids": ids})


def _escaped(sql: str) -> str:
    """SQLAlchemy reads `:name` as a parameter even between quotes."""
    return sql.replace(":", r"\:")


async def in_blocking(begin: Callable[[], Any], work: Callable[[Any], Any]) -> Any:
    def run() -> Any:
        with begin() as connection:
            result = work(connection)
            connection.commit()
            return result

    return await call(run)


async def in_async(begin: Callable[[], Any], work: Callable[[Any], Any]) -> Any:
    async with begin() as connection:
        result = await connection.run_sync(work)
        await connection.commit()
        return result
