"""Records a LangChain run in a trail."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence, Set
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from pydantic import BaseModel

from pinproof.stores._backends import VERIFIED_PIN
from pinproof.stores._wrapping import PIN
from pinproof.trail import Recorder

__all__ = ["TrailCallback"]

_MESSAGE_FIELDS = "role name tool_call_id tool_calls invalid_tool_calls additional_kwargs"
# Well within what a record may nest.
_DEPTH = 32


def _to_jsonable(value: Any, within: tuple[int, ...] = ()) -> Any:
    """JSON with the same structure, since the rules read an argument by its name. Else text."""
    if value is None or isinstance(value, int) or isinstance(value, float) and math.isfinite(value):
        return value
    if id(value) not in within and len(within) < _DEPTH:
        within = (*within, id(value))
        if isinstance(value, list | tuple | Set):
            return [_to_jsonable(item, within) for item in value]
        if isinstance(value, BaseModel):
            value = dict(value)
        elif dataclasses.is_dataclass(type(value)):
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, Mapping):
            members = {
                _to_str(name): _to_jsonable(member, within) for name, member in value.items()
            }
            # Two names that are spelled alike would hide a value.
            if len(members) == len(value):
                return members
    return _to_str(value)


def _to_str(value: object) -> str:
    if not isinstance(value, bytes | bytearray):
        value = (value if isinstance(value, str) else str(value)).encode(errors="backslashreplace")
    return value.decode(errors="backslashreplace")


def _text(value: object) -> str:
    jsonable = _to_jsonable(value)
    return jsonable if isinstance(jsonable, str) else json.dumps(jsonable, ensure_ascii=False)


def _message(message: BaseMessage) -> str:
    """The content is not escaped, so that a tool's output is found again in the next prompt."""
    others = {
        name: value for name in _MESSAGE_FIELDS.split() if (value := getattr(message, name, None))
    }
    return f"{message.type}: {_text(message.content)}" + (f"\n{_text(others)}" if others else "")


def _failure(error: BaseException) -> str:
    return _to_str(f"{type(error).__name__}: {error}")


class TrailCallback(BaseCallbackHandler):  # type: ignore[misc]
    """Records each call of a model or a tool, and the pins of the documents that are retrieved.

    Pass it in a run's `config={"callbacks": [...]}`. It fails closed: a call whose start cannot be
    recorded is not made. A document's pin is the one that `PinnedVectorStore` verified, or else its
    metadata's `pin_key`. A document with neither is left out. Closing `recorder` is up to you.
    """

    raise_error = True
    run_inline = True

    def __init__(self, recorder: Recorder, *, pin_key: str = PIN) -> None:
        self._recorder, self._pin_key = recorder, pin_key
        self._prompts: dict[UUID, int] = {}
        self._calls: dict[UUID, int] = {}

    def on_llm_start(self, serialized: Any, prompts: list[str], *, run_id: UUID, **_: Any) -> None:
        self._prompts[run_id] = self._recorder.llm_start("\n".join(map(_text, prompts)))

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **_: Any
    ) -> None:
        prompts = [_message(message) for conversation in messages for message in conversation]
        self.on_llm_start(serialized, prompts, run_id=run_id)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        texts = (
            _message(choice.message) if hasattr(choice, "message") else _text(choice.text)
            for choices in response.generations
            for choice in choices
        )
        self._end_prompt(run_id, "\n".join(texts))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._end_prompt(run_id, _failure(error))

    def on_tool_start(
        self,
        serialized: Mapping[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        inputs: Mapping[str, Any] | None = None,
        **_: Any,
    ) -> None:
        given = _to_jsonable(input_str if inputs is None else inputs)
        arguments = given if isinstance(given, dict) else {"input": given}
        self._calls[run_id] = self._recorder.tool_start(_text(serialized["name"]), arguments)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self._end_call(run_id, _text(output.content if isinstance(output, ToolMessage) else output))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._end_call(run_id, _failure(error))

    def on_retriever_end(self, documents: Sequence[Document], **_: Any) -> None:
        chunks = [
            {"id": document.id, "pin": pin}
            for document in documents
            if (pin := vars(document).get(VERIFIED_PIN) or document.metadata.get(self._pin_key))
        ]
        if chunks:
            self._recorder.retrieved(chunks)

    def _end_prompt(self, run_id: UUID, response: str) -> None:
        start = self._prompts.pop(run_id, None)
        self._recorder.record("llm_end", {"response": response}, answers=start)

    def _end_call(self, run_id: UUID, output: str) -> None:
        start = self._calls.pop(run_id, None)
        self._recorder.record("tool_end", {"tool_output": output}, answers=start)
