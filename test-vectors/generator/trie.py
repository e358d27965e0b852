"""The tree of a version 2 seal, in which a row's place follows from its id."""

from collections.abc import Sequence
from dataclasses import dataclass

from .common import sha256

BUCKET_ROWS = 16
DIGITS = "0123456789abcdef"
KEY_DIGITS = 16


def key_of(row_id: str) -> str:
    return sha256(row_id.encode()).hex()[:KEY_DIGITS]


@dataclass(frozen=True)
class Node:
    """`rows` has the key and the leaf of each row beneath it."""

    rows: Sequence[tuple[str, bytes]]
    depth: int = 0

    def is_bucket(self) -> bool:
        return len(self.rows) <= BUCKET_ROWS or self.depth == KEY_DIGITS

    def leaves(self) -> list[bytes]:
        return sorted(leaf for _, leaf in self.rows)

    def child(self, digit: str) -> "Node":
        rows = [(key, leaf) for key, leaf in self.rows if key[self.depth] == digit]
        return Node(rows, self.depth + 1)

    def child_hashes(self) -> list[bytes]:
        return [self.child(digit).hash() for digit in DIGITS]

    def hash(self) -> bytes:
        if self.is_bucket():
            return sha256(b"\x02" + b"".join(self.leaves()))
        return sha256(b"\x01" + len(self.rows).to_bytes(8) + b"".join(self.child_hashes()))

    def descend(self, key: str) -> list["Node"]:
        """This node and those beneath it, down to the bucket of `key`."""
        return [self] if self.is_bucket() else [self, *self.child(key[self.depth]).descend(key)]
