//! A domain's published ring, where the vectors do not reach.

use pinproof_core::agent::{VectorKeys, verify_vector_keys};
use pinproof_core::keys::{self, Signer, TrustedKey};

use super::*;

fn vector_key() -> TrustedKey {
    TrustedKey::new("prod", keys::PrivateKey::from_seed(&[7; 32]).public_key())
}

fn standing(
    org: &Org,
    revocations: Listing,
    policy: &Policy,
    memory: &mut Memory,
) -> Result<Option<keys::Revoked>, Rejection> {
    let ring = VectorKeys::new(&vector_key(), &org.issuer("k1"), NOW).unwrap();
    let documents = Documents { discovery: org.discovery.clone().into(), revocations };
    verify_vector_keys(org.discovery.entity(), &documents, &ring, policy, memory, NOW)
        .map(|it| it.keys()[0].revoked)
}

#[test]
fn a_ring_needs_a_revocation_list_unless_that_is_waived() {
    let org = Org::new("a.test");
    let check = |policy| standing(&org, Listing::NotPublished, &policy, &mut Memory::default());
    assert_eq!(
        check(policy()),
        Err(Rejection::ListMissing { domain: org.discovery.entity().clone() })
    );
    assert_eq!(check(policy().allow_missing_revocations()), Ok(None));
}

#[test]
fn a_revocation_that_was_read_for_a_credential_outlasts_its_list() {
    let (org, mut memory) = (Org::new("a.test"), Memory::default());
    let list = org.list.with_vector_key(&vector_key(), Reason::Superseded, NOW).unwrap();
    let revoking = Org { list: list.signed(&org.issuer("k1"), NOW).unwrap(), ..org.clone() };
    assert_eq!(revoking.check("k1", &mut memory), "OK");
    let emptied = org.list.signed(&org.issuer("k1"), later(30)).unwrap();
    assert_eq!(
        standing(&org, Listing::Present(emptied.into()), &policy(), &mut memory),
        Ok(Some(keys::Revoked::Always))
    );
}
