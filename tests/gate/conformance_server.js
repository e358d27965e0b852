// A server with the tools, resources and prompts that MCP's conformance suite asks for, on standard input.

import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { ResultSchema } from "@modelcontextprotocol/sdk/types.js";

const capabilities = { tools: {}, prompts: {}, resources: { subscribe: true }, logging: {}, completions: {} };
const server = new Server({ name: "subject", version: "1" }, { capabilities });

const text = (words) => ({ type: "text", text: words });
const image = { type: "image", mimeType: "image/png", data: "iVBORw0KGgo=" };
const resource = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Some text." } });
const pause = () => new Promise((resolve) => setTimeout(resolve, 30));
const titled = ["1", "2"].map((name) => ({ const: name, title: `Number ${name}` }));
const plain = { type: "string", enum: ["a", "b"] };

async function elicit({ sendRequest }, properties) {
  const params = { message: "Fill this in.", requestedSchema: { type: "object", properties } };
  return [text(JSON.stringify(await sendRequest({ method: "elicitation/create", params }, ResultSchema)))];
}

async function report({ sendNotification }, method, make) {
  for (const step of [0, 50, 100]) await sendNotification({ method, params: make(step) }).then(pause);
  return [text("Done.")];
}

const tools = {
  test_simple_text: () => [text("Some text.")],
  test_image_content: () => [image],
  test_audio_content: () => [{ type: "audio", mimeType: "audio/wav", data: "UklGRg==" }],
  test_embedded_resource: () => [resource("test://embedded-resource")],
  test_multiple_content_types: () => [text("All three:"), image, resource("test://mixed-content-resource")],
  test_error_handling: () => [text("It failed.")],
  test_tool_with_logging: (call) => report(call, "notifications/message", (data) => ({ level: "info", data })),
  test_tool_with_progress: (call) =>
    report(call, "notifications/progress", (progress) => ({ ...call._meta, progress, total: 100 })),
  test_sampling: async ({ sendRequest }) => {
    const params = { messages: [{ role: "user", content: text("Say something.") }], maxTokens: 100 };
    return [(await sendRequest({ method: "sampling/createMessage", params }, ResultSchema)).content];
  },
  test_elicitation: (call) => elicit(call, { username: { type: "string" }, email: { type: "string" } }),
  test_elicitation_sep1034_defaults: (call) =>
    elicit(call, {
      name: { type: "string", default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  test_elicitation_sep1330_enums: (call) =>
    elicit(call, {
      untitledSingle: plain,
      titledSingle: { type: "string", oneOf: titled },
      legacyEnum: { ...plain, enumNames: ["A", "B"] },
      untitledMulti: { type: "array", items: plain },
      titledMulti: { type: "array", items: { anyOf: titled } },
    }),
};
const prompts = {
  test_simple_prompt: () => [text("A prompt.")],
  test_prompt_with_arguments: (given) => [text(JSON.stringify(given))],
  test_prompt_with_embedded_resource: ({ resourceUri }) => [resource(resourceUri)],
  test_prompt_with_image: () => [image],
};
const listed = (all) => Object.keys(all).map((name) => ({ name, description: "For the suite." }));

const methods = {
  "tools/list": () => ({ tools: listed(tools).map((tool) => ({ ...tool, inputSchema: { type: "object" } })) }),
  "tools/call": async ({ name }, call) => ({ content: await tools[name](call), isError: name.includes("error") }),
  "prompts/list": () => ({ prompts: listed(prompts) }),
  "prompts/get": ({ name, arguments: given }) => ({
    messages: prompts[name](given).map((content) => ({ role: "user", content })),
  }),
  "resources/list": () => ({ resources: [{ uri: "test://static-text", name: "text", description: "Some text." }] }),
  "resources/read": ({ uri }) => ({
    contents: [{ uri, mimeType: "text/plain", ...(uri.endsWith("binary") ? { blob: image.data } : { text: uri }) }],
  }),
  "resources/subscribe": () => ({}),
  "resources/unsubscribe": () => ({}),
  "completion/complete": () => ({ completion: { values: [] } }),
};
server.fallbackRequestHandler = async ({ method, params }, call) => methods[method](params, call);
await server.connect(new StdioServerTransport());
