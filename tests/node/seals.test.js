// Seals in the Node.js package, against those of the vectorpin program.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test, { after } from "node:test";

import { connect } from "@lancedb/lancedb";
import { verified } from "pinproof/lancedb";
import { Seal, audit, judge, seal, signReport, verifyReport } from "pinproof/seals";
import { Signer, Verifier } from "pinproof/vectorpin";

const folder = mkdtempSync(join(tmpdir(), "pinproof-"));
after(() => rmSync(folder, { recursive: true }));
const at = (name) => join(folder, name);

function vectorpin(status, ...args) {
  const done = spawnSync(join(process.env.PROGRAMS, "vectorpin"), args, { cwd: folder });
  assert.equal(done.status, status, String(done.stderr));
  return String(done.stdout);
}

vectorpin(0, "keygen", "--key-id", "k");
const signer = new Signer(readFileSync(at("keys/k.priv")), "k");
const verifier = new Verifier({ k: signer.publicKeyBytes() });
const trust = ["--public-key", "keys/k.pub"];

async function ingest(name, first, count) {
  const line = (_, row) => JSON.stringify({ id: `r${first + row}`, text: "t", vector: [row, 1] });
  writeFileSync(at("rows.jsonl"), Array.from({ length: count }, line).join("\n"));
  const signing = ["--model", "m", "--private-key", "keys/k.priv"];
  vectorpin(0, "ingest", "db", "--table", name, "--chunks", "rows.jsonl", ...signing);
  return (await connect(at("db"))).openTable(name);
}

test("the program accepts our seal and report, and gives the same findings", async () => {
  const table = await ingest("docs", 0, 5000);
  const collectionId = "docs";
  const made = await seal(await table.query().toArrow(), {
    signer,
    collectionId,
    output: at("docs.seal"),
  });
  const theirs = (status) => {
    const flags = [...trust, "--seal", "docs.seal", "--json"];
    const report = JSON.parse(vectorpin(status, "audit", "db", "--table", "docs", ...flags));
    return { ...report, table_version: null };
  };
  const options = { verifier, collectionId, seal: Seal.open(at("docs.seal")) };
  assert.equal(options.seal.document.root, made.seal.root);
  assert.deepEqual(await audit(await table.query().toArrow(), options), theirs(0));

  await table.delete("id = 'r3000'");
  const report = await audit(await table.query().toArrow(), options);
  assert.deepEqual(report.codes, { ROW_MISSING: 1, SEAL_MISMATCH: 1 });
  assert.deepEqual(report, theirs(1));
  writeFileSync(at("report.json"), signReport(report, signer));
  assert.match(vectorpin(1, "verify-report", "report.json", ...trust), /FAILED its audit/);
  assert.deepEqual(await verifyReport(readFileSync(at("report.json")), verifier), report);
});

test("a verified read refuses a hit that is not in the seal", async () => {
  await ingest("read", 0, 1);
  vectorpin(0, "seal", "db", "--table", "read", "--private-key", "keys/k.priv", "-o", "read.seal");
  const table = await ingest("read", 1, 1);
  const whole = Seal.open(at("read.seal"), { state: at("state") });
  const proved = new Seal(readFileSync(at("read.seal")), { proofs: [await whole.prove("r0")] });
  for (const [seal, code] of [
    [whole, "ROW_ADDED"],
    [proved, "SEAL_MISMATCH"],
  ]) {
    const { rows, findings } = await verified(table, table.query(), { verifier, seal });
    assert.deepEqual([rows.map((row) => row.id), findings.map((finding) => finding.code)], [["r0"], [code]]);
  }
  const read = (seal) => verified(table, table.query(), { verifier, seal });
  await assert.rejects(read(new Seal("{}")), { code: "SEAL_INVALID" });
  await assert.rejects(read(null), { code: "INVALID_ARGUMENT" });
  assert.throws(() => Seal.open(at("absent")), { code: "SYSTEM_ERROR" });
});

test("parts merge in any order, and a lost or repeated one is an error", async () => {
  const all = await (await ingest("parts", 0, 9)).query().toArrow();
  const options = { verifier, collectionId: "parts" };
  const parts = (starts) => ({
    rows: 9,
    run: (job) => starts.map((start) => judge(structuredClone(job), start, all.slice(start, start + 3))),
  });
  assert.deepEqual(await audit(parts([6, 0, 3]), options), await audit(all, options));
  for (const starts of [[0, 6], [0, 3, 3, 6], [-1]])
    await assert.rejects(audit(parts(starts), options), { code: "PARTS_INVALID" });
});

test("changes wait to be accepted, and an older seal at that path is refused", async () => {
  const all = await (await ingest("older", 0, 3)).query().toArrow();
  const options = { verifier, collectionId: "older" };
  const sealing = { ...options, signer, output: at("older.seal") };
  await seal(all, sealing);
  const old = ["older.seal", "older.seal.rows"].map((name) => [at(name), readFileSync(at(name))]);
  const codes = async (rows, settings) =>
    (await audit(rows, { ...options, seal: Seal.open(at("older.seal"), settings) })).codes;

  assert.equal((await seal(all.slice(1), sealing)).stopped, true);
  assert.equal((await seal(all.slice(1), { ...sealing, acceptChanges: true })).seal.sequence, 2);
  assert.deepEqual(await codes(all.slice(1)), {});
  for (const [path, content] of old) writeFileSync(path, content);
  assert.deepEqual(await codes(all), { SEAL_STALE: 1 });
  assert.deepEqual(await codes(all, { state: false }), {});
});
