"""Gets a workload's credentials from a token service, in exchange for its own OIDC token."""

import http.client
import ipaddress
import json
import os
import ssl
import threading
import time
import urllib.request
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from pinproof import PinproofError

__all__ = ["TokenError", "TokenSource"]

_MAX_BYTES = 256 << 10
_RETRY_SECONDS = 5
# How long a renewal may hold up a caller who has a valid credential.
_PATIENCE_SECONDS = 2


class TokenError(PinproofError):
    """No credential was issued. `code` is one of OAuth's, such as `invalid_scope`."""


class TokenSource:
    """The credentials that the token service at `url` issues to this workload.

    The workload's own token is read from `token_file`, or got from `token`, for each exchange.
    `capabilities` asks for fewer than the service would give. `ssl_context` takes the place of the
    system's trusted certificates, and `allow_clear` permits plain HTTP beyond loopback.

    While the service is unavailable, the last credential is used until it expires. Threads can
    share one source, and `pinproof.httpx.AgentAuth` and `pinproof.gate.Gate` take it as their
    `credential`.
    """

    def __init__(
        self,
        url: str,
        *,
        token_file: str | os.PathLike[str] | None = None,
        token: Callable[[], str] | None = None,
        audience: str | None = None,
        capabilities: Iterable[str] | None = None,
        ssl_context: ssl.SSLContext | None = None,
        allow_clear: bool = False,
        timeout: float = 15,
    ) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise _invalid("url is not an HTTP URL")
        if parts.scheme == "http" and not (allow_clear or _is_loopback(parts.hostname)):
            raise _invalid("the workload's token would cross the network in the clear; use https")
        if token_file is not None and token is None:
            path = Path(token_file).absolute()
            self._own_token: Callable[[], str] = lambda: path.read_text("utf-8-sig")
        elif token_file is None and callable(token):
            self._own_token = token
        else:
            raise _invalid("give either token_file, or a function as token")
        self._form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        }
        if audience is not None:
            self._form["audience"] = audience
        if capabilities is not None:
            self._form["scope"] = " ".join(capabilities)
        # The service would take an empty value for none, and give all that the workload may have.
        if isinstance(capabilities, str) or not all(self._form.values()):
            raise _invalid("capabilities is a list, and neither it nor audience can be empty")
        # With only these handlers, no redirect is followed and no proxy sees a token in the clear.
        self._opener = urllib.request.OpenerDirector()
        if parts.scheme == "https":
            self._opener.add_handler(urllib.request.ProxyHandler())
            self._opener.add_handler(urllib.request.HTTPSHandler(context=ssl_context))
        else:
            self._opener.add_handler(urllib.request.HTTPHandler())
        self._url, self._timeout, self._lock = url, timeout, threading.Lock()
        self._credential = ""
        self._renew_at = self._retry_at = self._expires = 0.0

    def credential(self) -> str:
        """The current credential. It is renewed once half of its life has passed."""
        with self._lock:
            return self._credential if time.time() < self._renew_at else self._renew()

    def __call__(self) -> str:
        """A new credential, for a caller that keeps it and knows when it needs another."""
        with self._lock:
            return self._renew()

    def _renew(self) -> str:
        started = time.time()
        if started < min(self._retry_at, self._expires):
            return self._credential
        has_time = started + self._timeout < self._expires
        timeout = min(self._timeout, _PATIENCE_SECONDS) if has_time else self._timeout
        try:
            self._credential, lifetime = self._exchange(timeout)
        except TokenError as error:
            if error.unavailable and time.time() < self._expires:
                self._retry_at = time.time() + _RETRY_SECONDS
                return self._credential
            self._renew_at = self._expires = 0.0
            raise
        self._renew_at, self._expires = started + lifetime / 2, started + lifetime
        return self._credential

    def _exchange(self, timeout: float) -> tuple[str, int]:
        try:
            form = urlencode(self._form | {"subject_token": self._own_token().strip()})
        except Exception as error:
            raise _unavailable(f"cannot read the workload's token: {error}") from error
        try:
            with self._opener.open(self._url, form.encode(), timeout) as response:
                status, body = response.status, response.read(_MAX_BYTES)
        except (OSError, http.client.HTTPException) as error:
            raise _unavailable(f"cannot reach the token service: {error}") from error
        try:
            answer = json.loads(body)
        except ValueError:
            answer = None
        match status, answer:
            case 200, {"access_token": str(credential), "expires_in": int(lifetime)}:
                return credential, lifetime
            case 400, {"error": str(code)}:
                raise TokenError(code, str(answer.get("error_description", "refused")))
        raise _unavailable(f"the token service gave no credential, with the status {status}")


def _invalid(message: str) -> PinproofError:
    return PinproofError("INVALID_ARGUMENT", message)


def _unavailable(message: str) -> TokenError:
    return TokenError("temporarily_unavailable", message, unavailable=True)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
