"""LangChain's own tests of a vector store, on the wrapper."""

import pytest
from langchain_chroma import Chroma
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_postgres import PGVector
from langchain_tests.integration_tests import VectorStoreIntegrationTests

from pinproof.stores import Guard
from pinproof.stores.langchain import PinnedVectorStore
from pinproof.vectorpin import Signer
from stores.frameworks import sqlalchemy_url

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


class TestStandard(VectorStoreIntegrationTests):
    @pytest.fixture(params=["memory", "Chroma", "Postgres"])
    def vectorstore(self, request, open_store):
        embeddings = self.get_embeddings()
        if request.param == "memory":
            inner = InMemoryVectorStore(embeddings)
        elif request.param == "Chroma":
            store = open_store("Chroma")
            inner = Chroma(store.name, embeddings, client=store.client)
        else:
            url = sqlalchemy_url(open_store("Postgres"), "psycopg")
            inner = PGVector(embeddings, connection=url)
        guard = Guard(signer=Signer.generate("k"), model="m", collection_id="docs", on_bad="raise")
        yield PinnedVectorStore(inner, guard)
        if request.param == "Postgres":
            inner._engine.dispose()
