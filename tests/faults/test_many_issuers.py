"""One guard and a thousand issuers."""

import json
from concurrent.futures import ThreadPoolExecutor

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from faults.services import AUDIENCE, MB, axum, forward_auth
from identities import DISCOVERY, Folder
from servers.web import Answer, Web

DOMAINS = [f"d{number}.many.test" for number in range(1000)]


class Issuers:
    """Copies of `org`, each under another domain and with a key of its own."""

    def __init__(self, org):
        self.org, self.keys = (
            org,
            {domain: ec.generate_private_key(ec.SECP256R1()) for domain in DOMAINS},
        )
        self.document = org.document()
        self.list = json.loads(org.revocations.read_bytes())
        self.list = {
            name: document for name, document in self.list.items() if "signature" not in name
        }
        self.claims = jwt.decode(
            org.issue("--audience", AUDIENCE), options={"verify_signature": False}
        )

    def moved(self, value, domain):
        return json.dumps(value).replace(self.org.domain, domain).encode()

    def discovery(self, domain, **more):
        key = ECAlgorithm.to_jwk(self.keys[domain].public_key(), as_dict=True)
        keys = [key | {"kid": "k", "use": "sig"}]
        return self.moved(self.document | {"public_keys": keys} | more, domain)

    def token(self, domain):
        headers = {"typ": "agentpin-credential+jwt", "kid": "k"}
        claims = json.loads(self.moved(self.claims, domain))
        return jwt.encode(claims, self.keys[domain], "ES256", headers)


def check_guard(service, issuers, publish):
    """Each issuer is admitted in bounded memory, and the first ones are still pinned after."""

    def admitted(domain):
        response = service.ask(issuers.token(domain))
        assert response.status == 200, response.body
        return response.headers["x-agentpin-agent"] or response.body.decode()

    admitted(DOMAINS[0])
    at_rest = service.peak_memory()
    with ThreadPoolExecutor(4) as clients:
        agents = list(clients.map(admitted, DOMAINS))
    assert agents == [f"urn:agentpin:{domain}:scout" for domain in DOMAINS]
    assert service.peak_memory() - at_rest < 64 * MB

    admitted(DOMAINS[0])
    issuers.keys[DOMAINS[1]] = ec.generate_private_key(ec.SECP256R1())
    publish(DOMAINS[1])
    refusal = json.loads(service.ask(issuers.token(DOMAINS[1])).body)
    assert refusal["error_code"] == "KEY_PIN_MISMATCH"


def test_axum_with_documents_that_come_to_twice_its_bound(org, authority):
    issuers, padding = Issuers(org), "x" * (128 << 10)

    def answer(request):
        domain = request.headers["host"]
        if request.path == DISCOVERY:
            return Answer(issuers.discovery(domain, padding=padding))
        return Answer(issuers.moved(issuers.list, domain))

    with (
        Web(answer, authority.issue("*.many.test")) as web,
        axum(DOMAINS, authority, f":443:127.0.0.1:{web.port}") as service,
    ):
        check_guard(service, issuers, lambda _: None)


def test_forward_auth_with_a_folder_of_documents(folder, org):
    issuers, documents = Issuers(org), Folder(folder.path / "documents")

    def publish(domain):
        documents.write(f"{domain}.json", issuers.discovery(domain))
        documents.write(f"{domain}.revocations.json", issuers.moved(issuers.list, domain))

    for domain in DOMAINS:
        publish(domain)
    with forward_auth(folder, DOMAINS, "--discovery-dir", documents.path) as service:
        check_guard(service, issuers, publish)
