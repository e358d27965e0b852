// Rows as the addon takes them, and its verdicts on them.

"use strict";

const { invalid, bytes, plainObject } = require("./native.js");

/** @import * as api from "./vectorpin.js" */

/** @param {unknown} value */
const text = (value) => (typeof value === "string" && value.isWellFormed() ? value : bytes(value));

/** @param {unknown} id */
function recordId(id) {
  if (typeof id === "number" && !Number.isSafeInteger(id))
    throw invalid(`the id ${id} is not exact`);
  return typeof id === "number" || typeof id === "bigint" ? String(id) : text(id);
}

/** What is no pin at all fails as a malformed one, since a store could hold anything. @param {unknown} pin */
function storedPin(pin) {
  try {
    return typeof pin === "string" || pin instanceof Uint8Array
      ? text(pin)
      : String(JSON.stringify(pin));
  } catch {
    return "null";
  }
}

/** @param {unknown} vector */
function floats(vector) {
  if (vector instanceof Float32Array || vector instanceof Float64Array) return vector;
  throw invalid("a vector is a Float32Array or a Float64Array");
}

/**
 * A column that is `undefined` is not checked. A null within one fails its row.
 * @template T @param {unknown} values @param {(value: unknown) => T} convert
 */
function column(values, convert) {
  if (values === undefined) return undefined;
  if (!Array.isArray(values)) throw invalid("a column is an array, with one value for each row");
  return Array.from(values, (value) => (value == null ? null : convert(value)));
}

/** The rows of a flat matrix, as views of it. @param {unknown} vectors @param {number} rows */
function split(vectors, rows) {
  if (!(vectors instanceof Float32Array || vectors instanceof Float64Array)) return vectors;
  const size = vectors.length && vectors.length / rows;
  if (!Number.isInteger(size))
    throw invalid(`${vectors.length} elements do not make ${rows} vectors`);
  return Array.from({ length: rows }, (_, row) => vectors.subarray(row * size, (row + 1) * size));
}

/** @param {any} batch @param {any[]} [pins] */
function columns({ sources, vectors, recordIds }, pins) {
  return {
    pins: column(pins, storedPin),
    sources: column(sources, text),
    vectors: column(split(vectors, (pins ?? sources)?.length), floats),
    recordIds: column(recordIds, recordId),
  };
}

/**
 * The columns that `given` has under `names`, and its other options. A name that is there with no value
 * is one that a row lacked, and must not turn its check off.
 * @param {any} given @param {string[]} names @param {(value: unknown) => unknown} wrap
 */
function parts(given, names, wrap) {
  const [sources, vectors, recordIds] = names.map((name) =>
    name in given ? wrap(given[name] ?? null) : undefined,
  );
  const rest = Object.entries(plainObject(given)).filter(([name]) => !names.includes(name));
  return [{ sources, vectors, recordIds }, Object.fromEntries(rest)];
}

/** @param {any} row */
const single = (row) => parts(row, ["source", "vector", "recordId"], (value) => [value]);
/** @param {any} batch */
const several = (batch) => parts(batch, ["sources", "vectors", "recordIds"], (values) => values);

const OK = Object.freeze({ ok: true, code: "OK", detail: "" });

/** @param {string} json @returns {api.Verdict[]} */
const verdicts = (json) =>
  JSON.parse(json).map((/** @type {any} */ fault) =>
    fault ? { ok: false, code: fault.code, detail: fault.message } : OK,
  );

module.exports = { columns, single, several, storedPin, verdicts };
