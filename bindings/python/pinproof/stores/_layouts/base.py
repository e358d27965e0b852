"""What every layout does, and the verified search that is built on it."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from pinproof.stores._calls import call
from pinproof.stores._guard import BadRow, Guard
from pinproof.stores._read import Read
from pinproof.stores._records import Store
from pinproof.stores._wrapping import require_present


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


@dataclass(frozen=True)
class Stored:
    """Some rows: `whole` for the guard to judge, and `rows` to serve them from."""

    collection: str | None
    whole: Any
    rows: Sequence[Row]
    names: Mapping[str, Any] = field(default_factory=dict)


# Has the framework's own store write the rows, with these vectors and pins.
Add = Callable[[Sequence[list[float]], Sequence[str]], Awaitable[Any]]


class Layout(ABC):
    # The store whose handling of numbers the metadata must be settled for.
    numbers: ClassVar[Store | None] = None
    # Whether the text that LlamaIndex serves is the one in its node.
    is_text_in_node = False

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

    @abstractmethod
    async def fetch(self, hits: Sequence[Row]) -> Stored:
        """Every stored row that has the id of one of `hits`."""

    @abstractmethod
    async def write(self, guard: Guard, rows: Sequence[Row], add: Add) -> None:
        """Signs `rows` as the store will return them, and has them written."""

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

    async def by_id(self, hits: Sequence[Row]) -> list[Row]:
        """The verified row for each of `hits` that has one."""
        stored, kept = await self._judged(hits, Read(self.guard))
        good = {str(stored.rows[at].id): stored.rows[at] for at in kept}
        return [good[id] for id in dict.fromkeys(str(hit.id) for hit in hits) if id in good]

    async def search(
        self,
        find: Callable[[int | None], Awaitable[Sequence[tuple[Row, Any]]]],
        query: Sequence[float] | None = None,
    ) -> list[tuple[Row, Any]]:
        """The verified rows of the hits that `find` gives, with their scores.

        It is called with None, and for a refill with a number of hits. `query` is the vector, if
        that alone decides the hits.
        """
        read = Read(self.guard)
        while True:
            hits = await find(read.size)
            stored, kept = await self._judged([hit for hit, _ in hits], read)
            good = {str(stored.rows[at].id): stored.rows[at] for at in kept}
            turns = {id: _turn(row, stored.rows, query) for id, row in good.items()}
            seen: Counter[str] = Counter()
            served = []
            for hit, score in hits:
                if turns.get(id := str(hit.id)) == seen[id]:
                    served.append((good[id], score))
                seen[id] += 1
            if not read.widens((len(hits), len(served))):
                return served[: read.wanted]

    async def _judged(self, hits: Sequence[Row], read: Read) -> tuple[Stored, list[int]]:
        if not hits:
            return Stored(None, [], []), []
        stored = await self.layout.fetch(hits)
        names = {**self.layout.names, **stored.names, "without_vector": self.without_vector}
        return stored, await read.keep(stored.collection, stored.whole, **names)


def _turn(row: Row, rows: Sequence[Row], query: Sequence[float] | None) -> int:
    """How many hits with the id of `row` may be those of its copies, and must be passed over.

    A copy with a planted vector or field would otherwise lend the row its rank, or its way through
    a filter.
    """
    copies = [other for other in rows if other.id == row.id and other is not row]
    if query is None or not copies:
        return len(copies)
    own = _distances(row, query)
    return sum(bool(np.any(_distances(copy, query) < own)) for copy in copies)


def _distances(row: Row, query: Sequence[float]) -> Any:
    """By L2 and by cosine, which are what the stores that allow copies rank by."""
    vector, target = np.asarray([] if row.vector is None else row.vector, "f8"), np.asarray(query)
    if vector.shape != target.shape:
        return np.full(2, np.inf)
    with np.errstate(all="ignore"):
        return np.array(
            [np.linalg.norm(vector - target), -vector @ target / np.linalg.norm(vector)]
        )
