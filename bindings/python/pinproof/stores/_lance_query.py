"""LanceDB's query builders, with only those ways out that verify."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import pyarrow as pa
from lancedb.query import AsyncVectorQuery, LanceVectorQueryBuilder

from pinproof.stores._calls import blocking, call
from pinproof.stores._lance import Lance, has_blobs
from pinproof.stores._read import Read
from pinproof.stores._wrapping import invalid_argument

_Q = TypeVar("_Q", bound="_Query")
_QUERY_INDEX = "query_index"
_DEFAULT_LIMIT = 10


def _chained(name: str) -> Callable[..., Any]:
    def step(self: _Q, *args: Any, **options: Any) -> _Q:
        self._builder = getattr(self._builder, name)(*args, **options)
        self._steps.append((name, args, options))
        return self

    return step


class _Query:
    def __init__(self, table: Lance, builder: Any, start: Callable[[], Any]) -> None:
        """`start` makes another builder as `builder` is now, for a refill."""
        self._table, self._builder, self._start = table, builder, start
        self._steps: list[tuple[str, Any, Any]] = []
        self._columns: list[str] | None = None

    bypass_vector_index = _chained("bypass_vector_index")
    column = _chained("column")
    distance_range = _chained("distance_range")
    distance_type = _chained("distance_type")
    ef = _chained("ef")
    fast_search = _chained("fast_search")
    limit = _chained("limit")
    maximum_nprobes = _chained("maximum_nprobes")
    metric = _chained("metric")
    minimum_nprobes = _chained("minimum_nprobes")
    nearest_to = _chained("nearest_to")
    nearest_to_text = _chained("nearest_to_text")
    nprobes = _chained("nprobes")
    offset = _chained("offset")
    order_by = _chained("order_by")
    phrase_query = _chained("phrase_query")
    postfilter = _chained("postfilter")
    refine_factor = _chained("refine_factor")
    rerank = _chained("rerank")
    text = _chained("text")
    vector = _chained("vector")
    where = _chained("where")
    with_row_id = _chained("with_row_id")

    def select(self, columns: list[str]) -> Self:
        """Whole rows are still fetched, since a pin covers every column."""
        if not isinstance(columns, list):
            raise invalid_argument(
                "select takes a list of columns: a computed one cannot be verified"
            )
        self._columns = list(columns)
        return self

    async def _to_arrow(self, **options: Any) -> pa.Table:
        """A blob comes as its bytes, since those are what was verified."""
        # With an offset, a refilled page would overlap the next.
        offsets = (
            [*args, *given.values()] for name, args, given in self._steps if name == "offset"
        )
        guard = self._table.guard
        limit = None if guard.seal is None else self._plain_limit()
        read = await Read.begin(guard, refills=not any(map(any, offsets)), limit=limit)
        await self._table.refresh()
        builder, schema = self._builder, await self._table.schema()
        # This mode slows a query down even where there is no blob.
        options |= {"blob_mode": "bytes"} if has_blobs(schema) else {}
        while True:
            hits = await call(builder.to_arrow, **options)
            answers = await self._answers(hits, schema, read)
            fewest = min((count for count, _ in answers), default=0)
            await read.report_short(self._table.table.name, fewest)
            if not read.widens(*((count, len(kept)) for count, kept in answers)):
                break
            builder = await call(self._start)
            for name, args, given in self._steps:
                builder = getattr(builder, name)(*args, **given)
            builder = builder.limit(read.size)
        kept = sorted(at for _, kept in answers for at in kept[: read.wanted])
        if len(kept) < len(hits):
            hits = hits.take(pa.array(kept, pa.int64()))
        if self._columns is None:
            return hits
        known = {*schema.names, *self._columns}
        return hits.select([*self._columns, *(n for n in hits.column_names if n not in known)])

    def _plain_limit(self) -> int | None:
        """The limit, if this is a search among all the pinned vectors that nothing narrows."""
        is_reranked = any(name == "rerank" for name, _, _ in self._steps)
        if is_reranked or not isinstance(self._builder, LanceVectorQueryBuilder | AsyncVectorQuery):
            return None
        query = self._builder.to_query_object()
        if (
            any(part is not None for part in (query.filter, query.lower_bound, query.upper_bound))
            or query.offset
            or query.fast_search
            or query.vector_column not in (None, self._table.names["vector_column"])
        ):
            return None
        return int(query.limit or _DEFAULT_LIMIT)

    async def _to_list(self, **options: Any) -> list[dict[str, Any]]:
        return list((await self._to_arrow(**options)).to_pylist())

    async def _to_pandas(self) -> Any:
        return (await self._to_arrow()).to_pandas()

    async def _answers(
        self, hits: pa.Table, schema: pa.Schema, read: Read
    ) -> list[tuple[int, list[int]]]:
        """For each query vector, the number of its hits and the positions of the good ones."""
        name, names = self._table.table.name, self._table.names
        if _QUERY_INDEX not in hits.column_names or _QUERY_INDEX in schema.names:
            return [(len(hits), await read.keep(name, hits, **names))]
        # One row may answer two query vectors, and is no repeat then.
        queries, answers = hits[_QUERY_INDEX].to_pylist(), []
        for query in sorted(set(queries)):
            own = [at for at, other in enumerate(queries) if other == query]
            good = await read.keep(name, hits.take(own).drop_columns(_QUERY_INDEX), **names)
            answers.append((len(own), [own[at] for at in good]))
        return answers


class PinnedQuery(_Query):
    """A query of a `PinnedTable`."""

    to_arrow = blocking(_Query._to_arrow)
    to_list = blocking(_Query._to_list)
    to_pandas = blocking(_Query._to_pandas)


class AsyncPinnedQuery(_Query):
    """A query of an `AsyncPinnedTable`."""

    to_arrow = _Query._to_arrow
    to_list = _Query._to_list
    to_pandas = _Query._to_pandas
