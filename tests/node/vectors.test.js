// The test vectors that need tables or files, through the native package. builds.test.js runs the others.

import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test, { after } from "node:test";

import * as arrow from "apache-arrow";
import { PinproofError, seals, vectorpin } from "pinproof";
import { verified } from "pinproof/lancedb";

const folder = mkdtempSync(join(tmpdir(), "pinproof-"));
after(() => rmSync(folder, { recursive: true }));

function table(rows) {
  const texts = (name) =>
    arrow.vectorFromArray(
      rows.map((row) => row[name]),
      new arrow.Utf8(),
    );
  const floats = (row) => [
    ...new Float32Array(Uint8Array.from(Buffer.from(row.vector, "hex")).buffer),
  ];
  const list = new arrow.List(new arrow.Field("item", new arrow.Float32(), true));
  const [id, text, url, vectorpin] = ["id", "text", "url", "pin"].map(texts);
  return new arrow.Table({
    id,
    text,
    url,
    vectorpin,
    vector: arrow.vectorFromArray(rows.map(floats), list),
  });
}

/** A log can only be read from files. */
function opened({ name, seal, list, proof, log = {}, ...given }) {
  const state = join(folder, name);
  writeFileSync(state, given.state ?? "");
  if (proof || Object.keys(log).length === 0) {
    return new seals.Seal(seal, { rows: list ?? undefined, proofs: proof ? [proof] : [], state });
  }
  const path = `${state}.seal`;
  writeFileSync(path, seal);
  if (list !== null) writeFileSync(`${path}.rows`, list);
  mkdirSync(`${path}.log`);
  for (const [number, entry] of Object.entries(log)) writeFileSync(`${path}.log/${number}.jsonl`, entry);
  return seals.Seal.open(path, { state });
}

async function sealFindings(given) {
  const { ring, collection, rows, proof } = given;
  const seal = opened(given);
  const verifier = vectorpin.Verifier.fromJwks(ring);
  const options = { verifier, collectionId: collection, seal, allowUncovered: true };
  if (proof) {
    const schema = async () => table(rows).schema;
    const query = { toArrow: async () => table(rows), outputSchema: schema };
    return verified({ schema }, query, { ...options, refill: 0 }).then(
      (read) => read.findings,
      (error) => [error],
    );
  }
  const withoutSource = given.signed_hex !== null && !seal.document.covers_text;
  const report = await seals.audit(table(rows), { ...options, withoutSource });
  if (report.root !== null) assert.equal(report.root, given.root);
  return report.findings;
}

async function sealVerdict(vector) {
  const findings = (await sealFindings(vector)).map(({ code, id }) => [code, id ?? ""]);
  assert.deepEqual(findings.toSorted(), vector.findings.toSorted(), vector.name);
  return findings[0]?.[0] ?? "OK";
}

async function domainVerdict(vector) {
  const options = { pinStore: join(folder, vector.name), now: new Date(vector.now) };
  let verifier;
  for (const { bundle, vector_keys } of [...vector.earlier, vector]) {
    const files = { bundle, vectorKeys: vector_keys ?? undefined };
    verifier = await vectorpin.Verifier.fromDomain(vector.domain, { ...options, ...files });
  }
  return verifier.verify(vector.pin, {}).code;
}

for (const [name, count, verdict] of [
  ["seals", 58, sealVerdict],
  ["live-seals", 108, sealVerdict],
  ["domain-keys", 29, domainVerdict],
]) {
  test(name, async () => {
    const file = new URL(`../../test-vectors/${name}.jsonl`, import.meta.url);
    let ran = 0;
    for (const line of readFileSync(file, "utf8").trim().split("\n")) {
      const vector = JSON.parse(line);
      const code = await verdict(vector).catch((error) => {
        if (error instanceof PinproofError) return error.code;
        throw error;
      });
      assert.equal(code, vector.expect, vector.name);
      ran += 1;
    }
    assert.equal(ran, count);
  });
}
