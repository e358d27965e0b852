"""One read, which asks its store again for more rows while some fail."""

from collections.abc import Iterable
from typing import Any, Self

from pinproof.stores._calls import call
from pinproof.stores._guard import SEARCH_SHORT, Finding, Guard, kept_of

_MAX_REPEATS = 4


class Read:
    """Run the query, `keep` its hits, and while that `widens`, do so again for `size` rows.

    The caller gets the first `wanted` good ones, which is as many as the store first gave.
    """

    def __init__(self, guard: Guard, *, refills: bool = True, limit: int | None = None) -> None:
        """`limit` is given for a vector search that nothing else narrows."""
        self.size: int | None = None
        self.wanted = 0
        self._guard, self._refill, self._limit = guard, guard.refill if refills else 0, limit
        self._reported: set[tuple[str | None, str]] = set()
        self._found: set[tuple[str | None, str]] = set()
        self._doubted: set[tuple[str | None, str]] = set()
        self._repeats = 0

    @classmethod
    async def begin(cls, guard: Guard, *, refills: bool = True, limit: int | None = None) -> Self:
        """Call it before the query. A row that is written meanwhile then passes in either state."""
        if guard.seal is not None:
            guard = await call(guard._checkpoint)
        return cls(guard, refills=refills, limit=limit)

    def is_short(self, hits: int) -> bool:
        return self._guard.seal is not None and self.size is None and hits < (self._limit or 0)

    async def report_short(self, collection: str | None, hits: int) -> None:
        """Reports a first query that gave fewer `hits` than the seal says that it could have."""
        guard, seal, verifier = self._guard, self._guard.seal, self._guard.verifier
        if not (seal and verifier and self.is_short(hits)):
            return
        options = guard._options(collection, {})
        if why := await call(seal._native.shortfall, verifier._native, options, self._limit, hits):
            self._limit = None
            guard._report(collection, [Finding(hits, None, SEARCH_SHORT, why)])

    async def keep(self, collection: str | None, rows: Any, **names: Any) -> list[int]:
        """As `Guard.keep`, but what an earlier query of this read has found is not reported."""
        return self.report(collection, len(rows), await self.check(collection, rows, **names))

    async def check(self, collection: str | None, rows: Any, **names: Any) -> list[Finding]:
        return [*await call(self._guard.check, collection, rows, **names)] if len(rows) else []

    def doubts(self, findings: Iterable[Finding]) -> bool:
        """Whether to set an answer aside and ask again, in a store that has no snapshots.

        There a row can have the vector from before a write and the pin from after it. So a failure
        counts when it comes back.
        """
        failures = {(finding.id, finding.code) for finding in findings if not finding.served}
        asks_again = not failures <= self._doubted and self._repeats < _MAX_REPEATS
        self._doubted |= failures
        self._repeats += asks_again
        return asks_again

    def report(self, collection: str | None, rows: int, findings: list[Finding]) -> list[int]:
        """Reports what `check` found among that many `rows`, and gives the places of the others."""
        new = [finding for finding in findings if (finding.id, finding.code) not in self._reported]
        self._found.update((finding.id, finding.code) for finding in findings)
        self._guard._report(collection, new)
        return kept_of(rows, findings)

    def widens(self, *counts: tuple[int, int]) -> bool:
        """`counts` has the numbers of hits and of good ones, for each of the query's vectors."""
        if self.size is None:
            self.size = self.wanted = max((hits for hits, _ in counts), default=0)
        self._reported |= self._found
        size, most = self.size, self.wanted + self._refill
        self.size = min(4 * size, most)
        return size < most and any(good < self.wanted and hits >= size for hits, good in counts)
