"""The command of the systemd unit, with the files where the guide puts them. Not its sandbox."""

import re
import shlex
import shutil
from pathlib import Path

from identities import Authority, Folder, Org, Server
from support import ROOT

UNIT = (ROOT / "crates/agentpin-server/agentpin-server.service").read_text().replace("\\\n", " ")


def settings(name):
    return re.findall(rf"^{name}=(.*)", UNIT, re.M)


def test_the_units_command_serves_a_domain_and_stops_cleanly(tmp_path):
    verifier, credentials = Folder(tmp_path / "verifier"), Folder(tmp_path / "credentials")
    org, authority = Org(tmp_path, "a.test"), Authority(verifier)
    chain, key = authority.issue(org.domain)
    installed = {"/etc/agentpin/cert.pem": chain, "/etc/agentpin/key.pem": key}
    for name, source in (setting.split(":") for setting in settings("LoadCredential")):
        shutil.copy(installed[source], credentials.path / name)

    [command] = settings("ExecStart")
    for written, here in {
        "--bind 0.0.0.0": "--bind 127.0.0.1",
        # `Server` asks for a free one.
        "--port 443": "",
        "/srv/agentpin": org.path,
        "${CREDENTIALS_DIRECTORY}": credentials.path,
    }.items():
        assert written in command
        command = command.replace(written, str(here))
    assert settings("SocketBindAllow") == ["tcp:443"]
    program, *flags = shlex.split(command)
    assert Path(program).name == "agentpin-server"

    token = org.issue()
    for hidden in settings("InaccessiblePaths")[0].split():
        shutil.rmtree(org.path / Path(hidden.removeprefix("-")).relative_to("/srv/agentpin"))
    assert list(org.path.rglob("*.pem")) == []

    server = Server(Folder(tmp_path / "elsewhere"), *flags)
    try:
        assert server.port, server.log()
        route = authority.route(org.domain, server.port)
        assert verifier.verdict(token, *route, "--require-signed-revocations") == "OK"
        server.process.terminate()
        assert server.process.wait(30) == 0
    finally:
        server.stop()
