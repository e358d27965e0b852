// The addon, native or WebAssembly, and the values and errors on their way to and from it.

"use strict";

const host = require("./host.js");

class PinproofError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message, unavailable = false) {
    super(message);
    this.name = "PinproofError";
    this.code = code;
    this.unavailable = unavailable;
  }
}

/** @param {string} message */
const invalid = (message) => new PinproofError("INVALID_ARGUMENT", message);

/** @param {string} what */
const needsNative = (what) =>
  invalid(`${what} needs the native module, and this is WebAssembly, which only verifies`);

/**
 * WebAssembly has only the parts that verify. Calling any other says so.
 * @param {any} wasm
 */
function withMissingParts(wasm) {
  /** @param {string} what */
  const missing = (what) =>
    function () {
      throw needsNative(what);
    };
  const parts = { ...wasm };
  for (const name of ["open", "create"]) parts.Seal[name] = missing(`Seal.${name}`);
  for (const name of ["prove", "checkpoint"]) parts.Seal.prototype[name] = missing(name);
  for (const name of ["acceptsV1", "checkPublished", "verifyRows"])
    parts.Verifier.prototype[name] = missing("checking a table");
  return new Proxy(parts, { get: (_, name) => parts[name] ?? missing(String(name)) });
}

const addon = host.isNative ? host.exported : withMissingParts(host.exported);

/**
 * The addon throws a failure with its JSON as the message. Anything else is an argument that it could
 * not convert.
 * @param {any} error
 * @returns {never}
 */
function rethrow(error) {
  if (error instanceof PinproofError) throw error;
  if (!error?.message?.startsWith('{"code":')) throw invalid(String(error?.message));
  const { code, message, unavailable } = JSON.parse(error.message);
  throw new PinproofError(code, message, unavailable);
}

/** @template T @param {() => T} work */
function call(work) {
  try {
    return work();
  } catch (error) {
    return rethrow(error);
  }
}

/** @template T @param {() => Promise<T>} work */
async function callAsync(work) {
  try {
    return await work();
  } catch (error) {
    return rethrow(error);
  }
}

/**
 * A string with a lone surrogate has no UTF-8, and would otherwise pass for one with U+FFFD. It gets
 * invalid UTF-8 bytes instead.
 * @param {unknown} value
 */
function bytes(value) {
  if (typeof value === "string") return host.toBytes(value.isWellFormed() ? value : Uint8Array.of(0xff));
  if (value instanceof Uint8Array) return host.toBytes(value);
  throw invalid(`expected a string or bytes, not ${value === null ? "null" : typeof value}`);
}

/** WebAssembly would make some string of any value. @param {unknown} value @param {string} what */
function string(value, what) {
  if (typeof value !== "string") throw invalid(`${what} is a string`);
  return value;
}

/** @param {unknown} table */
async function ipc(table) {
  if (!host.isNative) throw needsNative("checking a table");
  const stream = await host.arrowStream(table);
  if (stream === undefined) throw invalid("rows are a Table of apache-arrow");
  return stream;
}

/** @param {Date | undefined} time @param {(seconds: number) => number} round */
function seconds(time, round = Math.floor) {
  if (time === undefined) return undefined;
  if (!(time instanceof Date) || Number.isNaN(time.getTime()))
    throw invalid("a time is a valid Date");
  return round(time.getTime() / 1000);
}

/**
 * A promise or a Map has no members of its own, and would ask for nothing.
 * @param {any} given
 */
function plainObject(given) {
  const kind = Object.prototype.toString.call(given).slice(8, -1);
  if (kind !== "Object") throw invalid(`options are a plain object, not ${kind}`);
  return given;
}

/** @param {Record<string, unknown>} unknown */
function rejectUnknown(unknown) {
  for (const name of Object.keys(unknown)) throw invalid(`there is no option ${name}`);
}

/** An id that a caller failed to look up must not turn its check off. */
const NEVER_EMPTY = ["model", "collectionId", "tenantId"];

/**
 * Options as the addon takes them. It refuses a name that it does not know, so that a misspelt check is
 * not a skipped one.
 * @param {object} given
 */
function options(given) {
  const entries = Object.entries(plainObject(given)).map(([name, value]) => {
    if (value == null && NEVER_EMPTY.includes(name)) throw invalid(`${name} is ${value}`);
    if (value instanceof Map || value instanceof Set || value instanceof Promise)
      plainObject(value);
    // JSON would make null of it, which turns a check off.
    if (typeof value === "number" && !Number.isFinite(value)) throw invalid(`${name} is ${value}`);
    if (typeof value === "function" || typeof value === "symbol")
      throw invalid(`${name} is no value`);
    return [name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`), value];
  });
  return JSON.stringify(Object.fromEntries(entries));
}

module.exports = {
  addon,
  PinproofError,
  invalid,
  call,
  callAsync,
  bytes,
  ipc,
  string,
  seconds,
  options,
  plainObject,
  rejectUnknown,
};
