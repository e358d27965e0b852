"""The files of a seal that advances: its log, its index, its keys and its readers."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from servers.web import Answer, Web
from support import ROOT, Bench, found, rows
from vectors.test_seal import ring

SEAL, QUERY = ["--seal", "docs.seal"], [1] * 4


@pytest.fixture
def live(bench):
    """Forty rows at seal 7, by way of a full seal of none, two writes and a deletion."""
    bench.ingest(rows(30), *SEAL)
    bench.ingest(rows(41)[25:], *SEAL)
    bench.unseal("r40")
    return bench


def saved(bench):
    """Gives a function that puts the table and the seal's files back as they are now."""
    names = ["db", "docs.seal", "docs.seal.log", "docs.seal.index"]
    shutil.copytree(bench.folder, old := bench.folder / "old", ignore=shutil.ignore_patterns("old"))

    def put_back(names=names):
        for name in names:
            shutil.rmtree(bench.folder / name, ignore_errors=True)
            (shutil.copytree if (old / name).is_dir() else shutil.copy)(
                old / name, bench.folder / name
            )

    return put_back


@pytest.mark.parametrize("damage", ["absent", "junk", "pipe", "stale", "forged", "view"])
def test_the_index_is_only_a_cache(live, damage):
    index, put_back = live.folder / "docs.seal.index", saved(live)
    live.ingest([rows(1)[0] | {"text": "new"}], *SEAL)
    live.table().delete("id = 'r1'")
    if damage in ("absent", "junk", "pipe"):
        index.unlink()
        {"absent": str, "junk": lambda path: path.write_text("junk" * 999), "pipe": os.mkfifo}[
            damage
        ](index)
    elif damage == "stale":
        put_back([index.name])
    else:
        forge = "UPDATE nodes SET node = CAST(x'0200' AS BLOB) WHERE substr(node, 1, 1) = x'02'"
        endless = """DROP TABLE nodes; CREATE VIEW nodes AS WITH RECURSIVE n(hash, node) AS
            (SELECT 1, 1 UNION ALL SELECT hash + 1, 1 FROM n) SELECT * FROM n"""
        with closing(sqlite3.connect(index)) as database:
            database.executescript(forge if damage == "forged" else endless)
    for _ in range(2):
        live.search(QUERY, *SEAL)
        assert ("r1", "ROW_MISSING") in found(live.audit(*SEAL, code=1))
        live.ingest(rows(45)[41:], *SEAL)
    live.unseal("r1")
    # With the list gone too, only the writer's own index can have answered.
    (live.folder / "docs.seal.rows").unlink()
    live.environment["XDG_STATE_HOME"] = str(live.folder / "another")
    assert live.audit(*SEAL)["verified_ok"] == 43


def test_a_rollback_of_everything_is_refused_by_readers_and_by_the_writer(live):
    put_back = saved(live)
    live.unseal("r0")
    put_back()
    assert found(live.audit(*SEAL, code=1)) == [(None, "SEAL_STALE")]
    assert "SEAL_STALE" in live.ingest(rows(50)[45:], *SEAL, code=2).stderr
    assert len(live.rows()) == 40


def test_a_writer_takes_a_seal_that_was_put_back_up_to_its_log(live):
    put_back = saved(live)
    live.unseal("r0")
    put_back(["docs.seal"])
    live.ingest(rows(42)[41:], *SEAL, "--no-seal-state")
    assert live.audit(*SEAL)["seal"]["sequence"] == 11


@pytest.mark.parametrize("hides_log", [False, True])
def test_a_fork_is_refused_however_far_it_has_got(live, hides_log):
    put_back = saved(live)
    live.unseal("r0")
    put_back()
    for id in ("r1", "r2", "r3"):
        live.unseal(id, flags=["--no-seal-state"])
    if hides_log:
        (live.folder / "docs.seal.log" / "10.jsonl").unlink()
    assert found(live.audit(*SEAL, code=1)) == [(None, "SEAL_FORKED")]


def test_an_update_keeps_no_value_of_a_row_that_was_put_back(bench):
    bench.ingest([row | {"acl": "everyone"} for row in rows(2)], *SEAL)
    put_back = saved(bench)
    bench.ingest([rows(1)[0] | {"acl": "staff"}], *SEAL)
    bench.ingest([rows(1)[0] | {"text": "honest"}], *SEAL)
    put_back(["db"])
    assert "the seal has another pin" in bench.ingest(rows(1), *SEAL, code=2).stderr


def test_a_first_seal_is_started_only_for_a_new_table(live):
    assert "`vectorpin seal`" in live.ingest(rows(1), "--seal", "typo", code=2).stderr
    assert "`vectorpin seal`" in live.sign("--seal", "typo", code=2).stderr
    shutil.rmtree(live.folder / "db")
    assert "has had seal 7" in live.ingest(rows(1), "--seal", "typo", code=2).stderr
    assert not (live.folder / "typo").exists() and not (live.folder / "db").exists()


def test_a_job_that_is_refused_starts_no_seal(bench):
    bare = [{"id": row["id"], "vector": row["vector"]} for row in rows(2)]
    bench.ingest(bare, *SEAL, code=2)
    assert not list(bench.folder.glob("docs.seal*"))
    bench.ingest(bare, *SEAL, "--no-source")
    assert bench.audit(*SEAL, "--no-source")["verified_ok"] == 2


def test_a_seal_shows_that_a_table_with_no_pins_was_signed(bench):
    bench.ingest([row | {"url": "good"} for row in rows(2)], *SEAL)
    planted = [*bench.rows(), rows(3)[2]]
    bench.rewrite([row | {"url": "evil", "vectorpin": None} for row in planted])
    bench.environment["XDG_STATE_HOME"] = str(bench.folder / "another")
    before = (bench.folder / "docs.seal").read_bytes()
    assert "no pin" in bench.ingest(rows(1), *SEAL, code=2).stderr
    assert bench.sign_json(*SEAL, code=1)["stopped"]
    assert (bench.folder / "docs.seal").read_bytes() == before


def test_a_lock_that_is_a_pipe_is_an_error(live):
    (live.folder / "docs.seal.lock").unlink()
    os.mkfifo(live.folder / "docs.seal.lock")
    assert "not a regular file" in live.unseal("r0", code=2).stderr


def test_rows_and_seal_can_have_keys_of_their_own(bench):
    bench.key("sealer")
    keys, sealer = ring(bench, k={"seals": False}, sealer={}), ["--seal-key", "sealer.priv"]
    bench.ingest(rows(3), *SEAL, *sealer, *keys)
    assert "may not" in bench.ingest(rows(4), *SEAL, *keys, code=2).stderr
    assert "--keyring" in bench.ingest(rows(4), *SEAL, code=2).stderr
    bench.unseal("r0", flags=sealer)
    report = bench.audit(*SEAL, *keys, key=None)
    assert (report["total"], report["seal"]["kid"], report["signatures_presumed"]) == (
        2,
        "sealer",
        True,
    )


def test_the_settings_of_a_collection_advance_its_seal(bench):
    settings = 'location = "db"\ntable = "docs"\nmodel = "m"\nseal = "docs.seal"\n'
    config = [
        "--config",
        bench.write("docs.toml", settings + 'private_key = "k.priv"\npublic_key = "k.pub"'),
    ]
    bench.run("ingest", *config, "--chunks", bench.jsonl(rows(3)))
    bench.run("delete", *config, "--id", "r0")
    assert "as in seal 5" in bench.run("audit", *config).stdout


def test_the_log_and_the_index_are_no_more_public_than_the_row_list(bench):
    bench.ingest(rows(3))
    bench.seal()
    (bench.folder / "docs.seal.rows").chmod(0o640)
    shutil.rmtree(bench.folder / "docs.seal.log")
    (bench.folder / "docs.seal.index").unlink()
    bench.unseal("r0")
    modes = [
        (bench.folder / f"docs.seal.{ending}").stat().st_mode & 0o777 for ending in ("log", "index")
    ]
    assert modes == [0o750, 0o640]


def test_a_reader_follows_over_http_and_fetches_the_list_once(live):
    def answer(request):
        file = live.folder / request.path[1:]
        is_served = file.is_file() and request.query == {"token": ["hunter2"]}
        return Answer(file.read_bytes()) if is_served else Answer(b"", 403)

    with Web(answer) as web:
        url = f"http://127.0.0.1:{web.port}/docs.seal?token=hunter2"
        for id in ("r0", "r1"):
            live.search(QUERY, "--seal", url)
            live.unseal(id)
        assert live.audit("--seal", url)["verified_ok"] == 38
        assert [request.path for request in web.requests].count("/docs.seal.rows") == 1
        assert "from a file" in live.ingest(rows(1), "--seal", url, code=2).stderr
        trust = ["--public-key", "k.pub", "--seal", url, "--dry-run"]
        assert "can lag" in live.run("quarantine", *live.place(), *trust, code=2).stderr
        refusal = live.audit_text("--seal", url.replace("docs", "other"), code=2).stderr
        assert "no seal there" in refusal and "hunter2" not in refusal


def test_a_reader_follows_through_the_client_for_object_stores(live):
    uri = f"file-object-store://{live.folder}/docs.seal"
    live.table().delete("id = 'r0'")
    assert ("r0", "ROW_MISSING") in found(live.audit("--seal", uri, code=1))


@pytest.mark.parametrize("step", ["seal", "delete"])
def test_a_released_seal_becomes_version_2_in_one_step(tmp_path, step):
    shutil.copytree(ROOT / "test-vectors/released/96f9870", tmp_path, dirs_exist_ok=True)
    bench, seal = Bench(tmp_path), tmp_path / "covered.seal"
    old = json.loads(seal.read_text())
    place = ["covered.parquet", "--table", old["collection"], "--seal-state", "seal-state.json"]
    audit = ["audit", *place, "--public-key", "old.pub", "--seal", seal.name, "--allow-uncovered"]
    bench.run(*audit)
    first = json.loads((tmp_path / "covered.seal.rows").read_text().splitlines()[0])["id"]
    flags = {"seal": ["--allow-uncovered", "--output"], "delete": ["--id", first, "--seal"]}[step]
    upgrade = [step, *place, "--private-key", "old.priv", *flags, seal.name]
    for name in ("covered.seal.index", "covered.seal.log"):
        bench.write(name, "mine")
        assert "needs this name" in bench.run(*upgrade, code=2).stderr
        assert (tmp_path / name).read_text() == "mine"
        (tmp_path / name).unlink()
    bench.run(*upgrade)
    new = json.loads(seal.read_text())
    assert (new["pinproof_seal_version"], new["count"]) == (2, old["count"] - (step == "delete"))
    bench.run(*audit)
