"""An agent's credential on the requests of an `httpx` client, sync or async."""

from collections.abc import Callable, Generator

import httpx

from pinproof._presenter import presenter

__all__ = ["AgentAuth"]


class AgentAuth(httpx.Auth):  # type: ignore[misc, unused-ignore]
    """Presents a credential to the service at `origin`, and refuses to send it to any other.

    `credential` is called for a token at first, when four fifths of the last one's life have
    passed, and after a 401; with `single_use`, for each request. It runs on the caller's thread.
    A bound token needs `wba_key`, the PEM of its Ed25519 key, and `signature_agent`, the origin or
    the URL of the directory that lists it. Each body is then read whole, to be signed.
    `allow_clear` permits plain HTTP beyond loopback.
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
    ) -> None:
        self.requires_request_body = wba_key is not None
        self._native = presenter(
            origin,
            credential,
            wba_key,
            signature_agent,
            single_use=single_use,
            allow_clear=allow_clear,
        )

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        url = request.url
        sent = f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}"
        body = request.content if self.requires_request_body else b""
        request.headers.update(self._native.headers(request.method, sent, body))
        response = yield request
        if response.status_code == httpx.codes.UNAUTHORIZED:
            self._native.forget()
