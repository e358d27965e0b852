from agents.conftest import *  # noqa: F403
from stores.conftest import *  # noqa: F403
