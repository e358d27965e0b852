// Gets a workload's credentials from a token service, in exchange for its own OIDC token.

"use strict";

const { readFile } = require("node:fs/promises");
const { setTimeout: sleep } = require("node:timers/promises");

const { PinproofError, invalid, plainObject, rejectUnknown } = require("./native.js");

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;
// How long a renewal may hold up callers who have a valid credential.
const PATIENCE_MS = 1000;
const RETRY_MS = 5000;
const TIMEOUT_MS = 15_000;

/** @param {string} message */
const unavailable = (message) => new PinproofError("temporarily_unavailable", message, true);

/** @param {string | URL} text @param {boolean} allowClear */
function secureUrl(text, allowClear) {
  const url = URL.canParse(String(text)) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) throw invalid("expected an HTTP URL");
  if (url.protocol === "http:" && !allowClear && !LOOPBACK.test(url.hostname))
    throw invalid("a token would cross the network in the clear; use https");
  return url;
}

class TokenSource {
  #url;
  #form;
  #ownToken;
  #allowClear;
  /** @type {{ credential: string, renewAt: number, expires: number } | undefined} */
  #held;
  /** @type {{ done: Promise<string>, soon: Promise<string | undefined> } | undefined} */
  #renewal;

  /** @param {string | URL} url @param {import("./tokens.js").TokenOptions} options */
  constructor(url, options) {
    const { tokenFile, token, audience, capabilities, allowClear, ...unknown } =
      plainObject(options);
    rejectUnknown(unknown);
    this.#allowClear = allowClear === true;
    this.#url = secureUrl(url, this.#allowClear);
    if (tokenFile === undefined ? typeof token !== "function" : token !== undefined)
      throw invalid("give either tokenFile, or a function as token");
    this.#ownToken = token ?? (() => readFile(tokenFile, "utf8"));
    const scope = Array.isArray(capabilities) ? capabilities.join(" ") : "";
    // The service would take an empty value for none, and give all that the workload may have.
    if ((capabilities !== undefined && !scope) || (audience !== undefined && !audience))
      throw invalid("capabilities is an array, and neither it nor audience can be empty");
    this.#form = {
      grant_type: "urn:ietf:params:oauth:grant-type:token-exchange",
      subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
      ...(audience && { audience }),
      ...(scope && { scope }),
    };
  }

  async credential() {
    if (this.#held && Date.now() < this.#held.renewAt) return this.#held.credential;
    if (!this.#renewal) {
      const done = this.#renew().finally(() => (this.#renewal = undefined));
      const patience = sleep(PATIENCE_MS, undefined, { ref: false });
      this.#renewal = { done, soon: Promise.race([done, patience]) };
    }
    const { done, soon } = this.#renewal;
    const renewed = await soon;
    if (renewed !== undefined) return renewed;
    return this.#held && Date.now() < this.#held.expires ? this.#held.credential : done;
  }

  /** @param {string | URL} origin @returns {typeof fetch} */
  fetchFor(origin) {
    const own = secureUrl(origin, this.#allowClear).origin;
    return async (input, init) => {
      const request = new Request(input instanceof Request ? input : new URL(input, own), init);
      if (new URL(request.url).origin !== own) throw invalid(`the credential is only for ${own}`);
      const credential = await this.credential();
      // fetch drops this header when a redirect leaves the origin.
      request.headers.set("authorization", `AgentPin ${credential}`);
      const response = await fetch(request);
      if (response.status === 401 && this.#held?.credential === credential) this.#held.renewAt = 0;
      return response;
    };
  }

  async #renew() {
    const started = Date.now();
    try {
      const { credential, life } = await this.#exchange();
      this.#held = { credential, renewAt: started + life / 2, expires: started + life };
    } catch (error) {
      const isOutage = error instanceof PinproofError && error.unavailable;
      if (!isOutage || !this.#held || Date.now() >= this.#held.expires) {
        this.#held = undefined;
        throw error;
      }
      this.#held.renewAt = Math.min(Date.now() + RETRY_MS, this.#held.expires);
    }
    return this.#held.credential;
  }

  async #exchange() {
    let body;
    try {
      body = new URLSearchParams({ ...this.#form, subject_token: (await this.#ownToken()).trim() });
    } catch (error) {
      throw unavailable(`cannot read the workload's token: ${error}`);
    }
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const response = await fetch(this.#url, {
      method: "POST",
      body,
      redirect: "manual",
      signal,
    }).catch((error) => {
      throw unavailable(`cannot reach the token service: ${error.cause ?? error}`);
    });
    /** @type {any} */
    const answer = await response.json().catch(() => undefined);
    if (response.status === 400 && typeof answer?.error === "string")
      throw new PinproofError(answer.error, String(answer.error_description ?? "refused"));
    const { access_token: credential, expires_in: seconds } = answer ?? {};
    if (response.status !== 200 || typeof credential !== "string" || !Number.isInteger(seconds))
      throw unavailable(`the token service gave no credential, with the status ${response.status}`);
    return { credential, life: seconds * 1000 };
  }
}

module.exports = { TokenSource };
