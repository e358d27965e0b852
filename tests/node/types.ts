// Compiled and never run: the package's types, as a user meets them.

import type { Table } from "@lancedb/lancedb";
import { PinproofError, agentpin } from "pinproof";
import { Gate } from "pinproof/gate";
import { verified } from "pinproof/lancedb";
import * as schemapin from "pinproof/schemapin";
import { Seal, audit } from "pinproof/seals";
import { Key, Recorder, verifyIntent } from "pinproof/trail";
import { Signer, Verifier } from "pinproof/vectorpin";

export async function use(table: Table, token: string): Promise<[boolean, string[], boolean]> {
  const signer = Signer.generate("k");
  const verifier = new Verifier({ k: signer.publicKeyBytes() });
  const pins = await signer.pinBatch({ sources: ["t"], vectors: new Float32Array(2), model: "m" });
  // @ts-expect-error A list of doubles is not what a store holds.
  verifier.verify(pins[0], { vector: [0.6, 0.8] });
  const { rows } = await verified<{ text: string }>(table, table.query(), { verifier });
  const published = await Verifier.fromDomain("example.com", { pinStore: "pins.json" });
  const checks = { verifier: published, collectionId: "docs", seal: Seal.open("docs.seal") };
  if (!(await audit(await table.query().toArrow(), checks)).intact) throw new Error("tampered");
  const agents = new agentpin.Verifier({ issuers: ["example.com"], audience: "api.example.net" });
  const mayRead = await agents.verify(token).then(
    (agent) => agent.may("read:codebase"),
    (error) => error instanceof PinproofError && error.unavailable,
  );
  return [verifier.verify(pins[0], { source: "t" }).ok, rows.map((row) => row.text), mayRead];
}

export async function record(pins: Verifier): Promise<number[]> {
  const key = Key.generate();
  const intent = { goal: "Add", allowed_tools: ["add"] };
  const recorder = new Recorder("run.jsonl", key, { intent, withhold: ["prompt"] });
  recorder.toolEnd(recorder.toolStart("add", { a: 1, b: 2n }), "3");
  // @ts-expect-error A key for tools is not one for trails.
  recorder.rotate(schemapin.Key.generate());
  const checkpoints = [recorder.close()];
  const report = await verifyIntent("run.jsonl", { publicKey: key.publicKey, checkpoints, pins });
  return report.verdict === "failed" ? report.violations.map((found) => found.stepIndex) : [];
}

export async function tool(): Promise<unknown> {
  const signed = schemapin.signSchema({ name: "add" }, schemapin.Key.generate());
  const verifier = new schemapin.Verifier({ pinStore: "pins.json" });
  // @ts-expect-error Parsing can change a number, and so what was signed.
  await verifier.verifySchema({ schema: {}, signature: "" }, { domain: "example.com" });
  // @ts-expect-error The key comes from one place.
  await verifier.verifySkill("skill", { domain: "example.com", publicKey: "" });
  return (await verifier.verifySchema(signed, { domain: "example.com", toolId: "add" })).schema.name;
}

export async function gated(token: string): Promise<number> {
  const gate = new Gate("http://127.0.0.1:8080", { credential: () => token });
  const add = gate.tool("add", ({ a, b }: { a: number; b: number }) => a + b);
  // @ts-expect-error The wrapper takes what the function does.
  await add({ a: await gate.input("2") });
  return add({ a: 1, b: 2 });
}
