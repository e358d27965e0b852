"""The A2A 1.0 specification's sample card and a real agent's, which may not be copied here.

`INTEROP_DATA` names the folder that holds `public/a2a`.
"""

import json
import os
from pathlib import Path

import pytest

from a2a_peer import result, sdk_accepts, sdk_serve, sdk_sign, sign, unsigned, verdict
from identities import Org

DATA = Path(os.environ["INTEROP_DATA"]) / "public/a2a"
SAMPLE, CURRENCY = (
    json.loads((DATA / f"{name}_card.json").read_bytes())
    for name in ("spec_sample", "currency_agent")
)
both_cards = pytest.mark.parametrize("card", [SAMPLE, CURRENCY], ids=["sample", "currency"])


@pytest.fixture
def org(tmp_path):
    return Org(tmp_path, "a.test")


def test_as_published_neither_is_a_domains(org):
    assert verdict(org, SAMPLE) == "KEY_NOT_FOUND"
    assert "it is not signed" in result(org, CURRENCY)["error_message"]


@both_cards
def test_we_sign_and_the_sdk_verifies(org, card):
    signed = sign(org, card)
    assert json.dumps(unsigned(signed)) == json.dumps(unsigned(card))
    assert all(signature in signed["signatures"] for signature in card.get("signatures", []))
    assert sdk_accepts(org, signed)
    answer = result(org, signed)
    assert (answer["card"], answer["warnings"]) == (unsigned(card), [])
    assert verdict(org, sdk_serve(signed)) == "OK"
    changed = signed | {"version": "9"}
    assert not sdk_accepts(org, changed) and verdict(org, changed) == "DISCOVERY_INVALID"


@both_cards
def test_the_sdk_signs_and_we_verify(org, card):
    signed = sdk_sign(org, card)
    answer = result(org, signed)
    assert (answer["card"]["skills"], answer["unsigned_members"]) == (card["skills"], [])
    assert result(org, sdk_serve(signed))["card"] == answer["card"]
    assert verdict(org, signed | {"version": "9"}) == "DISCOVERY_INVALID"
