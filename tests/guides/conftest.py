import pytest

from stores.conftest import postgres_server, tls  # noqa: F401

pytest.register_assert_rewrite(
    "guides.desk",
    "guides.gate_scenes",
    "guides.scenes",
    "guides.timestamp_scenes",
    "guides.trail_scenes",
)
