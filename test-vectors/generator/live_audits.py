"""Part of live-seals.jsonl: tables against a head that is accepted, with its list and its log."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .common import Json
from .live_sealing import History, case, delete, entry_of, put
from .rows import Row, make_row
from .sealing import BOM, Finding, list_of, table_of
from .vectorpin import Key

MISMATCH = ("SEAL_MISMATCH", "")
KEPT, OLD, DROPPED, ADDED = table_of(4)
NEW = make_row(OLD.id, "Wind north, fog by noon.")
THIRD = make_row(OLD.id, "Wind east, lamp out.")
STRANGER = make_row("log-9")

FIRST = History().full([KEPT, OLD, DROPPED])
# Seals 2 and 3 replace a row and add one. Seals 4 and 5 delete one.
WRITTEN = FIRST.write(put(NEW, ADDED)).write(delete(DROPPED))
# Seal 2 announces all three of those changes, and is unfinished.
PENDING = FIRST.intent(put(NEW, ADDED) | delete(DROPPED))


def vectors() -> Iterator[Json]:
    for group in (commits, tampering, intents, recoveries, lists, entries):
        yield from group()


def found(name: str, why: str, history: History, rows: Sequence[Row], *findings: Finding) -> Json:
    """An audit with the history's list, in which a row's finding brings one on the table."""
    return case(name, why, history, MISMATCH, *findings, rows=rows)


def commits() -> Iterator[Json]:
    yield case("live-full", "The rows are those of the list.", FIRST)
    yield case("live-commits", "Two commits lead from the list to the table.", WRITTEN)
    yield case("live-commits-unlisted", "The root alone passes a table.", WRITTEN, row_list=False)
    yield case(
        "live-commits-in-order",
        "A row is deleted, added again and then replaced.",
        FIRST.write(delete(OLD)).write(put(THIRD)).write(put(NEW)),
    )
    yield case(
        "live-without-text",
        "The hashes in the list and the log leave the text out, as the tree does.",
        History(covers_text=False).full(FIRST.rows).write(put(NEW)),
    )


def tampering() -> Iterator[Json]:
    yield found(
        "live-row-missing",
        "No change names the row, so it stays missing after honest writes.",
        WRITTEN,
        [NEW, ADDED],
        ("ROW_MISSING", KEPT.id),
    )
    yield found(
        "live-written-row-missing",
        "A row that only the log has was deleted.",
        WRITTEN,
        [KEPT, NEW],
        ("ROW_MISSING", ADDED.id),
    )
    yield found(
        "live-row-rolled-back",
        "Once a change is committed, its old state is not allowed.",
        WRITTEN,
        [KEPT, OLD, ADDED],
        ("ROW_REPLACED", OLD.id),
    )
    yield found(
        "live-row-brought-back",
        "The head itself committed this row's deletion.",
        WRITTEN,
        [*WRITTEN.rows, DROPPED],
        ("ROW_ADDED", DROPPED.id),
    )
    yield found(
        "live-row-added",
        "A row with a good pin was never announced.",
        WRITTEN,
        [*WRITTEN.rows, STRANGER],
        ("ROW_ADDED", STRANGER.id),
    )
    yield found(
        "live-text-edited",
        "A row's hash is taken from the row, not from the pin.",
        WRITTEN,
        [KEPT, replace(NEW, text=OLD.text), ADDED],
        ("SOURCE_MISMATCH", NEW.id),
        ("ROW_REPLACED", NEW.id),
    )
    yield found(
        "live-after-second-full",
        "The list is that of the second full seal, and only later commits apply to it.",
        WRITTEN.full([KEPT, THIRD]).write(put(STRANGER)),
        [KEPT, THIRD],
        ("ROW_MISSING", STRANGER.id),
    )


def intents() -> Iterator[Json]:
    yield case("live-intent-old-states", "The store has not been written yet.", PENDING)
    yield case("live-intent-new-states", "The store has every change.", PENDING, rows=WRITTEN.rows)
    yield case(
        "live-intent-half-written",
        "Each row is judged alone: only the deletion has happened.",
        PENDING,
        rows=[KEPT, OLD],
    )
    yield case(
        "live-intent-unlisted",
        "With no list, the table must give the root.",
        PENDING,
        MISMATCH,
        rows=WRITTEN.rows,
        row_list=False,
    )
    yield found(
        "live-intent-third-state",
        "The row has a good pin, and is neither the old nor the new one.",
        PENDING,
        [KEPT, THIRD, DROPPED],
        ("ROW_REPLACED", OLD.id),
    )
    yield found(
        "live-intent-other-addition",
        "The id was announced with another hash, and the tree lacks it.",
        PENDING,
        [*FIRST.rows, make_row(ADDED.id, THIRD.text)],
        ("ROW_ADDED", ADDED.id),
    )
    yield found(
        "live-intent-row-missing",
        "A row that is to be replaced may not be absent.",
        PENDING,
        [KEPT, DROPPED],
        ("ROW_MISSING", OLD.id),
    )
    yield found(
        "live-intent-other-row-missing",
        "An intent excuses only the rows that it names.",
        PENDING,
        [NEW, ADDED],
        ("ROW_MISSING", KEPT.id),
    )
    yield found(
        "live-intent-both-states",
        "A row may be in either state, and not in both.",
        PENDING,
        [*FIRST.rows, NEW],
        ("DUPLICATE_ID", OLD.id),
        ("ROW_ADDED", OLD.id),
    )
    yield found(
        "live-intent-pin-stripped",
        "A row with no hash is not absent, though its deletion is announced.",
        PENDING,
        [KEPT, OLD, replace(DROPPED, pin=None)],
        ("UNPINNED", DROPPED.id),
        ("ROW_REPLACED", DROPPED.id),
    )
    yield case(
        "live-two-intents",
        "Every intent since the settled seal is unfinished.",
        PENDING.intent(put(STRANGER)),
        rows=[*WRITTEN.rows, STRANGER],
    )
    yield found(
        "live-intent-after-commit",
        "An unfinished intent does not reopen the write before it.",
        FIRST.write(put(NEW)).intent(put(THIRD)),
        FIRST.rows,
        ("ROW_REPLACED", OLD.id),
    )


def recoveries() -> Iterator[Json]:
    recovered = PENDING.commit(put(ADDED))
    yield case("live-intent-partly-committed", "One of three changes was committed.", recovered)
    yield found(
        "live-intent-ended",
        "A commit ends the announced changes that it leaves out.",
        recovered,
        WRITTEN.rows,
        ("ROW_REPLACED", OLD.id),
        ("ROW_MISSING", DROPPED.id),
    )
    yield case("live-intent-abandoned", "A commit may have no changes.", PENDING.commit({}))


def lists() -> Iterator[Json]:
    fewer = [NEW, ADDED]
    yield case(
        "live-list-forged",
        "A list that was edited to fit the table does not lead to the root.",
        WRITTEN,
        MISMATCH,
        rows=fewer,
        row_list=list_of([OLD, DROPPED]),
    )
    yield case(
        "live-list-id-repeated",
        "Of two lines with one id, the later wins.",
        WRITTEN,
        MISMATCH,
        ("ROW_MISSING", KEPT.id),
        rows=fewer,
        row_list=list_of([make_row(KEPT.id, THIRD.text), *FIRST.rows[::-1]]),
    )
    yield case(
        "live-list-malformed",
        "One malformed line stops a list from counting.",
        WRITTEN,
        MISMATCH,
        rows=fewer,
        row_list=list_of(FIRST.rows) + "{}\n",
    )


def entries() -> Iterator[Json]:
    def unexcused(name: str, why: str, history: History, row: Row = NEW) -> Json:
        return found(name, why, history, [KEPT, row, DROPPED], ("ROW_REPLACED", row.id))

    fewer = [NEW, ADDED]
    announced = PENDING.log[2]
    yield case(
        "live-entry-respelled",
        "An entry may have a byte order mark, CRLF and blank lines.",
        PENDING.with_entry(2, BOM + announced.replace("\n", "\r\n\r\n")),
        rows=WRITTEN.rows,
    )
    yield found(
        "live-entries-of-another-key",
        "The head vouches for earlier entries, whose key need not be in the ring.",
        replace(replace(FIRST, key=Key("sealer-2025")).write(put(NEW)), key=FIRST.key).write(
            put(ADDED)
        ),
        [NEW, DROPPED, ADDED],
        ("ROW_MISSING", KEPT.id),
    )
    yield case("live-log-gone", "An honest table needs no log.", replace(WRITTEN, log={}))
    yield case(
        "live-commit-entry-absent",
        "Without a commit's changes the list does not count, and no row is named.",
        WRITTEN.without_entries(3),
        MISMATCH,
        rows=fewer,
    )
    yield case(
        "live-commit-entry-edited",
        "A deletion was added to a commit's entry, which then does not count.",
        WRITTEN.with_entry(5, entry_of(WRITTEN.head, FIRST.changes(delete(DROPPED, KEPT)))),
        MISMATCH,
        rows=fewer,
    )
    yield unexcused(
        "live-intent-entry-absent",
        "An intent allows nothing without its entry.",
        PENDING.without_entries(2),
    )
    yield unexcused(
        "live-intent-entry-edited",
        "The announced hash was replaced, so the lines do not give the seal's changes.",
        PENDING.with_entry(2, announced.replace(NEW.hash().hex(), THIRD.hash().hex())),
        THIRD,
    )
    yield unexcused(
        "live-intent-entry-cut",
        "An entry that lacks its last line allows none of its changes.",
        PENDING.with_entry(2, "".join(announced.splitlines(keepends=True)[:-1])),
    )
    yield unexcused(
        "live-intent-entry-of-fork",
        "The entry is validly signed, but its seal is not the head.",
        PENDING.with_entry(2, FIRST.intent(put(THIRD)).log[2]),
        THIRD,
    )
    yield unexcused(
        "live-entry-above-head",
        "The head does not name an entry that follows it.",
        FIRST.with_entry(2, announced),
    )
    later = PENDING.intent(put(STRANGER))
    yield unexcused(
        "live-walk-stops",
        "The head's entry lacks its change, so the intent before it is not reached.",
        later.with_entry(3, entry_of(later.head, [])),
    )
