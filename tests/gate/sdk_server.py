"""A server of the official Python SDK. Given a port, it speaks streamable HTTP."""

import sys
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.resolve import Elicit, Resolve
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

server, notes = MCPServer("notes", instructions="Keep notes."), []
READS = ToolAnnotations(read_only_hint=True)


class Colour(BaseModel):
    name: str


def ask_colour() -> Elicit[Colour]:
    return Elicit("Which colour?", Colour)


@server.tool(annotations=READS)
def list_pull_requests(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})],
) -> list[str]:
    return [region, *notes]


@server.tool()
def add_note(text: str) -> int:
    notes.append(text)
    return len(notes)


@server.tool()
def paint(colour: Annotated[Colour, Resolve(ask_colour)]) -> str:
    return f"painted {colour.name}"


@server.tool(annotations=READS)
async def count(context: Context) -> str:
    for done in range(3):
        await context.report_progress(done, 3, f"step {done}")
    await context.notify_resource_updated("note:today")
    return "counted"


@server.resource("note:today")
def today() -> str:
    return "ask ada@example.org"


if sys.argv[1:]:
    server.run("streamable-http", port=int(sys.argv[1]), json_response="json" in sys.argv)
else:
    server.run()
