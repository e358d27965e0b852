"""The seed, the clock and the encodings that the formats share."""

import base64
import hashlib
import json
from datetime import UTC, datetime, timedelta
from typing import Any

Json = dict[str, Any]

SEED = b"pinproof test vectors 1"
NOW = 1_780_315_200  # 2026-06-01T12:00:00Z
HOUR = 3600
DAY = 24 * HOUR


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def derive(label: str) -> bytes:
    """32 bytes that depend only on the seed and `label`, so a new vector changes no other."""
    return sha256(SEED + b"\0" + label.encode())


def rfc3339(seconds: int) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def decode_base64url(text: str) -> bytes | None:
    """The bytes, or None unless `text` is their one unpadded spelling."""
    try:
        data = base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))
    except ValueError:
        return None
    return data if base64url(data) == text else None


def canonical(value: object) -> str:
    """Compact JSON with raw non-ASCII. Python sorts strings by code point, as the formats do."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def frame(context: str, *fields: str | bytes) -> bytes:
    encoded = (field.encode() if isinstance(field, str) else field for field in fields)
    return context.encode() + b"\0" + b"".join(len(data).to_bytes(4) + data for data in encoded)


def changed(base: Json, **changes: object) -> Json:
    """`base` with members replaced, and without those that are set to None."""
    return {name: value for name, value in {**base, **changes}.items() if value is not None}


def with_first_member(text: str, name: str, value: object) -> str:
    """Puts a member at the start of an object's text, where it can repeat a later one."""
    return f"{{{json.dumps(name)}:{json.dumps(value)},{text[1:]}"


def respelled(document: Json) -> str:
    """The same members in the opposite order, indented, and with non-ASCII unescaped."""
    return json.dumps(dict(reversed(document.items())), indent=1, ensure_ascii=False)


def common_members(name: str, expect: str, why: str, signed: bytes | None) -> Json:
    signed_hex = None if signed is None else signed.hex()
    return {
        "name": name,
        "why": why,
        "now": rfc3339(NOW),
        "expect": expect,
        "signed_hex": signed_hex,
    }
