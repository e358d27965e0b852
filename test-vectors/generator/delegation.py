"""delegation.jsonl: chains from a maker, perhaps through a reseller, to the issuer."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .agentpin import (
    CAPABILITIES,
    ISSUER,
    STRANGER,
    Party,
    bundle_of,
    case,
    detached,
    revoked,
    token,
)
from .common import NOW, Json, canonical, changed, frame

MAKER = Party("shipyard.example", "hull")
RESELLER = Party("chandler.example", "refit")
INVALID = "DELEGATION_INVALID"


@dataclass(frozen=True)
class Link:
    members: Json
    legacy: bool = False

    def signed_bytes(self, delegatee: Party, capabilities: Sequence[str]) -> bytes:
        link = self.members
        digest = hashlib.sha256(canonical(sorted(capabilities)).encode()).hexdigest()
        rest = [link["role"], link["agent_id"], delegatee.domain, delegatee.agent_id, digest]
        if self.legacy:
            return "|".join([link["domain"], *rest]).encode()
        domain = link["domain"].lower().removesuffix(".")
        return frame(
            "agentpin-attestation-v1", domain, *rest, link["kid"], str(link.get("exp", ""))
        )

    def edited(self, **changes: object) -> "Link":
        return Link(changed(self.members, **changes), self.legacy)


def attest(party: Party, to: Party = ISSUER, *, legacy: bool = False, **changes: object) -> Link:
    role = "maker" if party == MAKER else "deployer"
    members = {
        "domain": party.domain,
        "role": role,
        "agent_id": party.agent_id,
        "kid": party.key.kid,
    }
    link = Link(changed(members, **changes), legacy)
    return link.edited(attestation=detached(party.key, link.signed_bytes(to, CAPABILITIES)))


def chain_case(
    name: str,
    expect: str,
    why: str,
    *links: Link,
    capabilities: Sequence[str] = CAPABILITIES,
    issuer: Json | None = None,
    maker: Json | None = None,
    maker_list: Json | None = None,
    policy: Json | None = None,
) -> Json:
    bundle = bundle_of(
        [issuer or ISSUER.discovery(), maker or MAKER.discovery(), RESELLER.discovery()],
        [ISSUER.revocations(), maker_list or MAKER.revocations(), RESELLER.revocations()],
    )
    parties = {party.agent_id: party for party in (MAKER, RESELLER)}
    following = [*(parties[link.members["agent_id"]] for link in links[1:]), ISSUER]
    signed = {
        f"link {index}": link.signed_bytes(
            following[index] if link.legacy else ISSUER, capabilities
        )
        for index, link in enumerate(links)
    }
    chain = [link.members for link in links] or None
    credential = token(capabilities=capabilities, delegation_chain=chain)
    return case(name, expect, why, credential, bundle, also_signed=signed, **(policy or {}))


def vectors() -> Iterator[Json]:
    link, second, old = attest(MAKER), attest(RESELLER), attest(MAKER, legacy=True)
    needs_maker = {"require_maker": [MAKER.domain]}
    yield chain_case(
        "chain-one-link",
        "OK",
        "The required maker attests the issuer's agent.",
        link,
        policy=needs_maker,
    )
    yield chain_case(
        "chain-two-links", "OK", "In 0.4 every link signs the token's iss and sub.", link, second
    )
    lenient = {"allow_legacy_links": True}
    yield chain_case(
        "chain-legacy", "OK", "A 0.3 link signs six fields joined by bars.", old, policy=lenient
    )
    yield chain_case(
        "chain-legacy-two-links",
        "OK",
        "In 0.3 a link signs the next link's agent.",
        attest(MAKER, RESELLER, legacy=True),
        attest(RESELLER, legacy=True),
        policy=lenient,
    )
    yield chain_case(
        "chain-domain-normalised",
        "OK",
        "A 0.4 link signs its domain normalised.",
        attest(MAKER, domain="Shipyard.Example."),
    )
    yield chain_case(
        "chain-last-second", "OK", "A link holds in the second of its exp.", attest(MAKER, exp=NOW)
    )
    yield chain_case(
        "chain-expired", INVALID, "A link's exp has no skew.", attest(MAKER, exp=NOW - 1)
    )
    yield chain_case(
        "chain-expiry-removed",
        INVALID,
        "A link's exp is signed.",
        attest(MAKER, exp=NOW).edited(exp=None),
    )
    # A link with exp is checked only in the 0.4 form, so those are the bytes that are listed.
    yield chain_case(
        "chain-legacy-with-expiry",
        INVALID,
        "A link with exp is never read as 0.3, which leaves exp unsigned.",
        Link(old.members).edited(exp=NOW),
        policy=lenient,
    )
    yield chain_case(
        "chain-legacy-refused", INVALID, "The verifier has not asked for 0.3 links.", old
    )
    yield chain_case(
        "chain-other-delegatee",
        INVALID,
        "The link was made for another agent.",
        attest(MAKER, STRANGER),
    )
    yield chain_case(
        "chain-fewer-capabilities",
        INVALID,
        "A link fits exactly one list of capabilities.",
        link,
        capabilities=CAPABILITIES[:1],
    )
    yield chain_case("chain-no-maker-role", INVALID, "The first link must be a maker's.", second)
    yield chain_case(
        "chain-left-out",
        INVALID,
        "A required maker cannot be escaped by omission.",
        policy=needs_maker,
    )
    yield chain_case(
        "chain-other-maker",
        INVALID,
        "The verifier requires another maker.",
        link,
        policy={"require_maker": [STRANGER.domain]},
    )
    yield chain_case(
        "chain-other-agent-type",
        INVALID,
        "The declared agent_type is not the first link's agent.",
        link,
        issuer=ISSUER.declaring(agent_type=MAKER.agent_id + "-2"),
    )
    yield chain_case(
        "chain-beyond-maker",
        INVALID,
        "The maker's agent lacks a claimed capability.",
        link,
        maker=MAKER.declaring(capabilities=CAPABILITIES[:1]),
    )
    yield chain_case(
        "chain-maker-key-revoked",
        INVALID,
        "An attester's revocation list counts.",
        link,
        maker_list=MAKER.revocations(revoked_keys=revoked("kid", MAKER.key.kid)),
    )
    too_deep = "DELEGATION_DEPTH_EXCEEDED"
    yield chain_case(
        "chain-too-deep-for-maker",
        too_deep,
        "The least depth of all parties is the limit.",
        link,
        second,
        maker=MAKER.discovery(max_delegation_depth=1),
    )
    yield chain_case(
        "chain-forbidden-by-issuer",
        too_deep,
        "A depth of 0 forbids chains.",
        link,
        issuer=ISSUER.discovery(max_delegation_depth=0),
    )
