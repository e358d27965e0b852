"""Makes seals, row lists, proofs, state files and the vectors that hold them."""

import json
from collections.abc import Sequence

from . import merkle, trie
from .common import Json, base64url, common_members
from .rows import Row, make_row
from .statements import COLLECTION, SEAL_CONTEXTS, exact_bytes, sign_statement
from .vectorpin import KEY, Key, digest, ring_of

Finding = tuple[str, str]

# The sealer's key signs no row, so that a fault in it gives the rows no finding of their own.
SEALER = Key("sealer-2026")
RING = ring_of(KEY.jwk(), SEALER.jwk())
BOM = "\ufeff"


def spelled(raw_hash: bytes) -> str:
    return "sha256:" + raw_hash.hex()


def leaves_of(rows: Sequence[Row], covers_text: bool = True) -> list[bytes]:
    return sorted(row.leaf(covers_text) for row in rows)


def trie_of(rows: Sequence[Row], covers_text: bool = True) -> trie.Node:
    return trie.Node([(trie.key_of(row.id), row.leaf(covers_text)) for row in rows])


def root_of(rows: Sequence[Row], covers_text: bool, version: int = 1) -> str | None:
    if any(row.pin is None for row in rows):
        return None
    if version == 2:
        return spelled(trie_of(rows, covers_text).hash())
    return spelled(merkle.root(leaves_of(rows, covers_text)))


def make_seal(
    rows: Sequence[Row], *, key: Key = SEALER, covers_text: bool = True, **changes: object
) -> Json:
    """Signs after applying `changes`, so that a seal which breaks a rule has no second fault."""
    kids = sorted({row.parsed_pin()["kid"] for row in rows})
    members = {
        "pinproof_seal_version": 1,
        "sequence": 1,
        "previous": None,
        "count": len(rows),
        "root": root_of(rows, covers_text),
        "covers_text": covers_text,
        "keys": {kid: base64url(Key(kid).public) for kid in kids},
    }
    return sign_statement(SEAL_CONTEXTS[1], members | changes, key)


def seal_bytes(seal: Json) -> bytes:
    return exact_bytes(SEAL_CONTEXTS[seal["pinproof_seal_version"]], seal)


def seal_hash(seal: Json) -> str:
    return digest(seal_bytes(seal))


def seal_after(previous: Json, rows: Sequence[Row]) -> Json:
    return make_seal(rows, sequence=previous["sequence"] + 1, previous=seal_hash(previous))


def state_after(seal: Json) -> str:
    seen = {seal["collection"]: {"sequence": seal["sequence"], "hash": seal_hash(seal)}}
    return json.dumps({"pinproof_seal_state_version": 1, "collections": seen})


def list_of(rows: Sequence[Row], covers_text: bool = True) -> str:
    lines = ({"id": row.id, "hash": spelled(row.hash(covers_text))} for row in rows)
    return "".join(json.dumps(line) + "\n" for line in lines)


def proof_of(rows: Sequence[Row], row: Row) -> Json:
    leaves = leaves_of(rows)
    index = leaves.index(row.leaf())
    return {
        "pinproof_proof_version": 1,
        "id": row.id,
        "hash": spelled(row.hash()),
        "index": index,
        "path": [spelled(node) for node in merkle.audit_path(leaves, index)],
    }


def table_of(size: int) -> list[Row]:
    return [make_row(f"log-{number}") for number in range(1, size + 1)]


PLAIN = make_row("log-1")
ACCENTED = make_row("log-2", "The caf\u00e9 by the light is shut.")
LINKED = make_row("log-3", covers_url=True)
ROWS = (PLAIN, ACCENTED, LINKED)
SEAL = make_seal(ROWS)


def case(
    name: str,
    why: str,
    *findings: Finding,
    rows: Sequence[Row] = ROWS,
    seal: Json | str = SEAL,
    ring: str = RING,
    state: str | None = None,
    row_list: str | None = None,
    proof: Json | None = None,
) -> Json:
    """`findings` start with the table's, and go on in the order of the rows."""
    expect = findings[0][0] if findings else "OK"
    text = seal if isinstance(seal, str) else json.dumps(seal)
    parsed = None if expect == "SEAL_INVALID" else json.loads(text.removeprefix(BOM))
    return {
        **common_members(name, expect, why, parsed and seal_bytes(parsed)),
        "ring": ring,
        "seal": text,
        "collection": COLLECTION,
        "state": state,
        "rows": [row.members() for row in rows],
        "list": row_list,
        "proof": proof and json.dumps(proof),
        "findings": sorted(findings),
        "root": parsed and root_of(rows, parsed["covers_text"], parsed["pinproof_seal_version"]),
    }
