"""Makes SchemaPin's signed schemas, skills and documents, and the vectors that hold them."""

import base64
import json
from collections.abc import Sequence

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from .common import DAY, NOW, Json, canonical, changed, common_members, rfc3339, sha256
from .es256 import Key

KEY, OTHER_KEY = Key("tools"), Key("tools other")
DOMAIN, TOOL = "tools.example.com", "tide_height"
SIGNATURE_FILE = ".schemapin.sig"
SIGNED_AT = rfc3339(NOW - DAY)

Files = dict[str, str]


def labelled(digest: bytes) -> str:
    return f"sha256:{digest.hex()}"


def encode(signature: bytes) -> str:
    return base64.b64encode(signature).decode()


def fingerprint(key: Key) -> str:
    der = key.private.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return labelled(sha256(der))


def schema_hash(schema: Json) -> bytes:
    return sha256(canonical(schema).encode())


def sign_schema(schema: Json, key: Key = KEY) -> Json:
    signature = encode(key.sign(schema_hash(schema)).der())
    return {"schema": schema, "signature": signature, "signed_at": SIGNED_AT}


def file_hashes(files: Files) -> dict[str, bytes]:
    covered = (path for path in sorted(files) if path.rpartition("/")[2] != SIGNATURE_FILE)
    return {path: sha256((path + files[path]).encode()) for path in covered}


def manifest(files: Files) -> Json:
    return {path: labelled(digest) for path, digest in file_hashes(files).items()}


def skill_root(files: Files) -> bytes:
    return sha256("".join(digest.hex() for digest in file_hashes(files).values()).encode())


def sign_skill(files: Files, **changes: object) -> Files:
    """The folder with its signature file, whose members are changed after signing."""
    root = skill_root(files)
    members = {
        "schemapin_version": "1.3",
        "skill_name": TOOL,
        "skill_hash": labelled(root),
        "signature": encode(KEY.sign(root).der()),
        "signed_at": SIGNED_AT,
        "domain": DOMAIN,
        "signer_kid": fingerprint(KEY),
        "file_manifest": manifest(files),
    }
    return files | {SIGNATURE_FILE: json.dumps(changed(members, **changes))}


def bundle(revocations: Sequence[Json] = (), **changes: object) -> str:
    document = {"domain": DOMAIN, "schema_version": "1.2", "public_key_pem": KEY.pem()}
    return json.dumps(
        {
            "schemapin_bundle_version": "1.2",
            "created_at": SIGNED_AT,
            "documents": [changed(document, **changes)],
            "revocations": revocations,
        }
    )


BUNDLE = bundle()


def case(
    name: str,
    expect: str,
    why: str,
    *,
    signed: Json | str | None = None,
    skill: Files | None = None,
    bundle: str = BUNDLE,
    tool_id: str | None = TOOL,
    pins: object = None,
    pin_status: str = "first_use",
) -> Json:
    text = json.dumps(signed) if isinstance(signed, dict) else signed
    message = skill_root(skill or {}) if text is None else schema_hash(json.loads(text)["schema"])
    is_malformed = expect == "SCHEMA_CANONICALIZATION_FAILED"
    return {
        **common_members(name, expect, why, None if is_malformed else message),
        "signed": text,
        "skill": skill,
        "bundle": bundle,
        "domain": DOMAIN,
        "tool_id": tool_id,
        "pins": None if pins is None else json.dumps(pins),
        "pin_status": pin_status if expect == "OK" else None,
    }
