use pinproof_core::agent::{ChainFault, Compat, Grant, Link, Role, Signer, Status};

use crate::*;

fn grant(by: &Org, role: Role, to: &Org, expires: Option<UnixTime>) -> Grant {
    let (agent_id, delegatee) = (by.claims().agent_id, to.claims().agent_id);
    Grant { role, agent_id, delegatee, capabilities: capabilities("read:code"), expires }
}

fn link(by: &Org, role: Role, to: &Org, compat: Compat, expires: Option<UnixTime>) -> Link {
    by.issuer("k1").compat(compat).attest(&grant(by, role, to, expires)).unwrap()
}

fn token(org: &Org, chain: &[Link], claimed: &str) -> String {
    let mut claims = org.claims();
    (claims.chain, claims.capabilities) = (chain.into(), capabilities(claimed));
    org.issuer("k1").issue(&claims, NOW, [1; 16]).unwrap()
}

#[test]
fn each_form_of_link_follows_its_own_version() {
    let [maker, middle, org] = ["m.test", "d.test", "a.test"].map(Org::new);
    let second = link(&middle, Role::Deployer, &org, Compat::Standard, None);
    let check = |to, compat, policy| {
        let chain = [link(&maker, Role::Maker, to, compat, None), second.clone()];
        let outcome = run(
            &token(&org, &chain, "read:code"),
            &[&maker, &middle, &org],
            &policy,
            &mut PinState::default(),
        );
        outcome.map(|verified| verified.chain().len())
    };
    let unsigned = Err(ChainFault::Signature { link: 1 }.into());
    assert_eq!(check(&org, Compat::Standard, policy()), Ok(2));
    assert_eq!(check(&middle, Compat::Standard, policy()), unsigned);
    assert_eq!(check(&middle, Compat::Sdk03, policy().allow_legacy_links()), Ok(2));
    assert_eq!(check(&org, Compat::Sdk03, policy().allow_legacy_links()), unsigned);
    assert_eq!(check(&middle, Compat::Sdk03, policy()), Err(ChainFault::Legacy { link: 1 }.into()));
}

#[test]
fn a_link_binds_its_capabilities_and_its_expiry() {
    let [maker, org] = ["m.test", "a.test"].map(Org::new);
    let made = |compat, expires| link(&maker, Role::Maker, &org, compat, expires);
    let redated = |mut link: Link, expires| {
        link.expires = expires;
        link
    };
    let unsigned = Some(ChainFault::Signature { link: 1 });
    for (link, claimed, fault) in [
        (made(Compat::Standard, Some(NOW)), "read:code", None),
        (made(Compat::Standard, None), "read:code.x", unsigned.clone()),
        (
            made(Compat::Standard, Some(later(-1))),
            "read:code",
            Some(ChainFault::Expired { link: 1, at: later(-1) }),
        ),
        (redated(made(Compat::Standard, Some(later(-1))), None), "read:code", unsigned.clone()),
        (redated(made(Compat::Sdk03, None), Some(later(9))), "read:code", unsigned),
    ] {
        let outcome = run(
            &token(&org, &[link], claimed),
            &[&maker, &org],
            &policy(),
            &mut PinState::default(),
        );
        assert_eq!(outcome.err(), fault.map(Rejection::from));
    }
}

#[test]
fn a_maker_can_withdraw_its_word_for_good() {
    let [maker, org] = ["m.test", "a.test"].map(Org::new);
    let token =
        token(&org, &[link(&maker, Role::Maker, &org, Compat::Standard, None)], "read:code");
    let cause = |maker: &Org, pin_state: &mut PinState| {
        let rejection = run(&token, &[maker, &org], &policy(), pin_state).unwrap_err();
        assert_eq!(rejection.code(), "DELEGATION_INVALID");
        rejection.cause().code()
    };
    let id = maker.claims().agent_id;
    let suspended = Org {
        discovery: maker.discovery.with_status(&id, Status::Suspended, NOW).unwrap(),
        ..maker.clone()
    };
    let mut pin_state = PinState::default();
    assert_eq!(cause(&suspended, &mut pin_state), "AGENT_INACTIVE");
    assert_eq!(
        cause(
            &maker.revoking(Revoked::Key, "k1", Reason::KeyCompromise, "standby"),
            &mut pin_state
        ),
        "KEY_REVOKED"
    );
    assert_eq!(cause(&maker, &mut pin_state), "KEY_REVOKED");
}

#[test]
fn a_deployer_cannot_escape_a_required_maker_or_its_declared_type() {
    let [maker, other, org] = ["m.test", "x.test", "a.test"].map(Org::new);
    let typed =
        org.editing(|json| json["agents"][0]["agent_type"] = maker.claims().agent_id.into());
    let required = policy().require_maker("m.test".parse().unwrap());
    let check = |attesters: &[&Org], org: &Org, policy: &Policy| {
        let chain: Vec<_> =
            attesters.iter().map(|by| link(by, Role::Maker, org, Compat::Standard, None)).collect();
        run(
            &token(org, &chain, "read:code"),
            &[&maker, &other, org],
            policy,
            &mut PinState::default(),
        )
        .err()
    };
    assert_eq!(check(&[&maker], &typed, &required), None);
    assert_eq!(check(&[], &org, &required), Some(ChainFault::MakerRequired.into()));
    assert_eq!(check(&[&other], &org, &required), Some(ChainFault::MakerRequired.into()));
    assert_eq!(
        check(&[&other], &typed, &policy()),
        Some(ChainFault::OtherType(maker.claims().agent_id).into())
    );
    assert_eq!(check(&[&other, &maker], &org, &policy()), Some(ChainFault::Roles.into()));
}

#[test]
fn a_chain_that_is_too_deep_is_not_fetched() {
    let [maker, org] = ["m.test", "a.test"].map(Org::new);
    let chain = vec![link(&maker, Role::Maker, &org, Compat::Standard, None); 3];
    assert_eq!(
        code(&run(&token(&org, &chain, "read:code"), &[&org], &policy(), &mut PinState::default())),
        "DELEGATION_DEPTH_EXCEEDED"
    );
}

#[test]
fn a_required_maker_is_pinned() {
    let [maker, org] = ["m.test", "a.test"].map(Org::new);
    let (required, mut pin_state) =
        (policy().require_maker("m.test".parse().unwrap()), PinState::default());
    let mut check = |maker: &Org, kid| {
        let grant = grant(maker, Role::Maker, &org, None);
        let token = token(&org, &[maker.issuer(kid).attest(&grant).unwrap()], "read:code");
        run(&token, &[maker, &org], &required, &mut pin_state)
            .err()
            .map(|rejection| rejection.cause().code())
    };
    assert_eq!(check(&maker, "k1"), None);
    assert_eq!(check(&maker.adding("evil", &[]), "evil"), Some("KEY_PIN_MISMATCH"));
    assert_eq!(check(&maker.adding("k2", &["k1"]), "k2"), None);
}

#[test]
fn a_link_that_has_verified_is_judged_anew_each_time() {
    let [maker, org] = ["m.test", "a.test"].map(Org::new);
    let impostor =
        maker.editing(|json| json["public_keys"][0] = key("x").public_key().to_jwk("k1"));
    for (compat, expires) in [(Compat::Standard, Some(later(10))), (Compat::Sdk03, None)] {
        let token = token(&org, &[link(&maker, Role::Maker, &org, compat, expires)], "read:code");
        let kept = Credential::parse(&token).unwrap();
        let lenient = || policy().allow_legacy_links();
        let turns = [(&maker, lenient(), 0), (&impostor, lenient(), 0), (&maker, policy(), 11)];
        let passes = turns.map(|(maker, policy, seconds)| {
            let mut evidence = org.evidence(RevocationLookup::NotPublished);
            evidence.extend(maker.evidence(RevocationLookup::NotPublished));
            let run = |credential| {
                verify(credential, &evidence, &policy, &mut PinState::default(), later(seconds))
            };
            let new = Credential::parse(&token).unwrap();
            assert_eq!(run(&kept), run(&new));
            run(&kept).is_ok()
        });
        assert_eq!(passes, [true, false, false]);
    }
}

#[test]
fn a_link_is_not_checked_against_another_domains_document() {
    let [maker, org] = ["m.test", "a.test"].map(Org::new);
    let token =
        token(&org, &[link(&maker, Role::Maker, &org, Compat::Standard, None)], "read:code");
    let mut evidence = org.evidence(RevocationLookup::NotPublished);
    let own = evidence.values().next().unwrap().clone();
    evidence.insert("m.test".parse().unwrap(), own);
    let credential = Credential::parse(&token).unwrap();
    let outcome = verify(&credential, &evidence, &policy(), &mut PinState::default(), NOW);
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains("the document for m.test is that of a.test"), "{message}");
}

#[test]
fn no_attester_but_a_required_maker_is_pinned() {
    let [maker, middle, org] = ["m.test", "d.test", "a.test"].map(Org::new);
    let chain = [(&maker, Role::Maker), (&middle, Role::Deployer)]
        .map(|(by, role)| link(by, role, &org, Compat::Standard, None));
    let pinned = |policy: Policy| {
        let mut pin_state = PinState::default();
        run(&token(&org, &chain, "read:code"), &[&maker, &middle, &org], &policy, &mut pin_state)
            .unwrap();
        ["m.test", "d.test"].map(|domain| pin_state.pins_json().to_string().contains(domain))
    };
    assert_eq!(pinned(policy()), [false, false]);
    assert_eq!(pinned(policy().require_maker("m.test".parse().unwrap())), [true, false]);
}

#[test]
fn a_deployer_is_held_to_its_declared_type_and_a_fault_names_its_link() {
    let [maker, middle, org] = ["m.test", "d.test", "a.test"].map(Org::new);
    let chain = [(&maker, Role::Maker), (&middle, Role::Deployer)]
        .map(|(by, role)| link(by, role, &org, Compat::Standard, None));
    let check = |maker: &Org, middle: &Org| {
        run(
            &token(&org, &chain, "read:code"),
            &[maker, middle, &org],
            &policy(),
            &mut PinState::default(),
        )
        .err()
    };
    let other = "urn:agentpin:x.test:scout";
    let typed = |org: &Org| org.editing(|json| json["agents"][0]["agent_type"] = other.into());
    assert_eq!(check(&typed(&maker), &middle), None);
    assert_eq!(check(&maker, &typed(&middle)), Some(ChainFault::OtherType(other.into()).into()));
    let emptied = middle.editing(|json| json["agents"] = serde_json::json!([]));
    assert!(matches!(
        check(&maker, &emptied),
        Some(Rejection::Chain(ChainFault::Attester { link: 2, .. }))
    ));
}
