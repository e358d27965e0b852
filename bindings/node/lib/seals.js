"use strict";

const { columns, single, verdicts } = require("./columns.js");
const { availableParallelism } = require("./host.js");
const {
  addon,
  call,
  callAsync,
  bytes,
  ipc,
  seconds,
  options,
  rejectUnknown,
} = require("./native.js");
const natives = require("./natives.js");
const { Verifier } = require("./vectorpin.js");

const PART_ROWS = 2048;

/** The merger's own judge of each job. It has the seal's rows, whose signatures it can skip. */
const local = new WeakMap();

class Seal {
  /** @param {Uint8Array | string} document @param {any} [settings] */
  constructor(document, settings = {}) {
    call(() => {
      const { rows, proofs = [], state, ...unknown } = settings;
      rejectUnknown(unknown);
      const list = rows === undefined ? null : bytes(rows);
      natives.set(this, new addon.Seal(bytes(document), list, proofs.map(bytes), state));
    });
  }

  /** @param {string} path @param {any} [settings] */
  static open(path, settings = {}) {
    return call(() => {
      const { state, ...unknown } = settings;
      rejectUnknown(unknown);
      return wrapped(addon.Seal.open(path, state === false ? null : state, state !== false), true);
    });
  }

  /** @param {string} path @param {unknown} signer @param {string} collection @param {any} [settings] */
  static create(path, signer, collection, settings = {}) {
    return call(() => {
      const { withoutSource = false, state, ...unknown } = settings;
      rejectUnknown(unknown);
      addon.Seal.create(path, natives.signer(signer), collection, !withoutSource);
      return Seal.open(path, { state });
    });
  }

  checkpoint() {
    return callAsync(async () => wrapped(await natives.seal(this).checkpoint(), natives.following.has(this)));
  }

  get document() {
    return JSON.parse(call(() => natives.seal(this).document()));
  }

  /** @param {unknown} pin @param {any} expected */
  verify(pin, expected) {
    return callAsync(async () => {
      const [row, { verifier, ...rest }] = single(expected);
      const given = [natives.verifier(verifier), columns(row, [pin]), options(rest)];
      return verdicts(await natives.seal(this).verifyProved(...given))[0];
    });
  }

  /** @param {unknown} recordId */
  prove(recordId) {
    return callAsync(() => natives.seal(this).prove(String(recordId)));
  }
}

/** @param {unknown} native @param {boolean} follows */
function wrapped(native, follows) {
  const seal = new Seal("");
  natives.set(seal, native);
  if (follows) natives.following.add(seal);
  return seal;
}

/**
 * Judges rows for a job, which is plain data that can be sent to a worker.
 * @param {any} job @param {number} start @param {any} rows
 */
function judge(job, start, rows) {
  return callAsync(async () => {
    if (local.has(job)) return local.get(job).judge(start, await ipc(rows));
    const seal = job.seal === null ? null : new addon.Seal(bytes(job.seal), null, [], null);
    return parts(job, seal).judge(start, await ipc(rows));
  });
}

/** @param {any} job @param {any} seal */
function parts({ ring, acceptV1, policy, table }, seal) {
  return new addon.Parts(new addon.Verifier(bytes(ring), [], acceptV1), seal, policy, table);
}

/** One that is malformed is reported by the merge, and workers need only know that it is. @param {any} seal */
function documentOf(seal) {
  try {
    return seal?.document() ?? null;
  } catch {
    return "";
  }
}

/** An Arrow table as a source of parts, a few at a time. @param {any} table */
function tableSource(table) {
  /** @param {any} job */
  async function* run(job) {
    const step = PART_ROWS * availableParallelism();
    for (let first = 0; first < table.numRows; first += step) {
      const round = [];
      for (let at = first; at < Math.min(first + step, table.numRows); at += PART_ROWS)
        round.push(judge(job, at, table.slice(at, Math.min(at + PART_ROWS, table.numRows))));
      yield* await Promise.all(round);
    }
  }
  return { rows: table.numRows, run };
}

/**
 * @param {any} source @param {any} settings
 * @param {[any, string]} [sealing] the sealer and its options
 */
async function merge(source, { verifier, seal, ...policy }, sealing = [null, ""]) {
  const { rows, version, run } = "run" in source ? source : tableSource(source);
  const [keys, sealed] = [natives.verifier(verifier), natives.optionalSeal(seal)];
  const job = {
    ring: await keys.jwks(),
    acceptV1: keys.acceptsV1(),
    seal: documentOf(sealed),
    policy: options(policy),
    table: options({ rows, version, areRecords: false }),
  };
  local.set(job, parts(job, sealed));
  const merging = await local.get(job).merge(...sealing);
  for await (const part of await run(job)) await merging.add(bytes(part));
  return JSON.parse(await merging.finish());
}

/** @param {any} source @param {any} settings */
const audit = (source, settings) => callAsync(() => merge(source, settings));

/** @param {any} source @param {any} settings */
function seal(source, settings) {
  return callAsync(async () => {
    const { signer, verifier, output, previous, state, timestamp, ...rest } = settings;
    const { dryRun, acceptChanges, allowUnknownChanges, ...policy } = rest;
    const paths = { output, previous, state };
    const sealing = options({
      ...paths,
      dryRun,
      acceptChanges,
      allowUnknownChanges,
      timestamp: seconds(timestamp),
    });
    const sealer = natives.signer(signer);
    const keys = verifier ?? new Verifier({ [signer.keyId]: signer.publicKeyBytes() });
    await natives.verifier(keys).checkPublished(signer.keyId);
    return merge(source, { ...policy, verifier: keys }, [sealer, sealing]);
  });
}

/** @param {object} report @param {unknown} signer @param {{ timestamp?: Date }} [at] */
const signReport = (report, signer, at = {}) =>
  call(() => natives.signer(signer).signReport(JSON.stringify(report), seconds(at.timestamp)));

/** @param {unknown} signed @param {unknown} verifier */
const verifyReport = (signed, verifier) =>
  callAsync(
    async () => JSON.parse(await natives.verifier(verifier).verifyReport(bytes(signed))).report,
  );

module.exports = { Seal, audit, seal, judge, signReport, verifyReport };
