"use strict";

const { agent } = require("./agent.js");
const { toCamelCase } = require("./json.js");
const {
  addon,
  invalid,
  call,
  callAsync,
  bytes,
  string,
  seconds,
  options,
  plainObject,
  rejectUnknown,
} = require("./native.js");
const natives = require("./natives.js");

class Issuer {
  #native;

  /** @param {any} settings */
  constructor(settings) {
    this.#native = call(() => {
      const { domain, keyId, privateKey, compat = "standard", ...unknown } = settings;
      rejectUnknown(unknown);
      return new addon.AgentIssuer(domain, keyId, bytes(privateKey), compat);
    });
  }

  /** @param {any} claims */
  issue(claims) {
    return call(() => this.#native.issue(options({ ...claims, now: seconds(claims.now) })));
  }
}

/** A header that was not sent is a credential that is malformed. @param {unknown} token */
const tokenText = (token) => (typeof token === "string" ? token : "");

/** `now` is the only per-call option; the rest belong to the verifier. @param {unknown} at */
function nowSeconds(at) {
  const { now, ...unknown } = plainObject(at);
  rejectUnknown(unknown);
  return seconds(now);
}

class Verifier {
  #native;

  /** @param {any} settings */
  constructor(settings) {
    this.#native = call(() => {
      const { bundle, issuers, ...rest } = settings;
      if (issuers == null) throw invalid('issuers is a list of domains, or "any"');
      if (rest.audience === undefined) throw invalid("audience is this service's name, or null");
      const all = options({ ...rest, issuers: issuers === "any" ? null : issuers });
      return new addon.AgentVerifier(bundle === undefined ? null : bytes(bundle), all);
    });
    natives.set(this, this.#native);
  }

  /** @param {unknown} token @param {{ now?: Date }} [at] */
  verify(token, at = {}) {
    return callAsync(async () =>
      agent(JSON.parse(await this.#native.verify(tokenText(token), nowSeconds(at)))),
    );
  }

  /** @param {unknown} token @param {{ now?: Date }} [at] */
  verifySync(token, at = {}) {
    return call(() => agent(JSON.parse(this.#native.verifyNow(tokenText(token), nowSeconds(at)))));
  }

  /** @param {unknown} domain @param {unknown} card @param {{ now?: Date }} [at] */
  verifyCard(domain, card, at = {}) {
    return callAsync(async () => {
      const given = [string(domain, "a domain"), bytes(card), nowSeconds(at)];
      return toCamelCase(JSON.parse(await this.#native.verifyCard(...given)));
    });
  }

  savePins() {
    return callAsync(async () => JSON.parse(await this.#native.savePins()));
  }
}

module.exports = { Issuer, Verifier };
