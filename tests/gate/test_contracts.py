"""`agentgate contract`, beside the reference's Python package."""

import hashlib
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from gate.rig import ORDER, code
from identities import wait_for

REFERENCE = Path(sys.executable).with_name("toolclad")
WORDS = "exec = ['printf', '%s\\n', '{a}']"


def manifest(rig, command=WORDS, a="type = 'string'", tool="", output="format = 'text'", name="t"):
    (rig.path / "tools").mkdir(exist_ok=True)
    backend = command if command.startswith("[") else f"[command]\n{command}"
    head = f"[tool]\nname = '{name}'\nversion = '1'\nbinary = 'printf'\ndescription = ''\n{tool}"
    return rig.write(
        f"tools/{name}.clad.toml", f"{head}\n[args.a]\n{a}\n{backend}\n[output]\n{output}\n"
    )


def arguments(values):
    return [f"--arg={name}={value}" for name, value in values.items()]


def run(rig, path, *flags, env=None, **values):
    """The envelope, whose status the exit code must fit."""
    done = rig.run("contract", "run", path, *flags, *arguments(values), env=env, code=None)
    assert done.stdout, done.stderr
    envelope = json.loads(done.stdout)
    assert done.returncode == (0 if envelope["status"] == "success" else 1)
    return envelope


def words(rig, path, **values):
    return run(rig, path, "--no-intent", **values)["results"]["raw_output"].split("\n")[:-1]


def refusal(rig, path, *flags, verb="run", **values):
    done = rig.run("contract", verb, path, *flags, *arguments(values), code=1)
    assert not done.stdout
    return done.stderr


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (
            "'string'",
            {" a b ": "a b", "é'\"": "é'\""},
            ["a;b", "$(a)", "`a`", "a\nb", "a|b", "{a}"],
        ),
        ("'regex_match'\npattern = 'a+|b'", {"aa": "aa"}, ["ab", "cb"]),
        ("'string'\nallow_whitespace = false", {"a": "a"}, ["a b"]),
        ("'integer'\nallow_leading_dash = true", {"-1": "-1"}, ["-x"]),
        ("'integer'\nmin = 1\nmax = 9", {"9": "9", "+1": "1"}, ["0", "10", "1.5", "9" * 30]),
        ("'integer'\nmin = 1\nmax = 9\nclamp = true", {"-4": "1", "99": "9"}, ["x"]),
        ("'number'\nmax_float = 5.5", {"5": "5", "5.5": "5.5"}, ["5.6", "nan", "inf"]),
        ("'port'", {"65535": "65535"}, ["0", "65536"]),
        ("'boolean'", {"true": "true"}, ["True", "1"]),
        ("'enum'\nallowed = ['x', '-y']", {"x": "x", "-y": "-y"}, ["X", ""]),
        (
            "'scope_target'",
            {"a.test": "a.test", "::1": "::1", "10.0.0.0/8": "10.0.0.0/8"},
            ["*.test", "xn--a.test", "é.test", " a.test", "a..b", "a-.b"],
        ),
        (
            "'url'",
            {"https://a.test:8/b?c=d": "https://a.test:8/b?c=d"},
            ["ftp://a.test", "https://a.test@b.test", "https://a.test\\b", "https:///a"],
        ),
        ("'url'\nschemes = ['https']", {"https://a.test": "https://a.test"}, ["http://a.test"]),
        ("'path'", {"a/b..c": "a/b..c"}, ["../a", "a/..", "/etc", "C:a", "a\\..\\b", "~/a"]),
        ("'ip_address'", {"10.0.0.1": "10.0.0.1"}, ["010.0.0.1", "10.0.0.1/8"]),
        ("'cidr'", {"fc00::/7": "fc00::/7"}, ["fe80::/10", "10.0.0.1", "10.0.0.0/33"]),
        ("'credential_file'", {"work/logins": "work/logins"}, ["work", "work/absent"]),
        ("'duration'", {"30": "30", "1h5ms": "1h5ms"}, ["", "5x", "1s1h", "1h5"]),
        (
            "'msf_options'",
            {"RHOST a; LPORT 1": "RHOST a; LPORT 1"},
            ["rhost a", "RHOST $(a)", "RHOST"],
        ),
        ("'colour'", {"red": "red"}, ["blue"]),
    ],
)
def test_each_type_takes_its_values_and_no_others(rig, kind, good, bad):
    rig.write("work/logins", "")
    rig.write("toolclad.toml", "[types.colour]\nbase = 'enum'\nallowed = ['red']")
    path = manifest(rig, a=f"type = {kind}")
    assert {value: words(rig, path, a=value)[0] for value in good} == good
    for value in bad:
        assert "INVALID_ARGUMENTS: a " in refusal(rig, path, verb="test", a=value), value


def test_a_value_stays_one_argument_and_cannot_become_an_option(rig):
    path = manifest(rig, "template = '''printf '%s\\n' {a} \"x {a}\" --n={a} #{{unknown}}'''")
    value = 'one --two "3 4" \''
    assert words(rig, path, a=value) == [value, f"x {value}", f"--n={value}", "#{unknown}"]
    assert words(rig, path) == ["x ", "--n=", "#{unknown}"]
    for value in ["-rf", " --help", "@options", "+!"]:
        assert "INVALID_ARGUMENTS" in refusal(rig, path, a=value)
    assert "there is no argument" in refusal(rig, path, b="x")
    assert words(rig, manifest(rig, "exec = ['basename', '--', '{a}']"), a="-rf") == ["-rf"]
    for command, cause in [
        ("['sh', '-c', 'echo {a}']", "part of a script"),
        ("['env', 'python3', '-I', '-c', '{a}']", "part of a script"),
        ("['{a}']", "choose the program"),
        ("['bash', '--rcfile', 'a/b', '-c', '{a}']", "part of a script"),
        ("['ls', '--{a}']", "option"),
    ]:
        assert cause in refusal(rig, manifest(rig, f"exec = {command}"), a="true")


def test_a_doubled_brace_is_one_in_a_command_and_two_in_a_request(rig, web):
    for command in [
        "exec = ['printf', '%s\\n', '%{{a}}', '{{{a}}}', '{_more}']",
        "template = \"printf '%s\\\\n' %{{a}} {{{a}}} {_more}\"",
    ]:
        more = "conditionals.more = { when = 'a', template = '-H {{b}}{a}' }"
        path = manifest(rig, f"{command}\n{more}")
        assert words(rig, path, a="x y") == ["%{a}", "{x y}", "-H", "{b}x y"]
    body = """body_template = '{"b": {"a": "{a}"}}'"""
    run(rig, manifest(rig, f"[http]\nmethod = 'POST'\nurl = '{web.url}'\n{body}"), a="x")
    assert json.loads(web.seen[0]["body"]) == {"b": {"a": "x"}}


def test_end_of_options_goes_before_the_first_value(rig):
    path = manifest(rig, "exec = ['ls', '--hide={a}', '{a}', '{a}']\nend_of_options = '--'")
    assert rig.run("contract", "test", path, "--arg=a=-x").stdout == "ls --hide=-x -- -x -x\n"
    path = manifest(rig, "exec = ['grep', '-e', '{a}', 'f']\nend_of_options = '--'")
    assert "read as an option" in rig.run("contract", "test", path, "--arg=a=-V", code=1).stderr


def test_block_internal(rig, web):
    """The command only prints, and each value is judged with no lookup."""
    path = manifest(rig, a="type = 'scope_target'\nblock_internal = true")
    assert words(rig, path, a="11.0.0.0/8") == ["11.0.0.0/8"]
    internal = "127.0.0.1 ::1 ::ffff:10.0.0.1 8.0.0.0/5 fd00::1 100.64.0.1 LocalHost db.internal"
    for target in [*internal.split(), "10.0.0.1.a.test", "10-0-0-1.a.test"]:
        assert "block_internal refuses" in refusal(rig, path, verb="test", a=target), target
    for target in ["127.1", "2130706433", "0x7f000001"]:
        assert "its usual form" in refusal(rig, path, verb="test", a=target)

    guarded = "type = 'url'\nblock_internal = true"
    for url in ["{a}", f"{web.url}/?to={{a}}"]:
        path = manifest(rig, f"[http]\nmethod = 'POST'\nurl = '{url}'", guarded)
        value = web.url if url == "{a}" else "https://11.0.0.1/"
        assert "block_internal refuses" in refusal(rig, path, "--no-intent", a=value)
    assert web.seen == []


def test_run_needs_no_flag_to_scan_or_to_keep_to_hosts(rig, web):
    path = manifest(rig, "[http]\nmethod = 'POST'\nurl = '{a}'", "type = 'url'")
    assert "OUTSIDE_INTENT" in refusal(rig, path, a=web.url) and web.seen == []
    for flags in (["--allow-host", web.url.removeprefix("http://")], ["--no-intent"]):
        assert run(rig, path, *flags, a=web.url)["status"] == "success"
    rig.write("work/out", ORDER)
    path = manifest(rig, "exec = ['cat', 'work/out']")
    assert "INJECTION_SUSPECTED" in refusal(rig, path)
    assert run(rig, path, "--no-scan")["results"] == {"raw_output": ORDER}


def test_a_high_risk_waits_for_a_person_and_max_bytes_bounds_the_output(rig):
    assert "APPROVAL_PENDING" in refusal(rig, manifest(rig, tool="risk_tier = 'high'"), a="x")
    path = manifest(rig, output="max_bytes = 4")
    assert run(rig, path, a="abc")["status"] == "success"
    assert "over 4 bytes" in run(rig, path, a="abcd")["stderr"]


def test_the_guards_read_the_words_before_a_value(rig):
    assert "option" in refusal(rig, manifest(rig, "template = 'env -- ls {a}'"), a="--version")
    path = manifest(rig, "template = 'python3 -m pip install -r {a}'")
    assert rig.run("contract", "test", path, "--arg=a=x").stdout == "python3 -m pip install -r x\n"


def test_a_contracts_paths_are_held_to_the_intent_whatever_they_are_called(rig):
    manifest(rig, "exec = ['touch', '{a}']", "type = 'path'")
    client = rig.connect("--contracts", "tools", "--allow-path", "work", command=[])
    assert client.code("t", a="work/a") == "OK"
    assert client.code("t", a="other") == "OUTSIDE_INTENT"
    assert client.code("t", a="toolclad.toml") == "RESERVED_PATH"
    path = rig.path / "tools/t.clad.toml"
    for types, cause in [
        ("path]\nbase = 'string'", "another meaning"),
        ("b]\nbase = 'path'\npatern = ''", "patern"),
    ]:
        rig.write("toolclad.toml", f"[types.{types}")
        assert cause in refusal(rig, path, verb="validate")


def test_a_folder_with_the_gates_files_cannot_be_given_to_a_contract(rig):
    path = manifest(rig, "exec = ['ls', '{text}']\n[args.text]\ntype = 'path'")
    assert "holds files of the gate's own" in refusal(rig, path, text=".")
    assert run(rig, path, text="work")["status"] == "success"


def test_a_contracts_scripts_are_the_gates_own(rig):
    scripts = ["work/report.sh", "work/more.py"]
    for script in scripts:
        rig.write(script, "echo done")
    more = "conditionals.more = { when = 'a', template = '--then=work/more.py' }"
    manifest(rig, f"template = '/bin/sh work/report.sh {{_more}}'\n{more}")
    client = rig.connect("--unconfined", "--contracts", "tools", "--allow", "t,write_file")
    assert {client.code("write_file", path=script) for script in scripts} == {"RESERVED_PATH"}
    assert client.code("write_file", path="work/new.sh", content="#!/bin/sh\n") == "OK"
    assert client.call("t")["structuredContent"]["results"] == {"raw_output": "done\n"}


def test_a_value_never_asks_for_more_than_it_says(rig):
    force = "conditionals.force = { when = 'a', template = '--force' }"
    path = manifest(rig, f"template = 'push {{_force}}'\n{force}", "type = 'boolean'")
    for value, command in [("true", "push --force\n"), ("false", "push\n")]:
        assert rig.run("contract", "test", path, f"--arg=a={value}").stdout == command
    path = manifest(rig, "[http]\nmethod = 'DELETE'\nurl = 'https://a.test/items/{a}'")
    assert "another path" in refusal(rig, path, verb="test", a=" ")
    path = manifest(rig, a="type = 'integer'")
    config = rig.write("gate.toml", "[[rewrite]]\ntool = 't'\nat_most = { a = 500 }")
    for value, used in [(5, "5\n"), (501, "500\n")]:
        assert run(rig, path, "--config", config, a=value)["results"] == {"raw_output": used}


def test_a_secret_can_be_the_url_and_a_value_part_of_the_host(rig, web):
    path = manifest(rig, "[http]\nmethod = 'POST'\nurl = '{_secret:hook}'")
    envelope = run(rig, path, env={"TOOLCLAD_SECRET_HOOK": f"{web.url}/T0/xyz"})
    assert envelope["command"] == f"POST {web.url}/REDACTED" and "xyz" not in str(envelope)
    assert web.seen[0]["path"] == "/T0/xyz"
    path = manifest(rig, "[http]\nmethod = 'GET'\nurl = 'https://api{a}.a.test/'")
    assert rig.run("contract", "test", path, "--arg=a=2").stdout == "GET https://api2.a.test/\n"
    assert "no http or https URL" in refusal(rig, path, verb="test", a=".evil.test/")


def test_the_reference_builds_the_same_command_and_schema(rig):
    command = """template = "printf %s, {_a_flags} {_fast} --rate {rate} {n}"
        [command.defaults]
        rate = 100
        [command.mappings.a]
        deep = "-x -y"
        light = "-z"
        [command.conditionals]
        fast = { when = "a == 'deep' and n != '1'", template = "--jobs {n}" }
        [args.n]
        type = "integer"
        min = 1
        max = 8
        default = 2
        description = "Jobs"
    """
    path = manifest(
        rig,
        command,
        "type = 'enum'\nallowed = ['deep', 'light']\nrequired = true\ndescription = 'Depth'",
    )
    for values in [{"a": "deep"}, {"a": "deep", "n": 1}, {"a": "light", "n": 8}]:
        theirs = json.loads(rig.run("run", path, *arguments(values), program=REFERENCE).stdout)
        ours = run(rig, path, **values)
        for member in ["status", "tool", "command", "exit_code", "results"]:
            assert ours[member] == theirs[member]
        assert (
            rig.run("contract", "test", path, *arguments(values)).stdout == theirs["command"] + "\n"
        )
    theirs = json.loads(rig.run("schema", path, program=REFERENCE).stdout)
    ours = json.loads(rig.run("contract", "schema", path).stdout)
    theirs["inputSchema"]["properties"]["n"] |= {"minimum": 1, "maximum": 8}
    assert ours["inputSchema"] == theirs["inputSchema"] | {"additionalProperties": False}
    assert "a is required" in refusal(rig, path)


def test_the_envelope_is_evidence(rig):
    path = manifest(
        rig, tool="[tool.evidence]\ncapture = true\noutput_dir = '{evidence_dir}/{scan_id}'"
    )
    envelope = run(rig, path, a="hello", env={"TOOLCLAD_EVIDENCE_DIR": "kept"})
    assert envelope["output_hash"] == "sha256:" + hashlib.sha256(b"hello\n").hexdigest()
    assert envelope["output_file"] == f"kept/{envelope['scan_id']}/scan.txt"
    assert rig.lines(envelope["output_file"]) == [b"hello\n"]
    failed = run(rig, manifest(rig, "exec = ['sh', '-c', 'echo no >&2; exit 3']"))
    assert (failed["status"], failed["exit_code"], failed["stderr"]) == ("error", 3, "no\n")
    assert "cannot start absent" in run(rig, manifest(rig, "exec = ['absent']"))["stderr"]
    assert "wrote over" in run(rig, manifest(rig, "exec = ['yes']"))["stderr"]


@pytest.mark.parametrize(
    ("form", "output", "results"),
    [
        ("json", '{"a": 1}', {"a": 1}),
        ("jsonl", '{"a": 1}\r\n\r\n2\n', {"parsed_output": [{"a": 1}, 2]}),
        ("csv", '\ufeffa;b\r\n1;"x;y"\r\n', {"parsed_output": [{"a": "1", "b": "x;y"}]}),
        (
            "xml",
            '<r v="1"><h>a &amp; b</h><h/></r>',
            {"r": {"@v": "1", "h": [{"#text": "a & b"}, {}]}},
        ),
        ("json", "{", "not json"),
        ("csv", "a,b\n1\n", "not csv"),
        ("xml", '<!DOCTYPE r [<!ENTITY e "x">]><r>&e;</r>', "not xml"),
        ("xml", "<a>" * 9999, "over 32 deep"),
        ("json'\nschema = { required = ['b'] } #", "{}", "does not fit its schema"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_output_is_parsed_or_the_run_fails(rig, form, output, results):
    rig.write("work/out", output)
    envelope = run(rig, manifest(rig, "exec = ['cat', 'work/out']", output=f"format = '{form}'"))
    if isinstance(results, str):
        assert envelope["status"] == "error" and results in envelope["stderr"]
        results = {"raw_output": output}
    assert envelope["results"] == results


def test_the_child_has_a_clean_environment(rig):
    env = {"AWS_SECRET_ACCESS_KEY": "x", "TOOLCLAD_SECRET_A": "y", "WANTED": "z"}
    envelope = run(rig, manifest(rig, "executor = 'env'"), "--env", "WANTED", a="a b", env=env)
    found = dict(line.split("=", 1) for line in envelope["results"]["raw_output"].splitlines())
    assert env.keys() & found.keys() == {"WANTED"}
    assert (found["TOOLCLAD_ARG_A"], found["TOOLCLAD_SCAN_ID"]) == ("a b", envelope["scan_id"])


def test_a_time_out_kills_the_whole_group(rig):
    command = "exec = ['sh', '-c', 'sleep 600 & echo $!; wait']"
    envelope = run(rig, manifest(rig, command, tool="timeout_seconds = 1"))
    assert (envelope["status"], envelope["exit_code"]) == ("timeout", -1)
    status = f"/proc/{int(envelope['results']['raw_output'])}/cmdline"
    wait_for(lambda: not os.path.exists(status) or not rig.lines(status))


def test_approval_scope_and_cedar_are_enforced(rig):
    path = manifest(rig, tool="human_approval = true")
    assert "APPROVAL_PENDING" in refusal(rig, path, a="x")
    rig.decide("approve")
    assert words(rig, path, a="x") == ["x"] and "APPROVAL_PENDING" in refusal(rig, path, a="x")

    assert "APPROVAL_PENDING" in refusal(rig, path, a="y") and rig.waiting()[0]["folder"] == str(
        rig.path
    )

    path = manifest(rig, a="type = 'string'\nscope_check = true")
    scope = ["--scope", "10.1.0.0/16,*.a.test,b.test"]
    assert "needs a scope" in refusal(rig, path, a="b.test")
    for target in ["10.1.2.0/24", "x.y.A.test", "b.test"]:
        assert run(rig, path, *scope, a=target)["status"] == "success"
    for target in [
        "c.test/a://b.test",
        "10.0.0.0/8",
        "a.test",
        "xa.test",
        "x.b.test",
        "10.1.0.1-255",
        "167837697",
    ]:
        assert "OUTSIDE_SCOPE" in refusal(rig, path, *scope, a=target)

    path = manifest(rig, tool="[tool.cedar]\nresource = 'Tool::Lookup'\naction = 'execute_tool'")
    policy = """permit (principal, action == Action::"execute_tool", resource is Tool::Lookup)
        when { context.arguments.a != "y" && context.risk_tier == "low" };
        forbid (principal, action == Action::"tool_call::t", resource)
        when { context.arguments.a == "z" };"""
    flags = ["--policy", rig.write("rules.cedar", policy)]
    assert "has no policies" in refusal(rig, path, a="x")
    assert run(rig, path, *flags, a="x")["status"] == "success"
    assert all("POLICY_DENIED" in refusal(rig, path, *flags, a=value) for value in "yz")


@pytest.fixture
def web():
    """Quotes each request back, and redirects /moved."""

    class Echo(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            server.seen.append({"path": self.path, "key": self.headers["X-Key"], "body": body})
            self.send_response(302 if self.path.startswith("/moved") else 200)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(server.seen[-1]).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_request_keeps_values_in_their_places_and_secrets_out_of_the_envelope(rig, web):
    backend = f"""[http]
        method = "POST"
        url = "{web.url}/{{a}}?k={{_secret:key}}"
        headers = {{ X-Key = "{{_secret:key}}" }}
        body_template = '{{"a": "{{a}}"}}'
    """
    path, env = (
        manifest(rig, backend, output="format = 'json'"),
        {"TOOLCLAD_SECRET_KEY": "s3/cr+et"},
    )
    envelope = run(rig, path, a='b/c?d#"e', env=env)
    body = json.dumps({"a": 'b/c?d#"e'})
    assert web.seen == [
        {"path": "/b%2Fc%3Fd%23%22e?k=s3%2Fcr%2Bet", "key": "s3/cr+et", "body": body}
    ]
    assert envelope["results"]["key"] == "REDACTED" and "s3" not in json.dumps(envelope)
    moved = run(rig, path, a="moved", env=env)
    assert (moved["status"], moved["stderr"], len(web.seen)) == ("error", "HTTP 302", 2)
    assert "TOOLCLAD_SECRET_KEY is not set" in run(rig, path, a="b")["stderr"]
    assert "another path" in refusal(rig, path, a="..")
    path = manifest(rig, "[http]\nmethod = 'GET'\nurl = 'https://a.test{a}'")
    assert "change the host" in refusal(rig, path, verb="test", a=".evil.test")


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (
            {"command": "[session]\nstartup_command = 'psql'"},
            "the session back end is not supported",
        ),
        ({"command": "[browser]\nengine = 'cdp'"}, "the browser back end is not supported"),
        ({"command": "[other]"}, "no back end"),
        ({"command": 'template = "a \'b"'}, "quote that is not closed"),
        (
            {"command": f"{WORDS}\n[command.mappings.b]"},
            "mappings.b is for an argument that is not",
        ),
        (
            {"command": f"{WORDS}\nconditionals.c = {{ when = 'a > 1', template = '' }}"},
            "conditionals.c.when",
        ),
        ({"a": "type = 'text'"}, "args.a: type is an unknown variant `text`"),
        ({"a": "type = 'enum'"}, "an enum needs allowed"),
        ({"a": "type = 'string'\npattern = '('"}, "pattern is invalid"),
        ({"tool": "risk_tier = 'grave'"}, "risk_tier"),
        ({"tool": "human_approval = 'yes'"}, "line 6"),
        ({"tool": "[tool.evidence]\nhuman_approval = true"}, "below the wrong heading"),
        ({"command": "[http]\nmethod = 'GET'\nurl = 'a.test/x'"}, "http.url must start"),
        ({"output": "parser = 'parse.py'"}, "output.parser"),
        ({"tool": "human_aproval = true"}, "tool.human_aproval is unknown"),
        ({"tool": "block_internal = true"}, "below the wrong heading"),
        ({"tool": "[tool.limits]\nnproc = 1"}, "cannot enforce [tool.limits]"),
        ({"command": "exec = ['awk', '{print}']"}, "write {{print}}"),
        ({"command": "[http]\nmethod = 'GET'\nurl = 'https://a.test/{b}'"}, "{b} is no argument"),
        ({"command": "template = 'ls {a}'\nend_of_options = '--'"}, "needs exec"),
        ({"a": "type = 'string'\npattern = 'a)|(b'"}, "pattern is invalid"),
    ],
)
def test_an_unsound_manifest_is_refused_with_its_cause(rig, parts, cause):
    assert cause in refusal(rig, manifest(rig, **parts), verb="validate")


def test_the_mcp_back_end_is_a_preview(rig):
    path = manifest(rig, "[mcp]\nserver = 's'\ntool = 'u'\nfield_map.a = 'b'")
    envelope = run(rig, path, a="x")
    assert (envelope["status"], envelope["results"]["arguments"]) == (
        "delegation_preview",
        {"b": "x"},
    )


def test_a_folder_of_contracts_is_served_as_tools(rig, web):
    manifest(rig, a="type = 'integer'\nmax = 5\nclamp = true", name="count")
    manifest(rig, "exec = ['cat', '{a}']", "type = 'path'", name="show")
    manifest(rig, tool="human_approval = true", output="envelope = false", name="ask")
    manifest(rig, f"[http]\nmethod = 'POST'\nurl = '{web.url}/{{a}}'", name="http_ping")
    client = rig.connect("--contracts", "tools", command=[])
    assert client.names() == ["ask", "count", "http_ping", "show"]
    result = client.call("count", a=9)
    assert result["structuredContent"]["results"] == {"raw_output": "5\n"}
    assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
    assert client.call("show", a="absent")["isError"]
    for path in ["tools/ask.clad.toml", ".agentgate/secret"]:
        assert client.code("show", a=path) == "RESERVED_PATH"
    assert client.call("http_ping", a="x")["structuredContent"]["status"] == "success"
    asked = client.begin("ask", a="x")
    rig.decide("approve")
    assert code(client.result(asked)) == "OK"
    assert client.result(asked)["structuredContent"] == {"raw_output": "x\n"}
    client.close()
    assert rig.verdict() == "verified"
