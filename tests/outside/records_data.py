"""Records that other projects wrote, which may not be copied here."""

import json
import os
import shutil
from pathlib import Path

from stores.conftest import *  # noqa: F403
from stores.samples import EACH, on
from support import Bench

DATA = Path(os.environ["INTEROP_DATA"]) / "public"


def test_graphrags_table_is_signed_with_no_text(tmp_path):
    bench = Bench(tmp_path)
    shutil.copytree(DATA / "graphrag/text_unit_text.lance", tmp_path / "db/docs.lance")
    for path in (tmp_path / "db").rglob("*"):
        path.chmod(0o755)
    assert "--no-source" in bench.sign(code=2).stderr
    bench.sign("--no-source")
    assert bench.audit("--no-source")["verified_ok"] == 5


@on(EACH)
def test_the_records_of_chromadb_data_pipes_go_in_and_audit_clean(store):
    file = DATA / "chroma-data-pipes.metadata.jsonl"
    rows = list(map(json.loads, file.read_bytes().splitlines()))
    if hasattr(store, "server"):
        store.server.dimension = len(rows[0]["embedding"])
    names = {"embedding": "vector", "text_chunk": "text"}
    flags = ["--id-column", "payload.id"] * (type(store).__name__ == "Qdrant")
    store.ingest([{names.get(name, name): row[name] for name in row} for row in rows], *flags)
    assert store.audit(*flags)["verified_ok"] == len(rows) == 10
