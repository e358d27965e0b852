"""The official A2A SDK as a signer and a verifier of cards, and `agentpin card` beside it."""

import copy
import json

import jwt
from a2a.client.card_resolver import parse_agent_card
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.utils import signing


def sdk_read(card):
    """As the SDK's client reads a card that it has fetched."""
    return parse_agent_card(copy.deepcopy(card))


def sdk_serve(card):
    """As the SDK's server writes a card that it was given."""
    return agent_card_to_dict(sdk_read(card))


def sdk_sign(org, card, **header):
    """The card as it was, with a signature that the SDK made."""
    header = {"alg": "ES256", "typ": "JOSE", "kid": org.kid} | header
    signed = signing.create_agent_card_signer(org.key.read_text(), header)(sdk_read(card))
    return card | {"signatures": agent_card_to_dict(signed)["signatures"]}


def sdk_accepts(org, card):
    def key(kid, _jku):
        return jwt.PyJWKSet(org.document()["public_keys"])[kid]

    try:
        signing.create_signature_verifier(key, ["ES256"])(sdk_read(card))
    except (signing.SignatureVerificationError, KeyError):
        return False
    return True


def sign(org, card, *flags):
    done = org.run("card", "sign", org.write("own.json", card), "-o", "-", *flags)
    return json.loads(done.stdout)


def result(org, card, *flags):
    path = org.write("card.json", card)
    done = org.run("card", "verify", org.domain, "--card", path, *org.files, *flags, code=None)
    assert done.stdout, done.stderr
    answer = json.loads(done.stdout)
    assert done.returncode == (0 if answer["valid"] else 1)
    return answer


def verdict(org, card, *flags):
    return result(org, card, *flags).get("error_code", "OK")


def unsigned(card):
    return {name: value for name, value in card.items() if name != "signatures"}
