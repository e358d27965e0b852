"""reports.jsonl: signed reports, which differ in their form, their signature or their key."""

import json
from collections.abc import Iterator

from .common import Json, changed, common_members, respelled, rfc3339
from .statements import REPORT_CONTEXT, SEAL_CONTEXTS, STATED_AT, exact_bytes, sign_statement
from .vectorpin import KEY, OTHER_KEY, RING, ring_of

INVALID = "REPORT_INVALID"
INTACT = {"intact": True, "total": 3, "codes": {}}
FAILED = {"intact": False, "total": 3, "codes": {"VECTOR_TAMPERED": 1}}


def make_report(outcome: Json, *, context: str = REPORT_CONTEXT, **changes: object) -> Json:
    members = {"pinproof_report_version": 1, "report": outcome}
    return sign_statement(context, members | changes, KEY)


REPORT = make_report(INTACT)


def case(name: str, expect: str, why: str, report: Json | str = REPORT, ring: str = RING) -> Json:
    text = report if isinstance(report, str) else json.dumps(report)
    signed = None if expect == INVALID else exact_bytes(REPORT_CONTEXT, json.loads(text))
    return {**common_members(name, expect, why, signed), "ring": ring, "report": text}


def vectors() -> Iterator[Json]:
    def limited(name: str, expect: str, why: str, **limits: object) -> Json:
        return case(name, expect, why, ring=ring_of(KEY.jwk(**limits)))

    at = rfc3339(STATED_AT)
    awkward = {"\U0001f9ed": None, "\uff5a": [-1, None], "z": '"\\/<\n\x1f\x7f\u2028'}
    yield case("report-intact", "OK", "An honest report of an intact table.")
    yield case("report-failed", "OK", "A failed audit's report verifies too.", make_report(FAILED))
    yield case(
        "report-respelled",
        "OK",
        "The exact form keeps nulls, sorts by code point and has the fewest escapes.",
        respelled(make_report(INTACT, note=awkward)),
    )
    yield case(
        "report-version-2",
        INVALID,
        "Only version 1 is read.",
        make_report(INTACT, pinproof_report_version=2),
    )
    yield case(
        "report-intact-as-text",
        INVALID,
        "The member intact is a boolean.",
        make_report(changed(INTACT, intact="true")),
    )
    yield case(
        "report-float",
        INVALID,
        "A document with a fraction in it has no exact form.",
        make_report(changed(INTACT, seconds=0.5)),
    )
    yield case(
        "report-unknown-key",
        "UNKNOWN_KEY",
        "The ring lacks the key.",
        ring=ring_of(OTHER_KEY.jwk()),
    )
    yield case(
        "report-outcome-edited",
        "SIGNATURE_INVALID",
        "A failed audit was marked intact after signing.",
        changed(make_report(FAILED), report=changed(FAILED, intact=True)),
    )
    yield case(
        "report-null-added",
        "SIGNATURE_INVALID",
        "An unknown member is signed, even if it is null.",
        REPORT | {"note": None},
    )
    yield case(
        "report-signed-as-seal",
        "SIGNATURE_INVALID",
        "A signature in the context of a seal does not serve for a report.",
        make_report(INTACT, context=SEAL_CONTEXTS[1]),
    )
    yield limited("report-key-revoked", "KEY_REVOKED", "The key is revoked.", revoked=True)
    yield limited("report-key-expired", "KEY_EXPIRED", "The key ends at signed_at.", valid_until=at)
    yield limited(
        "report-key-not-allowed",
        "KEY_NOT_ALLOWED",
        "The key may sign only for another collection.",
        collections=["drafts"],
    )
