// A domain with an agent, and one of each thing that can be verified, made in `folder` by the native package.

import { execFileSync } from "node:child_process";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { agentpin, seals, trail, vectorpin } from "pinproof";

/** What a hostile writer would put wherever a page might show it. */
export const MARKUP = '<img src=x onerror=alert(1)></td><script>alert(2)</script>\u202e';

export async function makeEvidence(folder) {
  const read = (...path) => readFileSync(join(folder, ...path), "utf8");
  const run = (command) =>
    execFileSync(join(process.env.PROGRAMS, "agentpin"), command.split(" "), {
      cwd: folder,
      env: { ...process.env, HOME: folder },
      encoding: "utf8",
      stdio: "pipe",
    });
  const stem = "public/.well-known/agent-identity";
  const bundle = () => run(`bundle --discovery ${stem}.json --revocation ${stem}-revocations.json`);
  run("init --domain a.test");
  run("agent add scout --capabilities read:codebase");
  const [keyId] = readdirSync(join(folder, "keys"))[0].split(/\.(private|public)\./);
  const issuer = new agentpin.Issuer({ domain: "a.test", keyId, privateKey: read("keys", `${keyId}.private.pem`) });
  const issue = (claims) => issuer.issue({ agent: "scout", capabilities: ["read:codebase"], ...claims });

  const endpoint = { url: "https://a.test/a2a", protocolBinding: "JSONRPC", protocolVersion: "1.0" };
  const card = { name: "Scout", description: "Reads code.", version: "1", supportedInterfaces: [endpoint] };
  const modes = { defaultInputModes: ["text/plain"], defaultOutputModes: ["text/plain"] };
  writeFileSync(join(folder, "card.json"), JSON.stringify({ ...card, ...modes, capabilities: {}, skills: [] }));
  run("card sign card.json");

  const signer = vectorpin.Signer.generate("k");
  const sources = Array.from({ length: 300 }, (_, row) => "text ".repeat(row % 40));
  const pins = await signer.pinBatch({ sources, vectors: Float32Array.from(sources, (_, row) => row), model: "m" });
  const key = trail.Key.generate();
  const record = (name, path, options) => {
    const credential = issue({ audience: trail.AUDIENCE, wbaJkt: key.id });
    const intent = { goal: MARKUP, allowed_paths: ["src"] };
    const recorder = new trail.Recorder(join(folder, name), key, { intent, credential, ...options });
    recorder.retrieved([pins[0]]);
    recorder.toolEnd(recorder.toolStart("read_file", { path }), MARKUP);
    return { checkpoint: recorder.close(), text: read(name) };
  };
  const audit = { collection: "docs", total: 2, not_checked: [MARKUP] };
  const findings = [{ id: MARKUP, code: "SOURCE_MISMATCH", detail: MARKUP }];
  const made = {
    bundle: bundle(),
    discovery: read(`${stem}.json`),
    revocations: read(`${stem}-revocations.json`),
    domainKey: JSON.stringify(JSON.parse(read(`${stem}.json`)).public_keys[0]),
    token: issue({ audience: "api.test" }),
    expiredToken: issue({ now: new Date(Date.now() - 864e5) }),
    card: read("public/.well-known/agent-card.json"),
    publicKey: signer.publicKeyBytes(),
    ring: await new vectorpin.Verifier({ k: signer.publicKeyBytes() }).jwks(),
    sources,
    pins,
    trailKey: key.publicKey,
    honestRun: record("honest.jsonl", "src/a.py"),
    strayRun: record("stray.jsonl", `/etc/${MARKUP}`),
    privateRun: record("private.jsonl", "src/a.py", { withhold: ["tool_args"], openings: join(folder, "openings") }),
    openings: read("openings"),
    report: seals.signReport({ ...audit, intact: true, verified_ok: 2, findings: [] }, signer),
    failedReport: seals.signReport({ ...audit, intact: false, verified_ok: 1, findings }, signer),
  };
  run("revoke --agent scout --reason superseded");
  return { ...made, revokingBundle: bundle() };
}
