// The page of `agentgate approvals serve`, in a real browser.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test, { after, before } from "node:test";
import { promisify } from "node:util";

import { launch } from "./browser.js";

const folder = mkdtempSync(join(tmpdir(), "pinproof-"));
const options = { cwd: folder, env: { PATH: process.env.PATH, HOME: folder } };
const program = join(process.env.PROGRAMS, "agentgate");
const manifest = `
  tool = { name = "send", human_approval = true }
  args.to = { type = "enum", allowed = ["ada", "<img src=x onerror=alert(1)>\\u202e"] }
  command.exec = ["printf", "sent to %s", "{to}"]
  output.format = "text"`;
const send = (to) =>
  promisify(execFile)(program, ["contract", "run", "send.clad.toml", "--wait", `--arg=to=${to}`], options);

let browser, server, url;
before(async () => {
  writeFileSync(join(folder, "send.clad.toml"), manifest);
  browser = await launch(folder);
  server = spawn(program, ["approvals", "serve"], options);
  url = new URL(String(await once(server.stdout, "data")));
});
after(async () => {
  await browser?.close();
  server?.kill();
  rmSync(folder, { recursive: true });
});

test("a person approves one call and denies another", async () => {
  const [wanted, hostile] = [send("ada"), send("<img src=x onerror=alert(1)>\u202e")];
  const [page, events] = [await browser.newPage(), []];
  for (const kind of ["dialog", "pageerror"]) page.on(kind, () => events.push(kind));
  await page.goto(url.href);
  await page.getByText("Waiting: 2").waitFor();
  assert.equal(page.url(), `${url.origin}/`);
  await page.reload();

  const card = (hasText) => page.locator("article", { hasText });
  assert.equal(await card("onerror").locator(".details dd").innerText(), '"<img src=x onerror=alert(1)>\\u{202e}"');
  const refused = assert.rejects(hostile, /APPROVAL_DENIED: a person refused it/);
  await card("onerror").getByRole("button", { name: "Deny" }).click();
  await refused;
  await card('"ada"').getByRole("button", { name: "Approve" }).click();
  assert.equal(JSON.parse((await wanted).stdout).results.raw_output, "sent to ada");
  await page.getByText("Nothing waits.").waitFor();
  assert.equal(await page.locator("button:enabled, img").count(), 0);
  assert.deepEqual(events, []);
});

test("with no secret, or a wrong one, nothing is shown or decided", async () => {
  const call = send("ada");
  const ask = (path, method, secret) =>
    fetch(`${url.origin}/${path}`, { method, headers: { Authorization: `Bearer ${secret}` } });
  let waiting = [];
  while (!waiting.length) waiting = await (await ask("requests", "GET", url.hash.slice(1))).json();

  for (const secret of ["", "0".repeat(64)]) {
    const page = await browser.newPage();
    const response = await page.goto(`${url.origin}/#${secret}`);
    assert.match(response.headers()["content-security-policy"], /frame-ancestors 'none'/);
    await page.getByText("Open the whole address").waitFor();
    assert.equal(await page.locator("article").count(), 0);
    assert.equal((await ask(`requests/${waiting[0].id}/approve`, "POST", secret)).status, 401);
  }
  const refused = assert.rejects(call, /APPROVAL_DENIED/);
  assert.equal((await ask(`requests/${waiting[0].id}/deny`, "POST", url.hash.slice(1))).status, 200);
  await refused;
});
