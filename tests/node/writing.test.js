// LangChain.js's store advances a seal, and reads follow it.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test, { after } from "node:test";

import { connect } from "@lancedb/lancedb";
import { LanceDB } from "@langchain/community/vectorstores/lancedb";
import { verified } from "pinproof/lancedb";
import { PinnedVectorStore } from "pinproof/langchain";
import { Seal, audit } from "pinproof/seals";
import { Signer, Verifier } from "pinproof/vectorpin";

const folder = mkdtempSync(join(tmpdir(), "pinproof-"));
after(() => rmSync(folder, { recursive: true }));
const vectorpin = (...args) =>
  spawnSync(join(process.env.PROGRAMS, "vectorpin"), args, { cwd: folder, encoding: "utf8" });
vectorpin("keygen", "--key-id", "k");
const signer = new Signer(readFileSync(join(folder, "keys/k.priv")), "k");
const verifier = new Verifier({ k: signer.publicKeyBytes() });
const uri = join(folder, "db");

const embedQuery = async (text) => [Number(text), 1];
const embeddings = { embedQuery, embedDocuments: (texts) => Promise.all(texts.map(embedQuery)) };
const documents = (ids, url = "old") => ids.map((at) => ({ id: `d'${at}`, pageContent: `${at}`, metadata: { url } }));

/** A sealed table with the rows 0 to 3. */
async function site(tableName) {
  const path = join(folder, `${tableName}.seal`);
  const seal = Seal.create(path, signer, tableName);
  const found = [];
  const onFinding = ({ id, code }) => found.push([id, code]);
  const wrap = (table, options) =>
    new PinnedVectorStore(new LanceDB(embeddings, { uri, tableName, table }), {
      ...{ signer, verifier, model: "m", onFinding },
      ...options,
    });
  const store = wrap(undefined, { seal });
  await store.addDocuments(documents([0, 1, 2, 3]));
  const open = async () => (await connect(uri)).openTable(tableName);
  function failures() {
    const flags = ["--public-key", "keys/k.pub", "--seal", path, "--json"];
    const done = vectorpin("audit", "db", "--table", tableName, ...flags);
    const findings = JSON.parse(done.stdout).findings.filter(({ id }) => id);
    assert.equal(done.status, findings.length > 0 ? 1 : 0, done.stdout);
    return Object.fromEntries(findings.map(({ id, code }) => [id, code]));
  }
  return { path, seal, store, found, wrap, open, failures };
}

const nearest = async (store, ...rest) => (await store.similaritySearch("0", ...rest)).map(({ id }) => id);

test("writes advance the seal, and bless nothing else", async () => {
  const { seal, store, found, wrap, open, failures } = await site("writes");
  await store.addDocuments(documents([0, 4], "new"));
  await store.delete({ ids: ["d'1", "absent"] });
  assert.deepEqual([failures(), seal.document.count, (await nearest(store, 9)).length, found], [{}, 4, 4, []]);

  const unsealed = wrap(await open());
  await unsealed.delete({ ids: ["d'2"] });
  await unsealed.addDocuments(documents([0]));
  await store.addDocuments(documents([5]));
  await store.delete({ ids: ["d'3"] });
  assert.deepEqual(failures(), { "d'0": "ROW_REPLACED", "d'2": "ROW_MISSING" });
  assert.deepEqual(await nearest(store, 9, "url = 'new'"), ["d'4"]);
  assert.deepEqual(await nearest(store, 9), ["d'4", "d'5"]);
  assert.deepEqual(found, [
    ["d'0", "ROW_REPLACED"],
    [null, "SEARCH_SHORT"],
  ]);

  await wrap(undefined, { seal }).addDocuments(documents([7]));
  assert.deepEqual([failures(), seal.document.count], [{}, 1]);
});

test("a failed write is settled by the next, and a refused one leaves no intent", async (t) => {
  const { path, seal, store, wrap, open, failures } = await site("faults");
  const table = await open();
  const failing = wrap(table, { seal });
  const remove = table.delete.bind(table);
  t.mock.method(table, "mergeInsert", () => assert.fail("crash"));
  t.mock.method(table, "delete", (where) => remove(where).then(() => assert.fail("crash")));
  await assert.rejects(failing.addDocuments(documents([0, 4], "new")), /crash/);
  assert.deepEqual(failures(), {});
  await assert.rejects(failing.delete({ ids: ["d'1"] }), /crash/);
  assert.deepEqual(failures(), {});
  await store.addDocuments(documents([5]));
  assert.deepEqual([failures(), seal.document.count], [{}, 4]);

  const files = () => [path, ...readdirSync(`${path}.log`).map((name) => join(`${path}.log`, name))];
  const before = files().map((file) => readFileSync(file));
  await assert.rejects(store.addVectors([[NaN, 1]], documents([6])), { name: "PinproofError" });
  await assert.rejects(store.delete({ filter: "true" }), /no option filter/);
  await assert.rejects(wrap(table, { seal, signer: undefined }).delete({ ids: ["d'0"] }), /signer or a sealer/);
  const fixed = wrap(table, { seal: new Seal(readFileSync(path)) });
  await assert.rejects(fixed.addDocuments(documents([6])), { name: "PinproofError" });
  assert.deepEqual(files().map((file) => readFileSync(file)), before);
  assert.throws(() => Seal.create(path, signer, "faults"), { name: "PinproofError" });
});

test("writers take turns, and an earlier reader follows", async () => {
  const { path, wrap, open, failures } = await site("turns");
  const another = async (options) => wrap(await open(), { seal: Seal.open(path), ...options });
  const reader = await another({ signer: undefined, onBad: "throw" });
  const writers = await Promise.all(Array.from({ length: 8 }, () => another()));
  const writes = writers.map((writer, at) => writer.addDocuments(documents([0, 4 + at], `u${at}`)));
  await Promise.all([...writes, ...writes.map((write) => write.then(() => nearest(reader, 20)))]);
  assert.deepEqual([failures(), (await nearest(reader, 20)).length], [{}, 12]);
});

test("a sealer of its own signs the seal, and a checkpoint admits rows that were read before a write", async () => {
  const { seal, wrap, open } = await site("sealer");
  const sealer = Signer.generate("s");
  const both = new Verifier({ k: signer.publicKeyBytes(), s: sealer.publicKeyBytes() });
  const [checkpoint, table] = [await seal.checkpoint(), await open()];
  const rows = await table.query().toArrow();
  await wrap(table, { seal, sealer, verifier: both }).addDocuments(documents([0], "new"));
  const passes = async (seal) => (await audit(rows, { verifier: both, seal, collectionId: "sealer" })).intact;
  assert.deepEqual([seal.document.kid, await passes(checkpoint), await passes(seal)], ["s", true, false]);
});

test("only a vector search that nothing narrows can be short", async () => {
  const { seal, open } = await site("short");
  const table = await open();
  await table.delete("text = '0'");
  const search = () => table.vectorSearch([0, 1]);
  const codes = async (query, options) =>
    (await verified(table, query, { verifier, seal, ...options })).findings.map(({ code }) => code);
  assert.deepEqual(await codes(search().limit(4)), ["SEARCH_SHORT"]);
  await assert.rejects(codes(search(), { onBad: "throw" }), { code: "SEARCH_SHORT" });
  const narrowed = [search().where("text = '1'"), search().where("text = '1'").postfilter(), search().offset(1)];
  for (const query of [search().limit(3), ...narrowed, search().distanceRange(0, 2), table.query()]) {
    assert.deepEqual(await codes(query), []);
  }
});
