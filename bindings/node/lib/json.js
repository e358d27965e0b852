// JSON that is to be signed, and the addon's answers about it.

"use strict";

const { invalid } = require("./native.js");

/**
 * JSON.stringify would write NaN as null and a Map as {}, and cannot write a BigInt. As there, a member
 * that is `undefined` is left out.
 * @param {any} value
 * @returns {string}
 */
function stringifyExact(value) {
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number") {
    if (!Number.isFinite(value)) throw invalid(`JSON has no ${value}`);
    // Its shortest digits, read as an integer, would be another number.
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : String(value);
  }
  if (value === null || typeof value === "string" || typeof value === "boolean")
    return JSON.stringify(value);
  if (Array.isArray(value)) return `[${Array.from(value, stringifyExact).join()}]`;
  const kind = Object.prototype.toString.call(value).slice(8, -1);
  if (kind !== "Object") throw invalid(`JSON has no ${kind}`);
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  const pairs = members.map(
    ([name, member]) => `${stringifyExact(name)}:${stringifyExact(member)}`,
  );
  return `{${pairs.join()}}`;
}

/** A frozen copy whose own names are in camel case. @param {object} found */
function toCamelCase(found) {
  const entries = Object.entries(found).map(([name, value]) => [
    name.replace(/_(.)/g, (_, letter) => letter.toUpperCase()),
    value,
  ]);
  return Object.freeze(Object.fromEntries(entries));
}

module.exports = { stringifyExact, toCamelCase };
