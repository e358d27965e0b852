"""The Ray stages, on a local cluster of a head and two worker nodes."""

import base64
import os
import secrets
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import lance
import pyarrow as pa
import pytest
import ray
from ray.cluster_utils import Cluster
from wrapped import guard_for, refused

from pinproof import PinproofError
from pinproof import ray as stages
from pinproof.seals import Seal
from pinproof.stores import Guard
from pinproof.vectorpin import Signer
from support import MODEL, ROOT, Bench, rows

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
CHECKS, PARTS = ["--model", MODEL], {"part_rows": 700}


def spawn_without_hooks(command, *, preexec_fn, **options):
    return subprocess.Popen(command, **options)


@pytest.fixture(scope="module")
def logs():
    """Starts the cluster, whose head runs no task, and gives the folder of all that it writes."""
    # Ray's sockets go there, and their paths must be short.
    folder = tempfile.mkdtemp(prefix="ray")
    with pytest.MonkeyPatch.context() as patch:
        # Ray's dashboard asks the clouds' metadata addresses where it runs, even with usage
        # statistics and the dashboard both turned off. So its process is never started.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        # With `preexec_fn`, each child first runs the fork hooks of all that earlier tests loaded,
        # and Lance is not safe to fork.
        patch.setattr("ray._private.services.ConsolePopen", spawn_without_hooks)
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("PYTHONPATH", str(ROOT / "bindings/python"), prepend=os.pathsep)
        node = {"node_ip_address": "127.0.0.1", "object_store_memory": 200 << 20}
        cluster = Cluster()
        cluster.add_node(num_cpus=0, include_dashboard=False, **node)
        assert not list(Path(folder).rglob("dashboard.log"))
        for _ in range(2):
            cluster.add_node(num_cpus=1, **node)
        ray.init(address=cluster.address)
        yield Path(folder)
        ray.shutdown()
        cluster.shutdown()
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def bench(tmp_path, logs):
    """An unsigned table of three fragments, less one row."""
    bench, all = Bench(tmp_path), [row | {"url": "u"} for row in rows(3000)]
    table = bench.create(all[:1000])
    table.add(all[1000:2500])
    table.add(all[2500:])
    table.delete("id = 'r1200'")
    bench.uri = tmp_path / "db/docs.lance"
    return bench


def test_the_report_and_the_root_are_those_of_a_single_run(bench, tmp_path):
    guard = guard_for(bench, cover=["url"])
    assert stages.sign_table(guard, bench.uri) == bench.table().version
    single = bench.seal(*CHECKS, "--no-seal-state", output="single.seal")
    assert single["audit"]["verified_ok"] == 2999
    made = stages.seal_table(guard, bench.uri, tmp_path / "docs.seal", **PARTS)
    assert (made.seal["root"], made.audit.json) == (single["seal"]["root"], single["audit"])

    sealed, version = replace(guard, seal=Seal.open(tmp_path / "docs.seal")), bench.table().version
    # Workers have none of the seal's rows, so they check every signature.
    checked = {"signatures_presumed": False}
    intact = bench.audit("--seal", "docs.seal", *CHECKS) | checked
    table = bench.table()
    table.delete("id = 'r5'")
    table.update("id = 'r2000'", {"url": "evil"})
    table.add(table.to_arrow().slice(0, 1))
    report = stages.audit_table(sealed, bench.uri, **PARTS)
    assert len(report.findings) == 6
    assert report.json == bench.audit("--seal", "docs.seal", *CHECKS, code=1) | checked
    assert stages.audit_table(sealed, bench.uri, version=version, **PARTS).json == intact


def test_both_workers_sign_with_a_key_that_they_load_themselves(bench, tmp_path):
    def load_signer():
        import time

        (tmp_path / f"node-{ray.get_runtime_context().get_node_id()}").touch()
        # Holds this worker until the other has a task too.
        for _ in range(1200):
            if len(list(tmp_path.glob("node-*"))) < 2:
                time.sleep(0.05)
        return Signer((tmp_path / "k.priv").read_bytes(), "k")

    stages.sign_table(Guard(model=MODEL), bench.uri, load_signer=load_signer)
    assert len(list(tmp_path.glob("node-*"))) == 2 and bench.audit()["verified_ok"] == 2999
    with refused("has pins"):
        stages.sign_table(guard_for(bench), bench.uri)


@pytest.mark.parametrize(
    "fault", [lambda parts: parts[1:], lambda parts: [*parts, parts[0]]], ids=["lost", "twice"]
)
def test_a_lost_or_repeated_part_is_an_error(bench, tmp_path, monkeypatch, fault):
    spread, guard, version = stages._map_on_workers, guard_for(bench), bench.table().version
    monkeypatch.setattr(stages, "_map_on_workers", lambda work, items: spread(work, fault(items)))
    with refused("PARTS_INVALID"):
        stages.sign_table(guard, bench.uri)
    assert bench.table().version == version
    bench.sign()
    with refused("PARTS_INVALID"):
        stages.audit_table(guard, bench.uri, **PARTS)
    with refused("PARTS_INVALID"):
        stages.seal_table(guard, bench.uri, tmp_path / "docs.seal", **PARTS)
    assert not list(tmp_path.glob("docs.seal*"))


@pytest.mark.parametrize(
    "write",
    [lambda table: table.add(rows(1)), lambda table: table.delete("id = 'r0'")],
    ids=["append", "delete"],
)
def test_a_write_during_signing_is_never_undone(bench, monkeypatch, write):
    spread, count = stages._map_on_workers, []

    def meanwhile(work, items):
        write(bench.table())
        count.append(bench.table().count_rows())
        return spread(work, items)

    monkeypatch.setattr(stages, "_map_on_workers", meanwhile)
    with pytest.raises(OSError, match="(?i)conflict"):
        stages.sign_table(guard_for(bench), bench.uri)
    assert [bench.table().count_rows()] == count and "vectorpin" not in bench.table().schema.names


def test_a_row_that_cannot_be_signed_is_named_and_nothing_is_committed(bench):
    bench.table().update("id = 'r1100'", values_sql={"text": "CAST(NULL AS STRING)"})
    with refused('fragment .*"r1100"'):
        stages.sign_table(guard_for(bench), bench.uri)
    assert "vectorpin" not in bench.table().schema.names


def test_the_key_is_in_no_log_even_when_a_task_fails(bench, logs, capfd):
    guard, table = guard_for(bench), lance.dataset(bench.uri).to_table()
    stage = stages.Sign(guard, "docs")
    signed = ray.data.from_arrow(table).map_batches(stage, batch_format="pyarrow")
    bench.create(pa.concat_tables(signed.iter_batches(batch_format="pyarrow")))
    assert bench.audit()["verified_ok"] == 2999
    with pytest.raises(Exception, match="no text column") as raised:
        broken = ray.data.from_arrow(table.drop_columns("text"))
        broken.map_batches(stage, batch_format="pyarrow").materialize()

    seed = guard.signer.private_key_bytes()
    spellings = [seed, seed.hex().encode(), repr(seed)[2:-1].encode(), base64.b64encode(seed)[:40]]
    files = [path.read_bytes() for path in logs.rglob("*") if path.is_file()]
    assert any(b"MapBatches(Sign)" in file for file in files)
    for text in [*files, *(output.encode() for output in (*capfd.readouterr(), str(raised.value)))]:
        assert not any(spelling in text for spelling in spellings)


def test_ray_never_has_the_key_and_a_worker_elsewhere_is_told_how_to_get_it(
    bench, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    guard = guard_for(bench)
    sent = ray.cloudpickle.dumps(stages.Sign(guard, "docs"))
    [pad] = tmp_path.glob("pinproof-*")
    assert guard.signer.private_key_bytes() not in sent + pad.read_bytes()
    assert pad.stat().st_mode & 0o077 == 0
    rows = bench.table().to_arrow().slice(0, 2)
    assert len(ray.cloudpickle.loads(sent).pins(rows)) == 2
    pad.unlink()
    with pytest.raises(PinproofError, match="give load_signer"):
        ray.cloudpickle.loads(sent).pins(rows)
