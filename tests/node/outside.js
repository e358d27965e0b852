// The reference tools' own cases, which may not be copied here, in the form of test vectors. There are none
// unless `INTEROP_DATA` names their folder.

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

const DATA = process.env.INTEROP_DATA ?? "";
const read = (...path) => readFileSync(join(DATA, ...path), "utf8");
const json = (...path) => JSON.parse(read(...path));

function madeBy(sdk) {
  const { files, issuer: domain } = json("agentpin/peer/expected.json")[sdk];
  const made = (name) => read("agentpin/peer", sdk, name).trim();
  const [bundle, card] = [made("bundle.json"), made("agent-card.json")];
  const credentials = Object.entries(files).flatMap(([name, { expect, verify_at: now, audience }]) => {
    const policy = { audience, allow_legacy_links: true };
    return name.endsWith(".jwt") ? { kind: "credential", name, expect, credential: made(name), bundle, policy, now } : [];
  });
  const cards = [
    ["OK", card, true],
    ["DISCOVERY_INVALID", card, false],
    ["DISCOVERY_INVALID", card.replace("Scout", "Other"), true],
  ].map(([expect, card, allowLegacyCards]) => {
    return { kind: "card", name: `the card of ${sdk}`, expect, card, domain, bundle, policy: { allowLegacyCards } };
  });
  return [...credentials, ...cards];
}

function upstream() {
  const folder = "agentpin/upstream-0.4/conformance";
  const [cases, document, now] = [json(folder, "vectors.json"), json(folder, "discovery.json"), "2026-06-01T12:00:00Z"];
  const bundle = JSON.stringify({ agentpin_bundle_version: "0.1", created_at: now, documents: [document], revocations: [] });
  const shared = { bundle, now, domain: document.entity, policy: { allowMissingRevocations: true } };
  return [
    ...cases.credentials.map(({ name, jwt, error_code: expect }) => {
      return { ...shared, kind: "credential", name, expect, credential: jwt };
    }),
    ...cases.agent_cards.map(({ name, card, valid }) => {
      return { ...shared, kind: "card", name, expect: valid ? "OK" : "DISCOVERY_INVALID", card: JSON.stringify(card) };
    }),
  ];
}

/** Each must get the program's verdict, which `tests/outside/trail_data.py` holds against the reference's. */
function chains() {
  const { chains, keys } = json("intent-chain/expected.json");
  return Object.keys(chains).map((name) => {
    const flags = ["--public-key", keys.a.public, "--allow-gaps", "--json"];
    const command = ["verify-intent", join(DATA, "intent-chain", name), ...flags];
    const report = JSON.parse(spawnSync(join(process.env.PROGRAMS, "agentgate"), command).stdout);
    const expect = report.verdict === "verified" ? "OK" : report.verdict.toUpperCase();
    const violations = report.violations.map((one) => [one.check_id, one.step_index]);
    const asked = { public_key: keys.a.public, allow_gaps: true, openings: null };
    return { kind: "trail", name, expect, violations, trail: read("intent-chain", name), ...asked };
  });
}

export const outsideVectors = () =>
  existsSync(DATA) ? [...["python", "javascript"].flatMap(madeBy), ...upstream(), ...chains()] : [];
