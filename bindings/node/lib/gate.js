// Puts a tool function, and a model's input, through the checkpoints of `agentgate serve`.

"use strict";

const { inspect } = require("node:util");

const { PinproofError, invalid } = require("./native.js");

// A longer wait for a person is made of several requests, so that no proxy ends it.
const WAIT_SECONDS = 50;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** @param {unknown} value */
function encoded(value) {
  try {
    return JSON.stringify(value);
  } catch (error) {
    throw invalid(`the gate takes only JSON: ${error}`);
  }
}

class Gate {
  #origin;
  #credential;

  /** @param {string} origin @param {import("./gate.js").GateOptions} options */
  constructor(origin, { credential, allowClear = false }) {
    const url = URL.canParse(origin) ? new URL(origin) : undefined;
    if (!url || !/^https?:$/.test(url.protocol)) throw invalid("origin is not an HTTP URL");
    if (url.protocol === "http:" && !allowClear && !LOOPBACK.test(url.hostname))
      throw invalid("the credential would cross the network in the clear; use https or allowClear");
    if (typeof credential !== "function") throw invalid("credential is not a function");
    [this.#origin, this.#credential] = [url.origin, credential];
  }

  /** @param {string} text */
  async input(text) {
    return (await this.#post("input", { text })).text;
  }

  /** @param {string} tool @param {(args: any) => unknown} run */
  tool(tool, run) {
    return async (args = {}) => {
      const asked = { tool, arguments: args, wait_seconds: WAIT_SECONDS };
      let call;
      while (!call) call = await this.#post("tool-call", asked);
      const finish = async (/** @type {unknown} */ result) =>
        (await this.#post("tool-result", { call_id: call.call_id, result })).result;
      let result;
      try {
        result = JSON.parse(encoded(await run(call.arguments)) ?? "null");
      } catch (error) {
        // Frameworks show an error to the model, so one that the gate changes is replaced.
        const words = (error instanceof Error ? String(error) : inspect(error)).toWellFormed();
        const cleaned = (await finish({ error: words })).error;
        throw cleaned === words ? error : new PinproofError("TOOL_FAILED", cleaned);
      }
      return finish(result);
    };
  }

  /**
   * Nothing while a person has yet to decide.
   * @param {string} checkpoint @param {unknown} message
   * @returns {Promise<any>}
   */
  async #post(checkpoint, message) {
    const [body, Authorization] = [encoded(message), `AgentPin ${await this.#credential()}`];
    const headers = { Authorization, "Content-Type": "application/json" };
    const signal = AbortSignal.timeout((WAIT_SECONDS + 30) * 1000);
    let status, answer;
    try {
      const url = `${this.#origin}/v1/${checkpoint}`;
      const response = await fetch(url, { method: "POST", headers, body, signal, redirect: "error" });
      [status, answer] = [response.status, Object(await response.json())];
    } catch (/** @type {any} */ error) {
      // The error's own words can quote the credential.
      const cause = error?.cause?.code ?? error?.name;
      throw new PinproofError("GATE_UNAVAILABLE", `no answer from the gate: ${cause}`, true);
    }
    if (status === 200 && answer.decision === "allow") return answer;
    if (status === 409 && answer.decision === "flag") return undefined;
    const code = answer.error_code ?? "GATE_UNAVAILABLE";
    throw new PinproofError(code, answer.error_message ?? `status ${status}`, status >= 500);
  }
}

module.exports = { Gate };
