// The official TypeScript client. It reads a server and some requests as JSON, and prints the answers.

import { readFileSync } from "node:fs";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const { server, steps, roots, sample, form } = JSON.parse(readFileSync(0, "utf8"));
const tasks = { list: {}, cancel: {} };
const capabilities = { roots: {}, sampling: {}, elicitation: { form: {} }, tasks };
const client = new Client({ name: "test", version: "1" }, { capabilities });
client.setRequestHandler(types.ListRootsRequestSchema, () => ({ roots }));
client.setRequestHandler(types.CreateMessageRequestSchema, () => sample);
client.setRequestHandler(types.ElicitRequestSchema, () => form);
await client.connect(new StdioClientTransport({ ...server, stderr: "ignore" }));

async function asTask(params) {
  for await (const message of client.experimental.tasks.callToolStream(params, undefined, { task: { ttl: 60000 } }))
    if (message.type === "result") return message.result.content;
    else if (message.type === "error") throw message.error;
}

async function run([method, params]) {
  if (method === "tools/list") return client.listTools();
  if (method === "task") return asTask(params);
  if (method === "tools/call") return client.callTool(params);
  return client.request({ method, params }, types.ResultSchema);
}

const answers = [client.getInstructions() ?? null];
for (const step of steps) answers.push(await run(step).catch(({ code, message }) => ({ code, message })));
await client.close();
console.log(JSON.stringify(answers));
