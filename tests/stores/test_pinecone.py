"""These run against a mock, so they show only that we follow the published API."""

import copy
import json

import pytest

from servers.pinecone_mock import DEFAULT, KEY
from servers.web import Answer
from stores.samples import codes, minilm, small

STORE = "Pinecone"


def sent(store, path):
    return [request for request in store.server.requests if request.path == path]


def test_namespaces_are_apart_and_bound(store):
    for store.name in "a", "b":
        store.ingest(small(2))
    assert "other namespaces" in store.audit()["not_checked"]
    namespaces = store.server.namespaces
    namespaces["b"] = namespaces[DEFAULT] = namespaces["a"]
    assert store.audit(code=1)["codes"] == {"COLLECTION_MISMATCH": 2}
    done = store.run("audit", store.location, "--public-key", "k.pub", code=1)
    assert 'the collection "a", not "rag"' in done.stdout
    store.name = "c"
    assert 'the tables are: "__default__", "a", "b"' in store.audit_text(code=2).stderr


def test_the_host_can_be_given_and_a_missing_index_or_key_is_named(store):
    store.location = "pinecone://other"
    assert 'no index "other"' in store.ingest(small(1), code=2).stderr
    store.location, store.environment = (
        f"pinecone://rag?host={store.server.url}",
        {"PINECONE_API_KEY": ""},
    )
    assert "check the API key" in store.ingest(small(1), code=2).stderr
    store.ingest(small(1), "--api-key", KEY)
    assert len(store.rows()) == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"text": "x" * 40_700}, "Pinecone allows 40960"),
        ({"id": "é"}, "ASCII"),
        ({"id": "x" * 513}, "ASCII"),
        ({"vector": [0, 0, 0, 0]}, "all zeros"),
        ({"n": 2**53 + 1}, "would round"),
    ],
    ids=["size", "id", "long id", "zeros", "integer"],
)
def test_what_pinecone_cannot_hold_is_refused_before_writing(store, change, cause):
    good, bad = small(2)
    error = store.ingest([good, bad | change], code=2).stderr
    assert "record 2" in error and cause in error
    assert not sent(store, "/vectors/upsert")


def test_sign_names_a_record_with_no_room_for_its_pin_and_signs_the_rest(store):
    good, full = small(2)
    store.put([good, full | {"text": "x" * 40_700}])
    report = store.sign_json(code=1)
    assert (report["pinned"], codes(report)) == (1, {full["id"]: "NO_ROOM"})


def test_large_records_long_ids_and_many_hits_are_split_to_fit(store):
    store.make(384)
    rows = [row | {"id": row["id"] + "/&+%#" * 90, "text": "x" * 39_000} for row in minilm()[:120]]
    store.ingest(rows)
    assert len(sent(store, "/vectors/upsert")) == 3 and store.audit()["verified_ok"] == 120
    hits = json.loads(store.search(rows[9]["vector"], "-k", 120, "--json").stdout)["hits"]
    assert (len(hits), hits[0]["id"]) == (120, rows[9]["id"])


def test_integers_that_come_back_as_floats_raise_no_alarm(store):
    store.ingest([small(1)[0] | {"page": 7, "meta": {"a": 1}}], "--cover", "page,meta")
    [row] = store.rows()
    assert (repr(row["page"]), type(row["vectorpin"])) == ("7.0", str)
    assert store.audit()["verified_ok"] == 1


def test_a_write_that_shows_late_is_waited_for(store):
    store.ingest(small(1))
    server, old = store.server, copy.deepcopy(store.server.namespaces)

    def hook(request, proceed):
        if request.path != "/vectors/fetch" or len(sent(store, request.path)) > 6:
            return proceed()
        new, server.namespaces = server.namespaces, old
        answer, server.namespaces = proceed(), new
        return answer

    server.hook = hook
    store.ingest([row | {"text": "new"} for row in small(2)])
    # The record that existed is updated once, and its pin needs no second try.
    assert [len(sent(store, f"/vectors/{call}")) for call in ("fetch", "update")] == [7, 1]
    assert store.audit()["verified_ok"] == 2


def test_throttling_is_waited_out_and_a_list_that_ends_early_is_no_pass(store):
    store.ingest(small(250))
    refusals = [Answer({}, 429)] * 2
    store.server.hook = lambda _, proceed: refusals.pop() if refusals else proceed()
    assert store.audit()["verified_ok"] == 250
    store.server.hook = lambda _, proceed: Answer(proceed().json | {"pagination": None})
    assert "has 250 rows, but a scan returned 100" in store.audit_text(code=2).stderr


def test_an_id_may_have_a_space_and_a_lagging_count_is_no_finding(store):
    def lagging(request, proceed):
        answer = proceed()
        return Answer(answer.json | {"namespaces": {}}) if "stats" in request.path else answer

    store.server.hook = lagging
    rows = [row | {"id": f"chapter {at} + notes"} for at, row in enumerate(small(3))]
    assert json.loads(store.ingest(rows, "--json").stdout)["added"] == 3
    assert store.audit()["verified_ok"] == 3


def test_an_index_of_documents_is_refused_by_name(store):
    why = "This index has a document schema, so reads must go through the documents API"
    store.server.hook = lambda request, proceed: (
        Answer(why, 400) if "vectors" in request.path else proceed()
    )
    assert "an index of documents" in store.audit_text(code=2).stderr
