import copy
import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from pinproof import _columns, _native

if TYPE_CHECKING:
    from pinproof.vectorpin import Signer

Path = str | os.PathLike[str]


def path_to_str(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)


def id_text(id: object) -> str:
    return id if isinstance(id, str) else _columns.id_to_str(id)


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
        self._follows = False

    @classmethod
    def open(cls, path: Path, *, state: Path | Literal[False] | None = None) -> Self:
        """The seal in a file or at an `https://` URL, which is followed as writers advance it.

        With no `state`, the user's state folder remembers the newest seal that was verified at
        this path. With `state=False`, nothing does, and an old table passes with its old seal.
        """
        file = None if state is False else path_to_str(state)
        seal = cls.__new__(cls)
        seal._native = _native.Seal.open(os.fspath(path), file, state is not False)
        seal._follows = True
        return seal

    @classmethod
    def create(
        cls,
        path: Path,
        signer: "Signer",
        collection: str,
        *,
        without_source: bool = False,
        state: Path | Literal[False] | None = None,
    ) -> Self:
        """Writes the first seal of a collection with no rows, and opens it. `path` must be new."""
        _native.Seal.create(os.fspath(path), signer._native, collection, not without_source)
        return cls.open(path, state=state)

    def checkpoint(self) -> Self:
        """This seal, for rows that you are about to read from a store that is being written.

        A row that an honest writer changes from now on passes it in either state.
        """
        seal = copy.copy(self)
        seal._native = self._native.checkpoint()
        return seal

    @property
    def document(self) -> dict[str, Any]:
        """What the newest seal says, unverified."""
        return dict(json.loads(self._native.document()))

    def prove(self, record_id: object) -> str:
        """A proof that the seal has this row, which shows nothing of the others."""
        return self._native.prove(id_text(record_id))
