import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from identities import Org, pem
from support import ROOT

CASES = [
    json.loads(line)
    for line in (ROOT / "test-vectors/agentpin/cases.jsonl").read_bytes().splitlines()
]
LISTLESS = "--allow-missing-revocations"
BARE = [
    "--kid",
    "k",
    "--issuer",
    "x.test",
    "--agent-id",
    "urn:agentpin:x.test:a",
    "--capabilities",
    "read:a",
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_shared_cases(folder, case):
    flags = ["--trust-bundle", folder.write("b.json", case["bundle"]), "--at", case["now"]]
    flags += ["--pin-store", folder.write("pins.json", case.get("pins", []))]
    flags += ["--audience", case["audience"]] if case["audience"] else ["--allow-any-audience"]
    flags += ["--allow-legacy-links"]  # The cases are of AgentPin 0.3.
    assert folder.verdict(case["credential"], *flags) in [case["expect"], *case.get("also", [])]


def test_the_references_commands_need_no_folder(folder, org):
    keygen = ["keygen", "--domain", "x.test", "--kid", "k", "--output-dir", "out"]
    assert folder.run(*keygen).stdout == ""
    key = folder.path / "out/k.private.pem"
    secret = key.read_bytes()
    assert key.stat().st_mode & 0o777 == 0o600
    assert "--force" in folder.run(*keygen, code=1).stderr and key.read_bytes() == secret
    folder.run(*keygen, "--force")

    jwk = json.loads((folder.path / "out/k.public.jwk.json").read_bytes())
    agent = {"agent_id": BARE[5], "name": "A", "capabilities": ["read:*"], "status": "active"}
    short = folder.write("short.json", {"issuer": "x.test", "keys": [jwk], "agents": [agent]})
    limits = {"rate_limit": "1/second"}
    for flags in (
        ["--constraints", json.dumps(limits)],
        ["--constraints", folder.write("l", limits)],
        ["--constraints-file", "l"],
    ):
        token = folder.run("issue", "--private-key", key, *BARE, "--ttl", 60, *flags).stdout
        result = folder.result(token, "--discovery", short, "--offline", LISTLESS)
        assert (
            result["constraints"] == limits
            and "revocation was not checked" in result["warnings"][0]
        )
    assert folder.verdict(token, "--discovery", org.discovery) == "DOMAIN_MISMATCH"
    assert (
        folder.verdict(token, "--discovery", short, "--revocation", org.revocations)
        == "DISCOVERY_INVALID"
    )
    assert (
        "--offline needs" in folder.run("verify", "--credential", token, "--offline", code=1).stderr
    )
    folder.run("verify", code=2)


def test_a_credential_is_a_token_a_file_or_standard_input(folder, org):
    token = org.issue()
    folder.write("my.agent.token", f"{token}\r\n".encode("utf-16"))
    assert (
        folder.verdict("my.agent.token", *org.files)
        == folder.verdict("-", *org.files, stdin=token)
        == "OK"
    )
    folder.run("verify", "--credential-file", "my.agent.token", *org.files)
    assert (
        "cannot read absent.jwt"
        in folder.run("verify", "--credential", "absent.jwt", *org.files, code=1).stderr
    )


def test_private_keys_load_in_every_usual_form_and_another_curve_is_named(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    sec1 = pem(key, serialization.PrivateFormat.TraditionalOpenSSL)
    parameters = b"-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
    forms = [pem(key), sec1.replace(b"\n", b"\r\n"), parameters + sec1]
    assert len({folder.run("inspect", folder.write("k.pem", form)).stdout for form in forms}) == 1
    others = {
        "P-384": ec.generate_private_key(ec.SECP384R1()),
        "secp256k1": ec.generate_private_key(ec.SECP256K1()),
    }
    for name, other in (others | {"Ed25519": ed25519.Ed25519PrivateKey.generate()}).items():
        assert (
            name
            in folder.run(
                "issue", "--private-key", folder.write("k.pem", pem(other)), *BARE, code=1
            ).stderr
        )


def test_issue_refuses_what_the_document_would_reject(folder):
    org = Org(folder.path, "a.test", "--constraints", '{"rate_limit": "10/hour"}', "--max-ttl", 600)
    stranger = folder.write("other.pem", pem(ec.generate_private_key(ec.SECP256R1())))
    for flags, cause in [
        (["--capabilities", "admin:keys"], "CAPABILITY_EXCEEDED"),
        (["--ttl", 601], "the agent's limit is 600"),
        (["--constraints", '{"rate_limit": "1/minute"}'], "CONSTRAINT_VIOLATION"),
        (["--constraints", '{"rate": "1/minute"}'], "rate: not one of"),
        (["--private-key", stranger], "does not list the key"),
    ]:
        refusal = org.run("issue", "--agent-id", "scout", *flags, code=1)
        assert refusal.stdout == "" and cause in refusal.stderr
    token = org.issue()
    for command, verdict in [("suspend", "AGENT_INACTIVE"), ("resume", "OK")]:
        org.run("agent", command, "scout")
        assert folder.verdict(token, *org.files) == verdict
    org.run("revoke", "--agent", "scout")
    assert org.issue(code=1) == "" and folder.verdict(token, *org.files) == "AGENT_INACTIVE"


def test_a_slip_changes_no_document(org):
    before = [path.read_bytes() for path in (org.discovery, org.revocations, org.key)]
    for command in [
        ["init", "--domain", "a.test"],
        ["agent", "add", "scout", "--capabilities", "read:a"],
        ["agent", "add", "root", "--capabilities", "admin:*"],
        ["agent", "suspend", "scuot"],
        ["revoke", "--agent", "scuot"],
        ["revoke", "--key", "absent", "--reason", "superseded"],
        ["revoke", "--credential", Org(org.path.parent, "b.test").issue()],
    ]:
        org.run(*command, code=1)
    assert [path.read_bytes() for path in (org.discovery, org.revocations, org.key)] == before


def test_processes_lose_none_of_each_others_pins_or_revocations(folder):
    orgs = [Org(folder.path, f"d{i}.test") for i in range(12)]
    with ThreadPoolExecutor(12) as pool:
        verdicts = pool.map(
            lambda org: folder.verdict(org.issue(), *org.files, "--pin-store", "pins.json"), orgs
        )
        assert set(verdicts) == {"OK"}
        list(pool.map(lambda i: orgs[0].run("revoke", "--jti", i), range(12)))
    assert (
        len(json.loads(folder.run("pins", "list", "--pin-store", "pins.json", "--json").stdout))
        == 12
    )
    assert (folder.path / "pins.json").stat().st_mode & 0o777 == 0o600
    assert len(json.loads(orgs[0].revocations.read_bytes())["revoked_credentials"]) == 12


def test_a_person_can_repin_or_forget_a_domain_and_a_damaged_pin_file_is_kept(folder, org):
    store = ["--pin-store", "pins.json"]
    assert folder.verdict(org.issue(), *org.files, *store) == "OK"
    (folder.path / "again").mkdir()
    new = Org(folder.path / "again", "a.test")
    new.run("revoke", "--refresh")
    pins = (folder.path / "pins.json").read_bytes()
    assert "pins repin" in folder.result(new.issue(), *new.files, *store)["error_message"]
    assert (folder.path / "pins.json").read_bytes() == pins

    thumbprint = json.loads(folder.run("inspect", new.key).stdout)["thumbprint"]
    folder.run("pins", "repin", "a.test", *new.files, *store, "--thumbprint", "0" * 64, code=1)
    folder.run("pins", "repin", "a.test", *new.files, *store, "--thumbprint", thumbprint)
    assert folder.verdict(new.issue(), *new.files, *store) == "OK"
    assert f"{thumbprint}  verified" in folder.run("pins", "list", *store).stdout

    folder.run("pins", "forget", "a.test", *store)
    assert folder.verdict(org.issue(), *org.files, *store) == "DISCOVERY_INVALID"
    folder.run("pins", "forget", "a.test", *store, "--revocations-too")
    assert folder.result(org.issue(), *org.files, *store)["key_pinning"]["status"] == "first_use"

    damaged = folder.write("pins.json", pins[:50])
    assert (
        "pins.json"
        in folder.run("verify", "--credential", org.issue(), *org.files, *store, code=1).stderr
    )
    assert damaged.read_bytes() == pins[:50]


def test_only_an_absent_document_moves_on_to_the_next_source(folder, org):
    other, token = Org(folder.path, "b.test"), org.issue()
    folder.write("a.test.json", org.discovery.read_bytes())
    flags = ["--trust-bundle", "bundle.json", "--discovery-dir", "."]
    folder.run("bundle", *other.files, "-o", "bundle.json")
    assert "--allow-missing-revocations" in folder.result(token, *flags)["error_message"]
    assert folder.verdict(token, *flags, "--allow-missing-revocations") == "OK"
    folder.write("a.test.revocations.json", org.revocations.read_bytes())
    assert folder.verdict(token, *flags) == "OK"

    folder.run("bundle", "--discovery", org.discovery, "-o", "bundle.json")
    assert folder.verdict(token, *flags) == "DISCOVERY_FETCH_FAILED"
    folder.run("bundle", *org.files, "--expires", "2020-01-01T00:00:00Z", "-o", "bundle.json")
    assert "expired" in folder.result(token, *flags)["error_message"]


def test_a_signed_bundle_needs_the_key_that_the_verifier_names(folder, org):
    folder.run("keygen", "--domain", "op.test", "--kid", "op")
    folder.run("bundle", *org.files, "--private-key", "op.private.pem", "-o", "b.json")
    token, flags = org.issue(), ["--trust-bundle", "b.json"]
    assert "--bundle-key" in folder.result(token, *flags)["warnings"][0]
    for key, verdict in [
        ("op.public.pem", "OK"),
        ("op.public.jwk.json", "OK"),
        (folder.write("k", org.jwk), "DISCOVERY_INVALID"),
    ]:
        assert folder.verdict(token, *flags, "--bundle-key", key) == verdict


def test_a_challenge_is_answered_by_a_response_or_by_a_credential(folder, org):
    challenge = folder.write("c.json", folder.run("challenge").stdout)
    flags = [*org.files, "--challenge", challenge, "--pin-store", "pins.json"]
    response = folder.write("r.json", org.run("respond", "--challenge", challenge).stdout)
    assert folder.verdict(org.issue(), *flags) == "POSSESSION_NOT_PROVED"
    assert not (folder.path / "pins.json").exists()
    assert folder.verdict(org.issue(), *flags, "--response", response) == "OK"
    assert (folder.path / "pins.json").exists()
    assert (
        folder.verdict(org.issue("--nonce", json.loads(challenge.read_bytes())["nonce"]), *flags)
        == "OK"
    )


def test_explain_shows_each_step_and_where_it_stopped(folder, org):
    token = org.issue("--audience", "x\x1b[2J\u202e")
    done = folder.run(
        "verify",
        "--credential",
        token,
        *org.files,
        "--explain",
        "--require-maker",
        "m.test",
        code=1,
    )
    assert [line.split()[1] for line in done.stderr.splitlines()] == ["ok"] * 9 + ["FAIL", "-", "-"]
    shown = [
        folder.run("verify", "--credential", token, *org.files, "--explain", code=1),
        folder.run("inspect", token),
    ]
    assert not set("".join(run.stdout + run.stderr for run in shown)) & set("\x1b\u202e")


def test_check_tells_errors_from_warnings(org):
    assert "move it offline" in org.run("check").stdout
    org.standby.unlink()
    assert org.run("check").stdout == "Errors: 0. Warnings: 0.\n"
    document = org.document()
    document["agents"][0] |= {"capabilities": ["admin:*"], "constraints": {"rate_limit": "fast"}}
    org.discovery.write_text(json.dumps(document))
    org.revocations.write_text(org.revocations.read_text().replace("[]", '[{"jti": "x"}]', 1))
    report = org.run("check", code=1).stdout
    assert all(
        cause in report for cause in ("admin:*", "rate_limit", "does not verify", "Errors: 3")
    )
