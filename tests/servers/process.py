"""Starting and stopping the servers that are programs of their own."""

import socket
import subprocess
import time
from contextlib import contextmanager


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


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
