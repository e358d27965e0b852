"""The scenes of the page on fleets."""

import shutil
from pathlib import Path

from guides import pages
from guides.scenes import identity, scene

PAGE = "docs/fleet.md"
DEMO = "urn:agentpin:dev.localhost:demo"


@scene(PAGE, "curl --fail --silent --include")
def the_verifier_names_the_agent(desk):
    yield
    assert f"x-agentpin-agent: {DEMO}" in desk.output
    trust = "--discovery-dir .agentpin-dev/trust --audience api.localhost"
    desk.sh(f'agentpin verify --credential "$credential" {trust}')


@scene(PAGE, "import httpx")
def python_is_let_in(desk):
    yield
    assert desk.names["response"].headers["x-agentpin-agent"] == DEMO


@scene(PAGE, "import { TokenSource }")
def node_is_let_in(desk):
    desk.js = ("", f'assert.equal(response.headers.get("x-agentpin-agent"), "{DEMO}");')
    yield


@scene(PAGE, "agentpin-server --token-config")
def a_domain_and_the_pages_config(desk):
    """No workload asks, so neither issuer is called."""
    identity(desk)
    shutil.copy(desk.authority.certificate, "ca.crt")
    Path("token").write_text("the pod's own")
    [config] = [text for kind, text in pages.blocks(pages.read(PAGE)) if kind == "toml"]
    mounted = "/var/run/secrets/kubernetes.io/serviceaccount/"
    Path("tokens.toml").write_text(config.replace(mounted, ""))
    yield


@scene(PAGE, "import jwt")
def pyjwt_reads_the_agent(desk):
    yield
    assert desk.names["claims"]["sub"] == DEMO
