"use strict";

const { stringifyExact, toCamelCase } = require("./json.js");
const { addon, call, callAsync, bytes, options, plainObject } = require("./native.js");

class Key {
  #privateKey;

  /** @param {Uint8Array | null} file */
  constructor(file) {
    const found = JSON.parse(call(() => addon.schemaKey(file)));
    this.#privateKey = found.private_key;
    this.publicKey = found.public_key;
    this.fingerprint = found.fingerprint;
    Object.freeze(this);
  }

  static generate() {
    return new Key(null);
  }

  /** @param {unknown} contents */
  static load(contents) {
    return new Key(call(() => bytes(contents)));
  }

  // Not a member of its own, which logging the key would show.
  get privateKey() {
    return this.#privateKey;
  }
}

/** @param {unknown} key */
const secret = (key) => bytes(key instanceof Key ? key.privateKey : key);

/** @param {unknown} schema @param {unknown} key @param {any} [settings] */
function signSchema(schema, key, settings = {}) {
  return call(() => {
    const { metadata, ...rest } = plainObject(settings);
    const file =
      typeof schema === "string" || schema instanceof Uint8Array ? schema : stringifyExact(schema);
    const metadataJson = metadata === undefined ? null : stringifyExact(metadata);
    return addon.signSchema(bytes(file), secret(key), options({ ...rest, metadata: metadataJson }));
  });
}

/** @param {string} folder @param {unknown} key @param {any} settings */
function signSkill(folder, key, settings) {
  call(() => addon.signSkill(folder, secret(key), options(settings)));
}

/** @param {string} result */
function verified(result) {
  const found = JSON.parse(result);
  return toCamelCase({ ...found, schema: JSON.parse(found.schema) });
}

class Verifier {
  #native;

  /** @param {any} [settings] */
  constructor(settings = {}) {
    this.#native = call(() => {
      const { bundle, ...rest } = plainObject(settings);
      return new addon.SchemaVerifier(bundle === undefined ? null : bytes(bundle), options(rest));
    });
  }

  /** @param {unknown} signed @param {any} expected */
  verifySchema(signed, expected) {
    return callAsync(async () =>
      verified(await this.#native.verifySchema(bytes(signed), options(expected))),
    );
  }

  /** @param {string} folder @param {any} expected */
  verifySkill(folder, expected) {
    return callAsync(async () => verified(await this.#native.verifySkill(folder, options(expected))));
  }
}

module.exports = { Key, Verifier, signSchema, signSkill };
