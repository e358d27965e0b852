import base64
import json

import pyarrow as pa
from lancedb.index import IvfPq

from support import found, rows


def pins(bench):
    return {row["id"]: row["vectorpin"] for row in bench.rows()}


def jwk(signer, **window):
    x = base64.urlsafe_b64encode(signer.public_key_bytes()).rstrip(b"=").decode()
    return {"kty": "OKP", "crv": "Ed25519", "kid": signer.key_id, "x": x, **window}


def test_a_fragmented_table_with_deletions_is_signed_in_two_commits(bench):
    records = [{**row, "page": i} for i, row in enumerate(rows(6000))]
    table = bench.create(records[:5000])
    for start in range(5000, 6000, 250):
        table.add(records[start : start + 250])
    table.delete("page % 7 = 0 OR (page >= 5250 AND page < 5500)")
    before, version = bench.rows(), bench.table().version

    dry = bench.sign("--dry-run").stdout
    assert f"would sign {len(before):,} rows" in dry and "trusts the table's contents" in dry
    assert bench.table().version == version

    assert "trusts the table's contents" in bench.sign().stdout
    assert bench.table().version == version + 2
    assert [{k: v for k, v in row.items() if k != "vectorpin"} for row in bench.rows()] == before
    assert bench.audit()["verified_ok"] == len(before)

    assert bench.sign_json()["kept"] == len(before)
    assert bench.table().version == version + 2


def test_an_index_survives_signing(bench):
    records = rows(300, 16)
    bench.create(records).create_index(
        "vector", config=IvfPq("cosine", num_partitions=2, num_sub_vectors=2)
    )
    bench.sign()
    table = bench.table()
    assert table.index_stats(table.list_indices()[0].name).num_indexed_rows == 300
    hits = json.loads(bench.search(records[7]["vector"], "--json").stdout)["hits"]
    assert [hit["code"] for hit in hits] == ["OK"] * 10
    assert hits[0]["id"] == "r7" and abs(hits[0]["distance"]) < 1e-6
    table.optimize()
    assert bench.audit()["verified_ok"] == 300


def test_after_an_upsert_only_the_new_row_is_signed_and_only_on_request(bench):
    records = rows(3)
    bench.ingest(records[:2])
    upsert = (
        bench.table().merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    )
    upsert.execute([{**records[1], "text": "edited"}, records[2]])
    assert found(bench.audit(code=1)) == [("r1", "SOURCE_MISMATCH"), ("r2", "UNPINNED")]
    before = pins(bench)

    stop = bench.sign(code=1).stdout
    assert "r2 [UNPINNED]" in stop and "--trust-unpinned" in stop
    assert pins(bench) == before

    assert found(bench.sign_json("--trust-unpinned", "--rotate", code=1)) == [
        ("r1", "SOURCE_MISMATCH")
    ]
    assert found(bench.audit(code=1)) == [("r1", "SOURCE_MISMATCH")]
    assert {**pins(bench), "r2": None} == before

    assert bench.sign_json("--resign-failing")["overwritten"] == 1
    bench.audit()


def test_signing_neither_multiplies_nor_skips_rows(bench):
    records = rows(7)
    records[1]["id"], records[2]["id"] = "r0", None
    records[3]["vector"], records[4]["vector"][0], records[5]["text"] = None, float("inf"), None
    schema = pa.schema(
        [("id", pa.string()), ("text", pa.string()), ("vector", pa.list_(pa.float32(), 4))]
    )
    bench.rewrite(records, schema)
    report = bench.sign_json(code=1)
    assert [(f["id"], f["code"]) for f in report["findings"]] == [
        ("r0", "DUPLICATE_ID"),
        (None, "ID_MISSING"),
        ("r3", "VECTOR_MISSING"),
        ("r4", "PARSE_ERROR"),
        ("r5", "SOURCE_MISSING"),
    ]
    assert [row["vectorpin"] is not None for row in bench.rows()] == [1, 1, 0, 0, 0, 0, 1]
    assert bench.audit(code=1)["codes"] == {"DUPLICATE_ID": 1, "ID_MISSING": 1, "UNPINNED": 4}


def test_rotation_keeps_all_that_was_bound_and_leaves_failing_rows(bench):
    signed = ["--tenant-id", "acme", "--cover", "url"]
    bench.ingest(
        [{**row, "url": "u"} for row in rows(3)], *signed, "--model-hash", "sha256:" + "0" * 64
    )
    bench.table().update("id = 'r1'", {"url": "evil"})
    before = pins(bench)
    new = bench.key("new")

    assert bench.sign_json(key="new")["unchecked"] == 3
    assert bench.sign_json("--rotate", key="new", code=1)["codes"] == {"UNKNOWN_KEY": 3}
    rotate = ["--rotate", "--public-key", "k.pub"]
    assert (
        bench.sign_json(*rotate, key="new", model="other", code=1)["codes"]["MODEL_MISMATCH"] == 2
    )
    assert (
        bench.sign_json(*rotate, "--tenant-id", "b", key="new", code=1)["codes"]["TENANT_MISMATCH"]
        == 2
    )
    assert pins(bench) == before

    report = bench.sign_json(*rotate, key="new", code=1)
    assert (report["rotated"], found(report)) == (2, [("r1", "FIELD_MISMATCH")])
    old, rotated = json.loads(before["r0"]), json.loads(pins(bench)["r0"])
    assert {name for name in old if old[name] != rotated[name]} - {"ts"} == {"kid", "sig"}
    assert found(bench.audit(*signed, key="new", code=1)) == [("r1", "UNKNOWN_KEY")]

    ring = bench.write("ring.json", json.dumps({"keys": [jwk(bench.signer), jwk(new)]}))
    assert found(bench.audit("--keyring", ring, key=None, code=1)) == [("r1", "FIELD_MISMATCH")]


def test_rotation_binds_the_references_pins_only_on_request(bench):
    bench.create(bench.pinned_by_reference(rows(2)))
    bench.key("new")
    rotate = ["--rotate", "--public-key", "k.pub"]
    assert bench.sign_json(*rotate, key="new", code=1)["codes"] == {"UNBOUND": 2}
    assert bench.sign_json("--rotate", "--allow-unbound")["rotated"] == 2
    bench.audit()


def test_a_key_outside_its_window_neither_verifies_nor_rotates_nor_signs(bench):
    bench.ingest(rows(1), "--timestamp", "2026-01-01T00:00:00Z")
    bench.key("new")
    ring = {"keys": [jwk(bench.signer, valid_until="2026-01-01T01:00:00+01:00")]}
    flags = ["--keyring", bench.write("ring.json", json.dumps(ring))]
    assert bench.audit(*flags, key=None, code=1)["codes"] == {"KEY_EXPIRED": 1}
    assert bench.sign_json("--rotate", *flags, key="new", code=1)["codes"] == {"KEY_EXPIRED": 1}
    assert (
        "is valid before"
        in bench.sign(*flags, "--timestamp", "2026-02-01T00:00:00Z", code=2).stderr
    )


def test_a_job_that_cannot_work_changes_nothing(bench):
    version = bench.create(rows(2)).version
    bench.key("new")
    for flags, cause in [
        (["--pin-column", "text"], "cannot both hold the pins"),
        (["--source-column", "body"], 'no text column "body"'),
        (["--cover", "url"], 'no covered column "url"'),
        (["--public-key", "new.pub", "--old-key-id", "k"], "another key under the id"),
    ]:
        assert cause in bench.sign(*flags, code=2).stderr
    assert bench.table().version == version


def test_sign_says_what_it_signs_over_and_what_it_leaves_unbound(bench):
    bench.ingest([{**row, "url": "u"} for row in rows(2)], "--exclude", "url")
    assert bench.sign_json("--tenant-id", "acme")["differing"] == 2
    bench.table().update("id = 'r1'", {"text": "edited"})
    bench.key("new")
    assert bench.sign_json("--resign-failing", key="new", code=1)["codes"] == {"UNKNOWN_KEY": 2}
    done = bench.sign("--resign-failing")
    assert "signing over r1 [SOURCE_MISMATCH]" in done.stdout and '"url" change' in done.stderr
