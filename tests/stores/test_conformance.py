"""Every adapter runs the one suite in `pinproof_store::conformance`. Its server is started here."""

import pytest

from support import PROGRAMS

STORES = ["Lance", "Parquet", "Npy", "Faiss", "Qdrant", "Postgres", "Chroma", "Pinecone l2"]


@pytest.mark.parametrize("store", STORES, indirect=True)
def test_the_adapter_conforms(store):
    done = store.run(store.location, store.name, program=PROGRAMS / "examples/conformance")
    assert done.stdout == "The store conforms.\n"
