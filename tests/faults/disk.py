"""Stops a program at an exact write, sync or rename, to kill it, fail the call or get in first."""

import errno
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from faults import seccomp
from faults.chance import chance
from identities import ENVIRONMENT

PATIENCE = 120
each_fault = pytest.mark.parametrize("fault", ["kill", "fail"])


@dataclass
class Step:
    number: int
    # `write`, `sync`, or `publish` for a rename or a link.
    kind: str
    path: Path


def traced(folder, command, before=lambda step, process: None, environment=()):
    """Runs `command` in `folder`, and gives the ended process with its `steps` and `output`.

    Each change to a file in there waits for `before`, which may return an `errno` to fail it with.
    """
    folder, (ours, theirs) = folder.resolve(), socket.socketpair()
    launcher = [sys.executable, "-I", "-S", seccomp.__file__, theirs.fileno()]
    with ours, theirs, tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            list(map(str, launcher + command)),
            cwd=folder,
            env=ENVIRONMENT | dict(environment),
            stdout=output,
            stderr=output,
            pass_fds=[theirs.fileno()],
        )
        theirs.close()
        process.steps, listeners = [], socket.recv_fds(ours, 1, 1)[1]
        try:
            for listener in listeners:
                supervise(process, listener, folder, before)
            process.wait(PATIENCE)
        finally:
            process.kill()
            process.wait()
            for listener in listeners:
                os.close(listener)
        output.seek(0)
        process.output = output.read()
    assert listeners, process.output
    return process


def supervise(process, listener, folder, before):
    calls = select.poll()
    calls.register(listener)
    # Counting the polls would not do, since they return at once while the program is exiting.
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        while any(event & select.POLLIN for _, event in calls.poll(10)):
            try:
                ticket, kind, path = seccomp.receive(listener)
            except (FileNotFoundError, ProcessLookupError, InterruptedError):
                # The caller was ended while it waited.
                continue
            error, path = None, folder / path if kind == "publish" else Path(path)
            if path.is_relative_to(folder):
                process.steps.append(Step(len(process.steps), kind, path.relative_to(folder)))
                error = before(process.steps[-1], process)
            with suppress(FileNotFoundError):
                seccomp.answer(listener, ticket, error or 0)
        if process.poll() is not None:
            return
    raise TimeoutError(process.args)


def struck(folder, command, fault, number):
    """Runs `command`, and kills it just before the step `number`, or fails that one step."""

    def strike(step, process):
        if step.number == number:
            if fault == "kill":
                process.kill()
            return errno.ENOSPC

    process = traced(folder, command, strike)
    assert len(process.steps) > number, process.output
    assert (process.returncode == -signal.SIGKILL) == (fault == "kill"), process.output
    assert "panicked" not in process.output
    return process


def turning_points(steps, fault):
    """Each rename; and each file's last write, whose failure a buffer can hide."""
    last_writes = {step.path: step for step in steps if step.kind == "write" and fault == "fail"}
    return [step for step in steps if step.kind == "publish" or step in last_writes.values()]


def closing_sync(steps):
    """The sync of a folder that follows the last rename, when the job is already done."""
    renames = [step for step in steps if step.kind == "publish"]
    after = steps[renames[-1].number + 1 :] if renames else []
    return next((step for step in after if step.path == renames[-1].path.parent), None)


def strikes(folder, command, fault, matters=lambda step: True, at_random=True):
    """Yields a run of `command` for each turning point that `matters`, and one at a random step.

    Each starts from the folder as it is now. Its `finished` has the files of an unharmed run.
    """
    state = Path(os.environ["XDG_STATE_HOME"])
    with tempfile.TemporaryDirectory() as saved:
        copies = {folder: Path(saved, "folder"), state: Path(saved, "state")}
        for original, copy in copies.items():
            shutil.copytree(original, copy)
        rehearsal = traced(folder, command)
        assert rehearsal.returncode == 0, rehearsal.output
        finished, steps = files(folder), rehearsal.steps
        chosen = list(filter(matters, turning_points(steps, fault)))
        assert chosen
        others = [step for step in steps if step not in [*chosen, closing_sync(steps)]]
        chosen += [chance().choice(others)] * at_random
        for step in sorted(chosen, key=lambda step: step.number):
            for original, copy in copies.items():
                shutil.rmtree(original)
                shutil.copytree(copy, original)
            print(f"{fault} at {step}")
            process = struck(folder, command, fault, step.number)
            process.finished = finished
            yield process


def held(folder, command, is_point, meddle):
    """Runs `command`, which waits for `meddle` just before the first step that `is_point`."""
    waiting = [meddle]

    def hold(step, _):
        if waiting and is_point(step):
            waiting.pop()()

    process = traced(folder, command, hold)
    assert not waiting, process.output
    return process


def files(folder):
    """The contents of each file, but for drafts."""
    paths = set(folder.rglob("*")) - set(drafts(folder))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}


def drafts(folder):
    return list(folder.rglob(".tmp*"))
