"""A seal that its writer advances, and audits beside that writer, on every store."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import pytest

from stores.samples import EACH, SCALED, minilm, on, small
from support import MODEL, found

SEAL, WHOLE = ["--seal", "docs.seal"], (None, "SEAL_MISMATCH")


def edited(rows, text="edited"):
    return [row | {"text": text, "vector": row["vector"][::-1]} for row in rows]


@pytest.fixture
def rows(store):
    """Nine rows, of which the first six are written and sealed."""
    store.make(4)
    store.ingest((rows := small(9))[:6], *SEAL)
    return rows


@on(EACH)
def test_a_row_deleted_behind_the_writer_stays_missing(store, rows):
    before, ids = store.by_id(), [row["id"] for row in rows]
    store.delete(ids[0])
    store.ingest(rows[6:] + edited(rows[1:3]), *SEAL)
    deleted = json.loads(store.unseal(ids[3], ids[4]).stdout)
    assert (deleted["deleted"], deleted["unsealed"], deleted["unknown"]) == (2, 2, [])
    assert set(store.by_id()) == {*ids[1:3], *ids[5:]}
    assert found(store.audit(*SEAL, code=1)) == sorted([WHOLE, (ids[0], "ROW_MISSING")], key=str)

    deleted = json.loads(store.unseal(ids[0], ids[3]).stdout)
    assert (deleted["deleted"], deleted["unsealed"], deleted["unknown"]) == (0, 1, [ids[3]])
    report = store.audit(*SEAL)
    assert report["verified_ok"] == 6 and report["signatures_presumed"]
    # The writer's own account gives the tree that the store's word does.
    assert store.seal()["seal"]["root"] == report["root"]

    store.put([before[ids[1]], before[ids[3]]])
    replayed = [WHOLE, (ids[1], "ROW_REPLACED"), (ids[3], "ROW_ADDED")]
    assert found(store.audit(*SEAL, code=1)) == sorted(replayed, key=str)


@on(["Qdrant cosine-f16", "Chroma cosine", "Postgres jsonb-cosine-f16", "Lance f16"])
def test_the_seal_has_the_rows_as_the_store_rounds_them(store):
    store.make(384)
    store.ingest(minilm(SCALED), *SEAL)
    assert store.audit(*SEAL)["verified_ok"] == len(SCALED)


@on(EACH)
def test_sign_starts_the_seal_adds_to_it_and_rotates_it(store):
    store.make(4)
    store.put((rows := small(5))[:4])
    assert store.sign_json(*SEAL)["pinned"] == 4
    store.put(rows[4:])
    assert store.sign_json(*SEAL, "--trust-unpinned")["pinned"] == 1
    store.key("new")
    assert store.sign_json(*SEAL, "--rotate", "--public-key", "k.pub", key="new")["rotated"] == 5
    assert store.audit(*SEAL, key="new")["seal"]["count"] == 5

    store.edit(rows[0]["id"], text="poison", vectorpin=None)
    report = store.sign_json(*SEAL, "--trust-unpinned", key="new", code=1)
    assert (report["pinned"], found(report)) == (0, [(rows[0]["id"], "UNPINNED")])


@contextmanager
def writing(store, rows, flags):
    """An honest writer that adds, replaces and deletes `rows` until the block ends.

    Gives a lock that holds it off, since the tests' own edits write a file store whole.
    """
    turn, done = threading.Lock(), threading.Event()

    def write():
        signer = ["--model", MODEL, "--private-key", "k.priv", *flags]
        for step in count():
            chunks = store.jsonl(edited(rows, f"step {step}"), "writer.jsonl")
            with turn:
                store.run("ingest", *store.place(), "--chunks", chunks, *signer)
                store.unseal(*(row["id"] for row in rows[step % 2 :: 2]))
            if done.wait(0.001):
                return step

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            yield turn
        finally:
            done.set()
        assert writer.result() > 0


@on(EACH)
def test_an_audit_beside_a_writer_passes_and_still_finds_tampering(store):
    store.make(4)
    store.ingest(rows := small(300), *SEAL)
    with writing(store, rows[::3], SEAL) as turn:
        for _ in range(4):
            assert 250 <= store.audit(*SEAL)["verified_ok"] <= 300
            assert store.audit()["verified_ok"] >= 200
            store.search([1] * 4, *SEAL, "-k", 300)
        with turn:
            store.edit(rows[1]["id"], text="poison")
            store.delete(rows[2]["id"])
        own = [(rows[1]["id"], code) for code in ("SOURCE_MISMATCH", "ROW_REPLACED")]
        expected = sorted([WHOLE, *own, (rows[2]["id"], "ROW_MISSING")], key=str)
        for _ in range(2):
            assert found(store.audit(*SEAL, code=1)) == expected
            assert found(store.audit(code=1)) == own[:1]


@on(["Qdrant"])
@pytest.mark.parametrize("flags", [SEAL, []], ids=["sealed", "unsealed"])
def test_writes_in_the_middle_of_a_scan_are_no_finding(store, front, flags):
    store.make(4)
    rows = sorted(small(60), key=lambda row: row["id"])
    store.ingest(rows[1:-1], *SEAL)
    scrolls = []

    def hook(name, request, context, proceed):
        if name == "Scroll" and len(scrolls) < 2:
            scrolls.append(request)
            if request.HasField("offset"):
                store.ingest([rows[0], rows[-1], *edited([rows[1], rows[-2]])], *SEAL)
                store.unseal(rows[2]["id"], rows[-3]["id"], rows[-4]["id"])
        return proceed()

    front.hook = hook
    assert store.audit(*flags)["intact"] and len(scrolls) == 2


@on(["Qdrant"])
def test_a_row_that_is_read_half_written_is_read_again(store, front, rows):
    old, id = store.by_id()[rows[0]["id"]], rows[0]["id"]
    calls = []

    def hook(name, request, context, proceed):
        if name != "Scroll" or calls:
            return proceed()
        calls.append(name)
        store.ingest(new := edited(rows[:1]), *SEAL)
        store.set_vector(id, old["vector"])
        answer = proceed()
        store.set_vector(id, new[0]["vector"])
        return answer

    front.hook = hook
    assert store.audit(*SEAL)["verified_ok"] == 6 and calls


@on(["Qdrant"])
def test_a_failing_sealed_audit_scans_once(store, front, rows):
    store.edit(rows[0]["id"], text="poison")
    store.delete(rows[1]["id"])
    front.calls.clear()
    assert len(store.audit(*SEAL, code=1)["findings"]) == 4
    assert front.calls[front.calls.index("Scroll") :] == ["Scroll"]


@on(["Chroma"])
def test_chroma_is_audited_signed_and_sealed_while_its_records_slide(store):
    store.make(4)
    store.ingest(rows := small(1000))
    # With these quotas, ids are listed 300 at a time.
    store.location += "?quotas=cloud"
    signed, done = store.by_id(), threading.Event()

    def churn():
        collection, others = store.collection(), [signed[row["id"]] for row in rows[:400]]
        for step in count():
            some = others[step % 40 * 10 :][:10]
            collection.delete([row["id"] for row in some])
            store.put(some)
            if done.wait(0.02):
                return step

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(churn)
        try:
            for number in range(2):
                assert store.audit()["verified_ok"] >= 900
                assert store.sign_json()["kept"] >= 900
                store.seal("--no-seal-state", output=f"{number}.seal")
                listed = (store.folder / f"{number}.seal.rows").read_text().splitlines()
                assert {json.loads(line)["id"] for line in listed} >= {r["id"] for r in rows[400:]}
        finally:
            done.set()
        assert writer.result() > 0


@on(EACH)
def test_a_search_that_gets_fewer_rows_than_the_seal_has_says_so(store, rows):
    store.search([1] * 4, *SEAL, "-k", 50)
    store.delete(rows[0]["id"])
    store.search([1] * 4, *SEAL, "-k", 5)
    report = json.loads(store.search([1] * 4, *SEAL, "-k", 6, "--json", code=1).stdout)
    assert (len(report["hits"]), found(report)) == (5, [(None, "SEARCH_SHORT")])
    assert "found only 5, and the seal has 6" in store.search([1] * 4, *SEAL, code=1).stderr


@on(EACH)
def test_two_writers_take_turns(store, rows):
    def write(number):
        chunks = store.jsonl(
            [row | {"text": f"by {number}"} for row in rows[number::3]], f"{number}.jsonl"
        )
        store.ingest(chunks, *SEAL, "--seal-state", "shared")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    assert store.audit(*SEAL)["verified_ok"] == 9
