"""What presents an agent's credential, for each of the package's clients."""

import json
from collections.abc import Callable

from pinproof import _native


def presenter(
    origin: str,
    credential: Callable[[], str],
    wba_key: str | bytes | None,
    signature_agent: str | None,
    *,
    single_use: bool,
    allow_clear: bool,
) -> _native.Presenter:
    options = {
        "signature_agent": signature_agent,
        "single_use": single_use,
        "allow_clear": allow_clear,
    }
    return _native.Presenter(origin, credential, wba_key, json.dumps(options))
