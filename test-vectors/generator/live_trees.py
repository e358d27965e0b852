"""Part of live-seals.jsonl: the shapes of the tree, and proofs through it."""

from collections.abc import Iterator, Sequence
from itertools import count, islice

from . import sealing
from .common import Json
from .live_sealing import History, case, delete, proof_of, put
from .rows import Row, make_row
from .sealing import PLAIN, ROWS, Finding, spelled, table_of
from .trie import key_of


def rows_under(prefix: str, size: int) -> list[Row]:
    """The first rows whose keys start with `prefix`."""
    names = (f"log-{number}" for number in count(1))
    return [
        make_row(name) for name in islice((n for n in names if key_of(n).startswith(prefix)), size)
    ]


# The root's child 7 is a branch of 17 rows, and its child c is a bucket of one.
DEEP = [*rows_under("7a", 3), *rows_under("71", 14), *rows_under("c", 1)]
INVALID = ("PROOF_INVALID", "")


def vectors() -> Iterator[Json]:
    for group in (shapes, proofs):
        yield from group()


def shapes() -> Iterator[Json]:
    def full(name: str, why: str, rows: Sequence[Row]) -> Json:
        return case(name, why, History().full(rows), row_list=False)

    sixteen, seventeen = table_of(16), table_of(17)
    yield full("live-empty", "The root of no rows is an empty bucket.", [])
    yield full("live-one-row", "The root of one row is a bucket, not the leaf.", table_of(1))
    yield full("live-16-rows", "Sixteen rows are one bucket.", sixteen)
    yield full("live-17-rows", "Seventeen rows are a branch, with some empty children.", seventeen)
    yield full("live-40-rows", "The first digit of its key gives each row's bucket.", table_of(40))
    yield full("live-two-levels", "Seventeen keys share a digit, so a child is a branch.", DEEP)
    yield full(
        "live-non-ascii-ids",
        "A key is made from the UTF-8 of the id itself.",
        [make_row(f"cr\u00e8me-{number}") for number in range(17)],
    )
    yield case(
        "live-bucket-splits",
        "A seventeenth row turns the bucket into a branch.",
        History().full(sixteen).write(put(seventeen[-1])),
    )
    yield case(
        "live-child-collapses",
        "A deletion leaves the lower branch with 16 rows, and it becomes a bucket.",
        History().full(DEEP).write(delete(DEEP[0])),
    )
    yield case(
        "live-root-collapses",
        "Deletions turn two levels of branches into one bucket.",
        History().full(DEEP).write(delete(*DEEP[:2])),
    )
    yield case(
        "live-emptied", "The writer deleted every row.", History().full(ROWS).write(delete(*ROWS))
    )
    yield case(
        "live-17-copies",
        "Copies of a row share every digit, so they end in a bucket at depth 16.",
        History().full([PLAIN]),
        ("SEAL_MISMATCH", ""),
        *[("DUPLICATE_ID", PLAIN.id)] * 16,
        rows=[PLAIN] * 17,
        row_list=False,
    )


def proofs() -> Iterator[Json]:
    deep, small = History().full(DEEP), History().full(ROWS)
    hit, far = DEEP[0], DEEP[-1]
    older = make_row(hit.id, "Wind east, lamp out.")
    good = proof_of(DEEP, hit)
    top, lower = good["path"]

    def read(name: str, why: str, row: Row, proof: Json, *findings: Finding) -> Json:
        return case(name, why, deep, *findings, rows=[row], proof=proof)

    def bad(name: str, why: str, **changes: object) -> Json:
        return read(name, why, hit, good | changes, INVALID)

    yield case(
        "live-proof-no-branch",
        "The root is the row's bucket, so the path is empty.",
        small,
        rows=[PLAIN],
        proof=proof_of(ROWS, PLAIN),
    )
    yield read("live-proof-one-branch", "The bucket is the root's child.", far, proof_of(DEEP, far))
    yield read("live-proof-two-branches", "The path takes digits 0 and 1 of the key.", hit, good)
    rewritten = deep.write(put(older))
    yield case(
        "live-proof-after-commit",
        "A proof needs neither the list nor the log.",
        rewritten.without_entries(1, 2, 3),
        rows=[older],
        proof=proof_of(rewritten.rows, older),
    )
    yield case(
        "live-proof-of-earlier-seal",
        "The row has been written again since the proof was made.",
        rewritten,
        INVALID,
        rows=[hit],
        proof=good,
    )
    yield read(
        "live-proof-hit-replaced",
        "The proof holds, and has another hash than the hit.",
        older,
        good,
        ("ROW_REPLACED", hit.id),
    )
    yield read(
        "live-proof-of-another-row",
        "A hit with no proof is not shown to be in the seal.",
        far,
        good,
        ("SEAL_MISMATCH", far.id),
    )
    yield bad(
        "live-proof-hash-edited",
        "The bucket is the sealed one, and lacks the leaf.",
        hash=spelled(older.hash()),
    )
    yield bad(
        "live-proof-leaf-added",
        "The leaf was put into the bucket, which then has another hash.",
        hash=spelled(older.hash()),
        leaves=sorted([*good["leaves"], spelled(older.leaf())]),
    )
    yield bad(
        "live-proof-leaves-reordered",
        "The leaves are hashed in the order given.",
        leaves=good["leaves"][::-1],
    )
    yield bad(
        "live-proof-count-edited",
        "A branch's hash covers its count.",
        path=[top, lower | {"count": 18}],
    )
    yield bad("live-proof-path-reversed", "The path starts at the root.", path=[lower, top])
    yield bad("live-proof-path-cut", "The path ends at a branch.", path=[top])
    yield bad("live-proof-root-left-out", "The first branch is not the root.", path=[lower])
    yield bad(
        "live-proof-15-children",
        "A branch has exactly 16 children.",
        path=[top | {"children": top["children"][:15]}, lower],
    )
    yield bad("live-proof-version-3", "There is no such version.", pinproof_proof_version=3)
    yield case(
        "live-proof-version-1",
        "A version 2 seal takes only a version 2 proof.",
        small,
        INVALID,
        rows=[PLAIN],
        proof=sealing.proof_of(ROWS, PLAIN),
    )
    yield case(
        "live-proof-for-version-1",
        "A version 1 seal takes only a version 1 proof.",
        History(sealing.SEAL),
        INVALID,
        rows=[PLAIN],
        proof=proof_of(ROWS, PLAIN),
    )
