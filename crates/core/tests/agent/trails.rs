//! A credential within a trail.

use std::sync::Arc;

use pinproof_core::agent::{verify_request, wba};
use pinproof_core::keys::{self, Signer};
use pinproof_core::trail::{AUDIENCE, Entry, Openings, Stamp, Trail, Writer};

use super::*;

#[test]
fn it_must_be_for_trails_and_bound_to_the_first_key() {
    let read = |file: &str| Trail::read(file.as_bytes(), &Openings::default()).unwrap();
    let [own, other] = [7, 8].map(|seed| keys::PrivateKey::from_seed(&[seed; 32]));
    let (public, stranger) = (own.public_key(), other.public_key());
    let writer = Writer::new(&read(""), Arc::new(own), &[]).unwrap();
    let written = writer.write(Entry::Close(None), &Stamp { micros: 0, random: [0; 32] });
    let proof = read(&written.unwrap().line).possession(NOW);

    let org = Org::new("a.test");
    let evidence = org.evidence(RevocationLookup::Present(org.list.clone().into()));
    let policy = Policy::new(Issuers::Any, Audience::Required("api.test".into()));
    let check = |audience: &str, key: keys::PublicKey| {
        let mut claims = org.claims();
        (claims.audience, claims.bound_key) =
            (Some(audience.into()), Some(wba::PublicKey::from(key).id()));
        let credential =
            Credential::parse(&org.issuer("k1").issue(&claims, NOW, [1; 16]).unwrap()).unwrap();
        verify_request(
            &credential,
            proof.as_ref(),
            &evidence,
            &policy,
            &mut PinState::default(),
            NOW,
        )
        .map(|verified| verified.trail_key())
    };
    assert_eq!(check(AUDIENCE, public), Ok(Some(public)));
    assert_eq!(check(AUDIENCE, stranger), Err(Rejection::NotForTrail));
    assert_eq!(check("api.test", public), Err(Rejection::NotForTrail));
}
