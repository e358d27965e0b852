//! A domain's published ring, where the vectors do not reach.

use pinproof_core::agent::{VectorKeys, verify_vector_keys};
use pinproof_core::keys::{self, Signer, TrustedKey};

use super::*;

fn vector_key() -> TrustedKey {
    TrustedKey::new("prod", keys::PrivateKey::from_seed(&[7; 32]).public_key())
}

fn revocation_status(
    org: &Org,
    revocations: RevocationLookup,
    policy: &Policy,
    pin_state: &mut PinState,
) -> Result<Option<keys::Revoked>, Rejection> {
    let ring = VectorKeys::new(&vector_key(), &org.issuer("k1"), NOW).unwrap();
    let documents = Documents { discovery: org.discovery.clone().into(), revocations };
    verify_vector_keys(org.discovery.entity(), &documents, &ring, policy, pin_state, NOW)
        .map(|ring| ring.keys()[0].revoked)
}

#[test]
fn a_ring_needs_a_revocation_list_unless_that_is_waived() {
    let org = Org::new("a.test");
    let check = |policy| {
        revocation_status(&org, RevocationLookup::NotPublished, &policy, &mut PinState::default())
    };
    assert_eq!(
        check(policy()),
        Err(Rejection::ListMissing { domain: org.discovery.entity().clone() })
    );
    assert_eq!(check(policy().allow_missing_revocations()), Ok(None));
}

#[test]
fn a_revocation_that_was_read_for_a_credential_outlasts_its_list() {
    let (org, mut pin_state) = (Org::new("a.test"), PinState::default());
    let list = org.list.with_vector_key(&vector_key(), Reason::Superseded, NOW).unwrap();
    let revoking = Org { list: list.signed(&org.issuer("k1"), NOW).unwrap(), ..org.clone() };
    assert_eq!(revoking.check("k1", &mut pin_state), "OK");
    let emptied = org.list.signed(&org.issuer("k1"), later(30)).unwrap();
    assert_eq!(
        revocation_status(
            &org,
            RevocationLookup::Present(emptied.into()),
            &policy(),
            &mut pin_state
        ),
        Ok(Some(keys::Revoked::Always))
    );
}
