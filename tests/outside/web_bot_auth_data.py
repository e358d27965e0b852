"""Cloudflare's test vectors for Web Bot Auth, which may not be copied here."""

import json
import os
import re
from pathlib import Path

import pytest

from identities import Authority, Folder
from servers.web import Answer, Web

DATA = Path(os.environ["INTEROP_DATA"]) / "public/web-bot-auth"
HOST, USUAL = "signature-agent.test", "/.well-known/http-message-signatures-directory"


def vectors(name):
    return json.loads((DATA / f"web_bot_auth_{name}.json").read_bytes())


REQUESTS = vectors("architecture_v1") + vectors("architecture_v2")


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def public(key):
    return {name: key[name] for name in ("kty", "crv", "x", "n", "e", "kid") if name in key}


def verify(folder, case, *flags, url=None):
    names = ("signature", "signature_input", "signature_agent")
    headers = [f"--header={name.replace('_', '-')}: {case[name]}" for name in names if name in case]
    request = ["--url", url or case["target_url"], *headers, "--at", "2025-01-01T00:01:40Z"]
    # Some last a century, so that they do not age.
    done = folder.run("wba", "verify", *request, "--max-validity", 2**40, *flags, code=None)
    return json.loads(done.stdout)


@pytest.mark.parametrize("case", REQUESTS)
def test_a_request_verifies_under_a_key_that_is_held(folder, case):
    given = ["--directory", folder.write("keys.json", {"keys": [public(case["key"])]})]
    [key_id] = re.findall('keyid="(.*?)"', case["signature_input"])
    expected = {"outcome": "verified", "keyid": key_id, "signature_agent": None}
    assert verify(folder, case, *given) == expected
    assert verify(folder, case, *given, url="https://example.net/")["outcome"] == "invalid"


@pytest.mark.parametrize("case", REQUESTS)
def test_a_request_is_attributed_to_the_directory_of_its_origin(folder, case):
    [key_id], authority = re.findall('keyid="(.*?)"', case["signature_input"]), Authority(folder)
    media = {"Content-Type": "application/http-message-signatures-directory+json"}
    keys = Answer({"keys": [public(case["key"]) | {"kid": key_id}]}, headers=media)
    with Web(lambda _: keys, authority.issue(HOST)) as web:
        result = verify(folder, case, *authority.route(HOST, web.port))
    if "signature_agent" in case:
        assert result["signature_agent"] == f"https://{HOST}{USUAL}"
        assert [request.target for request in web.requests] == [USUAL]
    else:
        assert (result["outcome"], web.requests) == ("unverified", [])


@pytest.mark.parametrize("form", vectors("signature_agent_v1"), ids=lambda form: form["name"])
def test_a_form_of_signature_agent_leads_to_its_keys_or_is_ignored(folder, form):
    [entry], authority = form["entries"], Authority(folder)
    covered = f'"@authority" "signature-agent";key="{entry["label"]}"'
    parameters = 'created=1735689600;expires=1735693200;keyid="k";tag="web-bot-auth"'
    case = {
        "signature": f"{entry['label']}=:AA==:",
        "signature_input": f"{entry['label']}=({covered});{parameters}",
        "signature_agent": form["header"],
    }
    with Web(lambda _: Answer({"keys": []}), authority.issue(HOST)) as web:
        result = verify(folder, case, *authority.route(HOST, web.port), url="https://example.com/")
    # The draft has a verifier ignore a type that it does not support.
    expected = {"directory": [entry["uri"] + USUAL], "jwks_uri": [entry["uri"]], "cimd": []}
    assert [f"https://{HOST}{each.target}" for each in web.requests] == expected[entry["type"]]
    assert result["outcome"] == "unverified"
