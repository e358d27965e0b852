"""What each page assumes that its reader has, and what its examples must have done.

A scene names the start of one example, or with a final `$` all of it. Its code up to `yield` runs
before that example, and the rest after it. An example with no scene runs all the same. A page's
examples share one folder, until a scene calls `desk.start_afresh()`.
"""

import asyncio
import csv
import json
import re
import shutil
from collections import defaultdict
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import agentpin
import chromadb
import faiss
import httpx
import lancedb
from fastapi import FastAPI
from fastapi.testclient import TestClient
from langchain_community.vectorstores import LanceDB
from langchain_core.documents import Document
from langchain_qdrant import QdrantVectorStore
from llama_index import core as llama
from llama_index.core.llms import MockLLM
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import VectorStoreQuery
from llama_index.vector_stores.lancedb import LanceDBVectorStore
from psycopg import sql
from qdrant_client import models

from guides import pages
from identities import CAPABILITIES, Folder, Org, Server
from keys.conftest import Token
from pinproof.agentpin import Issuer
from pinproof.asgi import AgentGuard
from pinproof.stores import Guard
from pinproof.stores import langchain as pinned_langchain
from pinproof.stores import llamaindex as pinned_llamaindex
from pinproof.stores.chromadb import PinnedCollection
from pinproof.stores.faiss import PinnedIndex
from pinproof.stores.lancedb import AsyncPinnedTable, PinnedTable
from pinproof.stores.psycopg import PinnedPostgres
from pinproof.stores.qdrant import PinnedQdrant
from pinproof.vectorpin import Signer, Verifier
from stores.conftest import qdrant_at
from stores.frameworks import Recorded
from support import CHUNKS, MINILM, MODEL, VECTORS, Bench, rows

SCENES = defaultdict(dict)
TEXT, VECTOR = CHUNKS[0]["text"], VECTORS[0].tolist()
INPUT = f"--chunks chunks.jsonl --vectors vectors.npy --model {MODEL}"
SERVE = "agentpin-server --port 443 --tls-cert cert.pem --tls-key key.pem &"
OPEN_TABLE = """
import { connect } from "@lancedb/lancedb";
import { verified } from "pinproof/lancedb";
import { Verifier } from "pinproof/vectorpin";
const table = await (await connect("./db")).openTable("docs");
"""


def scene(page, start):
    def add(function):
        SCENES[page][start] = contextmanager(function)
        return function

    return add


def embeddings(desk, *keys):
    for name in ("chunks.jsonl", "vectors.npy"):
        shutil.copy(MINILM / name, desk.path)
    Path("query.json").write_text(json.dumps(VECTOR))
    for key in keys:
        desk.sh(f"vectorpin keygen --key-id {key}")


def signed_table(desk, *other_keys):
    embeddings(desk, "prod", *other_keys)
    desk.sh(f"vectorpin ingest db --table docs {INPUT} --private-key keys/prod.priv")


def table():
    return lancedb.connect(Path("db").absolute()).open_table("docs")


def guard(key="prod", **options):
    signer = Signer(Path(f"keys/{key}.priv").read_bytes(), key)
    return Guard(signer=signer, model=MODEL, **options)


def certificate(desk):
    for file, name in zip(desk.authority.issue("example.com"), ["cert", "key"], strict=True):
        shutil.copy(file, desk.path / f"{name}.pem")


def identity(desk):
    certificate(desk)
    desk.sh("agentpin init --domain example.com")
    desk.sh(f"agentpin agent add scout --capabilities {CAPABILITIES},read:reports")


def qdrant(desk):
    return qdrant_at("127.0.0.1", desk.qdrant.port).client


def cosine_collection(desk):
    client = qdrant(desk)
    client.create_collection("docs", models.VectorParams(size=384, distance="Cosine"))
    return client


def written_by_langchain(desk):
    store = QdrantVectorStore(cosine_collection(desk), "docs", Recorded())
    store.add_texts([chunk["text"] for chunk in CHUNKS[:5]])


def prints_as_shown(desk, page):
    """The page's `text` block, in which `…` stands for lines that are left out."""
    [shown] = [block for language, block in pages.blocks(pages.read(page)) if language == "text"]
    lines = [line for line in shown.splitlines() if line.strip() != "…"]
    printed = re.sub(r"version \d+", "version N", desk.output).splitlines()
    assert {re.sub(r"version \d+", "version N", line) for line in lines} <= set(printed), printed


def guarded_app(desk):
    """Both refusals come before any fetch, and these examples have no way to reroute one."""
    desk.names["app"] = FastAPI()
    stranger = Org(desk.aside.path, "stranger.test").issue("--audience", "api.example.net")
    yield
    client = TestClient(desk.names["app"])
    assert client.get("/").status_code == 401
    refusal = client.get("/", headers={"Authorization": f"AgentPin {stranger}"})
    assert refusal.json()["error_code"] == "ISSUER_NOT_ALLOWED"


# README.md


@scene("README.md", "vectorpin keygen")
def _(desk):
    embeddings(desk)
    certificate(desk)
    yield


@scene("README.md", "vectorpin audit qdrant:")
def _(desk):
    written_by_langchain(desk)
    place = "qdrant://localhost:6334 --collection docs --layout langchain"
    desk.sh(f"vectorpin sign {place} --model {MODEL} --private-key keys/prod.priv")
    yield
    assert "5 verified" in desk.output


@scene("README.md", "vectorpin audit db --table docs --trust")
def _(desk):
    # The page sets up its own example.com later, in this folder and on this port.
    org = Org(desk.aside.path, "example.com")
    org.run("vector-keys", "add", desk.path / "keys/prod.pub")
    desk.sh(f"cp cert.pem key.pem '{org.path}' && cd '{org.path}'")
    desk.sh(SERVE)
    desk.sh("cd -")
    yield
    desk.sh("kill $! && wait $!")
    desk.sh("agentpin pins forget example.com --revocations-too")


@scene("README.md", "app.add_middleware")
def _(desk):
    desk.names["AgentGuard"] = AgentGuard
    yield from guarded_app(desk)


@scene("README.md", "guard = Guard")
def _(desk):
    desk.names |= {"Guard": Guard, "Signer": Signer, "PinnedTable": PinnedTable}
    desk.names |= {"key": Path("keys/prod.priv").read_bytes(), "table": table(), "query": VECTOR}
    yield
    assert desk.names["hits"][0]["text"] == TEXT


# docs/agents.md


@scene("docs/agents.md", "agentpin init")
def _(desk):
    certificate(desk)
    yield


@scene("docs/agents.md", "agentpin rotate --endorse-with")
def _(desk):
    desk.sh("mv standby/* .")
    yield


@scene("docs/agents.md", "agentpin check")
def _(desk):
    yield
    desk.sh("agentpin issue --agent-id scout > new.jwt")
    desk.wait_until_served()
    desk.sh("agentpin verify --credential new.jwt")
    desk.sh("agentpin verify --credential scout.jwt --audience api.example.net", code=1)


def thumbprint_as(variable):
    def note_it(desk):
        yield
        desk.sh(f"{variable}={re.search('[0-9a-f]{64}', desk.output)[0]}")

    return note_it


scene("docs/agents.md", "agentpin rotate --unendorsed$")(thumbprint_as("signing"))
scene("docs/agents.md", "agentpin rotate --unendorsed --standby")(thumbprint_as("standby"))


@scene("docs/agents.md", "agentpin pins repin")
def _(desk):
    desk.sh("agentpin issue --agent-id scout > new.jwt")
    desk.wait_until_served()
    verify = "agentpin verify --credential new.jwt"
    assert desk.json(verify, code=1)["error_code"] == "KEY_PIN_MISMATCH"
    yield
    desk.sh(verify)


@scene("docs/agents.md", "agentpin attest")
def _(desk):
    maker = Org(desk.aside.path, "maker.example")
    maker.run("agent", "add", "runtime", "--capabilities", CAPABILITIES)
    chain, key = desk.authority.issue(maker.domain)
    server = Server(maker, "--tls-cert", chain, "--tls-key", key)
    desk.callback(server.stop)
    desk.routes.insert(0, f"{maker.domain}:443:127.0.0.1:{server.port}")
    desk.sh(f"cd '{maker.path}'")
    yield
    desk.sh('mv link.json "$OLDPWD" && cd -')


# docs/browser.md

A_ROW = """
import { readFileSync } from "node:fs";
const read = (name) => readFileSync(name, "utf8");
const [ring, row] = [read("ring.json"), JSON.parse(read("row.json"))];
"""


@scene("docs/browser.md", 'import { Verifier } from "pinproof/vectorpin"')
def _(desk):
    signed_table(desk)
    desk.sh("vectorpin inspect --jwks keys/prod.pub > ring.json")
    [row] = table().search().where("id = 'en-bread-0'").to_list()
    Path("row.json").write_text(json.dumps(row))
    desk.js = A_ROW, "assert.ok(verdict.ok);"
    yield


@scene("docs/browser.md", "import { Seal }")
def _(desk):
    desk.sh("vectorpin seal db --table docs --private-key keys/prod.priv --output docs.seal")
    desk.sh("vectorpin prove --seal docs.seal --record-id en-bread-0 > proof.json")
    given = """import { Verifier } from "pinproof/vectorpin";
    const [sealText, proofText, lastSequence] = [read("docs.seal"), read("proof.json"), 1];
    const verifier = Verifier.fromJwks(ring);
    const content = { source: row.text, vector: Float32Array.from(row.vector) };"""
    desk.js = A_ROW + given, "assert.ok(verdict.ok);"
    yield


@scene("docs/browser.md", 'import { Verifier } from "pinproof/agentpin"')
def _(desk):
    identity(desk)
    stem = "public/.well-known/agent-identity"
    documents = f"--discovery {stem}.json --revocation {stem}-revocations.json"
    desk.sh(f"agentpin bundle {documents} > bundle.json")
    desk.sh("agentpin issue --agent-id scout --audience api.example.net > scout.jwt")
    given = """const [bundle, token] = [read("bundle.json"), read("scout.jwt").trim()];
    const storage = new Map();"""
    desk.js = A_ROW + given, 'assert.match(storage.get("pins").file, /example.com/);'
    yield


# docs/keys.md


@scene("docs/keys.md", "export PINPROOF_PKCS11_MODULE")
def a_token_and_an_unsigned_table(desk):
    token = Token(desk.aside.path)
    Path("pin.txt").write_text(token.pin)
    Path("passphrase.txt").write_text("correct horse\n")
    desk.sh(f"export SOFTHSM2_CONF='{token.environment['SOFTHSM2_CONF']}' PIN={token.pin}")
    Bench(desk.path).create(rows(3))
    yield


@scene("docs/keys.md", "agentpin init --domain example.com$")
def _(desk):
    desk.start_afresh()
    signed_table(desk)
    certificate(desk)
    yield


@scene("docs/keys.md", "verifier = Verifier")
def _(desk):
    desk.names["Verifier"] = Verifier
    yield
    docs = PinnedTable(table(), Guard(verifier=desk.names["verifier"]))
    assert docs.search(VECTOR).to_list()[0]["text"] == TEXT


@scene("docs/keys.md", "const verifier")
def _(desk):
    read = "await verified(table, table.query().limit(3), { verifier })"
    desk.js = OPEN_TABLE, f"assert.equal(({read}).rows.length, 3);"
    yield


# docs/middleware.md

scene("docs/middleware.md", "from pinproof.asgi")(guarded_app)


@scene("docs/middleware.md", "import { agentGuard }")
def _(desk):
    check = """
    const server = app.listen(0, "127.0.0.1", async () => {
      const answer = await fetch(`http://127.0.0.1:${server.address().port}`);
      assert.equal(answer.status, 401);
      process.exit();
    });"""
    desk.js = 'import express from "express"; const app = express();', check
    yield


@scene("docs/middleware.md", "agentpin-server --forward-auth")
def _(desk):
    identity(desk)
    yield


@scene("docs/middleware.md", "agentpin issue")
def _(desk):
    yield
    header = f"AgentPin {Path('scout.jwt').read_text().strip()}"
    directory = "https://example.com/.well-known/http-message-signatures-directory"
    signing = ["--key", "scout.ed25519.pem", "--signature-agent", directory]
    signing += ["--url", "https://api.example.net/", "--header", f"Authorization: {header}"]
    lines = Folder(desk.path).run("wba", "sign", *signing).stdout.splitlines()
    bearer = {"Authorization": header, "Host": "api.example.net", "X-Original-URI": "/"}
    bearer |= {"X-Original-Method": "GET", "X-Forwarded-Proto": "https"}
    statuses = [
        httpx.get(f"http://127.0.0.1:{desk.ports[8080]}/verify", headers=headers).status_code
        for headers in (bearer, bearer | dict(line.split(": ", 1) for line in lines))
    ]
    assert statuses == [401, 200]


@scene("docs/middleware.md", "from pinproof.httpx")
def _(desk):
    kid = f"example.com-{desk.year}-01"
    issuer = Issuer("example.com", kid, Path(f"keys/{kid}.private.pem").read_text())
    desk.names |= {"httpx": httpx, "issuer": issuer}
    yield
    with desk.names["client"] as client:
        unsent = next(client.auth.auth_flow(httpx.Request("GET", "https://api.example.net/")))
    token = unsent.headers["Authorization"].removeprefix("AgentPin ")
    desk.sh(f"agentpin verify --credential {token} --audience api.example.net")


# docs/migrating.md


@scene("docs/migrating.md", "vectorpin audit db --table docs --public-key keys/prod.pub --allow")
def _(desk):
    bench = Bench(desk.path)
    bench.reference("keygen", "--key-id", "prod")
    bench.signer = type(bench.signer).from_private_bytes(
        Path("keys/prod.priv").read_bytes(), "prod"
    )
    rows = [chunk | {"vector": row.tolist()} for chunk, row in zip(CHUNKS, VECTORS, strict=True)]
    bench.create(bench.pinned_by_reference(rows))
    desk.sh("vectorpin audit db --table docs --public-key keys/prod.pub", code=1)
    yield


@scene("docs/migrating.md", "vectorpin audit db --table docs --public-key keys/2027.pub")
def _(desk):
    yield
    flags = ["--uri", "db", "--table", "docs", "--public-key", "keys/2027.pub", "--key-id", "2027"]
    assert json.loads(Bench(desk.path).reference("audit-lancedb", *flags).stdout)["verified_ok"]


@scene("docs/migrating.md", "agentpin check")
def _(desk):
    private, public = agentpin.generate_key_pair()
    agent = {"agent_id": "urn:agentpin:example.com:scout", "name": "Scout", "status": "active"}
    agents = [agent | {"capabilities": ["read:codebase"]}]
    keys, date = [agentpin.pem_to_jwk(public, "main")], "2026-01-01T00:00:00Z"
    document = agentpin.build_discovery_document("example.com", "both", keys, agents, 1, date)
    folder, revocations = Folder(desk.path), agentpin.build_revocation_document("example.com")
    folder.write("main.private.pem", private)
    folder.write("discovery.json", document)
    folder.write("revocations.json", revocations)
    desk.names["documents"] = document, revocations
    yield


@scene("docs/migrating.md", "agentpin issue")
def _(desk):
    yield
    token, pins = Path("scout.jwt").read_text().strip(), agentpin.KeyPinStore()
    assert agentpin.verify_credential_offline(token, *desk.names["documents"], pins, None).valid


# docs/packages.md


@scene("docs/packages.md", "from pinproof.stores import Guard")
def _(desk):
    embeddings(desk, "prod")
    db = lancedb.connect(desk.path / "db")
    db.create_table("docs", [{"id": "unsigned", "text": "", "vector": VECTOR}])
    signer = Signer(Path("keys/prod.priv").read_bytes(), "prod")
    desk.names |= {"db": db, "signer": signer, "guard": guard(), "model": MODEL}
    desk.names |= {"text": TEXT, "vector": VECTOR, "query": VECTOR, "question": TEXT}
    yield
    assert [hit["id"] for hit in desk.names["hits"]] == ["a"]


@scene("docs/packages.md", "qdrant = PinnedQdrant")
def _(desk):
    desk.names |= {"PinnedQdrant": PinnedQdrant, "PointStruct": models.PointStruct}
    desk.names["client"] = cosine_collection(desk)
    yield
    assert [point.payload["text"] for point in desk.names["points"]] == [TEXT]


@scene("docs/packages.md", "collection = PinnedCollection")
def _(desk):
    # Chroma's own embedding function would download a model.
    default = chromadb.api.types.DefaultEmbeddingFunction
    desk.patch.setattr(default, "__call__", lambda self, input: [VECTORS[0]] * len(input))
    settings = chromadb.Settings(anonymized_telemetry=False)
    client = chromadb.PersistentClient(desk.path / "chroma", settings)
    client.create_collection("docs")
    desk.names |= {"PinnedCollection": PinnedCollection, "client": client}
    yield
    assert desk.names["found"]["documents"] == [[TEXT]]


@scene("docs/packages.md", "table = PinnedPostgres")
def _(desk):
    server = desk.fixture("postgres_server")
    connection = desk.enter_context(server.connect(server.new_database()))
    columns = "id text PRIMARY KEY, text text, embedding vector(384), lang text DEFAULT 'en'"
    connection.execute(f"CREATE TABLE docs ({columns})")
    desk.names |= {"PinnedPostgres": PinnedPostgres, "connection": connection, "sql": sql}
    yield
    assert [row["text"] for row in desk.names["rows"]] == [TEXT]


@scene("docs/packages.md", "index = PinnedIndex")
def _(desk):
    desk.names |= {"PinnedIndex": PinnedIndex, "faiss": faiss, "vectors": VECTORS[:1]}
    yield
    assert [record["text"] for record in desk.names["records"]] == [TEXT]


@scene("docs/packages.md", "async def nearest")
def _(desk):
    desk.names |= {"lancedb": lancedb, "AsyncPinnedTable": AsyncPinnedTable}
    yield
    hits = asyncio.run(desk.names["nearest"](desk.path / "db", desk.names["guard"], VECTOR))
    assert [hit["id"] for hit in hits] == ["a"]


# docs/frameworks.md


def served(desk):
    """How many rows each framework's reader gets, with the page's newest guard."""
    names = desk.names
    documents = pinned_langchain.PinnedVectorStore(names["langchain_store"], names["guard"])
    nodes = pinned_llamaindex.PinnedVectorStore(names["llama_store"], names["guard"])
    query = VectorStoreQuery(VECTOR, 9)
    return len(documents.similarity_search(TEXT, 9)), len(nodes.query(query).nodes)


@scene("docs/frameworks.md", "vectorpin keygen --key-id 2026")
def _(desk):
    db = lancedb.connect(desk.path / "db", read_consistency_interval=timedelta(0))
    documents = LanceDB(db, Recorded(), table_name="docs", mode="append")
    documents.add_texts(["old"], [{"url": "u"}])
    nodes = LanceDBVectorStore(connection=db, table_name="nodes")
    nodes.add([TextNode(text="old", embedding=VECTOR)])
    # It answers with its prompt.
    desk.patch.setattr(llama.Settings, "_llm", MockLLM())
    desk.names |= {"langchain_store": documents, "llama_store": nodes}
    desk.names |= {"documents": [Document(TEXT)], "nodes": [TextNode(text=TEXT)]}
    desk.names |= {"VectorStoreIndex": llama.VectorStoreIndex}
    desk.names["embed_model"] = llama.MockEmbedding(384)
    yield


@scene("docs/frameworks.md", "from pinproof.stores.llamaindex")
def _(desk):
    yield
    assert {hit.page_content for hit in desk.names["retriever"].invoke(TEXT)} == {"old", TEXT}
    assert TEXT in str(desk.names["engine"].query("How is bread made?"))
    assert served(desk) == (2, 2)


@scene("docs/frameworks.md", "guard = Guard")
def _(desk):
    yield
    assert served(desk) == (2, 2)


@scene("docs/frameworks.md", "import { PinnedVectorStore }")
def _(desk):
    desk.names["guard"] = Guard(signer=Signer.load("keys/2027.priv"))
    assert served(desk) == (2, 2)
    before = """
    import { LanceDB } from "@langchain/community/vectorstores/lancedb";
    import { Signer, Verifier } from "pinproof/vectorpin";
    const { readFileSync: read } = await import("node:fs");
    const signer = new Signer(read("keys/2027.priv"), "2027");
    const verifier = Verifier.fromJwks(read("ring.json"));
    const embeddings = { embedQuery: async () => [1, 2], embedDocuments: async () => [[1, 2]] };
    const lanceStore = new LanceDB(embeddings, { uri: "./db", tableName: "js" });
    const [documents, question] = [[{ pageContent: "bread", metadata: {} }], "q"];
    """
    desk.js = before, "console.log(hits[0].pageContent);"
    yield
    assert desk.output.split()[-1] == "bread"


# docs/seals.md


@scene("docs/seals.md", "vectorpin seal")
def _(desk):
    signed_table(desk, "sealer", "auditor", "new")
    desk.sh("cp query.json q.json")
    desk.sh("vectorpin inspect --jwks keys/prod.pub keys/sealer.pub > ring.json")
    yield


@scene("docs/seals.md", "vectorpin search")
def _(desk):
    yield
    docs = table()
    sealed = docs.version
    docs.update("id = 'en-bread-0'", {"text": "edited"})
    docs.delete("id = 'en-bread-2'")
    desk.sh("vectorpin audit db --table docs --keyring ring.json --seal docs.seal", code=1)
    prints_as_shown(desk, "docs/seals.md")
    docs.restore(sealed)


@scene("docs/seals.md", "vectorpin ingest")
def _(desk):
    new = [
        {"id": f"draft-{at}", "text": "A draft.", "vector": VECTORS[at].tolist()} for at in (1, 2)
    ]
    Bench(desk.path).jsonl(new, "new.jsonl")
    yield


@scene("docs/seals.md", "vectorpin quarantine")
def _(desk):
    desk.sh("cp -r db backup")
    table().update("id = 'en-bread-0'", {"text": "edited"})
    yield


@scene("docs/seals.md", "vectorpin restore")
def _(desk):
    yield
    audit = "vectorpin audit db --table docs --keyring ring.json --seal docs.seal --json"
    assert desk.json(audit)["verified_ok"] == len(CHUNKS) + 1


@scene("docs/seals.md", "vectorpin verify-pin")
def _(desk):
    [row] = table().search().where("id = 'en-bread-0'").to_list()
    bench = Bench(desk.path)
    bench.write("pin.json", row["vectorpin"])
    bench.write("text.txt", TEXT)
    bench.npy(VECTORS[0], "vector.npy")
    yield


@scene("docs/seals.md", "vectorpin sign")
def _(desk):
    identity(desk)
    for key in ("prod", "sealer", "new"):
        desk.sh(f"agentpin vector-keys add keys/{key}.pub")
    desk.sh("agentpin revoke --key prod --reason key_compromise")
    desk.sh(SERVE)
    yield
    assert desk.json("vectorpin audit db --table docs --trust example.com --json")["intact"]
    desk.sh("vectorpin audit db --table docs --trust example.com --seal docs.seal")


@scene("docs/seals.md", "from pinproof import seals")
def _(desk):
    desk.sh("vectorpin inspect --jwks keys/new.pub keys/sealer.pub > ring.json")
    verifier = Verifier.from_jwks(Path("ring.json").read_bytes())
    desk.names |= {"Guard": Guard, "PinnedTable": PinnedTable, "table": table(), "query": VECTOR}
    desk.names |= {"verifier": verifier, "guard": guard("sealer", verifier=verifier)}
    yield
    assert desk.names["made"] and desk.names["report"] and desk.names["hits"][0]["text"] == TEXT


@scene("docs/seals.md", "import { Seal")
def _(desk):
    given = f"""{OPEN_TABLE}
    const verifier = Verifier.fromJwks({json.dumps(Path("ring.json").read_text())});
    const query = table.query().limit(3);"""
    desk.js = given, "assert.deepEqual([report.intact, rows.length], [true, 3]);"
    yield


# docs/stores.md


@scene("docs/stores.md", "vectorpin ingest")
def _(desk):
    embeddings(desk, "prod")
    yield


@scene("docs/stores.md", "vectorpin audit")
def _(desk):
    rows = [
        chunk | {"id": at, "lang": chunk["id"].split("-")[0]} for at, chunk in enumerate(CHUNKS)
    ]
    Bench(desk.path).jsonl(rows)
    place = "qdrant+https://db.example.com --collection docs --vector-column dense"
    desk.sh(f"vectorpin ingest {place} {INPUT} --cover lang --private-key keys/prod.priv")
    yield
    assert f" {sum(row['lang'] == 'en' for row in rows)} verified" in desk.output


@scene("docs/stores.md", "vectorpin sign")
def _(desk):
    desk.start_afresh()
    embeddings(desk, "prod")
    written_by_langchain(desk)
    yield


# docs/vectorpin.md


@scene("docs/vectorpin.md", "vectorpin ingest")
def _(desk):
    embeddings(desk)
    with open("chunks.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [["id", "text"], *([chunk["id"], chunk["text"]] for chunk in CHUNKS)]
        )
    yield


@scene("docs/vectorpin.md", "vectorpin audit --config")
def _(desk):
    [settings] = [
        text for kind, text in pages.blocks(pages.read("docs/vectorpin.md")) if kind == "toml"
    ]
    Path("docs.toml").write_text(settings)
    yield


@scene("README.md", "vectorpin completions")
def a_folder_for_completions(desk):
    desk.sh(f"HOME='{desk.path}'; mkdir -p ~/.local/share/bash-completion/completions")
    yield
