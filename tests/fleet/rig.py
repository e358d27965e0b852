"""The servers on either side of a proxy."""

from contextlib import contextmanager

from identities import Folder, Server
from servers.process import free_port
from servers.web import Answer, Web


@contextmanager
def server(folder, *flags):
    started = Server(folder, *flags)
    try:
        assert started.port, started.log()
        yield started
    finally:
        started.stop()


def guard(folder, *flags):
    """`agentpin-server --forward-auth` for the agents of a.test, with pins of its own."""
    home = Folder(folder / f"guard-{free_port()}")
    usual = ["--forward-auth", "--allow-issuer=a.test", "--audience=api.test"]
    return server(home, *usual, "--pin-store=pins.json", *flags)


def service():
    """Answers with what it was sent."""
    return Web(lambda request: Answer({"target": request.target, "headers": request.headers}))


def bearer(token):
    return {"Authorization": f"Bearer {token}"}
