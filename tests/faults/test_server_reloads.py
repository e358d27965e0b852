"""Documents that are replaced while the server is answering a stream of requests."""

from faults.services import Service, stream
from identities import DISCOVERY, REVOCATIONS, wait_for


def test_the_server_answers_every_request_with_a_whole_document_and_never_goes_back(org, serve):
    server, paths = serve(org), [DISCOVERY, REVOCATIONS] * 2
    service = Service(server.process, server.port, DISCOVERY)
    versions = {DISCOVERY: [], REVOCATIONS: []}

    def note():
        for path, all in versions.items():
            all.append((org.path / f"public{path}").read_bytes())

    def is_current():
        return all(
            got[-1].body == versions[path][-1] for path, got in zip(paths, seen, strict=True)
        )

    note()
    with stream(service, [{"path": path} for path in paths]) as seen:
        for edit in [
            ["agent", "add", "clerk", "--capabilities", "read:codebase"],
            ["revoke", "--jti", "lost"],
            ["rotate"],
            ["revoke", "--key", org.kid, "--reason", "superseded"],
        ]:
            org.run(*edit)
            note()
            wait_for(is_current)
    for path, responses in zip(paths, seen, strict=True):
        assert {response.status for response in responses} == {200}
        order = [versions[path].index(response.body) for response in responses]
        assert order == sorted(order) and len(set(order)) == len(set(versions[path]))
        tags = {(response.headers["etag"], response.body) for response in responses}
        assert len(tags) == len(dict(tags)) == len(set(order))
