"""`agentgate wrap` and `unwrap`."""

import asyncio
import json

import pytest
from mcp import Client, StdioServerParameters

from gate.rig import AGENTGATE, FILESYSTEM, NODE

VS_CODE = """{
  // The team's servers.
  "inputs": [{ "type": "promptString", "id": "pat", "password": true }],
  "servers": {
    "files": {
      "type": "stdio",
      "command": "npx", // Not the global one.
      "args": [
        "-y", /* quietly */
        "@modelcontextprotocol/server-filesystem",
        "${workspaceFolder}",
      ],
    },
    "github": {
      "type": "http",
      "url": "https://api.github.test/mcp/",
      "headers": {
        // Asked for once.
        "Authorization": "Bearer ${input:pat}"
      }
    },
    "clock": { "command": "clock" }
  }
}
"""


def save(rig, name, content):
    (rig.path / name).parent.mkdir(parents=True, exist_ok=True)
    return rig.write(name, content)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_comments_and_other_keys_survive_there_and_back(rig, newline):
    original = VS_CODE.replace("\n", newline).encode()
    file = save(rig, ".vscode/mcp.json", original)
    assert (
        '"files" gets the gate, with --allow-path=${workspaceFolder}'
        in rig.run("wrap", "--dry-run").stdout
    )
    assert file.read_bytes() == original and not rig.home.exists()

    rig.run("wrap")
    wrapped = file.read_text()
    for kept in [
        "// The team's servers.",
        "// Not the global one.",
        "/* quietly */",
        "// Asked for once.",
        '"inputs"',
    ]:
        assert kept in wrapped
    assert wrapped.count(json.dumps(str(AGENTGATE))) == 3
    assert (
        '"--url=https://api.github.test/mcp/"' in wrapped
        and '"--header-env=Authorization"' in wrapped
    )
    assert [backup.read_bytes() for backup in (rig.home / "backups").iterdir()] == [original]
    assert rig.run("wrap").stdout.count("has the gate already") == 3 and file.read_text() == wrapped

    rig.run("unwrap")
    assert b"".join(file.read_bytes().split()) == b"".join(original.split())


def test_a_wrapped_server_runs_with_what_its_entry_gave_it(rig):
    notes, env = rig.write("work/notes.txt", "buy milk"), {"API_BASE": "https://api.test/v1"}
    entry = {"command": NODE, "args": [str(FILESYSTEM), str(rig.work)], "env": env}
    file = save(rig, ".config/Claude/claude_desktop_config.json", {"mcpServers": {"files": entry}})
    file.chmod(0o640)
    assert f"with --allow-path={rig.work} --allow-host=api.test" in rig.run("wrap").stdout
    rig.run("wrap", "--server", "files", "--", "--unflag", "write_file")
    wrapped = rig.read(file)["mcpServers"]["files"]
    assert wrapped["env"] == env and f"--reserve={file}" in wrapped["args"]
    assert file.stat().st_mode & 0o777 == 0o640

    async def main():
        async with Client(StdioServerParameters(**wrapped | {"env": rig.env})) as client:
            await client.call_tool("write_file", {"path": str(notes), "content": "buy bread"})
            return (await client.call_tool("read_text_file", {"path": str(notes)})).content[0].text

    assert asyncio.run(main()) == "buy bread"
    assert "files (" in rig.run("activity").stdout
    rig.run("unwrap", file)
    assert rig.read(file) == {"mcpServers": {"files": entry}}


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"args": ["--db-path", "~/work/new.db"]}, "gets the gate, with --allow-path=~/work\n"),
        ({"env": {"FILE_PATH": "~/work/new.json"}}, "gets the gate, with --allow-path=~/work\n"),
        ({"args": ["${userHome}/work"]}, "gets the gate, with --allow-path=~/work\n"),
        ({"env": {"HOME": "${HOME}", "ROOT": "/"}, "args": ["a.b"]}, "gets the gate\n"),
        ({"args": ["~/new.db"]}, "give that file a folder of its own"),
        ({"command": "node server.js"}, "its command is several words"),
        ({"url": "https://old.test/sse"}, "the old SSE transport"),
    ],
)
def test_an_entry_gets_what_its_server_needs_or_is_left(rig, entry, said):
    entry = entry if "url" in entry else {"command": "server"} | entry
    file = save(rig, "client.json", {"mcpServers": {"a": entry}})
    assert said in rig.run("wrap", file, code=int("gets the gate" not in said)).stdout


def test_a_variable_is_never_unwrapped_into_a_header(rig):
    entry = {"command": "agentgate", "args": ["mcp", "--url=https://a.test/"]}
    content = {"mcpServers": {"a": entry | {"env": {"HTTPS_PROXY": "http://u:pw@proxy.test"}}}}
    file = save(rig, "client.json", content)
    assert "is no header" in rig.run("unwrap", file, code=1).stdout and rig.read(file) == content


def test_each_client_is_found_and_what_cannot_be_wrapped_is_named(rig):
    local = {"command": "docker", "args": ["run", "-i", "image"]}
    code = {"numStartups": 3, "projects": {str(rig.work): {"mcpServers": {"a": local}}}}
    files = [save(rig, ".claude.json", code), save(rig, ".mcp.json", {"mcpServers": {"b": local}})]
    old = {"type": "sse", "url": "https://old.test/sse"}
    files += [
        save(rig, ".cursor/mcp.json", {"mcpServers": {"c": {"url": "https://c.test/"}, "d": old}})
    ]
    before = list(map(rig.read, files))
    done = rig.run("wrap", code=1)
    assert (
        done.stdout.count("gets the gate, with --unconfined") == 2
        and '"c" gets the gate' in done.stdout
    )
    assert '"d" is left as it is: it uses the old SSE transport' in done.stdout
    rig.run("unwrap")
    assert list(map(rig.read, files)) == before


@pytest.mark.parametrize(
    ("content", "args", "cause"),
    [
        ('{"mcpServers": {', [], "line 1"),
        ("[]", [], "not a JSON object"),
        ("{}", [], "no server is listed"),
        (VS_CODE, ["--server", "absent"], 'there is no server "absent"'),
        (VS_CODE, ["--", "--alow", "x"], "--alow"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(rig, content, args, cause):
    file = rig.write("client.json", content)
    assert cause in rig.run("wrap", file, *args, code=1).stderr and file.read_text() == content


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_is_read_as_windows_saves_it(rig, encoding):
    file = rig.write("client.json", '{"mcpServers": {"é": {"command": "a"}}}'.encode(encoding))
    rig.run("wrap", file)
    assert rig.read(file)["mcpServers"]["é"]["args"][-2:] == ["--", "a"]
