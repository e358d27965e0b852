import lancedb
import pandas as pd
import pyarrow as pa
import pytest
from lancedb.embeddings import TextEmbeddingFunction, get_registry, register
from lancedb.pydantic import LanceModel, Vector
from wrapped import Behaviour, guard_for, refused

from pinproof.stores import BadRow
from pinproof.stores.lancedb import AsyncPinnedTable, PinnedTable
from stores.samples import small

STORE = "Lance"


@pytest.fixture
def wrap(store):
    def wrap(guard):
        table = PinnedTable(store.table(store.name), guard)

        def read(vector, k):
            hits = table.search(vector).limit(k).select(["id", "text"]).to_list()
            return {hit["id"]: hit["text"] for hit in hits}

        return table.add, read

    return wrap


@pytest.mark.parametrize("store", ["Lance", "Lance f16"], indirect=True)
class TestBehaviour(Behaviour):
    pass


def test_the_builder_chains_and_has_no_unverified_way_out(store):
    store.make(4)
    rows, raw = small(6), store.table(store.name)
    table = PinnedTable(raw, guard_for(store))
    table.add(pd.DataFrame(rows[:3]))
    table.add(pa.Table.from_pylist(rows[3:]).drop_columns("url"))
    raw.update(where="text = 'text 1'", values={"text": "text 9"})
    query = table.search(rows[0]["vector"]).distance_type("cosine").where("url IS NOT NULL")
    hits = query.select(["text"]).to_arrow()
    assert (hits.column_names, hits["text"].to_pylist()) == (
        ["text", "_distance"],
        ["text 0", "text 2"],
    )
    assert len(table.search().to_pandas()) == 5
    raw.create_fts_index("text")
    assert len(table.search("text", query_type="fts").to_list()) == 5
    assert len(table.search(query_type="hybrid").vector([1.0] * 4).text("text").to_list()) == 5
    assert not hasattr(query, "to_batches") and not hasattr(table, "to_arrow")
    with refused("computed"):
        query.select({"text": "url"})


def test_the_tables_embedding_function_runs_before_signing(store):
    @register("lengths")
    class Lengths(TextEmbeddingFunction):
        def ndims(self):
            return 2

        def generate_embeddings(self, texts):
            return [[len(text) / 3, 0.1] for text in texts]

    function = get_registry().get("lengths").create()

    class Row(LanceModel):
        id: int
        text: str = function.SourceField()
        vector: Vector(2) = function.VectorField()

    table = PinnedTable(store.create(None, store.name, schema=Row), guard_for(store))
    rows = [{"id": 1, "text": "a"}, {"id": 2, "text": "bbbb"}]
    table.add(rows)
    assert rows[0] == {"id": 1, "text": "a"}
    assert [hit["id"] for hit in table.search("cccc").to_list()] == [2, 1]
    assert store.audit()["verified_ok"] == 2


def test_one_row_may_answer_two_query_vectors(store):
    store.make(4)
    table = PinnedTable(store.table(store.name), guard_for(store, on_bad="raise"))
    table.add(small(2))
    assert len(table.search([[1.0] * 4, [0.5] * 4]).limit(2).to_list()) == 4


def test_merges_updates_and_deletes_keep_pins_true(store):
    store.make(4)
    rows = small(5)
    ids = [row["id"] for row in rows]
    table = PinnedTable(store.table(store.name), guard_for(store))
    table.add(rows[:3])
    merge = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    merge.execute([rows[2] | {"text": "new"}, rows[3]])
    merge.execute([{name: row[name] for name in ("id", "text", "vector")} for row in rows[3:]])
    table.update(f"id = '{ids[0]}'", {"url": "moved"})
    table.update(f"id = '{ids[1]}'", values_sql={"text": "upper(text)"})
    table.update("id = 'none'", {"url": "moved"})
    assert store.audit()["verified_ok"] == 5
    assert {id: (row["text"], row["url"]) for id, row in store.by_id().items()} == {
        ids[0]: (rows[0]["text"], "moved"),
        ids[1]: (rows[1]["text"].upper(), rows[1]["url"]),
        ids[2]: ("new", rows[2]["url"]),
        ids[3]: (rows[3]["text"], rows[3]["url"]),
        ids[4]: (rows[4]["text"], None),
    }
    table.delete(f"id = '{ids[4]}'")
    assert store.audit()["verified_ok"] == 4


async def test_a_change_does_not_sign_what_was_planted(store):
    store.make(4)
    raw = await (await lancedb.connect_async(store.folder / "db")).open_table(store.name)
    table, [row] = AsyncPinnedTable(raw, guard_for(store)), small(1)
    await table.add([row])
    await table.update({"text": "new"})
    assert [hit["text"] for hit in await table.query().to_list()] == ["new"]
    await raw.update({"url": "planted"})
    with pytest.raises(BadRow):
        await table.update({"text": "newer"})
    with pytest.raises(BadRow):
        await (
            table.merge_insert("id")
            .when_matched_update_all()
            .execute([{"id": row["id"], "text": "t"}])
        )
    await raw.update({"vectorpin": None})
    with pytest.raises(BadRow, match="UNPINNED"):
        await AsyncPinnedTable(raw, guard_for(store, allow_unpinned=True)).update({"text": "t"})
    assert store.audit(code=1)["verified_ok"] == 0
