//! Ties an agent card to its domain.

use std::collections::HashSet;

use serde_json::Value;

use super::domain_status::DomainStatus;
use super::{Documents, PinStatus, Policy, Rejection, SourceError, Warning};
use crate::UnixTime;
use crate::agent::documents::{CardFault, CardSignature};
use crate::agent::{Card, DocumentError, Domain, PinState};

/// A card that a valid, unrevoked and pinned key of its domain signed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct VerifiedCard {
    /// The domain.
    pub domain: Domain,
    /// The key's id in the domain's discovery document.
    pub kid: String,
    /// How that key matched the pins.
    pub pin_status: PinStatus,
    /// What the signature covers of the card, and nothing else. Use this, not the card as it came.
    pub card: Value,
    /// The paths of the first 100 members that the signature does not cover. They are safe to print.
    pub unsigned_members: Vec<String>,
    /// What was not checked, or is unusual.
    pub warnings: Vec<Warning>,
}

/// Checks that `domain` signed `card`. `pin_state` changes as it does when a credential is
/// [verified](super::verify).
pub fn verify_card(
    domain: &Domain,
    documents: &Documents,
    card: &Card,
    policy: &Policy,
    pin_state: &mut PinState,
    now: UnixTime,
) -> Result<VerifiedCard, Rejection> {
    policy.check_issuer(domain)?;
    let named = card.other_domain(domain).unwrap_or(domain);
    super::check_entities(domain, [documents.discovery.entity(), named])?;
    let invalid = |problem: &str| {
        let error = SourceError::Invalid(DocumentError::whole(problem));
        Rejection::Card { domain: domain.clone(), error }
    };
    let bad_signature = || invalid("its signature does not verify");
    let signatures = card.signatures(&documents.discovery).map_err(|fault| match fault {
        CardFault::BadSignature => bad_signature(),
        CardFault::UnlistedKey(kid) => {
            Rejection::KeyNotFound { domain: domain.clone(), kid, is_revoked: false }
        }
    })?;
    // During a rotation a card has the signatures of two keys, and either will do.
    let mut first_rejection = None;
    for signature in signatures {
        if signature.is_legacy && !policy.allows_legacy_cards {
            return Err(invalid(
                "it is in AgentPin's 0.3 form, which signs neither its domain nor its key; \
                 have it signed again, or allow legacy cards (--allow-legacy-cards)",
            ));
        }
        if names_unsigned_endpoint(card.to_json(), &signature.coverage.card) {
            let redirected = invalid("it names an endpoint that its signature does not cover");
            first_rejection = first_rejection.or(Some(redirected));
            continue;
        }
        match admit(domain, documents, signature, policy, pin_state, now) {
            Ok(verified) => return Ok(verified),
            Err(rejection) => first_rejection = first_rejection.or(Some(rejection)),
        }
    }
    Err(first_rejection.unwrap_or_else(bad_signature))
}

/// A client of A2A 0.3 calls members that a signature of 1.0 leaves out. A server may fill them in from the signed
/// interfaces, but nobody may add an address.
fn names_unsigned_endpoint(card: &Value, signed: &Value) -> bool {
    fn endpoints(card: &Value) -> impl Iterator<Item = &str> {
        let lists =
            ["supportedInterfaces", "additionalInterfaces"].map(|name| card[name].as_array());
        let holders = lists.into_iter().flatten().flatten().chain([card]);
        holders.filter_map(|holder| holder["url"].as_str()).filter(|url| !url.is_empty())
    }
    let signed: HashSet<&str> = endpoints(signed).collect();
    endpoints(card).any(|url| !signed.contains(url))
}

/// Judges the key that made `signature`.
fn admit(
    domain: &Domain,
    documents: &Documents,
    signature: CardSignature,
    policy: &Policy,
    pin_state: &mut PinState,
    now: UnixTime,
) -> Result<VerifiedCard, Rejection> {
    let CardSignature { kid, coverage, is_legacy, covers_domain } = signature;
    let mut status = DomainStatus::new(documents, pin_state, policy, now);
    let outcome = status.key(&kid).and_then(|key| {
        status.check_revocations(None, None, key)?;
        status.check_pin(key)
    });
    let mut warnings = Vec::from_iter(status.warning());
    let update = status.into_update_after(outcome.as_ref().err(), pin_state);
    update.into_iter().for_each(|update| update.apply(pin_state));
    let pin = outcome?;
    let pin_status = pin.status;
    warnings.extend(pin.store(domain, pin_state, now).1);
    if !covers_domain {
        warnings.push(if is_legacy { Warning::LegacyCard } else { Warning::CardDomainUnsigned });
    }
    let (card, unsigned_members) = (coverage.card, coverage.left_out);
    warnings.extend((!unsigned_members.is_empty()).then_some(Warning::CardMembersUnsigned));
    Ok(VerifiedCard { domain: domain.clone(), kid, pin_status, card, unsigned_members, warnings })
}
