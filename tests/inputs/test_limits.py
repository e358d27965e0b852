"""Each limit that a file or an argument can reach, under a cap on memory and processor time."""

import base64
import http.client
import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from inputs.readers import (
    AUDIT,
    CARD,
    CONTENT,
    DOCUMENT,
    FILES,
    ISSUE,
    KIB,
    LIST,
    MEMORY,
    MIB,
    READERS,
    SIGNER,
    TIB,
    VERIFY,
)
from pinproof.vectorpin import Signer

INGEST = f"vectorpin ingest new.npy {SIGNER} --chunks"
AUDIT_NEW = "vectorpin audit --public-key k.pub"
ROW = {"id": "a", "text": "t", "vector": [1, 2]}
# The limit of these is on one line, or on what is left once white space is trimmed.
NOT_OF_THE_FILE = ["row list", "token"]
CHEAP = [name for name, reader in READERS.items() if reader.limit <= 4 * MIB]
DIMENSIONS = 1 << 20


def names(limit, message):
    """Whether the message gives `limit` in bytes, or in the unit that divides it."""
    unit = f"{limit // MIB} MiB" if limit >= MIB else f"{limit // KIB} KiB"
    return unit in message or str(limit) in message


def padded(content, size):
    """`content` in `size` bytes, with white space where it changes nothing."""
    room = size - len(content)
    return b"{" + b" " * room + content[1:] if content.startswith(b"{") else content + b"\n" * room


def nested(levels):
    return "[" * levels + "0" + "]" * levels


def with_member(document, value):
    return json.dumps(document).removesuffix("}") + f', "more": {value}}}'


@pytest.mark.parametrize("name", READERS)
def test_a_file_of_a_terabyte_is_refused_by_its_limit(desk, name):
    reader = READERS[name]
    desk.grow(reader.file, TIB)
    # A buffer that grows by doubling takes twice the limit.
    printed = desk.call(reader.command, code=reader.refusal, memory=MEMORY + 2 * reader.limit)
    assert names(reader.limit, printed), printed


@pytest.mark.parametrize("name", [name for name in CHEAP if name not in NOT_OF_THE_FILE])
def test_a_file_may_fill_its_limit_and_not_have_one_byte_more(desk, name):
    reader = READERS[name]
    clean, result = desk.read(reader.file), desk.accepts(reader)
    desk.write(reader.file, padded(clean, reader.limit))
    assert desk.accepts(reader) == result
    desk.write(reader.file, padded(clean, reader.limit + 1))
    printed = desk.call(reader.command, code=reader.refusal)
    assert names(reader.limit, printed), printed


def test_the_cap_on_memory_is_in_force(desk):
    desk.grow("text.txt", 2 * MEMORY)
    assert "out of memory" in desk.call(READERS["source"].command, code=1)


def test_the_limit_of_a_row_list_is_on_each_line(desk):
    reader = READERS["row list"]
    lines, proof = desk.read(reader.file).splitlines(keepends=True), desk.accepts(reader)
    desk.write(reader.file, b"".join(padded(line, MIB) for line in lines))
    assert desk.accepts(reader) == proof
    desk.write(reader.file, lines[0] + padded(lines[1], MIB + 1))
    assert "line 2 of the row list is over 1 MiB" in desk.call(reader.command, code=2)


def test_a_row_whose_id_would_not_fit_in_the_row_list_is_not_sealed(desk):
    desk.call(INGEST, desk.write("long.jsonl", ROW | {"id": "x" * MIB}))
    assert "over 1 MiB" in desk.call("vectorpin seal new.npy --private-key k.priv -o s", code=2)
    assert not (desk.path / "s").exists()


def test_a_token_that_no_verifier_would_read_is_not_issued(desk):
    # Base64 makes four bytes of three.
    token = desk.keep("token.jwt", ISSUE, "--nonce", "n" * 47 * KIB).read_text()
    assert len(token) > 63 * KIB
    desk.call(f"agentpin verify --credential token.jwt {FILES}")
    assert "64 KiB" in desk.call(ISSUE, "--nonce", "n" * 48 * KIB, code=1)
    assert desk.stdout == ""


def npy_header(shape, size=118):
    text = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}".ljust(size - 1)
    return b"\x93NUMPY\x02\x00" + struct.pack("<I", size) + text.encode() + b"\n"


def faiss_header(kind, rows, dimensions):
    return kind + struct.pack("<Iqqq?i", dimensions, rows, 0, 0, True, 1)


NPY_READERS = {
    "a vector": (f"vectorpin pin {SIGNER} --source text.txt --vector v.npy", 1),
    "the vectors of chunks": (f"{INGEST} one.jsonl --vectors v.npy", 2),
    "a store": (f"{AUDIT_NEW} v.npy --side-file one.jsonl", 2),
}


@pytest.mark.parametrize("role", NPY_READERS)
def test_a_npy_header_that_claims_a_terabyte_costs_nothing(desk, role):
    command, code = NPY_READERS[role]
    desk.write("one.jsonl", {"id": "a", "text": "t"})
    for start, cause in [
        (npy_header((TIB // 1024, 256)), f"calls for {TIB} bytes of data, and it has 8"),
        (npy_header((1, TIB // 4)), f"1 to {DIMENSIONS} elements"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "header is over 65536 bytes"),
    ]:
        desk.write("v.npy", start + bytes(8))
        assert cause in desk.call(command, code=code)


@pytest.mark.parametrize("role", ["a vector", "the vectors of chunks"])
def test_a_matrix_that_is_a_terabyte_is_counted_before_it_is_read(desk, role):
    command, code = NPY_READERS[role]
    desk.write("one.jsonl", {"id": "a", "text": "t"})
    desk.write("v.npy", header := npy_header((TIB // 1024, 256)))
    desk.grow("v.npy", len(header) + TIB)
    printed = desk.call(command, code=code, memory=MEMORY + 128 * MIB)
    assert f"it holds {TIB // 1024} vectors" in printed


def test_a_npy_header_may_fill_its_limit(desk):
    command, code = NPY_READERS["a vector"]
    desk.write("v.npy", npy_header((2,), 64 * KIB) + bytes(8))
    assert json.loads(desk.call(command))["vec_dim"] == 2
    desk.write("v.npy", npy_header((2,), 64 * KIB + 1) + bytes(8))
    assert "header is over 65536 bytes" in desk.call(command, code=code)


def test_a_faiss_header_that_claims_a_terabyte_costs_nothing(desk):
    rows, count = TIB // 1024, struct.Struct("<Q").pack
    one = faiss_header(b"IxF2", 1, 2) + count(2) + bytes(8)
    desk.write("v.jsonl", {"id": 1, "text": "t"})
    assert "UNPINNED" in desk.call(AUDIT_NEW, desk.write("v.faiss", one), code=1)
    for index, cause in [
        (faiss_header(b"IxF2", rows, 256) + count(TIB // 4) + bytes(8), "cut short"),
        (faiss_header(b"IxF2", rows, 256) + count(2) + bytes(8), "differ in size"),
        (faiss_header(b"IxMp", TIB // 8, 2) + one + count(TIB // 8) + bytes(8), "cut short"),
        (faiss_header(b"IHNf", rows, 256) + count(TIB // 8) + bytes(8), "cut short"),
        (faiss_header(b"IxF2", TIB, 0) + count(0), f"1 to {DIMENSIONS} elements"),
    ]:
        assert cause in desk.call(AUDIT_NEW, desk.write("v.faiss", index), code=2)


@pytest.mark.parametrize("store", ["v.npy", "v.faiss"])
def test_a_store_with_more_rows_than_memory_can_count_is_an_error(desk, store):
    """The header is true to the file's size, as it is when the file is sparse."""
    rows = TIB // 8
    faiss = faiss_header(b"IxF2", rows, 2) + struct.pack("<Q", TIB // 4)
    desk.write(store, header := npy_header((rows, 2)) if store == "v.npy" else faiss)
    desk.grow(store, len(header) + TIB)
    desk.write("v.jsonl", {"id": 1, "text": "t"})
    printed = desk.call(AUDIT_NEW, store, code=2)
    assert "memory" in printed and str(rows) in printed


def test_a_parquet_footer_that_claims_gigabytes_costs_nothing(desk):
    pq.write_table(pa.Table.from_pylist([ROW]), desk.path / "v.parquet")
    desk.write("v.parquet", desk.read("v.parquet")[:-8] + b"\xff\xff\xff\x7fPAR1")
    for command in INGEST, AUDIT_NEW:
        assert "not a readable Parquet file" in desk.call(command, "v.parquet", code=2)


@pytest.mark.parametrize("form", ["npy", "json", "chunks"])
def test_the_elements_of_a_vector(desk, form):
    def call(count, code):
        if form == "chunks":
            chunks = desk.write("long.jsonl", ROW | {"vector": [1] * count})
            return desk.call(INGEST, chunks, code=2 * code)
        np.save(desk.path / "v.npy", np.ones(count, "f4"))
        desk.write("v.json", [1] * count)
        return desk.call(f"vectorpin pin {SIGNER} --source text.txt --vector v.{form}", code=code)

    assert str(DIMENSIONS) in call(DIMENSIONS + 1, 1)
    call(DIMENSIONS, 0)


def test_a_list_of_numbers_is_counted_before_it_is_parsed(desk):
    desk.write("vector.json", "[" + "0," * (16 * MIB) + "0]")
    assert str(DIMENSIONS) in desk.call(READERS["vector"].command, code=1)


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet"])
def test_the_columns_of_a_chunk_file(desk, form):
    def write(count):
        row = ROW | {"vector": "[1]"} | {f"c{n}": "v" for n in range(count - len(ROW))}
        desk.write("wide.jsonl", row)
        desk.write("wide.csv", f"{','.join(row)}\n{','.join(row.values())}\n")
        pq.write_table(pa.Table.from_pylist([row]), desk.path / "wide.parquet")
        return f"wide.{form}"

    assert "at most 1000 columns" in desk.call(INGEST, write(1001), code=2)
    desk.call(INGEST, write(1000))
    assert desk.json("new.jsonl")["c996"] == "v"


def test_the_title_rows_above_a_header(desk):
    def write(count):
        return desk.write("titled.csv", b"An export\n" * count + desk.read("chunks.csv"))

    desk.call(INGEST, write(20))
    assert np.load(desk.path / "new.npy").shape == (2, 2)
    assert "20 title rows" in desk.call(INGEST, write(21), code=2)


def test_the_extra_of_a_pin(desk):
    def check(extra):
        desk.write("pin.json", pin | {"extra": extra})
        return desk.call(READERS["pin"].command, code=2)

    pin = desk.json("pin.json")
    # Only a pin that is well formed gets as far as its signature.
    assert "[signature_invalid]" in check({f"{n:0128}": "v" * 1024 for n in range(32)})
    assert "33 entries, and the limit is 32" in check({str(n): "v" for n in range(33)})
    assert "over 128 bytes" in check({"k" * 129: "v"})
    assert "over 1024 bytes" in check({"k": "v" * 1025})


def test_a_pin_that_no_verifier_would_read_is_not_made(desk):
    command = f"vectorpin pin {CONTENT} --private-key k.priv --model"
    printed = desk.call(command, "m" * 64 * KIB, code=1)
    assert "the limit is 65536" in printed and desk.stdout == ""


def test_a_pin_covers_more_columns_than_it_has_entries(desk):
    columns = [f"{n:0200}" for n in range(40)]
    chunks = desk.write("wide.jsonl", ROW | dict.fromkeys(columns, "v"))
    desk.call(INGEST, chunks, "--cover", ",".join(columns), "--tenant-id", "acme")
    desk.write("new.jsonl", desk.json("new.jsonl") | {columns[-1]: "w"})
    report = json.loads(desk.call(AUDIT_NEW, "new.npy", "--json", code=1))
    assert report["codes"] == {"FIELD_MISMATCH": 1}


def test_the_depth_of_covered_json(desk):
    def ingest(levels, code):
        chunks = desk.write("deep.jsonl", with_member(ROW, nested(levels)))
        return desk.call(INGEST, chunks, "--cover", "more", code=code)

    ingest(64, 0)
    desk.call(AUDIT_NEW, "new.npy", "--cover", "more")
    for levels in 65, 100_000:
        assert "64 levels" in ingest(levels, 2)
    desk.write("new.jsonl", desk.read("new.jsonl").decode().replace(nested(64), nested(100_000)))
    assert "FIELD_MISMATCH" in desk.call(AUDIT_NEW, "new.npy", code=1)
    desk.write("new.jsonl", with_member({"id": "a", "text": "t"}, nested(100_000)))
    sign = f"vectorpin sign new.npy {SIGNER} --cover more --trust-unpinned"
    assert "64 levels" in desk.call(sign, code=1)


@pytest.mark.parametrize("store", ["new.npy", "new.parquet"])
def test_json_that_is_not_covered_may_have_any_depth(desk, store):
    chunks = desk.write("deep.jsonl", with_member(ROW, nested(100_000)))
    desk.call(f"vectorpin ingest {store} {SIGNER} --exclude more --chunks", chunks)
    assert json.loads(desk.call(AUDIT_NEW, store, "--json"))["verified_ok"] == 1


@pytest.mark.parametrize(
    "name",
    ["seal", "proof", "report", "discovery document", "revocation list", "bundle", "card", "link"],
)
def test_the_depth_of_a_document(desk, name):
    reader = READERS[name]
    desk.write(reader.file, with_member(desk.json(reader.file), nested(30_000)))
    assert "127 levels" in desk.call(reader.command, code=reader.refusal)


def test_a_document_may_be_as_deep_as_its_limit(desk):
    document = desk.json(DOCUMENT)
    desk.write(DOCUMENT, with_member(document, nested(126)))
    desk.call(f"{VERIFY} {FILES}")
    desk.write(DOCUMENT, with_member(document, nested(127)))
    assert "127 levels" in desk.call(f"{VERIFY} {FILES}", code=1)


def test_the_depth_of_a_token(desk):
    header, _, signature = desk.read("token.jwt").split(b".")
    claims = base64.urlsafe_b64encode(with_member({"a": 1}, nested(20_000)).encode()).rstrip(b"=")
    desk.write("token.jwt", b".".join([header, claims, signature]))
    assert "127 levels" in desk.call(f"{VERIFY} {FILES}", code=1)


def test_depth_does_not_exhaust_the_stack_in_a_pin_or_a_key_ring(desk):
    deep, ring = nested(30_000), desk.json("ring.json")
    desk.write("pin.json", with_member(desk.json("pin.json"), deep))
    assert "[parse_error]" in desk.call(READERS["pin"].command, code=2)
    desk.write("ring.json", '{"keys": [' + with_member(ring["keys"][0], deep) + "]}")
    assert "not a JWK Set" in desk.call(READERS["key ring"].command, code=2)


def keys(document, count):
    [first, *_] = document["public_keys"]
    return {"public_keys": [first] + [first | {"kid": f"k{n}"} for n in range(count - 1)]}


def agent(**members):
    def change(document, count):
        changed = {name: make(count) for name, make in members.items()}
        return {"agents": [document["agents"][0] | changed]}

    return change


def capabilities(count):
    return ["read:codebase", "write:report"] + [f"read:r{n}" for n in range(count - 2)]


def endorsements(document, count):
    return {"pinproof_endorsements": document["pinproof_endorsements"][:1] * count}


def key_id(document, length):
    [first, *_] = document["public_keys"]
    return {"public_keys": [first, first | {"kid": "é" * length}]}


def directories(_, count):
    return {"web_bot_auth": {"signature_agents": [f"https://a.test/{n}" for n in range(count)]}}


COUNTS = {
    "keys": (keys, 100, "public_keys: over 100 entries"),
    "endorsements": (endorsements, 200, "over 200 entries"),
    "key directories": (directories, 16, "signature_agents: over 16 entries"),
    "capabilities": (agent(capabilities=capabilities), 1000, "capabilities: over 1000 entries"),
    "key id": (key_id, 128, "kid: over 128 characters"),
    "name": (agent(name="é".__mul__), 128, "name: over 128 characters"),
    "description": (agent(description="é".__mul__), 1024, "description: over 1024 characters"),
    "lifetime": (agent(credential_ttl_max=int), 86_400, "from 60 to 86400"),
    "links": (lambda _, count: {"max_delegation_depth": count}, 3, "from 0 to 3"),
}


@pytest.mark.parametrize("name", COUNTS)
def test_the_counts_in_a_discovery_document(desk, name):
    if name == "endorsements":
        desk.call("agentpin rotate")
    (change, limit, cause), document = COUNTS[name], desk.json(DOCUMENT)
    desk.write(DOCUMENT, document | change(document, limit))
    desk.call(f"{VERIFY} {FILES}")
    desk.write(DOCUMENT, document | change(document, limit + 1))
    printed = desk.call(f"{VERIFY} {FILES}", code=1)
    assert "DISCOVERY_INVALID" in printed and cause in printed


def test_the_counts_in_other_files(desk):
    def constraints(count):
        return desk.write("limits.json", {"denied_domains": [f"d{n}.test" for n in range(count)]})

    assert len(desk.call(ISSUE, "--constraints-file", constraints(1000))) > 12_000
    assert "over 1000 entries" in desk.call(ISSUE, "--constraints-file", constraints(1001), code=1)

    [key], command = desk.json("keys.json")["keys"], READERS["key directory"].command
    desk.write("keys.json", {"keys": [key] * 64})
    desk.call(command)
    desk.write("keys.json", {"keys": [key] * 65})
    assert "over 64 entries" in desk.call(command, code=1)

    proof = desk.json("proof.json")
    desk.write("proof.json", proof | {"leaves": proof["leaves"][:1] * 1025})
    assert "over 1024 entries" in desk.call(READERS["proof"].command, code=2)


def test_a_chain_that_is_too_long_is_refused_before_any_link_is_checked(desk):
    document, link = desk.json(DOCUMENT), desk.json("link.json")
    desk.write(DOCUMENT, document | {"max_delegation_depth": 3})
    desk.write("link.json", [link] * 4)
    printed = desk.call(READERS["link"].command, code=1)
    assert "DELEGATION_DEPTH_EXCEEDED" in printed and "allows 3" in printed


def test_a_refusal_gives_its_cause_once(desk):
    assert desk.call(ISSUE, "--ttl", 86_401, code=1).count("86400") == 1


def test_a_document_that_no_verifier_would_read_is_not_written(desk):
    desk.write("own.json", desk.json("card.json") | {"notes": ["x"] * 200_000})
    assert names(MIB, desk.call("agentpin card sign own.json -o card.json", code=1))
    desk.call(CARD)
    for name, command in [
        (DOCUMENT, "agentpin agent add second --capabilities read:a"),
        (LIST, "agentpin revoke --jti another"),
    ]:
        document = desk.json(name) | {"notes": ""}
        room = MIB - len(json.dumps(document))
        before = desk.write(name, document | {"notes": "x" * room}).read_bytes()
        assert names(MIB, desk.call(command, code=1))
        assert desk.read(name) == before


def test_a_list_has_room_for_six_thousand_revocations(desk):
    revocations = desk.json(LIST)
    [entry] = revocations["revoked_credentials"]
    entries = [entry | {"jti": f"{n:036}"} for n in range(6000)]
    desk.write(LIST, revocations | {"revoked_credentials": entries})
    desk.call("agentpin revoke --refresh")
    assert len(desk.json(LIST)["revoked_credentials"]) == 6000
    desk.call(f"agentpin verify --credential token.jwt {FILES} --require-signed-revocations")


SIGN_REQUEST = (
    "agentpin wba sign --key scout.ed25519.pem --signature-agent https://a.test/keys "
    "--url https://api.test/"
)
BARE = "agentpin issue --private-key op.private.pem --kid k --issuer b.test --capabilities read:a"
ARGUMENTS = {
    "lifetime": (f"{BARE} --agent-id a --ttl", int, 86_400, 1),
    "signature's lifetime": (f"{SIGN_REQUEST} --validity", int, 86_400, 1),
    "key id": ("agentpin keygen --domain a.test --kid", "k".__mul__, 128, 1),
    "label of a domain": ("agentpin keygen --kid k --domain", lambda n: "d" * n + ".test", 63, 2),
    "domain": (
        "agentpin keygen --kid k --domain",
        lambda n: ("d" * 49 + ".") * 5 + "t" * (n - 250),
        253,
        2,
    ),
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_the_limits_of_arguments(desk, name):
    command, make, limit, code = ARGUMENTS[name]
    assert str(limit) in desk.call(command, make(limit + 1), code=code)
    desk.call(command, make(limit))


def test_the_components_and_signatures_of_a_request(desk):
    def verify(headers, code):
        flags = [f"--header={name}: {value}" for name, value in headers.items()]
        command = "agentpin wba verify --url https://api.test/ --directory keys.json"
        return desk.call(command, *flags, code=code)

    extra = [f"--header=x-{n}: v" for n in range(64)]
    assert "over 64 components" in desk.call(SIGN_REQUEST, *extra, code=1)

    def behind(count):
        """A good signature, after `count` that name an unknown key."""
        headers = dict(line.split(": ", 1) for line in desk.call(SIGN_REQUEST).splitlines())
        for name in "Signature-Input", "Signature":
            _, value = headers[name].split("=", 1)
            unknown = value.replace('keyid="', 'keyid="x')
            others = [f"x{n}={unknown}" for n in range(count)]
            headers[name] = ", ".join([*others, headers[name]])
        return headers

    assert '"verified"' in verify(behind(7), 0)
    assert '"verified"' not in verify(behind(8), 1)


@pytest.mark.parametrize("store", ["docs.npy", "{postgres}&sslrootcert=store.pem --table docs"])
def test_asking_for_billions_of_hits_reserves_no_room_for_them(desk, store):
    search = f"vectorpin search {store} --vector vector.json --public-key k.pub --json -k"
    assert len(json.loads(desk.call(search, 2**32 - 1))["hits"]) == 2


def test_a_report_names_two_hundred_unchecked_fields(desk):
    names, rows = [f"c{n:05}" for n in range(20_000)], desk.read("docs.jsonl").splitlines()
    first, second = map(json.loads, rows)
    # A pin with no digest of its record leaves the fields unchecked.
    vector, signer = np.load(desk.path / "docs.npy")[0], Signer.load(desk.path / "k.priv")
    first |= {"vectorpin": signer.pin(first["text"], "m", vector).to_json()}
    first |= dict.fromkeys(names, 1)
    desk.write("docs.jsonl", f"{json.dumps(first)}\n{json.dumps(second)}\n")
    audit = f"{AUDIT} --public-key k.pub --allow-unbound --allow-uncovered"
    unchecked = json.loads(desk.call(audit))["not_checked"]
    assert [entry for entry in unchecked if "c0" in entry] == [
        f'column "{name}"' for name in names[:200]
    ]


PBKDF2, SCRYPT = "2a864886f70d01050c", "2b06010401da47040b"


def der(tag, *parts):
    body = b"".join(parts)
    return bytes([tag, *([0x81] if len(body) > 127 else []), len(body)]) + body


def encrypted_key(kdf, *numbers):
    """PKCS#8 that asks `kdf` for this much work. What it holds is no key."""

    def oid(text):
        return der(6, bytes.fromhex(text))

    integers = [der(2, n.to_bytes(n.bit_length() // 8 + 1)) for n in numbers]
    sha256 = [der(0x30, oid("2a864886f70d0209"), der(5))] * (kdf == PBKDF2)
    derivation = der(0x30, oid(kdf), der(0x30, der(4, bytes(16)), *integers, *sha256))
    aes = der(0x30, oid("60864801650304012a"), der(4, bytes(16)))
    pbes2 = der(0x30, oid("2a864886f70d01050d"), der(0x30, derivation, aes))
    text = base64.b64encode(der(0x30, pbes2, der(4, bytes(64)))).decode()
    lines = "\n".join(text[at : at + 64] for at in range(0, len(text), 64))
    return f"-----BEGIN ENCRYPTED PRIVATE KEY-----\n{lines}\n-----END ENCRYPTED PRIVATE KEY-----\n"


def test_the_work_that_an_encrypted_key_asks_for(desk):
    for work, cause in [
        ((PBKDF2, 1000), "the passphrase is wrong"),
        ((PBKDF2, 10_000_001), "the limit is 10000000"),
        ((SCRYPT, 16, 8, 1), "the passphrase is wrong"),
        ((SCRYPT, 1 << 21, 8, 1), "the limit is 1 GiB"),
        ((SCRYPT, 1 << 14, 8, 65), "the limit is 1 GiB"),
    ]:
        desk.write("locked.pem", encrypted_key(*work))
        assert cause in desk.call(READERS["encrypted key"].command, code=1), work


def test_the_head_of_a_request_to_the_server(org, serve):
    def status(headers):
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("GET", "/health", headers=headers)
        return connection.getresponse().status

    server = serve(org)
    assert status({"Cookie": "c" * 15 * KIB}) == 200
    assert status({"Cookie": "c" * 17 * KIB}) == 431
    # The client adds two of its own.
    assert status({f"x-{n}": "v" for n in range(98)}) == 200
    assert status({f"x-{n}": "v" for n in range(99)}) == 431
