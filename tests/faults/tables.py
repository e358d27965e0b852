"""Jobs on a store, and what it holds as its own client and the reference's verifier see it."""

import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
from vectorpin import Pin, Verifier

from faults import disk
from faults.link import Link, Point
from identities import ENVIRONMENT
from stores import kinds
from stores.samples import small
from support import MODEL, PROGRAM

ON_DISK = ["Lance", "Parquet", "Faiss"]
SERVED = ["Postgres", "Chroma", "Qdrant", "Pinecone l2"]
# On the wire, every text has the first of these and every pin the second.
TEXT, PIN = b"Passage ", MODEL.encode()
SIGNER = ["--model", MODEL, "--private-key", "k.priv", "--timestamp", "2026-01-01T00:00:00Z"]


def passages(count):
    return [row | {"text": f"Passage {at}"} for at, row in enumerate(small(count))]


def revised(rows):
    return [
        row | {"text": f"{row['text']}, revised", "vector": [-x for x in row["vector"]]}
        for row in rows
    ]


def ingest(store, rows, *flags):
    return ["ingest", *store.place(), "--chunks", store.jsonl(rows, "job.jsonl"), *SIGNER, *flags]


def sign(store, *flags):
    return ["sign", *store.place(), *SIGNER, *flags]


def seal(store, *flags):
    return ["seal", *store.place(), "--private-key", "k.priv", "--output", "docs.seal", *flags]


def contents(rows):
    """All but the pin, by id. No id may be there twice."""
    by_id = {
        row["id"]: (row["text"], row.get("url"), np.array(row["vector"], "f4").tolist())
        for row in rows
    }
    assert len(by_id) == len(rows)
    return by_id


def pinned(rows):
    return {row["id"] for row in rows if row.get("vectorpin")}


def verified(store, rows):
    verifier = Verifier({"k": store.signer.public_key_bytes()})

    def verifies(row):
        return verifier.verify(
            Pin.from_json(row["vectorpin"]),
            source=row["text"],
            vector=np.array(row["vector"], "f4"),
            expected_record_id=row["id"],
            expected_collection_id=store.name,
        ).ok

    return {row["id"] for row in rows if row.get("vectorpin") and verifies(row)}


def check_between(store, before, after):
    """Each row is as it was or as it should become, and every pin holds. Gives the rows."""
    rows, before, after = store.rows(), contents(before), contents(after)
    now = contents(rows)
    assert before.keys() <= now.keys()
    assert [id for id in now if now[id] not in (before.get(id), after.get(id))] == []
    assert verified(store, rows) == pinned(rows)
    return rows


def check_finished(store, expected):
    rows = store.rows()
    assert contents(rows) == contents(expected)
    assert verified(store, rows) == contents(expected).keys()


@contextmanager
def linked(store):
    """Within the block, our program reaches `store` through the link. Its own client does not."""
    direct = store.location
    is_pinecone = isinstance(store, kinds.Pinecone)
    port = store.server.port if is_pinecone else urlsplit(direct).port
    with Link(port) as link:
        store.location = direct.replace(f":{port}", f":{link.port}")
        store.location += f"?host=http://127.0.0.1:{link.port}" * is_pinecone
        store.location += "?sslmode=disable" * isinstance(store, kinds.Postgres)
        yield link
    store.location = direct


def over_link(store, job, point, fault):
    """Runs `job(store)`. At `point`, `fault` is to `kill` it, to `drop` it, or a function."""
    with linked(store) as link:
        # Traffic waits for the lock, so the job cannot get to the point before it is set.
        with link.lock:
            process = subprocess.Popen(
                [PROGRAM, *job(store)],
                cwd=store.folder,
                env=ENVIRONMENT | store.environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            action = {"kill": process.kill, "drop": lambda: None}.get(fault, fault)
            link.arm(point, action, cuts=not callable(fault))
        try:
            process.output = process.communicate(timeout=disk.PATIENCE)[0]
        finally:
            process.kill()
        print(f"{fault} at {point}: {process.output}")
        link.check_struck()
    assert process.returncode in ([-9] if fault == "kill" else [0, 1, 2])
    return process


def raced(store, job, meddle):
    """Runs `job(store)`, and `meddle` once it has read its rows and is about to update them."""
    if not isinstance(store, kinds.Whole):
        return over_link(store, job, Point("request", PIN), meddle)

    def is_point(step):
        if isinstance(store, kinds.Lance):
            return step.kind == "publish" and step.path.suffix == ".manifest"
        return step.kind == "sync"

    process = disk.held(store.folder, [PROGRAM, *job(store)], is_point, meddle)
    print(process.output)
    assert process.returncode in (0, 1, 2)
    return process


class Writer:
    """Another client of a store. It changes a LanceDB table row by row, and not by replacing it."""

    def __init__(self, store):
        self.store, self.is_lance = store, isinstance(store, kinds.Lance)

    def edit(self, id, **changes):
        if not self.is_lance:
            return self.store.edit(id, **changes)
        self.store.table(self.store.name).update(f"id = '{id}'", changes)

    def add(self, rows):
        if not self.is_lance:
            return self.store.put(rows)
        self.store.table(self.store.name).add(rows)

    def delete(self, id):
        if not self.is_lance:
            return self.store.delete(id)
        self.store.table(self.store.name).delete(f"id = '{id}'")
