"use strict";

const host = require("./host.js");
const { stringifyExact, toCamelCase } = require("./json.js");
const {
  addon,
  PinproofError,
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

const AUDIENCE = "urn:pinproof:trail";

class Key {
  #privateKey;

  /** @param {Uint8Array | null} file */
  constructor(file) {
    const found = JSON.parse(call(() => addon.trailKey(file)));
    this.#privateKey = found.private_key;
    this.publicKey = found.public_key;
    this.id = found.id;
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

/** The addon would make some index of any number. @param {any} start */
function index(start) {
  if (typeof start === "number" && start === start >>> 0) return start;
  throw invalid("an end takes the index that its start returned");
}

/** @param {any} given */
function chunk(given) {
  const { pin, id, ...unknown } = typeof given === "string" ? { pin: given, id: null } : given;
  return {
    ...unknown,
    pin: typeof pin === "string" ? pin : stringifyExact(pin ?? null),
    id: Number.isSafeInteger(id) || typeof id === "bigint" ? String(id) : id,
  };
}

class Recorder {
  #native;

  /** @param {string} path @param {unknown} key @param {any} [settings] */
  constructor(path, key, settings = {}) {
    this.#native = call(() => {
      const { intent, ...rest } = plainObject(settings);
      // A list that a caller failed to look up must not turn its rule off.
      for (const [name, value] of Object.entries(intent ?? {}))
        if (value === undefined) throw invalid(`the intent's ${name} is undefined`);
      const all = stringifyExact({ ...JSON.parse(options(rest)), intent });
      return new addon.Recorder(path, secret(key), all);
    });
  }

  /** @param {string} prompt */
  llmStart(prompt) {
    return this.record("llm_start", { prompt });
  }

  /** @param {number} start @param {string} response */
  llmEnd(start, response) {
    return this.record("llm_end", { response }, { answers: index(start) });
  }

  /** @param {string} tool @param {object} args */
  toolStart(tool, args) {
    return this.record("tool_start", { tool_name: tool, tool_args: args });
  }

  /** @param {number} start @param {string} output */
  toolEnd(start, output) {
    return this.record("tool_end", { tool_output: output }, { answers: index(start) });
  }

  /** @param {string} tool @param {object} args @param {string} reason */
  blocked(tool, args, reason) {
    const payload = { tool_name: tool, tool_args: args, blocked: true, blocked_reason: reason };
    return this.record("tool_start", payload);
  }

  /** @param {string} kind @param {object} payload @param {any} [settings] */
  record(kind, payload, settings = {}) {
    return call(() => {
      const { answers, ...unknown } = plainObject(settings);
      rejectUnknown(unknown);
      const start = answers === undefined ? null : index(answers);
      return this.#native.record(kind, stringifyExact(payload), start);
    });
  }

  /** @param {unknown[]} chunks */
  retrieved(chunks) {
    return call(() => this.#native.retrieved(stringifyExact(chunks.map(chunk))));
  }

  /** @param {unknown} key */
  rotate(key) {
    return call(() => this.#native.rotate(secret(key)));
  }

  checkpoint() {
    return call(() => this.#native.checkpoint());
  }

  /** @param {string} [finalOutput] */
  close(finalOutput) {
    return call(() => {
      if (typeof finalOutput === "string" && !finalOutput.isWellFormed())
        throw invalid("the final output has a lone surrogate");
      return this.#native.close(finalOutput);
    });
  }

  abandon() {
    call(() => this.#native.abandon());
  }
}

/** WebAssembly opens no file. @param {string} path */
const read = (path) =>
  host.readFile(path).catch((error) => {
    throw new PinproofError("SYSTEM_ERROR", `cannot use ${JSON.stringify(path)}: ${error.code ?? error.message}`, true);
  });

/** @param {unknown} file a path, or the contents */
const contents = async (file) => (typeof file === "string" ? read(file) : bytes(file));

/** WebAssembly uses up an object that it may or may not be given. @param {any} native */
const lent = (native) => (host.isNative ? native : native.share());

/** @param {unknown} trail @param {any} [settings] */
function verifyIntent(trail, settings = {}) {
  return callAsync(async () => {
    const { pins, agents, at, openings, ...rest } = plainObject(settings);
    // A URN that a caller failed to look up must not let every agent pass.
    if ("agent" in rest && rest.agent == null) throw invalid(`agent is ${rest.agent}`);
    const byPath = host.isNative && [trail, openings ?? ""].every((file) => typeof file === "string");
    const result = await addon.verifyTrail(
      byPath ? trail : await contents(trail),
      byPath || openings == null ? null : await contents(openings),
      pins === undefined ? null : lent(natives.verifier(pins)),
      agents === undefined ? null : lent(natives.agentVerifier(agents)),
      options({ ...rest, at: seconds(at), openings: byPath ? openings : undefined }),
    );
    const found = JSON.parse(result);
    return toCamelCase({ ...found, violations: found.violations.map(toCamelCase) });
  });
}

module.exports = { AUDIENCE, Key, Recorder, verifyIntent };
