"""An issuer's documents that are replaced while a guard is judging its agents."""

import pytest

from faults.services import AUDIENCE, forward_auth, guard, serve_with_tls, stream, wait_for_each
from identities import DISCOVERY, REVOCATIONS, wait_for
from servers.web import Answer, Web


@pytest.mark.parametrize("source", ["bundle", "forward_auth", "axum"])
def test_a_guard_admits_every_good_request_and_hears_of_each_revocation(
    folder, org, authority, serve, source
):
    good, *doomed = (org.issue("--audience", AUDIENCE) for _ in range(4))
    bundle = org.path / "bundle.json"

    def publish():
        org.run("bundle", *org.files, "-o", bundle)

    publish()
    if source == "bundle":
        starting = forward_auth(folder, [org.domain], "--trust-bundle", bundle)
    else:
        # With nothing cached, fetches are always under way as the documents change.
        ages = ["--discovery-max-age", 0, "--revocation-max-age", 0]
        ports = {org.domain: serve_with_tls(serve, org, authority, *ages).port}
        starting = guard(source, folder, authority, [org.domain], ports)
    with starting as service, stream(service, [{"token": good}] * 4) as seen:
        for token in doomed:
            assert service.ask(token).status == 200
            # So that the new list is signed by a key which only the new document has.
            org.run("rotate")
            org.run("revoke", "--credential", token)
            publish()
            wait_for(lambda token=token: b"CREDENTIAL_REVOKED" in service.ask(token).body)
            wait_for_each(seen)
    assert [
        response.body for responses in seen for response in responses if response.status != 200
    ] == []


def test_a_rotation_between_a_guards_two_fetches_refuses_no_one(folder, org, authority):
    token = org.issue("--audience", AUDIENCE)

    def answer(request):
        document = (org.path / f"public{request.path}").read_bytes()
        if len(web.requests) == 1:
            org.run("rotate")
            org.run("revoke", "--refresh")
        return Answer(document)

    with (
        Web(answer, authority.issue(org.domain)) as web,
        guard("forward_auth", folder, authority, [org.domain], {org.domain: web.port}) as service,
    ):
        assert service.ask(token).status == 200
    assert [request.path for request in web.requests[:2]] == [DISCOVERY, REVOCATIONS]
