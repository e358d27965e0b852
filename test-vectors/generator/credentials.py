"""credentials.jsonl: tokens with no chain, from an issuer that has revoked nothing."""

import json
from collections.abc import Iterator

from .agentpin import (
    AUDIENCE,
    ISSUER,
    SKEW,
    STRANGER,
    TOKEN,
    bundle_of,
    case,
    claims,
    sign_token,
    token,
    token_bytes,
)
from .common import (
    HOUR,
    NOW,
    Json,
    base64url,
    canonical,
    decode_base64url,
    derive,
    rfc3339,
    with_first_member,
)
from .es256 import Signature, verifies


def vectors() -> Iterator[Json]:
    for group in (signatures, shapes, times, issuers, rights, audiences):
        for vector in group():
            yield {**vector, "signature_valid": signature_valid(vector)}


def signature_valid(vector: Json) -> bool | None:
    signed = token_bytes(vector["credential"])
    if signed is None:
        return None
    header_text, _, signature = map(decode_base64url, vector["credential"].split("."))
    if header_text is None or signature is None:
        return None
    header = json.loads(header_text)
    for document in json.loads(vector["bundle"])["documents"]:
        for jwk in document["public_keys"]:
            if header["alg"] == "ES256" and jwk["kid"] == header.get("kid"):
                return verifies(jwk, signed, signature)
    return None


def signatures() -> Iterator[Json]:
    def bad(name: str, why: str, credential: str) -> Json:
        return case(name, "SIGNATURE_INVALID", why, credential)

    yield case("token-raw", "OK", "The signature is the 64 bytes of RFC 7518.")
    yield case(
        "token-der",
        "OK",
        "The reference SDKs write DER.",
        sign_token(claims(), encode=Signature.der),
    )
    yield case(
        "token-raw-high-s",
        "OK",
        "A high S is valid.",
        sign_token(claims(), encode=lambda signature: signature.with_high_s().raw()),
    )
    yield case(
        "token-der-high-s",
        "OK",
        "A high S is valid in DER too.",
        sign_token(claims(), encode=lambda signature: signature.with_high_s().der()),
    )
    loose = json.dumps(claims(note="\u706f\u53f0 \U0001f6a2"), indent=1, ensure_ascii=False)
    yield case(
        "token-spaced-claims",
        "OK",
        "The claims are signed as sent, unknown ones included.",
        sign_token(loose),
    )
    edited = token(jti="edited").rpartition(".")[0] + "." + TOKEN.rpartition(".")[2]
    yield bad("token-edited", "A claim was changed after signing.", edited)
    yield bad(
        "token-wrong-signer",
        "A key in the header is never used.",
        sign_token(claims(), STRANGER.key, kid=ISSUER.key.kid, jwk=STRANGER.key.jwk()),
    )
    yield bad(
        "token-zero-signature",
        "R and S may not be zero.",
        sign_token(claims(), encode=lambda _: bytes(64)),
    )
    yield bad(
        "token-der-trailing-byte",
        "Nothing may follow the DER value.",
        sign_token(claims(), encode=lambda signature: signature.der() + b"\0"),
    )


def shapes() -> Iterator[Json]:
    def refused(name: str, why: str, credential: str) -> Json:
        return case(name, "ALGORITHM_REJECTED", why, credential)

    def malformed(name: str, why: str, credential: str) -> Json:
        return case(name, "MALFORMED_CREDENTIAL", why, credential)

    yield refused("token-two-parts", "A token has three parts.", TOKEN.rpartition(".")[0])
    yield refused(
        "token-alg-none",
        "An unsigned token is refused.",
        sign_token(claims(), encode=lambda _: b"", alg="none"),
    )
    yield refused(
        "token-other-alg",
        "The header cannot choose the algorithm.",
        sign_token(claims(), alg="HS256"),
    )
    yield refused(
        "token-other-type",
        "A JWT made for another purpose is refused.",
        sign_token(claims(), typ="JWT"),
    )
    yield refused(
        "token-critical-header",
        "An unknown crit entry voids the token.",
        sign_token(claims(), crit=["tide"], tide="low"),
    )
    yield malformed("token-no-jti", "A token without an id could not be revoked.", token(jti=None))
    yield malformed("token-text-expiry", "Times are integers.", token(exp=str(NOW + 300)))
    yield malformed(
        "token-no-lifetime", "The expiry must be after the time of issue.", token(iat=NOW, exp=NOW)
    )
    yield malformed(
        "token-other-version", "The version on the wire is 0.1.", token(agentpin_version="0.4")
    )
    yield malformed(
        "token-repeated-claim",
        "Two parsers could keep different copies of sub.",
        sign_token(with_first_member(canonical(claims()), "sub", STRANGER.agent_id)),
    )


def times() -> Iterator[Json]:
    def late(name: str, why: str, **changes: object) -> Json:
        return case(name, "CREDENTIAL_EXPIRED", why, token(**changes))

    def key_expiring(at: int) -> Json:
        return bundle_of([ISSUER.discovery(public_keys=[ISSUER.key.jwk(exp=rfc3339(at))])])

    yield case(
        "token-expiry-in-skew", "OK", "It expired 59 seconds ago.", token(exp=NOW - SKEW + 1)
    )
    yield late("token-expiry-past-skew", "It expired 60 seconds ago.", exp=NOW - SKEW)
    yield case(
        "token-start-in-skew",
        "OK",
        "Both iat and nbf are 60 seconds ahead.",
        token(iat=NOW + SKEW, nbf=NOW + SKEW),
    )
    yield late("token-iat-past-skew", "It is issued 61 seconds from now.", iat=NOW + SKEW + 1)
    yield late("token-nbf-past-skew", "It starts 61 seconds from now.", nbf=NOW + SKEW + 1)
    yield case(
        "token-longest-life",
        "OK",
        "It lasts exactly the agent's limit.",
        token(iat=NOW, exp=NOW + HOUR),
    )
    yield late(
        "token-life-too-long",
        "It lasts a second over the agent's limit.",
        iat=NOW,
        exp=NOW + HOUR + 1,
    )
    yield case(
        "token-key-in-skew",
        "OK",
        "The key expired 60 seconds ago.",
        bundle=key_expiring(NOW - SKEW),
    )
    yield case(
        "token-key-past-skew",
        "KEY_EXPIRED",
        "The key expired 61 seconds ago.",
        bundle=key_expiring(NOW - SKEW - 1),
    )


def issuers() -> Iterator[Json]:
    yield case(
        "token-issuer-normalised",
        "OK",
        "Case and a final dot do not change the issuer.",
        token(iss="Harbour.Example."),
        issuers=[ISSUER.domain],
    )
    yield case(
        "token-issuer-with-port",
        "DISCOVERY_INVALID",
        "An issuer is a bare domain name.",
        token(iss=ISSUER.domain + ":8443"),
    )
    yield case(
        "token-issuer-unlisted",
        "ISSUER_NOT_ALLOWED",
        "The verifier accepts only another issuer.",
        issuers=[STRANGER.domain],
    )
    yield case(
        "token-issuer-unknown",
        "DISCOVERY_FETCH_FAILED",
        "The bundle has no document for the issuer.",
        sign_token(claims(STRANGER), STRANGER.key),
    )
    yield case(
        "token-key-unknown",
        "KEY_NOT_FOUND",
        "The issuer does not publish this key.",
        sign_token(claims(), STRANGER.key),
    )
    yield case(
        "token-agent-unknown",
        "AGENT_NOT_FOUND",
        "The issuer does not declare this agent.",
        token(sub=ISSUER.agent_id + "-2"),
    )
    yield case(
        "token-agent-suspended",
        "AGENT_INACTIVE",
        "Only an active agent verifies.",
        bundle=bundle_of([ISSUER.declaring(status="suspended")]),
    )


def rights() -> Iterator[Json]:
    def capability(name: str, expect: str, why: str, declared: str, claimed: str) -> Json:
        bundle = bundle_of([ISSUER.declaring(capabilities=[declared])])
        return case(name, expect, why, token(capabilities=[claimed]), bundle)

    def constraint(name: str, expect: str, why: str, **claimed: object) -> Json:
        declared = {"rate_limit": "2/minute", "ip_allowlist": ["192.0.2.0/24"]}
        return case(
            name,
            expect,
            why,
            token(constraints=claimed),
            bundle_of([ISSUER.declaring(constraints=declared)]),
        )

    exceeded, violation = "CAPABILITY_EXCEEDED", "CONSTRAINT_VIOLATION"
    yield capability(
        "token-wildcard", "OK", "A declared * covers any resource.", "read:*", "read:tool"
    )
    yield capability(
        "token-scoped",
        "OK",
        "A resource covers its dotted parts.",
        "read:database",
        "read:database.tides",
    )
    yield capability(
        "token-prefix-only",
        exceeded,
        "A prefix without a dot covers nothing.",
        "read:tool",
        "read:toolbox",
    )
    yield capability(
        "token-admin-wildcard", exceeded, "Admin rights have to be named.", "admin:*", "admin:tool"
    )
    yield constraint(
        "token-stricter",
        "OK",
        "Rates and ranges are compared by meaning.",
        rate_limit="120/hour",
        ip_allowlist=["192.0.2.128/25"],
    )
    yield constraint(
        "token-faster", violation, "121 an hour is more than 2 a minute.", rate_limit="121/hour"
    )
    yield constraint(
        "token-unknown-constraint",
        violation,
        "An unknown kind cannot be compared.",
        max_draught="9m",
    )


def audiences() -> Iterator[Json]:
    mismatch = "AUDIENCE_MISMATCH"
    yield case("token-audience", "OK", "The token names this verifier.", audience=AUDIENCE)
    yield case(
        "token-audience-array",
        "OK",
        "One entry of an array is enough.",
        token(aud=["dock.example", AUDIENCE]),
        audience=AUDIENCE,
    )
    yield case(
        "token-audience-any",
        "OK",
        "The audience * suits any verifier.",
        token(aud="*"),
        audience=AUDIENCE,
    )
    yield case(
        "token-audience-other",
        mismatch,
        "The token is for another verifier.",
        audience="dock.example",
    )
    yield case(
        "token-audience-absent",
        mismatch,
        "This verifier requires an audience.",
        token(aud=None),
        audience=AUDIENCE,
    )
    yield case(
        "token-audience-unnamed",
        mismatch,
        "The token names an audience, and the verifier has not said who it is.",
        audience=None,
    )
    yield case(
        "token-audience-unchecked",
        "OK",
        "The verifier has asked for tokens that are meant for others.",
        audience=None,
        allow_any_audience=True,
    )
    yield case(
        "token-bound-to-key",
        "POSSESSION_NOT_PROVED",
        "A token with cnf is not a bearer token.",
        token(cnf={"jkt": base64url(derive("bound key"))}),
    )
