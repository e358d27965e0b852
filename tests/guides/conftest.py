import pytest

from stores.conftest import postgres_server, tls  # noqa: F401

pytest.register_assert_rewrite(
    "guides.card_scenes",
    "guides.desk",
    "guides.fleet_scenes",
    "guides.gate_scenes",
    "guides.key_scenes",
    "guides.proxy_scenes",
    "guides.scenes",
    "guides.timestamp_scenes",
    "guides.trail_scenes",
)
