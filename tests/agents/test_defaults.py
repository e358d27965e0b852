"""What `agentpin verify` and the Python package do when no flag asks them to be careful."""

import json

import pytest

from identities import Org
from pinproof import PinproofError
from pinproof.agentpin import Verifier


@pytest.fixture
def impostor(folder):
    """The same domain as `org`, with other keys."""
    (folder.path / "impostor").mkdir()
    return Org(folder.path / "impostor", "a.test")


def test_a_credential_for_a_service_is_refused_until_the_verifier_says_who_it_is(folder, org):
    token = org.issue("--audience", "api.test")
    refusal = folder.result(token, *org.files)
    assert refusal["error_code"] == "AUDIENCE_MISMATCH" and "--audience" in refusal["error_message"]
    assert folder.run("pins", "list").stdout == ""
    assert folder.verdict(token, *org.files, "--audience", "api.test") == "OK"
    assert folder.verdict(org.issue("--audience", "*"), *org.files) == "OK"
    waived = folder.result(token, *org.files, "--allow-any-audience")
    assert waived["valid"] and "audience was not checked" in waived["warnings"][0]


def test_swapped_keys_fail_on_the_next_run(folder, org, impostor):
    assert folder.verdict(org.issue(), *org.files) == "OK"
    impostor.run("revoke", "--refresh")
    # From another folder: the store is the user's, and not the folder's.
    assert impostor.verdict(impostor.issue(), *impostor.files) == "KEY_PIN_MISMATCH"
    assert impostor.verdict(impostor.issue(), *impostor.files, "--no-pin-store") == "OK"
    assert org.kid in folder.run("pins", "list").stdout
    folder.run("pins", "forget", "a.test", "--revocations-too")
    assert folder.verdict(impostor.issue(), *impostor.files) == "OK"


def test_the_store_is_private_in_the_state_folder_and_only_when_wanted(folder, org):
    state = folder.path / "state"
    env, pins = {"XDG_STATE_HOME": str(state)}, state / "pinproof/agents/pins.json"
    for flags in (["--no-pin-store"], ["--pin-store", "own.json"]):
        assert folder.verdict(org.issue(), *org.files, *flags, env=env) == "OK"
    assert not state.exists()
    assert folder.verdict(org.issue(), *org.files, env=env) == "OK"
    assert [record["domain"] for record in json.loads(pins.read_bytes())] == ["a.test"]
    assert [path.stat().st_mode & 0o777 for path in (pins, pins.parent)] == [0o600, 0o700]


def test_with_no_state_folder_nothing_passes_and_the_ways_on_are_named(folder, org):
    env = {"XDG_STATE_HOME": str(folder.write("a-file", ""))}
    done = folder.run("verify", "--credential", org.issue(), *org.files, env=env, code=1)
    assert done.stdout == "" and "--pin-store" in done.stderr and "--no-pin-store" in done.stderr


def test_a_revoked_credential_does_not_pass_by_leaving_the_list_out(folder, org):
    token = org.issue()
    org.run("revoke", "--credential", token)
    refusal = folder.result(token, "--discovery", org.discovery)
    assert refusal["error_code"] == "DISCOVERY_FETCH_FAILED"
    ways = ["--revocation ", "--discovery-dir", "bundle", "--allow-missing-revocations"]
    assert all(way in refusal["error_message"] for way in ways)
    waived = ["--discovery", org.discovery, "--allow-missing-revocations"]
    assert "revocation was not checked" in folder.result(token, *waived)["warnings"][0]
    assert folder.verdict(token, *org.files) == "CREDENTIAL_REVOKED"
    assert folder.verdict(token, *waived) == "DISCOVERY_FETCH_FAILED"


def test_a_link_in_the_old_form_passes_only_on_request(folder, org):
    maker = Org(folder.path, "m.test")
    token = org.issue("--delegation-chain", maker.attest(org.scout, "--compat", "sdk-0.3"))
    flags = [*org.files, *maker.files]
    assert "--allow-legacy-links" in folder.result(token, *flags)["error_message"]
    assert folder.verdict(token, *flags, "--refuse-legacy-links") == "DELEGATION_INVALID"
    allowed = folder.result(token, *flags, "--allow-legacy-links")
    assert allowed["delegation_verified"] and "0.3 form" in allowed["warnings"][0]


def test_valid_is_trusted_only_from_an_issuer_that_was_named(folder, org):
    token = org.issue("--audience", "api.test")
    flags = [*org.files, "--audience", "api.test"]
    for issuers, expected in [
        ([], (True, False)),
        (["--allow-issuer", "a.test"], (True, True)),
        (["--allow-issuer", "b.test"], (False, False)),
    ]:
        result = folder.result(token, *flags, *issuers)
        assert (result["valid"], result["trusted"]) == expected
        assert any("not trusted" in text for text in result["warnings"]) == (not issuers)
    assert "not trusted" in folder.run("verify", "--credential", token, *flags, "--explain").stderr


def test_the_package_has_the_same_defaults(folder, org):
    maker = Org(folder.path, "m.test")
    folder.run("bundle", *org.files, *maker.files, "-o", "bundle.json")
    bundle = (folder.path / "bundle.json").read_bytes()
    link = maker.attest(org.scout, "--compat", "sdk-0.3")
    for token, code, waiver in [
        (org.issue("--audience", "api.test"), "AUDIENCE_MISMATCH", "allow_any_audience"),
        (org.issue("--delegation-chain", link), "DELEGATION_INVALID", "allow_legacy_links"),
    ]:
        with pytest.raises(PinproofError) as refusal:
            Verifier(issuers=["a.test"], audience=None, bundle=bundle).verify(token)
        assert refusal.value.code == code
        for issuers in (["a.test"], "any"):
            verifier = Verifier(issuers=issuers, audience=None, bundle=bundle, **{waiver: True})
            assert verifier.verify(token).trusted == (issuers != "any")
