"use strict";

const { readFileSync } = require("node:fs");
const { parse } = require("node:path");

const {
  addon,
  PinproofError,
  invalid,
  call,
  callAsync,
  ipc,
  options,
  plainObject,
} = require("./native.js");
const natives = require("./natives.js");
const { Seal } = require("./seals.js");
const { Verifier } = require("./vectorpin.js");

/** What LanceDB adds to the hits of a query. */
const OF_QUERY = ["_distance", "_score", "_relevance_score", "_rowid", "query_index"];

/** The option for each setting that is taken as it is. */
const OPTIONS = {
  model: "model",
  collection_id: "collectionId",
  tenant_id: "tenantId",
  tenant_column: "tenantColumn",
  cover: "cover",
  no_source: "withoutSource",
  id_column: "idColumn",
  vector_column: "vectorColumn",
  source_column: "textColumn",
  pin_column: "pinColumn",
};

/** @param {string} path */
function readConfig(path) {
  const given = JSON.parse(call(() => addon.readSettings(path)));
  const known = Object.entries(OPTIONS).filter(([name]) => name in given);
  const found = Object.fromEntries(known.map(([name, option]) => [option, given[name]]));
  if (given.keyring) found.verifier = Verifier.fromJwks(readFileSync(given.keyring));
  else if (given.public_key) {
    const keyId = given.key_id ?? parse(given.public_key).name;
    found.verifier = new Verifier({ [keyId]: readFileSync(given.public_key) });
  }
  if (given.seal) found.seal = Seal.open(given.seal);
  return found;
}

/** @param {any} schema @returns {string[]} */
const namesOf = (schema) => schema.fields.map((/** @type {any} */ field) => field.name);

/**
 * A pin covers its whole row, so this fetches the columns that the query does not select too.
 * @param {string[]} stored @param {any} query
 */
async function run(stored, query) {
  const asked = namesOf(await query.outputSchema());
  if (stored.every((name) => asked.includes(name))) return { asked, hits: await query.toArrow() };
  const added = asked.filter((name) => !stored.includes(name));
  if (!added.every((name) => OF_QUERY.includes(name))) {
    throw invalid("a computed column cannot be verified");
  }
  const scores = added.filter((name) => name === "_distance" || name === "_score");
  return { asked, hits: await query.select([...stored, ...scores]).toArrow() };
}

/** @param {any} table @param {any} query @param {any} settings */
async function verified(table, query, settings) {
  const { verifier, seal, onBad = "drop", ...rest } = plainObject(settings);
  const [keys, sealed] = [natives.verifier(verifier), natives.optionalSeal(seal)];
  if (onBad !== "drop" && onBad !== "throw") throw invalid('onBad is "drop" or "throw"');
  const policy = call(() => options({ ...rest, collectionId: rest.collectionId ?? table.name }));

  const stored = namesOf(await table.schema());
  const { asked, hits } = await run(stored, query);
  if (hits.numRows === 0) return { rows: [], findings: [] };
  const findings = JSON.parse(
    await callAsync(async () => keys.verifyRows(await ipc(hits.select(stored)), sealed, policy)),
  );
  if (findings.length > 0 && onBad === "throw") {
    const [{ id, code, detail }] = findings;
    throw new PinproofError(code, `the row ${JSON.stringify(id)}: ${detail}`);
  }
  const failed = new Set(findings.map((/** @type {any} */ finding) => finding.row));
  const rows = hits
    .select(asked)
    .toArray()
    .filter((/** @type {any} */ _, /** @type {number} */ row) => !failed.has(row));
  return { rows, findings };
}

module.exports = { readConfig, verified };
