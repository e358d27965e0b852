"""Part of live-seals.jsonl: honest tables against heads to accept or refuse."""

from collections.abc import Iterator
from dataclasses import replace

from .common import Json
from .live_sealing import History, case, entry_of, put
from .sealing import SEALER, make_seal, seal_after, state_after, table_of
from .statements import SEAL_CONTEXTS, sign_statement

ONE, TWO, THREE, FOUR = table_of(4)
FIRST = History().full([ONE])
THIRD = FIRST.write(put(TWO))
FIFTH = THIRD.write(put(THREE))
# Its seals 2 and 3 are not those of the histories above.
FORK = FIRST.write(put(FOUR))


def vectors() -> Iterator[Json]:
    for group in (forms, neighbours, gaps, upgrades):
        yield from group()


def resigned(*, without: str = "", context: int = 2, **changes: object) -> History:
    """Seal 3 with other members and a good signature, so that it has no second fault."""
    members = {n: v for n, v in THIRD.head.items() if n not in ("signature", without)} | changes
    return replace(THIRD, head=sign_statement(SEAL_CONTEXTS[context], members, SEALER), log={})


def forms() -> Iterator[Json]:
    def bad(name: str, why: str, history: History) -> Json:
        return case(name, why, history, ("SEAL_INVALID", ""), row_list=False)

    def missigned(name: str, why: str, history: History) -> Json:
        return case(name, why, history, ("SIGNATURE_INVALID", ""), row_list=False)

    for member in ("base", "settled", "changed", "changes"):
        yield bad(f"live-without-{member}", "The member is required.", resigned(without=member))
    yield bad("live-base-zero", "Seals are numbered from 1.", resigned(base=0))
    yield bad("live-base-float", "1.0 is not an integer.", resigned(base=1.0))
    yield bad("live-base-ahead", "The base is after the seal.", resigned(base=4, settled=4))
    yield bad("live-settled-ahead", "The settled seal is after this one.", resigned(settled=4))
    yield bad("live-settled-behind", "A full seal is settled.", resigned(base=2, settled=1))
    yield bad("live-full-with-changes", "A full seal has no changes.", resigned(base=3))
    yield bad("live-changed-negative", "A count is not below 0.", resigned(changed=-1))
    yield bad(
        "live-changes-null", "No changes also have a hash.", resigned(changed=0, changes=None)
    )
    yield bad("live-version-3", "There is no such version.", resigned(pinproof_seal_version=3))
    yield missigned(
        "live-context-of-version-1", "Each version has its own context.", resigned(context=1)
    )
    yield missigned(
        "live-settled-edited",
        "A commit was passed off as an intent.",
        replace(THIRD, head=THIRD.head | {"settled": 1}),
    )


def after(name: str, code: str | None, why: str, seen: History, history: History) -> Json:
    findings = [(code, "")] if code else []
    return case(name, why, history, *findings, state=state_after(seen.head))


def neighbours() -> Iterator[Json]:
    pending = THIRD.intent(put(THREE))
    yield after("live-seen-before", None, "The head is the state's.", THIRD, THIRD)
    yield after("live-next", None, "The head follows the state's.", THIRD, pending)
    yield after("live-stale", "SEAL_STALE", "The commit has been seen.", FIFTH, pending)
    yield after("live-same-number", "SEAL_FORKED", "Another seal had this number.", FORK, THIRD)
    yield after(
        "live-other-previous", "SEAL_FORKED", "The head follows another seal.", FORK, pending
    )


def gaps() -> Iterator[Json]:
    def forked(name: str, why: str, seen: History, history: History) -> Json:
        return after(name, "SEAL_FORKED", why, seen, history)

    resealed = FIFTH.full(FIFTH.rows)
    beyond = resealed.write(put(FOUR))
    yield after("live-gap-of-one", None, "Entry 4 leads back to the state.", THIRD, FIFTH)
    yield after("live-gap-of-three", None, "Entries 4 to 2 lead back to the state.", FIRST, FIFTH)
    yield after(
        "live-gap-seals-alone",
        None,
        "The walk reads no changes, and needs neither the head's entry nor the state's.",
        THIRD,
        FIFTH.without_entries(1, 2, 3, 5).with_entry(
            4, entry_of(THIRD.intent(put(THREE)).head, [])
        ),
    )
    yield forked("live-gap-forked", "Entry 4 follows another seal 3.", FORK, FIFTH)
    yield forked(
        "live-gap-fork-hidden",
        "The entry that would show the fork is withheld.",
        FORK,
        FIFTH.without_entries(4),
    )
    yield forked(
        "live-gap-fork-spliced",
        "Entry 4 follows the state, but is not the one that the head names.",
        FORK,
        FIFTH.with_entry(4, FORK.intent(put(THREE)).log[4]),
    )
    yield forked(
        "live-gap-entry-absent",
        "The state is the base, so even an honest head needs every entry since.",
        FIRST,
        FIFTH.without_entries(2),
    )
    yield forked(
        "live-gap-entry-malformed",
        "An entry that is cut within its seal breaks the walk.",
        THIRD,
        FIFTH.with_entry(4, FIFTH.log[4][:100]),
    )
    yield after(
        "live-gap-log-discarded",
        None,
        "The entries before a full seal that is after the state may be gone.",
        THIRD,
        beyond.without_entries(1, 2, 3, 4, 5),
    )
    yield after(
        "live-gap-broken-after-full",
        None,
        "With the state below the base, it does not matter where the walk breaks.",
        THIRD,
        beyond.without_entries(7),
    )
    yield forked(
        "live-gap-fork-shown-beneath-full",
        "A full seal does not excuse a fork that the log shows.",
        FORK,
        resealed,
    )
    yield after(
        "live-gap-fork-beneath-full",
        None,
        "A limit: a fork beneath a later full seal is not found once the log is gone.",
        FORK,
        resealed.without_entries(1, 2, 3, 4, 5),
    )


def upgrades() -> Iterator[Json]:
    rows = [ONE, TWO]
    first = History(make_seal([ONE]))
    second = History(seal_after(first.head, rows), rows, rows)
    upgraded = second.full(rows)
    yield after("live-upgrade", None, "A full seal follows one of version 1.", second, upgraded)
    yield after(
        "live-upgrade-then-write",
        None,
        "The log leads back to a state of version 1.",
        second,
        upgraded.write(put(THREE)),
    )
    yield after(
        "live-upgrade-across-gap",
        None,
        "A version 1 seal has no entry, and the state is below the base.",
        first,
        upgraded,
    )
    yield after(
        "live-upgrade-forked",
        "SEAL_FORKED",
        "The upgrade follows another version 1 seal than the state's.",
        History(seal_after(first.head, [ONE])),
        upgraded,
    )
    yield after(
        "live-upgrade-undone",
        "SEAL_STALE",
        "The version 1 seal was put back after its upgrade had been seen.",
        upgraded,
        second,
    )
