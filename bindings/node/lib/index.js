"use strict";

const agentpin = require("./agentpin.js");
const { PinproofError } = require("./native.js");
const schemapin = require("./schemapin.js");
const seals = require("./seals.js");
const trail = require("./trail.js");
const vectorpin = require("./vectorpin.js");

module.exports = { PinproofError, agentpin, schemapin, seals, trail, vectorpin };
