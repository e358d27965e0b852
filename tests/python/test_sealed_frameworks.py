"""Each framework on each store advances a seal, blocking and async."""

import asyncio

import pytest
from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core.schema import NodeRelationship, RelatedNodeInfo, TextNode
from llama_index.core.vector_stores import (
    MetadataFilter,
    MetadataFilters,
    SimpleVectorStore,
    VectorStoreQuery,
)
from sealed import SealedBehaviour, Site, edited, in_threads
from test_frameworks import App, runner  # noqa: F401
from wrapped import refused

from pinproof.seals import Seal
from pinproof.stores import Guard, langchain, llamaindex
from pinproof.vectorpin import Signer
from stores import frameworks
from stores.frameworks import OPENERS, ROWS, Recorded
from support import MODEL

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
EDITED = edited({})["url"]
ONLY_EDITED = MetadataFilters(filters=[MetadataFilter(key="url", value=EDITED)])
# What LangChain's `delete` takes for the same.
FILTERS = {
    frameworks.langchain_chroma: {"where": {"url": EDITED}},
    frameworks.langchain_lancedb: {"filter": f"metadata.url = '{EDITED}'"},
    frameworks.langchain_pgvectorstore: {"filter": {"url": EDITED}},
}


def node(row, document="other"):
    source = {NodeRelationship.SOURCE: RelatedNodeInfo(node_id=document)}
    parts = {"text": row["text"], "embedding": row["vector"], "metadata": {"url": row["url"]}}
    return TextNode(id_=row["id"], relationships=source, **parts)


class Framework(Site):
    def __init__(self, app):
        super().__init__(app.store, ROWS[:8])
        self.app, self.layout = app, app.layout

    @property
    def current(self):
        self.app.guard = self.guard
        return self.app

    def write(self, rows):
        self.current.write(rows)

    def delete(self, ids):
        # LlamaIndex's own delete quotes ids in a way that LanceDB does not take.
        if self.guard.seal is None and self.app.opener is frameworks.llamaindex_lancedb:
            return self.store.table(self.store.name).delete(f"id = '{ids[0]}'")
        names = (
            ("delete", "adelete") if self.app.is_langchain else ("delete_nodes", "adelete_nodes")
        )
        self.current.do(*names, ids)

    def read(self, row, k):
        return [id for id, *_ in self.current.search(row, k)]


def opened(open_store, opener, runner=None):  # noqa: F811
    return Framework(App(open_store(OPENERS[opener]), opener, runner))


def each(openers):
    return pytest.mark.parametrize("opener", openers, ids=lambda opener: opener.__name__)


LLAMAINDEX = [opener for opener in OPENERS if opener.__name__.startswith("llamaindex")]


@pytest.fixture
def site(opener, open_store, runner):  # noqa: F811
    return opened(open_store, opener, runner)


@each(OPENERS)
class TestBehaviour(SealedBehaviour):
    def test_writers_take_turns(self, site):
        site.write(site.rows[:1])
        app, batches = site.current, [[row] for row in site.rows[1:]]
        if loop := app.runner:
            # The app then hands back each coroutine, for one loop to run them together.
            app.runner = type("Collector", (), {"run": staticmethod(lambda work: work)})

            async def in_tasks():
                await asyncio.gather(*map(app.write, batches))

            loop.run(in_tasks())
        else:
            in_threads(app.write, batches)
        assert (site.audit(), site.sealed()) == ({}, 8)


@each([*FILTERS, *LLAMAINDEX[:-1]])
def test_a_filter_deletes_only_sealed_rows(site, opener):
    rows, ids = site.rows, site.ids
    site.write([edited(rows[0]), *rows[1:3]])
    site.app.edit(ids[1], lambda fields: fields | {"url": EDITED})
    if site.app.is_langchain:
        site.current.do("delete", "adelete", **FILTERS[opener])
    else:
        site.current.do("delete_nodes", "adelete_nodes", filters=ONLY_EDITED)
    assert [id for id, _ in site.reported()] == ids[1:2]
    assert (site.audit(1).keys(), site.sealed()) == ({ids[1]}, 2)


@each(LLAMAINDEX)
def test_llamaindex_deletes_a_document_and_clears(site, opener):
    rows, document = site.rows, 'it\'s "007"'
    site.current.do("add", "async_add", [node(rows[0], document), node(rows[1], document)])
    site.current.do("add", "async_add", [node(rows[2]), node(rows[3], document)])
    with site.behind_its_back():
        site.current.do("add", "async_add", [node(rows[2], document)])
    site.current.do("delete", "adelete", document)
    assert (site.audit(1), site.sealed()) == ({site.ids[2]: "ROW_REPLACED"}, 1)

    if opener is frameworks.llamaindex_lancedb:
        before = site.files()
        with pytest.raises(NotImplementedError):
            site.current.do("clear", "aclear")
        with refused("only by id"):
            site.current.do("delete_nodes", "adelete_nodes", filters=ONLY_EDITED)
        assert site.files() == before
    else:
        site.current.do("clear", "aclear")
        site.write(rows[4:6])
        assert (site.audit(), site.sealed()) == ({}, 2)


def test_langchain_clears_lancedb_and_refuses_what_it_cannot_foresee(open_store):
    site = opened(open_store, frameworks.langchain_lancedb)
    site.write(site.rows)
    for options in ({}, {"drop_columns": ["text"]}, {"ids": site.ids, "name": "other"}):
        with refused("delete by ids"):
            site.current.do("delete", "adelete", **options)
    site.current.do("delete", "adelete", delete_all=True)
    assert (site.audit(), site.sealed()) == ({}, 0)


def test_llamaindex_follows_a_lancedb_table_that_another_writer_makes(open_store):
    site = opened(open_store, frameworks.llamaindex_lancedb)
    place = {"uri": str(site.store.folder / "db"), "table_name": site.store.name}
    late = llamaindex.PinnedVectorStore(type(site.app.inner)(**place), site.new_guard())
    site.current.do("add", "async_add", [node(ROWS[0])])
    late.add([node(ROWS[1])])
    site.current.do("add", "async_add", [node(edited(ROWS[1])), node(ROWS[2])])
    assert len(late.query(VectorStoreQuery(ROWS[0]["vector"], 5)).ids) == 3
    assert (site.audit(), site.reported()) == ({}, [])


def test_the_stores_in_memory(tmp_path):
    signer, found = Signer.generate("k"), []

    def guard(name):
        options = {"model": MODEL, "collection_id": name, "on_finding": found.append}
        return Guard(signer=signer, seal=Seal.create(tmp_path / name, signer, name), **options)

    documents = langchain.PinnedVectorStore(inner := InMemoryVectorStore(Recorded()), guard("a"))
    documents.add_texts(["one", "two", "three"], ids=["1", "2", "3"])
    documents.delete(["1"])
    assert (len(documents.similarity_search("q")), found) == (2, [])
    inner.delete(["2"])
    assert len(documents.similarity_search("q", filter=lambda _: True)) == 1 and not found
    documents.similarity_search("q")
    assert [finding.code for finding in found] == ["SEARCH_SHORT"]

    nodes = llamaindex.PinnedVectorStore(SimpleVectorStore(), sealed := guard("b"))
    nodes.add([node(ROWS[0], "first"), node(edited(ROWS[1])), node(ROWS[2])])
    nodes.delete("first")
    nodes.delete_nodes(filters=ONLY_EDITED)
    assert nodes.query(VectorStoreQuery(ROWS[0]["vector"], 5)).ids == [ROWS[2]["id"]]
    assert (len(found), sealed.seal.document["count"]) == (1, 1)
    nodes.clear()
    assert sealed.seal.document["count"] == 0
