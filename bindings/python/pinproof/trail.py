"""A signed trail of what an agent did, and its verdict against what the agent declared."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from pinproof import _columns, _native, agentpin, vectorpin
from pinproof._errors import PinproofError
from pinproof._json import dump_exact
from pinproof._seal import Path, path_to_str

__all__ = ["AUDIENCE", "Key", "Recorder", "Report", "Violation", "verify_intent"]

AUDIENCE = "urn:pinproof:trail"
"""The audience of a credential that names a trail's agent."""

_Chunk = str | vectorpin.Pin | Mapping[str, Any]


@dataclass(frozen=True)
class Key:
    """An Ed25519 key, with `private_key` in PEM and `public_key` in hex.

    A credential is bound to it by giving `id` as its `wba_jkt`.
    """

    private_key: str = field(repr=False)
    public_key: str
    id: str

    @classmethod
    def generate(cls) -> Self:
        return cls(**json.loads(_native.trail_key(None)))

    @classmethod
    def load(cls, contents: str | bytes) -> Self:
        """The key in the contents of a private key's file."""
        # Given None, the native function would make a new one.
        return cls(**json.loads(_native.trail_key(contents or b"")))


def _secret(key: Key | str | bytes) -> str | bytes:
    return key.private_key if isinstance(key, Key) else key


def _index(start: int) -> int:
    if type(start) is not int or not 0 <= start < 2**32:
        raise PinproofError("INVALID_ARGUMENT", "an end takes the index that its start returned")
    return start


def _chunk(chunk: _Chunk) -> dict[str, Any]:
    members = dict(chunk) if isinstance(chunk, Mapping) else {"pin": chunk}
    pin, id = members.get("pin"), members.get("id")
    if isinstance(pin, vectorpin.Pin):
        members["pin"] = pin.to_json()
    elif isinstance(pin, Mapping):
        members["pin"] = dump_exact(pin, "a pin")
    if id is not None and not isinstance(id, str):
        members["id"] = _columns.id_to_str(id)
    return members


class Recorder:
    """Appends signed records to the file `path`. A trail that is there is verified and resumed.

    Threads can share it, and a forked process cannot use it. Each method returns the record's index
    once it is stored, and otherwise raises and leaves the trail as it was.

    `intent` has a `goal`, and any of `allowed_tools`, `allowed_paths`, `allowed_network`,
    `allowed_entities` and `secret_access`. `credential` is a token for `AUDIENCE` that is bound to
    the key. The file `checkpoint` is checked on opening, and kept up to date on opening, closing
    and request. Of the fields in `withhold`, such as `"prompt"`, only a salted hash is kept, and
    the content goes to the file `openings`. Without `sync`, a power cut can lose the last records.

    Leaving a `with` block closes the run. An exception leaves it unclosed, as a crash would.
    """

    def __init__(
        self,
        path: Path,
        key: Key | str | bytes,
        *,
        intent: Mapping[str, Any] | None = None,
        credential: str | None = None,
        checkpoint: Path | None = None,
        withhold: Sequence[str] = (),
        openings: Path | None = None,
        sync: bool = True,
    ) -> None:
        options = {
            "intent": intent,
            "credential": credential,
            "checkpoint": path_to_str(checkpoint),
            "withhold": withhold,
            "openings": path_to_str(openings),
            "sync": sync,
        }
        self._native = _native.Recorder(
            os.fspath(path), _secret(key), dump_exact(options, "an option")
        )
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None and not self._is_closed:
                self.close()
        finally:
            self._native.abandon()

    def llm_start(self, prompt: str) -> int:
        return self.record("llm_start", {"prompt": prompt})

    def llm_end(self, start: int, response: str) -> int:
        return self.record("llm_end", {"response": response}, answers=_index(start))

    def tool_start(self, tool: str, arguments: Mapping[str, Any]) -> int:
        """Make the call only once this has returned."""
        return self.record("tool_start", {"tool_name": tool, "tool_args": arguments})

    def tool_end(self, start: int, output: str) -> int:
        return self.record("tool_end", {"tool_output": output}, answers=_index(start))

    def blocked(self, tool: str, arguments: Mapping[str, Any], reason: str) -> int:
        """A call that was refused and never ran. It is reported, and breaks no rule."""
        call = {"tool_name": tool, "tool_args": arguments}
        return self.record("tool_start", call | {"blocked": True, "blocked_reason": reason})

    def record(self, kind: str, payload: Mapping[str, Any], *, answers: int | None = None) -> int:
        """Any kind of record. `answers` is the index of the start that an end belongs to."""
        start = None if answers is None else _index(answers)
        return self._native.record(kind, dump_exact(payload, "the payload"), start)

    def retrieved(self, chunks: Iterable[_Chunk]) -> int:
        """What a retriever returned: each a pin, or a mapping with its `pin` and its `id`."""
        return self._native.retrieved(dump_exact([_chunk(chunk) for chunk in chunks], "a chunk"))

    def rotate(self, key: Key | str | bytes) -> int:
        """Hands the trail over to `key`. Verifiers go on trusting the first one."""
        return self._native.rotate(_secret(key))

    def checkpoint(self) -> str:
        """The trail's length and tree head, signed. Keep it where the agent cannot write."""
        return self._native.checkpoint()

    def close(self, final_output: str | None = None) -> str:
        """Ends the run, lets go of the file, and returns the last checkpoint."""
        try:
            checkpoint = self._native.close(final_output)
        except (TypeError, UnicodeError):
            raise PinproofError("INVALID_ARGUMENT", "the final output is not text") from None
        self._is_closed = True
        return checkpoint


@dataclass(frozen=True)
class Violation:
    """One rule, broken at one step. `causal_path` has the steps from a secret to the network."""

    check_id: str
    title: str
    severity: Literal["critical", "high"]
    step_index: int
    step_id: str
    evidence: str
    expected: str
    actual: str
    causal_path: list[int]


@dataclass(frozen=True)
class Report:
    """It is true only if the trail is verified.

    `doubts` are what makes a trail inconclusive, and `warnings` what the verdict does not cover.
    `agent` is the URN in a credential that was verified.
    """

    verdict: Literal["verified", "failed", "inconclusive"]
    intent: str
    intent_source: Literal["declaration", "extracted", "none"]
    violations: list[Violation]
    checked_steps: int
    total_steps: int
    summary: str
    agent: str | None
    doubts: list[str]
    warnings: list[str]

    def __bool__(self) -> bool:
        return self.verdict == "verified"


def verify_intent(
    path: Path,
    *,
    public_key: str | None = None,
    trust_first_key: bool = False,
    allow_gaps: bool = False,
    strict: bool = False,
    checkpoints: Sequence[str] = (),
    openings: Path | None = None,
    require_delegation: Literal["auto", "always", "never"] = "auto",
    pins: vectorpin.Verifier | None = None,
    agents: agentpin.Verifier | None = None,
    agent: str | None = None,
    at: datetime | None = None,
) -> Report:
    """Verifies the chain at `path`, and holds it to its intent. It raises if it cannot read it.

    A trail is at best inconclusive without `public_key` (its first key, in hex or PEM), `agents` or
    `trust_first_key`. `agents` checks its credential as of `at`, by default now, and `agent` is the
    URN that it must name. `pins` checks the retrieved chunks. The trail must have only grown since
    each text in `checkpoints`. `allow_gaps` accepts a trail that cannot show that it is whole:
    a chain that `airsdk` wrote, or one that was resumed after a crash. `strict` overrides it.
    """
    options = {
        "public_key": public_key,
        "trust_first_key": trust_first_key,
        "allow_gaps": allow_gaps,
        "strict": strict,
        "checkpoints": checkpoints,
        "openings": path_to_str(openings),
        "require_delegation": require_delegation,
        "agent": agent,
        "at": _columns.seconds(at),
    }
    result = _native.verify_trail(
        os.fspath(path),
        None if pins is None else pins._native,
        None if agents is None else agents._native,
        dump_exact(options, "an option"),
    )
    found = json.loads(result)
    return Report(
        **found | {"violations": [Violation(**violation) for violation in found["violations"]]}
    )
