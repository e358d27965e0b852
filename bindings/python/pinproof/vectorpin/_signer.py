import json
import os
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Self

from numpy.typing import ArrayLike

from pinproof import _columns, _native
from pinproof._errors import PinproofError
from pinproof.vectorpin._pin import Pin

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric import ed25519


class Signer:
    """Makes pins with one Ed25519 key. It may be shared among threads."""

    def __init__(self, private_key: "bytes | ed25519.Ed25519PrivateKey", key_id: str) -> None:
        """`private_key` is the contents of a key file, or a key of `cryptography`."""
        if isinstance(private_key, str | os.PathLike):
            raise PinproofError("INVALID_ARGUMENT", "give the name of a key's file to Signer.load")
        if hasattr(private_key, "public_bytes"):
            raise PinproofError(
                "INVALID_ARGUMENT", "this is a public key; signing needs the private one"
            )
        key = private_key if isinstance(private_key, bytes) else private_key.private_bytes_raw()
        self._native = _native.Signer(key, key_id)

    @classmethod
    def load(cls, source: str | os.PathLike[str], key_id: str | None = None) -> Self:
        """The key in a file, or at an `env:`, `pkcs11:`, `vault:` or `command:` source.

        The id defaults to the key's name. Only a string can name a command: a path never runs one.
        """
        name = os.fspath(source)
        if not isinstance(source, str) and name.lower().startswith("command:"):
            name = os.path.join(os.curdir, name)
        signer = cls.__new__(cls)
        signer._native = _native.Signer.load(name, key_id)
        return signer

    @classmethod
    def from_callback(cls, sign: Callable[[bytes], bytes], public_key: bytes, key_id: str) -> Self:
        """A key that is held elsewhere. `sign` returns the Ed25519 signature of a message.

        It may be called from several threads at once. Each signature is checked with `public_key`.
        """
        signer = cls.__new__(cls)
        signer._native = _native.Signer.with_callback(public_key, key_id, sign)
        return signer

    @classmethod
    def generate(cls, key_id: str) -> Self:
        return cls(_native.Signer(None, key_id).expose_seed(), key_id)

    @classmethod
    def from_private_bytes(cls, raw: bytes, key_id: str) -> Self:
        return cls(bytes(raw), key_id)

    @classmethod
    def from_pem(
        cls,
        pem: bytes,
        key_id: str,
        password: bytes | None = None,
        *,
        allow_unencrypted: bool = False,
    ) -> Self:
        """A key with a `password` needs the package `cryptography`."""
        if password is None:
            if not allow_unencrypted:
                raise PinproofError(
                    "INVALID_ARGUMENT", "give a password, or allow_unencrypted=True"
                )
            return cls(pem, key_id)
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        if not isinstance(key := load_pem_private_key(pem, password), Ed25519PrivateKey):
            raise TypeError("the key is not an Ed25519 one")
        return cls(key, key_id)

    @property
    def key_id(self) -> str:
        return self._native.key_id()

    def public_key(self) -> "ed25519.Ed25519PublicKey":
        """This needs the package `cryptography`, which `public_key_bytes` does not."""
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        return Ed25519PublicKey.from_public_bytes(self.public_key_bytes())

    def public_key_bytes(self) -> bytes:
        return self._native.public_key()

    def private_key_bytes(self) -> bytes:
        """The seed. Whoever sees it can sign."""
        return self._native.expose_seed()

    def pin(
        self,
        source: str,
        model: str,
        vector: ArrayLike,
        *,
        vec_dtype: Literal["f32", "f64"] = "f32",
        model_hash: str | None = None,
        timestamp: datetime | None = None,
        extra: Mapping[str, str] | None = None,
    ) -> Pin:
        """Signs `vector`, rounded to `vec_dtype`, which must be what the store will return."""
        [pin] = self.pin_batch(
            [source],
            model,
            [vector],
            vec_dtype=vec_dtype,
            model_hash=model_hash,
            timestamp=timestamp,
            extra=extra,
        )
        return Pin.from_json(pin)

    def pin_batch(
        self,
        sources: Any,
        model: str,
        vectors: Any,
        *,
        record_ids: Any = None,
        collection_id: str | None = None,
        tenant_id: str | None = None,
        vec_dtype: Literal["f32", "f64"] = "f32",
        model_hash: str | None = None,
        timestamp: datetime | None = None,
        extra: Mapping[str, str] | None = None,
    ) -> list[str]:
        """A pin for each row, as the JSON to store, made on every core without the GIL.

        Each column is a sequence or an Arrow array, and `vectors` may be a NumPy matrix.
        """
        if extra and not all(isinstance(key, str) for key in extra):
            raise PinproofError("INVALID_ARGUMENT", "the keys of extra must be strings")
        options = {
            "model": model,
            "model_hash": model_hash,
            "dtype": vec_dtype,
            "timestamp": _columns.seconds(timestamp),
            "extra": dict(extra or {}),
            "collection_id": collection_id,
            "tenant_id": tenant_id,
        }
        ids = None if record_ids is None else _columns.texts(record_ids, _columns.id_to_str)
        columns = _columns.texts(sources), _columns.vectors(vectors), ids
        return self._native.pin(columns, json.dumps(options))

    def __repr__(self) -> str:
        return f"Signer(key_id={self.key_id!r})"
