// The modules of the package that run in a browser or a worker, before the WebAssembly is started.

export { default as start, initSync as startSync } from "pinproof-wasm";

export { default as agentpin } from "../lib/agentpin.js";
export { PinproofError } from "../lib/native.js";
export { default as seals } from "../lib/seals.js";
export { default as trail } from "../lib/trail.js";
export { default as vectorpin } from "../lib/vectorpin.js";
