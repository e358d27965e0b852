"""A token service, with an issuer of the test's own."""

import httpx

from identities import wait_for
from servers.oidc import SUBJECT, exchange_form

JWKS = "/.well-known/jwks.json"


def workload(match=f'subject = "{SUBJECT}"', agent="scout", audiences='"api.test"', lifetime=300):
    return f"""[[workload]]
issuer = "cluster"
{match}
agent = "{agent}"
capabilities = ["read:codebase", "write:report"]
audiences = [{audiences}]
lifetime = {lifetime}
"""


class TokenService:
    def __init__(self, serve, org, config, *flags):
        self.org = org
        self.server = serve(org, "--token-config", org.write("tokens.toml", config), *flags)
        self.url = f"http://127.0.0.1:{self.server.port}"
        self.client = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def exchange(self, token, **others):
        return self.client.post("/token", data=exchange_form(token, **others))

    def outcome(self, token, **others):
        return self.exchange(token, **others).json().get("error", "OK")

    def credential(self, token, **others):
        response = self.exchange(token, **others)
        assert response.status_code == 200, response.text
        return response.json()["access_token"]

    def kids(self):
        return [key["kid"] for key in self.client.get(JWKS).json()["keys"]]

    def reconfigure(self, config):
        count = len(self.server.log("reloaded the token config"))
        self.org.write("new.toml", config).replace(self.org.path / "tokens.toml")
        wait_for(lambda: len(self.server.log("reloaded the token config")) > count)
