"""The forms that chunks and vectors come in, and what is said of those that are broken."""

import gzip
import json
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

from support import MODEL, PROGRAM, rows

ROWS = [row | {"tags": "a, {b}\\"} for row in rows(6)]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
TABLE = pa.Table.from_pylist(ROWS)


def csv(some):
    lines = (f"{row['id']};{row['text']};{row['vector']};{row['tags']}\n" for row in some)
    return "id;text;vector;tags\n" + "".join(lines)


def stream(path):
    with pa.ipc.new_stream(path, TABLE.schema) as writer:
        writer.write(TABLE)


def shards(write):
    def make(folder):
        folder.mkdir()
        for name in ("_SUCCESS", ".part-0.crc", "part-9"):
            (folder / name).touch()
        for at in range(3):
            write(folder / f"part-{at}", ROWS[2 * at : 2 * at + 2])

    return make


FORMS = {
    "a.jsonl.gz": lambda path: path.write_bytes(gzip.compress(LINES.encode())),
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(csv(ROWS).encode("utf-16"))),
    "a.json": lambda path: path.write_text(json.dumps(ROWS)),
    "pretty.json": lambda path: path.write_text("\n" + json.dumps(ROWS, indent=2), "utf-8-sig"),
    "a.feather": lambda path: feather.write_feather(TABLE, path),
    "zstd.feather": lambda path: feather.write_feather(TABLE, path, compression="zstd"),
    "a.arrow": stream,
    "of-parquet": shards(lambda path, some: pq.write_table(pa.Table.from_pylist(some), path)),
    "of-json": shards(lambda path, some: path.write_text("\n".join(map(json.dumps, some)))),
    "of-csv": shards(lambda path, some: path.write_text(csv(some))),
}


def assert_stored(bench):
    assert bench.audit()["verified_ok"] == len(ROWS)
    assert [{name: row[name] for name in ROWS[0]} for row in bench.rows()] == ROWS


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same_rows(bench, name):
    FORMS[name](bench.folder / name)
    bench.ingest(name)
    assert_stored(bench)


@pytest.mark.parametrize("path", ["-", "/dev/stdin"])
def test_chunks_can_come_down_a_pipe(bench, path):
    command = [PROGRAM, "ingest", *bench.place(), "--chunks", path, "--model", MODEL]
    command += ["--private-key", "k.priv"]
    broken = subprocess.run(
        command, cwd=bench.folder, input=LINES + "{", text=True, capture_output=True
    )
    assert broken.returncode == 2 and "line 7" in broken.stderr and ".tmp" not in broken.stderr
    subprocess.run(command, cwd=bench.folder, input=LINES, text=True, check=True)
    assert_stored(bench)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_vectors_can_come_from_an_archive(bench, save):
    chunks = [{name: value for name, value in row.items() if name != "vector"} for row in ROWS]
    vectors = np.array([row["vector"] for row in ROWS], "f4")
    save(bench.folder / "two.npz", vectors, vectors)
    assert "arr_0, arr_1" in bench.ingest(chunks, "--vectors", "two.npz", code=2).stderr
    save(bench.folder / "v.npz", ids=np.arange(6), embeddings=vectors)
    bench.ingest(chunks, "--vectors", "v.npz")
    assert_stored(bench)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(ROWS[0] | {"id": 1.0}), "the id 1.0 is a float"),
        (json.dumps(ROWS[0] | {"page": float("nan")}), "it has NaN"),
        (json.dumps(ROWS[0] | {"vector": [1, float("-inf")]}), "it has Infinity"),
        (f'id,text,vector\na,b,"{np.arange(2000.0)}"', "cut short when it was exported"),
        (json.dumps(ROWS, indent=1)[:-2], "must hold only objects, and end with `]`"),
        (json.dumps([ROWS[0], 7]), "must hold only objects"),
        (json.dumps(ROWS) + json.dumps(ROWS), "must hold only objects"),
        (gzip.compress(LINES.encode())[:-20], "chunks"),
        (b"\xff" * 7 + b"\n", "Feather file: it is cut short"),
        (b"ARROW1\0\0" + b"\xff\xff\xff\x7fARROW1", "Feather file: it is cut short"),
    ],
    ids=range(10),
)
def test_an_error_names_the_true_cause(bench, content, cause):
    assert cause in bench.ingest(bench.write("chunks", content), code=2).stderr
    assert not (bench.folder / "db").exists()


def test_shards_that_differ_or_are_unfinished_are_refused(bench):
    FORMS["of-parquet"](folder := bench.folder / "shards")
    pq.write_table(TABLE.drop_columns("tags"), folder / "part-3")
    assert "part-3: its format or its columns differ" in bench.ingest("shards", code=2).stderr
    (folder / "_SUCCESS").unlink()
    (folder / "_temporary").mkdir()
    assert "has not finished" in bench.ingest("shards", code=2).stderr


def test_shards_are_read_in_the_order_of_their_numbers(bench):
    (bench.folder / "shards").mkdir()
    for at in range(12):
        bench.jsonl([{"id": at, "text": "t"}], f"shards/part-{at}.jsonl")
    bench.ingest("shards", "--vectors", bench.npy(np.arange(12, dtype="f4")[:, None]))
    assert [row["vector"] for row in bench.rows()] == [[row["id"]] for row in bench.rows()]
