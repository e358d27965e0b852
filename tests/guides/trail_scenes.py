"""The scenes of the page on trails and signed schemas."""

import json
from pathlib import Path

from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

from guides.scenes import SERVE, TEXT, VECTOR, identity, scene
from pinproof.vectorpin import Signer, Verifier
from support import MODEL


@scene("docs/trails.md", "from pinproof.langchain")
def an_agent(desk):
    read_file = tool("read_file", description="Reads a file")(lambda path: "def login(): pass")
    desk.names["agent"] = RunnableLambda(lambda _: {"path": "src/auth/session.py"}) | read_file
    yield
    assert "src/auth/session.py" in Path("run.jsonl").read_text()


@scene("docs/trails.md", "agentpin issue")
def a_domain_and_a_hit(desk):
    identity(desk)
    desk.sh(SERVE)
    signer = Signer.generate("prod")
    Path("ring.json").write_text(Verifier({"prod": signer.public_key_bytes()}).jwks())
    desk.names["hits"] = [{"id": "a", "vectorpin": signer.pin(TEXT, MODEL, VECTOR).to_json()}]
    yield


@scene("docs/trails.md", "agentgate verify-intent scout.jsonl")
def the_agent_is_named(desk):
    yield
    assert "urn:agentpin:example.com:scout" in desk.output and "warning" not in desk.output


@scene("docs/trails.md", "agentgate schema keygen")
def a_schema_and_a_skill(desk):
    """The domain is still served from `a_domain_and_a_hit`, earlier on the page."""
    Path("search.json").write_text(json.dumps({"name": "search", "inputSchema": {}}))
    Path("greeter").mkdir()
    Path("greeter/SKILL.md").write_text("Say hello.\n")
    yield


@scene("docs/trails.md", "agentpin tools")
def both_are_served(desk):
    yield
    desk.wait_until_served()
