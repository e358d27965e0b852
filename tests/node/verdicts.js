// The code that the package gives each kind of test vector. It uses nothing of Node.js, so it also runs in a
// browser and in a worker. `api` is the package, in whichever build.

const camel = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const options = (policy) =>
  Object.fromEntries(Object.entries(policy).map(([name, value]) => [camel(name), value]));
const utf8 = (text) => new TextEncoder().encode(text);
const fromHex = (text) => Uint8Array.from(text.match(/../g) ?? [], (pair) => parseInt(pair, 16));
const fromBase64url = (text) =>
  Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));

function mustEqual(found, expected) {
  if (JSON.stringify(found) !== JSON.stringify(expected))
    throw new Error(`${JSON.stringify(found)} is not ${JSON.stringify(expected)}`);
}

async function pin({ vectorpin }, { ring, pin, source, vector, policy, signed_hex }) {
  const { acceptV1, ...expected } = options(policy);
  if (signed_hex) mustEqual([...vectorpin.signedBytes(pin)], [...fromHex(signed_hex)]);
  if (source !== null) expected.source = source;
  if (vector !== null) {
    const { buffer } = "le_hex" in vector ? fromHex(vector.le_hex) : fromBase64url(vector.le_base64url);
    expected.vector = vector.dtype === "f32" ? new Float32Array(buffer) : new Float64Array(buffer);
  }
  const verifier = vectorpin.Verifier.fromJwks(ring, { acceptV1 });
  const { code } = verifier.verify(pin, expected);
  if (code === "SIGNATURE_INVALID") {
    // So many that the verifier builds tables for the key.
    const again = await verifier.verifyBatch(Array(130).fill(pin), {});
    mustEqual([...new Set(again.map((verdict) => verdict.code))], [code]);
  }
  return code;
}

function fixedPin(api, vector) {
  const jwk = ({ public_key, ...rest }) => ({ kty: "OKP", crv: "Ed25519", x: public_key, ...rest });
  return pin(api, { ...vector, ring: JSON.stringify({ keys: vector.keys.map(jwk) }) });
}

async function credential({ agentpin }, { credential, bundle, bundle_key, policy, now }) {
  const trust = { issuers: "any", audience: null, bundle, bundleKey: bundle_key };
  const verifier = new agentpin.Verifier({ ...trust, ...options(policy) });
  const agent = await verifier.verify(credential, { now: new Date(now) });
  mustEqual(verifier.verifySync(credential, { now: new Date(now) }).agentId, agent.agentId);
  return "OK";
}

/** These cases are of AgentPin 0.3. */
function fixedCredential(api, { audience, bundle, pins = [], ...vector }) {
  const state = JSON.stringify({ pinproof_state_version: 1, domains: [] });
  const policy = {
    ...(audience ? { audience, allow_missing_audience: true } : { allow_any_audience: true }),
    allow_legacy_links: true,
    pins: { file: JSON.stringify(pins), state },
  };
  return credential(api, { ...vector, policy, bundle: JSON.stringify(bundle) });
}

/** Each verifier starts from the pins that the one before it saved. */
async function domainKeys({ vectorpin }, vector) {
  let verifier;
  for (const { bundle, vector_keys } of [...vector.earlier, vector]) {
    const files = { bundle, vectorKeys: vector_keys ?? undefined, pins: await verifier?.savePins() };
    verifier = await vectorpin.Verifier.fromDomain(vector.domain, { ...files, now: new Date(vector.now) });
  }
  return verifier.verify(vector.pin, {}).code;
}

async function report({ seals, vectorpin }, { report, ring }) {
  await seals.verifyReport(report, vectorpin.Verifier.fromJwks(ring));
  return "OK";
}

async function proof({ seals, vectorpin }, { seal, proof, ring, collection, rows }) {
  const sealed = new seals.Seal(seal, { proofs: [proof] });
  const checks = { verifier: vectorpin.Verifier.fromJwks(ring), collectionId: collection };
  for (const { id, pin, text, vector } of rows) {
    const row = { recordId: id, source: text, vector: new Float32Array(fromHex(vector).buffer) };
    const { code } = await sealed.verify(pin, { ...checks, ...row });
    if (code !== "OK") return code;
  }
  return "OK";
}

async function trail({ trail }, vector) {
  const asked = {
    publicKey: vector.public_key ?? undefined,
    trustFirstKey: vector.trust_first_key,
    allowGaps: vector.allow_gaps,
    checkpoints: vector.checkpoints,
    requireDelegation: vector.require_delegation,
    openings: vector.openings === null ? undefined : utf8(vector.openings),
  };
  const found = await trail.verifyIntent(utf8(vector.trail), asked).catch((error) => {
    if (error.code !== "TRAIL_INVALID") throw error;
    return { verdict: "unreadable", violations: [] };
  });
  mustEqual(found.violations.map((one) => [one.checkId, one.stepIndex]), vector.violations);
  return found.verdict === "verified" ? "OK" : found.verdict.toUpperCase();
}

async function card({ agentpin }, { bundle, domain, card, policy, unsigned }) {
  const verifier = new agentpin.Verifier({ issuers: "any", audience: null, bundle, ...policy });
  const found = await verifier.verifyCard(domain, card);
  mustEqual([found.domain, found.pinStatus, found.card.name], [domain, "first_use", JSON.parse(card).name]);
  if (unsigned) mustEqual(found.unsignedMembers, unsigned);
  return "OK";
}

async function agentsTrail(api, { trail, bundle, agent, ring }) {
  const agents = new api.agentpin.Verifier({ issuers: ["a.test"], audience: null, bundle });
  const asked = { agents, agent, pins: api.vectorpin.Verifier.fromJwks(ring) };
  // Twice, since the verifiers must outlast a call.
  await api.trail.verifyIntent(utf8(trail), asked);
  return (await api.trail.verifyIntent(utf8(trail), asked)).violations[0]?.checkId ?? "OK";
}

/** Enough rows for the verifier to build tables for the key. */
async function batch({ vectorpin }, { ring, pins, sources, edited }) {
  const vectors = Float32Array.from(pins, (_, row) => row);
  const rows = { sources: sources.with(edited, "edited"), vectors };
  const verdicts = await vectorpin.Verifier.fromJwks(ring).verifyBatch(pins, rows);
  mustEqual(verdicts.map(({ ok }) => ok), pins.map((_, row) => row !== edited));
  return verdicts[edited].code;
}

const VERDICTS = { pin, fixedPin, credential, fixedCredential, domainKeys, report, proof, trail, card, agentsTrail, batch };

/** How many of `vectors` gave the right code, and what each of the others gave. */
export async function run(api, vectors) {
  const wrong = [];
  for (const vector of vectors) {
    const code = await (async () => VERDICTS[vector.kind](api, vector))().catch((error) =>
      error instanceof api.PinproofError ? error.code : String(error),
    );
    if (![vector.expect, ...(vector.also ?? [])].includes(code)) wrong.push(`${vector.name}: ${code}`);
  }
  return { right: vectors.length - wrong.length, wrong };
}
