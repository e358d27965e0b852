"""Runs our program and the reference, and builds tables as Python users do."""

import json
import os
import subprocess
import sys
from pathlib import Path

import lancedb
import numpy as np
import pyarrow as pa
from vectorpin import Signer

ROOT = Path(__file__).parent.parent
MINILM = ROOT / "examples" / "minilm"
CHUNKS = [json.loads(line) for line in (MINILM / "chunks.jsonl").read_bytes().splitlines()]
VECTORS = np.load(MINILM / "vectors.npy")
MODEL = "all-MiniLM-L6-v2"
PROGRAMS = Path(os.environ["PROGRAMS"])
PROGRAM = PROGRAMS / "vectorpin"
REFERENCE = Path(sys.executable).with_name("vectorpin")


def rows(count, dimensions=4):
    """Small rows with the ids r0, r1 and so on."""
    vectors = np.random.default_rng(1).normal(size=(count, dimensions)).astype("f4")
    return [
        {"id": f"r{i}", "text": f"text {i}", "vector": v.tolist()} for i, v in enumerate(vectors)
    ]


def found(report):
    return sorted(((f["id"], f["code"]) for f in report["findings"]), key=str)


class Bench:
    """A folder with the key pair `k` and the database `db`, whose table is `docs`."""

    def __init__(self, folder):
        self.folder, self.environment = folder, {}
        self.signer = self.key("k")

    def place(self, table="docs"):
        return ["db", "--table", table]

    def key(self, name):
        signer = Signer.generate(name)
        self.write(f"{name}.priv", signer.private_key_bytes())
        self.write(f"{name}.pub", signer.public_key_bytes())
        return signer

    def write(self, name, content):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def jsonl(self, records, name="chunks.jsonl"):
        return self.write(name, "".join(json.dumps(record) + "\n" for record in records))

    def npy(self, array, name="vectors.npy"):
        np.save(self.folder / name, array)
        return name

    def run(self, *args, code=0, program=PROGRAM):
        done = subprocess.run(
            [program, *map(str, args)],
            cwd=self.folder,
            env=os.environ | self.environment,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def reference(self, *args, code=0):
        return self.run(*args, code=code, program=REFERENCE)

    def ingest(self, chunks, *args, code=0, table="docs"):
        chunks = self.jsonl(chunks) if isinstance(chunks, list) else chunks
        signer = ["--model", MODEL, "--private-key", "k.priv"]
        return self.run("ingest", *self.place(table), "--chunks", chunks, *signer, *args, code=code)

    def sign(self, *args, code=0, key="k", model=MODEL):
        signer = ["--model", model, "--private-key", f"{key}.priv"]
        return self.run("sign", *self.place(), *signer, *args, code=code)

    def sign_json(self, *args, **options):
        return json.loads(self.sign("--json", *args, **options).stdout)

    def audit_text(self, *args, code=0, key="k", table="docs"):
        trust = ["--public-key", f"{key}.pub"] if key else []
        return self.run("audit", *self.place(table), *trust, *args, code=code)

    def audit(self, *args, **options):
        return json.loads(self.audit_text("--json", *args, **options).stdout)

    def seal(self, *args, code=0, key="k", output="docs.seal"):
        flags = ["--private-key", f"{key}.priv", "--output", output, "--json"]
        return json.loads(self.run("seal", *self.place(), *flags, *args, code=code).stdout)

    def unseal(self, *ids, flags=(), code=0):
        """Runs `vectorpin delete`."""
        named = [f"--id={id}" for id in ids]
        flags = ["--private-key", "k.priv", "--seal", "docs.seal", "--json", *flags]
        return self.run("delete", *self.place(), *named, *flags, code=code)

    def audit_lancedb(self, *args, code=0, program=PROGRAM):
        flags = ["--uri", "db", "--table", "docs", "--public-key", "k.pub", "--key-id", "k"]
        return self.run("audit-lancedb", *flags, *args, code=code, program=program)

    def search(self, vector, *args, code=0):
        query = self.write("query.json", json.dumps([float(x) for x in vector]))
        flags = ["--vector", query, "--public-key", "k.pub"]
        return self.run("search", *self.place(), *flags, *args, code=code)

    def create(self, data, name="docs", **options):
        return lancedb.connect(self.folder / "db").create_table(
            name, data, mode="overwrite", **options
        )

    def table(self, name="docs"):
        return lancedb.connect(self.folder / "db").open_table(name)

    def rows(self):
        return self.table().to_arrow().to_pylist()

    def rewrite(self, records, schema=None):
        """Replaces the table's rows, as someone with write access and no key could."""
        self.create(
            pa.Table.from_pylist(records, schema or self.table().schema), on_bad_vectors="null"
        )

    def pinned_by_reference(self, records, bind=False):
        def pin(record):
            extra = {"vectorpin.record_id": record["id"], "vectorpin.collection_id": "docs"}
            vector = np.array(record["vector"], "f4")
            return self.signer.pin(record["text"], MODEL, vector, extra=extra if bind else None)

        return [{**record, "vectorpin": pin(record).to_json()} for record in records]
