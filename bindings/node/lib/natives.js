// The addon's object behind each of ours, for the modules that act on its behalf.

"use strict";

const { addon, invalid } = require("./native.js");

/** @type {WeakMap<object, any>} */
const all = new WeakMap();

/** @param {string} kind @param {string} module */
const finder =
  (kind, module, native = kind) =>
  (/** @type {any} */ ours) => {
    if (all.get(ours) instanceof addon[native]) return all.get(ours);
    throw invalid(`${kind.toLowerCase()} is a ${kind} of pinproof/${module}`);
  };

const seal = finder("Seal", "seals");

/** The seals that follow a file or a URL. @type {WeakSet<object>} */
const following = new WeakSet();

module.exports = {
  set: (/** @type {object} */ ours, /** @type {unknown} */ native) => all.set(ours, native),
  signer: finder("Signer", "vectorpin"),
  verifier: finder("Verifier", "vectorpin"),
  agentVerifier: finder("Verifier", "agentpin", "AgentVerifier"),
  seal,
  following,
  optionalSeal: (/** @type {unknown} */ ours) => (ours === undefined ? null : seal(ours)),
};
