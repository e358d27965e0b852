"""Part of seals.jsonl: one honest table against seals to accept or refuse."""

import json
from collections.abc import Iterator

from .common import Json, respelled, rfc3339, with_first_member
from .rows import make_row
from .sealing import BOM, ROWS, SEAL, SEALER, case, make_seal, seal_after, state_after
from .statements import COLLECTION, STATED_AT
from .vectorpin import KEY, ring_of


def vectors() -> Iterator[Json]:
    for group in (forms, signers, states):
        yield from group()


def forms() -> Iterator[Json]:
    def bad(name: str, why: str, seal: Json | str) -> Json:
        return case(name, why, ("SEAL_INVALID", ""), seal=seal)

    yield case(
        "seal-respelled",
        "A seal may be reordered and re-spaced, and its unknown members are signed.",
        seal=BOM + respelled(make_seal(ROWS, note={"by": "V\u00e9ra", "for": None})),
    )
    yield bad(
        "seal-version-3", "There is no such version.", make_seal(ROWS, pinproof_seal_version=3)
    )
    yield bad(
        "seal-without-previous",
        "Every seal but the first names the one before.",
        make_seal(ROWS, sequence=2),
    )
    yield bad("seal-float-count", "3.0 is not an integer.", make_seal(ROWS, count=3.0))
    yield bad(
        "seal-repeated-member",
        "A name may not occur twice.",
        with_first_member(json.dumps(SEAL), "count", 2),
    )
    yield case(
        "seal-other-collection",
        "The seal is another collection's, so no row is compared with it.",
        ("COLLECTION_MISMATCH", ""),
        seal=make_seal([make_row("log-1", collection="drafts")], collection="drafts"),
    )


def signers() -> Iterator[Json]:
    def limited(name: str, code: str, why: str, **limits: object) -> Json:
        return case(name, why, (code, ""), ring=ring_of(KEY.jwk(), SEALER.jwk(**limits)))

    at = rfc3339(STATED_AT)
    yield case(
        "seal-unknown-key",
        "The ring has the rows' key, but not the sealer's.",
        ("UNKNOWN_KEY", ""),
        ring=ring_of(KEY.jwk()),
    )
    yield case(
        "seal-root-edited",
        "The root of other rows was replaced with the table's.",
        ("SIGNATURE_INVALID", ""),
        seal=make_seal((*ROWS[:2], make_row("log-4"))) | {"root": SEAL["root"]},
    )
    yield limited(
        "seal-key-revoked", "KEY_REVOKED", "The key is revoked from signed_at.", revoked=at
    )
    yield limited("seal-key-expired", "KEY_EXPIRED", "The key ends at signed_at.", valid_until=at)
    yield limited(
        "seal-key-not-allowed",
        "KEY_NOT_ALLOWED",
        "The key may sign only for another collection.",
        collections=["drafts"],
    )
    yield limited("seal-key-for-rows", "KEY_NOT_ALLOWED", "The key may not seal.", seals=False)
    yield case(
        "seal-key-limited",
        "The key has the seal's collection, and its models do not count.",
        ring=ring_of(KEY.jwk(), SEALER.jwk(collections=[COLLECTION], models=["another-model"])),
    )


def states() -> Iterator[Json]:
    def after(name: str, code: str | None, why: str, seen: Json, seal: Json) -> Json:
        findings = [(code, "")] if code else []
        return case(name, why, *findings, seal=seal, state=state_after(seen))

    first = make_seal(ROWS[:2])
    second = seal_after(first, ROWS)
    third = seal_after(second, ROWS)
    yield after("seal-seen-before", None, "The seal is the state's.", second, second)
    yield after("seal-next", None, "The seal follows the state's.", first, second)
    yield after("seal-skips-ahead", None, "Across a gap, previous is not checked.", first, third)
    yield after("seal-stale", "SEAL_STALE", "A later seal has been seen.", third, second)
    yield after("seal-same-number", "SEAL_FORKED", "Another seal had this number.", first, SEAL)
    yield after(
        "seal-other-previous",
        "SEAL_FORKED",
        "The seal has the next number, but follows another seal.",
        SEAL,
        second,
    )
