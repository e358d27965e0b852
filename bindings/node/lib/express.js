"use strict";

const { agent } = require("./agent.js");
const { Verifier } = require("./agentpin.js");
const { peekBody } = require("./body.js");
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
  if (issuers === "any") rules.grants = { "*": [], ...plainObject(rules.grants ?? {}) };
  const native = natives.agentVerifier(verifier ?? new Verifier({ issuers, audience }));
  const guard = call(() => new addon.Guard(native, options(rules)));
  // A guard that is mounted twice must not take its second look at a request for a replay.
  const verdicts = new WeakMap();

  /** @param {any} request @param {Buffer} [body] */
  async function judge(request, body) {
    // A mounted router is given only the rest of the path, and the client signed all of it.
    const { method, url, originalUrl = url, rawHeaders, socket } = request;
    const peer = socket.remoteAddress;
    return JSON.parse(await callAsync(() => guard.admit(method, originalUrl, rawHeaders, peer, body)));
  }

  /** Whether the request may go on. @param {any} request @param {any} response */
  async function admit(request, response) {
    let verdict = verdicts.get(request) ?? (await judge(request));
    const limit = verdict.refusal?.body_limit ?? undefined;
    const body = limit === undefined ? undefined : await peekBody(request, limit);
    if (body) verdict = await judge(request, body);
    const { agent: found, refusal } = verdict;
    if (!refusal) {
      verdicts.set(request, verdict);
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
