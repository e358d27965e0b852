"""A bound credential at the gate: each call is signed with its body, and passes once."""

import httpx

from pinproof.gate import Gate
from pinproof.httpx import AgentAuth

ORIGIN = "https://example.test"


def test_a_signed_call_cannot_be_changed_or_repeated(rig, org, token):
    key_id = org.run("wba", "keygen", "--name", "caller").stdout.strip()
    key = org.path / "caller.ed25519.pem"
    keys = org.write("callers.json", org.run("wba", "directory", "--key", key).stdout)
    url = rig.listen("serve", org, "--allow", "*", "--wba-directory", f"{ORIGIN}={keys}")
    bound = token("--wba-jkt", key_id)
    signing = {"wba_key": key.read_bytes(), "signature_agent": ORIGIN}
    assert Gate(url, lambda: bound, **signing).input("hello") == "hello"

    request = httpx.Request("POST", f"{url}/v1/tool-call", json={"tool": "echo", "arguments": {}})
    next(AgentAuth(url, lambda: bound, **signing).auth_flow(request))
    answers = [
        httpx.post(request.url, headers=request.headers, content=body, trust_env=False).json()
        for body in (request.content.replace(b"echo", b"wipe"), request.content, request.content)
    ]
    codes = [answer.get("error_code") for answer in answers]
    assert codes == ["POSSESSION_NOT_PROVED", None, "REPLAYED"]
