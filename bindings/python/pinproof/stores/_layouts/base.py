"""What every layout does, and the verified search that is built on it."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from pinproof.stores._calls import call
from pinproof.stores._guard import BadRow, Guard
from pinproof.stores._read import Read
from pinproof.stores._records import Store
from pinproof.stores._wrapping import invalid_argument, require_present
from pinproof.stores._write import Write, writing


@dataclass(frozen=True)
class Row:
    """A row as a framework has it. `extra` holds any other columns that it would write."""

    id: Any
    text: Any = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    vector: Any = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    # The pin, if the row has one outside its metadata.
    pin: Any = None
    # For a hit that a query gave whole: the table of hits, and its position there.
    source: tuple[Any, int] | None = None


@dataclass(frozen=True)
class Stored:
    """Some rows: `whole` for the guard to judge, and `rows` to serve them from."""

    collection: str | None
    whole: Any
    rows: Sequence[Row]
    names: Mapping[str, Any] = field(default_factory=dict)
    # Whether these are the hits themselves, in order.
    are_hits: bool = False


class Caught:
    """The hits of a query, caught before the framework parses them, which an odd row could break.

    The framework is given a stand-in for each, whose metadata leads back to the hit.
    """

    _KEY = "_pinproof_hit"

    def __init__(self) -> None:
        self._hits: list[Row] = []

    def stand_in(self, hit: Row) -> dict[str, int]:
        self._hits.append(hit)
        return {self._KEY: len(self._hits) - 1}

    def hit(self, metadata: Mapping[str, Any]) -> Row | None:
        return self._hits[metadata[self._KEY]] if self._hits else None


# Has the framework's own store write the rows, with these vectors and pins.
Add = Callable[[Sequence[list[float]], Sequence[str]], Awaitable[Any]]
# Has it delete the rows with these ids.
Remove = Callable[[list[Any]], Awaitable[Any]]


class Layout(ABC):
    # The store whose handling of numbers the metadata must be settled for.
    numbers: ClassVar[Store | None] = None
    # Whether the text that LlamaIndex serves is the one in its node.
    is_text_in_node = False
    # Whether the store's own hits are all that can be had of its rows.
    is_opaque = False
    # Whether a read can give a row that is half written.
    tears_rows = False

    def __init__(self, framework: str, container: str | None = None, **names: Any) -> None:
        self.framework, self.container, self._names = framework, container, names

    @property
    def names(self) -> dict[str, Any]:
        """Where things are, as `Guard.check` takes that."""
        place = {"container": self.container, "is_text_in_node": self.is_text_in_node}
        return {**self._names, "layout": {"framework": self.framework, **place}}

    def row_id(self, id: object) -> Any:
        """`id` as the store will return it."""
        return str(id)

    def sought(self, id: object) -> Row:
        """The hit that asks for the row `id`, which no row need have."""
        return Row(str(id))

    def likeness(self, row: Row) -> object:
        """What a hit has in common with the row that it came from."""
        return str(row.id)

    @abstractmethod
    async def fetch(self, hits: Sequence[Row]) -> Stored:
        """Every stored row that has the id of one of `hits`."""

    @abstractmethod
    async def matching(self, condition: Any) -> Stored:
        """The rows that match `condition`, which is in the store's own terms."""

    @abstractmethod
    async def target(self) -> tuple[str | None, dict[str, Any]]:
        """The collection's name, and `names` with whatever else its rows are signed with."""

    @abstractmethod
    async def write(self, write: Write, rows: Sequence[Row], add: Add) -> None:
        """Signs `rows` as the store will return them, and has them written."""

    async def refresh(self) -> None:  # noqa: B027
        """Brings a client that keeps to one version of the store up to the seal."""

    async def stored_ids(self, ids: Sequence[Any]) -> list[Any]:
        """Those of `ids` that a row could have, as the store spells them."""
        return [row.id for row in map(self.sought, ids) if row.id is not None]

    async def with_ids(self, ids: list[str]) -> Any:
        """The whole rows that have `ids`, of which there are none before the first write."""
        return (await self.fetch([*map(self.sought, ids)])).whole

    async def remove(self, ids: list[Any], remove: Remove) -> Any:
        return await remove(ids)

    @asynccontextmanager
    async def writing(self, guard: Guard) -> AsyncIterator[Write]:
        if self.is_opaque and guard.seal is not None:
            raise invalid_argument(
                "a seal needs the stored vectors, which this store does not give"
            )
        collection, names = await self.target()
        async with writing(guard, collection, self.with_ids, **names) as write:
            await self.refresh()
            yield write

    async def delete(self, guard: Guard, ids: Any, condition: Any, remove: Remove) -> Any:
        """Under a seal, deletes the sealed rows that match any `condition`, or else `ids`."""
        async with self.writing(guard) as write:
            if condition is None:
                ids = await self.stored_ids(ids)
            else:
                found = await self.matching(condition)
                ids = await write.deletable(found.whole, [row.id for row in found.rows])
            await write.delete(ids)
            return await self.remove(ids, remove) if ids else None

    async def confirm(self, guard: Guard, rows: Sequence[Row]) -> None:
        """Raises unless `rows` are in the store and verify."""
        stored = await self.fetch(rows)
        require_present((row.id for row in rows), (row.id for row in stored.rows))
        names = {**self.names, **stored.names}
        for finding in await call(guard.check, stored.collection, stored.whole, **names):
            raise BadRow(finding)


@dataclass(frozen=True)
class Reader:
    layout: Layout
    guard: Guard
    without_vector: bool

    @classmethod
    def of(cls, store: object, layout: Layout, guard: Guard, without_vector: bool) -> Self:
        if layout.is_opaque and not without_vector:
            raise invalid_argument(
                f"cannot read vectors from a {type(store).__name__}; "
                "pass without_vector=True to check everything else"
            )
        return cls(layout, guard, without_vector)

    async def by_id(self, hits: Sequence[Row]) -> list[Row]:
        """The verified row for each of `hits` that has one."""
        read = await self._begin()
        while (judged := await self._judged(hits, read)) is None:
            pass
        stored, kept = judged
        good = {str(stored.rows[at].id): stored.rows[at] for at in kept}
        return [good[id] for id in dict.fromkeys(str(hit.id) for hit in hits) if id in good]

    async def search(
        self,
        find: Callable[[int | None], Awaitable[Sequence[tuple[Row, Any]]]],
        query: Sequence[float] | None = None,
        *,
        refills: bool = True,
        limit: int | None = None,
    ) -> list[tuple[Row, Any]]:
        """The verified rows of the hits that `find` gives, with their scores.

        It is called with None, and for a refill with a number of hits. `query` is the vector, if
        the hits are ranked by their nearness to one. `limit` is as for `Read`.
        """
        read = await self._begin(refills=refills, limit=limit)
        while True:
            hits = await find(read.size)
            if (judged := await self._judged([hit for hit, _ in hits], read)) is None:
                continue
            stored, kept = judged
            if read.is_short(len(hits)):
                await read.report_short((await self.layout.target())[0], len(hits))
            if stored.are_hits:
                served = [(stored.rows[at], hits[at][1]) for at in kept]
            else:
                served = self._matched(hits, stored.rows, kept, query)
            if not read.widens((len(hits), len(served))):
                return served[: read.wanted]

    async def _begin(self, **options: Any) -> Read:
        read = await Read.begin(self.guard, **options)
        await self.layout.refresh()
        return read

    async def _judged(self, hits: Sequence[Row], read: Read) -> tuple[Stored, list[int]] | None:
        """The rows of `hits` and the places of the good ones, or None to ask the store again."""
        if not hits:
            return Stored(None, [], []), []
        stored = await self.layout.fetch(hits)
        names = {**self.layout.names, **stored.names, "without_vector": self.without_vector}
        findings = await read.check(stored.collection, stored.whole, **names)
        if self.layout.tears_rows and read.doubts(findings):
            return None
        return stored, read.report(stored.collection, len(stored.whole), findings)

    def _matched(
        self,
        hits: Sequence[tuple[Row, Any]],
        rows: Sequence[Row],
        kept: Sequence[int],
        query: Sequence[float] | None,
    ) -> list[tuple[Row, Any]]:
        """Alike rows take their hits in turn, so a copy cannot lend a good row its rank."""
        turns: defaultdict[object, list[Row | None]] = defaultdict(list)
        # A good row goes first among those as near as it, and last if the order is not known.
        query = query if len(kept) < len(rows) else None
        ranks = [
            (-_cosine(row, query), (at in kept) == (query is None)) for at, row in enumerate(rows)
        ]
        for at in sorted(range(len(rows)), key=lambda at: ranks[at]):
            turns[self.layout.likeness(rows[at])].append(rows[at] if at in kept else None)
        queues = ((turns[self.layout.likeness(hit)], score) for hit, score in hits)
        return [(row, score) for queue, score in queues if queue and (row := queue.pop(0))]


def _cosine(row: Row, query: Sequence[float] | None) -> float:
    """But for a factor. LlamaIndex ranks by it in PostgreSQL, where an id can be repeated."""
    if query is None:
        return 0.0
    vector = np.asarray([] if row.vector is None else row.vector, "f8")
    if vector.shape != (len(query),) or not (length := np.linalg.norm(vector)):
        return -np.inf
    return float(vector @ query / length)
