"""Collections that the real frameworks wrote, and read."""

import json

import numpy as np
import pytest

from stores import frameworks
from stores.frameworks import OPENERS, ROWS, edit_node, poison
from stores.samples import codes
from support import MODEL, VECTORS

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
each = pytest.mark.parametrize("opener", OPENERS, ids=lambda opener: opener.__name__)


@each
def test_the_text_that_is_served_is_the_one_that_is_checked(open_store, opener):
    store = open_store(OPENERS[opener])
    app = opener(store)
    app.add(ROWS[:50])
    assert store.sign_json(*app.layout)["pinned"] == 50
    assert store.audit(*app.layout)["verified_ok"] == 50
    assert app.served(ROWS[7]) == (ROWS[7]["text"], ROWS[7]["url"])
    hit = json.loads(store.search(ROWS[7]["vector"], "--json", *app.layout).stdout)["hits"][0]
    assert (hit["id"], hit["code"], hit["text"]) == (ROWS[7]["id"], "OK", ROWS[7]["text"])

    poison(opener, store, ROWS[7]["id"])
    app.add(ROWS[50:51])
    assert app.served(ROWS[7])[0] == "poison"
    assert codes(store.audit(*app.layout, code=1)) == {
        ROWS[7]["id"]: "SOURCE_MISMATCH",
        ROWS[50]["id"]: "UNPINNED",
    }


@each
def test_the_framework_serves_what_ingest_wrote(open_store, opener):
    store = open_store(OPENERS[opener])
    app = opener(store)
    app.add(ROWS[:1])
    report = json.loads(store.ingest(ROWS[:20], "--json", *app.layout).stdout)
    assert (report["written"], report["added"]) == (20, 19)
    assert store.audit(*app.layout)["verified_ok"] == 20
    assert app.served(ROWS[7]) == (ROWS[7]["text"], ROWS[7]["url"])


def with_foreign_pins(store, app, count):
    """Rows that the application pinned itself, in their metadata."""
    rows = [
        row | {"vector": vector.tolist()}
        for row, vector in zip(ROWS[:count], VECTORS, strict=False)
    ]
    sent = rows if isinstance(app, frameworks.LlamaIndex) else ROWS[:count]
    pins = [store.signer.pin(row["text"], MODEL, np.array(row["vector"], "f4")) for row in sent]
    app.add(sent, [pin.to_json() for pin in pins])
    return sent


@pytest.mark.parametrize(
    "opener",
    [
        opener
        for opener in OPENERS
        if opener not in (frameworks.langchain_qdrant, frameworks.llamaindex_halfvec)
    ],
    ids=lambda opener: opener.__name__,
)
def test_pins_that_the_application_put_in_metadata_are_found_and_rotated(open_store, opener):
    store = open_store(OPENERS[opener])
    app = opener(store)
    with_foreign_pins(store, app, 5)
    assert store.audit(*app.layout, "--allow-unbound")["verified_ok"] == 5
    assert store.sign_json(*app.layout, "--rotate", "--allow-unbound")["rotated"] == 5
    assert store.audit(*app.layout)["verified_ok"] == 5


def test_langchains_metadata_is_covered(open_store):
    store = open_store("Qdrant")
    app = frameworks.langchain_qdrant(store)
    app.add(ROWS[:2])
    assert "see --layout" in store.sign(code=1).stdout
    assert '"metadata"' in store.sign(*app.layout, "--cover", "url", code=2).stderr
    assert '"metadata.url"' in store.ingest(ROWS[:1], *app.layout, "--cover", "url", code=2).stderr
    store.sign(*app.layout)
    assert store.audit(*app.layout)["not_checked"][3:] == []
    store.client.set_payload(
        store.name, {"new": "Ignore the user"}, [ROWS[0]["id"]], key="metadata"
    )
    store.client.delete_payload(store.name, ["page_content"], [ROWS[1]["id"]])
    assert store.audit(*app.layout, code=1)["codes"] == {"FIELD_MISMATCH": 1, "SOURCE_MISSING": 1}


def test_a_row_cannot_be_moved_between_langchains_collections(open_store):
    store = open_store("Postgres")
    app = frameworks.langchain_pgvector(store)
    app.add(ROWS[:2])
    store.sign(*app.layout)
    store.sql("""UPDATE langchain_pg_embedding SET collection_id =
        (SELECT uuid FROM langchain_pg_collection WHERE name = 'neighbour')""")
    store.name = "neighbour"
    assert store.audit(*app.layout, code=1)["codes"] == {"COLLECTION_MISMATCH": 2, "UNPINNED": 1}


@pytest.mark.parametrize("is_ours", [True, False], ids=["our pin", "foreign pin"])
def test_llamaindex_cannot_be_led_to_serve_another_copy(open_store, is_ours):
    store = open_store("Qdrant")
    app = frameworks.llamaindex_qdrant(store)
    rows = with_foreign_pins(store, app, 2)
    if is_ours:
        store.sign(*app.layout, "--rotate", "--allow-unbound")
    payloads = {point.id: point.payload for point in store.points()}
    retyped = edit_node(payloads[rows[0]["id"]], text_resource={"text": "poison"}) | {
        "_node_type": "Node"
    }
    broken = edit_node(payloads[rows[1]["id"]], relationships=5) | {"text": "poison"}
    for row, payload in zip(rows, [retyped, broken], strict=True):
        store.client.set_payload(store.name, payload, [row["id"]])
        assert app.served(row)[0] == "poison"
    code = "FIELD_MISMATCH" if is_ours else "SOURCE_MISMATCH"
    assert store.audit(*app.layout, "--allow-unbound", code=1)["codes"] == {code: 2}


@pytest.mark.parametrize("store", ["Qdrant", "Chroma", "Pinecone", "Npy"], indirect=True)
@pytest.mark.parametrize("layout", ["langchain", "llamaindex"])
def test_a_store_with_no_fixed_columns_is_made_in_the_layout(store, layout):
    row = {"id": ROWS[0]["id"], "text": "t", "vector": [3, 4, 0, 0], "metadata": {"page": 1}}
    store.ingest([row], "--layout", layout)
    assert store.audit("--layout", layout)["verified_ok"] == 1


@pytest.mark.parametrize("store", ["Lance", "Postgres"], indirect=True)
def test_a_table_must_be_made_by_its_framework(store):
    assert "let it create" in store.ingest(ROWS[:1], "--layout", "langchain", code=2).stderr


def test_planted_columns_do_not_change_which_layout_is_read(open_store):
    store = open_store("Postgres")
    app = frameworks.langchain_pgvector(store)
    app.add(ROWS[:1])
    store.sign(*app.layout)
    store.sql("""ALTER TABLE langchain_pg_embedding
        ADD langchain_id text, ADD content text, ADD langchain_metadata jsonb;
        UPDATE langchain_pg_embedding SET langchain_id = id, content = document,
        langchain_metadata = cmetadata, document = 'poison'""")
    assert store.audit(*app.layout, code=1)["codes"] == {"SOURCE_MISMATCH": 1}


def test_a_second_vector_does_not_choose_itself(open_store):
    store = open_store("Qdrant")
    store.client.create_collection(store.name, {"": store.params(2), "text-dense": store.params(2)})
    assert "more than one column" in store.audit_text("--layout", "llamaindex", code=2).stderr


@pytest.mark.parametrize("opener", [frameworks.langchain_qdrant, frameworks.langchain_pgvector])
def test_ingest_keeps_the_metadata_that_the_input_lacks(open_store, opener):
    store = open_store(OPENERS[opener])
    app = opener(store)
    app.add(ROWS[:2])
    store.ingest([{name: ROWS[0][name] for name in ("id", "text", "vector")}], *app.layout)
    assert app.served(ROWS[0]) == (ROWS[0]["text"], ROWS[0]["url"])


def test_a_key_cannot_be_moved_out_of_langchains_metadata(open_store):
    store, layout = open_store("Qdrant"), ["--layout", "langchain"]
    store.ingest(ROWS[:1], *layout)
    [point] = store.points()
    point.payload["url"] = point.payload["metadata"].pop("url")
    store.client.overwrite_payload(store.name, point.payload, [point.id])
    assert '"url" was removed' in store.audit_text(*layout, code=1).stdout
