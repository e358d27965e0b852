import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import test from "node:test";

import { TokenSource } from "pinproof/tokens";

/** A token service at /token and an API at every other path, with a clock that the test moves. */
async function mock(t) {
  const state = { now: Date.now(), exchanges: [], calls: [], status: 200, apiStatus: 200 };
  t.mock.method(Date, "now", () => state.now);
  const server = createServer(async (request, response) => {
    const body = await text(request);
    if (request.url !== "/token") {
      state.calls.push([request.headers.authorization, body]);
      return response.writeHead(state.apiStatus).end();
    }
    const count = state.exchanges.push(new URLSearchParams(body).get("subject_token"));
    const issued = { access_token: `credential-${count}`, expires_in: 300 };
    response.writeHead(state.status, { location: "/elsewhere" });
    response.end(JSON.stringify(state.status === 200 ? issued : { error: "invalid_request" }));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${server.address().port}`;
  return Object.assign(state, { origin, url: `${origin}/token` });
}

test("callers share one exchange, and a renewal reads the file again", async (t) => {
  const [service, folder] = [await mock(t), mkdtempSync(join(tmpdir(), "tokens-"))];
  t.after(() => rmSync(folder, { recursive: true }));
  const tokenFile = join(folder, "token");
  writeFileSync(tokenFile, "first\n");
  const source = new TokenSource(service.url, { tokenFile });
  await Promise.all([source.credential(), source.credential()]);
  writeFileSync(tokenFile, "second");
  service.now += 149_000;
  assert.equal(await source.credential(), "credential-1");
  service.now += 2000;
  assert.equal(await source.credential(), "credential-2");
  assert.deepEqual(service.exchanges, ["first", "second"]);
});

test("an outage fails nothing until the credential expires, and a refusal fails at once", async (t) => {
  const service = await mock(t);
  const source = new TokenSource(service.url, { token: async () => "own" });
  await source.credential();
  Object.assign(service, { status: 503, now: service.now + 298_000 });
  assert.equal(await source.credential(), "credential-1");
  assert.equal(await source.credential(), "credential-1");
  assert.equal(service.exchanges.length, 2);
  service.now += 3000;
  await assert.rejects(source.credential(), { code: "temporarily_unavailable", unavailable: true });
  service.status = 200;
  await source.credential();
  Object.assign(service, { status: 400, now: service.now + 200_000 });
  await assert.rejects(source.credential(), { code: "invalid_request", unavailable: false });
});

test("a renewal that hangs does not keep a valid credential from its callers", async (t) => {
  const service = await mock(t);
  const own = [Promise.resolve("own"), new Promise(() => {})];
  const source = new TokenSource(service.url, { token: () => own.shift() });
  await source.credential();
  service.now += 200_000;
  assert.equal(await source.credential(), "credential-1");
  assert.equal(await source.credential(), "credential-1");
});

test("fetchFor presents it to one origin, and gets another after a 401", async (t) => {
  const service = await mock(t);
  const call = new TokenSource(service.url, { token: () => "own" }).fetchFor(service.origin);
  await call("/notes", { method: "POST", body: "note" });
  service.apiStatus = 401;
  await call(new Request(`${service.origin}/notes`));
  await call(new URL("/notes", service.origin));
  assert.deepEqual(service.calls, [
    ["AgentPin credential-1", "note"],
    ["AgentPin credential-1", ""],
    ["AgentPin credential-2", ""],
  ]);
  const other = await mock(t);
  await assert.rejects(call(other.origin), { code: "INVALID_ARGUMENT" });
  assert.deepEqual(other.calls, []);
});

test("the workload's token goes nowhere else, and a mistake asks for no more", async (t) => {
  const [service, token] = [await mock(t), () => "own"];
  service.status = 307;
  await assert.rejects(new TokenSource(service.url, { token }).credential(), /status 307/);
  assert.deepEqual(service.calls, []);
  const invalid = { code: "INVALID_ARGUMENT" };
  assert.throws(() => new TokenSource("http://tokens.test/token", { token }), invalid);
  for (const change of [
    { token: "own" },
    { tokenFile: "token" },
    { capabilities: [] },
    { capabilities: "read:a" },
    { scope: "read:a" },
  ]) {
    assert.throws(() => new TokenSource(service.url, { token, ...change }), invalid);
  }
});
