"""The scenes of the page on timestamps."""

import shutil
from pathlib import Path

from guides.scenes import scene, signed_table
from pinproof.trail import Recorder
from servers.tsa import Tsa
from trails.running import INTENT, tidy


@scene("docs/timestamps.md", "vectorpin anchor")
def a_seal_and_an_authority(desk):
    tsa = desk.enter_context(Tsa(desk.aside.path / "tsa", port=desk.ports[8080]))
    shutil.copy(tsa.root, "tsa.pem")
    desk.sh("TSA_URL=http://127.0.0.1:8080")
    signed_table(desk)
    desk.sh("vectorpin seal db --table docs --private-key keys/prod.priv --output docs.seal")
    yield


@scene("docs/timestamps.md", "vectorpin audit")
def the_seals_time_is_reported(desk):
    yield
    assert "existed by" in desk.output


@scene("docs/timestamps.md", "agentgate anchor")
def a_trail(desk):
    desk.sh("agentgate keygen")
    with Recorder("run.jsonl", Path("keys/trail.pem").read_bytes(), intent=INTENT) as recorder:
        tidy(recorder)
    yield


@scene("docs/timestamps.md", "agentgate verify-intent")
def the_trails_time_is_reported(desk):
    yield
    assert "records 1 to 6 existed by" in desk.output
