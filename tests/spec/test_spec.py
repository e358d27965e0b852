"""Holds spec/ to the programs: its examples, its schemas and its list of codes."""

import base64
import hashlib
import json
import re

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, utils
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from identities import Folder, Org
from support import ROOT, Bench

SPEC = ROOT / "spec"
# An example is a fenced block with a file name after its language.
BLOCKS = {
    name: text
    for page in SPEC.glob("*.md")
    for name, text in re.findall(r"^```\w+ (\S+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
}
SCHEMAS = {path.name: json.loads(path.read_bytes()) for path in (SPEC / "schemas").iterdir()}
REGISTRY = Registry().with_resources((n, Resource.from_contents(s)) for n, s in SCHEMAS.items())
LIVE_SEALS = list(
    map(json.loads, (ROOT / "test-vectors/live-seals.jsonl").read_bytes().splitlines())
)
ES256 = ec.ECDSA(hashes.SHA256())
KEYS = {
    kid: ec.derive_private_key(scalar, ec.SECP256R1())
    for scalar, kid in enumerate(["k1", "k2", "m1", "operator"], 1)
}
ED25519 = ed25519.Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
TOKEN = BLOCKS["token.txt"].replace("\n", "")
AT = ["--at", "2026-05-05T12:00:30Z", "--audience", "api.example.net"]
OFFLINE = ["--discovery", "discovery.json", "--revocation", "revocations.json", *AT]
BUNDLE = ["--trust-bundle", "bundle.json", "--bundle-key", "operator.json"]


def example(name):
    return json.loads(BLOCKS[f"{name}.json"])


def signed(name):
    text = BLOCKS[f"{name}.signed"].replace("\n", "").encode()
    return re.sub(rb"<([0-9a-f ]+)>", lambda match: bytes.fromhex(match[1].decode()), text)


def encode(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def decode(text):
    return base64.urlsafe_b64decode(text + "==")


def token_of(claims):
    """The example's header with other claims, signed in DER."""
    text = claims if isinstance(claims, str) else json.dumps(claims)
    message = f"{TOKEN.split('.')[0]}.{encode(text.encode())}"
    return f"{message}.{encode(KEYS['k2'].sign(message.encode(), ES256))}"


def faults(schema, document):
    validator = Draft202012Validator(SCHEMAS[f"{schema}.schema.json"], registry=REGISTRY)
    return [error.message for error in validator.iter_errors(document)]


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    for name, text in BLOCKS.items():
        folder.write(name, text)
    return folder


@pytest.fixture
def bench(folder):
    return Bench(folder.path)


def pin_verdict(bench, pin, *args):
    flags = ["verify-pin", "--pin", bench.write("case.json", pin), "--keyring", "ring.json", *args]
    return re.search(r"FAIL \[(\w+)\]", bench.run(*flags, code=2).stderr)[1].upper()


def test_the_pin_verifies_with_its_row(bench):
    pin, row = example("pin"), example("row")
    ED25519.public_key().verify(decode(pin["sig"]), signed("pin"))
    flags = ["--keyring", "ring.json", "--cover", "url", "--json"]
    for change, codes in [({}, {}), ({"url": "https://a.test/"}, {"FIELD_MISMATCH": 1})]:
        bench.create([row | change | {"vectorpin": BLOCKS["pin.json"]}])
        report = json.loads(bench.run("audit", *bench.place(), *flags, code=len(codes)).stdout)
        assert (report["total"], report["codes"]) == (1, codes)


def test_version_1_signs_neither_the_tag_nor_the_key_id(bench):
    message = signed("pin").removeprefix(b"vectorpin/v2\0").replace(b'"kid":"prod",', b"")
    signature = ED25519.sign(message.replace(b'"v":2', b'"v":1'))
    pin = json.dumps(example("pin") | {"v": 1, "sig": encode(signature)})
    assert pin_verdict(bench, pin) == "UNSUPPORTED_VERSION"
    bench.run("verify-pin", "--pin", "case.json", "--keyring", "ring.json", "--accept-v1")


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"v": 2.0}, "PARSE_ERROR"),
        ({"extra": None}, "PARSE_ERROR"),
        ({"model": "\ud800"}, "PARSE_ERROR"),
        ({"model": "e\u0301"}, "PARSE_ERROR"),
        ({"ts": "2026-06-30T23:59:60Z"}, "PARSE_ERROR"),
        ({"sig": "A" * 85 + "B"}, "PARSE_ERROR"),
        ({"v": 3, "vec_dim": 0}, "PARSE_ERROR"),
        ({"v": 3, "kid": ""}, "UNSUPPORTED_VERSION"),
        ({"v": 1, "kid": ""}, "PARSE_ERROR"),
        ({"kid": "other", "model_hash": None}, "UNKNOWN_KEY"),
        ({"ts": "2027-01-01T00:00:00Z"}, "KEY_EXPIRED"),
        ({"extra": {"": ""}}, "SIGNATURE_INVALID"),
    ],
)
def test_a_pin_is_checked_in_the_stated_order(bench, change, code):
    assert pin_verdict(bench, json.dumps(example("pin") | change)) == code


def test_the_ring_holds_the_stated_key(bench):
    public = ED25519.public_key().public_bytes_raw()
    assert decode(example("ring")["keys"][0]["x"]) == public
    fingerprint = BLOCKS["fingerprint.txt"].strip()
    assert fingerprint.replace(":", "") == hashlib.sha256(public).hexdigest()[:16]
    assert fingerprint in bench.run("inspect", bench.write("prod.pub", public)).stdout


@pytest.mark.parametrize("point", BLOCKS["small-order.txt"].split())
def test_a_key_of_small_order_is_refused(bench, point):
    key = bench.write("prod.pub", bytes.fromhex(point))
    done = bench.run("verify-pin", "--pin", "pin.json", "--public-key", key, code=1)
    assert "not a valid Ed25519 public key" in done.stderr


def test_the_credential_verifies_raw_and_in_der(folder):
    header, claims, raw = map(decode, TOKEN.split("."))
    assert [json.loads(header), json.loads(claims)] == [example("header"), example("claims")]
    message = TOKEN.rpartition(".")[0]
    der = utils.encode_dss_signature(int.from_bytes(raw[:32]), int.from_bytes(raw[32:]))
    KEYS["k2"].public_key().verify(der, message.encode(), ES256)
    for signature, code in [
        (encode(raw), "OK"),
        (encode(der), "OK"),
        (encode(raw) + "==", "SIGNATURE_INVALID"),
        (encode(der + b"\0"), "SIGNATURE_INVALID"),
        (encode(b"\x30\x81" + der[1:]), "SIGNATURE_INVALID"),
        ("", "SIGNATURE_INVALID"),
    ]:
        assert folder.verdict(f"{message}.{signature}", *OFFLINE) == code


@pytest.mark.parametrize(
    ("member", "code"),
    [
        ('"nbf": null', "OK"),
        ('"nbf": -0', "MALFORMED_CREDENTIAL"),
        ('"nbf": 1.0', "MALFORMED_CREDENTIAL"),
        (r'"\u0069ss": "example.com"', "MALFORMED_CREDENTIAL"),
        (r'"x": "\ud800"', "MALFORMED_CREDENTIAL"),
        ('"x": 1e999', "MALFORMED_CREDENTIAL"),
        pytest.param('"x": ' + "[" * 126 + "]" * 126, "OK", id="127 deep"),
        pytest.param('"x": ' + "[" * 127 + "]" * 127, "MALFORMED_CREDENTIAL", id="128 deep"),
        ('"nbf": 1777982490', "OK"),
        ('"nbf": 1777982491', "CREDENTIAL_EXPIRED"),
        ('"delegation_chain": 1', "DELEGATION_INVALID"),
        ('"cnf": {}', "POSSESSION_NOT_PROVED"),
    ],
)
def test_claims_are_read_as_stated(folder, member, code):
    claims = BLOCKS["claims.json"].replace("{", f"{{{member},", 1)
    assert folder.verdict(token_of(claims), *OFFLINE) == code


@pytest.mark.parametrize(
    ("name", "kid", "signature"),
    [
        ("endorsement", "k1", example("discovery")["pinproof_endorsements"][0]["signature"]),
        ("revocations", "k2", example("revocations")["signature"]),
        ("link", "m1", example("link")["attestation"]),
        ("bundle", "operator", example("bundle")["signature"]),
        ("response", "k2", example("response")["signature"]),
    ],
)
def test_the_stated_bytes_are_the_signed_ones(name, kid, signature):
    KEYS[kid].public_key().verify(base64.b64decode(signature), signed(name), ES256)


def test_the_endorsement_and_the_list_lead_to_the_pin_store(folder):
    before = example("pins")
    del before[0]["pinned_keys"][1:]
    store = folder.write("store", before)
    flags = ["--pin-store", store, "--require-signed-revocations"]
    assert folder.result(TOKEN, *OFFLINE, *flags)["key_pinning"]["status"] == "rotated"
    assert json.loads(store.read_bytes()) == example("pins")
    state = json.loads(store.with_suffix(".state").read_bytes())
    assert state == json.loads(BLOCKS["pins.json.state"])
    digest = hashlib.sha256(signed("revocations")).hexdigest()
    assert state["domains"][0]["newest_list"]["hash"] == f"sha256:{digest}"


def test_both_forms_of_the_link_verify_against_the_bundle(folder):
    attestation = base64.b64encode(KEYS["m1"].sign(signed("link-0.3"), ES256)).decode()
    legacy = example("link") | {"exp": None, "attestation": attestation}
    folder.write("example.com.json", BLOCKS["discovery.json"])
    folder.write("example.com.revocations.json", BLOCKS["revocations.json"])
    flags = [*AT, *BUNDLE, "--discovery-dir", ".", "--require-maker", "maker.example"]
    for link, strictly in [(example("link"), "OK"), (legacy, "DELEGATION_INVALID")]:
        token = token_of(example("claims") | {"delegation_chain": [link]})
        assert folder.verdict(token, *flags, "--allow-legacy-links") == "OK"
        assert folder.verdict(token, *flags) == strictly


def test_the_response_answers_the_challenge(folder):
    flags = ["--challenge", "challenge.json", "--response", "response.json"]
    assert folder.verdict(TOKEN, *OFFLINE, *flags) == "OK"


def test_the_signed_request_the_card_and_the_record(folder):
    request = [f"--header={line}" for line in BLOCKS["request.txt"].splitlines()]
    request += ["--url", "https://api.example.net/reports/7", "--directory", "directory.json"]
    result = json.loads(folder.run("wba", "verify", *request, *AT[:2], "--explain").stdout)
    assert result["signed"]["sig1"].encode() == signed("request")
    folder.run("card", "verify", "--card", "card.json", *OFFLINE[:6])
    assert folder.run("dns", *OFFLINE[:2], "--kid", "k2").stdout == BLOCKS["record.txt"]


@pytest.mark.parametrize("name", SCHEMAS)
def test_each_schema_is_one(name):
    Draft202012Validator.check_schema(SCHEMAS[name])


@pytest.mark.parametrize(
    ("schema", "name", "path", "value"),
    [
        ("pin", "pin", ["unknown"], 1),
        ("pin", "pin", ["vec_hash"], "sha256:" + "A" * 64),
        ("pin", "pin", ["extra", "note"], "a\u202eb"),
        ("key-ring", "ring", ["keys", 0, "d"], "secret"),
        ("seal", "seal", ["base"], 0),
        ("seal", "seal", ["changes"], None),
        ("seal", "seal-v1", ["pinproof_seal_version"], 2),
        ("proof", "proof", ["path"], [{"count": 17, "children": []}]),
        ("proof", "proof-v1", ["pinproof_proof_version"], 2),
        ("credential-claims", "claims", ["capabilities", 0], "Read"),
        ("credential-claims", "claims", ["constraints", "days"], []),
        ("credential-claims", "claims", ["delegation_chain"], [{"role": "maker"}]),
        ("discovery", "discovery", ["max_delegation_depth"], 4),
        ("discovery", "discovery", ["pinproof_endorsements", 0, "thumbprint"], "00"),
        ("revocations", "revocations", ["revokedKeys"], []),
        ("bundle", "bundle", ["documents", 0, "public_keys"], []),
        ("card", "card", ["skills"], {}),
        ("key-directory", "directory", ["keys"], {}),
        ("pin-file", "pins", [0, "pinned_keys", 0, "public_key_hash"], "k1"),
    ],
)
def test_an_example_fits_its_schema_until_it_is_broken(schema, name, path, value):
    document = example(name)
    assert not faults(schema, document)
    parent = document
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = value
    assert faults(schema, document)


def test_what_vectorpin_writes_fits_the_schemas(bench):
    row = example("row")
    source, vector = bench.write("text", row["text"]), bench.write("v.json", str(row["vector"]))
    flags = ["--private-key", "k.priv", "--model", "m", "--model-hash", "sha256:" + "0" * 64]
    pin = bench.run("pin", "--source", source, "--vector", vector, "--record-id", "a\n", *flags)
    assert not faults("pin", json.loads(pin.stdout))
    assert not faults("key-ring", json.loads(bench.run("inspect", "--jwks", "k.pub").stdout))


def test_what_agentpin_writes_fits_the_schemas(tmp_path):
    constraints = {
        "allowed_domains": ["*.a.test"],
        "denied_domains": ["b.a.test"],
        "rate_limit": "5/second",
        "data_classification_max": "internal",
        "ip_allowlist": ["203.0.113.0/24", "2001:db8::1"],
        "valid_hours": {"start": "22:00", "end": "06:00", "timezone": "Europe/Paris"},
    }
    limits = ["--constraints", json.dumps(constraints)]
    org, maker = Org(tmp_path, "example.com", *limits), Org(tmp_path, "maker.example")
    org.run("rotate")
    org.run("revoke", "--key", org.kid, "--reason", "superseded")
    org.run("revoke", "--jti", "gone")
    org.run("agent", "add", "gone", "--capabilities", "read:*")
    org.run("revoke", "--agent", "gone")
    link = maker.attest(org.scout, "--expires", "2999-01-01T00:00:00Z")
    token = org.issue("--delegation-chain", link, "--audience", "api.test", *limits)
    files = ["--discovery", org.discovery, maker.discovery]
    files += ["--revocation", org.revocations, maker.revocations]
    org.run("bundle", *files, "--private-key", maker.key, "--output", "bundle.json")
    flags = ["--audience", "api.test", "--trust-bundle", "bundle.json", "--pin-store", "pins.json"]
    assert org.verdict(token, *flags) == "OK"

    assert not faults("credential-claims", json.loads(decode(token.split(".")[1])))
    for schema, path in [
        ("discovery", org.discovery),
        ("revocations", org.revocations),
        ("bundle", org.path / "bundle.json"),
        ("pin-file", org.path / "pins.json"),
    ]:
        assert not faults(schema, json.loads(path.read_bytes()))


@pytest.mark.parametrize("version", ["", "-v1"], ids=["version 2", "version 1"])
def test_the_seal_and_its_proof_verify(bench, version):
    seal, proof = example(f"seal{version}"), example(f"proof{version}")
    ED25519.public_key().verify(decode(seal["signature"]), signed(f"seal{version}"))
    assert faults("seal", seal) + faults("proof", proof) == []
    bench.create([example("row") | {"vectorpin": BLOCKS["pin.json"]}])
    flags = ["--seal", f"seal{version}.json"]
    assert bench.audit("--keyring", "ring.json", *flags, key=None)["intact"]
    assert json.loads(bench.run("prove", *flags, "--record-id", proof["id"]).stdout) == proof


def test_the_report_verifies(bench):
    bench.run("verify-report", "report.json", "--keyring", "ring.json")


def test_the_stated_bytes_are_those_of_each_entrys_changes():
    for name in ("2.jsonl", "3.jsonl"):
        seal, change = map(json.loads, BLOCKS[name].splitlines())
        assert faults("seal", seal) + faults("seal-change", change) == []
        assert seal["changes"] == f"sha256:{hashlib.sha256(signed('changes')).hexdigest()}"


def test_the_intent_allows_the_row_until_its_deletion_is_committed(bench):
    bench.create([example("row") | {"vectorpin": BLOCKS["pin.json"]}])
    flags = ["--keyring", "ring.json", "--seal", "seal.json", "--seal-state", "seen.json"]
    assert bench.audit(*flags, key=None)["intact"]
    (bench.folder / "seal.json.log").mkdir(exist_ok=True)
    for name, codes in [("2.jsonl", {}), ("3.jsonl", {"SEAL_MISMATCH": 1, "ROW_ADDED": 1})]:
        bench.write(f"seal.json.log/{name}", BLOCKS[name])
        bench.write("seal.json", BLOCKS[name].splitlines()[0])
        assert bench.audit(*flags, key=None, code=1 if codes else 0)["codes"] == codes


def test_a_deletion_is_logged_as_an_intent_and_a_commit(tmp_path):
    bench, row = Bench(tmp_path), example("row")
    bench.ingest([row])
    bench.seal()
    listed = json.loads((tmp_path / "docs.seal.rows").read_bytes())
    flags = ["--id", row["id"], "--private-key", "k.priv", "--seal", "docs.seal"]
    bench.run("delete", *bench.place(), *flags)
    deletion = [{"id": row["id"], "old": listed["hash"], "new": None}]
    for sequence, settled, count, lines in [
        (1, 1, 1, []),
        (2, 1, 1, deletion),
        (3, 3, 0, deletion),
    ]:
        entry = (tmp_path / "docs.seal.log" / f"{sequence}.jsonl").read_bytes()
        seal, *changes = map(json.loads, entry.splitlines())
        assert not faults("seal", seal)
        assert (seal["base"], seal["settled"], seal["count"], changes) == (1, settled, count, lines)
    assert json.loads((tmp_path / "docs.seal").read_bytes()) == seal


def test_the_seal_vectors_that_the_threat_model_names_exist():
    named = set(re.findall(r"`(live-[a-z0-9-]+)`", (SPEC / "threat-model.md").read_text("utf-8")))
    assert named and named <= {vector["name"] for vector in LIVE_SEALS}


def test_the_accepted_seals_and_proofs_of_the_vectors_fit_their_schemas():
    for vector in (vector for vector in LIVE_SEALS if vector["expect"] == "OK"):
        for member in ("seal", "proof"):
            assert vector[member] is None or not faults(member, json.loads(vector[member]))


def test_the_published_ring_verifies_the_pin(folder, bench):
    folder.run("bundle", *OFFLINE[:4], "--vector-keys", "vectorpin-keys.json", "-o", "own.json")
    flags = ["--trust-bundle", "own.json"]
    bench.run("verify-pin", "--pin", "pin.json", "--trust", "example.com", *flags)


def test_seals_reports_and_published_rings_fit_their_schemas(tmp_path):
    bench, org = Bench(tmp_path), Org(tmp_path, "example.com")
    bench.ingest([example("row")])
    org.run("vector-keys", "add", tmp_path / "k.pub", "--model", "m", "--collection", "docs")
    bench.audit("--report", "report.json", "--report-key", "k.priv")
    written = [("seal", bench.seal()["seal"]), ("seal", bench.seal()["seal"])]
    proof = bench.run("prove", "--seal", "docs.seal", "--record-id", example("row")["id"])
    written += [
        ("proof", json.loads(proof.stdout)),
        ("report", json.loads((tmp_path / "report.json").read_bytes())),
        ("vector-keys", json.loads(org.discovery.with_name("vectorpin-keys.json").read_bytes())),
    ]
    assert [faults(*document) for document in written] == [[]] * 5


@pytest.mark.parametrize(
    ("titles", "sources"),
    [
        (
            ["VectorPin", "Seals and reports"],
            ["core/src/vector/rejection.rs", "core/src/seal/rejection.rs", "store/src/finding.rs"],
        ),
        (["AgentPin"], ["core/src/agent/verify/rejection.rs", "agentpin/src/commands/verify.rs"]),
    ],
)
def test_the_listed_codes_are_those_in_the_sources(titles, sources):
    page = (SPEC / "codes.md").read_text("utf-8")
    section = "".join(page.split(f"## {title}\n")[1].split("\n## ")[0] for title in titles)
    code = "".join((ROOT / "crates" / source).read_text("utf-8") for source in sources)
    in_sources = set(re.findall(r'(?<!value_name = )"([A-Z][A-Z_]+)"', code))
    assert sorted(re.findall(r"^\| `(\w+)` \|", section, re.M)) == sorted(in_sources)
