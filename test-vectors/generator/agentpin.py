"""Makes credentials, documents and the vectors that hold them."""

import base64
import json
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .common import (
    DAY,
    HOUR,
    NOW,
    Json,
    base64url,
    canonical,
    changed,
    common_members,
    decode_base64url,
    derive,
    frame,
    rfc3339,
)
from .es256 import Key, Signature

SKEW = 60
AUDIENCE = "port.example"
CAPABILITIES = ["write:report", "read:database"]  # Unsorted, since a link hashes them sorted.
JTI = str(uuid.UUID(bytes=derive("jti")[:16], version=4))
LIST_CONTEXT = "agentpin-revocation-v1"
BUNDLE_CONTEXT = "agentpin-bundle-v1"


@dataclass(frozen=True)
class Party:
    """A domain with one key and one agent."""

    domain: str
    agent_name: str

    @property
    def key(self) -> Key:
        return Key(f"{self.domain}-2026-01")

    @property
    def agent_id(self) -> str:
        return f"urn:agentpin:{self.domain}:{self.agent_name}"

    def agent(self, **changes: object) -> Json:
        agent = {
            "agent_id": self.agent_id,
            "name": self.agent_name,
            "capabilities": CAPABILITIES,
            "status": "active",
            "credential_ttl_max": HOUR,
        }
        return changed(agent, **changes)

    def discovery(self, **changes: object) -> Json:
        document = {
            "agentpin_version": "0.1",
            "entity": self.domain,
            "entity_type": "both",
            "public_keys": [self.key.jwk()],
            "agents": [self.agent()],
            "max_delegation_depth": 2,
            "updated_at": rfc3339(NOW - DAY),
        }
        return changed(document, **changes)

    def declaring(self, **changes: object) -> Json:
        """The discovery document, with changes to its agent."""
        return self.discovery(agents=[self.agent(**changes)])

    def revocations(self, **changes: object) -> Json:
        document = {
            "agentpin_version": "0.1",
            "entity": self.domain,
            "updated_at": rfc3339(NOW - HOUR),
            "revoked_credentials": [],
            "revoked_agents": [],
            "revoked_keys": [],
        }
        return changed(document, **changes)


ISSUER = Party("harbour.example", "pilot")
STRANGER = Party("stranger.example", "drifter")


def revoked(
    member: str, value: str, reason: str = "superseded", at: int = NOW - HOUR
) -> list[Json]:
    return [{member: value, "revoked_at": rfc3339(at), "reason": reason}]


def bundle_of(
    documents: Sequence[Json] = (ISSUER.discovery(),),
    lists: Sequence[Json] = (ISSUER.revocations(),),
    **changes: object,
) -> Json:
    bundle = {
        "agentpin_bundle_version": "0.1",
        "created_at": rfc3339(NOW - HOUR),
        "documents": list(documents),
        "revocations": list(lists),
    }
    return changed(bundle, **changes)


def detached(key: Key, message: bytes) -> str:
    """A signature as it travels outside a JWT."""
    return base64.b64encode(key.sign(message).der()).decode()


def without_null_members(value: object) -> object:
    if isinstance(value, dict):
        return {name: without_null_members(item) for name, item in changed(value).items()}
    return [without_null_members(item) for item in value] if isinstance(value, list) else value


def document_bytes(context: str, document: Json) -> bytes:
    return frame(context, canonical(without_null_members(changed(document, signature=None))))


def sign_document(context: str, document: Json, key: Key) -> Json:
    """Names `key` as the signer, unless the document names one already."""
    named = {"kid": key.kid, **document}
    return {**named, "signature": detached(key, document_bytes(context, named))}


def claims(party: Party = ISSUER, **changes: object) -> Json:
    honest = {
        "iss": party.domain,
        "sub": party.agent_id,
        "aud": AUDIENCE,
        "iat": NOW - 300,
        "exp": NOW + 300,
        "jti": JTI,
        "agentpin_version": "0.1",
        "capabilities": CAPABILITIES,
    }
    return changed(honest, **changes)


def sign_token(
    payload: Json | str,
    key: Key = ISSUER.key,
    encode: Callable[[Signature], bytes] = Signature.raw,
    **header_changes: object,
) -> str:
    header = {"alg": "ES256", "typ": "agentpin-credential+jwt", "kid": key.kid}
    parts = (
        canonical(changed(header, **header_changes)),
        payload if isinstance(payload, str) else canonical(payload),
    )
    signed = ".".join(base64url(part.encode()) for part in parts)
    return f"{signed}.{base64url(encode(key.sign(signed.encode())))}"


def token(**changes: object) -> str:
    return sign_token(claims(ISSUER, **changes))


def token_bytes(credential: str) -> bytes | None:
    parts = credential.split(".")
    if len(parts) != 3 or any(decode_base64url(part) is None for part in parts[:2]):
        return None
    return ".".join(parts[:2]).encode()


TOKEN = token()
BUNDLE = bundle_of()


def case(
    name: str,
    expect: str,
    why: str,
    credential: str = TOKEN,
    bundle: Json | str = BUNDLE,
    *,
    bundle_key: Key | None = None,
    also_signed: dict[str, bytes] | None = None,
    **policy: object,
) -> Json:
    signed = dict(also_signed or {})
    if not isinstance(bundle, str):
        for listed in bundle["revocations"]:
            if "signature" in listed:
                signed["revocations"] = document_bytes(LIST_CONTEXT, listed)
        if bundle_key and "signature" in bundle:
            signed["bundle"] = document_bytes(BUNDLE_CONTEXT, bundle)
    return {
        **common_members(name, expect, why, token_bytes(credential)),
        "credential": credential,
        "bundle": bundle if isinstance(bundle, str) else json.dumps(bundle),
        "bundle_key": bundle_key and bundle_key.pem(),
        "policy": changed({"audience": AUDIENCE}, **policy),
        "also_signed_hex": {label: data.hex() for label, data in signed.items()},
    }
