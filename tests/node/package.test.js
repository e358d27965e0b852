import assert from "node:assert/strict";
import { createRequire } from "node:module";
import test from "node:test";

import { PinproofError, agentpin, schemapin, trail } from "pinproof";
import { Signer, Verifier } from "pinproof/vectorpin";

const signer = Signer.generate("k");
const verifier = new Verifier({ k: signer.publicKeyBytes() });
const row = { source: "t", vector: Float32Array.of(0.6, 0.8) };
const model = "m";
const pin = signer.pin({ ...row, model, recordId: 7n });
const invalid = { name: "PinproofError", code: "INVALID_ARGUMENT" };

function batch(rows) {
  const sources = Array.from({ length: rows }, (_, at) => `text ${at}`);
  return { sources, vectors: Float32Array.from({ length: rows * 8 }, (_, at) => at / 7) };
}

test("ESM and CommonJS share one copy", () => {
  const require = createRequire(import.meta.url);
  assert.equal(require("pinproof/vectorpin").Signer, Signer);
  assert.equal(require("pinproof").PinproofError, PinproofError);
  assert.equal(require("pinproof/trail").Recorder, trail.Recorder);
  assert.equal(require("pinproof/schemapin").Verifier, schemapin.Verifier);
});

test("a batch equals single calls, and a fault stays in its row", async () => {
  const rows = batch(600);
  const timestamp = new Date("2026-05-05T12:00:00Z");
  const pins = await signer.pinBatch({ ...rows, model, timestamp });
  const vectors = rows.sources.map((_, at) => rows.vectors.slice(at * 8, at * 8 + 8));
  assert.deepEqual(
    pins,
    rows.sources.map((source, at) => signer.pin({ source, vector: vectors[at], model, timestamp })),
  );
  [pins[1], pins[2], rows.sources[3], vectors[4]] = [
    null,
    JSON.parse(pins[2]),
    "poison",
    undefined,
  ];
  const verdicts = await verifier.verifyBatch(pins, { sources: rows.sources, vectors });
  const faults = verdicts.flatMap(({ ok, code }, at) => (ok ? [] : [[at, code]]));
  assert.deepEqual(faults, [
    [1, "UNPINNED"],
    [3, "SOURCE_MISMATCH"],
    [4, "VECTOR_MISSING"],
  ]);
  assert.deepEqual(await signer.pinBatch({ sources: [], vectors: new Float32Array(), model }), []);
});

test("a batch leaves the event loop free, and its input may then be taken away", async () => {
  const rows = batch(4000);
  const pins = await signer.pinBatch({ ...rows, model });
  const pending = verifier.verifyBatch(pins, rows);
  structuredClone(rows.vectors.buffer, { transfer: [rows.vectors.buffer] });
  assert.equal(
    await Promise.race([pending, new Promise((done) => setImmediate(done, "a turn"))]),
    "a turn",
  );
  assert.ok((await pending).every(({ ok }) => ok));
});

test("a value that a row lacks, or a misspelt name, does not turn a check off", async () => {
  assert.equal(verifier.verify(pin, { ...row, recordId: 7 }).code, "OK");
  assert.equal(verifier.verify(pin, { ...row, source: undefined }).code, "SOURCE_MISSING");
  assert.equal(verifier.verify(pin, { ...row, recordId: undefined }).code, "ID_MISSING");
  assert.throws(() => verifier.verify(pin, { text: "poison" }), invalid);
  assert.throws(() => verifier.verify(pin, { recordId: 2 ** 53 }), invalid);
  assert.throws(
    () => new Verifier({ k: { publicKey: signer.publicKeyBytes(), valid_until: new Date() } }),
    invalid,
  );
  await assert.rejects(verifier.verifyBatch([pin], { sources: undefined }), invalid);
  const policy = { issuers: ["a.test"], audience: "api.test", directory: "." };
  for (const change of [
    { audience: undefined },
    { issuers: undefined },
    { maxRevocationAge: NaN },
    { requireMakers: [] },
  ]) {
    assert.throws(() => new agentpin.Verifier({ ...policy, ...change }), invalid);
  }
  assert.throws(() => new agentpin.Verifier({ ...policy, online: true }).verifySync(""), invalid);
});

test("a lone surrogate does not pass for the character that replaces it", () => {
  const signed = signer.pin({ ...row, source: "\ufffd", model });
  assert.equal(verifier.verify(signed, { source: "\ud800" }).code, "SOURCE_MISSING");
});

test("no input does worse than a PinproofError", async () => {
  const circle = {};
  circle.self = circle;
  const detached = new Float32Array(4);
  structuredClone(detached.buffer, { transfer: [detached.buffer] });
  const odd = [
    undefined,
    null,
    0,
    NaN,
    1n,
    "",
    "\ud800",
    pin,
    "[".repeat(1e5),
    Symbol(),
    () => {},
    circle,
    [],
    [null],
  ];
  odd.push(
    [pin],
    ["t"],
    new Array(2),
    detached,
    [detached],
    row.vector,
    new Uint8Array(32),
    new Date(8e15),
    new Date(NaN),
  );
  const toolKey = schemapin.Key.generate();
  const calls = [
    (a) => trail.Key.load(a),
    (a, b) => trail.verifyIntent(a, b),
    (a, b) => trail.verifyIntent("", { pins: a, agents: b, at: b }),
    (a, b) => schemapin.signSchema(a, toolKey, { metadata: b }),
    (a, b) => schemapin.signSchema({}, a, b),
    (a, b) => new schemapin.Verifier({ online: false }).verifySchema(a, { publicKey: b }),
    (a, b) => new schemapin.Verifier({ bundle: a, online: false }).verifySkill("absent", b),
    (a, b) => verifier.verify(a, b),
    (a, b) => verifier.verify(pin, { source: a, vector: b }),
    (a, b) => verifier.verifyBatch(a, { sources: b, vectors: b }),
    (a, b) => signer.pinBatch({ sources: a, vectors: b, model }),
    (a, b) => signer.pin({ ...row, model, timestamp: a, extra: b }),
    (a, b) => new Signer(a, b),
    (a, b) => new Verifier({ k: { publicKey: a, validFrom: b } }),
    (a, b) => Verifier.fromJwks(a, b),
    (a, b) => new agentpin.Issuer({ domain: a, keyId: "k", privateKey: b }),
    (a, b) =>
      new agentpin.Verifier({ issuers: "any", audience: null, bundle: a, online: false }).verify(
        b,
        { now: a },
      ),
  ];
  for (const call of calls) {
    for (const a of odd) {
      for (const b of odd) {
        await (async () => call(a, b))().catch((error) =>
          assert.ok(error instanceof PinproofError, error.stack),
        );
      }
    }
  }
});

test("a check that is asked for in the wrong way is never skipped", () => {
  const own = Signer.generate("k");
  const keys = new Verifier({ k: own.publicKeyBytes() });
  const signed = { source: "t", vector: Float32Array.of(1), model: "m" };
  const refused = { code: "INVALID_ARGUMENT" };
  for (const expected of [Promise.resolve({}), new Map(), { tenantId: undefined }])
    assert.throws(() => keys.verify(own.pin(signed), expected), refused);
  assert.throws(() => own.pin({ ...signed, extra: new Map([["a", "b"]]) }), refused);
  const agents = new agentpin.Verifier({ issuers: "any", audience: null, directory: "." });
  for (const at of [{ audience: "api.test" }, new Date()])
    assert.throws(() => agents.verifySync("token", at), refused);
});
