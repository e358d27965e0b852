"""The Go checker, written from spec/ alone, agrees with the vectors and can disagree with them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKER = os.environ["GO_CHECKER"]
VECTORS = Path(__file__).resolve().parents[2] / "test-vectors"
FILES = (
    "pins.jsonl",
    "key-rings.jsonl",
    "records.jsonl",
    "seals.jsonl",
    "live-seals.jsonl",
    "reports.jsonl",
    "domain-keys.jsonl",
    "credentials.jsonl",
)
EXPECTATIONS = ("expect", "signed_hex", "also_signed_hex", "signature_valid")


def run(*args, stdin=""):
    return subprocess.run(
        [CHECKER, *args], input=stdin, capture_output=True, encoding="utf-8", timeout=60
    )


def read(file):
    return [json.loads(line) for line in (VECTORS / file).read_text("ascii").splitlines()]


def case(name, **changes):
    [vector] = [v for file in FILES for v in read(file) if v["name"] == name]
    return {k: v for k, v in vector.items() if k not in EXPECTATIONS} | changes


def verdict(command, members):
    result = run(command, stdin=json.dumps(members))
    assert result.returncode == (3 if result.stdout == "UNDECIDED\n" else 0), result.stderr
    return result.stdout.strip()


def run_changed(folder, name, changes):
    for file in FILES:
        vectors = [v | changes if v["name"] == name else v for v in read(file)]
        (folder / file).write_text("".join(json.dumps(v) + "\n" for v in vectors))
    return run("vectors", folder)


def test_it_agrees_with_every_vector_that_it_can_decide():
    result = run("vectors", VECTORS)
    assert (result.returncode, result.stderr) == (0, "")
    need_nfc = [
        "pin-model-not-nfc",
        "pin-decomposed-source",
        "ring-model-listed",
        "ring-collection-listed",
        "seal-non-ascii-ids",
        "seal-text-decomposed",
    ]
    need_a_pin_store = [v["name"] for v in read("domain-keys.jsonl") if v["earlier"]]
    assert json.loads(result.stdout) == {
        "pins": 67,
        "key-rings": 30,
        "records": 58,
        "seals": 56,
        "live-seals": 108,
        "reports": 13,
        "domain-keys": 19,
        "credentials": 45,
        "skipped": need_nfc + need_a_pin_store,
    }


@pytest.mark.parametrize(
    ("name", "member", "value"),
    [
        ("pin-plain", "expect", "SIGNATURE_INVALID"),
        ("pin-small-order-r", "expect", "OK"),
        ("pin-plain", "signed_hex", "00"),
        ("pin-plain", "signed_hex", None),
        ("pin-v3", "signed_hex", "00"),
        ("pin-decomposed-source", "signed_hex", "00"),
        ("ring-too-late", "expect", "OK"),
        ("ring-revoked", "expect", "OK"),
        ("record-edited", "expect", "OK"),
        ("record-example", "record_hex", None),
        ("record-example", "policy", {"cover": ["hits"]}),
        ("record-example", "id", "log-18"),
        ("record-too-deep", "record_hex", "00"),
        ("record-hints-cut", "hints", "*"),
        ("record-older-allowed", "policy", {}),
        ("seal-stale", "expect", "SEAL_FORKED"),
        ("seal-listed", "findings", [["ROW_MISSING", "log-2"]]),
        ("seal-row-deleted-listed", "findings", [["ROW_MISSING", "log-1"], ["SEAL_MISMATCH", ""]]),
        ("seal-seven-rows", "root", "sha256:" + "0" * 64),
        ("seal-seven-rows", "root", None),
        ("seal-text-decomposed", "root", "sha256:" + "0" * 64),
        ("seal-one-row", "signed_hex", "00"),
        ("seal-version-3", "signed_hex", "00"),
        ("proof-path-too-long", "expect", "OK"),
        ("live-two-levels", "root", "sha256:" + "0" * 64),
        ("live-commits", "signed_hex", "00"),
        ("live-intent-third-state", "expect", "OK"),
        ("live-gap-fork-hidden", "expect", "OK"),
        ("live-proof-leaf-added", "expect", "OK"),
        ("report-outcome-edited", "expect", "OK"),
        ("report-intact", "signed_hex", "00"),
        ("keys-superseded-later", "expect", "KEY_REVOKED"),
        ("keys-plain", "signed_hex", "00"),
        ("keys-key-added", "signature_valid", True),
        ("keys-rolled-back", "signature_valid", False),
        ("keys-rolled-back", "signed_hex", "00"),
        ("token-raw", "signature_valid", False),
        ("token-der-trailing-byte", "signature_valid", True),
        ("token-der", "signed_hex", "00"),
    ],
)
def test_a_changed_expectation_fails_by_name(tmp_path, name, member, value):
    result = run_changed(tmp_path, name, {member: value})
    assert result.returncode == 1
    assert [line.split(":")[0] for line in result.stderr.splitlines()] == [name]


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("record-example", {"fields": "{}"}),
        ("record-example", {"columns": []}),
        ("record-example", {"text": None}),
        ("record-example", {"policy": {"exclude": ["acl"]}}),
        ("record-column-types", {"columns": [{"name": "n", "type": "int", "value": 1}]}),
        ("record-column-types", {"columns": [{"name": "n", "type": "uuid", "value": "1"}]}),
        ("seal-one-row", {"rows": [{}]}),
        ("seal-one-row", {"state": "{}"}),
        ("seal-listed", {"proof": "{}"}),
        ("live-commits", {"log": {"1": None}}),
        ("report-intact", {"report": None}),
        ("keys-plain", {"earlier": None}),
    ],
)
def test_a_malformed_vector_is_not_a_verdict(tmp_path, name, changes):
    result = run_changed(tmp_path, name, changes)
    assert (result.returncode, result.stdout) == (2, "")


@pytest.mark.parametrize("empty", FILES)
def test_an_empty_file_is_not_agreement(tmp_path, empty):
    for file in FILES:
        shutil.copy(VECTORS / file, tmp_path)
    (tmp_path / empty).write_text("")
    assert run("vectors", tmp_path).returncode == 2


@pytest.mark.parametrize(
    ("command", "name", "code"),
    [
        ("pin", "pin-bound", "OK"),
        ("pin", "pin-other-tenant", "TENANT_MISMATCH"),
        ("pin", "ring-empty", "KEY_RING_INVALID"),
        ("credential", "token-der", "OK"),
        ("credential", "token-edited", "SIGNATURE_INVALID"),
        ("credential", "token-alg-none", "SIGNATURE_INVALID"),
        ("credential", "token-key-unknown", "SIGNATURE_INVALID"),
    ],
)
def test_one_case_on_standard_input(command, name, code):
    assert verdict(command, case(name)) == code


@pytest.mark.parametrize("source", ["e\u0301", "\u212a", "\u1100\u1161", "\uf900", "\U0001d15e"])
def test_text_that_nfc_changes_is_undecided_unless_an_earlier_check_fails(source):
    assert verdict("pin", case("pin-plain", source=source)) == "UNDECIDED"
    assert verdict("pin", case("pin-vector-cut", source=source)) == "SHAPE_MISMATCH"


@pytest.mark.parametrize(
    ("x", "code"),
    [("Ag" + "A" * 41, "KEY_RING_INVALID"), ("Aw" + "A" * 41, "SIGNATURE_INVALID")],
    ids=["no point has y = 2", "a point has y = 3"],
)
def test_a_key_must_be_on_the_curve(x, code):
    members = case("pin-plain")
    [key] = json.loads(members["ring"])["keys"]
    assert verdict("pin", members | {"ring": json.dumps({"keys": [key | {"x": x}]})}) == code


def test_a_key_signs_within_its_limits_which_are_judged_in_order():
    members = case("pin-bound")
    [key] = json.loads(members["ring"])["keys"]
    pin = json.loads(members["pin"])
    key["models"] = ["other", pin["model"]]
    key["collections"] = ["other", pin["extra"]["vectorpin.collection_id"]]
    for limit, code in [
        ({}, "OK"),
        ({"collections": ["other"]}, "KEY_NOT_ALLOWED"),
        ({"valid_until": pin["ts"]}, "KEY_EXPIRED"),
        ({"revoked": pin["ts"]}, "KEY_REVOKED"),
    ]:
        key |= limit
        assert verdict("pin", members | {"ring": json.dumps({"keys": [key]})}) == code


@pytest.mark.parametrize(
    "changes",
    [
        {"pin": None},
        {"source": 1},
        {"policy": {"record": "log-17"}},
        {"vector": {"dtype": "f32", "le_hex": "00"}},
    ],
)
def test_a_malformed_case_gets_no_verdict(changes):
    result = run("pin", stdin=json.dumps(case("pin-plain", **changes)))
    assert (result.returncode, result.stdout) == (2, "")
