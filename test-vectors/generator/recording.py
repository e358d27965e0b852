"""Signs a row with its record digest, and makes the vector that holds it."""

import json
from collections.abc import Sequence

from .columns import read_columns
from .common import Json, changed, common_members, with_first_member
from .record_digest import escape, is_readable, record_of
from .rows import tagged
from .statements import COLLECTION
from .vectorpin import RING, SOURCE, VECTOR, digest, make_pin, signed_bytes, stored

# A payload as JSON text, or typed columns.
Fields = str | list[Json]

ID = "log-17"
# Stands for the pin in a payload that is not yet signed.
PIN = "<pin>"


def read_fields(fields: Fields) -> Json:
    members: Json = json.loads(fields) if isinstance(fields, str) else read_columns(fields)
    return members


def with_pin(payload: str, pin: str, pin_path: str) -> str:
    """Edits the text, so that the spellings in it survive. A node's copy is quoted twice."""
    if pin_path == "vectorpin":
        payload = with_first_member(payload, pin_path, PIN)
    before, after = json.dumps(PIN), json.dumps(pin)
    in_node = payload.replace(json.dumps(before)[1:-1], json.dumps(after)[1:-1])
    return in_node.replace(before, after)


def row_case(
    name: str,
    expect: str,
    why: str,
    extra: Json,
    fields: Fields,
    text: str | None,
    pin_path: str,
    policy: Json,
) -> Json:
    bindings = {"vectorpin.record_id": ID, "vectorpin.collection_id": COLLECTION}
    pin = make_pin(source=text or "", extra=changed(bindings, **extra))
    return {
        **common_members(f"record-{name}", expect, why, signed_bytes(pin)),
        "ring": RING,
        "collection": COLLECTION,
        "id": ID,
        "text": text,
        "vector": {"dtype": VECTOR.dtype, "le_hex": VECTOR.packed().hex()},
        "pin": stored(pin),
        "pin_path": pin_path,
        "fields": with_pin(fields, stored(pin), pin_path) if isinstance(fields, str) else None,
        "columns": None if isinstance(fields, str) else fields,
        "policy": policy,
        "record_hex": None,
        "hints": None,
    }


def case(
    name: str,
    expect: str,
    why: str,
    signed: Fields,
    found: Fields | None = None,
    *,
    text: str | None = SOURCE,
    pin_path: str = "vectorpin",
    container: str | None = None,
    excluded: Sequence[str] = (),
    **policy: object,
) -> Json:
    """A row that had the fields `signed`, and now has `found` if that is given."""
    record = record_of(read_fields(signed), PIN, pin_path, container, excluded)
    extra = {
        "pinproof.record": digest(record.hashed_bytes()),
        "pinproof.record.excluded": ",".join(sorted(excluded)) or None,
        "pinproof.record.container": container and escape(container),
        "pinproof.record.source": "none" if text is None else None,
        "pinproof.record.fields": record.hints(),
    }
    vector = row_case(name, expect, why, extra, found or signed, text, pin_path, policy)
    fields = read_fields(vector["fields"] or vector["columns"])
    record = record_of(fields, vector["pin"], pin_path, container, excluded)
    readable = (is_readable(key) and is_readable(value) for _, key, value in record.fields())
    if vector["columns"] or all(readable):
        vector |= {"record_hex": record.hashed_bytes().hex(), "hints": record.hints()}
    return vector


def older_case(
    name: str,
    expect: str,
    why: str,
    fields: Fields,
    *,
    covered: dict[str, str] | None = None,
    pin_path: str = "vectorpin",
    **policy: object,
) -> Json:
    """A row whose pin has no digest, and covers one by one the texts in `covered`."""
    extra = {f"pinproof.field.{path}": digest(tagged(s)) for path, s in (covered or {}).items()}
    return row_case(name, expect, why, extra, fields, SOURCE, pin_path, policy)
