// What the package needs of Node.js. In a browser or a worker, web/host.js takes this file's place.

"use strict";

const { existsSync, readFileSync } = require("node:fs");
const { readFile } = require("node:fs/promises");
const { availableParallelism } = require("node:os");
const { join } = require("node:path");

const native = join(__dirname, "..", `pinproof.${process.platform}-${process.arch}.node`);
const isNative = existsSync(native);

function loadWasm() {
  const folder = join(__dirname, "..", "wasm");
  const wasm = require(join(folder, "addon.cjs"));
  wasm.initSync({ module: readFileSync(join(folder, "pinproof.wasm")) });
  return wasm;
}

/**
 * Arrow carries the stored bytes and types, which JavaScript's own values would not. Its CommonJS and ES
 * modules are two copies, and each writes only its own tables.
 * @param {any} table
 */
async function arrowStream(table) {
  /** @type {any} */
  let arrow = require("apache-arrow");
  if (!(table instanceof arrow.Table)) arrow = await import("apache-arrow");
  return table instanceof arrow.Table ? Buffer.from(arrow.tableToIPC(table, "stream")) : undefined;
}

module.exports = {
  isNative,
  exported: isNative ? require(native) : loadWasm(),
  /** @type {(value: any) => Uint8Array} A text in UTF-8, or a copy of bytes. */
  toBytes: (value) => Buffer.from(value),
  /** @type {(path: string) => Promise<Uint8Array>} */
  readFile,
  arrowStream,
  availableParallelism,
};
