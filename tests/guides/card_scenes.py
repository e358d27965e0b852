"""The scenes of the page on agent cards."""

import json
from pathlib import Path

from guides.scenes import SERVE, identity, scene

CARD = {
    "name": "Scout",
    "description": "Reviews code",
    "version": "1.0.0",
    "supportedInterfaces": [
        {"url": "https://example.com/a2a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    ],
    "capabilities": {"streaming": True},
    "defaultInputModes": ["text/plain"],
    "defaultOutputModes": ["text/plain"],
    "skills": [{"id": "review", "name": "Review", "description": "Reads a diff", "tags": ["code"]}],
}


@scene("docs/cards.md", "agentpin card sign")
def a_domain_and_a_card(desk):
    identity(desk)
    Path("my-card.json").write_text(json.dumps(CARD))
    yield
    desk.sh(SERVE)
    desk.wait_until_served()
