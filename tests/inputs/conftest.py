import shutil

import pytest

from agents.conftest import *  # noqa: F403
from inputs.readers import Desk, furnished
from stores.conftest import *  # noqa: F403


@pytest.fixture(scope="session")
def clean_desk(tmp_path_factory, postgres_server, tls):
    with furnished(tmp_path_factory.mktemp("desk") / "a.test", postgres_server, tls) as desk:
        yield desk


@pytest.fixture
def desk(clean_desk, tmp_path):
    """A copy of the clean files. It is removed, since some grow to look like a terabyte."""
    path = shutil.copytree(clean_desk.path, tmp_path / "desk")
    yield Desk(path, clean_desk.values)
    shutil.rmtree(path)
