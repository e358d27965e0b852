"""An OpenID Connect issuer on loopback, which stands for a cluster or a CI service."""

import json
import secrets
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from servers.web import Answer, Web

AUDIENCE = "agentpin-token-service"
SUBJECT = "system:serviceaccount:prod:scout"
CONFIGURATION = "/.well-known/openid-configuration"
KEYS = "/openid/v1/jwks"
GENERATORS = {
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "ES384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}


class Oidc(Web):
    """Use it in a `with` block. `tls` is a certificate for localhost, and its key."""

    def __init__(self, algorithm="RS256", tls=None):
        super().__init__(self.respond, tls)
        self.url = f"https://localhost:{self.port}" if tls else f"http://127.0.0.1:{self.port}"
        self.keys = []
        self.rotate(algorithm)

    def rotate(self, algorithm="RS256"):
        """Publishes one more key, and signs with it from now on."""
        self.algorithm, self.kid = algorithm, secrets.token_hex(8)
        self.key = GENERATORS[algorithm]()
        public = jwt.get_algorithm_by_name(algorithm).to_jwk(self.key.public_key(), as_dict=True)
        self.keys.append(public | {"kid": self.kid, "alg": algorithm, "use": "sig"})

    def respond(self, request):
        documents = {
            CONFIGURATION: {"issuer": self.url, "jwks_uri": self.url + KEYS},
            KEYS: {"keys": self.keys},
        }
        return Answer(documents[request.path]) if request.path in documents else Answer({}, 404)

    def claims(self, subject=SUBJECT, **changes):
        """A change to None leaves that claim out."""
        now = int(time.time())
        usual = {"iss": self.url, "sub": subject, "aud": [AUDIENCE], "iat": now, "exp": now + 600}
        return {name: value for name, value in (usual | changes).items() if value is not None}

    def token(self, subject=SUBJECT, **changes):
        payload = json.dumps(self.claims(subject, **changes)).encode()
        return jwt.api_jws.encode(payload, self.key, self.algorithm, {"kid": self.kid})

    def table(self, name="cluster"):
        """The table of the token service's config that trusts this issuer."""
        return f'[[issuer]]\nname = "{name}"\nurl = "{self.url}"\naudience = "{AUDIENCE}"\n'


def exchange_form(token, **others):
    """What a workload posts to /token."""
    return {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "subject_token": token,
    } | others
