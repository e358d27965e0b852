"""Trails that keep to their intent, and differ in their links, keys, ends and spellings."""

from collections.abc import Iterator
from dataclasses import replace

from .air import (
    CLOSE,
    DECLARE,
    KEY,
    NEXT_KEY,
    READ,
    RESULT,
    STARTED_AT,
    STRANGER,
    Records,
    Step,
    Violations,
    call,
    case,
    chain,
    checkpoint,
    content_hash,
    output,
    text_of,
)
from .common import DAY, Json, changed, sha256

STEPS = (DECLARE, READ, RESULT, CLOSE)
HONEST = chain(*STEPS)
TEXT = text_of(HONEST)
RESUME = Step("anchor", {}, {"event": "resume"})
# Steps 1 and 3 are the same call, so in a foreign chain they have one hash.
TWICE = (DECLARE, READ, RESULT, READ, output("HIGH_WATER = 4.3"), CLOSE)


def damaged(index: int) -> Violations:
    return [("SV-CHAIN-01", index)]


def edited(index: int, records: Records = HONEST, **changes: object) -> Records:
    return [
        changed(record, **changes) if at == index else record for at, record in enumerate(records)
    ]


def hand_over(key: str) -> Step:
    members = {"new_signer_key": key, "new_signature_algorithm": "ed25519", "reason": "rotation"}
    return Step("key_transition", {"key_transition": members})


def links() -> Iterator[Json]:
    payload = HONEST[2]["payload"] | {"tool_output": "HIGH_WATER = 9.9"}
    twice = chain(*TWICE)
    yield case("honest", "OK", "A closed run under the trusted key.", HONEST)
    yield case("empty", "INCONCLUSIVE", "There is nothing to verify.", "")
    yield case("other-format", "UNREADABLE", "The first line is no record.", '{"level":"info"}\n')
    yield case("payload-edited", damaged(2), "An output changed.", edited(2, payload=payload))
    yield case(
        "payload-rehashed",
        damaged(2),
        "The hash was changed with the output, and the signature could not be.",
        edited(2, payload=payload, content_hash=content_hash(payload)),
    )
    yield case("kind-edited", damaged(1), "The kind is signed.", edited(1, kind="anchor"))
    yield case("spliced", damaged(2), "The span between equal calls is cut.", twice[:2] + twice[4:])
    yield case("repeated", damaged(4), "That span is given twice.", twice[:4] + twice[2:])
    yield case(
        "start-of-another-run",
        damaged(1),
        "An older run's first record has the same payload, so only the history tells them apart.",
        chain(DECLARE, start=STARTED_AT - DAY) + HONEST[1:],
    )
    yield case(
        "wrong-index",
        damaged(1),
        "A record is signed for another position.",
        chain(DECLARE, READ.marked(index=2), CLOSE),
    )


def custody() -> Iterator[Json]:
    rotate = hand_over(NEXT_KEY.public.hex())
    rotated = chain(DECLARE, rotate, CLOSE.by(NEXT_KEY))
    short = chain(DECLARE, CLOSE)
    yield case("no-key", "INCONCLUSIVE", "The verifier trusts no key.", short, key=None)
    yield case(
        "first-key-trusted",
        "OK",
        "The verifier chooses to trust the first key.",
        short,
        key=None,
        trust_first_key=True,
    )
    yield case(
        "signed-anew",
        damaged(0),
        "Every record is signed by a stranger.",
        chain(DECLARE.by(STRANGER), CLOSE.by(STRANGER)),
    )
    yield case(
        "second-signer",
        damaged(1),
        "Another key goes on with no transition.",
        chain(DECLARE, CLOSE.by(STRANGER)),
        key=None,
        trust_first_key=True,
    )
    yield case(
        "rotated",
        "OK",
        "The new key signs what follows a transition, a checkpoint that ends there included.",
        rotated,
        checkpoints=[checkpoint(rotated[:1]), checkpoint(rotated[:2], NEXT_KEY)],
    )
    yield case(
        "old-key-goes-on",
        damaged(2),
        "The outgoing key signs after its transition.",
        chain(DECLARE, rotate, CLOSE.by(KEY)),
    )
    yield case(
        "rotated-to-nothing",
        damaged(1),
        "The transition names no key.",
        chain(DECLARE, hand_over(""), CLOSE),
    )


def ends() -> Iterator[Json]:
    two_runs = chain(DECLARE, CLOSE, RESUME, CLOSE)
    torn = text_of(HONEST[1:2])[:90]
    yield case("tail-cut", "INCONCLUSIVE", "There is no closing record.", HONEST[:2])
    yield case(
        "resumed",
        "OK",
        "A second run starts with a marker, and extends the first run's checkpoint.",
        two_runs,
        checkpoints=[checkpoint(two_runs[:2]), checkpoint(two_runs)],
    )
    yield case(
        "later-run-cut",
        [("SV-CHAIN-02", 1)],
        "The trail ends at an earlier closing record, which only a checkpoint can show.",
        two_runs[:2],
        checkpoints=[checkpoint(two_runs)],
    )
    yield case(
        "rewritten-by-its-key",
        [("SV-CHAIN-02", 3)],
        "The key's holder wrote another trail of the same length after the checkpoint.",
        two_runs,
        checkpoints=[checkpoint(HONEST)],
    )
    yield case(
        "checkpoint-of-a-stranger",
        [("SV-CHAIN-02", 1)],
        "The head is right, and the key is not the trail's.",
        two_runs[:2],
        checkpoints=[checkpoint(two_runs[:2], STRANGER)],
    )
    yield case(
        "resumed-with-no-marker",
        damaged(2),
        "Only a marker may follow a closing record.",
        chain(DECLARE, CLOSE, READ, CLOSE),
    )
    yield case(
        "torn",
        "INCONCLUSIVE",
        "A crash cut the last line short, which is not damage.",
        text_of(HONEST[:1]) + torn,
    )
    yield case(
        "torn-and-resumed",
        "OK",
        "The torn line was moved away, and the marker has its hash.",
        chain(DECLARE, RESUME.marked(torn=f"sha256:{sha256(torn.encode()).hex()}"), CLOSE),
        allow_gaps=True,
    )
    yield case(
        "cut-and-resumed",
        "INCONCLUSIVE",
        "The first run was never closed, so its last records can have been cut off.",
        chain(DECLARE, RESUME, CLOSE),
    )
    yield case(
        "torn-in-the-middle",
        damaged(1),
        "Only the last line can be torn.",
        f"{text_of(HONEST[:1])}{torn}\n{text_of(HONEST[1:])}",
    )


def spellings() -> Iterator[Json]:
    numbers = [1e-5, 1e16, 2.0, 2**64 + 1]
    names = {"\U0001f30a": None, "\uff5a": "e\u0301\u2028\x1f\x7f"}
    awkward = text_of(chain(DECLARE, call("fit", terms=numbers, names=names), CLOSE))
    respelled = awkward.replace("[1e-05,1e+16,2.0,", "[0.00001, 10E15, 2.00, ")
    yield case(
        "respelled",
        "OK",
        "Numbers are hashed in canonical form, and lines end at LF alone, with or without a CR.",
        respelled.replace("\n", "\r\n\r\n").rstrip(),
    )
    yield case(
        "float-as-integer",
        damaged(1),
        "2 is not 2.0.",
        awkward.replace(",2.0,", ",2,"),
    )
    yield case(
        "large-integer-edited",
        damaged(1),
        "Integers are exact beyond 64 bits.",
        awkward.replace(str(2**64 + 1), str(2**64 + 2)),
    )
    yield case(
        "version-edited",
        damaged(1),
        "No signature covers the version, so a record of ours may have only one.",
        edited(1, version="0.6"),
    )
    yield case(
        "null-added",
        damaged(1),
        "A null member is not hashed, so a record of ours may have none.",
        edited(1, payload=HONEST[1]["payload"] | {"blocked": None}),
    )
    yield case(
        "name-repeated",
        damaged(1),
        "A reader that keeps the first of two members would see another call.",
        TEXT.replace('"tool_name":', '"tool_name":"idle","tool_name":'),
    )


def foreign() -> Iterator[Json]:
    plain = chain(*(step.foreign() for step in TWICE))
    old = chain(replace(DECLARE.foreign(), is_meta_signed=False), READ.foreign())
    sparse = changed(old[0]["payload"]["intent_spec"], secret_access=None, non_goals=None)
    yield case(
        "foreign-spliced",
        [("SV-CHAIN-03", 0)],
        "A chain without our additions is refused, since a cut span leaves no trace in it.",
        plain[:2] + plain[4:5],
    )
    yield case(
        "foreign-gaps-allowed",
        "OK",
        "A limit: a verifier that allows gaps accepts the same chain.",
        plain[:2] + plain[4:5],
        allow_gaps=True,
    )
    yield case(
        "foreign-not-normal",
        "OK",
        "An older record signs 64 bytes, and its payload is put in normal form to be hashed.",
        edited(0, old, version=None, payload={"intent_spec": sparse, "prompt": None}),
        allow_gaps=True,
    )
    yield case(
        "foreign-after-ours",
        damaged(1),
        "Once a record has our additions, all that follow must.",
        chain(DECLARE, READ.foreign()),
    )


def vectors() -> Iterator[Json]:
    for group in (links, custody, ends, spellings, foreign):
        yield from group()
