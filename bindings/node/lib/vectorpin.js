"use strict";

const {
  addon,
  invalid,
  call,
  callAsync,
  bytes,
  seconds,
  options,
  plainObject,
  rejectUnknown,
} = require("./native.js");
const natives = require("./natives.js");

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

/** @param {any} given */
const pinOptions = ({ timestamp, ...rest }) =>
  options({ dtype: "f32", ...rest, timestamp: seconds(timestamp) });

const OK = Object.freeze({ ok: true, code: "OK", detail: "" });

/** @param {string} json @returns {api.Verdict[]} */
const verdicts = (json) =>
  JSON.parse(json).map((/** @type {any} */ fault) =>
    fault ? { ok: false, code: fault.code, detail: fault.message } : OK,
  );

class Signer {
  #native;

  /** @param {Uint8Array | string} privateKey @param {string} keyId */
  constructor(privateKey, keyId) {
    this.#native = call(() => new addon.Signer(bytes(privateKey), keyId));
    natives.set(this, this.#native);
  }

  /** @param {string} keyId */
  static generate(keyId) {
    return new Signer(call(() => new addon.Signer(null, keyId)).exposeSeed(), keyId);
  }

  get keyId() {
    return this.#native.keyId();
  }

  publicKeyBytes() {
    return this.#native.publicKey();
  }

  privateKeyBytes() {
    return this.#native.exposeSeed();
  }

  /** @param {any} row */
  pin(row) {
    return call(() => {
      const [batch, rest] = single({ source: null, ...row });
      return this.#native.pinNow(columns(batch), pinOptions(rest));
    });
  }

  /** @param {any} batch */
  pinBatch(batch) {
    return callAsync(async () => {
      const [rows, rest] = several({ sources: null, ...batch });
      const pins = await this.#native.pin(columns(rows), pinOptions(rest));
      return pins ? pins.split("\n") : [];
    });
  }
}

class Verifier {
  /** @param {Record<string, any>} keys @param {any} [settings] */
  constructor(keys, settings = {}) {
    const native = call(() => {
      const { ring, acceptV1 = false, ...unknown } = settings;
      const entries = Object.entries(keys).map(([keyId, key]) => {
        const isBare = typeof key === "string" || key instanceof Uint8Array;
        const { publicKey, validFrom, validUntil, ...others } = isBare
          ? /** @type {any} */ ({ publicKey: key })
          : key;
        Object.assign(unknown, others);
        const [from, until] = [validFrom, validUntil].map((time) => seconds(time, Math.ceil));
        return { keyId, publicKey: bytes(publicKey), validFrom: from, validUntil: until };
      });
      rejectUnknown(unknown);
      return new addon.Verifier(ring === undefined ? null : bytes(ring), entries, acceptV1);
    });
    natives.set(this, native);
  }

  /** @param {Uint8Array | string} ring @param {any} [settings] */
  static fromJwks(ring, settings = {}) {
    return new Verifier({}, { ...settings, ring: ring ?? null });
  }

  /** @param {string} domain @param {any} [settings] */
  static fromDomain(domain, settings = {}) {
    return callAsync(async () => {
      const { bundle, vectorKeys, acceptV1 = false, refresh = 60, now, ...source } = settings;
      const files = [bundle, vectorKeys].map((file) => (file === undefined ? null : bytes(file)));
      const asked = options({ domain, acceptV1, refresh, now: seconds(now) });
      const verifier = new Verifier({});
      natives.set(verifier, addon.Verifier.ofDomain(...files, options(source), asked));
      await verifier.jwks();
      return verifier;
    });
  }

  jwks() {
    return callAsync(() => natives.verifier(this).jwks());
  }

  /** @param {unknown} pin @param {any} expected */
  verify(pin, expected) {
    return call(() => {
      const [batch, rest] = single(expected);
      return verdicts(natives.verifier(this).verifyNow(columns(batch, [pin]), options(rest)))[0];
    });
  }

  /** @param {unknown[]} pins @param {any} expected */
  verifyBatch(pins, expected) {
    return callAsync(async () => {
      const [rows, rest] = several(expected);
      const all = columns(rows, pins ?? /** @type {any} */ (null));
      return verdicts(await natives.verifier(this).verify(all, options(rest)));
    });
  }
}

/** @param {unknown} pin */
const signedBytes = (pin) => call(() => addon.signedBytes(bytes(storedPin(pin))));

module.exports = { Signer, Verifier, signedBytes };
