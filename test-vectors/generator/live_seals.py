"""live-seals.jsonl: its groups, in order."""

from collections.abc import Iterator

from . import live_audits, live_checks, live_trees
from .common import Json


def vectors() -> Iterator[Json]:
    for module in (live_trees, live_audits, live_checks):
        yield from module.vectors()
