// The service of the tests, in Express. Its argument is its settings, as JSON.

import express from "express";
import { Verifier } from "pinproof/agentpin";
import { agentGuard } from "pinproof/express";

const { issuers, ca, connect_to: connectTo, port, rules } = JSON.parse(process.argv[2]);
const verifier = new Verifier({ issuers, audience: "api.test", caCertificates: ca, connectTo });
const camel = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const renamed = Object.entries(rules).map(([name, value]) => [camel(name), value]);
const guard = agentGuard({ verifier, ...Object.fromEntries(renamed) });
const whoami = (request, response) => response.send(request.agent.agentId);

express()
  .set("trust proxy", true)
  // A mounted guard must still see the whole path.
  .use("/code", guard, express.Router().get("/:file", whoami))
  // The wrong order, which must not let a signed body through unchecked.
  .use("/admin/parsed", express.text({ type: () => true }))
  .use(guard)
  .use(express.text({ type: () => true, limit: "2mb" }))
  .options("/notes", (_, response) => response.send("preflight"))
  .post("/notes", (request, response) => response.send(request.body ?? ""))
  .get("/health", (_, response) => response.send("ok"))
  .get("/admin/users", whoami)
  .listen(port, "127.0.0.1");
