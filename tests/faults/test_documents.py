"""Edits to a domain's documents and to a pin store, killed or with a write that fails."""

import errno
import json

from faults.disk import drafts, each_fault, files, strikes, traced
from identities import Org
from support import PROGRAMS

SIGNED = ["--require-signed-revocations"]


def struck_runs(folder, job, fault):
    """Also checks that no file is lost, and that a failure is told and leaves no draft."""
    before = files(folder.path)
    for run in strikes(folder.path, [PROGRAMS / "agentpin", *job], fault):
        now = files(folder.path)
        assert before.keys() <= now.keys()
        assert all(now[name] == before[name] for name in before if name.endswith(".pem"))
        if fault == "fail":
            assert run.returncode == 1 and "No space left" in run.output
            assert drafts(folder.path) == []
        yield {name for name in now if now[name] != before.get(name)}


@each_fault
def test_adding_an_agent(org, fault):
    job = ["agent", "add", "clerk", "--capabilities", "read:codebase"]
    for changed in struck_runs(org, job, fault):
        assert not changed
        org.run(*job)
        assert [agent["name"] for agent in org.document()["agents"]] == ["scout", "clerk"]


def test_a_folder_that_cannot_be_synced_fails_the_job_and_says_that_the_file_is_in_place(org):
    def fail_folders(step, _):
        return errno.ENOSPC if (org.path / step.path).is_dir() else None

    job = [PROGRAMS / "agentpin", "agent", "add", "clerk", "--capabilities", "read:codebase"]
    run = traced(org.path, job, fail_folders)
    assert run.returncode == 1 and "in place" in run.output and "No space left" in run.output
    assert [agent["name"] for agent in org.document()["agents"]] == ["scout", "clerk"]


@each_fault
def test_a_rotation_never_lists_a_key_that_it_has_not_saved(org, fault):
    flags = [*org.files, *SIGNED, "--pin-store", "pins.json"]
    assert org.verdict(org.issue(), *flags) == "OK"
    document = org.document()
    for _ in struck_runs(org, ["rotate"], fault):
        assert org.document() == document and org.verdict(org.issue(), *flags) == "OK"
        org.run("rotate")
        [new] = [key for key in org.document()["public_keys"] if key not in document["public_keys"]]
        assert org.verdict(org.issue("--kid", new["kid"]), *flags) == "OK"


@each_fault
def test_revoking_a_key_keeps_the_earlier_revocations_and_the_other_keys(org, fault):
    old, flags = org.issue(), [*org.files, *SIGNED]
    org.run("rotate")
    new, lost = org.issue(), org.issue()
    org.run("revoke", "--credential", lost)
    job = ["revoke", "--key", org.kid, "--reason", "superseded"]
    for changed in struck_runs(org, job, fault):
        verdicts = [org.verdict(token, *flags) for token in (old, new, lost)]
        assert verdicts == ["KEY_REVOKED" if changed else "OK", "OK", "CREDENTIAL_REVOKED"]
        org.run(*job)
        assert org.jwk not in org.document()["public_keys"]
        verdicts = [org.verdict(token, *flags) for token in (old, new, lost)]
        assert verdicts == ["KEY_NOT_FOUND", "OK", "CREDENTIAL_REVOKED"]


@each_fault
def test_the_pin_store_keeps_its_pins_and_no_credential_passes_unpinned(folder, org, fault):
    def domains(name, select=lambda file: file):
        return [entry["domain"] for entry in select(json.loads((folder.path / name).read_bytes()))]

    store, other = ["--pin-store", "pins.json"], Org(folder.path, "b.test")
    assert folder.verdict(org.issue(), *org.files, *store) == "OK"
    job = ["verify", "--credential", other.issue(), *other.files, *store]
    for _ in struck_runs(folder, job, fault):
        assert domains("pins.json") == ["a.test"]
        assert domains("pins.json.state", lambda file: file["domains"])[0] == "a.test"
        folder.run(*job)
        assert domains("pins.json") == ["a.test", "b.test"]
        assert domains("pins.json.state", lambda file: file["domains"]) == ["a.test", "b.test"]
