//! Pins, rotation, and revocations that cannot be taken back.

use pinproof_core::agent::{PinStatus, Warning};
use serde_json::json;

use crate::Reason::{KeyCompromise, Superseded};
use crate::*;

/// A domain, and a verifier that has pinned it.
fn pinned_org() -> (Org, PinState) {
    let (org, mut pin_state) = (Org::new("a.test"), PinState::default());
    assert_eq!(org.check("k1", &mut pin_state), "OK");
    (org, pin_state)
}

fn pinned(pin_state: &PinState) -> Vec<&str> {
    pin_state.pins().flat_map(|(_, keys)| keys).map(|key| key.kid.as_str()).collect()
}

fn unsigned(org: &Org) -> Org {
    org.editing_list(|list| list["signature"] = Value::Null)
}

#[test]
fn first_use_pins_every_key_and_a_new_one_needs_an_endorsement() {
    let (org, mut pin_state) = pinned_org();
    assert_eq!(pinned(&pin_state), ["k1", "standby"]);
    let before = pin_state.clone();
    for stranger in [
        org.adding("k2", &[]),
        org.adding("k2", &["k2"]),
        org.adding("k9", &[]).adding("k2", &["k9"]),
    ] {
        assert_eq!(stranger.check("k2", &mut pin_state), "KEY_PIN_MISMATCH");
    }
    assert_eq!(pin_state, before);

    let rotated = org.adding("k2", &["k1"]);
    for status in [PinStatus::Rotated, PinStatus::Pinned] {
        assert_eq!(
            run(&rotated.token("k2"), &[&rotated], &policy(), &mut pin_state).unwrap().pinning().0,
            status
        );
    }
}

#[test]
fn an_endorsement_holds_for_one_key_of_one_domain() {
    let (org, mut pin_state) = pinned_org();
    let other = Org::new("b.test").discovery.with_key(
        "k2",
        &org.issuer("k2").public_key(),
        &[org.issuer("k1")],
        NOW,
    );
    let borrowed = other.unwrap().to_json()["pinproof_endorsements"].clone();
    let copied = org.adding("k2", &[]).editing(|json| json["pinproof_endorsements"] = borrowed);
    let thumbprint = org.issuer("k2").public_key().thumbprint().to_string();
    let relabelled = org.adding("k3", &["k1"]).adding("k2", &[]).editing(|json| {
        json["pinproof_endorsements"][0]["thumbprint"] = thumbprint.into();
    });
    assert_eq!(
        [copied, relabelled].map(|org| org.check("k2", &mut pin_state)),
        ["KEY_PIN_MISMATCH"; 2]
    );
}

#[test]
fn a_key_that_is_merely_listed_beside_a_pinned_one_passes_only_on_request() {
    let (org, mut pin_state) = pinned_org();
    let org = org.adding("k2", &[]);
    let verified =
        run(&org.token("k2"), &[&org], &policy().allow_listed_rotation(), &mut pin_state).unwrap();
    assert!(verified.warnings().contains(&Warning::UnendorsedRotation("k2".into())));
}

#[test]
fn a_verifier_can_follow_rotations_that_it_slept_through() {
    let (org, mut pin_state) = pinned_org();
    let org = org.adding("k2", &["k1"]).retiring("k1", Superseded, "k2");
    let org = org.adding("k3", &["k2"]).retiring("k2", Superseded, "k3");
    assert_eq!(org.check("k3", &mut pin_state), "OK");
    assert_eq!(
        org.retiring("k2", KeyCompromise, "standby").check("k3", &mut pin_state),
        "KEY_PIN_MISMATCH"
    );
}

#[test]
fn a_compromise_unpins_the_thiefs_keys_and_the_standby_key_recovers() {
    let (org, mut pin_state) = pinned_org();
    let stolen = org.adding("evil", &["k1"]);
    assert_eq!(stolen.check("evil", &mut pin_state), "OK");

    let recovered = org.adding("k2", &["k1", "standby"]).retiring("k1", KeyCompromise, "k2");
    assert_eq!(recovered.check("k2", &mut pin_state), "OK");
    assert_eq!(pinned(&pin_state), ["standby", "k2"]);
    assert_eq!(recovered.adding("evil", &["k1"]).check("evil", &mut pin_state), "KEY_PIN_MISMATCH");
    assert_eq!(org.check("k1", &mut pin_state), "KEY_REVOKED");
}

#[test]
fn a_revoked_key_stays_revoked_under_a_new_id_and_a_new_list() {
    let (org, mut pin_state) = pinned_org();
    // The only credential that the verifier sees is refused, and that is when it must learn.
    assert_eq!(
        org.retiring("k1", Superseded, "standby").check("k1", &mut pin_state),
        "KEY_NOT_FOUND"
    );
    let mut renamed = org.editing(|json| json["public_keys"][0]["kid"] = "again".into());
    renamed.list = org.list.signed(&org.issuer("standby"), later(30)).unwrap();
    let token = Issuer::new("a.test".parse().unwrap(), "again", key("a.test k1")).issue(
        &org.claims(),
        NOW,
        [2; 16],
    );
    assert_eq!(code(&run(&token.unwrap(), &[&renamed], &policy(), &mut pin_state)), "KEY_REVOKED");
}

#[test]
fn a_list_cannot_be_rolled_back_withdrawn_or_stripped_of_its_signature() {
    let org = Org::new("a.test");
    let (token, mut pin_state) = (org.token("k1"), PinState::default());
    let revoked = org.revoking(Revoked::Agent, "urn:agentpin:a.test:scout", Superseded, "k1");
    assert_eq!(revoked.check("k1", &mut pin_state), "AGENT_INACTIVE");
    assert!(pinned(&pin_state).is_empty());

    let mut check = |org: &Org| run(&token, &[org], &policy(), &mut pin_state).unwrap_err();
    let redated = org.editing_list(|list| list["updated_at"] = later(9).to_string().into());
    assert!(matches!(check(&org), Rejection::ListRolledBack { .. }));
    assert!(matches!(check(&redated), Rejection::List { .. }));
    assert!(matches!(check(&unsigned(&redated)), Rejection::ListUnsigned { .. }));
    for absence in [RevocationLookup::NotPublished, RevocationLookup::Missing] {
        let lenient = policy().allow_missing_revocations();
        let outcome = verify(
            &Credential::parse(&token).unwrap(),
            &org.evidence(absence),
            &lenient,
            &mut pin_state,
            NOW,
        );
        assert!(matches!(outcome, Err(Rejection::ListWithdrawn { .. })));
    }
}

#[test]
fn whoever_has_only_the_web_server_can_neither_replace_a_signed_list_nor_spoil_the_memory() {
    let (org, mut pin_state) = pinned_org();
    let before = pin_state.clone();
    let hijacked = org.adding("evil", &[]);
    let hijacked = hijacked.revoking(Revoked::Key, "standby", KeyCompromise, "evil");
    assert_eq!(
        ["k1", "evil", "standby"].map(|kid| hijacked.check(kid, &mut pin_state)),
        ["KEY_PIN_MISMATCH", "KEY_PIN_MISMATCH", "KEY_REVOKED"]
    );
    assert_eq!(pin_state, before);
    assert_eq!(org.check("standby", &mut pin_state), "OK");
}

#[test]
fn a_policy_can_demand_a_list_that_is_there_signed_and_new() {
    let org = Org::new("a.test");
    let credential = Credential::parse(&org.token("k1")).unwrap();
    let present = |org: &Org| RevocationLookup::Present(org.list.clone().into());
    let future =
        unsigned(&org).editing_list(|list| list["updated_at"] = later(161).to_string().into());
    let foreign = unsigned(&org).editing_list(|list| list["entity"] = json!("b.test"));
    for (lookup, policy, expected) in [
        (RevocationLookup::NotPublished, policy(), "OK"),
        (RevocationLookup::Missing, policy(), "DISCOVERY_FETCH_FAILED"),
        (RevocationLookup::Missing, policy().allow_missing_revocations(), "OK"),
        (
            RevocationLookup::NotPublished,
            policy().require_signed_revocations(),
            "DISCOVERY_INVALID",
        ),
        (present(&unsigned(&org)), policy(), "OK"),
        (present(&unsigned(&org)), policy().require_signed_revocations(), "DISCOVERY_INVALID"),
        (present(&org), policy().require_signed_revocations().max_revocation_age(100), "OK"),
        (present(&org), policy().max_revocation_age(99), "DISCOVERY_INVALID"),
        (present(&future), policy(), "DISCOVERY_INVALID"),
        (present(&foreign), policy(), "DISCOVERY_INVALID"),
    ] {
        let outcome = verify(
            &credential,
            &org.evidence(lookup),
            &policy,
            &mut PinState::default(),
            later(100),
        );
        assert_eq!(code(&outcome), expected, "{policy:?}");
    }
}

#[test]
fn pins_go_by_the_normalised_domain_and_a_shared_key_is_pointed_out() {
    let (org, pin_state) = pinned_org();
    let respelled = pin_state.pins_json().to_string().replace("\"a.test\"", "\"A.TEST.\"");
    let mut pin_state = PinState::parse_pins(respelled.as_bytes()).unwrap();
    assert_eq!(org.adding("k2", &[]).check("k2", &mut pin_state), "KEY_PIN_MISMATCH");

    let twin = unsigned(&Org::new("b.test"))
        .editing(|json| json["public_keys"][0] = org.issuer("k1").public_key().to_jwk("k1"));
    let token = Issuer::new("b.test".parse().unwrap(), "k1", key("a.test k1")).issue(
        &twin.claims(),
        NOW,
        [1; 16],
    );
    let verified = run(&token.unwrap(), &[&twin], &policy(), &mut pin_state).unwrap();
    assert!(verified.warnings().contains(&Warning::KeySharedWith("a.test".parse().unwrap())));
}

#[test]
fn a_key_that_was_pinned_under_another_id_is_revoked_all_the_same() {
    let (org, mut pin_state) = pinned_org();
    let org = org.adding("k2", &["k1"]);
    let alias = |org: &Org| {
        org.editing(|json| json["public_keys"][2] = org.issuer("k2").public_key().to_jwk("x"))
    };
    let token = Issuer::new("a.test".parse().unwrap(), "x", key("a.test k2"))
        .issue(&org.claims(), NOW, [2; 16])
        .unwrap();
    assert_eq!(code(&run(&token, &[&alias(&org)], &policy(), &mut pin_state)), "OK");
    let recovered = org.adding("k3", &["standby"]).retiring("k2", KeyCompromise, "k1");
    assert_eq!(code(&run(&token, &[&alias(&recovered)], &policy(), &mut pin_state)), "KEY_REVOKED");
}

#[test]
fn giving_an_honest_key_a_revoked_id_does_not_revoke_it() {
    let (org, mut pin_state) = pinned_org();
    let org = org.adding("k2", &["standby"]).retiring("k1", KeyCompromise, "standby");
    let relabelled = org.editing(|json| {
        json["public_keys"][1]["kid"] = "k1".into();
        json["pinproof_endorsements"][0]["kid"] = "k1".into();
    });
    assert_eq!(
        [relabelled.check("standby", &mut pin_state), org.check("k2", &mut pin_state)],
        ["OK"; 2]
    );
}

#[test]
fn a_compromise_is_remembered_even_if_it_only_unpins_the_key_at_hand() {
    let (org, mut pin_state) = pinned_org();
    let org = org.adding("k2", &["k1"]);
    assert_eq!(
        org.retiring("k1", KeyCompromise, "k2").check("k2", &mut pin_state),
        "KEY_PIN_MISMATCH"
    );
    assert_eq!(org.check("k1", &mut pin_state), "KEY_REVOKED");
}

#[test]
fn a_list_that_has_only_ids_is_remembered_by_thumbprint_too() {
    let (org, mut pin_state) = (unsigned(&Org::new("a.test")), PinState::default());
    let revoked = unsigned(&org.revoking(Revoked::Key, "k1", Superseded, "standby"));
    assert_eq!(revoked.check("k1", &mut pin_state), "KEY_REVOKED");
    let emptied = org.editing_list(|list| list["updated_at"] = later(9).to_string().into());
    assert_eq!(emptied.check("k1", &mut pin_state), "KEY_REVOKED");
}

#[test]
fn an_unsigned_list_is_remembered_only_from_a_token_that_names_a_pinned_key() {
    let signed = Org::new("a.test");
    let org = Org { list: Revocations::new(signed.discovery.entity(), NOW).unwrap(), ..signed };
    let list = org.list.with_key(&org.discovery, "k1", Reason::KeyCompromise, NOW).unwrap();
    let retired = Org { discovery: org.discovery.without_key("k1", NOW).unwrap(), list };
    for (kid, is_remembered) in [("k1", true), ("stranger", false)] {
        let mut pin_state = PinState::default();
        assert_eq!(org.check("k1", &mut pin_state), "OK");
        assert_eq!(retired.check(kid, &mut pin_state), "KEY_NOT_FOUND");
        assert_eq!(org.check("k1", &mut pin_state) != "OK", is_remembered);
    }
}

#[test]
fn a_missing_list_is_warned_of_and_has_no_age() {
    let org = Org::new("a.test");
    let (token, domain) = (Credential::parse(&org.token("k1")).unwrap(), org.discovery.entity());
    let check = |policy| {
        verify(
            &token,
            &org.evidence(RevocationLookup::NotPublished),
            &policy,
            &mut PinState::default(),
            NOW,
        )
    };
    assert!(
        check(policy()).unwrap().warnings().contains(&Warning::NoRevocationList(domain.clone()))
    );
    assert_eq!(
        check(policy().max_revocation_age(60)).err(),
        Some(Rejection::ListMissing { domain: domain.clone() })
    );
}

#[test]
fn a_domain_that_is_refused_on_first_use_leaves_no_history() {
    let org = Org::new("a.test").retiring("standby", KeyCompromise, "k1");
    let (org, mut pin_state) =
        (org.editing(|json| json["agents"] = json!([])), PinState::default());
    assert_eq!(org.check("k1", &mut pin_state), "AGENT_NOT_FOUND");
    assert_eq!(pin_state, PinState::default());
}

#[test]
fn a_revoked_key_signs_no_later_list() {
    let (org, mut pin_state) = (Org::new("a.test"), PinState::default());
    assert_eq!(org.check("k1", &mut pin_state), "OK");
    let org = org.revoking(Revoked::Key, "k1", Superseded, "standby");
    assert_eq!(org.check("standby", &mut pin_state), "OK");
    let org = org.revoking(Revoked::Credential, "other", Superseded, "k1");
    let outcome = run(&org.token("standby"), &[&org], &policy(), &mut pin_state);
    assert_eq!(
        outcome.err(),
        Some(Rejection::ListUnsigned { domain: org.discovery.entity().clone() })
    );
}

#[test]
fn a_strangers_signature_is_as_none_where_none_is_needed() {
    let (signed, mut pin_state) = (Org::new("a.test"), PinState::default());
    let org = Org { list: Revocations::new(signed.discovery.entity(), NOW).unwrap(), ..signed };
    assert_eq!(org.check("k1", &mut pin_state), "OK");
    let org = org.adding("new", &[]).revoking(Revoked::Credential, "other", Superseded, "new");
    assert_eq!(org.check("k1", &mut pin_state), "OK");
}

#[test]
fn a_key_that_is_revoked_by_id_before_it_is_pinned_stays_revoked() {
    let (org, mut pin_state) = (Org::new("a.test"), PinState::default());
    assert_eq!(org.check("k1", &mut pin_state), "OK");
    let org = org.adding("k2", &["k1"]);
    assert_eq!(
        org.revoking(Revoked::Key, "k2", Superseded, "k1").check("k1", &mut pin_state),
        "OK"
    );
    let list = org.list.signed(&org.issuer("k1"), later(30)).unwrap();
    assert_eq!(Org { list, ..org }.check("k2", &mut pin_state), "KEY_REVOKED");
}

#[test]
fn each_pin_has_its_own_dates_and_leaves_nothing_behind() {
    let (org, mut pin_state) = (Org::new("a.test"), PinState::default());
    assert_eq!(Org::new("b.test").check("k1", &mut pin_state), "OK");
    assert_eq!(org.check("k1", &mut pin_state), "OK");
    let org = org.adding("k2", &["k1"]);
    let (token, evidence) = (
        Credential::parse(&org.token("k2")).unwrap(),
        org.evidence(RevocationLookup::Present(org.list.clone().into())),
    );
    let rotated = verify(&token, &evidence, &policy(), &mut pin_state, later(30)).unwrap();
    assert_eq!(rotated.pinning(), (PinStatus::Rotated, &*later(30).to_string()));
    assert!(!rotated.warnings().iter().any(|warning| matches!(warning, Warning::KeySharedWith(_))));

    let k2 = org.discovery.key("k2").unwrap().key.thumbprint().to_string();
    assert!(pin_state.state_json().to_string().contains(&k2));
    assert_eq!(org.retiring("k1", KeyCompromise, "standby").check("standby", &mut pin_state), "OK");
    assert!(!pin_state.state_json().to_string().contains(&k2));
}
