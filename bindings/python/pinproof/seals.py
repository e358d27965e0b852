"""Audits and seals of whole tables, in one process or in parts, and signed reports.

Rows are an Arrow table or a sequence of `Record`, and `names` are as for `Guard.sign`.
"""

import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any

from pinproof import _columns, _native
from pinproof._errors import PinproofError
from pinproof._seal import Path, Seal, path_to_str
from pinproof.stores._guard import Guard
from pinproof.stores._records import encode
from pinproof.vectorpin import Signer, Verifier

__all__ = [
    "Job",
    "Parts",
    "Report",
    "Seal",
    "SealOptions",
    "SealReport",
    "audit",
    "seal",
    "verify_report",
]

_PART_ROWS = 2048


@dataclass(frozen=True)
class Report:
    """It is true if the table is intact. `json` is what `vectorpin audit --json` prints."""

    json: dict[str, Any]

    def __bool__(self) -> bool:
        return self.json["intact"] is True

    @property
    def findings(self) -> list[dict[str, Any]]:
        """The first 1,000, each with `id`, `code` and `detail`."""
        return list(self.json["findings"])

    def sign(self, signer: Signer, *, timestamp: datetime | None = None) -> str:
        """The report as evidence, for `verify_report` or `vectorpin verify-report`."""
        return signer._native.sign_report(json.dumps(self.json), _columns.seconds(timestamp))


def verify_report(signed: str | bytes, verifier: Verifier) -> Report:
    """The report that a trusted key signed, or `PinproofError`. It is false if its audit failed."""
    return Report(json.loads(verifier._native.verify_report(signed))["report"])


@dataclass(frozen=True, kw_only=True)
class SealOptions:
    """The flags of `vectorpin seal`. `state` is its `--seal-state`."""

    previous: Path | None = None
    state: Path | None = None
    dry_run: bool = False
    accept_changes: bool = False
    allow_unknown_changes: bool = False
    timestamp: datetime | None = None


@dataclass(frozen=True)
class SealReport:
    """It is true if `seal` was written, which takes every row to verify.

    `changes` has the rows `added`, `replaced` and `removed` since the last seal, or else
    `changes_unknown` says why not. `stopped` is true if there are changes that were not accepted.
    """

    audit: Report
    seal: dict[str, Any] | None
    stopped: bool
    changes: dict[str, Any] | None
    changes_unknown: str | None

    def __bool__(self) -> bool:
        return self.seal is not None


@dataclass(frozen=True)
class Job:
    """All that a worker needs to judge rows. It can be pickled, and holds no secret."""

    _ring: str = field(repr=False)
    _accepts_v1: bool = field(repr=False)
    _seal: str | None = field(repr=False)
    _policy: str
    _table: str
    # Only in the process that merges. It has the seal's rows, whose signatures it can skip.
    _local: _native.Parts | None = field(default=None, repr=False, compare=False)

    def judge(self, start: int, rows: Any) -> bytes:
        """The part for `rows`, which begin at the position `start` of the table."""
        if self._local is not None:
            return self._local.judge(start, encode(rows))
        seal = None if self._seal is None else _native.Seal(self._seal, None, [], None)
        return self._parts(seal).judge(start, encode(rows))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_local": None}

    def _parts(self, seal: _native.Seal | None) -> _native.Parts:
        keys = _native.Verifier(self._ring, [], self._accepts_v1)
        return _native.Parts(keys, seal, self._policy, self._table)


Run = Callable[[Job], Iterable[bytes]]


class Parts:
    """An audit or a seal of the `rows` rows that a table has at `version`, judged anywhere.

    `run` gets a `Job`, and returns what `Job.judge` gave for each part, in any order. A part that
    is lost, repeated or of another job raises `PARTS_INVALID`. The guard's keys are fixed now.
    """

    def __init__(
        self,
        guard: Guard,
        collection: str | None,
        rows: int,
        *,
        version: int | None = None,
        records: bool = False,
        **names: str | bool,
    ) -> None:
        """`records` says that the rows are `Record`s. `names` may also have `without_source` and
        `allow_empty`."""
        if guard.verifier is None:
            raise PinproofError("INVALID_ARGUMENT", "an audit needs a guard with a verifier")
        self._guard, self._policy = guard, guard._options(collection, names)
        self._verifier = guard.verifier
        self._keys = (guard.verifier.jwks(), guard.verifier._accepts_v1)
        self._table = {"rows": rows, "version": version, "are_records": records}

    def audit(self, run: Run) -> Report:
        """If the table is being written, give the guard a `Seal.checkpoint` taken first."""
        return Report(self._merge(run))

    def seal(self, run: Run, output: Path, options: SealOptions | None = None) -> SealReport:
        """As `vectorpin seal`, with the guard's sealer or signer, which stays in this process."""
        signer, options = self._guard.sealer or self._guard.signer, options or SealOptions()
        if signer is None:
            raise PinproofError("INVALID_ARGUMENT", "sealing needs a guard with a signer")
        self._verifier._native.check_published(signer.key_id)
        paths = {"output": output, "previous": options.previous, "state": options.state}
        sealing = asdict(options) | {name: path_to_str(path) for name, path in paths.items()}
        sealing["timestamp"] = _columns.seconds(options.timestamp)
        report = self._merge(run, sealer=signer._native, sealing=json.dumps(sealing))
        return SealReport(audit=Report(report.pop("audit")), **report)

    def _merge(
        self, run: Run, *, sealer: _native.Signer | None = None, sealing: str = ""
    ) -> dict[str, Any]:
        # A new seal is of the rows as they are, and not as the guard's seal has them.
        seal = None if sealer or self._guard.seal is None else self._guard.seal._native
        job = Job(*self._keys, _document(seal), self._policy, json.dumps(self._table))
        parts = job._parts(seal)
        merge = parts.merge(sealer, sealing)
        for part in run(replace(job, _local=parts)):
            merge.add(part)
        return dict(json.loads(merge.finish()))


def _document(seal: _native.Seal | None) -> str | None:
    """One that is malformed is reported by the merge, and workers need only know that it is."""
    try:
        return None if seal is None else seal.document()
    except PinproofError:
        return ""


def audit(guard: Guard, collection: str | None, rows: Any, **names: Any) -> Report:
    """Gives each of `rows`, which are the whole table, a verdict, and holds them to any seal."""
    return _whole_table(guard, collection, rows, names).audit(_on_threads(rows))


def seal(
    guard: Guard,
    collection: str | None,
    rows: Any,
    output: Path,
    options: SealOptions | None = None,
    **names: Any,
) -> SealReport:
    """Verifies `rows`, which are the whole table, and writes their seal and its row list."""
    return _whole_table(guard, collection, rows, names).seal(_on_threads(rows), output, options)


def _whole_table(guard: Guard, collection: str | None, rows: Any, names: dict[str, Any]) -> Parts:
    return Parts(guard, collection, len(rows), records=not hasattr(rows, "schema"), **names)


def _on_threads(rows: Any) -> Run:
    def run(job: Job) -> Iterator[bytes]:
        threads = os.cpu_count() or 1
        with ThreadPoolExecutor(threads) as pool:
            waiting: deque[Future[bytes]] = deque()
            for start in range(0, len(rows), _PART_ROWS):
                waiting.append(pool.submit(job.judge, start, rows[start : start + _PART_ROWS]))
                if len(waiting) > 2 * threads:
                    yield waiting.popleft().result()
            yield from (part.result() for part in waiting)

    return run
