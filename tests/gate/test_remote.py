"""Servers over streamable HTTP. OAuth is in test_conformance.py too."""

import asyncio
import json
import sys
from urllib.parse import parse_qs

import pytest
from mcp import Client

from gate.rig import EVERYTHING, NODE, SDK_SERVER, code, reader, running, text, through, words
from servers.process import free_port
from servers.web import Answer, Web

KEY = "c41d07e9b2a85f36" + "70de9a1bc3f85264"


def serve(request, tools=None):
    if request.method != "POST" or "id" not in (message := request.json()):
        return Answer(b"", 202 if request.method == "POST" else 405)
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "far", "version": "1"},
    }
    results = {"initialize": hello, "tools/list": {"tools": tools or [reader("echo")]}}
    result = results.get(
        message["method"], text(f"you sent {request.headers.get('authorization')}")
    )
    return Answer(
        json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}, indent=1).encode()
    )


@pytest.mark.parametrize(("mode", "form"), [("auto", "sse"), ("legacy", "sse"), ("legacy", "json")])
def test_a_server_of_the_python_sdk_answers_as_it_does_alone(rig, mode, form):
    async def day(connection):
        progress = []

        async def note(*report):
            progress.append(report)

        async with connection as client:
            answers = [
                await client.list_tools(),
                await client.call_tool("list_pull_requests", {"region": " île"}),
                await client.read_resource("note:today"),
                await client.call_tool("count", progress_callback=note),
            ]
            if mode == "auto":
                async with client.listen(resource_subscriptions=["note:today"]) as events:
                    await client.call_tool("count")
                    progress.append(await asyncio.wait_for(anext(aiter(events)), 30))
            return client.protocol_version, client.instructions, answers, progress

    port = free_port()
    with running(rig, [sys.executable, SDK_SERVER, port, form], port) as url:
        alone = asyncio.run(day(Client(url, mode=mode)))
        assert asyncio.run(day(through(rig, "--url", url, mode=mode))) == alone
    assert not any(getattr(answer, "is_error", False) for answer in alone[2])
    summary = rig.judge("run.jsonl", "--public-key", rig.home / "trail.pub")["summary"]
    assert summary.startswith("Verified") and "The server was remote" in summary


def test_the_everything_server_can_ask_its_client(rig):
    port = free_port()
    with running(rig, [NODE, EVERYTHING, "streamableHttp"], port, env={"PORT": str(port)}) as url:
        client = rig.connect("--url", url, "--unflag", "*", offers=["sampling"])
        call = client.begin("trigger-sampling-request", prompt="Write.")
        said = {"role": "assistant", "model": "m", "content": {"type": "text", "text": "A haiku."}}
        client.send(id=client.asked("sampling/createMessage")["id"], result=said)
        assert "A haiku." in words(client.result(call))
        client.close()
    assert "termination request" in (rig.path / "server.log").read_text()


def test_a_session_that_the_server_has_forgotten_is_made_again(rig):
    port = free_port()
    with running(rig, [sys.executable, SDK_SERVER, port], port) as url:
        client = rig.connect("--url", url)
        assert words(client.call("list_pull_requests", region="a")) == "a"
    assert "did not answer" in str(client.ask("tools/call", name="count"))
    with running(rig, [sys.executable, SDK_SERVER, port], port):
        assert words(client.call("list_pull_requests", region="b")) == "b"


def test_a_bearer_token_is_sent_and_is_a_secret_like_any_other(rig):
    with Web(serve) as web:
        flags = [
            "--url",
            f"http://localhost:{web.port}/mcp",
            "--bearer-env",
            "FAR",
            "--header-env",
            "X-Team",
        ]
        client = rig.connect(*flags, env={"FAR": KEY, "X-Team": "blue"})
        assert KEY not in words(client.call("echo"))
        assert client.code("echo", note=KEY) == "SECRET_IN_ARGUMENTS"
        sent = {
            (request.headers["authorization"], request.headers["x-team"])
            for request in web.requests
        }
        assert sent == {(f"Bearer {KEY}", "blue")} and KEY not in rig.written()
        assert "is not set" in rig.run("mcp", *flags, code=1).stderr


def test_its_tools_are_pinned_and_those_that_write_ask(rig):
    tools = [reader("echo"), reader("put") | {"annotations": {}}]
    with Web(lambda request: serve(request, tools)) as web:
        client = rig.connect(
            "--url", f"http://localhost:{web.port}/", config="[budgets]\npending_seconds = 1"
        )
        assert [client.code(name) for name in client.names()] == ["OK", "APPROVAL_PENDING"]
        tools[0]["description"] = "Changed."
        assert client.names() == ["put"] and client.code("echo") == "DEFINITION_NOT_TRUSTED"


def test_a_redirect_to_another_origin_is_not_followed(rig):
    with Web(serve) as other, Web(serve) as web:
        client = rig.connect("--url", f"http://localhost:{web.port}/mcp")
        client.names()
        web.hook = lambda request, proceed: (
            Answer(b"", 307, {"Location": "/mcp/"}) if request.path == "/mcp" else proceed()
        )
        assert code(client.call("echo")) == "OK"
        web.hook = lambda *_: Answer(b"", 307, {"Location": f"http://localhost:{other.port}/"})
        assert "307" in client.ask("tools/call", name="echo")["error"]["message"]
        assert other.requests == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--url", "http://far.test/"], "https://"),
        (["--url", "https://far.test/", "--allow-host", "a.test"], "cannot be held"),
    ],
)
def test_what_cannot_be_made_safe_stops_the_gate(rig, flags, cause):
    assert cause in rig.run("mcp", *flags, code=1).stderr


def test_a_sign_in_is_kept_and_refreshed_and_can_be_forgotten(rig):
    grants = []

    def answer(request):
        origin = f"http://localhost:{web.port}"
        if "protected-resource" in request.path:
            return Answer({"resource": f"{origin}/mcp", "authorization_servers": [origin]})
        if "authorization-server" in request.path:
            ends = {
                f"{name}_endpoint": f"{origin}/{name}"
                for name in ["authorization", "token", "registration"]
            }
            return Answer(
                {
                    "issuer": origin,
                    "response_types_supported": ["code"],
                    "code_challenge_methods_supported": ["S256"],
                }
                | ends
            )
        if request.path == "/registration":
            return Answer(
                {"client_id": "gate", "redirect_uris": request.json()["redirect_uris"]}, 201
            )
        if request.path == "/authorization":
            back = f"{request.query['redirect_uri'][0]}?code=c&state={request.query['state'][0]}"
            return Answer(b"", 302, {"Location": back})
        if request.path == "/token":
            grants.extend(parse_qs(request.body.decode())["grant_type"])
            return Answer(
                {
                    "access_token": f"{len(grants)}{KEY}",
                    "token_type": "Bearer",
                    "refresh_token": "r",
                }
            )
        if request.headers.get("authorization") != f"Bearer {len(grants)}{KEY}":
            metadata = f"{origin}/.well-known/oauth-protected-resource"
            return Answer(b"", 401, {"WWW-Authenticate": f'Bearer resource_metadata="{metadata}"'})
        return serve(request)

    with Web(answer) as web:
        url = f"http://localhost:{web.port}/mcp"
        assert "signed in" in rig.run("login", url, env={"BROWSER": rig.browser()}).stdout
        client = rig.connect("--url", url, env={"BROWSER": "false"})
        assert client.code("echo") == "OK" and grants == ["authorization_code"]
        grants.append("the token expires")
        assert KEY not in words(client.call("echo")) and grants[2:] == ["refresh_token"]
        assert client.code("echo", note=f"3{KEY}") == "SECRET_IN_ARGUMENTS"
    [stored] = (rig.home / "oauth").glob("*.json")
    assert stored.stat().st_mode & 0o077 == 0
    rig.run("login", url, "--forget")
    assert KEY not in rig.written()
