"""The `wba` commands, and signatures crossed with the library `http-message-signatures`."""

import base64
import hashlib
import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import requests
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from http_message_signatures import HTTPMessageSigner, HTTPMessageVerifier, algorithms

from identities import pem
from servers.web import Answer, Web

DIRECTORY = "https://a.test/.well-known/http-message-signatures-directory"
URL = "https://api.test/reports?month=3"
KEY = "scout.ed25519.pem"


@pytest.fixture
def key_id(org):
    key_id = org.run("wba", "keygen", "--name", "scout").stdout.strip()
    org.write("keys.json", org.run("wba", "directory", "--key", KEY).stdout)
    return key_id


def flags(headers):
    return [f"--header={name}: {value}" for name, value in headers.items()]


def sign(org, *args, key=KEY, directory=DIRECTORY):
    done = org.run("wba", "sign", "--key", key, "--signature-agent", directory, "--url", URL, *args)
    return dict(line.split(": ", 1) for line in done.stdout.splitlines())


def verify(org, headers, *args, url=URL):
    done = org.run("wba", "verify", "--url", url, *flags(headers), *args, code=None)
    result = json.loads(done.stdout)
    assert done.returncode == (result["outcome"] != "verified")
    return result


def test_a_signature_holds_for_its_request_and_its_time(org, key_id):
    headers, given = sign(org, "--query-param", "month"), ["--directory", "keys.json"]
    assert verify(org, headers, *given)["keyid"] == key_id
    assert verify(org, headers, *given, url=URL + "&day=1")["outcome"] == "verified"
    for url in (URL + "1", URL.replace("api.", "b."), URL.replace("reports", "admin")):
        assert verify(org, headers, *given, url=url)["outcome"] == "invalid"
    for more in (["--method", "POST"], ["--at", "2099-01-01T00:00:00Z"], ["--max-validity", "10"]):
        assert verify(org, headers, *given, *more)["outcome"] == "invalid"
    assert verify(org, {}, *given)["outcome"] == "unverified"
    assert (org.path / KEY).stat().st_mode & 0o777 == 0o600
    assert "--force" in org.run("wba", "keygen", "--name", "scout", code=1).stderr


def signed_by_hand(org, key_id, headers, label, components):
    """`headers` with one more signature, over exactly these components."""
    start = int(datetime.now(UTC).timestamp())
    times = f"created={start};expires={start + 300}"
    member = f'{label}=({components});{times};keyid="{key_id}";tag="web-bot-auth"'

    def adding(headers, name, value):
        return headers | {name: ", ".join(filter(None, [headers.get(name), value]))}

    headers = adding(headers, "Signature-Input", member)
    base = verify(org, headers, "--directory", "keys.json", "--explain")["signed"][label]
    key = serialization.load_pem_private_key((org.path / KEY).read_bytes(), None)
    signature = base64.b64encode(key.sign(base.encode())).decode()
    return adding(headers, "Signature", f"{label}=:{signature}:")


def test_the_query_and_the_body_are_covered_unasked(org, key_id):
    body, given = ["--body", org.write("body", "pay 1")], ["--directory", "keys.json"]
    headers = sign(org, *body)
    digest = base64.b64encode(hashlib.sha256(b"pay 1").digest()).decode()
    assert headers["Content-Digest"] == f"sha-256=:{digest}:"
    assert verify(org, headers, *given, *body)["outcome"] == "verified"
    assert verify(org, headers, *given, *body, url=URL + "&day=1")["outcome"] == "invalid"
    for other in ([], ["--body", org.write("other", "pay 9")]):
        assert "body is not" in verify(org, headers, *given, *other)["error_message"]


@pytest.mark.parametrize(
    ("algorithms", "expected"),
    [
        ({"sha-512": b"a"}, "verified"),
        ({"md5": b"b", "sha-256": b"a"}, "verified"),
        ({"sha-256": b"a", "sha-512": b"b"}, "invalid"),
        ({"md5": b"a"}, "invalid"),
    ],
)
def test_every_digest_that_we_know_must_match(org, key_id, algorithms, expected):
    digests = [
        f"{name}=:{base64.b64encode(hashlib.new(name.replace('-', ''), body).digest()).decode()}:"
        for name, body in algorithms.items()
    ]
    headers = {"Content-Digest": ", ".join(digests)}
    headers = signed_by_hand(org, key_id, headers, "s", '"@authority" "content-digest"')
    given = ["--directory", "keys.json", "--body", org.write("body", "a")]
    assert verify(org, headers, *given)["outcome"] == expected


def test_each_form_of_signature_agent(org, key_id, authority):
    keys = json.loads((org.path / "keys.json").read_text())
    usual, jwks = DIRECTORY.removeprefix("https://a.test"), "https://a.test/jwks.json"
    assert sign(org, directory="https://a.test")["Signature-Agent"] == 'sig1="https://a.test"'
    assert sign(org, directory=jwks)["Signature-Agent"] == f'sig1="{jwks}";type=jwks_uri'
    with Web(lambda _: Answer(keys), authority.issue("a.test")) as web:
        for agent, kid, fetched, signer in [
            ('"https://a.test"', key_id, usual, DIRECTORY),
            ('"https://a.test/";type=directory', key_id, usual, DIRECTORY),
            (f'"{DIRECTORY}"', key_id, usual, DIRECTORY),
            ('"https://a.test"', "a label", usual, None),
            (f'"{jwks}?v=2";type=jwks_uri', "a label", "/jwks.json?v=2", jwks),
            ('"https://a.test";type=jwks_uri', key_id, "/", "https://a.test/"),
            (f'"{jwks}"', key_id, None, None),
            (f'"{jwks}";type=other', key_id, None, None),
        ]:
            keys["keys"][0]["kid"], web.requests[:] = kid, []
            covered = '"@authority" "signature-agent";key="s"'
            headers = signed_by_hand(org, key_id, {"Signature-Agent": f"s={agent}"}, "s", covered)
            result = verify(org, headers, *authority.route("a.test", web.port))
            assert result["outcome"] == ("verified" if signer else "unverified"), agent
            assert result.get("signature_agent") == signer
            assert [request.target for request in web.requests] == [fetched] * bool(fetched)


def test_a_signature_over_another_covers_all_that_the_other_does(org, key_id, authority):
    agents = {"Signature-Agent": 'in="https://b.test", out="https://a.test"'}
    inner = '"@authority" "@path" "signature-agent";key="in"'
    outer = f'{inner} "signature-agent";key="out" "signature-input";key="in" "signature";key="in"'
    first = signed_by_hand(org, key_id, agents, "in", inner)
    keys = json.loads((org.path / "keys.json").read_text())
    with (
        Web(lambda _: Answer(keys), authority.issue("a.test")) as a,
        Web(lambda _: Answer({"keys": []}), authority.issue("b.test")) as b,
    ):
        routes = [*authority.route("a.test", a.port), *authority.route("b.test", b.port)]
        for label, components, signer in [
            ("out", outer, DIRECTORY),
            ("relabelled", outer, DIRECTORY),
            ("out", outer.replace(' "@path"', ""), None),
            ("out", outer.replace(' "signature-input";key="in"', ""), None),
        ]:
            result = verify(org, signed_by_hand(org, key_id, first, label, components), *routes)
            assert result.get("signature_agent") == signer
            assert result["signatures"][label]["outcome"] == ("verified" if signer else "invalid")
            assert result["signatures"]["in"]["outcome"] == "unverified"


def test_another_library_verifies_ours(org, key_id):
    key = serialization.load_pem_private_key((org.path / KEY).read_bytes(), None).public_key()
    keys = SimpleNamespace(resolve_public_key={key_id: key}.get)
    request = requests.Request(
        "GET", URL, sign(org, "--legacy-signature-agent", "--query")
    ).prepare()
    verifier = HTTPMessageVerifier(signature_algorithm=algorithms.ED25519, key_resolver=keys)
    [result] = verifier.verify(request)
    assert result.parameters["tag"] == "web-bot-auth"


@pytest.mark.parametrize("algorithm", [algorithms.ED25519, algorithms.RSA_PSS_SHA512])
def test_we_verify_another_librarys(org, key_id, algorithm):
    if algorithm is algorithms.RSA_PSS_SHA512:
        org.write(KEY, pem(rsa.generate_private_key(65537, 2048)))
    directory = org.run("wba", "directory", "--key", KEY).stdout
    key = serialization.load_pem_private_key((org.path / KEY).read_bytes(), None)
    request = requests.Request("GET", URL, {"Signature-Agent": f'"{DIRECTORY}"'}).prepare()
    keys = SimpleNamespace(resolve_private_key=lambda _: key)
    HTTPMessageSigner(signature_algorithm=algorithm, key_resolver=keys).sign(
        request,
        key_id=json.loads(directory)["keys"][0]["kid"],
        expires=datetime.now(UTC) + timedelta(seconds=60),
        tag="web-bot-auth",
        covered_component_ids=("@method", "@target-uri", "signature-agent"),
    )
    given = ["--directory", org.write("keys.json", directory)]
    assert verify(org, request.headers, *given)["outcome"] == "verified"
    assert verify(org, request.headers, *given, url=URL + "1")["outcome"] == "invalid"


def test_a_directory_is_served_with_proofs_for_its_own_host_alone(org, key_id, authority, serve):
    for host, more, expected in [
        ("a.test", [], "verified"),
        ("b.test", [], "unverified"),
        ("b.test", ["--wba-authority", "b.test"], "verified"),
    ]:
        certificate, key = authority.issue(host)
        server = serve(org, "--wba-key", KEY, "--tls-cert", certificate, "--tls-key", key, *more)
        url, route = DIRECTORY.replace("a.test", host), authority.route(host, server.port)
        assert verify(org, sign(org, directory=url), *route)["signature_agent"] == url
        assert (
            verify(org, sign(org, directory=url), *route, "--require-proof")["outcome"] == expected
        )


def test_a_bound_credential_needs_its_own_key_and_a_directory_of_its_issuer(org, key_id):
    token, refused = org.issue("--wba-jkt", key_id), "POSSESSION_NOT_PROVED"
    covered = f"--header=Authorization: AgentPin {token}"
    org.run("wba", "keygen", "--name", "thief")
    org.write(
        "keys.json", org.run("wba", "directory", "--key", KEY, "--key", "thief.ed25519.pem").stdout
    )
    elsewhere = "https://b.test/keys"
    sources = [*org.files, *(f"--wba-directory={url}=keys.json" for url in (DIRECTORY, elsewhere))]
    for headers, expected in [
        (sign(org, covered), "OK"),
        ({}, refused),
        (sign(org), refused),
        (sign(org, covered, key="thief.ed25519.pem"), refused),
        (sign(org, covered, directory=elsewhere), refused),
    ]:
        assert org.verdict(token, *sources, "--url", URL, *flags(headers)) == expected
    assert org.verdict(token, *sources) == refused
    assert org.verdict(org.issue(), *sources, "--require-possession") == refused
    unlisted = org.verdict(token, *org.files, "--url", URL, *flags(sign(org, covered)))
    assert unlisted == "DISCOVERY_FETCH_FAILED"
