"""The generated vectors in test-vectors/, through the Python package."""

import json
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from pinproof import PinproofError, agentpin, seals
from pinproof.stores import Guard
from pinproof.vectorpin import Pin, Verifier
from python import record_rows
from support import ROOT


def pin_verdict(case, _):
    policy, vector = dict(case["policy"]), case["vector"]
    verifier = Verifier.from_jwks(case["ring"], accept_v1_legacy=policy.pop("accept_v1", False))
    if case["signed_hex"]:
        pin = Pin.from_json(case["pin"], accept_versions={1, 2})
        assert pin.header.canonicalize().hex() == case["signed_hex"]
    if vector:
        vector = np.frombuffer(
            bytes.fromhex(vector["le_hex"]), {"f32": "<f4", "f64": "<f8"}[vector["dtype"]]
        )
    expected = {f"expected_{name}": value for name, value in policy.items()}
    return verifier.verify(case["pin"], source=case["source"], vector=vector, **expected).error.name


def credential_verdict(case, _):
    policy = {"issuers": "any", "audience": None} | case["policy"]
    verifier = agentpin.Verifier(bundle=case["bundle"], bundle_key=case["bundle_key"], **policy)
    verifier.verify(case["credential"], now=datetime.fromisoformat(case["now"]))
    return "OK"


def opened(case, state):
    """A log can only be read from files."""
    state.write_text(case["state"] or "")
    if case["proof"] or not case.get("log"):
        proofs = [case["proof"]] if case["proof"] else []
        return seals.Seal(case["seal"], rows=case["list"], proofs=proofs, state=state)
    state.with_suffix(".seal.log").mkdir()
    entries = {f".log/{number}.jsonl": entry for number, entry in case["log"].items()}
    for suffix, text in {"": case["seal"], ".rows": case["list"], **entries}.items():
        if text is not None:
            Path(f"{state}.seal{suffix}").write_bytes(text.encode())
    return seals.Seal.open(f"{state}.seal", state=state)


def seal_findings(case, state):
    seal = opened(case, state)
    guard = Guard(verifier=Verifier.from_jwks(case["ring"]), seal=seal, allow_uncovered=True)
    vectors = [np.frombuffer(bytes.fromhex(row["vector"]), "<f4") for row in case["rows"]]
    texts = pa.schema((name, pa.string()) for name in ("id", "text", "url", "pin"))
    table = pa.Table.from_pylist(case["rows"], texts)
    table = table.append_column("vector", pa.array(vectors, pa.list_(pa.float32())))
    if case["proof"]:
        try:
            return [
                [finding.code, finding.id]
                for finding in guard.check(case["collection"], table, pin_column="pin")
            ]
        except PinproofError as error:
            return [[error.code, ""]]
    waives_text = bool(case["signed_hex"]) and not seal.document["covers_text"]
    report = seals.audit(
        guard, case["collection"], table, pin_column="pin", without_source=waives_text
    )
    assert report.json["root"] in (None, case["root"])
    return [[finding["code"], finding["id"] or ""] for finding in report.findings]


def seal_verdict(case, file):
    findings = seal_findings(case, file)
    assert sorted(findings) == case["findings"], case["name"]
    return findings[0][0] if findings else "OK"


def record_verdict(case, _):
    guard = Guard(verifier=Verifier.from_jwks(case["ring"]), **case["policy"])
    names = {"pin_column": case["pin_path"], "without_source": case["text"] is None}
    findings = guard.verifier._native.verify_rows(
        record_rows.encoded(case), None, guard._options(case["collection"], names)
    )
    return findings[0][2] if findings else "OK"


def report_verdict(case, _):
    seals.verify_report(case["report"], Verifier.from_jwks(case["ring"]))
    return "OK"


def domain_verdict(case, pins):
    now = datetime.fromisoformat(case["now"])
    for step in [*case["earlier"], case]:
        files = {"bundle": step["bundle"], "vector_keys": step["vector_keys"]}
        verifier = Verifier.from_domain(case["domain"], pin_store=pins, now=now, **files)
    return verifier.verify(case["pin"]).error.name


@pytest.mark.parametrize(
    ("name", "count", "judge"),
    [
        ("pins", 69, pin_verdict),
        ("key-rings", 32, pin_verdict),
        ("seals", 58, seal_verdict),
        ("live-seals", 108, seal_verdict),
        ("records", 58, record_verdict),
        ("reports", 13, report_verdict),
        ("domain-keys", 29, domain_verdict),
        ("credentials", 50, credential_verdict),
        ("delegation", 20, credential_verdict),
        ("revocation", 18, credential_verdict),
        ("bundles", 20, credential_verdict),
    ],
)
def test_every_vector_gets_its_code(name, count, judge, tmp_path):
    def verdict(case):
        try:
            return judge(case, tmp_path / case["name"])
        except PinproofError as error:
            return error.code

    cases = [
        json.loads(line) for line in (ROOT / f"test-vectors/{name}.jsonl").read_bytes().splitlines()
    ]
    verdicts = {case["name"]: verdict(case) for case in cases}
    assert verdicts == {case["name"]: case["expect"] for case in cases} and len(verdicts) == count
