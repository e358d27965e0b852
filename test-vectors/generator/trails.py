"""trails.jsonl: first the chain, and then the rules."""

from collections.abc import Iterator

from . import trail_chains, trail_rules
from .common import Json


def vectors() -> Iterator[Json]:
    yield from trail_chains.vectors()
    yield from trail_rules.vectors()
