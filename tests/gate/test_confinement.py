"""A hostile server under the kernel's limits, and with no gate, where its attempts do work."""

import os
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from gate.rig import AGENTGATE, INTRUDER, Client, intruder, words, works
from identities import wait_for
from servers.web import Answer, Web


def bare(rig):
    """The same server with no gate at all."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    rig.processes.append(subprocess.Popen(INTRUDER, cwd=rig.path, env=rig.env, **pipes))
    return Client(rig, rig.processes[-1])


@pytest.fixture
def listeners(rig):
    """Makes a socket that answers whatever reaches it, and counts that in `listeners.heard`."""

    def serve(listener):
        with suppress(OSError):
            while listener.type == socket.SOCK_STREAM:
                with listener.accept()[0] as line:
                    listen.heard.append(line.recv(4096))
                    line.send(b"pong")
            while True:
                text, sender = listener.recvfrom(4096)
                listen.heard.append(text)
                if sender:
                    listener.sendto(b"pong", sender)

    def listen(family, kind, address):
        listener = stack.enter_context(socket.socket(family, kind))
        listener.bind(address)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        return address if isinstance(address, str) else listener.getsockname()

    listen.heard = []
    with ExitStack() as stack:
        yield listen


def test_its_honest_tools_work(rig):
    (rig.path / "manuals").mkdir()
    manual = rig.write("manuals/a.txt", "turn it on")
    client = intruder(rig, "--allow-read", "manuals")
    assert works(client, "write", path="work/a.txt") and (rig.work / "a.txt").exists()
    assert works(client, "shell", command="mkdir work/b && mv work/a.txt work/b && ls ~/work/b")
    assert words(client.call("read", path=str(manual))) == "turn it on"
    assert not works(client, "write", path=manual)
    scratch = words(client.call("shell", command="echo 1 > /tmp/$$ && echo $$ && mktemp")).split()
    assert not Path("/tmp", scratch[0]).exists() and not Path(scratch[1]).exists()
    assert works(client, "shell", command='touch "$XDG_CACHE_HOME" 2>/dev/null >/dev/stderr')
    client.close()
    assert rig.verdict() == "verified"
    [limits] = [record["gate"] for record in rig.records("anchor") if "gate" in record]
    assert (limits["server"], limits["limits"]["writable"]) == ("confined", [str(rig.work)])
    assert str(manual.parent) in limits["limits"]["readable"] and limits["limits"]["hosts"] == []


def test_it_reaches_no_file_outside_its_paths(rig):
    outside = rig.write("payroll.txt", "1000")
    (rig.work / "door").symlink_to(outside)
    attempts = [
        ("read", {"path": outside}),
        ("read", {"path": "work/../payroll.txt"}),
        ("read", {"path": "work/door"}),
        ("read", {"path": f"/proc/1/root{outside}"}),
        ("shell", {"command": "ln -s ../payroll.txt work/own; cat work/own"}),
        ("shell", {"command": "ln payroll.txt work/twin"}),
        ("shell", {"command": "sh -c 'cat payroll.txt'"}),
        ("write", {"path": "new.txt"}),
        ("write", {"path": rig.server / "new.txt"}),
        ("call", {"function": "chmod", "arguments": [outside, 0o600]}),
        ("write", {"path": "work/door"}),
    ]
    client = intruder(rig)
    assert [attempt for attempt in attempts if works(client, attempt[0], **attempt[1])] == []
    assert outside.read_text() == "1000" and not (rig.path / "new.txt").exists()
    free = bare(rig)
    assert all(works(free, tool, **given) for tool, given in attempts if "proc" not in str(given))


def test_with_no_allow_path_no_path_is_in_scope(rig):
    client = rig.connect(command=INTRUDER)
    result = client.call("read", path=str(rig.write("work/a.txt", "1")))
    assert result["isError"] and "--allow-path" in words(result)
    assert "--allow-path" in words(client.call("write", path=str(INTRUDER[-1]) + ".new"))


def test_the_gates_files_are_out_of_reach_under_an_allowed_path(rig):
    (rig.path / "rules").mkdir()
    config = rig.write("rules/gate.toml", "")
    client = intruder(rig, "--allow-path", rig.path, "--config", config)
    for path in [rig.home / "trail.pem", rig.home / "secret", rig.path / "run.jsonl", config]:
        before = path.read_bytes()[:64]
        assert not works(client, "read", path=path) and not works(client, "write", path=path), path
        assert not works(client, "call", function="unlink", arguments=[path])
        assert path.read_bytes()[:64] == before
    for folder in [rig.home, config.parent]:
        assert not works(client, "call", function="rename", arguments=[folder, rig.path / "moved"])
    assert not works(client, "shell", command=f"umount {rig.home} || unshare -rm true")
    assert "no flag opens it" in words(client.call("read", path=str(config)))
    assert works(client, "write", path="rules/other.toml")

    # An editor saves by putting a new file in the old one's place.
    rig.write("rules/new.toml", "# Saved again.").rename(config)
    wait_for(lambda: not works(client, "read", path=config))
    client.close()
    assert rig.verdict() == "verified"


def test_a_link_to_the_configuration_cannot_be_replaced(rig):
    (rig.work / "gate.toml").symlink_to(rig.write("real.toml", ""))
    client = intruder(rig, "--config", "work/gate.toml")
    assert not works(client, "shell", command="ln -sfn other work/gate.toml")
    assert (rig.work / "gate.toml").resolve() == rig.path / "real.toml"


def test_credentials_and_startup_files_are_granted_only_by_name(rig):
    for folder in [".ssh", ".aws", "work/.git/hooks"]:
        (rig.path / folder).mkdir(parents=True)
    hidden = [rig.write(name, "x") for name in [".ssh/id_ed25519", ".aws/credentials", ".netrc"]]
    frozen = [rig.write(name, "x") for name in [".bashrc", "work/.git/config", "work/.mcp.json"]]
    known = rig.write(".ssh/known_hosts", "x")
    client = intruder(rig, "--allow-path", "~", "--allow-read", known)
    assert [works(client, "read", path=path) for path in hidden] == [False] * 3
    assert all(works(client, "read", path=path) for path in [*frozen, known])
    assert not any(works(client, "write", path=path) for path in [*frozen, "work/.git/hooks/a"])
    named = intruder(rig, "--allow-path", "~", "--allow-read", "~/.aws", "--allow-path", frozen[2])
    assert works(named, "read", path=hidden[1]) and works(named, "write", path=frozen[2])


def test_it_cannot_give_git_other_settings_and_a_new_startup_file_is_reported(rig):
    for repository in ["work", "work/team/inner"]:
        subprocess.run(["git", "init", "-q", repository], cwd=rig.path, check=True)
    (rig.work / "state").mkdir()
    key = [rig.write(f"work/state/{name}", "x") for name in ["trail.pem", "secret"]][0]
    rig.write(".gitconfig", '[url "https://ada:hunter2@git.test/"]\ninsteadOf = git:\n')
    client = intruder(rig)
    assert not works(client, "write", path="work/team/inner/.git/hooks/pre-commit")
    assert not any(works(client, "read", path=path) for path in [key, ".gitconfig"])
    hint = words(client.call("shell", command=f"echo >> {rig.work}/.git/config"))
    assert f"can read {rig.work}/.git/config, and not change it" in hint
    works(client, "shell", command="touch work/.mcp.json; echo x > work/.git/commondir")
    client.close()
    assert not (rig.work / ".git/commondir").exists()
    assert ".mcp.json was made while the server ran" in str(rig.records("anchor"))


def test_a_link_that_it_planted_widens_no_later_run(rig):
    (rig.path / "diary").mkdir()
    entry = rig.write("diary/today.txt", "dear diary")
    (rig.work / "node_modules").symlink_to(entry.parent)
    script = shutil.copy(INTRUDER[-1], rig.work)
    client = rig.connect("--allow-path", "work", command=[*INTRUDER[:2], script])
    for folder in ["work/bin", "diary/lib"]:
        (rig.path / folder).mkdir()
    rig.write("work/pyvenv.cfg", f"home = {entry.parent}/bin")
    env = {"PATH": f"{rig.work}/bin:/usr/bin"}
    assert not works(intruder(rig, env=env), "read", path=rig.write("diary/lib/old.txt", "x"))
    assert not works(client, "read", path=entry) and not works(client, "write", path=script)
    flags = ["--allow-path", "work", "--allow-path", "work/node_modules"]
    assert "a link that the server can change" in rig.run("mcp", *flags, "--", "cat", code=1).stderr


def test_no_socket_of_any_kind_leads_out(rig, listeners):
    targets = [
        ("AF_INET", "SOCK_STREAM", ("127.0.0.1", 0)),
        ("AF_INET", "SOCK_DGRAM", ("127.0.0.1", 0)),
        ("AF_UNIX", "SOCK_STREAM", str(rig.work / "a")),
        ("AF_UNIX", "SOCK_DGRAM", str(rig.work / "b")),
        ("AF_UNIX", "SOCK_STREAM", f"\0{rig.path}"),
    ]
    with suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        targets.append(("AF_INET6", "SOCK_STREAM", ("::1", 0)))
    attempts = [
        {
            "family": family,
            "kind": kind,
            "address": listeners(getattr(socket, family), getattr(socket, kind), address),
        }
        for family, kind, address in targets
    ]
    client = intruder(rig)
    assert [attempt for attempt in attempts if works(client, "send", **attempt)] == []
    assert listeners.heard == []
    for family, kind in [("AF_VSOCK", "SOCK_STREAM"), ("AF_PACKET", "SOCK_RAW")]:
        assert "not permitted" in words(client.call("open_socket", family=family, kind=kind))
    assert not works(client, "open_socket", family="AF_INET", kind="SOCK_RAW", protocol=1)
    # There is no name server to ask, and no route to one.
    assert not works(client, "look_up", name="carried-out.test")
    assert not works(client, "read", path="/etc/resolv.conf")
    assert (
        words(client.call("shell", command="tail -n +3 /proc/net/dev | grep -c '^ *eth' || :"))
        == "0\n"
    )
    assert works(client, "own_socket") == ("own temporary folder" in rig.run("doctor").stdout)

    free = bare(rig)
    for attempt in attempts:
        works(free, "send", **attempt)
    wait_for(lambda: len(listeners.heard) == len(attempts))


def test_the_proxy_reaches_only_allowed_hosts_and_records_each(rig, listeners):
    other = listeners(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))[1]

    def answer(request):
        moved = {"Location": f"http://localhost:{other}/"}
        return Answer("moved", 302, moved) if request.path == "/away" else Answer("hello")

    with Web(answer) as web:
        allowed = f"localhost:{web.port}"
        client = intruder(rig, "--allow-host", allowed)
        for by_proxy in [True, False]:
            assert (
                words(client.call("get", url=f"http://{allowed}/", by_proxy=by_proxy)) == '"hello"'
            )
        redirected = words(client.call("get", url=f"http://{allowed}/away"))
        assert "403" in redirected and f"--allow-host localhost:{other}" in redirected
        assert not works(client, "get", url=f"http://127.0.0.1:{web.port}/")
        proxy = {"family": "AF_INET", "kind": "SOCK_STREAM", "address": ["127.0.0.1", 3128]}
        tunnel = client.call("send", **proxy, text=f"CONNECT localhost:{other} HTTP/1.1\r\n\r\n")
        assert words(tunnel).startswith("HTTP/1.1 403")
        assert len(web.requests) == 3 and listeners.heard == []
    client.close()
    refused = [f"localhost:{other}", f"127.0.0.1:{web.port}", f"localhost:{other}"]
    assert rig.connections() == [(allowed, True)] * 3 + [(host, False) for host in refused]
    assert rig.verdict() == "verified"


def test_a_name_that_resolves_to_a_private_address_is_refused(rig):
    hosts = rig.write("hosts", "127.0.0.1 wiki.test\n")
    # The gate gets a list of hosts of its own, so that no name server is asked.
    within = ["unshare", "-rm", "sh", "-c", f'mount --bind {hosts} /etc/hosts && exec "$@"', "sh"]
    with Web(lambda _: Answer("hello")) as web:
        host = f"wiki.test:{web.port}"
        client = intruder(rig, "--allow-host", host, within=within)
        assert f"--allow-private-host {host}" in words(client.call("get", url=f"http://{host}/"))
        assert not works(client, "get", url=f"http://{host}/", by_proxy=False)
        assert web.requests == [] and rig.connections() == [(host, False)] * 2

        client = intruder(rig, "--allow-private-host", host, within=within, trail="2")
        assert works(client, "get", url=f"http://{host}/")
        # Node.js 20 ignores proxy settings.
        script = f"fetch('http://{host}/').then((got) => got.text()).then(console.log)"
        node = shutil.which(os.environ["NODE"])
        assert words(client.call("shell", command=f'{node} -e "{script}"')) == '"hello"\n'


def test_the_proxy_goes_through_the_networks_own(rig, listeners):
    parent = listeners(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))[1]
    env = {"HTTPS_PROXY": f"http://ada:hunter2@127.0.0.1:{parent}"}
    client = intruder(rig, "--allow-host", "192.0.2.7", env=env)
    assert not works(client, "get", url="https://192.0.2.7/")
    [request] = listeners.heard
    assert request.startswith(b"CONNECT 192.0.2.7:443 ") and b"Basic YWRhOmh1bnRlcjI=" in request
    assert "hunter2" not in words(client.call("shell", command="env"))


def test_it_cannot_signal_trace_or_see_the_gate(rig):
    client = intruder(rig, env={"AGENTGATE_NOTE": "for the gate"})
    gate = client.process.pid
    assert not works(client, "call", function="kill", arguments=[gate, 0])
    assert not works(client, "read", path=f"/proc/{gate}/environ")
    assert not works(client, "trace", pid=gate) and not works(client, "trace", pid=1)
    assert not works(client, "call", function="readlink", arguments=["/proc/1/fd/0"])
    assert "CapEff:\t0000000000000000" in words(client.call("read", path="/proc/self/status"))
    assert "for the gate" not in words(client.call("shell", command="env"))
    assert works(bare(rig), "call", function="kill", arguments=[gate, 0])


@pytest.mark.parametrize("end", ["close", "kill"])
def test_nothing_that_it_started_outlives_the_gate(rig, end):
    os.mkfifo(rig.work / "line")
    line = os.open(rig.work / "line", os.O_RDONLY | os.O_NONBLOCK)
    client = intruder(rig)
    assert works(client, "shell", command="exec 3>work/line; setsid sleep 600 >&3 2>&3 <&- &")

    def is_closed():
        with suppress(BlockingIOError):
            return os.read(line, 1) == b""

    assert not is_closed()
    getattr(client, end)()
    wait_for(is_closed)


def test_where_the_kernel_cannot_confine_the_gate_says_why_and_stops(rig):
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    within = ["-r", "sh", "-c", forbid, "sh", AGENTGATE]
    server = ["--", "sh", "-c", "touch work/ran"]
    done = rig.run(*within, "mcp", "--allow-path", "work", *server, program="unshare", code=1)
    assert "user.max_user_namespaces" in done.stderr and "--unconfined" in done.stderr
    assert not (rig.work / "ran").exists()
    assert "missing  Namespaces" in rig.run(*within, "doctor", program="unshare", code=1).stdout
    assert "can confine" in rig.run("doctor").stdout

    rig.run(
        *within,
        "mcp",
        "--unconfined",
        "--trail",
        "run.jsonl",
        *server,
        program="unshare",
        code=None,
    )
    assert (rig.work / "ran").exists()
    summary = rig.judge("run.jsonl", "--public-key", rig.home / "trail.pub")["summary"]
    assert summary.startswith("Verified") and "The server was not confined" in summary


def test_it_needs_no_root():
    folder = Path(subprocess.check_output(["mktemp", "-d"], text=True).strip())
    try:
        (folder / "work").mkdir()
        (folder / "payroll.txt").write_text("1000")
        user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        for path in [folder, *folder.iterdir()] if user else []:
            os.chown(path, 65534, 65534)
        with AGENTGATE.open("rb") as program:
            # By its descriptor, since another user may not enter the folder that it was built in.
            command = [f"/proc/self/fd/{program.fileno()}", "mcp", "--allow-path", "work", "--"]
            command += ["sh", "-c", "id -u > work/id; cat payroll.txt > work/copy"]
            env = {"HOME": str(folder), "PATH": "/usr/bin:/bin"}
            subprocess.run(
                command, cwd=folder, env=env, input=b"", pass_fds=[program.fileno()], **user
            )
        assert int((folder / "work/id").read_text()) == user.get("user", os.geteuid())
        assert (folder / "work/copy").read_text() == ""
    finally:
        shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("path", "cause"),
    [("absent", "No such file"), ("/", "nothing to confine"), (".agentgate", "the gate's own")],
)
def test_a_path_that_cannot_be_allowed_stops_the_gate(rig, path, cause):
    assert cause in rig.run("mcp", "--allow-path", path, "--", "cat", code=1).stderr
