"""One read, which asks its store again for more rows while some fail."""

from typing import Any

from pinproof.stores._calls import call
from pinproof.stores._guard import Guard, kept_of


class Read:
    """Run the query, `keep` its hits, and while that `widens`, do so again for `size` rows.

    The caller gets the first `wanted` good ones, which is as many as the store first gave.
    """

    def __init__(self, guard: Guard, *, refills: bool = True) -> None:
        self.size: int | None = None
        self.wanted = 0
        self._guard, self._refill = guard, guard.refill if refills else 0
        self._reported: set[tuple[str | None, str]] = set()
        self._found: set[tuple[str | None, str]] = set()

    async def keep(self, collection: str | None, rows: Any, **names: Any) -> list[int]:
        """As `Guard.keep`, but what an earlier query of this read has found is not reported."""
        if not len(rows):
            return []
        findings = await call(self._guard.check, collection, rows, **names)
        new = [finding for finding in findings if (finding.id, finding.code) not in self._reported]
        self._found.update((finding.id, finding.code) for finding in findings)
        self._guard._report(collection, new)
        return kept_of(len(rows), findings)

    def widens(self, *counts: tuple[int, int]) -> bool:
        """`counts` has the numbers of hits and of good ones, for each of the query's vectors."""
        if self.size is None:
            self.size = self.wanted = max((hits for hits, _ in counts), default=0)
        self._reported |= self._found
        size, most = self.size, self.wanted + self._refill
        self.size = min(4 * size, most)
        return size < most and any(good < self.wanted and hits >= size for hits, good in counts)
