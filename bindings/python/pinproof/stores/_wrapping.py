"""What the wrappers of the stores' clients have in common."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pinproof._errors import PinproofError
from pinproof.stores._guard import BadRow, Finding, Guard
from pinproof.stores._records import Record, Scaling, Store, as_stored, settled

PIN = "vectorpin"


def invalid_argument(message: str) -> PinproofError:
    return PinproofError("INVALID_ARGUMENT", message)


def lossy(what: str) -> PinproofError:
    return invalid_argument(
        f"cannot verify: {what} is lossy; keep the vectors as float32 or float16"
    )


def require_distinct(ids: Iterable[object]) -> None:
    seen = set()
    for id in ids:
        if id is not None and id in seen:
            raise PinproofError("DUPLICATE_ID", f"two of the rows have the id {id!r}")
        seen.add(id)


def prepared(
    id: object, vector: Any, scaling: Scaling = None, *, is_half: bool = False
) -> tuple[list[float], list[float]]:
    """`as_stored`, with errors that name the row."""
    try:
        return as_stored(vector, scaling, is_half=is_half)
    except PinproofError as error:
        raise PinproofError(error.code, f"the row {id!r}: {error.message}") from None
    except (TypeError, ValueError):
        raise invalid_argument(f"the row {id!r}: its vector is not a list of numbers") from None


def prepared_fields(id: object, fields: Mapping[str, Any] | None, store: Store) -> dict[str, Any]:
    """`settled`, with errors that name the row."""
    try:
        return settled(fields, store)
    except PinproofError as error:
        raise PinproofError(error.code, f"the row {id!r}: {error.message}") from None


def split_text(guard: Guard, fields: Mapping[str, Any], key: str) -> tuple[object, dict[str, Any]]:
    """The text at `key`, and the other fields. With no text to sign, that is a field like them."""
    others = dict(fields)
    return None if guard.without_source else others.pop(key, None), others


def excluding(guard: Guard, names: Iterable[str]) -> list[str]:
    """What `guard` leaves out of pins, and these parts, which are outside a row's fields."""
    return [*guard.exclude, *(f"/{name}" for name in names)]


def require_vouched(
    guard: Guard, collection: str, stored: Any, kept: Sequence[str], **names: Any
) -> None:
    """Raises unless the pin of the one `stored` row vouches for its values at the paths `kept`.

    A new pin is about to cover them, and would otherwise sign whatever a writer had planted.
    With a seal, the whole row must be the sealed one, or an older state would be signed again.
    """
    demanding = replace(guard, cover=kept, model=None, allow_unpinned=False)
    for finding in demanding.check(collection, stored, without_vector=guard.seal is None, **names):
        why = f"it would keep its values for {', '.join(kept)}, and {finding.detail}"
        raise BadRow(replace(finding, detail=why))


def confirm(
    guard: Guard, collection: str, ids: Iterable[object], stored: Sequence[Record], **names: Any
) -> None:
    """Raises unless all `ids` came back from a write, and all that came back verifies.

    `on_bad` has no say here: a writer who is not told would take the rows for readable.
    """
    if findings := guard.check(collection, stored, **names):
        raise BadRow(findings[0])
    require_present(ids, (record.id for record in stored))


def require_present(ids: Iterable[object], stored: Iterable[object]) -> None:
    present = {*map(str, stored)}
    for row, id in enumerate(map(str, ids)):
        if id not in present:
            raise BadRow(Finding(row, id, "VECTOR_MISSING", "the store did not keep it"))
