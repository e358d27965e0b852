"""What a guard keeps of an issuer's documents: through a rotation, and behind a CDN."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from fleet.proxies import status
from fleet.rig import bearer, guard, server
from identities import DISCOVERY, REVOCATIONS, Authority, Folder, Org, wait_for
from servers.web import Answer, Web


@pytest.fixture
def org(tmp_path):
    return Org(tmp_path, "a.test")


@pytest.fixture
def authority(tmp_path):
    return Authority(Folder(tmp_path))


def issue(org):
    return org.issue("--audience", "api.test")


def ask(asked, token):
    return status(asked.port, "/verify", bearer(token))


def cdn(org, authority, headers):
    """Serves the domain's files, and the list with these headers."""

    def answer(request):
        own = headers if request.path == REVOCATIONS else {}
        return Answer((org.path / f"public{request.path}").read_bytes(), headers=own)

    return Web(answer, authority.issue(org.domain))


def test_a_key_can_sign_as_soon_as_it_is_made(tmp_path, org, authority):
    certificate, key = authority.issue(org.domain)
    with (
        server(org, "--tls-cert", certificate, "--tls-key", key) as site,
        guard(tmp_path, *authority.route(org.domain, site.port)) as asked,
        ThreadPoolExecutor(8) as pool,
    ):
        old = issue(org)
        assert ask(asked, old) == 200
        for _ in "12":
            org.run("rotate")
            tokens = [issue(org), old] * 8
            assert set(pool.map(lambda token: ask(asked, token), tokens)) == {200}


def test_a_key_that_the_first_refetch_misses_is_found_by_the_second(tmp_path, org, authority):
    with (
        cdn(org, authority, {}) as web,
        guard(tmp_path, *authority.route(org.domain, web.port)) as asked,
    ):
        assert ask(asked, issue(org)) == 200
        stale = [Answer(org.discovery.read_bytes())]
        org.run("rotate")
        web.hook = lambda _, proceed: stale.pop() if stale else proceed()
        assert ask(asked, issue(org)) == 200 and not stale


def test_unknown_keys_cause_a_bounded_number_of_fetches(tmp_path, org, authority):
    impostor = Org(Folder(tmp_path / "other").path, org.domain)
    impostor.run("rotate")
    unknown = issue(impostor)
    with (
        cdn(org, authority, {}) as web,
        guard(tmp_path, *authority.route(org.domain, web.port)) as asked,
    ):
        assert {ask(asked, unknown) for _ in range(100)} == {401}
        assert ask(asked, issue(org)) == 200
    # The first, the six that are saved up, and what a slow machine may earn meanwhile.
    assert [request.path for request in web.requests].count(DISCOVERY) <= 10


@pytest.mark.parametrize(
    ("age", "statuses"),
    [
        ("0", [200, 200]),
        ("300", [200, 401]),
        ("0, 300", [200, 401]),
        ("86400", [503, 503]),
        ("9" * 30, [503, 503]),
    ],
)
def test_a_lists_age_counts_against_its_lifetime(tmp_path, org, authority, age, statuses):
    with (
        cdn(org, authority, {"Cache-Control": "max-age=300", "Age": age}) as web,
        guard(tmp_path, *authority.route(org.domain, web.port)) as asked,
    ):
        token = issue(org)
        before = ask(asked, token)
        org.run("revoke", "--credential", token)
        # Even a list with no time left is kept for a few seconds, but not for its max-age.
        assert before == statuses[0] and wait_for(lambda: ask(asked, token) == statuses[1])
