// The modules that a browser or a worker has.

export { PinproofError, agentpin, seals, trail, vectorpin } from "./index.js";
