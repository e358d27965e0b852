"""What every wrapper does alike. Each test module gives it a `store` and a `wrap` fixture."""

import math

import pytest

from pinproof import PinproofError
from pinproof.stores import BadRow, Guard
from pinproof.vectorpin import Signer
from stores.samples import SCALED, id_for, minilm, small
from support import MODEL


def guard_for(store, **options):
    signer = Signer.from_private_bytes(store.signer.private_key_bytes(), "k")
    return Guard(signer=signer, model=MODEL, **options)


def real_rows():
    """Real vectors at unit length, and then scaled."""
    return minilm()[:100] + minilm(SCALED)[100:]


def refused(match):
    return pytest.raises(PinproofError, match=match)


class Behaviour:
    """`wrap(guard)` gives `write(rows)`, and `read(vector, k)`, which gives each id's text."""

    def test_the_program_verifies_what_was_written(self, store, wrap):
        store.make(384)
        rows = real_rows()
        write, read = wrap(guard_for(store, cover=["url"], on_bad="raise"))
        write(rows)
        assert rows == real_rows()
        report = store.audit("--cover", "url")
        assert (report["verified_ok"], report["findings"]) == (len(rows), [])
        assert read(rows[150]["vector"], 5)[rows[150]["id"]] == rows[150]["text"]

    def test_what_the_program_signed_verifies(self, store, wrap):
        store.make(384)
        rows = real_rows()
        if store.setting.startswith(("HNSW", "SQ")):
            store.put(rows)
            store.sign("--cover", "url")
        else:
            store.ingest(rows, "--cover", "url")
        _, read = wrap(guard_for(store, cover=["url"], on_bad="raise"))
        hits = read(rows[0]["vector"], len(rows))
        # An approximate index may miss a few.
        assert len(hits) > 150 and hits.items() <= {(row["id"], row["text"]) for row in rows}

    def test_tampered_rows_are_dropped_or_raised(self, store, wrap):
        store.make(4)
        rows, findings = small(7), []
        ids = [row["id"] for row in rows]
        wrap(guard_for(store, cover=["url"]))[0](rows)
        stored, moved = store.by_id(), id_for("moved")
        store.put(
            [
                stored[ids[0]] | {"text": "other"},
                stored[ids[1]] | {"vector": store.nudged(stored[ids[1]]["vector"])},
                {name: value for name, value in stored[ids[2]].items() if name != "vectorpin"},
                stored[ids[3]] | {"id": moved},
                stored[ids[4]] | {"url": "https://b.test"},
            ]
        )
        _, read = wrap(guard_for(store, on_finding=findings.append))
        assert set(read(rows[0]["vector"], 20)) == {ids[3], ids[5], ids[6]}
        expected = {
            ids[0]: "SOURCE_MISMATCH",
            ids[1]: "VECTOR_TAMPERED",
            ids[2]: "UNPINNED",
            moved: "RECORD_MISMATCH",
            ids[4]: "FIELD_MISMATCH",
        }
        assert {finding.id: finding.code for finding in findings} == expected
        assert {
            finding["id"]: finding["code"] for finding in store.audit(code=1)["findings"]
        } == expected
        with pytest.raises(BadRow) as raised:
            wrap(guard_for(store, on_bad="raise"))[1](rows[0]["vector"], 20)
        assert raised.value.code == expected[raised.value.finding.id]

    def test_dropped_rows_are_made_up_for_within_the_bound(self, store, wrap):
        store.make(4)
        rows, findings = small(9), []
        write, read = wrap(guard_for(store))
        write(rows)
        ranked, stored = [*read(rows[0]["vector"], 9)], store.by_id()
        store.put([stored[id] | {"text": "other"} for id in ranked[:3]])
        _, read = wrap(guard_for(store, on_finding=findings.append))
        assert [*read(rows[0]["vector"], 5)] == ranked[3:8]
        assert sorted(finding.id for finding in findings) == sorted(ranked[:3])
        assert [*wrap(guard_for(store, refill=1))[1](rows[0]["vector"], 5)] == ranked[3:6]

    def test_a_rollout_serves_and_reports_only_unpinned_rows(self, store, wrap):
        store.make(4)
        rows, findings = small(3), []
        wrap(guard_for(store))[0](rows[:2])
        store.put([rows[2], store.by_id()[rows[1]["id"]] | {"text": "other"}])
        _, read = wrap(guard_for(store, allow_unpinned=True, on_finding=findings.append))
        assert set(read(rows[0]["vector"], 5)) == {rows[0]["id"], rows[2]["id"]}
        outcomes = {(finding.code, finding.served) for finding in findings}
        assert outcomes == {("UNPINNED", True), ("SOURCE_MISMATCH", False)}

    def test_one_bad_row_stops_the_write(self, store, wrap):
        store.make(4)
        write, read = wrap(guard_for(store))
        faults = [{"text": None}, {"vector": [math.nan] * 4}, {"id": small(1)[0]["id"]}]
        if "16" in store.setting and store.metric != "cosine":
            faults.append({"vector": [7e4] * 4})
        for fault in faults:
            rows = small(3)
            rows[2] |= fault
            with pytest.raises(Exception, match="(?i)row|record 3|nan|unique"):
                write(rows)
            assert store.rows() == []
        assert read([1.0] * 4, 3) == {}

    def test_unsigned_rows_are_not_served(self, store, wrap):
        store.make(4)
        store.put(small(2))
        findings = []
        assert wrap(guard_for(store, on_finding=findings.append))[1]([1.0] * 4, 5) == {}
        assert [finding.code for finding in findings] == ["UNPINNED"] * 2
