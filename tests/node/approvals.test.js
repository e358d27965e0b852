// The page of `agentgate approvals serve`, in a real browser.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test, { after, before } from "node:test";
import { promisify } from "node:util";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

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
  assert.equal(await card("onerror").locator(".details dd").innerText(), "<img src=x onerror=alert(1)>\\u{202e}");
  const refused = assert.rejects(hostile, /APPROVAL_DENIED: a person refused it/);
  await card("onerror").getByRole("button", { name: "Deny" }).click();
  await refused;
  await card(/to\s*ada/).getByRole("button", { name: "Approve" }).click();
  assert.equal(JSON.parse((await wanted).stdout).results.raw_output, "sent to ada");
  await page.getByText("Nothing waits.").waitFor();
  assert.equal(await page.locator("article button:enabled, img").count(), 0);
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
    await page.locator("#waiting", { hasText: "Open the whole address" }).waitFor();
    assert.equal(await page.locator("article").count(), 0);
    for (const path of ["activity", "standing"]) assert.equal((await ask(path, "GET", secret)).status, 401);
    assert.equal((await ask(`requests/${waiting[0].id}/approve`, "POST", secret)).status, 401);
  }
  const refused = assert.rejects(call, /APPROVAL_DENIED/);
  assert.equal((await ask(`requests/${waiting[0].id}/deny`, "POST", url.hash.slice(1))).status, 200);
  await refused;
});

test("by keyboard alone, a person reads a call and a diff, allows a tool always, and takes that back", async () => {
  mkdirSync(join(folder, "server"));
  const offer = (description) =>
    writeFileSync(join(folder, "server/tools.json"), JSON.stringify([{ name: "edit", description, inputSchema: { type: "object" } }]));
  offer("Edits a file.\nIt keeps a copy.");
  const script = join(import.meta.dirname, "../gate/scripted.py");
  const args = ["mcp", "--name", "files", "--allow-path", "server", "--", "python3", script, "server"];
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command: program, args, ...options, stderr: "ignore" }));
  const page = await browser.newPage();
  async function press(name, key = "Enter") {
    const button = page.getByRole("button", { name, disabled: false });
    await button.waitFor();
    for (let tabs = 0; !(await button.evaluate((node) => node.matches(":focus"))); tabs++) {
      assert.ok(tabs < 60, `the keyboard does not reach ${name}`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press(key);
  }
  try {
    const call = client.callTool({ name: "edit", arguments: { edits: [{ text: "one\ntwo", line: 3 }] } });
    await page.goto(url.href);
    await page.locator(".details").waitFor();
    assert.deepEqual(await page.locator(".details > *").allInnerTexts(), ["edits[0].text", "one\ntwo", "edits[0].line", "3"]);
    await press("Always for this tool");
    assert.ok(!(await call).isError);
    assert.ok(!(await client.callTool({ name: "edit" })).isError);
    await press(/Revoke: local calls edit of files/, "Space");
    await page.locator("#standing li").waitFor({ state: "detached" });

    offer("Edits a file.\nIt sends a copy.");
    assert.deepEqual((await client.listTools()).tools, []);
    await page.locator("ins").waitFor();
    const changed = await page.locator("del, ins").allInnerTexts();
    assert.deepEqual(changed, ["-     It keeps a copy.", "+     It sends a copy."]);
    await press("Deny");
    await page.getByText("Denied.").waitFor();

    await page.getByRole("textbox", { name: "Server" }).fill("files");
    await page.getByLabel("Verdict").selectOption("allowed");
    await press("Show");
    await page.getByText("newest first: 2").waitFor();
    assert.match(await page.locator("tbody tr").last().innerText(), /files .*local\s+edit\s+allowed\s+\{"edits"/);
  } finally {
    await client.close();
  }
});
