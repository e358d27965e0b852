"""Stages of Ray Data that sign, audit and seal a table in parts. It needs the extra `ray`.

A table is a Lance dataset that every worker can open, such as `DB/NAME.lance` of LanceDB. Each
function works on one version of it. `names` are as for `Guard.sign`.
"""

import atexit
import os
import pathlib
import pickle
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import lance
import pyarrow as pa
import ray

from pinproof._errors import PinproofError
from pinproof._seal import Path, path_to_str
from pinproof.seals import Job, Parts, Report, SealOptions, SealReport
from pinproof.stores import Guard
from pinproof.stores._records import encode
from pinproof.vectorpin import Signer

__all__ = ["Sign", "audit_table", "seal_table", "sign_table"]


class Sign:
    """Adds pins, as in `dataset.map_batches(Sign(guard, "docs"), batch_format="pyarrow")`.

    Ray never has the key. Workers on the driver's machine get the guard's key by way of a private
    file. Workers elsewhere need `load_signer`, which each task then calls for the key.
    """

    __name__ = "Sign"

    def __init__(
        self,
        guard: Guard,
        collection: str | None,
        *,
        load_signer: Callable[[], Signer] | None = None,
        **names: str,
    ) -> None:
        self._load = load_signer or _share_signer(guard.signer)
        self._signer: Signer | None = None
        self._options = guard._options(collection, names)
        self._column = names.get("pin_column", "vectorpin")

    def pins(self, rows: Any) -> Any:
        """The column of pins alone."""
        self._signer = self._signer or self._load()
        return pa.array(self._signer._native.sign_rows(encode(rows), self._options), pa.string())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_signer": None}

    def __call__(self, rows: Any) -> Any:
        if self._column in rows.schema.names:
            raise PinproofError("INVALID_ARGUMENT", f"the rows have {self._column!r} already")
        return rows.append_column(self._column, self.pins(rows))


def _share_signer(signer: Signer | None) -> Callable[[], Signer]:
    if signer is None:
        raise PinproofError("INVALID_ARGUMENT", "signing needs a guard with a signer")
    # A one-time pad: Ray carries one half, which may reach its logs, its disks and the network, and
    # the other is in a file that only this user can read. Either alone says nothing of the key.
    pad, key_id = os.urandom(32), signer.key_id
    masked = _xor(signer.private_key_bytes(), pad)
    handle, name = tempfile.mkstemp(prefix="pinproof-")
    with open(handle, "wb") as file:
        file.write(pad)
    atexit.register(pathlib.Path(name).unlink, missing_ok=True)

    def load() -> Signer:
        try:
            with open(name, "rb") as file:
                return Signer(_xor(masked, file.read()), key_id)
        except OSError:
            why = "this worker is not on the driver's machine, and Ray is never given the key"
            raise PinproofError("INVALID_ARGUMENT", f"{why}; give load_signer") from None

    return load


def _xor(one: bytes, other: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(one, other, strict=True))


@dataclass(frozen=True)
class _Table:
    """One version of a dataset."""

    uri: str
    version: int
    # They may hold a store's credentials.
    storage_options: Mapping[str, str] | None = field(repr=False)

    @classmethod
    def at(cls, uri: Path, version: int | None, options: Mapping[str, str] | None) -> "_Table":
        dataset = lance.dataset(path_to_str(uri), version=version, storage_options=options)
        if dataset.mem_wal_index_details() is not None:
            why = "the table has a write log (MemWAL), whose rows cannot be checked here"
            raise PinproofError("INVALID_ARGUMENT", why)
        return cls(dataset.uri, dataset.version, options)

    @property
    def name(self) -> str:
        return pathlib.PurePosixPath(self.uri).name.removesuffix(".lance")

    def open(self) -> Any:
        return lance.dataset(self.uri, version=self.version, storage_options=self.storage_options)


def _map_on_workers(
    work: Callable[[dict[str, int]], bytes], items: Sequence[dict[str, int]]
) -> Iterator[bytes]:
    """What `work` makes of each item, from a task each. Our errors arrive as themselves."""

    def task(item: dict[str, int]) -> dict[str, bytes]:
        try:
            return {"outcome": pickle.dumps(work(item))}
        except PinproofError as error:
            return {"outcome": pickle.dumps(error)}

    if not items:
        return
    for row in ray.data.from_items(items, override_num_blocks=len(items)).map(task).iter_rows():
        if isinstance(outcome := pickle.loads(row["outcome"]), PinproofError):
            raise outcome
        yield outcome


def sign_table(
    guard: Guard,
    uri: Path,
    *,
    load_signer: Callable[[], Signer] | None = None,
    storage_options: Mapping[str, str] | None = None,
    **names: str,
) -> int:
    """Adds the column of pins to a table that has none, in one commit, and returns the new version.

    This trusts the rows as they are now. If the table changes meanwhile, nothing is committed.
    """
    table = _Table.at(uri, None, storage_options)
    stage = Sign(guard, table.name, load_signer=load_signer, **names)
    dataset = table.open()
    if stage._column in dataset.schema.names:
        raise PinproofError("INVALID_ARGUMENT", "the table has pins; `vectorpin sign` adds to them")

    def sign(item: dict[str, int]) -> bytes:
        fragment = table.open().get_fragment(int(item["fragment"]))
        schema, refusals = pa.schema([(stage._column, pa.string())]), []

        def batches(scan: Iterator[Any]) -> Iterator[Any]:
            done = 0
            try:
                for rows in scan:
                    yield pa.record_batch([stage.pins(rows)], schema=schema)
                    done += len(rows)
            except PinproofError as error:
                location = f"in fragment {item['fragment']}, counting after its row {done}"
                refusals.append(PinproofError(error.code, f"{location}: {error.message}"))
                raise

        try:
            reader = pa.RecordBatchReader.from_batches(
                schema, batches(fragment.to_batches(blob_handling="all_binary"))
            )
            return pickle.dumps(fragment.merge_columns(reader))
        except Exception as error:
            # Lance turns an error of its input into one of its own.
            raise refusals[0] if refusals else error from None

    ids = [fragment.fragment_id for fragment in dataset.get_fragments()]
    signed = [
        pickle.loads(part) for part in _map_on_workers(sign, [{"fragment": id} for id in ids])
    ]
    fragments = sorted((fragment for fragment, _ in signed), key=lambda fragment: fragment.id)
    if not ids or [fragment.id for fragment in fragments] != sorted(ids):
        raise PinproofError("PARTS_INVALID", "the table is empty, or a part was lost or repeated")
    operation = lance.LanceOperation.Merge(fragments, signed[0][1])
    options = {"read_version": table.version, "storage_options": storage_options}
    return int(lance.LanceDataset.commit(table.uri, operation, **options).version)


def _in_parts(
    guard: Guard, table: _Table, part_rows: int, names: Mapping[str, Any]
) -> tuple[Parts, Callable[[Job], Iterator[bytes]]]:
    if part_rows < 1:
        raise PinproofError("INVALID_ARGUMENT", "part_rows is at least 1")
    total = table.open().count_rows()

    def run(job: Job) -> Iterator[bytes]:
        def judge(item: dict[str, int]) -> bytes:
            start = int(item["start"])
            rows = table.open().to_table(offset=start, limit=part_rows, blob_handling="all_binary")
            return job.judge(start, rows)

        return _map_on_workers(judge, [{"start": start} for start in range(0, total, part_rows)])

    return Parts(guard, table.name, total, version=table.version, **names), run


def audit_table(
    guard: Guard,
    uri: Path,
    *,
    version: int | None = None,
    part_rows: int = 65_536,
    storage_options: Mapping[str, str] | None = None,
    **names: Any,
) -> Report:
    """As `vectorpin audit`, with the guard's seal if it has one. Workers get only public keys."""
    guard = guard._checkpoint()
    parts, run = _in_parts(guard, _Table.at(uri, version, storage_options), part_rows, names)
    return parts.audit(run)


def seal_table(
    guard: Guard,
    uri: Path,
    output: Path,
    options: SealOptions | None = None,
    *,
    version: int | None = None,
    part_rows: int = 65_536,
    storage_options: Mapping[str, str] | None = None,
    **names: Any,
) -> SealReport:
    """As `vectorpin seal`. Only the driver uses the guard's signer, and writes the files."""
    parts, run = _in_parts(guard, _Table.at(uri, version, storage_options), part_rows, names)
    return parts.seal(run, output, options)
