// LangChain.js's own store for LanceDB, against the vectorpin program.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test, { after } from "node:test";

import { LanceDB } from "@langchain/community/vectorstores/lancedb";
import { PinnedVectorStore } from "pinproof/langchain";
import { Signer, Verifier } from "pinproof/vectorpin";

const folder = mkdtempSync(join(tmpdir(), "pinproof-"));
after(() => rmSync(folder, { recursive: true }));
const vectorpin = (...args) =>
  spawnSync(join(process.env.PROGRAMS, "vectorpin"), args, { cwd: folder, encoding: "utf8" });
vectorpin("keygen", "--key-id", "k");
const key = (ending) => readFileSync(join(folder, `keys/k.${ending}`));
const keys = { signer: new Signer(key("priv"), "k"), verifier: new Verifier({ k: key("pub") }) };

const embedQuery = async (text) => [Number(text.split(" ")[1]) / 10, 0.1];
const embeddings = { embedQuery, embedDocuments: (texts) => Promise.all(texts.map(embedQuery)) };
const documents = Array.from({ length: 10 }, (_, at) => ({
  id: `d${at}`,
  pageContent: `text ${at}`,
  metadata: { url: `u${at}`, score: at / 7, tags: ["a"], loc: { lines: { from: at, to: at + 1 } } },
}));

function open(tableName, options = {}) {
  const inner = new LanceDB(embeddings, { uri: join(folder, "db"), tableName });
  const found = {};
  const onFinding = ({ id, code }) => (found[id] = code);
  const pinned = new PinnedVectorStore(inner, { ...keys, model: "m", onFinding, ...options });
  return { inner, pinned, found };
}

function audit(table) {
  const done = vectorpin("audit", "db", "--table", table, "--public-key", "keys/k.pub", "--json");
  return Object.fromEntries(JSON.parse(done.stdout).findings.map(({ id, code }) => [id, code]));
}

test("a retriever and the audit name the same tampered rows", async () => {
  const { inner, pinned, found } = open("docs");
  await pinned.addDocuments(documents.slice(0, 6));
  await pinned.addDocuments(documents.slice(4));
  const served = async (k) => (await pinned.asRetriever(k).invoke("text 0")).map((hit) => ({ ...hit }));
  assert.deepEqual([await served(20), found, audit("docs")], [documents, {}, {}]);

  const changes = [{ text: "poison" }, { vector: [0.001, 0.125] }, { url: "evil" }, { id: "moved" }];
  for (const [at, values] of changes.entries()) {
    await inner.table.update({ where: `id = 'd${at}'`, values });
  }
  assert.deepEqual(await served(5), documents.slice(4, 9));
  assert.deepEqual([Object.keys(found).length, found], [4, audit("docs")]);
  assert.equal((await pinned.similaritySearch("text 0", 5, "url = 'u9'")).length, 1);
});

test("a table that LangChain wrote is served while it is signed", async () => {
  const { inner, pinned, found } = open("old", { allowUnpinned: true });
  const withIds = documents.map((one) => ({ ...one, metadata: { ...one.metadata, id: one.id } }));
  await inner.addDocuments(withIds.slice(0, 2));
  await pinned.addDocuments(documents.slice(2, 3));
  assert.equal((await pinned.similaritySearch("text 0")).length, 3);
  assert.deepEqual(found, { d0: "UNPINNED", d1: "UNPINNED" });
});

test("what cannot be signed is not written", async () => {
  const { inner, pinned } = open("none");
  const clash = { pageContent: "text 1", metadata: { text: "other" } };
  await assert.rejects(pinned.addDocuments([clash]), /cannot have the key "text"/);
  await assert.rejects(pinned.addDocuments([documents[0], documents[0]]), /same id/);
  await assert.rejects(pinned.addVectors([[NaN, 1]], [documents[0]]), { name: "PinproofError" });
  assert.equal(inner.table, undefined);
});
