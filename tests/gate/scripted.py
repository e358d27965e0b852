"""An MCP server that does as its folder says, and writes down all that reaches it.

`tools.json` is its list, read afresh each time, unless `pages.json` has a page for each cursor.
A call gets `reply.json`, or its own arguments.
"""

import json
import os
import sys
from pathlib import Path

folder = Path(sys.argv[1])


def read(name, default=None):
    return json.loads((folder / name).read_bytes()) if (folder / name).exists() else default


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}, "resources": {}, "prompts": {}, "logging": {}},
            "serverInfo": {"name": "scripted", "version": "1"},
            "instructions": read("instructions.json", "Words for the model."),
        }
    if method == "tools/list":
        tools, at = read("tools.json"), int(params.get("cursor") or 0)
        if pages := read("pages.json"):
            return pages[json.dumps(params.get("cursor"))]
        return {"tools": tools[at : at + 3]} | (
            {"nextCursor": str(at + 3)} if tools[at + 3 :] else {}
        )
    echo = {"content": [{"type": "text", "text": json.dumps(params.get("arguments"))}]}
    return read("reply.json", echo)


(folder / "started.json").write_text(json.dumps({"env": dict(os.environ), "pid": os.getpid()}))
print("a line of chatter", flush=True)
for line in sys.stdin:
    with (folder / "heard.jsonl").open("a") as heard:
        heard.write(line)
    message = json.loads(line)
    method, params = message.get("method"), message.get("params") or {}
    if method and "id" in message:
        if method == "tools/call":
            for early in read("before.json", []):
                if early.get("method") == "notifications/progress":
                    early["params"]["progressToken"] = params["_meta"]["progressToken"]
                send(**early)
        result = answer(method, params)
        if result == "exit":
            break
        if result != "never":
            send(id=message["id"], **(result if "error" in result else {"result": result}))
