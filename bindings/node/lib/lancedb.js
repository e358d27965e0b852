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

const REFILL = 100;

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
 * A pin covers its whole row, so this has the query fetch every column.
 * It returns those that were selected.
 * @param {string[]} stored @param {any} query
 */
async function selectAll(stored, query) {
  const asked = namesOf(await query.outputSchema());
  if (stored.every((name) => asked.includes(name))) return asked;
  const added = asked.filter((name) => !stored.includes(name));
  if (!added.every((name) => OF_QUERY.includes(name))) {
    throw invalid("a computed column cannot be verified");
  }
  const scores = added.filter((name) => name === "_distance" || name === "_score");
  query.select([...stored, ...scores]);
  return asked;
}

/** With an offset, a refilled page would overlap the next. @param {any} query */
const hasOffset = async (query) => /\bskip=[1-9]/.test(await query.explainPlan());

/**
 * The limit of a vector search that nothing narrows. A query shows itself only in its plan, and the plan of
 * one that uses an index leaves out any range of distances.
 * @param {any} query
 */
async function plainLimit(query) {
  const isByVector = typeof query.distanceRange === "function";
  const plan = isByVector ? await query.explainPlan(true) : "";
  const narrows = /FilterExec: (?!_distance@\d+ IS NOT NULL$)|full_filter=(?!--)|ANNSubIndex|UnionExec/m;
  if (!plan.includes("KNNVectorDistance") || narrows.test(plan)) return 0;
  return Number(/GlobalLimitExec: skip=0, fetch=(\d+)/.exec(plan)?.[1] ?? 0);
}

/** @param {any} table @param {any} query @param {any} settings */
async function verified(table, query, settings) {
  const { verifier, seal, onBad = "drop", refill = REFILL, limit, ...rest } = plainObject(settings);
  const [keys, newest] = [natives.verifier(verifier), natives.optionalSeal(seal)];
  if (onBad !== "drop" && onBad !== "throw") throw invalid('onBad is "drop" or "throw"');
  if (!Number.isSafeInteger(refill) || refill < 0) throw invalid("refill is a number of rows");
  if (limit !== undefined && !(Number.isSafeInteger(limit) && limit >= 0)) {
    throw invalid("limit is a number of rows");
  }
  const policy = call(() => options({ ...rest, collectionId: rest.collectionId ?? table.name }));
  // Before the query, so that a row that is written meanwhile passes in either state.
  const sealed = newest && (await callAsync(() => newest.checkpoint()));
  // A handle stays at the version that it last saw, while the seal moves on.
  if (natives.following.has(seal)) await table.checkoutLatest();
  const stored = namesOf(await table.schema());
  const asked = await selectAll(stored, query);

  async function attempt() {
    const hits = await query.toArrow();
    if (hits.numRows === 0) return { count: 0, rows: [], findings: [] };
    /** @type {any[]} */
    const findings = JSON.parse(
      await callAsync(async () => keys.verifyRows(await ipc(hits.select(stored)), sealed, policy)),
    );
    const failed = findings.filter((finding) => !finding.served);
    if (failed.length > 0 && onBad === "throw") {
      const [{ id, code, detail }] = failed;
      throw new PinproofError(code, `the row ${JSON.stringify(id)}: ${detail}`);
    }
    const dropped = new Set(failed.map((finding) => finding.row));
    /** @type {any[]} */
    const rows = hits.select(asked).toArray();
    return { count: rows.length, rows: rows.filter((_, row) => !dropped.has(row)), findings };
  }

  let { count, rows, findings } = await attempt();
  const wanted = count;
  const sought = sealed ? (limit ?? (await plainLimit(query))) : 0;
  const detail = count < sought && (await callAsync(() => sealed.shortfall(keys, policy, sought, count)));
  if (detail && onBad === "throw") throw new PinproofError("SEARCH_SHORT", `the search: ${detail}`);
  const isShort = rows.length < wanted && refill > 0;
  if (isShort && !asked.includes("query_index") && !(await hasOffset(query))) {
    const most = wanted + refill;
    for (let size = wanted; rows.length < wanted && count >= size && size < most; ) {
      size = Math.min(4 * size, most);
      query.limit(size);
      ({ count, rows, findings } = await attempt().finally(() => query.limit(wanted)));
    }
  }
  if (detail) findings.push({ row: wanted, id: null, code: "SEARCH_SHORT", detail });
  return { rows: rows.slice(0, wanted), findings };
}

module.exports = { readConfig, verified };
