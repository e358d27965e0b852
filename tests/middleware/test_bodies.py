"""The body of a bound credential's request, in each guard that sees one."""

import asyncio
import base64
import hashlib

import httpx
import pytest

from middleware.test_statuses import PREFLIGHT, bearer, bound, token

in_process = pytest.mark.parametrize("service", ["axum", "fastapi", "express"], indirect=True)
# Long enough to come in many pieces.
LONG = b"0123456789" * 100_000


def signed(world, service, body):
    request = service.build_request("POST", "/notes", content=body)
    headers = dict(next(bound(world, service).auth_flow(request)).headers)
    del headers["content-length"]
    return headers


def outcome(service, headers, body):
    response = service.post("/notes", headers=headers, content=body)
    return response.content if response.status_code == 200 else response.json()["error_code"]


def pieces(body):
    return (body[start : start + 70_000] for start in range(0, len(body), 70_000))


@in_process
def test_a_signature_passes_once_and_only_with_its_own_body(world, service):
    headers = signed(world, service, b"pay 1")
    other = f"sha-256=:{base64.b64encode(hashlib.sha256(b'pay 9').digest()).decode()}:"
    stripped = {name: value for name, value in headers.items() if name != "content-digest"}
    for sent, body in [
        (headers, b"pay 9"),
        (headers, b"pay 10"),
        (headers, b""),
        (headers | {"content-digest": other}, b"pay 9"),
        (stripped, b"pay 9"),
    ]:
        assert outcome(service, sent, body) == "POSSESSION_NOT_PROVED"
    assert [outcome(service, headers, b"pay 1") for _ in "12"] == [b"pay 1", "REPLAYED"]


@in_process
def test_no_body_can_be_added(world, service):
    headers = signed(world, service, b"")
    for body in (b"x", pieces(b"x")):
        assert outcome(service, headers, body) == "POSSESSION_NOT_PROVED"
    assert outcome(service, headers, b"") == b""


@in_process
def test_the_handler_gets_the_whole_of_a_streamed_body(world, service):
    for body in (LONG, b"x", b""):
        assert outcome(service, signed(world, service, body), pieces(body)) == body
    assert service.post("/notes", content=pieces(LONG), auth=bound(world, service)).content == LONG
    assert outcome(service, signed(world, service, LONG), LONG + b"!") == "POSSESSION_NOT_PROVED"


@in_process
def test_of_copies_that_race_one_passes(world, service):
    headers = signed(world, service, b"pay 1")

    async def race():
        async with httpx.AsyncClient(base_url=service.base_url, trust_env=False) as client:
            copies = [client.post("/notes", headers=headers, content=b"pay 1") for _ in range(8)]
            return sorted(response.status_code for response in await asyncio.gather(*copies))

    assert asyncio.run(race()) == [200] + [401] * 7


@pytest.mark.parametrize("service", ["express"], indirect=True)
def test_express_with_a_guard_that_is_mounted_twice_or_after_a_parser(world, service):
    assert service.get("/code/no/such/file", auth=bound(world, service)).status_code == 404
    response = service.post("/admin/parsed", content=b"x", auth=bound(world, service, "boss"))
    assert response.status_code == 500


@pytest.mark.parametrize("kind", ["fastapi", "express"])
def test_the_options_for_bodies_and_preflights(world, start, kind):
    service = start(kind, max_body_bytes=5, allow_unsigned_body=True, allow_preflight=False)
    assert outcome(service, signed(world, service, b"12345"), b"12345") == b"12345"
    assert outcome(service, signed(world, service, b"123456"), b"123456") == "BODY_TOO_LARGE"
    assert outcome(service, signed(world, service, b"1"), b"2") == "POSSESSION_NOT_PROVED"
    # Neither of these is held in memory, so the limit does not apply.
    assert outcome(service, signed(world, service, b""), LONG) == LONG
    assert outcome(service, bearer(token(world.org)), LONG) == LONG
    assert service.options("/notes", headers=PREFLIGHT).status_code == 401
