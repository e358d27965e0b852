import json
import logging
import os
import pathlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Self

from pinproof import _native
from pinproof._errors import PinproofError
from pinproof._seal import Path, Seal
from pinproof.stores._calls import call
from pinproof.stores._records import encode
from pinproof.stores._telemetry import count_finding, measured
from pinproof.stores._write import Changes, Write, changing
from pinproof.vectorpin import Signer, Verifier

_log = logging.getLogger("pinproof")

# The settings of a file that a guard takes as they are, and those that name its columns.
_SETTINGS = ("model", "collection_id", "tenant_id", "tenant_column", "cover", "exclude")
_COLUMNS = {"id_column": "id", "vector_column": "vector", "source_column": "text"}

SEARCH_SHORT = "SEARCH_SHORT"


@dataclass(frozen=True)
class Finding:
    """A row that failed, by its position among those that were read.

    It is `served` all the same if it has no pin and the guard has `allow_unpinned`. One with the
    code `SEARCH_SHORT` is about a search as a whole, and has no id.
    """

    row: int
    id: str | None
    code: str
    detail: str
    served: bool = False


class BadRow(PinproofError):
    """What `on_bad="raise"` raises."""

    def __init__(self, finding: Finding) -> None:
        subject = "the search" if finding.code == SEARCH_SHORT else f"the row {finding.id!r}"
        super().__init__(finding.code, f"{subject}: {finding.detail}")
        self.finding, self.args = finding, (finding,)


def kept_of(rows: int, findings: Sequence[Finding]) -> list[int]:
    return sorted(set(range(rows)) - {finding.row for finding in findings if not finding.served})


def _warn(finding: Finding) -> None:
    if finding.code == SEARCH_SHORT:
        _log.warning("[%s] %s", finding.code, finding.detail)
        return
    action = "served" if finding.served else "dropped"
    _log.warning("%s the row %r: [%s] %s", action, finding.id, finding.code, finding.detail)


@dataclass(frozen=True, kw_only=True)
class Guard:
    """How rows are signed, and what is demanded of them.

    Writing needs `signer` and `model`. Reading needs `verifier`, or else trusts the signer's own
    key. Pins are bound to each row's id, and to the collection's name unless `collection_id` gives
    another. They cover every field but those in `exclude`, and a pin that leaves out one in `cover`
    fails. A row that fails is handed to `on_finding`, which by default logs it, and dropped; with
    `on_bad="raise"` it fails the read. With `seal`, so does a row that the seal does not have.
    Each write advances that seal, which `sealer` signs, or else `signer`.
    A search looks at up to `refill` more rows, to make up for those that it dropped.
    """

    signer: Signer | None = None
    verifier: Verifier | None = None
    model: str | None = None
    collection_id: str | None = None
    tenant_id: str | None = None
    tenant_column: str | None = None
    cover: Sequence[str] = ()
    exclude: Sequence[str] = ()
    without_source: bool = False
    allow_unbound: bool = False
    allow_uncovered: bool = False
    allow_unpinned: bool = False
    columns: Mapping[str, str] = field(default_factory=dict)
    seal: Seal | None = None
    sealer: Signer | None = None
    refill: int = 100
    on_bad: Literal["drop", "raise"] = "drop"
    on_finding: Callable[[Finding], object] = _warn

    def __post_init__(self) -> None:
        if self.on_bad not in ("drop", "raise"):
            raise PinproofError("INVALID_ARGUMENT", 'on_bad is "drop" or "raise"')
        if isinstance(self.cover, str) or isinstance(self.exclude, str):
            raise PinproofError("INVALID_ARGUMENT", "cover and exclude are lists of names")
        if not isinstance(self.refill, int) or self.refill < 0:
            raise PinproofError("INVALID_ARGUMENT", "refill is a number of rows")
        if self.allow_unpinned and self.seal is not None:
            raise PinproofError("INVALID_ARGUMENT", "with a seal, every row needs a pin")
        if self.verifier is None and (keys := [*filter(None, (self.sealer, self.signer))]):
            own = Verifier({key.key_id: key.public_key_bytes() for key in keys})
            object.__setattr__(self, "verifier", own)

    @classmethod
    def from_config(cls, path: Path, *, signs: bool = False, **options: Any) -> Self:
        """The guard for the settings in a file of `vectorpin --config`, with `options` over them.

        Only one that `signs` reads the private key.
        """
        given = json.loads(_native.read_settings(os.fspath(path)))
        settings = {name: given[name] for name in _SETTINGS if name in given}
        settings["columns"] = {
            role: given[name] for name, role in _COLUMNS.items() if name in given
        }
        settings["without_source"] = given.get("no_source", False)
        if "keyring" in given:
            settings["verifier"] = Verifier.from_jwks(pathlib.Path(given["keyring"]).read_bytes())
        elif "public_key" in given:
            file = pathlib.Path(given["public_key"])
            settings["verifier"] = Verifier({given.get("key_id", file.stem): file.read_bytes()})
        if signs and "signer" not in options:
            if "private_key" not in given:
                raise PinproofError("INVALID_ARGUMENT", "signing needs the setting private_key")
            settings["signer"] = Signer.load(given["private_key"], given.get("key_id"))
        if signs and "seal_key" in given and "sealer" not in options:
            settings["sealer"] = Signer.load(given["seal_key"])
        if "seal" in given and "seal" not in options:
            settings["seal"] = Seal.open(given["seal"])
        return cls(**settings | options)

    def sign(self, collection: str | None, rows: Any, **names: Any) -> list[str]:
        """A pin for each of `rows`, which must be exactly what the store will return.

        `rows` is a sequence of `Record`, or an Arrow table. `pin_column` says where pins go,
        and for a table `id_column`, `vector_column` and `text_column` say where those are.
        """
        if self.signer is None:
            raise PinproofError("INVALID_ARGUMENT", "writing needs a guard with a signer")
        with measured("sign", self._name(collection), len(rows)):
            return self.signer._native.sign_rows(encode(rows), self._options(collection, names))

    def writing(
        self,
        collection: str | None,
        fetch: Callable[[list[str]], Any],
        *,
        conditional: bool = False,
        **names: Any,
    ) -> AbstractContextManager[Changes]:
        """Advances the seal for a write that you make with your own client, within the block.

        `fetch(ids)` returns every stored row that has one of `ids`, as for `check`. It is called
        to settle a write that failed, and after a `conditional` one, which may skip rows.
        """
        write = Write(self, collection, partial(call, fetch), names)
        write.is_conditional = conditional
        return changing(write)

    def check(
        self, collection: str | None, rows: Any, *, without_vector: bool = False, **names: Any
    ) -> list[Finding]:
        """The findings among the hits of one query, which are given as for `sign`."""
        if self.verifier is None:
            raise PinproofError("INVALID_ARGUMENT", "reading needs a guard with a verifier")
        waived = {"without_vector": without_vector, "allow_unpinned": self.allow_unpinned}
        options = self._options(collection, names | waived)
        seal = None if self.seal is None else self.seal._native
        with measured("verify", self._name(collection), len(rows)):
            findings = self.verifier._native.verify_rows(encode(rows), seal, options)
        return [Finding(*finding) for finding in findings]

    def keep(
        self, collection: str | None, rows: Any, *, without_vector: bool = False, **names: Any
    ) -> list[int]:
        """The positions of the rows that verify, once `on_bad` has dealt with the others."""
        findings = self.check(collection, rows, without_vector=without_vector, **names)
        self._report(collection, findings)
        return kept_of(len(rows), findings)

    def _checkpoint(self) -> Self:
        return self if self.seal is None else replace(self, seal=self.seal.checkpoint())

    def _report(self, collection: str | None, findings: Sequence[Finding]) -> None:
        for finding in findings:
            count_finding(self._name(collection), finding.code, served=finding.served)
            if self.on_bad == "raise" and not finding.served:
                raise BadRow(finding)
            self.on_finding(finding)

    def _name(self, collection: str | None) -> str:
        if not (name := self.collection_id or collection):
            raise PinproofError("INVALID_ARGUMENT", "give the guard a collection_id")
        return name

    def _options(self, collection: str | None, others: Mapping[str, object]) -> str:
        collection_id = self._name(collection)
        options = {"collection_id": collection_id, "tenant_id": self.tenant_id, "model": self.model}
        fields = {"cover": self.cover, "exclude": self.exclude, "tenant_column": self.tenant_column}
        waived = {
            "without_source": self.without_source,
            "allow_unbound": self.allow_unbound,
            "allow_uncovered": self.allow_uncovered,
        }
        return json.dumps({**options, **fields, **waived, **others})
