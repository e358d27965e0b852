"""Whatever one implementation signs, every other verifies, and refuses once it is changed."""

import base64
import json
import os
import subprocess
from functools import partial
from pathlib import Path

import agentpin
import numpy as np
import pytest
import vectorpin

import pinproof.agentpin
import pinproof.vectorpin
from identities import Folder, Org
from support import MODEL, PROGRAM, ROOT, VECTORS, Bench

SOURCE = "Remboursé sous 14 jours \U0001f4b6\r\n"


def through(command, request):
    done = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def piped(command, request):
    return json.loads(through(command(), request))


our_node = partial(piped, lambda: [os.environ["NODE"], ROOT / "tests/node/ours.js"])
their_rust = partial(piped, lambda: [os.environ["RUST_PEER"]])
javascript_sdk = partial(piped, lambda: [os.environ["NODE"], ROOT / "tests/node/peer.js"])


def python_pins(module, request):
    vector = np.array(request["vector"], "f4")
    if request["call"] == "pin":
        signer = module.Signer.from_private_bytes(bytes(request["seed"]), request["kid"])
        return signer.pin(request["source"], request["model"], vector).to_json()
    verifier = module.Verifier({request["kid"]: bytes(request["public"])})
    return verifier.verify(
        module.Pin.from_json(request["pin"]), source=request["source"], vector=vector
    ).ok


def our_python(request):
    if "vector" in request:
        return python_pins(pinproof.vectorpin, request)
    if request["call"] == "issue":
        issuer = pinproof.agentpin.Issuer(
            request["domain"], request["kid"], request["private_key"], compat=request["compat"]
        )
        return issuer.issue(request["agent"], [request["capability"]], audience=request["audience"])
    bundle = json.dumps(request["bundle"])
    verifier = pinproof.agentpin.Verifier(
        issuers=[request["domain"]], audience=request["audience"], bundle=bundle
    )
    try:
        return verifier.verify(request["credential"]).may(request["capability"])
    except pinproof.PinproofError:
        return False


def issue_arguments(request, capability):
    who = [request[name] for name in ("private_key", "kid", "domain", "agent", "audience")]
    return [*who, [capability], None, None, 600]


def their_python(request):
    if "vector" in request:
        return python_pins(vectorpin, request)
    if request["call"] == "issue":
        return agentpin.issue_credential(
            *issue_arguments(request, agentpin.Capability(request["capability"]))
        )
    pins = agentpin.KeyPinStore()
    return agentpin.verify_credential_with_bundle(
        request["credential"], request["bundle"], pins, request["audience"]
    ).valid


def their_javascript(request):
    if request["call"] == "issue":
        return javascript_sdk(["issueCredential", *issue_arguments(request, request["capability"])])
    return javascript_sdk(
        ["verifyWithPins", request["credential"], request["bundle"], "[]", request["audience"]]
    )["valid"]


def our_rust(request):
    folder = Path(request["folder"])
    if "vector" in request:
        files = ["--source", folder / "source.txt", "--vector", folder / "vector.json"]
        files[1].write_bytes(request["source"].encode())
        files[3].write_text(json.dumps(request["vector"]))
        if request["call"] == "pin":
            return through(
                [
                    PROGRAM,
                    "pin",
                    "--private-key",
                    folder / "k.priv",
                    "--model",
                    request["model"],
                    *files,
                ],
                None,
            )
        (folder / "pin.json").write_text(request["pin"])
        command = [
            PROGRAM,
            "verify-pin",
            "--public-key",
            folder / "k.pub",
            "--pin",
            folder / "pin.json",
        ]
        return subprocess.run([*command, *files], capture_output=True).returncode == 0
    org = Folder(folder)
    if request["call"] == "issue":
        flags = [
            "--agent-id",
            "scout",
            "--audience",
            request["audience"],
            "--compat",
            request["compat"],
        ]
        return org.run("issue", *flags).stdout.strip()
    sources = [
        "--trust-bundle",
        org.write("bundle.json", request["bundle"]),
        "--audience",
        request["audience"],
    ]
    return org.verdict(request["credential"], *sources) == "OK"


def go(request):
    if "vector" not in request:
        case = {"credential": request["credential"], "bundle": json.dumps(request["bundle"])}
        return through([os.environ["GO_CHECKER"], "credential"], case) == "OK"
    x = base64.urlsafe_b64encode(bytes(request["public"])).decode().rstrip("=")
    ring = json.dumps({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": request["kid"], "x": x}]})
    vector = {"dtype": "f32", "le_hex": np.array(request["vector"], "<f4").tobytes().hex()}
    case = {
        "ring": ring,
        "pin": request["pin"],
        "source": request["source"],
        "vector": vector,
        "policy": {},
    }
    return through([os.environ["GO_CHECKER"], "pin"], case) == "OK"


OURS = {"our Rust": our_rust, "our Python": our_python, "our Node": our_node}
# The reference has no VectorPin package for Node.js.
PIN_SIGNERS = OURS | {"their Python": their_python, "their Rust": their_rust}
ISSUERS = PIN_SIGNERS | {"their JavaScript": their_javascript}


@pytest.mark.parametrize("name", PIN_SIGNERS)
def test_pins(tmp_path, name):
    key = Bench(tmp_path).signer
    row = {"folder": str(tmp_path), "kid": "k", "model": MODEL, "source": SOURCE}
    row |= {"seed": [*key.private_key_bytes()], "public": [*key.public_key_bytes()]}
    row |= {"vector": VECTORS[0].tolist()}
    row |= {"pin": PIN_SIGNERS[name](row | {"call": "pin"}), "call": "verify_pin"}
    changed = [row | {"source": SOURCE + "!"}, row | {"vector": VECTORS[1].tolist()}]
    verifiers = PIN_SIGNERS | {"Go": go}
    verdicts = {other: [*map(verify, [row, *changed])] for other, verify in verifiers.items()}
    assert verdicts == dict.fromkeys(verifiers, [True, False, False])


@pytest.mark.parametrize(
    ("name", "compat"),
    [*((name, "sdk-0.3") for name in ISSUERS), *((name, "standard") for name in OURS)],
)
def test_credentials(tmp_path, name, compat):
    org = Org(tmp_path, "a.test")
    claims = {"folder": str(org.path), "domain": org.domain, "kid": org.kid, "agent": org.scout}
    claims |= {"audience": "api.test", "capability": "read:codebase", "compat": compat}
    claims |= {
        "private_key": org.key.read_text(),
        "bundle": json.loads(org.run("bundle", *org.files).stdout),
    }
    token, other = (ISSUERS[name](claims | {"call": "issue"}) for _ in range(2))
    forged = f"{token.rsplit('.', 1)[0]}.{other.rsplit('.', 1)[1]}"
    requests = [
        claims | {"call": "verify_credential", "credential": presented}
        for presented in (token, forged)
    ]
    verifiers = ISSUERS | {"Go": go}
    verdicts = {other: [*map(verify, requests)] for other, verify in verifiers.items()}
    # The reference SDKs read only DER signatures, which is what the modes sdk-… are for.
    reads = {other: compat != "standard" or not other.startswith("their") for other in verifiers}
    assert verdicts == {other: [reads[other], False] for other in verifiers}
