import json

import chromadb
import pytest

from servers.web import Answer, proxy
from stores.samples import codes, minilm, small

STORE = "Chroma cosine"


@pytest.fixture
def front(store):
    """A proxy that the program then talks to."""
    with proxy(store.server.port) as web:
        store.location = f"chroma://127.0.0.1:{web.port}"
        yield web


def test_the_prediction_holds_and_unit_vectors_survive_being_written_again(store, front):
    store.make(384)
    store.ingest(minilm())
    assert not [request for request in front.requests if request.path.endswith("/update")]
    store.put(store.rows())
    assert store.audit()["verified_ok"] == 200


def test_a_foreign_pin_that_cosine_broke_gets_a_hint(store):
    store.make(384)
    store.put(store.pinned_by_reference(minilm(), bind=False))
    report = store.audit("--allow-unbound", code=1)
    assert 20 < report["verification_failed"] < 100
    assert all("cosine normalisation" in finding["detail"] for finding in report["findings"])


def test_metadata_is_flat_and_may_hold_the_text(store):
    extra = {"meta": {"page": 3}, "tags": ["a"], "n": 9007199254740993, "f": 2.0}
    flags = ["--source-column", "metadata.body"]
    store.ingest([small(1)[0] | extra], *flags, "--cover", "meta.page,tags,n,f")
    [row] = store.rows()
    assert (row["body"], row["meta"], row["tags"], row["n"]) == (
        "text 0",
        '{"page": 3}',
        ["a"],
        extra["n"],
    )
    assert store.audit(*flags)["intact"]
    assert (
        "only the whole" in store.sign(*flags, "--rotate", "--exclude", "meta.page", code=1).stdout
    )
    assert store.audit(code=1)["codes"] == {"SOURCE_MISSING": 1}
    assert "reserves" in store.ingest([small(1)[0] | {"chroma:document": "x"}], code=2).stderr


@pytest.mark.parametrize(
    ("change", "flags", "cause"),
    [
        ({f"c{n}": n for n in range(31)}, [], "with the pin"),
        ({"title": "x" * 8183}, [], '"title"'),
        ({"text": "x" * 16_385}, [], "its text"),
        ({"id": "x" * 129}, [], "its id"),
    ],
    ids=["pin", "value", "text", "id"],
)
def test_chroma_clouds_quotas_are_checked_before_writing(store, front, change, flags, cause):
    store.location += "?quotas=cloud&tenant=default_tenant&database=default_database"
    error = store.ingest([small(1)[0] | change], *flags, code=2).stderr
    assert "record 1" in error and cause in error and "Chroma Cloud allows" in error
    assert {request.method for request in front.requests} == {"GET"}


def test_a_deletion_cannot_slide_a_record_past_the_scan(store, front):
    store.ingest(rows := small(700))
    store.location += "?quotas=cloud"
    assert store.audit()["verified_ok"] == 700

    def hook(request, proceed):
        if request.body and request.json().get("offset") == 299:
            store.collection().delete([rows[0]["id"]])
            store.collection().delete([rows[1]["id"]])
            store.put(signed)
        return proceed()

    signed, front.hook = [store.by_id()[row["id"]] for row in rows[:2]], hook
    # Without a step back, the scan would pass over the record that takes its place.
    store.set_field(rows[300]["id"], "url", "https://evil.test")
    assert codes(store.audit(code=1)) == {rows[300]["id"]: "FIELD_MISMATCH"}


def test_cut_and_refused_answers_are_retried_and_short_ones_are_no_pass(store, front):
    store.ingest(small(3))
    faults = [Answer({}, 503), Answer({}, 429, {"Retry-After": 1}), Answer([0] * 99, is_cut=True)]
    front.hook = lambda request, proceed: faults.pop() if request.body and faults else proceed()
    assert store.audit()["verified_ok"] == 3 and not faults

    def drop_one(request, proceed):
        if b'"ids"' in request.body:
            request.body = json.dumps(request.json() | {"ids": request.json()["ids"][1:]}).encode()
            del request.headers["content-length"]
        return proceed()

    front.hook = drop_one
    assert "a scan returned 2" in store.audit_text(code=2).stderr


def test_a_key_tls_and_no_redirects(store, tls):
    store.ingest(small(2))
    with proxy(store.server.port, tls.files) as web:
        store.location = f"chroma+https://localhost:{web.port}"
        store.environment = {"CHROMA_API_KEY": "correct-horse"}
        assert "certificate" in store.audit_text(code=2).stderr and not web.requests
        assert store.audit("--ca-cert", tls.authority)["verified_ok"] == 2
        assert {request.headers["x-chroma-token"] for request in web.requests} == {"correct-horse"}

        web.requests.clear()
        web.hook = lambda *_: Answer("correct-horse", 307, {"Location": "/elsewhere"})
        error = store.audit_text("--ca-cert", tls.authority, code=2).stderr
        assert "307" in error and "correct-horse" not in error and len(web.requests) == 1


def test_another_database(store):
    admin = chromadb.AdminClient(store.client.get_settings())
    admin.create_database(store.name)
    store.environment = {"CHROMA_DATABASE": store.name}
    store.ingest(small(2))
    store.environment = {}
    assert "there is no table" in store.audit_text(code=2).stderr
    store.location += f"?database={store.name}"
    assert codes(store.audit()) == {}


def test_a_folder_is_answered_with_how_to_serve_it(store):
    chromadb.PersistentClient(store.folder / "folder").create_collection("docs")
    flags = ["--collection", "docs", "--public-key", "k.pub"]
    for command in ["audit-chroma", "--path"], ["audit"]:
        assert "chroma run --path folder" in store.run(*command, "folder", *flags, code=2).stderr


def test_chroma_clouds_tenant_and_database_come_from_the_key(store, front):
    def identity(databases):
        own = {"user_id": "u", "tenant": "default_tenant", "databases": databases}
        front.hook = lambda request, proceed: (
            Answer(own) if "identity" in request.path else proceed()
        )

    store.location += "?quotas=cloud"
    identity(["default_database"])
    store.ingest([small(1)[0] | {"title": "x" * 8182}])
    identity(["a", "b"])
    assert "give ?database=" in store.audit_text(code=2).stderr
