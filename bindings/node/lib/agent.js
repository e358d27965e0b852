// A verified agent, from the addon's description of it.

"use strict";

const { addon, call, string } = require("./native.js");

/** @param {any} found */
function agent(found) {
  const capabilities = Object.freeze(found.capabilities);
  return Object.freeze({
    agentId: found.agent_id,
    issuer: found.issuer,
    trusted: found.trusted,
    credentialId: found.credential_id,
    keyId: found.key_id,
    expires: new Date(found.expires * 1000),
    capabilities,
    constraints: found.constraints,
    delegationChain: found.delegation_chain,
    pinStatus: found.pin_status,
    warnings: found.warnings,
    may: (/** @type {string} */ needed) => call(() => addon.may(capabilities, string(needed, "a capability"))),
  });
}

module.exports = { agent };
