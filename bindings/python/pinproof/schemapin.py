"""SchemaPin: tool schemas and skill folders that their developer signs."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pinproof import _native
from pinproof._json import dump_exact
from pinproof._seal import Path, path_to_str

__all__ = ["Key", "Verified", "Verifier", "sign_schema", "sign_skill"]

_Document = Mapping[str, Any] | str | bytes


@dataclass(frozen=True)
class Key:
    """A P-256 key, with both halves in PEM."""

    private_key: str = field(repr=False)
    public_key: str
    fingerprint: str

    @classmethod
    def generate(cls) -> Self:
        return cls(**json.loads(_native.schema_key(None)))

    @classmethod
    def load(cls, contents: str | bytes) -> Self:
        """The key in the contents of a private key's file."""
        # Given None, the native function would make a new one.
        return cls(**json.loads(_native.schema_key(contents or b"")))


def _secret(key: Key | str | bytes) -> str | bytes:
    return key.private_key if isinstance(key, Key) else key


def _text(document: _Document, what: str) -> str | bytes:
    return document if isinstance(document, str | bytes) else dump_exact(document, what)


def _options(**given: object) -> str:
    return dump_exact(given, "an option")


def sign_schema(
    schema: _Document,
    key: Key | str | bytes,
    *,
    metadata: Mapping[str, Any] | None = None,
    compat: Literal["1.3", "1.4"] = "1.4",
) -> str:
    """The text of the signed file. `metadata` goes beside the schema, and is not signed.

    `compat` is the version of SchemaPin whose spelling of numbers is signed.
    """
    metadata_json = None if metadata is None else dump_exact(metadata, "the metadata")
    options = _options(metadata=metadata_json, compat=compat)
    return _native.sign_schema(_text(schema, "the schema"), _secret(key), options)


def sign_skill(
    folder: Path,
    key: Key | str | bytes,
    *,
    domain: str,
    expires_in: int | None = None,
    compat: Literal["1.3", "1.4"] = "1.4",
) -> None:
    """Writes the folder's `.schemapin.sig`. A reader sees the old one or the new one, whole.

    `expires_in` is in seconds. Verifiers of SchemaPin 1.3 need `compat="1.3"`, which signs only
    the files.
    """
    options = _options(domain=domain, expires_in=expires_in, compat=compat)
    _native.sign_skill(os.fspath(folder), _secret(key), options)


@dataclass(frozen=True)
class Verified:
    """A schema or a skill whose signature holds. Use this `schema`, which is `None` for a skill.

    A pin holds only the key, so keep `signed_hash` to notice a new version.
    """

    schema: dict[str, Any] | None
    signed_hash: str
    key_fingerprint: str
    developer_name: str | None
    pin_status: Literal["first_use", "pinned"] | None
    warnings: list[str]


def _verified(result: str) -> Verified:
    found = json.loads(result)
    return Verified(**found | {"schema": found["schema"] and json.loads(found["schema"])})


class Verifier:
    """Verifies schemas and skills. Keep one and share it, since it holds the pins and the cache.

    Documents come from `bundle` (the contents of its file), then `directory`, and over HTTPS if
    there is neither or `online` is true. Keys are pinned in the file `pin_store`, or else only in
    memory. `bundle_authority` is the PEM of the key that must have signed the bundle. The rest are
    as the flags of `agentgate schema verify`.
    """

    def __init__(
        self,
        *,
        bundle: str | bytes | None = None,
        bundle_authority: str | None = None,
        directory: Path | None = None,
        online: bool | None = None,
        pin_store: Path | None = None,
        ca_certificates: str | None = None,
        connect_to: Sequence[str] = (),
        allow_private_addresses: bool = False,
        timeout: float = 10,
        allow_expired: bool = False,
        allow_other_name: bool = False,
        allow_missing_revocations: bool = False,
    ) -> None:
        options = {
            "directory": path_to_str(directory),
            "online": online,
            "pin_store": path_to_str(pin_store),
            "ca_certificates": ca_certificates,
            "connect_to": connect_to,
            "allow_private_addresses": allow_private_addresses,
            "timeout": timeout,
            "bundle_authority": bundle_authority,
            "allow_expired": allow_expired,
            "allow_other_name": allow_other_name,
            "allow_missing_revocations": allow_missing_revocations,
        }
        self._native = _native.SchemaVerifier(bundle, dump_exact(options, "an option"))

    def verify_schema(
        self,
        signed: _Document,
        *,
        public_key: str | None = None,
        domain: str | None = None,
        agent: str | None = None,
        tool_id: str | None = None,
    ) -> Verified:
        """What was signed, or `PinproofError` with SchemaPin's code, such as `signature_invalid`.

        Give one of `public_key` (PEM), the `domain` that publishes the key, and the URN of an
        `agent` whose domain names a `schemapin_endpoint`. `tool_id` is the name that it must be
        signed under. With none, one pin stands for all of the domain's tools.
        """
        asked = _options(public_key=public_key, domain=domain, agent=agent, tool_id=tool_id)
        return _verified(self._native.verify_schema(_text(signed, "the signed file"), asked))

    def verify_skill(
        self,
        folder: Path,
        *,
        public_key: str | None = None,
        domain: str | None = None,
        agent: str | None = None,
        tool_id: str | None = None,
    ) -> Verified:
        """As `verify_schema`. A link, or a file that was not signed, fails the folder."""
        asked = _options(public_key=public_key, domain=domain, agent=agent, tool_id=tool_id)
        return _verified(self._native.verify_skill(os.fspath(folder), asked))
