"""Makes version 2 seals as a writer does, with their log, their proofs and their vectors."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from . import sealing
from .common import Json, base64url, frame
from .rows import Row
from .sealing import SEALER, Finding, list_of, root_of, seal_hash, spelled, trie_of
from .statements import SEAL_CONTEXTS, sign_statement
from .trie import key_of
from .vectorpin import KEY, Key, digest

# Under each id, the row that a write puts there, or None to delete it.
Write = Mapping[str, Row | None]
# A row's id, and its hash before and after.
Change = tuple[str, bytes | None, bytes | None]


def put(*rows: Row) -> dict[str, Row | None]:
    return {row.id: row for row in rows}


def delete(*rows: Row) -> dict[str, Row | None]:
    return {row.id: None for row in rows}


def hash_of_changes(changes: Sequence[Change]) -> str:
    fields = (part or b"" for change in changes for part in change)
    return digest(frame("pinproof-seal-changes-v2", *fields))


def entry_of(seal: Json, changes: Sequence[Change]) -> str:
    lines = [
        {"id": row_id, "old": spelled(old) if old else None, "new": spelled(new) if new else None}
        for row_id, old, new in changes
    ]
    return "".join(json.dumps(line) + "\n" for line in (seal, *lines))


@dataclass(frozen=True)
class History:
    """A collection's seal files. Each step returns a new history, so that two can fork."""

    head: Json = field(default_factory=dict)
    rows: Sequence[Row] = ()
    listed: Sequence[Row] = ()
    log: Mapping[int, str] = field(default_factory=dict)
    key: Key = SEALER
    covers_text: bool = True

    def full(self, rows: Sequence[Row]) -> "History":
        number = self.next_number()
        return replace(self, listed=rows).advance(rows, [], base=number, settled=number)

    def intent(self, write: Write) -> "History":
        base, settled = self.head["base"], self.head["settled"]
        return self.advance(self.rows, self.changes(write), base=base, settled=settled)

    def commit(self, write: Write) -> "History":
        rows = [row for row in (put(*self.rows) | dict(write)).values() if row]
        base, settled = self.head["base"], self.next_number()
        return self.advance(rows, self.changes(write), base=base, settled=settled)

    def write(self, write: Write) -> "History":
        return self.intent(write).commit(write)

    def without_entries(self, *numbers: int) -> "History":
        return replace(self, log={n: text for n, text in self.log.items() if n not in numbers})

    def with_entry(self, number: int, text: str) -> "History":
        return replace(self, log={**self.log, number: text})

    def next_number(self) -> int:
        return int(self.head.get("sequence", 0)) + 1

    def changes(self, write: Write) -> list[Change]:
        before = {row.id: row.hash(self.covers_text) for row in self.rows}
        return [
            (row_id, before.get(row_id), row.hash(self.covers_text) if row else None)
            for row_id, row in write.items()
        ]

    def advance(
        self, rows: Sequence[Row], changes: Sequence[Change], *, base: int, settled: int
    ) -> "History":
        members = {
            "pinproof_seal_version": 2,
            "sequence": self.next_number(),
            "previous": seal_hash(self.head) if self.head else None,
            "base": base,
            "settled": settled,
            "count": len(rows),
            "root": root_of(rows, self.covers_text, version=2),
            "changed": len(changes),
            "changes": hash_of_changes(changes),
            "covers_text": self.covers_text,
            "keys": {KEY.kid: base64url(KEY.public)},
        }
        seal = sign_statement(SEAL_CONTEXTS[2], members, self.key)
        logged = self.with_entry(seal["sequence"], entry_of(seal, changes))
        return replace(logged, head=seal, rows=rows)


def proof_of(rows: Sequence[Row], row: Row) -> Json:
    *branches, bucket = trie_of(rows).descend(key_of(row.id))
    return {
        "pinproof_proof_version": 2,
        "id": row.id,
        "hash": spelled(row.hash()),
        "path": [
            {"count": len(branch.rows), "children": list(map(spelled, branch.child_hashes()))}
            for branch in branches
        ],
        "leaves": list(map(spelled, bucket.leaves())),
    }


def case(
    name: str,
    why: str,
    history: History,
    *findings: Finding,
    rows: Sequence[Row] | None = None,
    row_list: str | bool = True,
    state: str | None = None,
    proof: Json | None = None,
) -> Json:
    """The rows and the list are the history's unless given. `row_list=False` gives no list."""
    if row_list is True and proof is None:
        row_list = list_of(history.listed, history.covers_text)
    vector = sealing.case(
        name,
        why,
        *findings,
        rows=history.rows if rows is None else rows,
        seal=history.head,
        state=state,
        row_list=row_list if isinstance(row_list, str) else None,
        proof=proof,
    )
    return vector | {"log": {str(number): text for number, text in sorted(history.log.items())}}
