"""JSON that is to be signed, where nothing may stand in for a value that it cannot hold."""

import json
from collections.abc import Mapping
from typing import Any

from pinproof._errors import PinproofError


def _members(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a value of the type {type(value).__name__}")


def dump_exact(value: object, what: str) -> str:
    try:
        return json.dumps(value, allow_nan=False, default=_members)
    except (TypeError, ValueError, RecursionError) as error:
        raise PinproofError("INVALID_ARGUMENT", f"{what} is not JSON: {error}") from None
