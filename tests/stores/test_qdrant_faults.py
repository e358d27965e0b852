"""Keys, TLS, ports and failures, which take a front of our own."""

import socket

import grpc
import numpy as np
import pytest
from qdrant_client import models
from qdrant_client.grpc import GetCollectionInfoRequest, GetPoints

from pinproof.stores.qdrant import PinnedQdrant
from python.wrapped import guard_for
from servers.qdrant_front import Front
from servers.web import Answer, Web
from stores.conftest import qdrant_at
from stores.kinds import Qdrant
from stores.samples import small

SECRET = "correct-horse"


@pytest.fixture
def store(tmp_path, front):
    return Qdrant(tmp_path, front.server, "cosine")


def on_read_back(front, change):
    """Has `change` edit each point that is read with its vector."""

    def hook(_, request, context, proceed):
        response = proceed()
        if isinstance(request, GetPoints) and request.with_payload.enable:
            for point in response.result:
                change(point)
        return response

    front.hook = hook


def shift(point, ulps):
    data = point.vectors.vector.dense.data
    data[:] = (np.array(data, "f4").view("i4") + ulps).view("f4").tolist()


def test_a_key_and_tls(tmp_path, tls):
    with Front(tmp_path / "qdrant", api_key=SECRET, tls=tls.pem) as front:
        store = Qdrant(tmp_path, qdrant_at("localhost", front.port, is_tls=True))
        trust = ["--ca-cert", tls.authority]
        assert "check the API key" in store.ingest(small(2), *trust, code=2).stderr
        store.ingest(small(2), *trust, "--api-key", SECRET)
        store.environment = {"QDRANT_API_KEY": SECRET + "\n"}
        assert store.audit(*trust)["verified_ok"] == 2
        store.environment["SSL_CERT_FILE"] = str(tls.authority)
        assert store.audit()["verified_ok"] == 2

        calls = len(front.calls)
        assert "certificate" in store.audit_text("--ca-cert", tls.stranger, code=2).stderr
        store.location = f"qdrant+https://127.0.0.1:{front.port}"
        assert "certificate" in store.audit_text(code=2).stderr
        store.location = f"qdrant://localhost:{front.port}"
        assert "qdrant+https://" in store.audit_text(code=2).stderr
        assert len(front.calls) == calls


def test_a_key_that_the_server_repeats_is_not_printed(store, front):
    def hook(name, request, context, proceed):
        context.abort(grpc.StatusCode.PERMISSION_DENIED, f"no such key \x1b[2J{SECRET}")

    front.hook = hook
    error = store.audit_text("--api-key", SECRET, code=2).stderr
    assert "no such key" in error and SECRET not in error and "\x1b" not in error


def test_a_rest_port_is_told_apart(store):
    with Web(lambda _: Answer({"title": "qdrant"})) as rest:
        store.location = f"qdrant://127.0.0.1:{rest.port}"
        assert "give the gRPC port (6334" in store.audit_text(code=2).stderr


def test_the_usual_rest_port_stands_for_the_grpc_one(tmp_path):
    for port in 6333, 6334:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                pytest.skip(f"something else is using the port {port}")
    with Web(lambda _: Answer({}), port=6333), Front(tmp_path / "qdrant", port=6334):
        store = Qdrant(tmp_path, qdrant_at("127.0.0.1", 6334))
        store.ingest(small(2))
        flags = ["--collection", store.name, "--public-key", "k.pub", "--key-id", "k"]
        assert (
            '"verified_ok": 2'
            in store.run("audit-qdrant", "--url", "http://127.0.0.1:6333", *flags).stdout
        )


def test_passing_failures_are_retried_and_lasting_ones_are_no_pass(store, front):
    store.ingest(small(600))
    failures = [grpc.StatusCode.UNAVAILABLE, None, grpc.StatusCode.RESOURCE_EXHAUSTED]

    def hook(name, request, context, proceed):
        if name == "Scroll" and failures and (code := failures.pop()):
            context.abort(code, "later")
        return proceed()

    front.hook = hook
    assert store.audit()["verified_ok"] == 600 and not failures
    failures += [grpc.StatusCode.UNAVAILABLE] * 9 + [None]
    done = store.audit_text(code=2)
    assert "gave up" in done.stderr and done.stdout == ""


@pytest.mark.parametrize("fault", ["ends early", "loops"])
def test_a_scan_that_goes_wrong_is_no_pass(store, front, fault):
    store.ingest(small(600))

    def hook(name, request, context, proceed):
        if name == "Scroll" and fault == "loops":
            request.ClearField("offset")
        response = proceed()
        if name == "Scroll" and fault == "ends early":
            response.ClearField("next_page_offset")
        return response

    front.hook = hook
    cause = "ended early" if fault == "ends early" else "do not advance"
    assert cause in store.audit_text(code=2).stderr


def test_a_stale_read_is_waited_out_and_never_signed(store, front):
    store.ingest(small(1))
    stale = []
    on_read_back(
        front, lambda point: stale.append(type(point).FromString(point.SerializeToString()))
    )
    store.ingest(small(1), "--timestamp", "2026-01-01T00:00:00Z")
    shift(stale[0], 1)
    stale *= 3
    on_read_back(front, lambda point: stale and point.CopyFrom(stale.pop()))
    store.ingest([small(1)[0] | {"text": "new"}])
    assert not stale and store.audit()["verified_ok"] == 1


def test_a_vector_that_the_server_rounds_otherwise_is_signed_as_stored(store, front):
    def rescale(name, request, context, proceed):
        for operation in request.operations if name == "UpdateBatch" else []:
            for point in operation.upsert.points:
                shift(point, 2)
        return proceed()

    store.make(4)
    front.hook = rescale
    store.ingest(small(3))
    assert front.calls.count("UpdateBatch") == 2 and store.audit()["verified_ok"] == 3


def test_a_vector_that_comes_back_further_off_is_not_signed(store, front):
    store.make(4)
    on_read_back(front, lambda point: shift(point, 5))
    assert "another vector" in store.ingest(small(1), code=2).stderr
    assert front.calls.count("UpdateBatch") == 1


def test_strict_modes_limits_are_kept_to(store, front):
    def hook(name, request, context, proceed):
        if name == "Scroll" and request.limit > 10:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "Limit exceeded")
        response = proceed()
        if isinstance(request, GetCollectionInfoRequest):
            strict = response.result.config.strict_mode_config
            strict.enabled, strict.max_query_limit = True, 10
        return response

    store.make(4)
    front.hook = hook
    store.ingest(small(25))
    assert store.audit()["verified_ok"] == 25


def configured(front, change, refuse=lambda *_: None):
    """Shows a collection's settings as `change` leaves them, and lets `refuse` answer a call."""

    def hook(name, request, context, proceed):
        if refusal := refuse(name, request):
            context.abort(*refusal)
        response = proceed()
        if isinstance(request, GetCollectionInfoRequest):
            response.result.config.strict_mode_config.enabled = True
            change(response.result.config)
        return response

    front.hook = hook


def test_points_are_counted_where_exact_counts_are_forbidden(store, front):
    def refuse(name, request):
        return name == "Count" and (grpc.StatusCode.INVALID_ARGUMENT, "Exact search disabled!")

    store.make(4)
    configured(
        front,
        lambda config: setattr(config.strict_mode_config, "search_allow_exact", False),
        refuse,
    )
    store.ingest(small(300))
    assert store.audit()["total"] == 300


def test_a_write_rate_limit_is_waited_out(store, front):
    written = []

    def refuse(name, request):
        if name != "UpdateBatch":
            return None
        costs = [len(operation.upsert.points) or 1 for operation in request.operations]
        if len(costs) > 1 or sum(costs) > 10:
            return grpc.StatusCode.RESOURCE_EXHAUSTED, "request larger than rate limiter capacity"
        written.append(sum(costs))
        return len(written) == 2 and (
            grpc.StatusCode.RESOURCE_EXHAUSTED,
            "Write rate limit exceeded",
        )

    store.make(4)
    configured(
        front, lambda config: setattr(config.strict_mode_config, "write_rate_limit", 10), refuse
    )
    store.ingest(small(25))
    store.ingest(small(3))
    assert written[:4] == [10, 10, 10, 5] and store.audit()["verified_ok"] == 25


def test_a_full_quota_is_named_and_not_waited_for(store, front):
    why = "Disk usage is at 95% of total capacity"
    store.make(4)
    configured(
        front,
        lambda _: None,
        lambda name, _: name == "UpdateBatch" and (grpc.StatusCode.RESOURCE_EXHAUSTED, why),
    )
    assert why in store.ingest(small(2), code=2).stderr
    assert front.calls.count("UpdateBatch") == 1


def test_custom_shard_keys_are_read_and_not_written(store, front):
    store.ingest(small(2))
    configured(front, lambda config: setattr(config.params, "sharding_method", 1))
    assert store.audit()["intact"]
    for refused in (store.ingest(small(3), code=2), store.sign(code=2)):
        assert "custom shard keys" in refused.stderr


def test_a_pin_binds_the_collection_whichever_name_is_used(store):
    store.make(4)
    own, rows = store.name, small(3)
    alias = models.CreateAlias(collection_name=own, alias_name="live")
    store.client.update_collection_aliases([models.CreateAliasOperation(create_alias=alias)])
    pinned = PinnedQdrant(store.client, guard_for(store, on_bad="raise"))
    for name, row in zip([own, "live"], rows, strict=False):
        store.name = name
        store.ingest([row])
    pinned.upsert(
        "live", [models.PointStruct(id=1, vector=rows[2]["vector"], payload={"text": "t"})]
    )
    for name in (own, "live"):
        store.name = name
        report = store.audit()
        assert (report["collection"], report["verified_ok"]) == (own, 3)
        assert len(pinned.scroll(store.name)[0]) == 3
