//! Ties an agent card to its domain.

use serde_json::Value;

use super::domain_status::DomainStatus;
use super::{Documents, PinStatus, Policy, Rejection, SourceError, Warning};
use crate::UnixTime;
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
    /// The card, less its member `agentpin`.
    pub card: Value,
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
    super::check_entities(domain, [documents.discovery.entity(), card.domain()])?;
    let invalid = |problem| {
        let error = SourceError::Invalid(DocumentError::whole(problem));
        Err(Rejection::Card { domain: domain.clone(), error })
    };
    let is_legacy = !card.is_signed(false);
    match is_legacy {
        true if !card.is_signed(true) => return invalid("its signature does not verify"),
        true if !policy.allows_legacy_cards => {
            return invalid("it is in the 0.3 form, which this verifier refuses");
        }
        _ => {}
    }
    // The card's own name for its key is its signer's choice, so the key is found by its value.
    let Some(listed) = documents.discovery.keys().iter().find(|listed| listed.key == card.key)
    else {
        let kid = card.key.thumbprint().to_string();
        return Err(Rejection::KeyNotFound { domain: domain.clone(), kid, is_revoked: false });
    };
    let mut status = DomainStatus::new(documents, pin_state, policy, now);
    let outcome = status.key(&listed.kid).and_then(|key| {
        status.check_revocations(None, None, key)?;
        status.check_pin(key)
    });
    let mut warnings = Vec::from_iter(status.warning());
    let update = status.into_update_after(outcome.as_ref().err(), pin_state);
    update.into_iter().for_each(|update| update.apply(pin_state));
    let pin = outcome?;
    let pin_status = pin.status;
    warnings.extend(pin.store(domain, pin_state, now).1);
    warnings.extend(is_legacy.then_some(Warning::LegacyCard));
    let mut card = card.to_json().clone();
    card.as_object_mut().map(|members| members.shift_remove("agentpin"));
    Ok(VerifiedCard { domain: domain.clone(), kid: listed.kid.clone(), pin_status, card, warnings })
}
