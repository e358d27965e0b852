// What the Express middleware refuses to be set up with. tests/middleware sends it requests.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import express from "express";
import { Verifier } from "pinproof/agentpin";
import { agentGuard } from "pinproof/express";

const service = { issuers: ["a.test"], audience: "api.test" };

test("rules that would not apply are refused", () => {
  for (const wrong of [
    { audience: undefined },
    { issuers: undefined },
    { verifier: {} },
    { route: {} },
    { routes: undefined },
    { routes: new Map([["/a", ["read:a"]]]) },
    { routes: { "/a": undefined } },
    { routes: { "/users/:id": [] } },
    { grants: { "b.test": [] } },
  ])
    assert.throws(() => agentGuard({ ...service, ...wrong }), { code: "INVALID_ARGUMENT" });
});

test("a guard takes any issuer only when it is itself told to", () => {
  const verifier = new Verifier({ issuers: "any", audience: "api.test" });
  assert.throws(() => agentGuard({ verifier }), /accepts any issuer/);
  agentGuard({ verifier, grants: { "*": [] } });
  agentGuard({ ...service, issuers: "any" });
});

test("a logger that throws lets nobody in", async (context) => {
  const codes = [];
  async function onRefusal(error) {
    codes.push(error.code);
    throw undefined;
  }
  const app = express()
    .set("env", "test")
    .use(agentGuard({ ...service, onRefusal }));
  const server = app.use((_, response) => response.end()).listen(0, "127.0.0.1");
  context.after(() => server.close());
  await once(server, "listening");
  assert.equal((await fetch(`http://127.0.0.1:${server.address().port}`)).status, 500);
  assert.deepEqual(codes, ["CREDENTIAL_MISSING"]);
});
