//! Any of AgentPin's JSON documents and messages.

#![no_main]

use std::sync::LazyLock;

use pinproof_core::agent::{
    Bundle, BundleTrust, Card, Challenge, Claims, Constraints, Credential, Discovery, Documents,
    Link, PinState, Response, RevocationLookup, Revocations, VectorKeys, verify, verify_card,
    verify_vector_keys,
};
use pinproof_fuzz::{NOW, SITE, evidence, ok, policy};

static CREDENTIAL: LazyLock<Credential> = LazyLock::new(|| {
    let claims = Claims::new(SITE.issuer.domain().agent_id("pilot"), Vec::new());
    Credential::parse(&SITE.issuer.issue(&claims, NOW, [0; 16]).unwrap()).unwrap()
});

fn bytes(json: &serde_json::Value) -> Vec<u8> {
    json.to_string().into_bytes()
}

fn check(documents: Documents, mut memory: PinState) {
    ok(verify(&CREDENTIAL, &evidence(documents), &policy(), &mut memory, NOW));
    let stored = PinState::parse_pins(&bytes(&memory.pins_json())).unwrap();
    assert_eq!(stored.with_state(&bytes(&memory.state_json())).unwrap(), memory);
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (site, domain) = (&SITE.documents, SITE.issuer.domain());
    if let Some(discovery) = ok(Discovery::parse_local(data)) {
        assert_eq!(Discovery::parse(&bytes(discovery.to_json())).as_ref(), Ok(&discovery));
        discovery.endorsements().for_each(drop);
        check(Documents { discovery: discovery.into(), ..site.clone() }, PinState::default());
    }
    if let Some(list) = ok(Revocations::parse(data)) {
        let revocations = RevocationLookup::Present(list.into());
        check(Documents { revocations, ..site.clone() }, PinState::default());
    }
    for memory in [PinState::parse_pins(data), PinState::default().with_state(data)] {
        ok(memory).into_iter().for_each(|memory| check(site.clone(), memory));
    }
    if let Some(bundle) = ok(Bundle::parse(data, BundleTrust::Delivery)) {
        ok(bundle.documents(domain, NOW));
        assert!(
            ok(Bundle::parse(data, BundleTrust::SignedBy(&SITE.issuer.public_key()))).is_none()
        );
    }
    let memory = &mut PinState::default();
    if let Some(card) = ok(Card::parse(data)) {
        assert!(ok(verify_card(domain, site, &card, &policy(), memory, NOW)).is_none());
    }
    if let Some(ring) = ok(VectorKeys::parse(data)) {
        assert!(ok(verify_vector_keys(domain, site, &ring, &policy(), memory, NOW)).is_none());
    }
    if let Some(limits) = ok(Constraints::parse(data)) {
        assert_eq!(Constraints::from_json(&limits.to_json()).as_ref(), Ok(&limits));
        assert_eq!(limits.clone().narrowed_by(limits.clone()), Ok(limits));
    }
    ok(Link::parse_chain(data));
    ok(Challenge::parse(data));
    ok(Response::parse(data));
});
