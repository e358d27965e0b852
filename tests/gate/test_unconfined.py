"""With no kernel to hold the server, its paths and hosts are looked for among the arguments."""

import os

import pytest

from gate.rig import reader, tool


def test_the_intent_is_applied_before_the_call(rig):
    (rig.work / "out").symlink_to(rig.path)
    (rig.work / "nowhere").symlink_to(rig.path / "new.txt")
    client = rig.connect(
        "--unconfined",
        "--allow",
        "*",
        "--allow-path",
        "work",
        "--allow-host",
        "api.test",
        "--no-scan",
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
    rig.offer(tool("http_ping"), tool("http_other"))
    client = rig.connect(
        "--unconfined", "--allow", "*", config='[tools.http_ping]\nhost = "git.test"'
    )
    assert client.code("http_ping", title="Fix") == "OK"
    assert client.code("http_other") == "OUTSIDE_INTENT"
    assert client.code("http_other", agentgate_host="git.test") == "INVALID_ARGUMENTS"
    client.close()
    assert rig.heard()[0]["arguments"] == {"title": "Fix"} and rig.verdict() == "verified"


def test_the_gates_files_are_refused_however_they_are_spelt(rig):
    client = rig.connect(
        "--unconfined", "--allow", "*", "--no-scan", config="[intent]\nsecret_access = true"
    )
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
    client = rig.connect(
        "--unconfined", "--allow", "*", "--home", "state", config='reserved = ["/kit"]'
    )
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
    client = rig.connect("--unconfined", *flags, config='hidden_files = "block"', command=command)
    assert client.code("write_file", path=f"{rig.work}/.config/hooks") == "RESERVED_PATH"
    assert client.code("write_file", path="work/a") == "OK"


def test_links_are_followed_from_the_folder_of_an_option(rig):
    (rig.work / "out").symlink_to("/etc")
    (rig.work / "notes.txt").symlink_to(rig.write("work/.env", "A=1"))
    client = rig.connect(
        "--unconfined", "--allow", "*", "--allow-path", ".", command=[*rig.command, "--root=work"]
    )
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
    client = rig.connect("--unconfined", "--allow", "*", command=[*rig.command, *words])
    assert client.code("write_file", path=str(script)) == outcome
    assert client.code("write_file", path="work/other.py") == "OK"


@pytest.mark.parametrize(
    "word", ["~/work", "--root=work", "--roots=server,~/work", "exec serve work"]
)
def test_a_servers_folder_is_found_however_its_command_line_gives_it(rig, word):
    config = rig.write("work/rules.toml", 'allow = ["*"]')
    client = rig.connect("--unconfined", "--config", config, command=[*rig.command, word])
    assert client.code("write_file", path="rules.toml") == "RESERVED_PATH"
    assert client.code("write_file", path="other.toml") == "OK"


def test_neither_a_pull_request_nor_a_repository_that_holds_the_rules_is_refused(rig):
    (rig.work / ".git").mkdir()
    rig.offer(reader("list_pull_requests"), tool("git_commit"))
    config = rig.write("work/gate.toml", 'unflag = ["git_commit"]')
    client = rig.connect("--unconfined", "--config", config)
    assert client.code("list_pull_requests", owner="ada") == "OK"
    assert client.code("git_commit", repo_path=str(rig.work)) == "OK"
    client.close()
    assert rig.verdict() == "verified"
