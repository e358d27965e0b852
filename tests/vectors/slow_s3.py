"""A build with the feature `s3`, against SeaweedFS on loopback: `cargo xtask test-s3`."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack

import lancedb
import pytest
from pyarrow.fs import S3FileSystem

from support import MODEL, found, rows


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    # With credentials given, no client goes looking for them elsewhere.
    settings = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "REGION": "us-east-1"}
    settings |= {"ENDPOINT": endpoint, "ALLOW_HTTP": "true", "EC2_METADATA_DISABLED": "true"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    command = [
        os.environ["WEED"],
        "server",
        "-s3",
        f"-dir={tmp_path}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
    ]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            s3 = S3FileSystem(
                endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True
            )
            for attempts_left in reversed(range(60)):
                try:
                    s3.create_dir("pinproof")
                    break
                except OSError:
                    assert attempts_left and server.poll() is None
                    time.sleep(1)
            yield "s3://pinproof/db"
        finally:
            server.kill()


def test_a_table_in_object_storage_is_ingested_signed_searched_and_audited(bench, bucket):
    records, table = rows(3000), [bucket, "--table", "docs"]
    signer, trust = (
        ["--model", MODEL, "--private-key", "k.priv"],
        ["--public-key", "k.pub", "--json"],
    )
    for _ in range(2):
        bench.run("ingest", *table, "--chunks", bench.jsonl(records[:2000]), *signer)
    lancedb.connect(bucket).open_table("docs").add(records[2000:])
    bench.run("sign", *table, *signer, "--trust-unpinned")
    assert json.loads(bench.run("audit", *table, *trust).stdout)["verified_ok"] == 3000

    lancedb.connect(bucket).open_table("docs").update("id = 'r7'", {"text": "edited"})
    query = ["--vector", bench.write("q.json", json.dumps(records[7]["vector"]))]
    for command in (["audit"], ["search", *query]):
        report = json.loads(bench.run(*command, *table, *trust, code=1).stdout)
        assert found(report) == [("r7", "SOURCE_MISMATCH")]


def test_a_reader_follows_a_seal_in_object_storage(bench, bucket):
    s3 = S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT"], region="us-east-1")
    for count in (30, 40):
        bench.ingest(rows(count), "--seal", "docs.seal")
        for file in [*bench.folder.glob("docs.seal.log/*"), *bench.folder.glob("docs.seal*")]:
            if file.is_file():
                with s3.open_output_stream(f"pinproof/{file.relative_to(bench.folder)}") as out:
                    out.write(file.read_bytes())
        assert bench.audit("--seal", "s3://pinproof/docs.seal")["verified_ok"] == count
