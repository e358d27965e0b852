"""The README's first command, and the build with one store that it makes."""

import os
from pathlib import Path

import pytest

from support import PROGRAMS

LIGHT = Path(os.environ["LIGHT_PROGRAMS"])


@pytest.mark.parametrize(("store", "programs"), [("files", LIGHT), ("lancedb", PROGRAMS)])
def test_the_demo_catches_its_changes_and_can_run_again(bench, store, programs):
    for _ in range(2):
        shown = bench.run(store, programs, "demo", program=programs / "examples/demo").stdout
        assert "is intact. 200 rows" in shown and "FAILED with 3 findings" in shown
        assert "AUDIENCE_MISMATCH" in shown


@pytest.mark.parametrize(
    ("feature", "command"),
    [
        ("lancedb", "audit db --table docs"),
        ("qdrant", "audit qdrant://127.0.0.1:1 --collection docs"),
        ("chroma", "audit chroma://127.0.0.1:1 --collection docs"),
        ("pgvector", "audit postgresql://127.0.0.1:1/rag --table docs"),
        ("pinecone", "audit pinecone://rag --namespace docs"),
        ("lancedb", "audit-lancedb --uri db --table docs --key-id k"),
        ("qdrant", "audit-qdrant --url http://127.0.0.1:1 --collection docs --key-id k"),
    ],
)
def test_a_build_without_a_store_names_the_feature(bench, feature, command):
    done = bench.run(*command.split(), "--public-key", "k.pub", code=2, program=LIGHT / "vectorpin")
    assert f"--features {feature}" in done.stderr
