// Takes the place of lib/host.js in a browser or a worker.

import * as exported from "pinproof-wasm";

const encoder = new TextEncoder();

export { exported };
export const isNative = false;
/** @param {string | Uint8Array} value */
export const toBytes = (value) => (typeof value === "string" ? encoder.encode(value) : value.slice());
export const readFile = () => Promise.reject(new Error("there are no files here; give its contents"));
export const arrowStream = async () => undefined;
export const availableParallelism = () => 1;
