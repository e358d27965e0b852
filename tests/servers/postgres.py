"""A real PostgreSQL with pgvector, on loopback. `POSTGRES` names the folder of its programs."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from servers.process import free_port, serving

# The role `guarded` must use TLS and a password.
ACCESS = """\
hostssl all guarded 127.0.0.1/32 scram-sha-256
host all guarded 127.0.0.1/32 reject
host all all 127.0.0.1/32 trust
"""


class Postgres:
    def __init__(self):
        self.port = free_port()

    def url(self, database="postgres", login="rag", host="127.0.0.1"):
        return f"postgresql://{login}@{host}:{self.port}/{database}"

    def connect(self, database="postgres"):
        return psycopg.connect(self.url(database), autocommit=True)

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return name


@contextmanager
def postgres(tls=None):
    """`tls` is the server's key and certificate, in PEM."""
    server, programs = Postgres(), Path(os.environ["POSTGRES"])
    # PostgreSQL refuses to run as root, and pytest's own folders are closed to other users.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        options = {"user": user, "cwd": home}
        if user:
            shutil.chown(home, user)
        data = home / "data"
        create = [programs / "initdb", "-D", data, "-U", "rag", "-E", "UTF8", "--no-locale"]
        create += ["--no-sync", "--auth=trust"]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **options)
        (data / "pg_hba.conf").write_text(ACCESS)
        for file, pem in zip(["server.key", "server.crt"], tls or [], strict=False):
            (data / file).write_bytes(pem)
            (data / file).chmod(0o600)
            shutil.chown(data / file, user or os.geteuid())
        command = [programs / "postgres", "-D", data, "-F", "-h", "127.0.0.1", "-k", ""]
        command += ["-p", str(server.port), "-c", f"ssl={'on' if tls else 'off'}"]
        with serving(command, home / "log", lambda: server.connect().close(), **options):
            with server.connect("template1") as connection:
                connection.execute("CREATE EXTENSION vector")
            yield server
