"""The reference's audits, and each side reading the other's pins."""

import json

import numpy as np
import pinecone
import pytest
from vectorpin import Verifier
from vectorpin.adapters.chroma import ChromaAdapter
from vectorpin.adapters.pgvector import PgVectorAdapter
from vectorpin.adapters.pinecone import PineconeAdapter
from vectorpin.adapters.qdrant import QdrantAdapter

from servers.pinecone_mock import KEY
from stores.samples import minilm
from support import MODEL

TRUST = ["--public-key", "k.pub", "--key-id", "k", "--batch-size", 50]


def adapter(store):
    match type(store).__name__:
        case "Qdrant":
            return QdrantAdapter(store.client, store.name)
        case "Chroma":
            return ChromaAdapter(store.collection())
        case "Postgres":
            return PgVectorAdapter(store.connection, store.name)
    index = pinecone.Pinecone(api_key=KEY).Index(host=store.server.url)
    return PineconeAdapter(index, namespace=store.name)


def command(store):
    match type(store).__name__:
        case "Qdrant":
            url = store.location.replace("qdrant+", "").replace("qdrant:", "http:")
            return ["audit-qdrant", "--url", url, "--collection", store.name, *TRUST]
        case "Chroma":
            server = ["--host", "127.0.0.1", "--port", store.server.port]
            return ["audit-chroma", *server, "--collection", store.name, *TRUST]
    return ["audit-pgvector", "--dsn", store.location, "--table", store.name, *TRUST]


STORES = ["Qdrant cosine", "Chroma cosine", "Postgres jsonb", "Postgres text"]


@pytest.mark.parametrize("store", [*STORES, "Pinecone"], indirect=True)
def test_each_side_reads_the_others_pins(store):
    store.make(384)
    store.ingest(rows := minilm()[:40])
    theirs, texts = adapter(store), {row["id"]: row["text"] for row in rows}
    verifier = Verifier({"k": store.signer.public_key_bytes()})
    for id, text in texts.items():
        record = theirs.get(id)
        assert verifier.verify(record.pin, source=text, vector=record.vector)
        theirs.attach_pin(id, store.signer.pin(text, MODEL, np.asarray(record.vector)))
    assert store.audit(code=1)["codes"] == {"UNBOUND": 40}
    assert store.audit("--allow-unbound")["verified_ok"] == 40


@pytest.mark.parametrize("store", STORES[1:], indirect=True)
def test_the_references_command_prints_the_same(store):
    store.make(384)
    store.ingest(rows := minilm())
    assert store.run(*command(store)).stdout == store.reference(*command(store)).stdout
    store.edit(rows[3]["id"], vector=rows[4]["vector"])
    ours, theirs = store.run(*command(store), code=1), store.reference(*command(store), code=1)
    assert ours.stdout == theirs.stdout
    assert all(
        f"FAIL {rows[3]['id']} [vector_tampered]" in outcome.stderr for outcome in (ours, theirs)
    )


@pytest.mark.parametrize(
    ("store", "flag", "label"),
    [
        ("Qdrant", "--source-payload-key", "collection"),
        ("Chroma", "--source-metadata-key", "collection"),
        ("Postgres", "--source-column", "table"),
    ],
    indirect=["store"],
)
def test_the_text_can_be_elsewhere_or_left_unchecked(store, flag, label):
    store.make(384)
    store.put(rows := minilm()[:3])
    store.sign("--source-column", "url")
    counts = {"total": 3, "pinned": 3, "verified_ok": 3, "verification_failed": 0, "unpinned": 0}
    done = store.run(*command(store), "--no-source")
    assert json.loads(done.stdout) == {label: store.name, **counts}
    store.edit(rows[0]["id"], url="https://evil.test")
    done = store.run(*command(store), flag, "url", code=1)
    assert done.stderr.startswith(f"FAIL {rows[0]['id']} [source_mismatch]")


@pytest.mark.parametrize("store", ["Qdrant", "Chroma", "Postgres"], indirect=True)
def test_the_text_is_checked_with_no_flag(store):
    store.make(384)
    store.ingest(rows := minilm()[:3])
    store.run(*command(store))
    store.edit(rows[0]["id"], text="poison")
    done = store.run(*command(store), code=1)
    assert done.stderr.startswith(f"FAIL {rows[0]['id']} [source_mismatch]")


def test_a_dsn_may_be_keywords(open_store):
    store = open_store("Postgres")
    store.ingest(minilm()[:2])
    store.location = f"host=127.0.0.1 port={store.server.port} user=rag dbname={store.database}"
    assert json.loads(store.run(*command(store)).stdout)["verified_ok"] == 2


@pytest.mark.parametrize(
    "location",
    [
        "mysql://u:hunter2@db.test/d",
        "host=db.test password=hunter2",
        "postgresql:/u:hunter2@db.test/d",
        "u:hunter2@db.test/d",
        "db.test:6334",
    ],
)
def test_a_location_that_is_not_understood_is_not_repeated(open_store, location):
    store = open_store("Parquet")
    store.location = location
    error = store.ingest(minilm()[:1], code=2).stderr
    assert "postgresql://" in error and "hunter2" not in error
