"""Signs what seals and reports have in common."""

from .common import HOUR, NOW, Json, base64url, canonical, frame, rfc3339
from .vectorpin import Key

SEAL_CONTEXTS = {1: "pinproof-seal-v1", 2: "pinproof-seal-v2"}
REPORT_CONTEXT = "pinproof-report-v1"
COLLECTION = "logs"
STATED_AT = NOW - HOUR


def exact_bytes(context: str, document: Json) -> bytes:
    """The framed exact form, in which null members stay."""
    members = {name: value for name, value in document.items() if name != "signature"}
    return frame(context, canonical(members))


def sign_statement(context: str, members: Json, key: Key) -> Json:
    """Fills in the common members, unless `members` has them."""
    common = {"collection": COLLECTION, "signed_at": rfc3339(STATED_AT), "kid": key.kid}
    statement = common | members
    return statement | {"signature": base64url(key.sign(exact_bytes(context, statement)))}
