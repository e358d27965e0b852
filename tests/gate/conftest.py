import pytest

pytest.register_assert_rewrite("gate.rig")

from gate.rig import Rig  # noqa: E402
from identities import Org  # noqa: E402


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.stop()


@pytest.fixture(scope="session")
def org(tmp_path_factory):
    org = Org(tmp_path_factory.mktemp("org"), "example.test")
    org.run("agent", "add", "worker", "--capabilities", "execute:*,read:notes")
    return org


@pytest.fixture
def token(org):
    def issue(*flags, agent="worker", audience="gate.test"):
        return org.run("issue", "--agent-id", agent, "--audience", audience, *flags).stdout.strip()

    return issue
