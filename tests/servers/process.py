"""Starting and stopping the servers that are programs of their own."""

import itertools
import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

# Each of pytest's workers has ports of its own, below those that the system hands out. So nothing
# takes a port between its test here and the start of its server.
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
PORTS = itertools.cycle(range(20_000 + 1000 * WORKER, 21_000 + 1000 * WORKER))


def free_port():
    for port in itertools.islice(PORTS, 1000):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("no port is free")


@contextmanager
def serving(command, log, is_ready, **options):
    """Runs `command` until the block ends, and enters it once `is_ready()` stops raising."""
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        deadline = time.monotonic() + 120
        while True:
            try:
                is_ready()
                break
            except Exception as error:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start: {log.read_text()}") from error
                time.sleep(0.1)
        yield process
    finally:
        # An interrupt, unlike a termination, does not wait for PostgreSQL's clients to leave.
        process.send_signal(2)
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
