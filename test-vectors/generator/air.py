"""Makes Project AIR records, with or without our additions, and the vectors that hold them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from blake3 import blake3

from . import merkle
from .common import HOUR, NOW, Json, canonical, common_members, derive, frame, rfc3339, sha256
from .vectorpin import Key

KEY, NEXT_KEY, STRANGER = Key("trail"), Key("trail next"), Key("trail stranger")
STARTED_AT = NOW - HOUR
GOAL = "Correct the tide table"
META = ("kind", "signature_algorithm", "step_id", "timestamp")

Records = Sequence[Json]
Violations = Sequence[tuple[str, int]]


@dataclass(frozen=True)
class Step:
    """A record to be signed. `payload` is in normal form, and `marks` go in its `pinproof`."""

    kind: str
    payload: Json
    marks: Json = field(default_factory=dict)
    key: Key = KEY
    is_ours: bool = True
    is_meta_signed: bool = True

    def by(self, key: Key) -> "Step":
        return replace(self, key=key)

    def marked(self, **marks: object) -> "Step":
        return replace(self, marks=self.marks | marks)

    def foreign(self) -> "Step":
        return replace(self, is_ours=False)


def hash_of(data: bytes) -> bytes:
    digest: bytes = blake3(data).digest()
    return digest


def content_hash(payload: Json) -> str:
    return hash_of(canonical(payload).encode()).hex()


def signed_bytes(record: Json) -> bytes:
    meta = content_hash({name: record[name] for name in META}) if record.get("meta_signed") else ""
    return bytes.fromhex(record["prev_hash"] + record["content_hash"] + meta)


def head(records: Records) -> bytes:
    framed = (
        frame("pinproof-trail-leaf-v1", signed_bytes(record), bytes.fromhex(record["signer_key"]))
        for record in records
    )
    return merkle.root([sha256(b"\0" + leaf) for leaf in framed])


def step_id(seconds: int) -> str:
    """A UUID of version 7."""
    time, noise = f"{seconds * 1000:012x}", derive(f"step {seconds}").hex()
    return f"{time[:8]}-{time[8:]}-7{noise[:3]}-8{noise[3:6]}-{noise[6:18]}"


def chain(*steps: Step, start: int = STARTED_AT) -> list[Json]:
    """Signs the steps, a second apart."""
    records: list[Json] = []
    for index, step in enumerate(steps):
        place = {"v": 1, "index": index, "history": f"sha256:{head(records).hex()}"}
        payload = step.payload | ({"pinproof": place | step.marks} if step.is_ours else {})
        record: Json = {
            "version": "0.7",
            "step_id": step_id(start + index),
            "timestamp": rfc3339(start + index).replace("Z", ".000000Z"),
            "kind": step.kind,
            "payload": payload,
            "prev_hash": records[-1]["content_hash"] if records else "0" * 64,
            "content_hash": content_hash(payload),
            "signature": None,
            "signer_key": step.key.public.hex(),
            "signature_algorithm": "ed25519",
        } | ({"meta_signed": True} if step.is_meta_signed else {})
        records.append(record | {"signature": step.key.sign(signed_bytes(record)).hex()})
    return records


def text_of(records: Records) -> str:
    return "".join(
        json.dumps(record, separators=(",", ":"), ensure_ascii=False) + "\n" for record in records
    )


def checkpoint(records: Records, key: Key = KEY) -> str:
    length, root, signed_at = len(records), head(records), rfc3339(STARTED_AT + len(records))
    message = frame("pinproof-trail-checkpoint-v1", length.to_bytes(8), root, signed_at)
    return json.dumps(
        {
            "pinproof_checkpoint": 1,
            "length": length,
            "head": f"sha256:{root.hex()}",
            "signed_at": signed_at,
            "signature": key.sign(message).hex(),
        }
    )


def withhold(step: Step, name: str) -> tuple[Step, str]:
    """The step with a hash in place of the member `name`, and the line that opens it."""
    value = step.payload[name]
    text = value if isinstance(value, str) else canonical(value)
    salt = derive(f"salt {text}")[:16]
    kept = {other: member for other, member in step.payload.items() if other != name}
    kept["content_refs"] = {name: f"blake3:{hash_of(salt + text.encode()).hex()}"}
    opening = json.dumps({"salt": salt.hex(), "value": value}, separators=(",", ":"))
    return replace(step, payload=kept), opening + "\n"


def intent(**changes: object) -> Json:
    spec: Json = {
        "goal": GOAL,
        "allowed_tools": [],
        "allowed_paths": ["src/tides"],
        "allowed_network": ["api.example.com"],
        "allowed_entities": [],
        "secret_access": False,
        "non_goals": [],
    }
    return spec | changes


def declare(**changes: object) -> Step:
    return Step("intent_declaration", {"intent_spec": intent(**changes)})


def call(tool: str, **arguments: object) -> Step:
    return Step("tool_start", {"tool_name": tool, "tool_args": arguments})


def output(text: str) -> Step:
    return Step("tool_end", {"tool_output": text})


DECLARE = declare()
READ = call("read_file", path="src/tides/table.py")
RESULT = output("HIGH_WATER = 4.2")
CLOSE = Step("agent_finish", {}, {"event": "close"})


def case(
    name: str,
    expect: str | Violations,
    why: str,
    trail: Records | str,
    *,
    key: Key | None = KEY,
    trust_first_key: bool = False,
    allow_gaps: bool = False,
    checkpoints: Sequence[str] = (),
    openings: str | None = None,
    require_delegation: str = "auto",
) -> Json:
    """`expect` is a verdict, or the violations of a trail that fails."""
    text = trail if isinstance(trail, str) else text_of(trail)
    verdict, violations = (expect, ()) if isinstance(expect, str) else ("FAILED", expect)
    try:
        signed = signed_bytes(json.loads(text.rstrip().rpartition("\n")[2]))
    except (ValueError, KeyError):
        signed = None
    return {
        **common_members(f"trail-{name}", verdict, why, signed),
        "trail": text,
        "public_key": key.public.hex() if key else None,
        "trust_first_key": trust_first_key,
        "allow_gaps": allow_gaps,
        "checkpoints": checkpoints,
        "openings": openings,
        "require_delegation": require_delegation,
        "violations": violations,
    }
