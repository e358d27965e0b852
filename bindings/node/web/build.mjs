// `build.mjs FOLDER`: fills wasm/ and writes verify.html, from what wasm-bindgen wrote in FOLDER.

import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { build } from "esbuild";

const here = dirname(fileURLToPath(import.meta.url));
/** @param {"library" | "page"} build */
const built = (build) => ({
  glue: resolve(process.argv[2], build, "pinproof.js"),
  wasm: readFileSync(resolve(process.argv[2], build, "pinproof_bg.wasm")),
});
const [library, page] = [built("library"), built("page")];

/** @param {string} name @param {string | Uint8Array} contents */
function write(name, contents) {
  const path = join(here, "..", name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, contents);
}

/** @param {string} entry @param {import("esbuild").Format} format */
async function bundle(entry, format, { glue } = library) {
  /** @type {import("esbuild").Plugin} */
  const host = {
    name: "host",
    setup: (build) => build.onResolve({ filter: /^\.\/host\.js$/ }, () => ({ path: join(here, "host.js") })),
  };
  const { outputFiles } = await build({
    entryPoints: [entry],
    absWorkingDir: here,
    alias: { "pinproof-wasm": glue },
    plugins: [host],
    bundle: true,
    format,
    write: false,
    // It also leaves out the comments that name this machine's folders.
    minifyWhitespace: true,
  });
  return outputFiles[0].text;
}

rmSync(join(here, "../wasm"), { recursive: true, force: true });
write("wasm/package.json", '{ "type": "module" }\n');
write("wasm/pinproof.wasm", library.wasm);
write("wasm/addon.cjs", await bundle(library.glue, "cjs"));
write("wasm/core.js", await bundle("index.js", "esm"));

// Cloudflare's workers may not compile WebAssembly, so there it is imported.
const STARTS = {
  browser: `import { start } from "../core.js";
await start({ module_or_path: new URL("../pinproof.wasm", import.meta.url) });`,
  workerd: `import { startSync } from "../core.js";
import module from "../pinproof.wasm";
startSync({ module });`,
};
const MODULES = ["agentpin", "seals", "trail", "vectorpin"];
for (const [runtime, start] of Object.entries(STARTS)) {
  write(`wasm/${runtime}/index.js`, `${start}\nexport { PinproofError, ${MODULES} } from "../core.js";\n`);
  for (const name of MODULES) {
    const names = Object.keys(createRequire(import.meta.url)(`../lib/${name}.js`));
    write(`wasm/${runtime}/${name}.js`, `import { ${name} } from "./index.js";\nexport const { ${names} } = ${name};\n`);
  }
}

const [script, style] = [await bundle("page.js", "iife", page), readFileSync(join(here, "page.css"), "utf8")];
const hash = (/** @type {string} */ text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
/** @type {Record<string, string>} */
const parts = { script, style, scriptHash: hash(script), styleHash: hash(style), wasm: page.wasm.toString("base64") };
const template = readFileSync(join(here, "page.html"), "utf8");
write("verify.html", template.replace(/\{\{(\w+)\}\}/g, (_, name) => parts[name]));
