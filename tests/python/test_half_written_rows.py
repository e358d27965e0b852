"""Chroma keeps vectors apart from the rest, so a read beside a writer can give half of a write.

A proxy gives the answers that the real server gives now and then.
"""

import json
from itertools import count

import chromadb
import pytest
from langchain_chroma import Chroma
from langchain_core.embeddings import FakeEmbeddings
from wrapped import guard_for

from pinproof.stores.chromadb import PinnedCollection
from pinproof.stores.langchain import PinnedVectorStore
from servers.web import Answer, proxy

STORE = "Chroma l2"
IDS, QUERY = [*"abcdefgh"], [1.0] * 4


@pytest.fixture
def front(store):
    with proxy(store.server.port) as web:
        yield web


@pytest.fixture(params=["program", "query", "get", "langchain"])
def read(request, store, front):
    """Reads every row through the proxy, and gives the ids that pass and those that fail."""
    found, client = [], chromadb.HttpClient("127.0.0.1", front.port)
    guard = guard_for(store, on_finding=found.append)
    documents = PinnedVectorStore(Chroma(store.name, FakeEmbeddings(size=4), client=client), guard)
    collection = PinnedCollection(client.get_collection(store.name), guard)
    if request.param == "langchain":
        documents.add_texts(IDS, ids=IDS)
    else:
        collection.add(IDS, [[at, 1, 2, 3] for at in range(len(IDS))], documents=IDS)
    store.location = f"chroma://127.0.0.1:{front.port}"

    def read(code=0):
        if request.param == "program":
            report = json.loads(store.search(QUERY, "--json", code=code).stdout)
            good = [hit["id"] for hit in report["hits"] if hit["code"] == "OK"]
            return sorted(good), [finding["id"] for finding in report["findings"]]
        good = {
            "query": lambda: collection.query([QUERY])["ids"][0],
            "get": lambda: collection.get()["ids"],
            "langchain": lambda: [hit.id for hit in documents.similarity_search("a", 10)],
        }[request.param]()
        return sorted(good), [finding.id for finding in found]

    return read


def asks_for_vectors(request):
    return b'"include"' in request.body and "embeddings" in request.json()["include"]


def tear(front, ids, part="embeddings", value=QUERY):
    """Changes one row in each answer that has vectors: the next of `ids`, while they last."""
    ids = iter(ids)

    def hook(request, proceed):
        answer = proceed()
        if not (asks_for_vectors(request) and (id := next(ids, None))):
            return answer
        rows = answer.json
        is_query = request.path.endswith("/query")
        names, values = (rows[name][0] if is_query else rows[name] for name in ("ids", part))
        values[names.index(id)] = value
        return answer

    front.hook = hook


@pytest.mark.parametrize(("part", "value"), [("embeddings", QUERY), ("metadatas", None)])
def test_a_row_that_fails_once_is_no_finding(front, read, part, value):
    tear(front, "ab", part, value)
    assert read() == (IDS, [])


@pytest.mark.parametrize("read", ["langchain"], indirect=True)
def test_a_row_does_not_keep_the_rank_that_it_had_while_it_failed(front, read):
    tear(front, "a")
    assert read() == (IDS, [])
    assert sum(request.path.endswith("/query") for request in front.requests) == 2


def test_a_row_that_fails_again_is_one_finding(front, read):
    tear(front, "a" * 99)
    assert read(code=1) == (IDS[1:], ["a"])


def test_a_store_that_fails_other_rows_each_time_is_not_asked_for_ever(front, read):
    tear(front, (IDS[turn % len(IDS)] for turn in count()))
    good, bad = read(code=1)
    assert bad[0] == "e" and len(good) == len(IDS) - 1 and bad[-1] not in good


def test_a_read_that_chroma_fails_during_a_write_is_tried_again(front, read):
    message = "Error executing plan: Internal error: Error finding id"
    faults = [Answer({"error": "InternalError", "message": message}, 500)] * 2
    front.hook = lambda request, proceed: (
        faults.pop() if asks_for_vectors(request) and faults else proceed()
    )
    assert read() == (IDS, []) and not faults
