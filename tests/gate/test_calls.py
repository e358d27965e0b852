"""The checkpoint of a call."""

import json

import pytest

from gate.rig import code, reader, tool
from identities import wait_for


def test_with_no_configuration_it_makes_a_key_and_declares_its_tools(rig):
    client = rig.connect("--allow", "echo", "--allow", "delete_file,read_file,write_file")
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


def test_each_run_has_its_own_trail(rig):
    for _ in range(2):
        rig.run("mcp", "--allow-path", rig.server, "--", *rig.command)
    assert [rig.verdict(trail) for trail in (rig.home / "trails").iterdir()] == ["verified"] * 2


def test_by_default_a_tool_runs_only_if_its_pinned_definition_says_that_it_reads(rig):
    rig.offer(reader("delete_stats"), reader("list_pull_requests"), tool("get_all"), tool("put"))
    client = rig.connect(config="[budgets]\npending_seconds = 1")
    calls = [client.begin(name) for name in client.names()]
    assert [code(client.result(call)) for call in calls] == ["OK", "APPROVAL_PENDING"] * 2
    client.close()
    assert rig.verdict() == "verified"

    # The server cannot mark a tool later, and the user's word comes before the server's.
    rig.offer(reader("get_all"), reader("list_pull_requests"), tool("put"))
    rules = '[budgets]\npending_seconds = 1\n[tools.list_pull_requests]\naccess = "write"'
    client = rig.connect("--unflag", "put", config=rules)
    codes = [client.code(name) for name in ["get_all", "list_pull_requests", "put"]]
    assert codes == ["DEFINITION_NOT_TRUSTED", "APPROVAL_PENDING", "OK"]


def test_an_honest_burst_is_within_the_budget(rig):
    client = rig.connect()
    calls = [client.begin("read_file", path=str(number)) for number in range(800)]
    assert {code(client.result(call)) for call in calls} == {"OK"}


def test_some_tools_are_flagged_by_default_and_block_beats_allow(rig):
    names = ["send_email", "deleteAll", "transfer_funds", "delete_draft", "drop_table", "echo"]
    rig.offer(*map(tool, names))
    client = rig.connect(config='allow = ["*"]\nunflag = ["delete_draft"]\nblock = ["drop_*"]')
    for name in names[:3]:
        client.begin(name)
    assert [client.code(name) for name in names[3:]] == ["OK", "TOOL_NOT_ALLOWED", "OK"]
    wait_for(lambda: sorted(request["tool"] for request in rig.waiting()) == sorted(names[:3]))
    assert [call["name"] for call in rig.heard()] == ["delete_draft", "echo"]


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
    client = rig.connect("--unconfined", "--allow", "*", "--allow-path", "work", config=rules)
    for given in [{"limit": 500, "debug": 1}, {"limit": "all"}, {}, {"limit": 3}]:
        assert client.code("search", **given) == "OK"
    assert [call["arguments"] for call in rig.heard()] == [
        {"limit": n, "safe": True} for n in (10, 10, 10, 3)
    ]
    assert client.code("search", limit="500") == "OK"
    assert rig.heard()[-1]["arguments"]["limit"] == 10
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
    assert client.code("echo", deep=json.loads("[" * 90 + "]" * 90)) == "OK"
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
    rig.offer(*map(tool, [*flagged, "fs/drop_all"]), reader("get_transfer_status"))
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
