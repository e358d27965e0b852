"""Where faults strike. It is the same on every run, unless `FAULT_SEED` is given."""

import os
import random


def chance():
    """A generator of the running test's own."""
    test = os.environ["PYTEST_CURRENT_TEST"].partition("::")[2]
    return random.Random(os.environ.get("FAULT_SEED", "") + test)
