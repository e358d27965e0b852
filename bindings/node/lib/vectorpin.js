"use strict";

const { columns, single, several, storedPin, verdicts } = require("./columns.js");
const { addon, invalid, call, callAsync, bytes, seconds, options, rejectUnknown } = require("./native.js");
const natives = require("./natives.js");

/** @param {any} given */
const pinOptions = ({ timestamp, ...rest }) =>
  options({ dtype: "f32", ...rest, timestamp: seconds(timestamp) });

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
      if (typeof acceptV1 !== "boolean") throw invalid("acceptV1 is true or false");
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

  savePins() {
    return callAsync(async () => JSON.parse(await natives.verifier(this).savePins()));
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
