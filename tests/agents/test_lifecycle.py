"""The operator's guide, end to end, over real TLS on loopback."""

import http.client
import json
import ssl

from identities import DISCOVERY, REVOCATIONS, Org, wait_for


class Hosted(Org):
    def host(self, serve, authority):
        certificate, key = authority.issue(self.domain)
        self.port = serve(self, "--tls-cert", certificate, "--tls-key", key).port
        self.route = authority.route(self.domain, self.port)
        self.context = ssl.create_default_context(cafile=authority.certificate)
        self.context.check_hostname = False
        self.context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return self

    def get(self, path):
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self.context)
        connection.request("GET", path)
        return connection.getresponse().read()

    def publish(self):
        files = [self.discovery.read_bytes(), self.revocations.read_bytes()]
        wait_for(lambda: [self.get(DISCOVERY), self.get(REVOCATIONS)] == files)


def test_init_serve_issue_verify_delegate_rotate_revoke_and_no_way_back(folder, serve, authority):
    org, maker = (
        Hosted(folder.path, name).host(serve, authority) for name in ("a.test", "maker.test")
    )
    flags = [*org.route, *maker.route, "--pin-store", "pins.json", "--audience", "api.test"]
    assert "Errors: 0" in folder.run("check", "a.test", *org.route).stdout

    first = org.issue("--audience", "api.test")
    result = folder.result(first, *flags, "--allow-issuer", "a.test")
    assert (result["agent_id"], result["key_pinning"]["status"], result["warnings"]) == (
        org.scout,
        "first_use",
        [],
    )

    assert folder.verdict(first, *flags, "--require-maker", "maker.test") == "DELEGATION_INVALID"
    delegated = org.issue("--delegation-chain", maker.attest(org.scout))
    result = folder.result(delegated, *flags, "--require-maker", "maker.test")
    assert result["delegation_chain"] == [
        {"domain": "maker.test", "role": "maker", "verified": True}
    ]

    org.run("rotate")
    org.publish()
    second = org.issue()
    assert folder.result(second, *flags)["key_pinning"]["status"] == "rotated"
    assert folder.verdict(first, *flags) == "OK"

    old_list = org.revocations.read_bytes()
    org.run("revoke", "--credential", second)
    org.publish()
    assert folder.verdict(second, *flags) == "CREDENTIAL_REVOKED"

    org.revocations.write_bytes(old_list)
    org.publish()
    assert "older than one seen before" in folder.result(second, *flags)["error_message"]
    assert folder.verdict(second, *org.route, "--no-pin-store") == "OK"


def test_a_domain_recovers_from_a_stolen_key_with_its_standby_key(folder, serve, authority):
    org = Hosted(folder.path, "a.test").host(serve, authority)
    flags, stolen = [*org.route, "--pin-store", "pins.json"], org.issue()
    before = [path.read_bytes() for path in (org.discovery, org.revocations)]
    assert folder.verdict(stolen, *flags) == "OK"

    org.run("rotate", "--endorse-with", org.standby)
    assert org.run("revoke", "--key", org.kid, "--reason", "key_compromise").stderr == ""
    org.publish()
    assert folder.result(org.issue(), *flags)["key_pinning"]["status"] == "rotated"
    assert "has revoked it" in folder.result(stolen, *flags)["error_message"]
    [record] = json.loads((folder.path / "pins.json").read_bytes())
    assert org.kid not in [key["kid"] for key in record["pinned_keys"]]

    org.discovery.write_bytes(before[0])
    org.revocations.write_bytes(before[1])
    org.publish()
    assert folder.verdict(stolen, *flags) == "KEY_REVOKED"


def test_forgetting_the_standby_key_is_pointed_out_and_can_be_made_good(folder, org):
    flags = [*org.files, "--pin-store", "pins.json"]
    assert folder.verdict(org.issue(), *flags) == "OK"
    assert (
        "rotate" in org.run("revoke", "--key", org.kid, "--reason", "key_compromise", code=1).stderr
    )
    org.run("rotate")
    assert (
        "--endorse-with" in org.run("revoke", "--key", org.kid, "--reason", "key_compromise").stderr
    )
    assert "by way of a compromised key" in org.run("check").stdout
    assert folder.verdict(org.issue(), *flags) == "KEY_PIN_MISMATCH"

    org.run("rotate", "--endorse-with", org.standby)
    org.run("revoke", "--refresh")
    assert folder.verdict(org.issue(), *flags) == "OK"


def test_with_every_key_gone_verifiers_pin_a_new_one_by_its_thumbprint(folder, org):
    store = ["--pin-store", "pins.json"]
    assert folder.verdict(org.issue(), *org.files, *store) == "OK"
    org.key.unlink()
    org.standby.unlink()
    thumbprint = org.run("rotate", "--unendorsed").stdout.split("must pin ")[1][:64]
    for key in org.document()["public_keys"][:2]:
        org.run("revoke", "--key", key["kid"], "--reason", "key_compromise")
    org.run("rotate", "--standby", "--unendorsed")
    org.run("check")
    assert folder.verdict(org.issue(), *org.files, *store) == "KEY_PIN_MISMATCH"
    folder.run("pins", "repin", "a.test", "--thumbprint", thumbprint, *org.files, *store)
    assert folder.verdict(org.issue(), *org.files, *store) == "OK"
