"use strict";

const agentpin = require("./agentpin.js");
const gate = require("./gate.js");
const { PinproofError } = require("./native.js");
const schemapin = require("./schemapin.js");
const seals = require("./seals.js");
const tokens = require("./tokens.js");
const trail = require("./trail.js");
const vectorpin = require("./vectorpin.js");

module.exports = { PinproofError, agentpin, gate, schemapin, seals, tokens, trail, vectorpin };
