"""Gives each test a state folder of its own, in place of the user's."""

import os
import shutil
import tempfile

import pytest

# Set on import, since some modules copy the environment when they are imported.
STATE = tempfile.TemporaryDirectory(prefix="pinproof-state-")
os.environ["XDG_STATE_HOME"] = STATE.name


@pytest.fixture(autouse=True)
def empty_state():
    shutil.rmtree(f"{STATE.name}/pinproof", ignore_errors=True)
