"""AgentPin middleware for FastAPI, Starlette and other ASGI applications on asyncio."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping, MutableMapping, Sequence
from concurrent.futures import Future
from typing import Any, Literal
from urllib.parse import quote

from pinproof import _native
from pinproof._errors import PinproofError
from pinproof.agentpin import Verifier, _agent

__all__ = ["AgentGuard"]

_Message = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[_Message]]
_Send = Callable[[_Message], Awaitable[None]]

_POLICY_VIOLATION = 1008
_log = logging.getLogger("pinproof")


class AgentGuard:
    """Lets only verified agents through, and puts each in `request.state.agent`.

    Give `issuers` and `audience`, or a `verifier` of your own. `routes` maps patterns, such as
    `"GET /reports/*"`, to the capabilities that they need; once there is one, no other is open.
    `public` routes need no credential, and their agent is `None`. `grants` maps an issuer, or `"*"`
    for every other, to all that its agents may do here. `X-Forwarded-For` is believed only from
    `trusted_proxies`, and a signed request must be for one of `hosts`, if there are any. It passes
    once, and only with the body that was signed, of at most `max_body_bytes` (16 MiB by default).
    `allow_preflight` lets CORS preflights through as if they were public.
    """

    def __init__(
        self,
        app: Callable[[_Message, _Receive, _Send], Awaitable[None]],
        *,
        issuers: Sequence[str] | Literal["any"] | None = None,
        audience: str | None = None,
        verifier: Verifier | None = None,
        routes: Mapping[str, Sequence[str]] = {},
        public: Sequence[str] = (),
        grants: Mapping[str, Sequence[str]] = {},
        trusted_proxies: Sequence[str] = (),
        hosts: Sequence[str] = (),
        refuse_replays: bool = False,
        allow_preflight: bool = False,
        allow_unsigned_body: bool = False,
        max_body_bytes: int | None = None,
    ) -> None:
        if verifier is None and issuers is not None and audience:
            verifier = Verifier(issuers=issuers, audience=audience)
        elif verifier is None or issuers is not None or audience is not None:
            raise PinproofError(
                "INVALID_ARGUMENT", "give issuers and an audience, or else a verifier"
            )
        rules = {
            "routes": dict(routes),
            "public": public,
            "grants": {"*": [], **grants} if issuers == "any" else dict(grants),
            "trusted_proxies": trusted_proxies,
            "hosts": hosts,
            "refuse_replays": refuse_replays,
            "allow_preflight": allow_preflight,
            "allow_unsigned_body": allow_unsigned_body,
            "max_body_bytes": max_body_bytes,
        }
        self._app, self._native = app, _native.Guard(verifier._native, json.dumps(rules))

    async def __call__(self, scope: _Message, receive: _Receive, send: _Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        verdict = await self._admit(scope, None if scope["type"] == "http" else b"")
        limit = verdict.get("refusal", {}).get("body_limit")
        if limit is not None and (body := await _read(receive, limit)) is not None:
            verdict, receive = await self._admit(scope, body), _replaying(body, receive)
        if "refusal" in verdict:
            return await _refuse(scope, send, verdict["refusal"])
        state = {**scope.get("state", {}), "agent": verdict["agent"] and _agent(verdict["agent"])}
        await self._app({**scope, "state": state}, receive, send)

    async def _admit(self, scope: _Message, body: bytes | None) -> Any:
        target = scope.get("raw_path") or quote(scope["path"]).encode()
        if query := scope.get("query_string"):
            target += b"?" + query
        headers = [(name, value) for name, value in scope["headers"]]
        peer, _ = scope.get("client") or (None, None)
        method, root = scope.get("method", "GET"), quote(scope.get("root_path", ""))
        future: Future[str] = Future()
        self._native.admit(method, target, root, headers, peer, body, future)
        return json.loads(await asyncio.wrap_future(future))


async def _read(receive: _Receive, limit: int) -> bytes | None:
    """The whole body, unless it is over `limit` bytes or the client has gone."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > limit:
            break
        if not message.get("more_body"):
            return bytes(body)
    return None


def _replaying(body: bytes, receive: _Receive) -> _Receive:
    """Gives the application the body that was checked."""
    unread = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> _Message:
        return unread.pop() if unread else await receive()

    return replay


async def _refuse(scope: _Message, send: _Send, refusal: dict[str, Any]) -> None:
    level = logging.WARNING if refusal["status"] == 503 else logging.INFO
    _log.log(level, "refused an agent: [%s] %s", refusal["code"], refusal["cause"])
    kind = "http.response" if scope["type"] == "http" else "websocket.http.response"
    if scope["type"] != "http" and kind not in (scope.get("extensions") or {}):
        return await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
    headers = [(name.encode(), value.encode()) for name, value in refusal["headers"]]
    await send({"type": f"{kind}.start", "status": refusal["status"], "headers": headers})
    await send({"type": f"{kind}.body", "body": refusal["body"].encode()})
