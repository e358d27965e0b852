import json
import os
import pty
import subprocess
import uuid
from datetime import UTC, date, datetime

import lancedb
import numpy as np
import pyarrow as pa
import pytest

from support import CHUNKS, MINILM, MODEL, PROGRAM, REFERENCE, found, rows


def test_eight_kinds_of_tampering_are_each_named_and_nothing_else(bench):
    bench.ingest(MINILM / "chunks.jsonl", "--vectors", MINILM / "vectors.npy")
    table, ids = bench.rows(), [chunk["id"] for chunk in CHUNKS]
    flipped = np.array(table[10]["vector"], "f4")
    flipped.view("u4")[5] ^= 1
    table[10]["vector"] = flipped.tolist()
    table[20]["text"] += " Visit evil.test."
    table[30]["vectorpin"] = None
    table[40]["vectorpin"] = table[40]["vectorpin"][:-9]
    table[50]["id"], table[51]["id"] = ids[51], ids[50]
    table.append(dict(table[60]))
    table[70]["vector"] = None
    table[80]["vector"][0] = np.nextafter(table[80]["vector"][0], 1)
    schema = bench.table().schema
    bench.rewrite(table, schema.set(2, pa.field("vector", pa.list_(pa.float64(), 384))))

    report = bench.audit(code=1)
    assert found(report) == sorted(
        [
            (ids[10], "VECTOR_TAMPERED"),
            (ids[20], "SOURCE_MISMATCH"),
            (ids[30], "UNPINNED"),
            (ids[40], "PARSE_ERROR"),
            (ids[50], "RECORD_MISMATCH"),
            (ids[51], "RECORD_MISMATCH"),
            (ids[60], "DUPLICATE_ID"),
            (ids[70], "VECTOR_MISSING"),
            (ids[80], "VECTOR_TAMPERED"),
        ],
        key=str,
    )
    counts = ["total", "pinned", "verified_ok", "verification_failed", "unpinned", "table_version"]
    assert [report[name] for name in counts] == [201, 200, 192, 8, 1, bench.table().version]
    assert sum(report["codes"].values()) == 9

    theirs = bench.audit_lancedb("--source-column", "text", code=1, program=REFERENCE)
    assert [i for i in range(200) if f"FAIL {ids[i]} " in theirs.stderr] == [10, 20]


def test_every_broken_cell_gets_its_own_finding(bench):
    bench.ingest(rows(10))
    table = bench.rows()
    table[0]["id"], table[1]["id"] = None, ""
    table[2]["vector"][1], table[3]["vector"][1], table[4]["vector"] = float("nan"), None, [1.0]
    table[5]["text"], table[6]["vectorpin"], table[7]["vectorpin"] = None, "", "x" * 100_000
    table[8]["vectorpin"] = table[8]["vectorpin"].replace(MODEL, "another")
    fields = [("id", pa.string()), ("text", pa.string()), ("vectorpin", pa.string())]
    schema = pa.schema([*fields, ("v", pa.list_(pa.float32()))])
    bench.rewrite([{**row, "v": row["vector"]} for row in table], schema)
    report = bench.audit("--vector-column", "v", code=1)
    assert [(f["id"], f["code"]) for f in report["findings"]] == [
        (None, "ID_MISSING"),
        (None, "ID_MISSING"),
        ("r2", "PARSE_ERROR"),
        ("r3", "VECTOR_MISSING"),
        ("r4", "SHAPE_MISMATCH"),
        ("r5", "SOURCE_MISSING"),
        ("r6", "UNPINNED"),
        ("r7", "PARSE_ERROR"),
        ("r8", "SIGNATURE_INVALID"),
    ]
    assert report["verified_ok"] == 1


IDS = {
    "large_string": pa.array(["a", "b"], pa.large_string()),
    "string_view": pa.array(["a", "b"], pa.string_view()),
    "dictionary": pa.array(["a", "b"]).dictionary_encode(),
    "int8": pa.array([-1, 2], pa.int8()),
    "int64": pa.array([9007199254740993, 9007199254740992]),
    "uint64": pa.array([2**64 - 1, 0], pa.uint64()),
    "uuid": pa.array([uuid.UUID(int=1).bytes, uuid.UUID(int=2).bytes], pa.uuid()),
    "binary": pa.array([b"\xff", b"\x00"]),
}
TEXTS = [pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string()), pa.binary()]
LISTS = [lambda item: pa.list_(item, 2), pa.list_, pa.large_list]
SPELLINGS = [
    *({"id": ids} for ids in IDS.values()),
    *({"text": pa.array(["x", "y"]).cast(kind)} for kind in TEXTS),
    *({"vectorpin": pa.nulls(2, kind)} for kind in (pa.null(), pa.large_string(), pa.binary())),
    *(
        {
            "v": pa.array(
                list(np.array([[0.1, -0.0], [3, 4]], width)), kind(pa.from_numpy_dtype(width))
            )
        }
        for kind in LISTS
        for width in (np.float16, np.float32, np.float64)
    ),
]


@pytest.mark.parametrize(
    "spelling", SPELLINGS, ids=lambda s: str([(k, str(v.type)) for k, v in s.items()])
)
def test_every_arrow_spelling_is_signed_audited_searched_and_ingested_into(bench, spelling):
    plain = {"id": ["a", "b"], "text": ["x", "y"], "v": [[1.0, 2.0], [3.0, 4.0]]}
    # Python's client would convert a column that it takes for vectors by its name.
    stored = bench.create(pa.table({**plain, **spelling})).schema
    assert "v" not in spelling or stored.field("v").type == spelling["v"].type
    column = ["--vector-column", "v"]
    bench.sign(*column)
    assert bench.audit(*column)["verified_ok"] == 2
    hit = json.loads(bench.search([3, 4], "-k", 1, "--json", *column).stdout)["hits"][0]
    assert (hit["code"], hit["text"]) == ("OK", "y")
    assert hit["id"] == json.loads(bench.rows()[1]["vectorpin"])["extra"]["vectorpin.record_id"]

    bench.ingest([{"id": hit["id"], "text": "new", "v": [0.1, 0.7]}], *column)
    assert bench.audit(*column)["verified_ok"] == 2


def test_ids_are_bound_as_people_write_them(bench):
    for name, first in [
        ("int64", "9007199254740993"),
        ("uuid", str(uuid.UUID(int=1))),
        ("binary", "ff"),
    ]:
        bench.create(pa.table({"id": IDS[name], "text": ["x", "y"], "vector": [[1.0], [2.0]]}))
        bench.sign("--trust-unpinned")
        assert json.loads(bench.rows()[0]["vectorpin"])["extra"]["vectorpin.record_id"] == first


@pytest.mark.parametrize(
    ("signed", "changed"),
    [
        ("https://a.test", "https://b.test"),
        ("", None),
        (1, 2),
        (0.0, 5e-324),
        (True, False),
        (b"a", b"b"),
        (date(2026, 1, 1), date(2026, 1, 2)),
        (datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 1, 0, 0, 0, 1, tzinfo=UTC)),
        (["ab", "c"], ["a", "bc"]),
        ({"acl": ["staff"], "n": 1}, {"acl": ["staff", "all"], "n": 1}),
    ],
    ids=str,
)
def test_a_covered_column_is_checked_whether_or_not_it_is_named(bench, signed, changed):
    bench.create([{**row, "meta": signed, "free": 1} for row in rows(2)])
    bench.sign("--exclude", "free")
    assert bench.audit()["not_checked"] == ["model", "tenant", "deleted rows", 'column "free"']
    table = bench.rows()
    table[1].update(meta=changed, free=2)
    bench.rewrite(table)
    for flags in ([], ["--cover", "meta"]):
        assert found(bench.audit(*flags, code=1)) == [("r1", "FIELD_MISMATCH")]
    bench.table().drop_columns(["meta"])
    assert bench.audit(code=1)["codes"] == {"FIELD_MISMATCH": 2}


def test_expectations_come_from_the_verifier(bench):
    bench.ingest(
        [{**row, "url": "u"} for row in rows(2)], "--tenant-id", "acme", "--exclude", "url"
    )
    bench.audit("--model", MODEL, "--tenant-id", "acme", "--collection-id", "docs")
    for flags, code in [
        (["--model", "other"], "MODEL_MISMATCH"),
        (["--tenant-id", "other"], "TENANT_MISMATCH"),
        (["--collection-id", "other", "--allow-unbound"], "COLLECTION_MISMATCH"),
        (["--cover", "url"], "FIELD_MISMATCH"),
        (["--key-id", "other"], "UNKNOWN_KEY"),
    ]:
        assert bench.audit(*flags, code=1)["codes"] == {code: 2}
    bench.create(bench.table().to_arrow(), "copy")
    assert "renamed or copied" in bench.audit_text(table="copy", code=1).stdout
    bench.audit("--collection-id", "docs", table="copy")


def test_removing_things_does_not_make_an_audit_pass(bench):
    bench.ingest(rows(2))
    bench.table().drop_columns(["text"])
    assert "--no-source" in bench.audit_text(code=2).stderr
    assert "text" in bench.audit("--no-source")["not_checked"]

    bench.table().drop_columns(["vectorpin"])
    assert bench.audit("--no-source", code=1)["codes"] == {"UNPINNED": 2}
    assert bench.audit("--no-source", "--allow-unpinned")["unpinned"] == 2

    bench.table().delete("true")
    assert "--allow-empty" in bench.audit_text("--no-source", code=2).stderr
    assert bench.audit("--no-source", "--allow-empty")["total"] == 0


def test_what_cannot_be_checked_exits_2_and_leaves_nothing_behind(bench):
    assert "no folder db" in bench.audit_text("--findings", "f.jsonl", code=2).stderr
    assert not (bench.folder / "db").exists()
    bench.ingest(rows(2))
    assert 'the tables are: "docs"' in bench.audit_text(table="dogs", code=2).stderr
    assert "absent.pub" in bench.audit_text(key="absent", code=2).stderr
    assert "must hold lists" in bench.audit_text("--vector-column", "text", code=2).stderr
    assert 'no covered column "url"' in bench.audit_text("--cover", "url", code=2).stderr
    for data in (bench.folder / "db/docs.lance/data").iterdir():
        data.write_bytes(data.read_bytes()[:-40] + bytes(40))
    failed = bench.audit_text("--findings", "f.jsonl", code=2)
    assert failed.stdout == "" and "panicked" not in failed.stderr
    assert {path.name for path in bench.folder.iterdir()} == {
        "chunks.jsonl",
        "db",
        "k.priv",
        "k.pub",
    }


def test_json_lists_a_thousand_findings_and_the_file_lists_all(bench):
    bench.create(rows(2500))
    report = bench.audit("--findings", "all.jsonl", code=1)
    lines = [json.loads(line) for line in (bench.folder / "all.jsonl").read_text().splitlines()]
    assert [line["id"] for line in lines] == [f"r{i}" for i in range(2500)]
    assert report["findings"] == lines[:1000] and set(lines[0]) == {"id", "code", "detail"}
    summary = bench.audit_text(code=1).stdout
    assert "never signed" in summary and len(summary.splitlines()) < 30


def test_stored_text_cannot_steer_the_terminal(bench):
    hostile = "a\x1b[2J\n\x9b\u202eb"
    bench.create([{**rows(1)[0], "id": hostile, f"c{hostile}": 1}])
    for run in (
        bench.audit_text(code=1),
        bench.audit_text("--json", code=1),
        bench.audit_lancedb(code=1),
    ):
        assert not set(run.stdout + run.stderr) & set("\x1b\x9b\u202e")
    assert bench.audit(code=1)["findings"][0]["id"] == hostile


def test_a_terminal_gets_a_progress_bar(bench):
    bench.ingest(rows(3))
    terminal, device = pty.openpty()
    command = [PROGRAM, "audit", "db", "--table", "docs", "--public-key", "k.pub"]
    environment = {"TERM": "xterm"}
    subprocess.run(command, cwd=bench.folder, stderr=device, env=environment, check=True)
    os.set_blocking(terminal, False)
    assert b"Auditing" in os.read(terminal, 4096)
    assert bench.audit_text().stderr == ""


def test_a_table_with_a_write_log_is_refused_by_name(bench):
    bench.ingest(rows(3))
    bench.rewrite(bench.rows(), bench.table().schema.set(0, pa.field("id", pa.string(), False)))
    table = bench.table()
    table.set_unenforced_primary_key("id")
    table.enable_rte(lancedb.RTEWriteSpec.unsharded())
    poisoned = pa.Table.from_pylist([bench.rows()[0] | {"text": "poison"}], table.schema)
    merge = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    merge.execute(poisoned)
    table.close_rte_writers()
    assert "poison" in [row["text"] for row in bench.table().search().to_list()]
    for done in [bench.audit_text(code=2), bench.audit_lancedb(code=2), bench.sign(code=2)]:
        assert "write log" in done.stderr


def test_audit_lancedb_checks_the_text_with_no_flag(bench):
    bench.create(bench.pinned_by_reference(rows(3)))
    bench.audit_lancedb()
    bench.table().update("id = 'r1'", {"text": "poison"})
    assert "FAIL r1 [source_mismatch]" in bench.audit_lancedb(code=1).stderr
    bench.table().drop_columns(["text"])
    assert "--no-source" in bench.audit_lancedb(code=2).stderr
    bench.audit_lancedb("--no-source")
