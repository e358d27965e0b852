"""Direct access to the Qdrant or Chroma collection behind a framework's store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pinproof import _native
from pinproof.stores._guard import Scaling
from pinproof.stores._wrapping import invalid_argument, lossy

# Where a verified LangChain document keeps its pin: beside its fields, and so out of any prompt.
VERIFIED_PIN = "_pinproof_pin"

# The vector and the fields of each row, by its id.
Rows = dict[str, tuple[Any, Mapping[str, Any]]]


def is_from(store: object, package: str) -> bool:
    """Tells a store's kind without importing a package that may not be installed."""
    return any(f"{base.__module__}.".startswith(f"{package}.") for base in type(store).__mro__)


def _is_text(id: str) -> bool:
    """Half of a surrogate pair would make the client refuse the whole request."""
    return id.encode(errors="replace").decode() == id


def point_id(id: object) -> int | str | None:
    """`id` as Qdrant returns it, or None if no point can have it."""
    text = _native.point_id(str(id))
    return int(text) if text and text.isdigit() else text


@dataclass(frozen=True)
class Qdrant:
    client: Any
    name: str
    vector_name: str

    def storage(self) -> tuple[Scaling, bool]:
        return self.storage_of(
            self._select_vector(self.client.get_collection(self.name).config.params.vectors)
        )

    def storage_of(self, params: Any) -> tuple[Scaling, bool]:
        """How vectors are scaled, and whether they are kept as float16."""
        datatype = params.datatype.value if params.datatype else "float32"
        if datatype not in ("float32", "float16"):
            raise lossy(f"the datatype {datatype} of {self.name!r}")
        opened = self.client.init_options
        is_local = opened.get("location") == ":memory:" or opened.get("path") is not None
        is_cosine = params.distance == "Cosine"
        if is_local and is_cosine:
            raise invalid_argument(
                "cannot verify: the client's local mode changes Cosine vectors by no stable rule;"
                " use a server, or Dot with vectors of unit length"
            )
        # Local mode ignores the datatype.
        return "qdrant-cosine" if is_cosine else None, datatype == "float16" and not is_local

    def rows(self, ids: Sequence[str]) -> Rows:
        # One malformed id would make the server refuse the whole request.
        valid = [point for point in map(point_id, ids) if point is not None]
        points = self.client.retrieve(self.name, valid, with_vectors=True) if valid else []
        return {
            str(point.id): (self._select_vector(point.vector), point.payload or {})
            for point in points
        }

    def _select_vector(self, vectors: Any) -> Any:
        if isinstance(vectors, dict):
            return vectors.get(self.vector_name, vectors.get(""))
        return vectors


@dataclass(frozen=True)
class Chroma:
    collection: Any

    @property
    def name(self) -> str:
        return str(self.collection.name)

    def storage(self) -> tuple[Scaling, bool]:
        settings = self.collection.configuration
        index = settings.get("hnsw") or settings.get("spann") or {}
        return "chroma-cosine" if index.get("space") == "cosine" else None, False

    def rows(self, ids: Sequence[str]) -> Rows:
        if not (valid := [id for id in set(ids) if id and _is_text(id)]):
            return {}
        got = self.collection.get(valid, include=["embeddings", "metadatas"])
        parts = zip(got["ids"], got["embeddings"], got["metadatas"], strict=True)
        return {id: (vector, fields or {}) for id, vector, fields in parts}
