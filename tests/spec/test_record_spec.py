"""Holds the record vectors to the example in spec/record.md, and to their own pins."""

import hashlib
import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
VECTORS = {
    vector["name"]: vector
    for vector in map(json.loads, (ROOT / "test-vectors/records.jsonl").read_bytes().splitlines())
}


def extra(name):
    return json.loads(VECTORS[name]["pin"])["extra"]


def test_the_example_has_the_stated_bytes():
    page = (ROOT / "spec/record.md").read_text("utf-8")
    fields, shown = re.findall(r"^```\w[^\n]*\n(.*?)^```", page, re.M | re.S)[:2]
    shown = shown.replace("\n", "").encode()
    stated = re.sub(rb"<([0-9a-f ]+)>", lambda match: bytes.fromhex(match[1].decode()), shown)
    vector = VECTORS["record-example"]
    assert json.loads(vector["fields"]) == json.loads(fields) | {"vectorpin": vector["pin"]}
    assert bytes.fromhex(vector["record_hex"]) == stated


@pytest.mark.parametrize(
    "name", [name for name, v in VECTORS.items() if v["expect"] == "OK" and v["record_hex"]]
)
def test_an_honest_row_has_the_digest_and_hints_of_its_pin(name):
    digest = hashlib.sha256(bytes.fromhex(VECTORS[name]["record_hex"])).hexdigest()
    assert extra(name)["pinproof.record"] == f"sha256:{digest}"
    assert extra(name).get("pinproof.record.fields") == VECTORS[name]["hints"]


def test_columns_a_payload_and_a_container_share_a_digest():
    names = ["record-same-as-columns", "record-same-as-payload", "record-same-in-container"]
    assert len({extra(name)["pinproof.record"] for name in names}) == 1


@pytest.mark.parametrize(
    ("name", "cut"), [("record-hints-full", False), ("record-hints-cut", True)]
)
def test_the_longest_hints_fill_their_entry(name, cut):
    hints = VECTORS[name]["hints"]
    assert (len(hints), hints.endswith(",*")) == (1024, cut)
