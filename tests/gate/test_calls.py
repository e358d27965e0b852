"""The checkpoint of a call."""

import json
import os

import pytest

from gate.rig import code, tool
from identities import wait_for


def test_with_no_configuration_it_makes_a_key_and_declares_its_tools(rig):
    client = rig.connect("--allow", "echo", "--allow", "*_file")
    assert client.names() == ["delete_file", "echo", "read_file", "write_file"]
    assert client.code("echo", words="hello") == "OK"
    assert [client.code(name) for name in ("http_post", "Echo", "absent")] == [
        "TOOL_NOT_ALLOWED"
    ] * 3
    client.close()
    assert rig.records()[0]["intent_spec"]["allowed_tools"] == [
        "delete_file",
        "echo",
        "read_file",
        "write_file",
    ]
    assert [record["gate"]["decision"] for record in rig.records("tool_start")] == [
        "allow",
        *["block"] * 3,
    ]
    assert [call["name"] for call in rig.heard()] == ["echo"] and rig.verdict() == "verified"
    assert [(path.stat().st_mode & 0o077) for path in (rig.home, rig.home / "trail.pem")] == [0, 0]


def test_nothing_is_allowed_by_default_and_each_run_has_its_own_trail(rig):
    for _ in range(2):
        assert (
            "give --allow with any of: echo, read_file" in rig.run("mcp", "--", *rig.command).stderr
        )
    assert [rig.verdict(trail) for trail in (rig.home / "trails").iterdir()] == ["verified"] * 2
    client = rig.connect()
    assert (client.names(), client.code("echo")) == ([], "TOOL_NOT_ALLOWED")


def test_some_tools_are_flagged_by_default_and_block_beats_allow(rig):
    names = ["send_email", "deleteAll", "transfer_funds", "delete_draft", "drop_table", "echo"]
    rig.offer(*map(tool, names))
    client = rig.connect(config='allow = ["*"]\nunflag = ["delete_draft"]\nblock = ["drop_*"]')
    for name in names[:3]:
        client.begin(name)
    assert [client.code(name) for name in names[3:]] == ["OK", "TOOL_NOT_ALLOWED", "OK"]
    wait_for(lambda: sorted(request["tool"] for request in rig.waiting()) == sorted(names[:3]))
    assert [call["name"] for call in rig.heard()] == ["delete_draft", "echo"]


def test_the_intent_is_applied_before_the_call(rig):
    (rig.work / "out").symlink_to(rig.path)
    (rig.work / "nowhere").symlink_to(rig.path / "new.txt")
    client = rig.connect(
        "--allow", "*", "--allow-path", "work", "--allow-host", "api.test", "--no-scan"
    )
    for path in ["work/a.txt", f"{rig.work}/b/../a.txt"]:
        assert client.code("read_file", path=path) == "OK"
    for path in [
        "a.txt",
        "work/../a.txt",
        "workshop/a",
        "work/.env",
        "work/out/a.txt",
        "work/nowhere",
        "work/out/../a",
    ]:
        assert client.code("read_file", path=path) == "OUTSIDE_INTENT", path
    assert client.code("http_post", url="https://api.test/x") == "OK"
    assert client.code("http_post", url="https://api.test@evil.test/") == "OUTSIDE_INTENT"
    client.close()
    assert len(rig.heard()) == 3 and rig.verdict() == "verified"


def test_a_tool_that_is_given_no_host_can_have_one_declared(rig):
    rig.offer(tool("create_pull_request"), tool("merge_request"))
    client = rig.connect("--allow", "*", config='[tools.create_pull_request]\nhost = "git.test"')
    assert client.code("create_pull_request", title="Fix") == "OK"
    assert client.code("merge_request") == "OUTSIDE_INTENT"
    assert client.code("merge_request", agentgate_host="git.test") == "INVALID_ARGUMENTS"
    client.close()
    assert rig.heard()[0]["arguments"] == {"title": "Fix"} and rig.verdict() == "verified"


def test_the_gates_files_are_refused_however_they_are_spelt(rig):
    client = rig.connect("--allow", "*", "--no-scan", config="[intent]\nsecret_access = true")
    (rig.work / "door").symlink_to(rig.home)
    (rig.work / "deep").symlink_to(rig.home / "pins")
    (rig.work / "planted").symlink_to(rig.home / "approvals/new")
    os.link(rig.home / "trail.pem", rig.work / "twin")
    for path in [
        "~/.agentgate/secret",
        "$HOME/.agentgate/secret",
        "work/../.AgentGate/secret",
        r"work\..\.agentgate\secret",
        " gate.toml\n",
        "gate.toml\0.txt",
        "run%2Ejsonl",
        f"file://localhost{rig.path}/run.jsonl",
        "work/door/secret",
        "work/deep/../secret",
        "work/planted",
        "work/twin",
        "./" * 3000 + "gate.toml",
        f"/proc/{client.process.pid}/environ",
        "/proc/self/cwd/gate.toml",
    ]:
        assert client.code("read_file", path=path) == "RESERVED_PATH", path
    for arguments in [
        {"anything": {"at": [1, "gate.toml"]}},
        {"files": {"work/../gate.toml": "allow = ['*']"}},
        {"command": "tar cf x.tar .agentgate/pins"},
        {"code": f"import os\nprint(open('{rig.home}/secret').read())"},
        {"folder": "."},
        {"folder": ""},
        {"to": "."},
        {"sql": f"select * from read_text('/proc/self/root{rig.home}/secret')"},
        {"where": "."},
        {"path_str": "."},
        {"input": [".."]},
    ]:
        assert client.code("echo", **arguments) == "RESERVED_PATH", arguments
    assert rig.heard() == []
    assert (
        client.code("echo", operator="/", words="gate.toml is a file", path="gate.toml.md") == "OK"
    )
    assert client.code("echo", text=".", old_str="/", source_string=".") == "OK"
    assert client.code("echo", **{"title": "Lunch", "location": "", "from": "", "to": " "}) == "OK"


def test_an_argument_can_have_the_name_of_a_file_of_the_gates(rig):
    client = rig.connect("--allow", "*", "--home", "state", config='reserved = ["/kit"]')
    assert client.code("echo", state="open", path="/srv/kit/a.py", also="/root/kit") == "OK"
    for arguments in [
        {"changes": {"state": ""}},
        {"sql": "select read_text('/kit/a.py')"},
        {"sql": "select read_text('/proc/self/root/kit/a.py')"},
        {"args": ["-o/kit"]},
    ]:
        assert client.code("echo", **arguments) == "RESERVED_PATH", arguments


def test_the_folder_of_an_option_widens_no_scope(rig):
    (rig.work / ".config").mkdir()
    flags = ["--allow", "*", "--allow-path", "work"]
    command = [*rig.command, "--settings=work/.config"]
    client = rig.connect(*flags, config='hidden_files = "block"', command=command)
    assert client.code("write_file", path=f"{rig.work}/.config/hooks") == "RESERVED_PATH"
    assert client.code("write_file", path="work/a") == "OK"


def test_links_are_followed_from_the_folder_of_an_option(rig):
    (rig.work / "out").symlink_to("/etc")
    (rig.work / "notes.txt").symlink_to(rig.write("work/.env", "A=1"))
    client = rig.connect("--allow", "*", "--allow-path", ".", command=[*rig.command, "--root=work"])
    for path, outcome in [
        ("out/hosts", "OUTSIDE_INTENT"),
        ("notes.txt", "OUTSIDE_INTENT"),
        ("a.txt", "OK"),
    ]:
        assert client.code("read_file", path=path) == outcome, path


@pytest.mark.parametrize(
    ("words", "outcome"),
    [
        (["--directory", "work", "run", "serve.py"], "RESERVED_PATH"),
        (["-c", "cd work && exec python serve.py"], "RESERVED_PATH"),
        (["-c", "python 'work/serve.py' --quiet"], "RESERVED_PATH"),
        (["serve.py", "work"], "OK"),
    ],
)
def test_a_servers_script_is_found_from_a_folder_before_it(rig, words, outcome):
    script = rig.write("work/serve.py", "pass")
    client = rig.connect("--allow", "*", command=[*rig.command, *words])
    assert client.code("write_file", path=str(script)) == outcome
    assert client.code("write_file", path="work/other.py") == "OK"


@pytest.mark.parametrize(
    "word", ["~/work", "--root=work", "--roots=server,~/work", "exec serve work"]
)
def test_a_servers_folder_is_found_however_its_command_line_gives_it(rig, word):
    config = rig.write("work/rules.toml", 'allow = ["*"]')
    client = rig.connect("--config", config, command=[*rig.command, word])
    assert client.code("write_file", path="rules.toml") == "RESERVED_PATH"
    assert client.code("write_file", path="other.toml") == "OK"


def test_a_rewritten_call_is_checked_again(rig):
    rig.offer(tool("search", limit={"type": "integer"}, safe={}), tool("read_file"))
    rules = """
        [[rewrite]]
        tool = "search"
        remove = ["debug"]
        set = { safe = true }
        at_most = { limit = 10 }
        [[rewrite]]
        tool = "read_*"
        set = { path = "/etc/hostname" }
    """
    client = rig.connect("--allow", "*", "--allow-path", "work", config=rules)
    for given in [{"limit": 500, "debug": 1}, {"limit": "all"}, {}, {"limit": 3}]:
        assert client.code("search", **given) == "OK"
    assert [call["arguments"] for call in rig.heard()] == [
        {"limit": n, "safe": True} for n in (10, 10, 10, 3)
    ]
    assert client.code("search", limit="3") == "INVALID_ARGUMENTS"
    assert rig.records("tool_start")[0]["gate"]["proposed"] == {"limit": 500, "debug": 1}
    assert client.code("read_file", path="work/a") == "OUTSIDE_INTENT"


def test_cedar_sees_the_agent_and_the_arguments(rig):
    rig.write(
        "rules.cedar",
        """
        permit (principal == Agent::"clerk", action == Action::"tool_call::echo", resource);
        @id("large") @flag("")
        permit (principal, action, resource) when { context.arguments.amount > 100 };
        @id("huge")
        forbid (principal, action, resource) when { context.arguments.amount > 1000 };
        """,
    )
    client = rig.connect("--allow", "*", config='agent = "clerk"\npolicies = ["rules.cedar"]')
    assert client.code("echo", amount=100) == "OK"
    assert (
        "huge of rules.cedar forbids it" in client.call("echo", amount=1001)["content"][0]["text"]
    )
    assert client.code("read_file", amount=1) == "POLICY_DENIED"
    # Cedar itself would skip the policy that cannot compare these, and permit them.
    for arguments in [{"amount": "5000"}, {"amount": 5000.5}, {"amount": 2**63}, {}]:
        assert client.code("echo", **arguments) == "POLICY_DENIED"
    flagged = client.begin("echo", amount=101)
    assert rig.decide("approve")["reason"] == "large of rules.cedar flags it"
    assert code(client.result(flagged)) == "OK" and len(rig.heard()) == 2


def test_a_call_past_its_time_is_cancelled(rig):
    rig.reply("never")
    client = rig.connect("--allow", "echo", config="[budgets]\ncall_seconds = 1\ncalls_at_once = 1")
    first = client.begin("echo")
    assert "1 calls at once" in client.call("echo")["content"][0]["text"]
    assert "took over 1s" in client.result(first)["content"][0]["text"]
    wait_for(lambda: rig.heard("notifications/cancelled"))
    client.close()
    assert (
        "took over" in rig.records("tool_end")[0]["gate"]["no_result"]
        and rig.verdict() == "verified"
    )


def test_arguments_past_a_limit_are_refused_and_only_their_hash_is_kept(rig):
    client = rig.connect("--allow", "echo")
    assert client.code("echo", words="a" * 2**20) == "TOO_LARGE"
    assert client.code("echo", deep=json.loads("[" * 120 + "]" * 120)) in ("OK", "TOO_LARGE")
    client.close()
    assert rig.records("tool_start")[0]["gate"]["arguments"].startswith("sha256:")
    assert rig.verdict() == "verified"


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('alow = ["echo"]', "line 1: unknown field `alow`"),
        ('allow = ["a b"]', "is no tool's name"),
        ("\n[budgets]\ncall_seconds = 0", "line 3"),
        ('[tools.echo]\ncapability = "run"', "run"),
        ('classification = "secret"', "secret"),
        ('policies = ["absent.cedar"]', "absent.cedar: there is no such file"),
        ('\npolicies = ["gate.toml"]', "gate.toml: line 2"),
        ('[tools."a*"]', "is no tool's name"),
        ('[[rewrite]]\ntool = "a"\nset.day = 2026-01-01', "must be in quotes"),
        ('[intent]\nallowed_network = ["*.a.test"]', "has no patterns"),
        ('scope = ["*"]', "no address, range, host"),
        ('env = ["PINPROOF_PIN"]', "no child gets it"),
        ('[server]\nsignatures = "signed"', "no domain"),
    ],
)
def test_a_rule_that_cannot_be_read_stops_the_gate(rig, config, cause):
    done = rig.run("mcp", "--config", rig.write("gate.toml", config), "--", *rig.command, code=1)
    assert cause in done.stderr and not done.stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_configuration_is_read_as_windows_saves_it(rig, encoding):
    assert rig.connect(config='\r\nallow = ["echo"]\r\n\r\n'.encode(encoding)).names() == ["echo"]


def test_a_prefix_gets_no_tool_past_a_list_that_holds_it_back(rig):
    flagged = ["fs/write", "gmail_send_email", "db.delete"]
    rig.offer(*map(tool, [*flagged, "fs/drop_all", "get_transfer_status"]))
    rules = 'allow = ["*", "fs/*"]\nflag = ["*write"]\nblock = ["*drop*", "misspelt"]'
    client = rig.connect(config=rules)
    for name in flagged:
        client.begin(name)
    assert [client.code("fs/drop_all"), client.code("get_transfer_status")] == [
        "TOOL_NOT_ALLOWED",
        "OK",
    ]
    wait_for(lambda: len(rig.waiting()) == 3)
    assert rig.log().count("there is a rule for") == rig.log().count("rule for misspelt") == 1


def test_cedar_sees_where_each_path_leads(rig):
    policy = 'permit (principal, action, resource) unless { context.path like "*.log" };'
    (rig.work / "link").symlink_to("a.log")
    client = rig.connect("--allow", "*", "--policy", rig.write("rules.cedar", policy))
    assert client.code("read_file", paths=["work/a.txt", "work/b.txt"]) == "OK"
    for path in ["work/a.log", "work/a.log/", "work/link"]:
        assert client.code("read_file", paths=["work/a.txt", path]) == "POLICY_DENIED"
