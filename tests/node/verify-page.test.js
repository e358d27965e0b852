// The static page, opened from its file in a real browser.

import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test, { after } from "node:test";

import { schemapin, trail, vectorpin } from "pinproof";

import { launch } from "./browser.js";
import { MARKUP, makeEvidence } from "./evidence.js";

const URL_OF_PAGE = new URL("../../bindings/node/verify.html", import.meta.url).href;
const folder = mkdtempSync(join(tmpdir(), "pinproof-"));
const [made, browser] = [await makeEvidence(folder), await launch(folder)];
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/** The page must ask for nothing, and make no element of a file's text, even without its own policy. */
async function visit(look, { bypassCSP = true } = {}) {
  const [page, events] = [await browser.newPage({ bypassCSP }), []];
  page.on("request", (request) => events.push(request.url()));
  for (const kind of ["dialog", "pageerror", "popup"]) page.on(kind, (event) => events.push(String(event)));
  await page.goto(URL_OF_PAGE);
  await look(page);
  assert.deepEqual(events, [URL_OF_PAGE]);
  await page.close();
}

async function shown(page) {
  const verdict = page.locator("#verdict:not([class=''])");
  const [kind, headline] = [await verdict.getAttribute("class"), await verdict.textContent()];
  assert.equal(await page.locator("main :is(script, img, [onerror])").count(), 0);
  assert.doesNotMatch(await page.locator("main").textContent(), /\u202e/);
  return { kind, headline, failed: await page.locator("tr.failed").allInnerTexts() };
}

async function check(page, subject, ...keys) {
  const file = (contents, at) => ({ name: `${at} ${MARKUP}`, mimeType: "text/plain", buffer: Buffer.from(contents) });
  await page.setInputFiles("#keys [type=file]", keys.map(file));
  await page.setInputFiles("#subject [type=file]", file(subject, 0));
  return shown(page);
}

async function drop(page, selector, text) {
  const dataTransfer = await page.evaluateHandle((text) => {
    const dropped = new globalThis.DataTransfer();
    dropped.items.add(new File([text], "dropped"));
    return dropped;
  }, text);
  await page.dispatchEvent(selector, "drop", { dataTransfer });
}

/** Each case is the verdict, what its headline says, the file and its keys. */
const expectAll = (cases) =>
  visit(async (page) => {
    for (const [kind, words, ...files] of cases) {
      const found = await check(page, ...files);
      assert.match(found.headline, words);
      assert.deepEqual([found.kind, found.failed.length > 0], [kind, kind === "failed"], found.headline);
    }
  });

const asWindowsSaves = (text) => `\ufeff${text.trimEnd().replaceAll("\n", "\r\n")}\r\n`;
const inUtf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le");

test("trails", () => {
  const [{ text, checkpoint }, key] = [made.honestRun, made.trailKey];
  const unclosed = text.split("\n").slice(0, -2).join("\n");
  return expectAll([
    ["verified", /^Verified: 6 records/, text, key],
    ["verified", /^Verified/, asWindowsSaves(text), inUtf16(`${key.toUpperCase()}\r\n`), checkpoint],
    ["failed", /^Failed/, text.replace("src/a.py", "src/b.py"), key],
    ["failed", /^Failed/, text, trail.Key.generate().publicKey],
    ["failed", /^Failed with 1 violation/, made.strayRun.text, key],
    ["inconclusive", /no closing record/, unclosed, key],
    ["failed", /^Failed/, unclosed, key, checkpoint],
    ["inconclusive", /withheld/, made.privateRun.text, key],
    ["verified", /^Verified/, made.privateRun.text, key, asWindowsSaves(made.openings)],
    ["unreadable", /not a checkpoint/, text, key, made.ring],
    ["unreadable", /one public key/, text, key, key],
    ["unreadable", /32 raw bytes or PEM/, text, "no key"],
  ]);
});

test("reports", () =>
  expectAll([
    ["verified", /"docs" was intact/, made.report, made.publicKey],
    ["verified", /was intact/, asWindowsSaves(made.report), inUtf16(made.ring)],
    ["failed", /did not pass its audit/, made.failedReport, made.ring],
    ["failed", /SIGNATURE_INVALID/, made.failedReport.replace('"intact": false', '"intact": true'), made.ring],
    ["failed", /SIGNATURE_INVALID/, made.report, vectorpin.Signer.generate("k").publicKeyBytes()],
    ["unreadable", /not signed/, JSON.stringify(JSON.parse(made.report).report), made.ring],
    ["unreadable", /^Could not check this report/, made.report.slice(0, -40), made.ring],
  ]));

test("credentials", () => {
  const [header, claims, signature] = made.token.split(".");
  const wider = Buffer.from(claims, "base64url").toString().replace("read:codebase", "admin:*");
  const forged = [header, Buffer.from(wider).toString("base64url"), signature].join(".");
  return expectAll([
    ["verified", /a.test issued this credential to "urn:agentpin:a.test:scout"/, made.token, made.bundle],
    ["verified", /^Verified/, inUtf16(`${made.token}\r\n`), asWindowsSaves(made.discovery), made.revocations],
    ["inconclusive", /DISCOVERY_FETCH_FAILED/, made.token, made.discovery],
    ["inconclusive", /this key signed the credential/, made.token, made.domainKey],
    ["failed", /SIGNATURE_INVALID/, made.token, schemapin.Key.generate().publicKey],
    ["failed", /SIGNATURE_INVALID/, forged, made.domainKey],
    ["failed", /SIGNATURE_INVALID/, forged, made.bundle],
    ["failed", /AGENT_INACTIVE/, made.token, made.revokingBundle],
    ["failed", /CREDENTIAL_EXPIRED/, made.expiredToken, made.domainKey],
    ["unreadable", /three parts/, `${header}.${claims}`, made.bundle],
    ["unreadable", /signature/, made.token, made.bundle, made.domainKey],
  ]);
});

test("files of no known kind", () =>
  expectAll([
    ["unreadable", /not a trail, a signed report or a credential/, MARKUP, made.trailKey],
    ["unreadable", /not a trail/, "", made.trailKey],
    ["unreadable", /not a trail/, Buffer.of(0xff, 0, 0x80), made.trailKey],
  ]));

test("a private key is refused by its name", () =>
  visit(async (page) => {
    await check(page, made.report, made.publicKey);
    await page.setInputFiles("#keys [type=file]", { name: "k.PRIV", mimeType: "", buffer: Buffer.from(made.publicKey) });
    assert.match((await shown(page)).headline, /named as a private key/);
  }));

test("a chain that can have gaps passes only once that is asked for", () =>
  visit(async (page) => {
    const vectors = readFileSync(new URL("../../test-vectors/trails.jsonl", import.meta.url), "utf8").split("\n");
    const { trail, public_key } = JSON.parse(vectors.find((line) => line.includes('"trail-foreign-gaps-allowed"')));
    assert.equal((await check(page, trail, public_key)).kind, "failed");
    await page.getByLabel("Accept a trail").check();
    assert.equal((await shown(page)).kind, "verified");
  }));

test("a credential's verdict says how old its revocations are, and a bare key still checks the audience", () =>
  visit(async (page) => {
    await check(page, made.token, made.bundle);
    assert.match(await page.locator("#notes").innerText(), /a revocation after \d{4}-/);
    await page.getByLabel("The service that").fill("other.test");
    assert.match((await check(page, made.token, made.domainKey)).failed[0], /^Audience/);
  }));

test("a verdict goes when another file is dropped anywhere, or is about to be chosen", () =>
  visit(async (page) => {
    await check(page, made.honestRun.text, made.trailKey);
    await drop(page, "h1", made.strayRun.text);
    assert.equal((await shown(page)).kind, "failed");
    await Promise.all([page.waitForEvent("filechooser"), page.click("#subject [type=file]")]);
    await page.getByText("Give a file and a key.").waitFor();
  }));

test("a file's text is shown as text", () =>
  visit(async (page) => {
    await check(page, made.honestRun.text, made.trailKey);
    assert.match(await page.locator("tbody").innerText(), /declared "<img src=x onerror=/);
    assert.match((await check(page, made.failedReport, made.ring)).failed[1], /Row "<img src=x/);
  }));

test("under its own policy it takes a dropped file and pasted text, and may make no request", () =>
  visit(
    async (page) => {
      await drop(page, "#keys", made.bundle);
      await page.getByLabel("Or paste a credential").fill(made.token);
      assert.equal((await shown(page)).kind, "verified");
      assert.equal(await page.locator("tbody tr").count(), 12);
      await page.getByLabel("The service that").fill("other.test");
      assert.match((await shown(page)).failed[0], /^Audience/);
      const refused = await page.evaluate(() => {
        const violation = new Promise((resolve) => globalThis.addEventListener("securitypolicyviolation", resolve));
        fetch("data:,").catch(() => {});
        return violation.then((event) => event.effectiveDirective);
      });
      assert.equal(refused, "connect-src");
    },
    { bypassCSP: false },
  ));
