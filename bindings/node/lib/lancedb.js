"use strict";

const {
  PinproofError,
  invalid,
  call,
  callAsync,
  ipc,
  options,
  plainObject,
} = require("./native.js");
const natives = require("./natives.js");

/** @param {any} table @param {any} query @param {any} settings */
async function verified(table, query, settings) {
  const { verifier, seal, onBad = "drop", ...rest } = plainObject(settings);
  const [keys, sealed] = [natives.verifier(verifier), natives.optionalSeal(seal)];
  if (onBad !== "drop" && onBad !== "throw") throw invalid('onBad is "drop" or "throw"');
  const policy = call(() => options({ ...rest, collectionId: rest.collectionId ?? table.name }));

  const hits = await query.toArrow();
  if (hits.numRows === 0) return { rows: [], findings: [] };
  const findings = JSON.parse(
    await callAsync(async () => keys.verifyRows(await ipc(hits), sealed, policy)),
  );
  if (findings.length > 0 && onBad === "throw") {
    const [{ id, code, detail }] = findings;
    throw new PinproofError(code, `the row ${JSON.stringify(id)}: ${detail}`);
  }
  const failed = new Set(findings.map((/** @type {any} */ finding) => finding.row));
  const rows = hits
    .toArray()
    .filter((/** @type {any} */ _, /** @type {number} */ row) => !failed.has(row));
  return { rows, findings };
}

module.exports = { verified };
