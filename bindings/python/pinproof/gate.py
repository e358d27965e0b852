"""Puts a tool function, and a model's input, through the checkpoints of `agentgate serve`."""

import asyncio
import functools
import http.client
import inspect
import json
import ssl
from collections.abc import Callable
from contextlib import closing
from typing import Any, NoReturn, TypeVar, cast
from urllib.parse import urlsplit

from pinproof import PinproofError
from pinproof._presenter import presenter

__all__ = ["Gate"]

F = TypeVar("F", bound=Callable[..., Any])
# A longer wait for a person is made of several requests, so that no proxy ends it.
_WAIT_SECONDS = 50
_MAX_BYTES = 16 << 20


class Gate:
    """A client of the gate at `origin`. Whatever it refuses, or cannot be asked, is a
    `PinproofError`.

    `credential`, `wba_key`, `signature_agent`, `single_use` and `allow_clear` are as for
    `pinproof.httpx.AgentAuth`. `tls` takes the place of the system's trusted certificates.
    """

    def __init__(
        self,
        origin: str,
        credential: Callable[[], str],
        *,
        wba_key: str | bytes | None = None,
        signature_agent: str | None = None,
        single_use: bool = False,
        allow_clear: bool = False,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._presenter = presenter(
            origin,
            credential,
            wba_key,
            signature_agent,
            single_use=single_use,
            allow_clear=allow_clear,
        )
        self._origin, self._tls = urlsplit(origin), tls

    def input(self, text: str) -> str:
        """What the model may be given in place of `text`."""
        return str(self._post("input", {"text": text})["text"])

    def tool(self, function: F, *, name: str | None = None) -> F:
        """Wraps a function, sync or async, whose arguments have names and whose values are JSON.

        It runs only if the gate allows the call, with the arguments that the gate gives back.
        What it returns, and the words of what it raises, go through the checkpoint of results.
        """
        signature, tool = inspect.signature(function), name or function.__name__
        kinds = {parameter.kind for parameter in signature.parameters.values()}
        if kinds & {inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL}:
            raise TypeError(f"the gate knows arguments by name, and {tool} has some with none")

        def ask(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
            body = {"tool": tool, "arguments": _named(signature, args, kwargs)}
            return self._post("tool-call", body | {"wait_seconds": _WAIT_SECONDS})

        @functools.wraps(function)
        def gated(*args: Any, **kwargs: Any) -> Any:
            while not (call := ask(args, kwargs)):
                pass
            try:
                result = _checked(function(**call["arguments"]))
            except Exception as error:
                self._fail(call, error)
            return self._finish(call, result)

        @functools.wraps(function)
        async def gated_async(*args: Any, **kwargs: Any) -> Any:
            while not (call := await asyncio.to_thread(ask, args, kwargs)):
                pass
            try:
                result = _checked(await function(**call["arguments"]))
            except Exception as error:
                await asyncio.to_thread(self._fail, call, error)
                raise
            return await asyncio.to_thread(self._finish, call, result)

        return cast(F, gated_async if inspect.iscoroutinefunction(function) else gated)

    def _finish(self, call: dict[str, Any], result: Any) -> Any:
        return self._post("tool-result", {"call_id": call["call_id"], "result": result})["result"]

    def _fail(self, call: dict[str, Any], error: Exception) -> NoReturn:
        """Frameworks show an exception to the model, so one that the gate changes is replaced."""
        words = f"{type(error).__name__}: {error}".encode(errors="replace").decode()
        try:
            cleaned = self._finish(call, {"error": words})["error"]
        except PinproofError as refusal:
            raise refusal from None
        if cleaned == words:
            raise error
        raise PinproofError("TOOL_FAILED", cleaned) from None

    def _post(self, checkpoint: str, body: dict[str, Any]) -> dict[str, Any]:
        """Empty while a person has yet to decide."""
        origin, path, data = self._origin, f"/v1/{checkpoint}", _encoded(body)
        url = f"{origin.scheme}://{origin.netloc}{path}"
        headers = dict(self._presenter.headers("POST", url, data))
        connect: Callable[..., http.client.HTTPConnection] = http.client.HTTPConnection
        if origin.scheme == "https":
            connect = functools.partial(http.client.HTTPSConnection, context=self._tls)
        try:
            with closing(connect(origin.netloc, timeout=_WAIT_SECONDS + 30)) as connection:
                connection.request(
                    "POST", path, data, headers | {"Content-Type": "application/json"}
                )
                response = connection.getresponse()
                status, answer = response.status, dict(json.loads(response.read()))
        except (OSError, http.client.HTTPException, TypeError, ValueError) as error:
            raise PinproofError(
                "GATE_UNAVAILABLE", f"no answer from the gate: {error}", True
            ) from None
        if (status, answer.get("decision")) in [(200, "allow"), (409, "flag")]:
            return answer if status == 200 else {}
        if status == 401:
            self._presenter.forget()
        code = answer.get("error_code", "GATE_UNAVAILABLE")
        raise PinproofError(code, answer.get("error_message", f"status {status}"), status >= 500)


def _named(signature: inspect.Signature, args: tuple[Any, ...], kwargs: Any) -> dict[str, Any]:
    """With the defaults, so that the gate sees all that the function will."""
    bound = signature.bind(*args, **kwargs)
    given = set(bound.arguments)
    bound.apply_defaults()
    named: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        is_rest = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        # To a schema, null is a value of the wrong type.
        if value is not None or name in given:
            named |= value if is_rest else {name: value}
    return named


def _encoded(value: Any) -> bytes:
    try:
        data = json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        json.loads(data, parse_int=_check_integer)
    except (TypeError, ValueError) as error:
        raise PinproofError("INVALID_ARGUMENT", f"the gate takes only JSON: {error}") from None
    if len(data) > _MAX_BYTES:
        raise PinproofError("TOO_LARGE", f"the gate takes at most {_MAX_BYTES} bytes")
    return data


def _check_integer(digits: str) -> None:
    if not -(2**63) <= int(digits) < 2**64:
        raise ValueError("an integer of over 64 bits would be rounded")


def _checked(result: Any) -> Any:
    _encoded(result)
    return result
