"""AgentPin: short-lived credentials that a domain signs for its agents."""

import asyncio
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from pinproof import _columns, _native
from pinproof._errors import PinproofError

__all__ = ["Agent", "Issuer", "Verifier"]


class Issuer:
    """One of a domain's keys. `private_key` is PEM, and `key_id` its id in the discovery document.

    The reference SDKs read only the tokens of `compat="sdk-0.3"` or `"sdk-0.4"`.
    """

    def __init__(
        self,
        domain: str,
        key_id: str,
        private_key: str | bytes,
        *,
        compat: Literal["standard", "sdk-0.4", "sdk-0.3"] = "standard",
    ) -> None:
        self._native = _native.AgentIssuer(domain, key_id, private_key, compat)

    def issue(
        self,
        agent: str,
        capabilities: Sequence[str],
        *,
        audience: str | None = None,
        ttl: int = 3600,
        constraints: Mapping[str, Any] | None = None,
        delegation_chain: Sequence[Mapping[str, Any]] | None = None,
        nonce: str | None = None,
        wba_jkt: str | None = None,
        now: datetime | None = None,
    ) -> str:
        """A token for the agent of this name or URN, which lasts `ttl` seconds.

        `wba_jkt` binds it to the key of that id, which `agentpin wba keygen` prints.
        """
        claims = {
            "agent": agent,
            "capabilities": capabilities,
            "audience": audience,
            "ttl": ttl,
            "constraints": constraints,
            "delegation_chain": delegation_chain or None,
            "nonce": nonce,
            "wba_jkt": wba_jkt,
            "now": _columns.seconds(now),
        }
        return self._native.issue(json.dumps(claims))


@dataclass(frozen=True)
class Agent:
    """The subject of a credential that passed every step.

    `trusted` says whether the verifier's `issuers` list the issuer. Under `issuers="any"` it is
    false: anybody with a domain can make a valid credential, with any capabilities.

    The middleware applies the rate, addresses and hours of `constraints`; the rest are up to you.
    """

    agent_id: str
    issuer: str
    trusted: bool
    credential_id: str
    key_id: str
    expires: datetime
    capabilities: list[str]
    constraints: dict[str, Any]
    delegation_chain: list[dict[str, Any]]
    pin_status: Literal["first_use", "pinned", "rotated"]
    warnings: list[str]

    def may(self, capability: str) -> bool:
        return _native.may(self.capabilities, capability)


def _agent(found: Any) -> Agent:
    return Agent(**found | {"expires": datetime.fromtimestamp(found["expires"], UTC)})


class Verifier:
    """Verifies credentials. Keep one and share it, since it holds the pins and the cache.

    `issuers` are the domains to accept, or `"any"`. `audience` is this service's name. With
    `None`, a token that names an audience is refused, unless `allow_any_audience` is true.

    Documents come from `bundle` (the contents of its file), then `directory`, and over HTTPS if
    there is neither or `online` is true. Keys are pinned in the file `pin_store`, or else only in
    memory. `wba_directories` has the contents of the key directories at these URLs, for use
    offline. The rest are as the flags of `agentpin verify`.
    """

    def __init__(
        self,
        *,
        issuers: Sequence[str] | Literal["any"],
        audience: str | None,
        bundle: str | bytes | None = None,
        bundle_key: str | None = None,
        directory: str | os.PathLike[str] | None = None,
        wba_directories: Mapping[str, str] = {},
        online: bool | None = None,
        pin_store: str | os.PathLike[str] | None = None,
        require_maker: Sequence[str] = (),
        require_signed_revocations: bool = False,
        max_revocation_age: int | None = None,
        allow_any_audience: bool = False,
        allow_missing_audience: bool = False,
        allow_missing_revocations: bool = False,
        allow_listed_rotation: bool = False,
        allow_legacy_links: bool = False,
        refuse_legacy_links: bool = False,
        require_possession: bool = False,
        ca_certificates: str | None = None,
        connect_to: Sequence[str] = (),
        allow_private_addresses: bool = False,
        timeout: float = 10,
    ) -> None:
        if issuers is None:
            raise PinproofError("INVALID_ARGUMENT", 'issuers is a list of domains, or "any"')
        options = {
            "issuers": None if issuers == "any" else issuers,
            "audience": audience,
            "bundle_key": bundle_key,
            "directory": directory and os.fspath(directory),
            "wba_directories": dict(wba_directories),
            "online": online,
            "pin_store": pin_store and os.fspath(pin_store),
            "require_maker": require_maker,
            "require_signed_revocations": require_signed_revocations,
            "max_revocation_age": max_revocation_age,
            "allow_any_audience": allow_any_audience,
            "allow_missing_audience": allow_missing_audience,
            "allow_missing_revocations": allow_missing_revocations,
            "allow_listed_rotation": allow_listed_rotation,
            "allow_legacy_links": allow_legacy_links,
            "refuse_legacy_links": refuse_legacy_links,
            "require_possession": require_possession,
            "ca_certificates": ca_certificates,
            "connect_to": connect_to,
            "allow_private_addresses": allow_private_addresses,
            "timeout": timeout,
        }
        self._native = _native.AgentVerifier(bundle, json.dumps(options))

    def verify(self, token: str | bytes, *, now: datetime | None = None) -> Agent:
        """The agent, or `PinproofError`. The GIL is released while documents are fetched."""
        return _agent(json.loads(self._native.verify(token, _columns.seconds(now))))

    async def verify_async(self, token: str | bytes, *, now: datetime | None = None) -> Agent:
        """As `verify`, on a thread of the event loop's executor."""
        return await asyncio.to_thread(self.verify, token, now=now)
