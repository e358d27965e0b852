"""Our additions to a pin, computed here from spec/pin.md. Stored pins depend on every byte."""

import struct
from datetime import UTC, datetime
from hashlib import sha256

import numpy as np

from support import rows


def digest(value):
    match value:
        case None:
            data = b"n"
        case bool():
            data = b"b" + bytes([value])
        case int():
            data = b"i%d" % value
        case float():
            data = b"f" + struct.pack("<d", value)
        case str():
            data = b"s" + value.encode()
        case bytes():
            data = b"x" + value
        case datetime():
            data = b"t%d" % (int(value.timestamp()) * 10**9)
        case list():
            data = b"l" + b"".join(map(digest, value))
        case dict():
            members = sorted((name, item) for name, item in value.items() if item is not None)
            data = b"o" + b"".join(digest(name) + digest(item) for name, item in members)
    return sha256(data).digest()


def test_a_pin_that_covers_a_column_by_name_is_read_as_documented(bench):
    meta = {"z": True, "n": -7, "f": 0.1, "s": "e\u0301", "x": b"\xff", "l": ["a", None]}
    meta |= {"t": datetime(2026, 1, 2, tzinfo=UTC), "absent": None}
    record = {**rows(1)[0], "id": "u" * 1025, "meta": meta}
    extra = {
        "pinproof.field.meta": "sha256:" + digest(meta).hex(),
        "vectorpin.collection_id": "docs",
        "vectorpin.record_id": "pinproof.sha256:" + sha256(record["id"].encode()).hexdigest(),
    }
    pin = bench.signer.pin(record["text"], "m", np.array(record["vector"], "f4"), extra=extra)
    for change, codes in [
        ({}, {}),
        ({"meta": meta | {"n": 7}}, {"FIELD_MISMATCH": 1}),
        ({"url": "u"}, {"UNCOVERED": 1}),
    ]:
        bench.create([record | change | {"vectorpin": pin.to_json()}])
        assert bench.audit("--cover", "meta", code=len(codes))["codes"] == codes
