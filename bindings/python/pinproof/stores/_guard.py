import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from pinproof import _columns, _native
from pinproof._errors import PinproofError
from pinproof._seal import Seal
from pinproof.vectorpin import Signer, Verifier

_log = logging.getLogger("pinproof")

Scaling = Literal["qdrant-cosine", "chroma-cosine"] | None


@dataclass(frozen=True)
class Record:
    """A row of a store that keeps float32 vectors. `fields` holds its pin and what a pin covers."""

    id: object
    vector: Any
    text: object
    fields: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Finding:
    """A row that failed, by its position among those that were read."""

    row: int
    id: str | None
    code: str
    detail: str


class BadRow(PinproofError):
    """What `on_bad="raise"` raises."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.code, f"the row {finding.id!r}: {finding.detail}")
        self.finding, self.args = finding, (finding,)


def _warn(finding: Finding) -> None:
    _log.warning("dropped the row %r: [%s] %s", finding.id, finding.code, finding.detail)


@dataclass(frozen=True, kw_only=True)
class Guard:
    """How rows are signed, and what is demanded of them.

    Writing needs `signer` and `model`. Reading needs `verifier`, or else trusts the signer's own
    key. Pins are bound to each row's id, and to the collection's name unless `collection_id` gives
    another. `cover` names other fields to bind, by dotted paths. A row that fails is handed to
    `on_finding`, which by default logs it, and dropped; with `on_bad="raise"` it fails the read.
    With `seal`, so does a row that the seal does not have.
    """

    signer: Signer | None = None
    verifier: Verifier | None = None
    model: str | None = None
    collection_id: str | None = None
    tenant_id: str | None = None
    cover: Sequence[str] = ()
    allow_unbound: bool = False
    seal: Seal | None = None
    on_bad: Literal["drop", "raise"] = "drop"
    on_finding: Callable[[Finding], object] = _warn

    def __post_init__(self) -> None:
        if self.on_bad not in ("drop", "raise"):
            raise PinproofError("INVALID_ARGUMENT", 'on_bad is "drop" or "raise"')
        if self.verifier is None and self.signer is not None:
            own = Verifier({self.signer.key_id: self.signer.public_key_bytes()})
            object.__setattr__(self, "verifier", own)

    def sign(self, collection: str | None, rows: Any, **names: str) -> list[str]:
        """A pin for each of `rows`, which must be exactly what the store will return.

        `rows` is a sequence of `Record`, or an Arrow table. `pin_column` says where pins go,
        and for a table `id_column`, `vector_column` and `text_column` say where those are.
        """
        if self.signer is None:
            raise PinproofError("INVALID_ARGUMENT", "writing needs a guard with a signer")
        return self.signer._native.sign_rows(encode(rows), self._options(collection, names))

    def check(
        self, collection: str | None, rows: Any, *, without_vector: bool = False, **names: str
    ) -> list[Finding]:
        """The findings among the hits of one query, which are given as for `sign`."""
        if self.verifier is None:
            raise PinproofError("INVALID_ARGUMENT", "reading needs a guard with a verifier")
        options = self._options(collection, {**names, "without_vector": without_vector})
        seal = None if self.seal is None else self.seal._native
        findings = self.verifier._native.verify_rows(encode(rows), seal, options)
        return [Finding(*finding) for finding in findings]

    def keep(
        self, collection: str | None, rows: Any, *, without_vector: bool = False, **names: str
    ) -> list[int]:
        """The positions of the rows that verify, once `on_bad` has dealt with the others."""
        findings = self.check(collection, rows, without_vector=without_vector, **names)
        for finding in findings:
            if self.on_bad == "raise":
                raise BadRow(finding)
            self.on_finding(finding)
        return sorted(set(range(len(rows))) - {finding.row for finding in findings})

    def _options(self, collection: str | None, others: Mapping[str, object]) -> str:
        if not (collection_id := self.collection_id or collection):
            raise PinproofError("INVALID_ARGUMENT", "give the guard a collection_id")
        options = {"collection_id": collection_id, "tenant_id": self.tenant_id, "model": self.model}
        policy = {"cover": self.cover, "allow_unbound": self.allow_unbound}
        return json.dumps({**options, **policy, **others})


def as_stored(
    vector: Any, scaling: Scaling = None, *, is_half: bool = False
) -> tuple[list[float], list[float]]:
    """The vector to send to a store, and the one to sign, which it will then hold."""
    with np.errstate(over="ignore"):
        sent, held = _native.as_stored(np.asarray(vector, "f4").tolist(), scaling, is_half)
    return sent, held


def encode(rows: Any) -> Any:
    if hasattr(rows, "schema"):
        import pyarrow as pa

        stream = pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, rows.schema) as writer:
            writer.write(rows)
        return stream.getvalue().to_pybytes()
    # A store can hold anything, so what is of the wrong type counts as absent.
    return (
        [_or_none(_id, row.id) for row in rows],
        [row.text if isinstance(row.text, str) else None for row in rows],
        [_fields(row.fields) for row in rows],
        [_columns.vector(_or_none(_float32, row.vector)) for row in rows],
    )


def _or_none(convert: Callable[[Any], Any], value: object) -> Any:
    try:
        return None if value is None else convert(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None


def _id(id: object) -> str:
    return id if isinstance(id, str) else _columns.id_to_str(id)


def _float32(vector: Any) -> Any:
    """Clients give float32 as Python's floats, some by way of the shortest decimal."""
    with np.errstate(over="ignore"):
        floats = np.asarray(vector, "f4")
    return floats if floats.ndim == 1 else None


def _to_jsonable(value: Any) -> object:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else _id(value)


def _fields(fields: Mapping[str, Any] | None) -> str:
    """A value that JSON cannot hold becomes one that cannot be covered, and hinders no other."""

    def member(name: str, value: object) -> str:
        if encoded := _or_none(
            lambda item: json.dumps(item, allow_nan=False, default=_to_jsonable), [value]
        ):
            return f"{json.dumps(str(name))}:{encoded[1:-1]}"
        inner = _or_none(_fields, value) if isinstance(value, Mapping) else None
        return f"{json.dumps(str(name))}:{inner or '1e999'}"

    return "{" + ",".join(member(*item) for item in (fields or {}).items()) + "}"
