// The test vectors of all that WebAssembly verifies, through each build of the package and in each place that it runs.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test, { after } from "node:test";
import { fileURLToPath } from "node:url";
import { brotliCompressSync } from "node:zlib";

import { build } from "esbuild";
import * as native from "pinproof";
import workerd from "workerd";

import { launch } from "./browser.js";
import { makeEvidence } from "./evidence.js";
import { outsideVectors } from "./outside.js";
import { run } from "./verdicts.js";

const folder = mkdtempSync(join(tmpdir(), "pinproof-"));
after(() => rmSync(folder, { recursive: true }));
const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** The package as it is installed on a platform that it has no native module for. */
const installed = join(folder, "node_modules/pinproof");
for (const name of ["package.json", "lib", "wasm"])
  cpSync(inRepository(`bindings/node/${name}`), join(installed, name), { recursive: true });
cpSync(inRepository("tests/node/verdicts.js"), join(folder, "verdicts.js"));

const FILES = {
  pin: ["pins", "key-rings"],
  fixedPin: ["vectorpin/cases"],
  credential: ["credentials", "delegation", "revocation", "bundles"],
  fixedCredential: ["agentpin/cases"],
  domainKeys: ["domain-keys"],
  report: ["reports"],
  proof: ["seals", "live-seals"],
  trail: ["trails"],
};
const lines = (name) => readFileSync(inRepository(`test-vectors/${name}.jsonl`), "utf8").trim().split("\n");
const stored = Object.entries(FILES)
  .flatMap(([kind, names]) => names.flatMap(lines).map((line) => ({ ...JSON.parse(line), kind })))
  .filter((vector) => vector.kind !== "proof" || vector.proof);

const made = await makeEvidence(folder);
const { bundle, ring, pins, sources } = made;
const card = (name, expect, card, domain = "a.test", unsigned = []) => {
  return { kind: "card", name, expect, card, domain, bundle, unsigned, policy: { issuers: ["a.test"] } };
};
const agentsTrail = (expect, changes) => {
  const honest = { trail: made.honestRun.text, agent: "urn:agentpin:a.test:scout", bundle, ring };
  return { kind: "agentsTrail", name: `an agent's trail, ${expect}`, expect, ...honest, ...changes };
};
const vectors = [
  ...stored,
  ...outsideVectors(),
  card("as signed", "OK", made.card),
  card("with an addition", "OK", JSON.stringify({ ...JSON.parse(made.card), price: 1 }), "a.test", ["price"]),
  card("edited", "DISCOVERY_INVALID", made.card.replace("Reads", "Mails")),
  card("cut short", "DISCOVERY_INVALID", made.card.slice(0, 50)),
  card("of another domain", "ISSUER_NOT_ALLOWED", made.card, "b.test"),
  card("of no domain", "INVALID_ARGUMENT", made.card, 7),
  agentsTrail("OK"),
  agentsTrail("SV-AGENT-01", { bundle: made.revokingBundle }),
  agentsTrail("SV-PIN-01", { ring: ring.replace('"k"', '"other"') }),
  { kind: "batch", name: "a batch", expect: "SOURCE_MISMATCH", ring, pins, sources, edited: 217 },
];
const ALL_RIGHT = { right: vectors.length, wrong: [] };

test("every kind has vectors", (t) => {
  t.diagnostic(`${vectors.length} vectors`);
  for (const kind of Object.keys(FILES)) assert.ok(stored.some((vector) => vector.kind === kind), kind);
});

test("the native module", async () => {
  assert.deepEqual(await run(native, vectors), ALL_RIGHT);
});

const withoutNative = createRequire(join(folder, "app.js"))("pinproof");

test("WebAssembly in Node.js", async () => {
  assert.deepEqual(await run(withoutNative, vectors), ALL_RIGHT);
  const { verifyIntent } = withoutNative.trail;
  const report = await verifyIntent(join(folder, "honest.jsonl"), { publicKey: made.trailKey });
  assert.equal(report.verdict, "verified");
  await assert.rejects(verifyIntent(join(folder, "absent")), { code: "SYSTEM_ERROR", unavailable: true });
});

test("what WebAssembly cannot do is refused, and never done in part", async () => {
  const { agentpin, schemapin, seals, trail, vectorpin } = withoutNative;
  const [trust, verifier] = [{ issuers: "any", audience: null }, vectorpin.Verifier.fromJwks(ring)];
  for (const attempt of [
    () => vectorpin.Signer.generate("k"),
    () => trail.Key.generate(),
    () => new schemapin.Verifier(),
    () => new agentpin.Verifier(trust),
    () => new agentpin.Verifier({ ...trust, bundle, online: true }),
    () => new agentpin.Verifier({ ...trust, bundle, pinStore: "pins.json" }),
    () => vectorpin.Verifier.fromDomain("a.test"),
    () => seals.Seal.open("docs.seal"),
    () => new seals.Seal("{}", { state: "state.json" }),
    () => new seals.Seal("{}").prove("a"),
    () => seals.audit({ numRows: 0 }, { verifier, collectionId: "docs" }),
  ])
    await assert.rejects(async () => attempt(), { code: "INVALID_ARGUMENT", message: /needs the native module/ });
});

test("both builds refuse the same mistakes", async () => {
  const sealed = stored.find(({ name }) => name === "proof-first");
  for (const { agentpin, seals, vectorpin } of [native, withoutNative]) {
    const [trust, verifier] = [{ issuers: "any", audience: null, bundle }, vectorpin.Verifier.fromJwks(sealed.ring)];
    const seal = new seals.Seal(sealed.seal, { proofs: [sealed.proof] });
    const row = { verifier, collectionId: sealed.collection, recordId: "a", vector: Float32Array.of(1) };
    for (const attempt of [
      () => vectorpin.Verifier.fromJwks(ring, { acceptV1: "1" }),
      () => verifier.verify(pins[0], { sorce: "a" }),
      () => verifier.verifyBatch(pins, { sources: ["a"] }),
      () => verifier.savePins(),
      () => seal.verify(pins[0], row),
      () => new seals.Seal(sealed.seal).verify(pins[0], { ...row, source: "a" }),
      () => seal.verify(pins[0], { verifier, collectionId: sealed.collection, source: "a" }),
      () => new agentpin.Verifier({ ...trust, pins: { file: "[]", state: "" } }),
      () => new agentpin.Verifier({ ...trust, audience: "api.test" }).verifySync(made.token).may(7),
    ])
      await assert.rejects(async () => attempt(), { code: "INVALID_ARGUMENT" }, String(attempt));
    assert.equal(verifier.verify(sealed.rows[0].pin, { source: "\ud800" }).code, "SOURCE_MISSING");
  }
});

test("WebAssembly in Chromium, on a page and in a worker", async (t) => {
  const server = createServer((request, response) => {
    const path = new URL(request.url, "http://127.0.0.1").pathname;
    const type = { js: "text/javascript", wasm: "application/wasm" }[path.split(".").at(-1)];
    response.writeHead(200, { "content-type": type ?? "text/html" });
    response.end(type ? readFileSync(join(folder, path)) : "");
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const browser = await launch(folder);
  t.after(() => browser.close().then(() => server.close()));
  writeFileSync(
    join(folder, "worker.js"),
    `import * as api from "./node_modules/pinproof/wasm/browser/index.js";
    import { run } from "./verdicts.js";
    onmessage = async ({ data }) => postMessage(await run(api, JSON.parse(data)));
    postMessage("ready");`,
  );
  const page = await browser.newPage();
  await page.goto(`http://127.0.0.1:${server.address().port}/`);
  const results = await page.evaluate(async (json) => {
    const [api, { run }] = [await import("/node_modules/pinproof/wasm/browser/index.js"), await import("/verdicts.js")];
    const worker = new globalThis.Worker("/worker.js", { type: "module" });
    const answer = () => new Promise((resolve, reject) => Object.assign(worker, { onmessage: resolve, onerror: reject }));
    await answer();
    worker.postMessage(json);
    return [(await answer()).data, await run(api, JSON.parse(json))];
  }, JSON.stringify(vectors));
  assert.deepEqual(results, [ALL_RIGHT, ALL_RIGHT]);
});

test("WebAssembly in workerd, bundled by the package's names as Wrangler does it", async () => {
  const contents = `import { PinproofError } from "pinproof";
    ${["agentpin", "seals", "trail", "vectorpin"].map((name) => `import * as ${name} from "pinproof/${name}";`).join("")}
    import { run } from "./verdicts.js";
    import vectors from "vectors.json";
    export default {
      async test() {
        console.log(JSON.stringify(await run({ PinproofError, agentpin, seals, trail, vectorpin }, JSON.parse(vectors))));
      },
    };`;
  const modules = {
    name: "modules",
    setup: (build) =>
      build.onResolve({ filter: /\.(wasm|json)$/ }, ({ path }) => ({ path: path.split("/").at(-1), external: true })),
  };
  await build({
    stdin: { contents, resolveDir: folder },
    conditions: ["workerd", "worker", "browser"],
    plugins: [modules],
    bundle: true,
    format: "esm",
    outfile: join(folder, "edge.js"),
  });
  writeFileSync(join(folder, "vectors.json"), JSON.stringify(vectors));
  writeFileSync(
    join(folder, "edge.capnp"),
    `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (services = [(name = "edge", worker = (
      compatibilityDate = "2025-01-01",
      modules = [
        (name = "edge.js", esModule = embed "edge.js"),
        (name = "vectors.json", text = embed "vectors.json"),
        (name = "pinproof.wasm", wasm = embed "node_modules/pinproof/wasm/pinproof.wasm"),
      ],
    ))]);`,
  );
  const printed = execFileSync(workerd.default, ["test", "edge.capnp"], { cwd: folder, encoding: "utf8", stdio: "pipe" });
  assert.deepEqual(JSON.parse(printed), ALL_RIGHT);
});

test("what a browser loads is under 500 KB with Brotli", (t) => {
  const size = (name) => brotliCompressSync(readFileSync(join(installed, "wasm", name))).length;
  const bytes = size("pinproof.wasm") + size("core.js") + size("browser/index.js");
  t.diagnostic(`${bytes} bytes`);
  assert.ok(bytes < 500_000, `${bytes} bytes`);
});
