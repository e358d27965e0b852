// Loads the addon, and converts values and errors on their way to and from it.

"use strict";

const { existsSync } = require("node:fs");
const { join } = require("node:path");

const platform = `${process.platform}-${process.arch}`;
const path = join(__dirname, "..", `pinproof.${platform}.node`);
if (!existsSync(path)) {
  throw new Error(`this build of pinproof has no addon for ${platform}; run npm pack there`);
}
const addon = require(path);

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
const callAsync = async (work) => call(work).catch(rethrow);

/**
 * A string with a lone surrogate has no UTF-8, and would otherwise pass for one with U+FFFD. It gets
 * invalid UTF-8 bytes instead.
 * @param {unknown} value
 * @returns {Buffer}
 */
function bytes(value) {
  if (typeof value === "string") return value.isWellFormed() ? Buffer.from(value) : Buffer.of(0xff);
  if (value instanceof Uint8Array) return Buffer.from(value);
  throw invalid(`expected a string or bytes, not ${value === null ? "null" : typeof value}`);
}

/**
 * Arrow carries the stored bytes and types, which JavaScript's own values would not. Its CommonJS and ES
 * modules are two copies, and each writes only its own tables.
 * @param {any} table
 */
async function ipc(table) {
  /** @type {any} */
  let arrow = require("apache-arrow");
  if (!(table instanceof arrow.Table)) arrow = await import("apache-arrow");
  if (!(table instanceof arrow.Table)) throw invalid("rows are a Table of apache-arrow");
  return Buffer.from(arrow.tableToIPC(table, "stream"));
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
  seconds,
  options,
  plainObject,
  rejectUnknown,
};
