"""A FAISS index with the records and pins that it cannot hold itself."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import faiss
import numpy as np

from pinproof._errors import PinproofError
from pinproof.stores._calls import finish
from pinproof.stores._guard import Guard
from pinproof.stores._read import Read
from pinproof.stores._records import Record
from pinproof.stores._wrapping import PIN, invalid_argument, lossy, prepared, split_text
from pinproof.stores._write import writing

__all__ = ["PinnedIndex"]

_LABEL = "faiss_id"
_Path = str | os.PathLike[str]


class PinnedIndex:
    """Wraps a Flat, HNSW or `SQfp16` index, with or without an id map.

    An index has no name, so the guard needs a `collection_id`. The `vectorpin` program expects
    the stem of the file that the index is saved in.

    A seal is of the saved files, so `save` advances it. Until then, new rows go by their pins.
    """

    def __init__(self, index: faiss.Index, guard: Guard) -> None:
        # A downcast does not own what it points to, so the index itself is kept too.
        self._index, self._guard = index, guard
        outer: Any = faiss.downcast_index(index)
        self._map = outer if isinstance(outer, faiss.IndexIDMap | faiss.IndexIDMap2) else None
        self._inner = outer if self._map is None else faiss.downcast_index(outer.index)
        self._is_half = _is_half(self._inner)
        self._records: list[dict[str, Any]] = []
        self._by_label: dict[int | None, dict[str, Any]] = {}
        self._ids: set[str] = set()
        # The rows that the seal is yet to be told of, with their pins.
        self._unsaved: dict[str, tuple[Record, str]] = {}
        # The index and side file that were last read or written, and the state of the side file.
        self._files: tuple[Path, Path] | None = None
        self._stamp: object = None

    @classmethod
    def load(cls, path: _Path, guard: Guard, *, side_file: _Path | None = None) -> Self:
        """Reads an index and its side file. Rows are verified when a search finds them."""
        guard = replace(guard, collection_id=guard.collection_id or Path(path).stem)._checkpoint()
        side = _side(path, side_file)
        stamp = _stamp(side)
        try:
            index = faiss.read_index(os.fspath(path))
        except RuntimeError as error:
            raise invalid_argument(
                f"cannot read {os.fspath(path)!r} as a FAISS index: {error}"
            ) from error
        pinned = cls(index, guard)
        pinned._files, pinned._stamp = (Path(path).resolve(), side.resolve()), stamp
        with side.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    pinned._remember(_parsed(line, f"line {number} of {side}"))
        return pinned

    def save(self, path: _Path, *, side_file: _Path | None = None) -> None:
        """Writes both files in full before either replaces an old one."""
        finish(self._save(Path(path), _side(path, side_file)))

    async def _save(self, path: Path, side: Path) -> None:
        files = path.resolve(), side.resolve()

        async def fetch(ids: list[str]) -> list[Record]:
            index, records = self._files or files
            if not (index.exists() and records.exists()):
                return []
            return self.load(index, self._guard, side_file=records)._with_ids({*ids})

        # A copy of what was loaded changes no row, and so needs no key.
        is_copy = self._files is not None and not self._unsaved
        guard = replace(self._guard, seal=None) if is_copy else self._guard
        async with writing(guard, None, fetch) as write:
            if self._guard.seal and self._files == files and self._stamp != _stamp(side):
                raise invalid_argument(
                    f"{side} has changed since it was loaded, and saving would undo sealed changes;"
                    " load it again"
                )
            if self._files is None and path.exists():
                await write.clear()
            unsaved = self._unsaved.values()
            await write.announce([row for row, _ in unsaved], [pin for _, pin in unsaved])
            self._replace_files(path, side)
            self._files, self._stamp = files, _stamp(side)
            self._guard = self._guard if is_copy else self._guard._checkpoint()
        self._unsaved.clear()

    def _replace_files(self, path: Path, side: Path) -> None:
        with TemporaryDirectory(dir=path.parent) as one, TemporaryDirectory(dir=side.parent) as two:
            new_index, new_side = Path(one, "index"), Path(two, "side")
            faiss.write_index(self._index, str(new_index))
            with new_side.open("wb") as lines:
                lines.writelines(json.dumps(record).encode() + b"\n" for record in self._records)
            for new in (new_index, new_side):
                with new.open("ab") as file:
                    os.fsync(file.fileno())
            new_index.replace(path)
            new_side.replace(side)

    def add(self, vectors: Any, records: Iterable[Mapping[str, Any]]) -> None:
        """Adds a vector for each record, which is JSON with a `text` and perhaps an `id`.

        With an id map, a record's `faiss_id`, or else its `id`, is the vector's id there.
        """
        copies = [_copied(record, at) for at, record in enumerate(records)]
        vectors, start = np.asarray(vectors, "f4"), self._index.ntotal
        if vectors.shape != (shape := (len(copies), self._index.d)):
            raise invalid_argument(f"the vectors have the shape {vectors.shape}, and need {shape}")
        if self._map is None and len(self._records) > start:
            raise invalid_argument("the side file has more records than the index has vectors")
        labels, rows = [], []
        taken = set() if self._map is None else set(faiss.vector_to_array(self._map.id_map))
        ids = set()
        for at, (record, vector) in enumerate(zip(copies, vectors, strict=True)):
            label = start + at if self._map is None else _label(record)
            if label is None:
                raise invalid_argument(
                    f"record {at} needs an integer id or faiss_id, for the id map"
                )
            id = _id(record, label)
            if label in taken or label in self._by_label or str(id) in self._ids or str(id) in ids:
                raise PinproofError("DUPLICATE_ID", f"another row has the id or faiss_id of {id!r}")
            taken.add(label)
            ids.add(str(id))
            labels.append(label)
            _, held = prepared(id, vector, is_half=self._is_half)
            rows.append(self._row(id, np.array(held, "f4"), record))
        pins = self._guard.sign(None, rows)
        # Already rounded, so that nothing rests on how FAISS breaks ties in float16.
        vectors = np.array([row.vector for row in rows], "f4").reshape(shape)
        if self._map is None:
            self._index.add(vectors)
            # Vectors that came without records must keep their lines.
            while len(self._records) < start:
                self._remember({})
        else:
            self._index.add_with_ids(vectors, np.array(labels, "i8"))
        for record, pin in zip(copies, pins, strict=True):
            self._remember(record | {PIN: json.loads(pin)})
        if self._guard.seal is not None:
            self._unsaved |= {str(row.id): (row, pin) for row, pin in zip(rows, pins, strict=True)}

    def search(self, vector: Any, k: int = 10) -> list[dict[str, Any]]:
        """The records of the `k` nearest vectors that verify, each with `_distance`."""
        query = np.asarray(vector, "f4")
        if query.shape != (self._index.d,):
            raise invalid_argument(f"the query must be one vector of {self._index.d} numbers")
        # The store was read when it was loaded, so the seal's checkpoint is from then.
        read = Read(self._guard, limit=k if self._files else None)
        unsealed = Read(replace(self._guard, seal=None)) if self._unsaved else read
        while True:
            rows, hits = self._nearest(query, read.size or k)
            kept = []
            for own, is_unsaved in ((read, False), (unsealed, True)):
                ats = [
                    i for i, row in enumerate(rows) if (str(row.id) in self._unsaved) == is_unsaved
                ]
                kept += [ats[at] for at in finish(own.keep(None, [rows[at] for at in ats]))]
            kept.sort()
            finish(read.report_short(None, len(rows)))
            if not read.widens((len(rows), len(kept))):
                return [deepcopy(hits[at]) for at in kept[:k]]

    def _nearest(self, query: Any, k: int) -> tuple[list[Record], list[dict[str, Any]]]:
        # By position, beneath any id map: an id can be repeated, and the vector to check is the
        # one that matched.
        (distances,), (positions,) = self._inner.search(query[None], k)
        rows, hits = [], []
        for distance, position in zip(distances.tolist(), positions.tolist(), strict=True):
            if position >= 0:
                row, record = self._at(position)
                rows.append(row)
                hits.append(record | {"id": row.id, "_distance": distance})
        return rows, hits

    def _with_ids(self, ids: set[str]) -> list[Record]:
        rows = (self._at(position)[0] for position in range(self._index.ntotal))
        return [row for row in rows if str(row.id) in ids]

    def _at(self, position: int) -> tuple[Record, dict[str, Any]]:
        label = position if self._map is None else self._map.id_map.at(position)
        record = self._by_label.get(label, {})
        return self._row(_id(record, label), self._inner.reconstruct(position), record), record

    def _row(self, id: object, vector: Any, record: Mapping[str, Any]) -> Record:
        text, fields = split_text(self._guard, record, "text")
        fields.pop("id", None)
        return Record(id, vector, text, fields, root="_record")

    def _remember(self, record: dict[str, Any]) -> None:
        label = len(self._records) if self._map is None else _label(record)
        self._records.append(record)
        self._by_label.setdefault(label, record)
        self._ids.add(str(_id(record, label)))


def _is_half(index: Any) -> bool:
    if isinstance(index, faiss.IndexHNSW):
        index = faiss.downcast_index(index.storage)
    if isinstance(index, faiss.IndexFlat):
        return False
    if isinstance(index, faiss.IndexScalarQuantizer):
        if index.sq.qtype == faiss.ScalarQuantizer.QT_fp16:
            return True
    elif not re.search("PQ|Quantizer|LSH|RaBitQ", type(index).__name__):
        raise invalid_argument(
            f"cannot verify a FAISS {type(index).__name__}; use Flat, HNSW or SQfp16"
        )
    raise lossy(f"this FAISS {type(index).__name__}")


def _side(path: _Path, given: _Path | None) -> Path:
    return Path(path).with_suffix(".jsonl") if given is None else Path(given)


def _stamp(file: Path) -> object:
    """It differs once the file has been replaced or written."""
    status = file.stat() if file.exists() else None
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)


def _id(record: Mapping[str, Any], label: int | None) -> object:
    return label if record.get("id") is None else record["id"]


def _label(record: Mapping[str, Any]) -> int | None:
    given = str(record.get("id") if record.get(_LABEL) is None else record[_LABEL])
    is_i64 = re.fullmatch("[+-]?[0-9]{1,19}", given) and -(2**63) <= int(given) < 2**63
    return int(given) if is_i64 else None


def _copied(record: Mapping[str, Any], at: int) -> dict[str, Any]:
    """The record as the side file will return it."""
    try:
        line = json.dumps(dict(record), allow_nan=False, default=np.generic.item)
    except (TypeError, ValueError) as error:
        raise invalid_argument(f"record {at} holds a value that JSON cannot") from error
    return _parsed(line, f"record {at}")


def _parsed(line: str | bytes, where: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise invalid_argument(f"{where} is not a JSON object")
    return record
