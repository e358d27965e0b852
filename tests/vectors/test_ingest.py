import csv
import io
import json
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import found, rows


def content(bench):
    stored = [{k: v for k, v in row.items() if k != "vectorpin"} for row in bench.rows()]
    return sorted(stored, key=lambda row: row["id"])


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("vectors_apart", [False, True])
def test_every_format_gives_the_same_table_and_a_second_run_adds_nothing(
    bench, kind, vectors_apart
):
    records = rows(3)
    records[0].update(id='it\'s "007"', text=' a,b;\r\n"c" é ')
    given = [
        {k: v for k, v in row.items() if not (vectors_apart and k == "vector")} for row in records
    ]
    if kind == "jsonl":
        bench.jsonl(given)
    elif kind == "csv":
        text = io.StringIO()
        writer = csv.DictWriter(text, list(given[0]))
        writer.writeheader()
        writer.writerows(given)
        bench.write("chunks.csv", text.getvalue())
    else:
        pq.write_table(pa.Table.from_pylist(given), bench.folder / "chunks.parquet")
    flags = ["--vectors", bench.npy(np.array([r["vector"] for r in records], "f4"))] * vectors_apart
    for added in (3, 0):
        assert json.loads(bench.ingest(f"chunks.{kind}", *flags, "--json").stdout)["added"] == added
        assert content(bench) == records
        assert bench.audit()["verified_ok"] == 3


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f2", ">f4", ">f8", "<i4"])
def test_npy_reads_right_in_every_layout(bench, dtype, order):
    matrix = np.array(np.arange(7500).reshape(2500, 3) % 997, dtype, order=order)
    bench.ingest([{"id": i, "text": "t"} for i in range(2500)], "--vectors", bench.npy(matrix))
    assert [row["vector"] for row in content(bench)] == matrix.tolist()


def test_half_precision_is_signed_as_stored_and_overflow_is_refused(bench):
    # Rounded straight from f64, the first element would go up and not to the even neighbour.
    vector = [1 + 2**-11 + 2**-30, -1e-30]
    bench.ingest(
        [{"id": "a", "text": "t"}], "--vectors", bench.npy(np.array([vector])), "--dtype", "f16"
    )
    assert bench.table().schema.field("vector").type == pa.list_(pa.float16(), 2)
    assert str([float(x) for x in bench.rows()[0]["vector"]]) == "[1.0, -0.0]"
    bench.audit()
    refusal = bench.ingest([{"id": "big", "text": "t", "vector": [70000, 0.5]}], code=2).stderr
    assert 'record 1 (id "big")' in refusal and "too large for Float16" in refusal


def test_values_take_the_types_of_an_existing_table(bench):
    meta = {"tags": ["x"], "page": 1}
    old = {
        "id": 1,
        "text": "t",
        "vector": [1.0, 2.0],
        "meta": meta,
        "at": datetime(2026, 1, 1),
        "kept": "k",
    }
    bench.create([old])
    new = {
        "ID": "2",
        "Text": "u",
        "vector": [3, 4],
        "meta": meta,
        "at": "2026-02-03T04:05:06",
        "url": "v",
    }
    bench.ingest([new, {**new, "ID": "1"}], "--cover", "meta,at,url")
    stored = {
        **old,
        "text": "u",
        "vector": [3.0, 4.0],
        "at": datetime(2026, 2, 3, 4, 5, 6),
        "url": "v",
    }
    assert content(bench) == [stored, {**stored, "id": 2, "kept": None}]
    assert bench.audit("--cover", "meta,at,url")["verified_ok"] == 2

    for change, column in [
        ({"ID": "007"}, "id"),
        ({"meta": {"lost": 1}}, "meta"),
        ({"at": "soon"}, "at"),
    ]:
        assert f'column "{column}"' in bench.ingest([{**new, **change}], code=2).stderr


def test_a_json_column_is_written_as_json_and_covered(bench):
    bench.create(pa.Table.from_pylist(rows(1)).append_column("meta", pa.array(["{}"], pa.json_())))
    records = [{**rows(1)[0], "meta": {"b": 1, "a": [2]}}]
    bench.ingest(records)
    assert json.loads(bench.rows()[0]["meta"]) == records[0]["meta"]
    bench.audit("--cover", "meta")


def test_columns_and_tables_can_have_odd_names(bench):
    names = {"id": "Doc ID", "text": "select", "vector": "my-vector"}
    flags = ["--id-column", "Doc ID", "--source-column", "select", "--vector-column", "my-vector"]
    flags += ["--pin-column", "It's a pin"]
    for _ in range(2):
        bench.ingest([{names[k]: v for k, v in row.items()} for row in rows(2)], *flags)
    bench.key("new")
    bench.sign("--rotate", "--public-key", "k.pub", *flags, key="new")
    assert bench.audit(*flags, key="new")["verified_ok"] == 2
    assert found(json.loads(bench.search([0] * 4, "--json", *flags, code=1).stdout)) == [
        ("r0", "UNKNOWN_KEY"),
        ("r1", "UNKNOWN_KEY"),
    ]
    assert "../up" in bench.ingest(rows(1), table="../up", code=2).stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"id": "r0"}, 'record 3000 (id "r0"): record 1 has the same id'),
        ({"id": None}, 'record 3000: it has no value for "id"'),
        ({"text": None}, 'record 3000 (id "r2999"): it has no value for "text"'),
        ({"vector": None}, 'it has no value for "vector"'),
        ({"vector": [1, 2]}, "its vector has 2 elements, and the table's have 4"),
        ({"vector": [1, 2, 3, 1e39]}, "element 3 of its vector"),
        ({"vector": [1, 2, 3, "4"]}, "element 3 of the vector"),
        ({"vector": [1, 2, 3, float("nan")]}, "line 3000"),
    ],
    ids=str,
)
def test_one_bad_record_is_named_and_nothing_is_written(bench, change, cause):
    records = rows(3000)
    records[-1].update(change)
    assert cause in bench.ingest(records, code=2).stderr
    assert not (bench.folder / "db").exists()


def test_vectors_must_line_up_with_chunks(bench):
    chunks, matrix = [{"id": "a", "text": "t"}], np.zeros((2, 4), "f4")
    assert (
        "2 vectors, and there are 1"
        in bench.ingest(chunks, "--vectors", bench.npy(matrix), code=2).stderr
    )
    assert "in one place" in bench.ingest(rows(2), "--vectors", "vectors.npy", code=2).stderr
    assert "--vectors" in bench.ingest(chunks, code=2).stderr


@pytest.mark.parametrize(
    ("kind", "fits", "loses"),
    [
        (pa.struct([("a", pa.int8())]), {"a": 2}, {"a": 2, "c": "lost"}),
        (pa.struct([("a", pa.string())]), {"a": "x"}, {"b": "x"}),
        (pa.struct([("page", pa.int64())]), '{"page": 2}', '{"page": 2.9}'),
        (pa.map_(pa.string(), pa.int64()), '{"k": 2}', '{"k": 2.9}'),
        (pa.list_(pa.int8()), [1, 2], [1, 300]),
        (pa.list_(pa.int64()), [1.0], [1.7]),
        (pa.float32(), 0.1, 1e300),
        (pa.float32(), "0.1", "1e300"),
        (pa.date32(), datetime(2026, 1, 2), datetime(2026, 1, 2, 3)),
        (pa.timestamp("s"), "2026-01-02T03:04:05", "2026-01-02T03:04:05.6"),
        (pa.decimal128(5, 1), "1.2", "1.26"),
    ],
    ids=str,
)
def test_a_value_is_never_cut_to_fit(bench, kind, fits, loses):
    bench.create(pa.Table.from_pylist(rows(1)).append_column("meta", pa.nulls(1, kind)))
    for value, code in [(fits, 0), (loses, 2)]:
        pq.write_table(pa.Table.from_pylist([{**rows(1)[0], "meta": value}]), bench.folder / "c")
        assert ('column "meta"' in bench.ingest("c", code=code).stderr) == bool(code)
        assert bench.rows()[0]["meta"] is not None


def test_a_slip_of_the_flags_loses_nothing_unannounced(bench):
    records = [{**row, "url": "u"} for row in rows(2)]
    bench.ingest(records, "--exclude", "url", "--tenant-id", "acme")
    assert "other values than pins" in bench.ingest(records, "--pin-column", "url", code=2).stderr
    assert "another precision" in bench.ingest(records, "--dtype", "f16", code=2).stderr
    assert "looks like a key" in bench.audit_text("--findings", "k.priv", code=2).stderr
    (bench.folder / "link").symlink_to("k.priv")
    assert "looks like a key" in bench.audit_text("--findings", "link", code=2).stderr
    assert (bench.folder / "k.priv").read_bytes() == bench.signer.private_key_bytes()
    warnings = bench.ingest(records).stderr
    assert "bind a tenant" in warnings and 'let "url" change' in warnings


@pytest.mark.parametrize("name", ["meta.url", "_distance"])
def test_a_column_that_lancedb_cannot_use_is_named(bench, name):
    assert f'column name "{name}"' in bench.ingest([{**rows(1)[0], name: 1}], code=2).stderr
    assert not (bench.folder / "db").exists()


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("last", ['he said "no" twice', 'it is 5"', "no quote"])
def test_a_stray_quote_is_an_error_on_its_line_and_never_costs_rows(bench, separator, last):
    lines = [["id", "text", "vector"], ["a", "fine", "[1]"], ["b", '"Hello', "[2]"]]
    lines += [["c", "between", "[3]"], ["d", last, "[4]"]]
    chunks = bench.write("chunks.csv", "".join(separator.join(line) + "\n" for line in lines))
    refusal = bench.ingest(chunks, code=2).stderr
    assert "line 3" in refusal and "quote" in refusal
    assert not (bench.folder / "db").exists()


def test_a_second_pin_in_a_row_must_be_excluded_from_the_first(bench):
    bench.create([row | {"image": row["vector"][::-1]} for row in rows(2)])
    second = ["--vector-column", "image", "--pin-column", "image_pin"]
    bench.sign()
    assert "other pins cover every field" in bench.sign(*second, code=2).stderr
    bench.sign("--rotate", "--exclude", "image_pin")
    bench.sign(*second, "--exclude", "vectorpin", "--trust-unpinned")
    assert bench.audit()["intact"] and bench.audit(*second)["intact"]
