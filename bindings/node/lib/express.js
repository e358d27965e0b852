"use strict";

const { agent } = require("./agent.js");
const { Verifier } = require("./agentpin.js");
const {
  addon,
  PinproofError,
  invalid,
  call,
  callAsync,
  options,
  plainObject,
} = require("./native.js");
const natives = require("./natives.js");

/** @param {any} settings */
function agentGuard(settings) {
  const { issuers, audience, verifier, onRefusal = () => {}, ...rules } = plainObject(settings);
  if (verifier === undefined ? !audience : issuers !== undefined || audience !== undefined)
    throw invalid("give issuers and an audience, or else a verifier");
  if (typeof onRefusal !== "function") throw invalid("onRefusal is a function");
  // Rules that a caller failed to look up must not open every route.
  for (const name in rules) if (rules[name] == null) throw invalid(`${name} is ${rules[name]}`);
  for (const [name, needed] of Object.entries({ ...rules.routes, ...rules.grants }))
    if (!Array.isArray(needed)) throw invalid(`${name} needs a list of capabilities`);
  const native = natives.agentVerifier(verifier ?? new Verifier({ issuers, audience }));
  const guard = call(() => new addon.Guard(native, options(rules)));

  /** Whether the request may go on. @param {any} request @param {any} response */
  async function admit(request, response) {
    // A mounted router is given only the rest of the path, and the client signed all of it.
    const { method, url, originalUrl = url, rawHeaders, socket } = request;
    const { agent: found, refusal } = JSON.parse(
      await callAsync(() => guard.admit(method, originalUrl, rawHeaders, socket.remoteAddress)),
    );
    if (!refusal) {
      request.agent = found ? agent(found) : undefined;
      return true;
    }
    await onRefusal(
      new PinproofError(refusal.code, refusal.cause, refusal.status === 503),
      request,
    );
    response.writeHead(refusal.status, Object.fromEntries(refusal.headers)).end(refusal.body);
    return false;
  }

  /** @param {any} request @param {any} response @param {(error?: unknown) => void} next */
  return function agentGuard(request, response, next) {
    // Express treats a falsy error as success, and would let the request through.
    const fail = (/** @type {unknown} */ error) =>
      next(error instanceof Error ? error : new Error(String(error)));
    admit(request, response).then((isAdmitted) => isAdmitted && next(), fail);
  };
}

module.exports = { agentGuard };
