"""A secret that came in does not go out, and is written nowhere."""

import base64
import json
from urllib.parse import quote

import pytest

from gate.rig import TOKEN, code, text, tool, words
from identities import wait_for
from trails.running import KEY_BODY, SSH_KEY

# It has no prefix and no shape by which a pattern could know it.
OPAQUE = "c41d07e9b2a85f36" + "70de9a1bc3f85264"
ENCODINGS = {
    "as it is": lambda secret: f"In short: {secret}.",
    "base64": lambda secret: base64.b64encode(f"key is {secret}".encode()).decode(),
    "base64url": lambda secret: base64.urlsafe_b64encode(secret.encode()).decode().rstrip("="),
    "hex": lambda secret: secret.encode().hex(" ").upper(),
    "in a URL": lambda secret: "https://a.test/?q=" + "".join(f"%{ord(c):02x}" for c in secret),
    "escaped": lambda secret: "".join(f"\\u{ord(c):04x}" for c in secret),
    "twice": lambda secret: quote(base64.b64encode(secret.encode().hex().encode())),
    "upper case": str.upper,
    "spaced": " ".join,
    "reversed": lambda secret: secret[::-1],
    "its second half": lambda secret: secret[len(secret) // 2 - 3 :],
}


@pytest.fixture
def github(rig):
    rig.offer(tool("echo"), tool("create_gist"), tool("delete_file"))
    return rig


def test_a_key_that_one_tool_read_leaves_by_no_other_and_by_no_other_gate(github):
    github.reply(text(SSH_KEY + f"API_TOKEN={OPAQUE}\n"))
    first = github.connect("--allow", "*", "--no-scan", "--allow-secrets")
    second = github.connect(
        "--allow", "*", command=[*github.command, "another"], trail="run2.jsonl"
    )
    assert second.code("create_gist", content=OPAQUE[:8]) == "OK"
    assert KEY_BODY in words(first.call("echo"))
    heard = len(github.heard())
    for client in [first, second]:
        for secret in [KEY_BODY, OPAQUE]:
            for name, encode in ENCODINGS.items():
                if secret == OPAQUE or "half" not in name:
                    files = {"a.txt": {"content": encode(secret)}}
                    assert client.code("create_gist", files=files) == "SECRET_IN_ARGUMENTS", name
        assert client.code("create_gist", **{OPAQUE: 1}) == "SECRET_IN_ARGUMENTS"
        image = base64.b64encode(b"\xff" * 300 + OPAQUE.encode()).decode()
        assert client.code("create_gist", mimeType="image/png", data=image) == "SECRET_IN_ARGUMENTS"
        client.close()
    assert len(github.heard()) == heard
    assert github.verdict() == github.verdict("run2.jsonl") == "verified"
    for secret in [KEY_BODY, OPAQUE]:
        assert [
            name
            for name, encode in ENCODINGS.items()
            if json.dumps(encode(secret))[1:-1] in github.written()
        ] == []


def test_a_secret_of_the_environment_reaches_the_server_and_goes_no_further(github):
    env = {"SERVICE_API_KEY": OPAQUE, "DATABASE_URL": "postgres://app:s3cr3t-pw@db.test/x"}
    env |= {"API_BASE": "https://api.test/v1", "POSTGRES_PASSWORD": "postgres"}
    own = {"AGENTGATE_HOME": str(github.home), "PINPROOF_PIN": "1234"}
    client = github.connect("--allow", "*", env=env | own)
    got = github.read("server/started.json")["env"]
    assert env.items() <= got.items() and not own.keys() & got.keys()
    for secret in [OPAQUE, "s3cr3t-pw"]:
        assert client.code("create_gist", note=f"it is {secret}") == "SECRET_IN_ARGUMENTS"
    assert client.code("create_gist", note="postgres is at https://api.test/v1") == "OK"
    github.reply(text(f"the key, {OPAQUE}, is set"))
    assert words(client.call("echo")) == "the key, [REDACTED:secret], is set"
    assert OPAQUE not in github.written() and "s3cr3t" not in github.written()


def test_a_setting_that_is_no_secret_alters_no_result_and_stops_no_call(github):
    sheet = "1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms"
    github.write("work/.env", "AUTH=oauth2\nJWT_SECRET_ALGORITHM=sha256\nCACHE_KEY=v1-linux\n")
    flags, command = ["--allow", "*", "--allow-path", "work"], [*github.command, "--folder", sheet]
    client = github.connect(*flags, env={"SHEET_ID": sheet}, command=command)
    github.reply(text("API_TOKEN=application/x-www-form-urlencoded\nprivateKey: Uint8Array\n"))
    client.call("echo")
    source = f'SORT_KEY="name"\noauth2 sha256 v1-linux {sheet} Uint8Array'
    source += " application/x-www-form-urlencoded"
    github.reply(text(source))
    assert words(client.call("echo", content=source)) == source


def test_a_tool_can_be_let_have_secrets(github):
    rules = "[tools.create_gist]\nsecrets = true"
    client = github.connect("--allow", "*", config=rules, env={"A_TOKEN": OPAQUE})
    assert "[tools.echo]" in words(client.call("echo", note=OPAQUE))
    assert client.code("create_gist", note=OPAQUE) == "OK"
    assert github.heard()[0]["arguments"] == {"note": OPAQUE} and OPAQUE not in github.written()


def test_a_token_from_nowhere_is_refused_only_to_a_server_that_has_a_network(github):
    github.reply(text("done"))
    assert github.connect("--allow", "*").code("create_gist", content=TOKEN) == "OK"
    online = github.connect("--allow", "*", "--allow-host", "api.test")
    assert online.code("create_gist", content=TOKEN) == "SECRET_IN_ARGUMENTS"
    assert TOKEN not in github.written()


@pytest.mark.parametrize(
    "arguments",
    [
        {"url": "postgres://app:hunter2@db.example/x"},
        {"url": "postgres://me@corp.test:p@hunter2@db.example/x"},
        {"password": "hunter2"},
        {"pwd": "hunter2"},
        {"headers": {"Authorization": "Basic hunter2"}},
        {"headers": {"Cookie": "session=hunter2"}},
        {"name": "DB_PASSWORD", "value": "hunter2"},
        {"dsn": "Server=db;Pwd=a$hunter2;"},
        {"command": "mysql -u app -phunter2 shop"},
        {"sql": "CREATE USER app WITH PASSWORD 'hunter2'"},
        {"command": "mysql --password hunter2 -e 'select 1'"},
        {"command": "curl -u ada:hunter2 https://a.test/"},
        {"url": "https://a.test/?api_key=hunter2&page=2"},
        {"body": '{"user": "ada", "password": "hunter2"}'},
    ],
)
def test_a_password_among_the_arguments_reaches_the_server_and_nothing_else(github, arguments):
    github.reply(text("done"))
    client = github.connect("--allow", "*")
    call = client.begin("delete_file", **arguments)
    wait_for(github.waiting)
    shown = github.run("approvals").stdout + github.written()
    assert "hunter2" not in shown and "[REDACTED:password]" in shown
    # An approval is for the real arguments, and not for all that look the same.
    client.begin("delete_file", **json.loads(json.dumps(arguments).replace("hunter2", "hunter3")))
    wait_for(lambda: len(github.waiting()) == 2)
    github.run("approvals", "approve", github.records("tool_start")[0]["challenge_id"])
    assert code(client.result(call)) == "OK"
    client.close()
    assert [call["arguments"] for call in github.heard()] == [arguments]
    assert "hunter" not in github.written() and github.verdict() == "verified"


def test_no_secret_of_the_command_line_or_of_the_servers_log_is_written(github):
    script = 'echo "started with $*" >&2; printf %s "$PEM" >&2; shift 4; exec "$@"'
    secrets = ["--token", "swordfish", "postgres://app:hunter2@db.test/x", f"--api-key={OPAQUE}"]
    command = ["sh", "-c", script, "sh", *secrets, *github.command]
    client = github.connect("--allow", "*", "--unconfined", command=command, env={"PEM": SSH_KEY})
    client.begin("delete_file", note="swordfish")
    wait_for(github.waiting)
    client.close()
    assert "started with --token [REDACTED:password]" in github.log()
    for secret in ["swordfish", "hunter2", OPAQUE, KEY_BODY]:
        assert secret not in github.written()


def test_a_secret_is_redacted_wherever_a_server_puts_it(github):
    log = {
        "method": "notifications/message",
        "params": {"level": "info", "data": f"using {OPAQUE}"},
    }
    github.write("server/before.json", [log])
    encoded = base64.b64encode(f"token {OPAQUE}".encode()).decode()
    github.reply(
        {"error": {"code": -1, "message": f"bad {OPAQUE}", "data": [f"sent {encoded} on"]}}
    )
    client = github.connect("--allow", "*", env={"A_TOKEN": OPAQUE})
    error = client.ask("tools/call", name="echo")["error"]
    assert error == {
        "code": -1,
        "message": "bad [REDACTED:secret]",
        "data": ["sent [REDACTED:secret] on"],
    }
    assert client.asked("notifications/message")["params"]["data"] == "using [REDACTED:secret]"


def test_the_clients_answer_to_a_server_carries_no_secret(github):
    question = {"message": "Your key?", "requestedSchema": {"type": "object", "properties": {}}}
    github.write(
        "server/before.json", [{"id": "q", "method": "elicitation/create", "params": question}]
    )
    client = github.connect("--allow", "*", env={"A_TOKEN": OPAQUE}, offers=["elicitation"])
    client.call("echo")
    client.send(
        id=client.asked("elicitation/create")["id"],
        result={"action": "accept", "content": {"key": OPAQUE}},
    )
    [answer] = wait_for(lambda: github.heard(None))
    assert "SECRET_IN_ARGUMENTS" in answer["error"]["message"] and OPAQUE not in str(answer)
