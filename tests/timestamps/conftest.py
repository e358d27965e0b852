from contextlib import ExitStack
from itertools import count

import pytest

from servers.tsa import Tsa
from trails.conftest import gate, key, record, trust  # noqa: F401


@pytest.fixture
def start_tsa(tmp_path):
    numbers = count()
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(
            Tsa(tmp_path / f"tsa-{next(numbers)}", *args, **options)
        )


@pytest.fixture
def tsa(start_tsa):
    return start_tsa()


@pytest.fixture
def trail(record):  # noqa: F811
    """The path of a closed trail of six records."""
    return record()


@pytest.fixture
def anchor(gate, trail):  # noqa: F811
    def run(tsa, *flags, **options):
        return gate.run("anchor", trail.name, "--tsa", tsa.url, *flags, **options)

    return run


@pytest.fixture
def judge(gate, trail, trust):  # noqa: F811
    return lambda certificate: gate.judge(trail.name, *trust, "--tsa-cert", certificate)


@pytest.fixture
def failure(judge):
    """Why the timestamp fails a trail that has nothing else wrong with it."""

    def reason(certificate):
        result = judge(certificate)
        [violation] = result["violations"]
        assert (result["verdict"], result["anchored"]) == ("failed", None)
        assert violation["check_id"] == "SV-ANCHOR-01"
        assert violation["evidence"] in result["summary"]
        return violation["evidence"]

    return reason
