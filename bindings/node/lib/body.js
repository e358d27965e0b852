// Reads a request's body for the guard, and leaves it there for a body parser to read again.

"use strict";

const { invalid } = require("./native.js");

/** For a second guard on the same request. @type {WeakMap<object, Buffer>} */
const bodies = new WeakMap();

/**
 * The whole body, unless it is over `limit` bytes or the client has gone.
 * @param {import("node:http").IncomingMessage} request @param {number} limit
 * @returns {Promise<Buffer | undefined>}
 */
async function peekBody(request, limit) {
  const known = bodies.get(request);
  if (known) return known.length <= limit ? known : undefined;
  if (request.readableDidRead || request.readableEncoding)
    throw invalid("a signed body was read before it was checked; put agentGuard before any parser");
  const chunks = [];
  let length = 0;
  for (;;) {
    while (request.readableLength > 0) {
      const chunk = request.read();
      chunks.push(chunk);
      length += chunk.length;
    }
    if (length > limit) return void request.resume();
    if (request.complete) break;
    if (request.destroyed) return undefined;
    await new Promise((resolve) => {
      const wake = () => resolve(request.off("readable", wake).off("close", wake));
      request.on("readable", wake).on("close", wake);
    });
  }
  const body = Buffer.concat(chunks);
  // Node's HTTP/2 request says that it is complete only once it has ended.
  if (length > 0 && request.readableEnded) throw invalid("a signed body needs HTTP/1.1 here");
  // In the same tick as the last read, or the stream would end.
  if (length > 0) request.unshift(body);
  bodies.set(request, body);
  return body;
}

module.exports = { peekBody };
