import json
import os
from collections.abc import Sequence
from typing import Any, Literal, Self

from pinproof import _columns, _native

Path = str | os.PathLike[str]


def path_to_str(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)


class Seal:
    """A seal to hold rows against, as `Guard(seal=…)`. It is verified each time that it is used.

    `rows` is the contents of its row list. A read can go by `proofs` instead. With the file
    `state`, a seal that is older than the newest one seen is refused.
    """

    def __init__(
        self,
        document: str | bytes,
        *,
        rows: str | bytes | None = None,
        proofs: Sequence[str | bytes] = (),
        state: Path | None = None,
    ) -> None:
        self._native = _native.Seal(document, rows, proofs, path_to_str(state))

    @classmethod
    def open(cls, path: Path, *, state: Path | Literal[False] | None = None) -> Self:
        """The seal in a file, with the row list beside it.

        With no `state`, the user's state folder remembers the newest seal that was verified at
        this path. With `state=False`, nothing does, and an old table passes with its old seal.
        """
        file = None if state is False else path_to_str(state)
        seal = cls.__new__(cls)
        seal._native = _native.Seal.open(os.fspath(path), file, state is not False)
        return seal

    @property
    def document(self) -> dict[str, Any]:
        """What the seal says, unverified."""
        return dict(json.loads(self._native.document()))

    def prove(self, record_id: object) -> str:
        """A proof that the seal has this row, which shows nothing of the others."""
        id = record_id if isinstance(record_id, str) else _columns.id_to_str(record_id)
        return self._native.prove(id)
