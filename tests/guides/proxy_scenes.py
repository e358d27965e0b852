"""The scenes of the page on proxies. tests/fleet runs its configurations."""

import httpx

from guides.scenes import scene


@scene("docs/proxies.md", "agentpin-server --forward-auth")
def a_request_with_no_credential_is_refused(desk):
    yield
    url = f"http://127.0.0.1:{desk.ports[8080]}/verify"
    answer = httpx.get(url, headers={"X-Original-URI": "/reports/a"}, trust_env=False)
    assert answer.status_code == 401
