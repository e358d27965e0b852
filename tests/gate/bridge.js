// Serves a command that speaks MCP on standard input over HTTP, since the conformance suite needs a URL.
// usage: bridge.js PORT COMMAND...

import { randomUUID } from "node:crypto";

import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const [port, command, ...args] = process.argv.slice(2);
const sessions = new Map();

async function start() {
  // The suite runs one scenario at a time, and does not end its sessions.
  for (const { local } of sessions.values()) local.close();
  const local = new StdioClientTransport({ command, args, env: process.env });
  const onsessioninitialized = (id) => sessions.set(id, { http, local });
  const http = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
  let relatedRequestId;
  http.onmessage = (message) => {
    if (message.method === "tools/call") relatedRequestId = message.id;
    local.send(message);
  };
  local.onmessage = (message) => http.send(message, message.method ? { relatedRequestId } : {}).catch(console.error);
  await local.start();
  return http;
}

const app = createMcpExpressApp();
app.all("/mcp", async (request, response) => {
  const http = sessions.get(request.headers["mcp-session-id"])?.http ?? (await start());
  await http.handleRequest(request, response, request.body);
});
app.listen(Number(port), "127.0.0.1");
