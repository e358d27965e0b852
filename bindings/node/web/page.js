// The static page. Whatever comes from a file reaches the document only as a text node.

import { explain, initSync } from "pinproof-wasm";

/** The files are held in memory several times over, and WebAssembly has at most 4 GiB. */
const MAX_BYTES = 256 << 20;
/** Of a longer list, only the steps that failed follow. */
const MAX_ROWS = 1000;
const RESULTS = { ok: "Passed", failed: "Failed", skipped: "Not checked" };

/** @param {string} selector @returns {any} */
const find = (selector) => document.querySelector(selector);

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/** @typedef {{ name: string, status: keyof typeof RESULTS, detail: string }} Step */

/** @param {{ verdict: string, headline: string, steps?: Step[], notes?: string[] }} result */
function show({ verdict, headline, steps = [], notes = [] }) {
  Object.assign(find("#verdict"), { className: verdict, textContent: headline });
  const first = notes.slice(0, MAX_ROWS);
  find("#notes").replaceChildren(...first.map((note) => element("li", "", `Note: ${note}.`)));
  const shown = steps.filter((step, at) => at < MAX_ROWS || step.status === "failed").slice(0, 2 * MAX_ROWS);
  const cells = (/** @type {Step} */ step) => [step.name, RESULTS[step.status], step.detail];
  const rows = shown.map((step) => element("tr", step.status, ...cells(step).map((text) => element("td", "", text))));
  find("tbody").replaceChildren(...rows);
  find("caption").textContent = shown.length < steps.length ? `${shown.length} of the ${steps.length} rows are shown` : "";
  find("table").hidden = rows.length === 0;
}

/** The files that were chosen in a box, or else what was pasted there. @param {string} box @returns {File[]} */
function given(box) {
  const pasted = find(`${box} [type=text]`).value.trim();
  return pasted ? [new File([pasted], "the pasted text")] : [...find(`${box} [type=file]`).files];
}

/** @param {File} file */
const contents = async (file) => new Uint8Array(await file.arrayBuffer());

async function check() {
  const [subjects, keys] = [given("#subject"), given("#keys")];
  if (subjects.length === 0 || keys.length === 0) return { verdict: "", headline: "Give a file and a key." };
  if (subjects.length > 1) throw new Error("give one file at a time");
  if ([...subjects, ...keys].reduce((sum, file) => sum + file.size, 0) > MAX_BYTES)
    throw new Error("the files are over 256 MiB, which only the programs can check");
  const [subject, ...files] = await Promise.all([...subjects, ...keys].map(contents));
  const names = keys.map((file) => file.name);
  return JSON.parse(explain(subject, names, files, find("#audience").value.trim(), find("#gaps").checked));
}

let latest = 0;

/** A verdict never stays beside other files than those that it is about. */
async function update() {
  const turn = ++latest;
  show({ verdict: "", headline: "Checking…" });
  const result = await check().catch((error) => ({ verdict: "unreadable", headline: `Could not check: ${error.message}.` }));
  if (turn === latest) show(result);
}

for (const box of document.querySelectorAll("fieldset")) {
  const [chooser, paste] = box.querySelectorAll("input");
  chooser.addEventListener("input", () => (paste.value = ""));
  paste.addEventListener("input", () => (chooser.value = ""));
  // A browser reports no change if the same file is chosen again, though it may have been edited.
  chooser.addEventListener("click", () => {
    chooser.value = "";
    update();
  });
}
// Or the browser would open a file that is dropped.
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  const files = event.dataTransfer?.files;
  if (!files?.length) return;
  // One that misses both boxes is most likely the thing to check.
  const box = event.target instanceof Element && event.target.closest("#keys") ? "#keys" : "#subject";
  [find(`${box} [type=file]`).files, find(`${box} [type=text]`).value] = [files, ""];
  update();
});
find("form").addEventListener("input", update);
find("form").addEventListener("submit", (/** @type {Event} */ event) => event.preventDefault());

initSync({ module: Uint8Array.from(atob(find("#wasm").textContent), (char) => char.charCodeAt(0)) });
update();
