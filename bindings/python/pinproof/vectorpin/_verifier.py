import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pinproof import _columns, _native
from pinproof._errors import PinproofError
from pinproof._seal import Path, path_to_str
from pinproof.vectorpin._pin import Pin, dump

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


class VerifyError(Enum):
    """The codes of the specification, as the names of the members."""

    OK = "ok"
    PARSE_ERROR = "parse_error"
    UNSUPPORTED_VERSION = "unsupported_version"
    UNKNOWN_KEY = "unknown_key"
    KEY_EXPIRED = "key_expired"
    SIGNATURE_INVALID = "signature_invalid"
    SHAPE_MISMATCH = "shape_mismatch"
    VECTOR_TAMPERED = "vector_tampered"
    SOURCE_MISMATCH = "source_mismatch"
    MODEL_MISMATCH = "model_mismatch"
    RECORD_MISMATCH = "record_mismatch"
    COLLECTION_MISMATCH = "collection_mismatch"
    TENANT_MISMATCH = "tenant_mismatch"
    KEY_REVOKED = "key_revoked"
    KEY_NOT_ALLOWED = "key_not_allowed"
    # For a null where a value is to be checked.
    UNPINNED = "unpinned"
    VECTOR_MISSING = "vector_missing"
    SOURCE_MISSING = "source_missing"
    ID_MISSING = "id_missing"


@dataclass(frozen=True)
class VerificationResult:
    """It is true if the pin verified."""

    ok: bool
    error: VerifyError
    detail: str = ""

    def __bool__(self) -> bool:
        return self.ok


_OK = VerificationResult(True, VerifyError.OK)


@dataclass(frozen=True)
class KeyEntry:
    """A key, for the pins with `valid_from <= ts < valid_until`."""

    public_key: "bytes | Ed25519PublicKey"
    valid_from: datetime | None = None
    valid_until: datetime | None = None


def _pin_to_str(pin: object) -> str:
    """What is no pin at all fails as a malformed one, since a store could hold anything."""
    try:
        return pin.to_json() if hasattr(pin, "to_json") else dump(pin)  # type: ignore[arg-type]
    except (TypeError, ValueError, RecursionError):
        return "null"


class Verifier:
    """Checks pins against keys. Keep one and share it: it gets faster for busy keys."""

    def __init__(
        self,
        public_keys: "Mapping[str, bytes | Ed25519PublicKey | KeyEntry]",
        *,
        accept_v1_legacy: bool = False,
    ) -> None:
        """A key as bytes is the contents of a key file."""
        self._ring: str | bytes | None = None
        self._accepts_v1, self._is_of_domain = accept_v1_legacy, False
        self._trust({kid: _entry(key) for kid, key in public_keys.items()})

    @classmethod
    def from_jwks(cls, ring: str | bytes, *, accept_v1_legacy: bool = False) -> Self:
        """The keys of a key ring's file."""
        verifier = cls({}, accept_v1_legacy=accept_v1_legacy)
        verifier._ring = ring
        verifier._trust({})
        return verifier

    @classmethod
    def from_domain(
        cls,
        domain: str,
        *,
        pin_store: Path | None = None,
        refresh: float = 60,
        bundle: str | bytes | None = None,
        bundle_key: str | None = None,
        vector_keys: str | bytes | None = None,
        directory: Path | None = None,
        require_signed_revocations: bool = False,
        max_revocation_age: int | None = None,
        ca_certificates: str | None = None,
        connect_to: Sequence[str] = (),
        allow_private_addresses: bool = False,
        timeout: float = 10,
        accept_v1_legacy: bool = False,
        now: datetime | None = None,
    ) -> Self:
        """The keys that `domain` publishes, with their revocations.

        They are fetched now, and again when a check finds them `refresh` seconds old. If that
        fails, the check raises `PinproofError`. `vector_keys` is the contents of the key ring that
        came with `bundle`. The other options are those of `pinproof.agentpin.Verifier`.
        """
        source = {
            "pin_store": path_to_str(pin_store),
            "bundle_key": bundle_key,
            "directory": path_to_str(directory),
            "require_signed_revocations": require_signed_revocations,
            "max_revocation_age": max_revocation_age,
            "ca_certificates": ca_certificates,
            "connect_to": connect_to,
            "allow_private_addresses": allow_private_addresses,
            "timeout": timeout,
        }
        options = {"domain": domain, "accept_v1": accept_v1_legacy, "refresh": refresh}
        asked = json.dumps(source), json.dumps({**options, "now": _columns.seconds(now)})
        verifier = cls({}, accept_v1_legacy=accept_v1_legacy)
        verifier._native = _native.Verifier.of_domain(bundle, vector_keys, *asked)
        verifier._is_of_domain = True
        verifier.jwks()
        return verifier

    def jwks(self) -> str:
        """The trusted keys with their limits and revocations, as a key ring's file."""
        return self._native.jwks()

    def add_key(
        self,
        kid: str,
        key: "bytes | Ed25519PublicKey | KeyEntry",
        *,
        valid_from: datetime | None = None,
        valid_until: datetime | None = None,
    ) -> None:
        if self._is_of_domain:
            raise PinproofError("INVALID_ARGUMENT", "only the domain can add to its keys")
        old = _entry(key)
        new = KeyEntry(old.public_key, valid_from or old.valid_from, valid_until or old.valid_until)
        self._trust(self._keys | {kid: new})

    def _trust(self, keys: dict[str, KeyEntry]) -> None:
        def described(kid: str, entry: KeyEntry) -> tuple[str, bytes, int | None, int | None]:
            key = entry.public_key
            start, end = (
                _columns.seconds(bound, up=True) for bound in (entry.valid_from, entry.valid_until)
            )
            return kid, key if isinstance(key, bytes) else key.public_bytes_raw(), start, end

        entries = [described(*item) for item in keys.items()]
        self._native = _native.Verifier(self._ring, entries, self._accepts_v1)
        self._keys = keys

    def verify(
        self,
        pin: Pin | Mapping[str, Any] | str | bytes | None,
        *,
        source: str | None = None,
        vector: ArrayLike | None = None,
        expected_model: str | None = None,
        expected_record_id: str | None = None,
        expected_collection_id: str | None = None,
        expected_tenant_id: str | None = None,
    ) -> VerificationResult:
        """Checks the signature, and whatever else is given."""
        [result] = self.verify_batch(
            [pin],
            sources=None if source is None else [source],
            # One of another shape has no elements that a pin could be for.
            vectors=None if vector is None else [vector if np.ndim(vector) == 1 else []],
            expected_model=expected_model,
            expected_record_ids=None if expected_record_id is None else [expected_record_id],
            expected_collection_id=expected_collection_id,
            expected_tenant_id=expected_tenant_id,
        )
        return result

    def verify_batch(
        self,
        pins: Any,
        *,
        sources: Any,
        vectors: Any,
        expected_model: str | None = None,
        expected_record_ids: Any = None,
        expected_collection_id: str | None = None,
        expected_tenant_id: str | None = None,
    ) -> list[VerificationResult]:
        """A result for each row, from every core and without the GIL. Test them with `all`.

        Each column is a sequence or an Arrow array, and `vectors` may be a NumPy matrix. A column
        that is `None` is not checked, but a null within one fails its row.
        """
        ids = expected_record_ids
        columns = (
            None if sources is None else _columns.texts(sources),
            None if vectors is None else _columns.vectors(vectors),
            None if ids is None else _columns.texts(ids, _columns.id_to_str),
        )
        options = {
            "model": expected_model,
            "collection_id": expected_collection_id,
            "tenant_id": expected_tenant_id,
        }
        faults = self._native.verify(
            _columns.texts(pins, _pin_to_str), columns, json.dumps(options)
        )
        return [
            VerificationResult(False, VerifyError[fault[0]], fault[1]) if fault else _OK
            for fault in faults
        ]


def _entry(key: "bytes | Ed25519PublicKey | KeyEntry") -> KeyEntry:
    entry = key if isinstance(key, KeyEntry) else KeyEntry(key)
    if not isinstance(entry.public_key, bytes) and not hasattr(entry.public_key, "verify"):
        raise TypeError("a public key is bytes, an Ed25519PublicKey or a KeyEntry")
    return entry
