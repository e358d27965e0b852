//! Agent cards, held against their domain.

use pinproof_core::agent::{
    Card, CardDetails, Compat, PinStatus, VerifiedCard, Warning, verify_card,
};

use serde_json::json;

use crate::*;

fn card(org: &Org, issuer: &Issuer) -> Card {
    let mut details = CardDetails::default();
    details.url = "https://a.test/scout".into();
    Card::of(&org.discovery.agents()[0], &details, issuer).unwrap()
}

fn check(
    org: &Org,
    card: &Card,
    policy: &Policy,
    pin_state: &mut PinState,
) -> Result<VerifiedCard, Rejection> {
    let (discovery, list) = (org.discovery.clone().into(), org.list.clone().into());
    let documents = Documents { discovery, revocations: RevocationLookup::Present(list) };
    verify_card(org.discovery.entity(), &documents, card, policy, pin_state, NOW)
}

fn code(org: &Org, card: &Card, policy: &Policy, pin_state: &mut PinState) -> &'static str {
    check(org, card, policy, pin_state).map_or_else(|error| error.code(), |_| "OK")
}

#[test]
fn a_card_is_as_good_as_the_listed_key_that_signed_it() {
    let ([org, other], pin_state) = (["a.test", "b.test"].map(Org::new), &mut PinState::default());
    let honest = card(&org, &org.issuer("k1"));
    let mut edited = honest.to_json().clone();
    edited["url"] = "https://b.test/".into();
    let edited = Card::parse(edited.to_string().as_bytes()).unwrap();
    let only_other =
        Policy::new(Issuers::Only(vec!["b.test".parse().unwrap()]), Audience::Unchecked);
    assert_eq!(code(&org, &edited, &policy(), pin_state), "DISCOVERY_INVALID");
    assert_eq!(
        code(&org, &card(&org, &org.issuer("unlisted")), &policy(), pin_state),
        "KEY_NOT_FOUND"
    );
    assert_eq!(
        code(&org, &card(&org, &other.issuer("k1")), &policy(), pin_state),
        "DOMAIN_MISMATCH"
    );
    assert_eq!(code(&org, &honest, &only_other, pin_state), "ISSUER_NOT_ALLOWED");
    assert_eq!(pin_state, &PinState::default());

    let verified = check(&org, &honest, &policy(), pin_state).unwrap();
    assert_eq!((&*verified.kid, verified.pin_status), ("k1", PinStatus::FirstUse));
    assert!(verified.warnings.is_empty() && verified.card.get("agentpin").is_none());
    let thiefs = org.adding("thief", &[]);
    assert_eq!(
        code(&thiefs, &card(&org, &org.issuer("thief")), &policy(), pin_state),
        "KEY_PIN_MISMATCH"
    );
}

#[test]
fn the_old_form_passes_only_on_request_and_with_a_warning() {
    let (org, pin_state) = (Org::new("a.test"), &mut PinState::default());
    let old = card(&org, &org.issuer("k1").compat(Compat::Sdk03));
    assert_eq!(code(&org, &old, &policy(), pin_state), "DISCOVERY_INVALID");
    assert_eq!(pin_state, &PinState::default());
    let verified = check(&org, &old, &policy().allow_legacy_cards(), pin_state).unwrap();
    assert_eq!(verified.warnings, [Warning::LegacyCard]);
}

#[test]
fn a_null_that_was_added_is_not_in_the_result() {
    let (org, pin_state) = (Org::new("a.test"), &mut PinState::default());
    let honest = card(&org, &org.issuer("k1"));
    let mut edited = honest.to_json().clone();
    edited["capabilities"]["allowed_domains"] = Value::Null;
    let edited = Card::parse(edited.to_string().as_bytes()).unwrap();
    let [honest, edited] =
        [honest, edited].map(|card| check(&org, &card, &policy(), pin_state).unwrap().card);
    assert_eq!(edited, honest);
}

#[test]
fn a_standard_signature_vouches_only_for_what_it_covers() {
    let (org, pin_state) = (Org::new("a.test"), &mut PinState::default());
    let own = json!({"name": "Scout", "supportedInterfaces": [{"url": "https://a.test/scout"}]});
    let signed = Card::sign(own.to_string().as_bytes(), &org.issuer("k1")).unwrap();
    assert_eq!(signed.domain(), Some(org.discovery.entity()));
    let with = |name: &str| {
        let mut edited = signed.to_json().clone();
        edited[name] = "https://b.test/".into();
        Card::parse(edited.to_string().as_bytes()).unwrap()
    };
    assert_eq!(code(&org, &with("iconUrl"), &policy(), pin_state), "DISCOVERY_INVALID");
    assert_eq!(code(&org, &with("url"), &policy(), pin_state), "DISCOVERY_INVALID");
    assert_eq!(code(&Org::new("b.test"), &signed, &policy(), pin_state), "DOMAIN_MISMATCH");
    assert_eq!(pin_state, &PinState::default());

    let verified = check(&org, &with("home"), &policy(), pin_state).unwrap();
    assert_eq!(verified.card, own);
    assert_eq!(verified.unsigned_members, ["home"]);
    assert_eq!(verified.warnings, [Warning::CardMembersUnsigned]);
}

#[test]
fn a_revocation_that_a_card_met_is_remembered() {
    let (org, pin_state) = (Org::new("a.test"), &mut PinState::default());
    let signed = card(&org, &org.issuer("k1"));
    let revoked = org.revoking(Revoked::Key, "k1", Reason::KeyCompromise, "standby");
    assert_eq!(code(&revoked, &signed, &policy(), pin_state), "KEY_REVOKED");
    assert_eq!(code(&org, &signed, &policy(), pin_state), "KEY_REVOKED");
}
