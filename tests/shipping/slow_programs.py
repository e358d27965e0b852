"""Installs the programs outside the checkout, as users do, and has each do its main job."""

import json
import os
import subprocess
import tarfile
import tomllib
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import pytest

import identities
from identities import DISCOVERY, Org, Server
from support import MINILM, MODEL, ROOT, Bench
from trails.running import Gate

PACKAGES = [
    "pinproof-agentgate",
    "pinproof-agentpin",
    "pinproof-agentpin-server",
    "pinproof-vectorpin",
]
TARGET = Path(os.environ["CARGO_TARGET_DIR"])


def cargo(*args, cwd, protoc=os.environ["PROTOC"]):
    environment = os.environ | {"PROTOC": protoc}
    return subprocess.check_output(["cargo", *args], cwd=cwd, env=environment, text=True)


def install(package, *source, folder):
    # The agent programs must build where there is no protoc.
    protoc = {} if package == "pinproof-vectorpin" else {"protoc": "absent"}
    cargo("install", "--debug", "--locked", "--root", folder, *source, cwd=folder, **protoc)


def from_git(folder):
    for package in PACKAGES:
        install(package, "--git", ROOT.as_uri(), package, folder=folder)


def from_crates(folder):
    """The crates are in no registry, so each finds the others among those that were unpacked."""
    members = json.loads(cargo("metadata", "--no-deps", "--format-version=1", cwd=ROOT))["packages"]
    crates = {
        member["name"]: f"{member['name']}-{member['version']}"
        for member in members
        if member["publish"] != []
    }
    chosen = (f"--package={name}" for name in crates)
    cargo("package", "--locked", "--no-verify", "--allow-dirty", *chosen, cwd=ROOT)
    settings = [
        f'patch.crates-io.{name}.path = "{folder / crate}"' for name, crate in crates.items()
    ]
    # With the workspace's own profile, what the other builds compiled is used again.
    profile = tomllib.loads((ROOT / "Cargo.toml").read_text())["profile"]["dev"]
    settings += [f'profile.dev.debug = "{profile["debug"]}"']
    for name, options in profile["package"].items():
        settings += (
            f'profile.dev.package."{name}".{k} = {json.dumps(v)}' for k, v in options.items()
        )
    (folder / ".cargo").mkdir()
    (folder / ".cargo/config.toml").write_text("\n".join(settings))
    for crate in crates.values():
        with tarfile.open(TARGET / "package" / f"{crate}.crate") as archive:
            archive.extractall(folder, filter="data")
    for package in PACKAGES:
        # This also brings the lock file into line with the patches.
        tree = cargo("tree", "--quiet", "--prefix=none", cwd=folder / crates[package])
        assert ("\nlancedb " in tree) == (package == "pinproof-vectorpin")
        install(package, "--path", crates[package], folder=folder)


@pytest.mark.parametrize("source", [from_git, from_crates])
def test_each_program_installs_and_does_its_job(tmp_path, monkeypatch, source):
    source(tmp_path)
    programs = tmp_path / "bin"
    monkeypatch.setattr(identities, "PROGRAMS", programs)

    def vectorpin(*args):
        return Bench(tmp_path).run(*args, program=programs / "vectorpin").stdout

    vectorpin("keygen", "--key-id", "prod")
    place, files = ["db", "--table", "docs"], ["--chunks", MINILM / "chunks.jsonl"]
    files += ["--vectors", MINILM / "vectors.npy", "--private-key", "keys/prod.priv"]
    vectorpin("ingest", *place, *files, "--model", MODEL)
    report = vectorpin("audit", *place, "--public-key", "keys/prod.pub", "--json")
    assert json.loads(report)["verified_ok"] == 200

    agentgate = partial(Gate(tmp_path).run, program=programs / "agentgate")
    agentgate("demo", "--output-dir", "demo")
    assert "SV-EXFIL-01" in agentgate("verify-intent", "demo/trail.jsonl", code=2).stdout
    (tmp_path / "a.clad.toml").write_text('tool.name = "a"\ncommand.exec = ["true"]\n[output]')
    assert '"success"' in agentgate("contract", "run", "a.clad.toml").stdout

    org = Org(tmp_path, "a.test")
    assert org.verdict(org.issue(), *org.files) == "OK"
    server = Server(org)
    try:
        connection = HTTPConnection("127.0.0.1", server.port)
        connection.request("GET", DISCOVERY)
        assert json.load(connection.getresponse()) == org.document()
    finally:
        server.stop()
