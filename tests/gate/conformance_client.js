// The client that the conformance suite runs: it calls every tool of a remote server through the gate.
// usage: conformance_client.js GATE URL

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [command, url] = process.argv.slice(2);
const { client_id: id, client_secret: secret } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const args = ["mcp", "--url", url, "--unflag", "*", ...(id ? ["--oauth-client-id", id] : [])];
const env = { ...process.env, ...(secret && { AGENTGATE_OAUTH_CLIENT_SECRET: secret }) };

const capabilities = { elicitation: { form: { applyDefaults: true } } };
const client = new Client({ name: "test", version: "1" }, { capabilities });
client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: {} }));
await client.connect(new StdioClientTransport({ command, args, env }));
try {
  for (const { name } of (await client.listTools()).tools)
    await client.callTool({ name, arguments: name === "add_numbers" ? { a: 1, b: 2 } : {} });
} finally {
  await client.close();
}
