import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Imports `module`, or says which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        advice = f'install the extra "pinproof[{extra}]"'
        raise ImportError(f"cannot import {module} ({error}): {advice}", name=module) from error
