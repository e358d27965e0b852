//! From a domain's documents to the keys that its pins and seals are checked against.

use super::domain_status::DomainStatus;
use super::trust::PendingPin;
use super::{Documents, Policy, Rejection, RevocationLookup};
use crate::UnixTime;
use crate::agent::pin_state::{History, NewestRing};
use crate::agent::{Domain, PinState, Revocations, Thumbprint, VectorKeys};
use crate::keys::{KeyRing, Revoked, TrustedKey};

/// Checks that `domain` published `ring`, and returns its keys with their revocations.
///
/// `pin_state` changes as it does when a credential is [verified](super::verify). It also keeps the ring's
/// number, which may not go back, and each key that is seen to be revoked.
pub fn verify_vector_keys(
    domain: &Domain,
    documents: &Documents,
    ring: &VectorKeys,
    policy: &Policy,
    pin_state: &mut PinState,
    now: UnixTime,
) -> Result<KeyRing, Rejection> {
    policy.check_issuer(domain)?;
    super::check_entities(domain, [documents.discovery.entity(), ring.entity()])?;
    let mut status = DomainStatus::new(documents, pin_state, policy, now);
    let outcome = check(&mut status, documents, ring, policy);
    let update = status.into_update_after(outcome.as_ref().err(), pin_state);
    update.into_iter().for_each(|update| update.apply(pin_state));
    let (pin, signer) = outcome?;
    pin.store(domain, pin_state, now);

    let history = pin_state.histories.entry(domain.clone()).or_default();
    history.newest_ring =
        Some(NewestRing { sequence: ring.sequence(), hash: ring.digest(), signer });
    let list = match &documents.revocations {
        RevocationLookup::Present(list) => Some(&**list),
        _ => None,
    };
    for key in ring.unverified_ring().keys() {
        if let Some(revoked) = revocation(key, list, history) {
            history.revoked_vector_keys.insert(Thumbprint::of_vector_key(&key.key), revoked);
        }
    }
    // By thumbprint, so that a key which is listed under two ids is revoked under both.
    Ok(ring.unverified_ring().clone().with_revocations(|key| {
        history.revoked_vector_keys.get(&Thumbprint::of_vector_key(&key.key)).copied()
    }))
}

fn check(
    status: &mut DomainStatus<'_>,
    documents: &Documents,
    ring: &VectorKeys,
    policy: &Policy,
) -> Result<(PendingPin, Thumbprint), Rejection> {
    let domain = || ring.entity().clone();
    let key = status.key(ring.signed_by())?;
    if !ring.is_signed_by(key) {
        return Err(Rejection::SignatureInvalid { kid: key.kid.clone() });
    }
    status.check_revocations(None, None, key)?;
    // Pins last for years, so a key that cannot be revoked is not one to trust.
    if !matches!(documents.revocations, RevocationLookup::Present(_)) && !policy.allows_missing_list
    {
        return Err(Rejection::ListMissing { domain: domain() });
    }
    let pin = status.check_pin(key)?;
    // A thief could have signed a number so high that no honest ring would follow it.
    let history = status.history();
    if let Some(newest) = history.newest_ring.filter(|newest| !history.is_void(newest.signer))
        && ring.sequence() <= newest.sequence
        && ring.digest() != newest.hash
    {
        let (sequence, newest) = (ring.sequence(), newest.sequence);
        return Err(Rejection::RingRolledBack { domain: domain(), sequence, newest });
    }
    Ok((pin, key.key.thumbprint()))
}

/// The strictest of all that is known of `key`.
fn revocation(key: &TrustedKey, list: Option<&Revocations>, history: &History) -> Option<Revoked> {
    let thumbprint = Thumbprint::of_vector_key(&key.key);
    let listed = list.and_then(|list| list.revokes_vector_key(key));
    let known =
        listed.into_iter().chain(history.revoked_vector_keys.get(&thumbprint).copied()).min();
    // Revocations recorded while verifying a credential have no date.
    let undated = match history.revoked_keys.get(&thumbprint) {
        Some(&is_compromised) if is_compromised || known.is_none() => Some(Revoked::Always),
        _ => None,
    };
    [key.revoked, known, undated].into_iter().flatten().min()
}
