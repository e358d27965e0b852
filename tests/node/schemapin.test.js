import assert from "node:assert/strict";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import test, { after } from "node:test";
import { inspect } from "node:util";

import { Key, Verifier, signSchema, signSkill } from "pinproof/schemapin";

const root = fs.mkdtempSync(join(tmpdir(), "pinproof-"));
after(() => fs.rmSync(root, { recursive: true }));

const [key, other] = [Key.generate(), Key.generate()];
const [trust, domain] = [{ publicKey: key.publicKey }, "a.test"];
const offline = new Verifier({ online: false });
const invalid = { name: "PinproofError", code: "INVALID_ARGUMENT" };
const forged = { name: "PinproofError", code: "signature_invalid", unavailable: false };

function folderOf(files) {
  const folder = fs.mkdtempSync(join(root, "folder-"));
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(folder, name)), { recursive: true });
    fs.writeFileSync(join(folder, name), text);
  }
  return folder;
}

test("a key loads again and never prints", () => {
  assert.deepEqual(Key.load(key.privateKey), key);
  const shown = inspect(key) + JSON.stringify(key);
  assert.ok(shown.includes(key.fingerprint) && !shown.includes("PRIVATE"));
  for (const contents of [undefined, null, key.publicKey])
    assert.throws(() => Key.load(contents), invalid);
});

test("in 1.3, numbers are signed as they are written", async () => {
  const options = { metadata: { version: "1" }, compat: "1.3" };
  const signed = signSchema(Buffer.from('{"maximum": 2.0}'), key, options);
  assert.deepEqual(JSON.parse(signed).metadata, { version: "1" });
  const { signedHash, ...verified } = await offline.verifySchema(Buffer.from(signed), trust);
  assert.match(signedHash, /^sha256:/);
  assert.deepEqual(verified, {
    schema: { maximum: 2 },
    keyFingerprint: key.fingerprint,
    developerName: null,
    pinStatus: null,
    warnings: [],
  });
  await assert.rejects(offline.verifySchema(JSON.stringify(JSON.parse(signed)), trust), forged);
  await assert.rejects(offline.verifySchema(JSON.parse(signed), trust), invalid);
  await assert.rejects(offline.verifySchema(signed, { publicKey: other.publicKey }), forged);
  assert.match(signSchema({ const: 2n ** 70n + 1n }, key.privateKey), /: 1180591620717411303425\n/);
});

test("in 1.4, a signed file survives JSON.parse", async () => {
  const signed = signSchema('{"enum": [2.0, 1e-5, 1.5e-7]}', key);
  const { schema } = await offline.verifySchema(JSON.stringify(JSON.parse(signed)), trust);
  assert.deepEqual(schema, { enum: [2, 1e-5, 1.5e-7] });
});

test("a skill's expiry and name are signed", async () => {
  const folder = folderOf({ "SKILL.md": "---\nname: add\n---\n" });
  signSkill(folder, key, { domain, expiresIn: 3600 });
  const other = { ...trust, toolId: "other" };
  await assert.rejects(offline.verifySkill(folder, other), { code: "tool_mismatch" });
  await new Verifier({ online: false, allowOtherName: true }).verifySkill(folder, other);
  const file = join(folder, ".schemapin.sig");
  const { expires_at: expiry, ...rest } = JSON.parse(fs.readFileSync(file, "utf8"));
  assert.equal(Date.parse(expiry) - Date.parse(rest.signed_at), 3_600_000);
  fs.writeFileSync(file, JSON.stringify(rest));
  await assert.rejects(offline.verifySkill(folder, trust), forged);
});

test("mistakes are refused", async () => {
  for (const schema of [{ a: NaN }, { a: new Set() }, [], undefined, "{"])
    assert.throws(() => signSchema(schema, key), invalid);
  for (const options of [{ metdata: {} }, { metadata: { a: Infinity } }])
    assert.throws(() => signSchema({}, key, options), invalid);
  assert.throws(() => new Verifier({ pinstore: "pins.json" }), invalid);
  for (const expected of [undefined, {}, { ...trust, domain }, { ...trust, tool: "add" }])
    await assert.rejects(offline.verifySchema(signSchema({}, key), expected), invalid);
  for (const options of [undefined, {}, { domain, kid: "k" }])
    assert.throws(() => signSkill(folderOf({ "SKILL.md": "" }), key, options), invalid);
});

test("a key is pinned only once it verifies", async () => {
  const [signed, pinStore] = [signSchema({ name: "add" }, key), join(root, "pins.json")];
  const verify = ({ publicKey }) => {
    const document = JSON.stringify({ developer_name: "Ada", public_key_pem: publicKey });
    const verifier = new Verifier({ directory: folderOf({ "a.test.json": document }), pinStore });
    return verifier.verifySchema(signed, { domain, toolId: "add" });
  };
  await assert.rejects(verify(other), forged);
  const [first, second] = [await verify(key), await verify(key)];
  assert.deepEqual([first.pinStatus, second.pinStatus], ["first_use", "pinned"]);
  assert.equal(first.developerName, "Ada");
  await assert.rejects(verify(other), { code: "key_pin_mismatch" });
  const unavailable = { code: "discovery_fetch_failed", unavailable: true };
  await assert.rejects(offline.verifySchema(signed, { domain }), unavailable);
});

test("a skill is signed in place, and a link fails it", async () => {
  const folder = folderOf({ "SKILL.md": "---\nname: add\n---\n", "lib/add.js": "" });
  for (const signer of [other, key]) signSkill(folder, signer, { domain });
  assert.deepEqual(fs.readdirSync(folder).sort(), [".schemapin.sig", "SKILL.md", "lib"]);
  assert.equal((await offline.verifySkill(folder, trust)).schema, null);
  fs.symlinkSync("SKILL.md", join(folder, "link"));
  await assert.rejects(offline.verifySkill(folder, trust), forged);
  assert.throws(() => signSkill(folder, key, { domain }), invalid);
});

test("a signature that cannot be written leaves no draft", () => {
  const folder = folderOf({ ".schemapin.sig/file": "" });
  assert.throws(() => signSkill(folder, key, { domain }), { code: "SYSTEM_ERROR" });
  assert.deepEqual(fs.readdirSync(folder), [".schemapin.sig"]);
});

test("every vector gets its code", async () => {
  const file = new URL("../../test-vectors/schemas.jsonl", import.meta.url);
  for (const line of fs.readFileSync(file, "utf8").trim().split("\n")) {
    const { name, expect, bundle, signed, skill, pins, ...vector } = JSON.parse(line);
    const pinStore = join(folderOf({ "pins.json": pins ?? "" }), "pins.json");
    const expected = { domain: vector.domain, toolId: vector.tool_id ?? undefined };
    const verify = async () => {
      const verifier = new Verifier({ bundle, pinStore });
      return skill
        ? verifier.verifySkill(folderOf(skill), expected)
        : verifier.verifySchema(signed, expected);
    };
    if (expect === "OK") {
      const { signedHash, pinStatus } = await verify();
      assert.equal(signedHash, `sha256:${vector.signed_hex}`, name);
      assert.equal(pinStatus, vector.pin_status, name);
    } else {
      await assert.rejects(verify(), { code: expect.toLowerCase() }, name);
      assert.equal(fs.readFileSync(pinStore, "utf8"), pins ?? "", name);
    }
  }
});
