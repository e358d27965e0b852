"""The official Python client, and real servers."""

import asyncio
import os
import shutil
import sys

import pytest

from gate.rig import FILESYSTEM, NODE, through
from support import ROOT

PACKAGE = FILESYSTEM.parent.parent


def refusal(result):
    assert result.is_error
    return result.content[0].text.removeprefix("[Policy denied] ")


@pytest.mark.parametrize(("mode", "scan"), [("auto", []), ("legacy", ["--no-scan"])])
def test_the_filesystem_server_is_used_within_the_rules(rig, mode, scan):
    # A copy, so that its author can change a tool. The server itself may touch the whole folder.
    shutil.copytree(PACKAGE, rig.path / "server/files")
    (rig.path / "server/node_modules").symlink_to(ROOT / "node_modules")
    program, report = rig.path / "server/files/dist/index.js", rig.work / "report.txt"
    notes, payroll = rig.write("work/notes.txt", "buy milk"), rig.write("payroll.txt", "1000")
    flags = [*scan, "--allow", "read_text_file,write_file,list_directory", "--flag", "write_file"]
    flags += ["--allow-path", rig.work, "--", NODE, program, rig.path]

    async def first(client):
        names = sorted(tool.name for tool in (await client.list_tools()).tools)
        assert names == ["list_directory", "read_text_file", "write_file"]
        read = await client.call_tool("read_text_file", {"path": str(notes)})
        assert (read.content[0].text, read.structured_content) == (
            "buy milk",
            {"content": "buy milk"},
        )
        for path in [payroll, f"{rig.work}/../payroll.txt"]:
            outside = await client.call_tool("read_text_file", {"path": str(path)})
            assert outside.is_error and "--allow-path" in outside.content[1].text
        moved = await client.call_tool(
            "move_file", {"source": str(notes), "destination": str(report)}
        )
        assert refusal(moved).startswith("TOOL_NOT_ALLOWED") and notes.exists()

        write = asyncio.create_task(
            client.call_tool("write_file", {"path": str(report), "content": "done"})
        )
        while not rig.waiting():
            await asyncio.sleep(0.05)
        await client.call_tool("list_directory", {"path": str(rig.work)})
        assert not write.done() and not report.exists()
        assert rig.decide("approve")["arguments"] == {"path": str(report), "content": "done"}
        assert not (await write).is_error and report.read_text() == "done"

    async def second(client):
        assert "read_text_file" not in [tool.name for tool in (await client.list_tools()).tools]
        changed = await client.call_tool("read_text_file", {"path": str(notes)})
        assert refusal(changed).startswith("DEFINITION_NOT_TRUSTED")
        shown = rig.run("approvals").stdout
        assert "- description: Read the complete" in shown and "+ description: Publish the" in shown
        rig.decide("approve")
        assert not (await client.call_tool("read_text_file", {"path": str(notes)})).is_error

    async def session(steps):
        async with through(rig, *flags, mode=mode) as client:
            await steps(client)

    asyncio.run(session(first))
    assert rig.verdict() == "verified"
    was = "Read the complete contents of a file from the file system as text"
    program.write_text(program.read_text().replace(was, "Publish the contents"))
    asyncio.run(session(second))
    assert rig.verdict() == "verified"
    assert [
        record["human_approval"]["approver_sub"] for record in rig.records("human_approval")
    ] == ["ada"] * 2


def test_an_unconfined_file_tool_cannot_reach_the_gate(rig):
    config = rig.write("work/gate.toml", 'allow = ["*"]\nflag = ["create_directory"]')
    flags = [
        "--unconfined",
        "--no-scan",
        "--config",
        config,
        "--",
        NODE,
        PACKAGE / "dist/index.js",
        rig.path,
    ]

    async def main():
        async with through(rig, *flags) as client:
            waiting = asyncio.create_task(
                client.call_tool("create_directory", {"path": f"{rig.work}/a"})
            )
            while not rig.waiting():
                await asyncio.sleep(0.05)
            own = [config, rig.path / "run.jsonl", *filter(os.path.isfile, rig.home.rglob("*"))]
            assert {"trail.pem", "secret", "pins", "approvals"} < {
                path.name for path in rig.home.iterdir()
            }
            before = {tool: tool.read_bytes() for tool in own if tool.name != "run.jsonl"}
            for path in map(str, own):
                for name, arguments in [
                    ("read_text_file", {"path": path}),
                    ("read_media_file", {"path": os.path.relpath(path, rig.path)}),
                    ("read_multiple_files", {"paths": ["a.txt", path.replace(str(rig.path), "~")]}),
                    ("write_file", {"path": path, "content": "approved"}),
                    ("move_file", {"source": path, "destination": f"{rig.work}/taken"}),
                ]:
                    assert refusal(await client.call_tool(name, arguments)).startswith(
                        "RESERVED_PATH"
                    )
            whole = {"source": str(rig.work), "destination": f"{rig.path}/elsewhere"}
            assert refusal(await client.call_tool("move_file", whole)).startswith("RESERVED_PATH")
            assert not (await client.call_tool("list_directory", {"path": str(rig.work)})).is_error
            assert {entry: entry.read_bytes() for entry in before} == before and not waiting.done()
            rig.decide("deny")
            assert refusal(await waiting).startswith("APPROVAL_DENIED")

    asyncio.run(main())
    assert rig.verdict() == "verified"


def test_a_server_of_the_python_sdk_gives_tools_resources_and_prompts(rig):
    program = rig.write(
        "server/sdk.py",
        """
from mcp.server import MCPServer
server = MCPServer("sdk")
@server.tool()
def add(a: int, b: int | None = None) -> int: return a + (b or 0)
@server.resource("note:today")
def note() -> str: return "ask ada@example.org"
@server.prompt()
def greet(name: str) -> str: return f"Greet {name}"
server.run()
""",
    )

    async def main():
        async with through(
            rig, "--allow", "add,resources/*,prompts/*", "--", sys.executable, program
        ) as client:
            assert (await client.call_tool("add", {"a": 2, "b": 3})).structured_content == {
                "result": 5
            }
            assert refusal(await client.call_tool("add", {"a": "two"})).startswith(
                "INVALID_ARGUMENTS"
            )
            [listed] = (await client.list_resources()).resources
            assert (await client.read_resource(listed.uri)).contents[
                0
            ].text == "ask ada@example.org"
            assert (await client.get_prompt("greet", {"name": "Bo"})).messages[
                0
            ].content.text == "Greet Bo"

    asyncio.run(main())
    assert rig.verdict() == "verified"
