"""A LanceDB table that signs what is added and verifies what is found."""

from collections.abc import Callable
from typing import Any, Self

import pyarrow as pa
from lancedb.table import Table, _sanitize_data

from pinproof.stores._guard import Guard
from pinproof.stores._wrapping import PIN, invalid_argument, require_distinct

__all__ = ["PinnedQuery", "PinnedTable"]


class PinnedTable:
    """Wraps a synchronous `Table`. Pins are bound to its name."""

    def __init__(
        self,
        table: Table,
        guard: Guard,
        *,
        id_column: str | None = None,
        text_column: str | None = None,
        vector_column: str | None = None,
    ) -> None:
        self._table, self._guard = table, guard
        self._names: dict[str, Any] = {
            "id_column": id_column or guard.columns.get("id", "id"),
            "text_column": text_column or guard.columns.get("text", "text"),
            "vector_column": vector_column or guard.columns.get("vector", "vector"),
        }

    def add(
        self,
        data: Any,
        mode: str = "append",
        on_bad_vectors: str = "error",
        fill_value: float = 0.0,
        **options: Any,
    ) -> Any:
        """As `Table.add`. A table with no column for pins gets one."""
        schema = self._table.schema
        # LanceDB's own conversion, so that its casts and embedding functions come before signing.
        rows = _sanitize_data(
            data, schema, schema.metadata, on_bad_vectors, fill_value, allow_subschema=True
        ).read_all()
        if PIN in rows.column_names:
            rows = rows.drop_columns(PIN)
        stored = rows
        for at, field in enumerate(rows.schema):
            if _is_blob(schema.field(field.name)):
                stored = stored.set_column(at, field.name, _bytes_of(rows, field.name))
        for field in schema:
            if field.name not in rows.column_names:
                stored = stored.append_column(field.name, pa.nulls(len(rows), field.type))
        pins = self._guard.sign(self._table.name, stored, **self._names)
        if (id_column := self._names["id_column"]) in rows.column_names:
            require_distinct(rows[id_column].to_pylist())
        if PIN not in schema.names:
            self._table.add_columns(pa.field(PIN, pa.string()))
        rows = rows.append_column(PIN, pa.array(pins, pa.string()))
        return self._table.add(rows, mode=mode, **options)

    def search(self, *args: Any, **options: Any) -> "PinnedQuery":
        """As `Table.search`."""
        return PinnedQuery(self._table.search(*args, **options), self._verified)

    def _verified(self, hits: pa.Table, columns: list[str] | None) -> pa.Table:
        kept = self._kept(hits)
        if len(kept) < len(hits):
            hits = hits.take(pa.array(kept, pa.int64()))
        if columns is None:
            return hits
        known = {*self._table.schema.names, *columns}
        scores = [name for name in hits.column_names if name not in known]
        return hits.select([*columns, *scores])

    def _kept(self, hits: pa.Table) -> list[int]:
        """The table's schema is slow to get, so an ordinary query goes without it."""
        if "query_index" not in hits.column_names or "query_index" in self._table.schema.names:
            return self._guard.keep(self._table.name, hits, **self._names) if len(hits) else []
        # One row may answer two query vectors, and is no repeat then.
        queries = hits["query_index"].to_pylist()
        kept: list[int] = []
        for query in sorted(set(queries)):
            own = [at for at, other in enumerate(queries) if other == query]
            good = self._guard.keep(
                self._table.name, hits.take(own).drop_columns("query_index"), **self._names
            )
            kept += (own[at] for at in good)
        return sorted(kept)


def _is_blob(field: pa.Field) -> bool:
    return getattr(field.type, "extension_name", None) == "lance.blob.v2"


def _bytes_of(rows: pa.Table, name: str) -> Any:
    """The column of blobs `name`, as a verified read will have it."""
    column = rows[name].combine_chunks()
    parts = getattr(column, "storage", column)
    if parts.type.get_field_index("uri") >= 0 and parts.field("uri").null_count < len(parts):
        raise invalid_argument(
            f"a blob of {name!r} is given by its URI, and a pin is for its bytes"
        )
    return parts.flatten()[parts.type.get_field_index("data")]


def _chained(name: str) -> Callable[..., "PinnedQuery"]:
    def call(self: "PinnedQuery", *args: Any, **options: Any) -> "PinnedQuery":
        self._builder = getattr(self._builder, name)(*args, **options)
        return self

    return call


class PinnedQuery:
    """LanceDB's query builder, with only those ways out that verify."""

    def __init__(
        self, builder: Any, verified: Callable[[pa.Table, list[str] | None], pa.Table]
    ) -> None:
        self._builder, self._verified = builder, verified
        self._columns: list[str] | None = None

    bypass_vector_index = _chained("bypass_vector_index")
    distance_range = _chained("distance_range")
    distance_type = _chained("distance_type")
    ef = _chained("ef")
    fast_search = _chained("fast_search")
    limit = _chained("limit")
    maximum_nprobes = _chained("maximum_nprobes")
    metric = _chained("metric")
    minimum_nprobes = _chained("minimum_nprobes")
    nprobes = _chained("nprobes")
    offset = _chained("offset")
    order_by = _chained("order_by")
    phrase_query = _chained("phrase_query")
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

    def to_arrow(self, **options: Any) -> pa.Table:
        """A blob comes as its bytes, since those are what was verified."""
        hits = self._builder.to_arrow(**options | {"blob_mode": "bytes"})
        return self._verified(hits, self._columns)

    def to_list(self, **options: Any) -> list[dict[str, Any]]:
        return list(self.to_arrow(**options).to_pylist())

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()
