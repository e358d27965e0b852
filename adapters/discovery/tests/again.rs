//! A token that was accepted is kept parsed. Nothing that is asked of it may be skipped for that.

#![allow(clippy::unwrap_used)]

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use pinproof_core::UnixTime;
use pinproof_core::agent::{
    Agent, Audience, Claims, Credential, Discovery, Documents, Domain, EntityType, Evidence,
    Issuer, Issuers, PinState, Policy, PrivateKey, Reason, RevocationLookup, Revocations, Revoked,
    SourceError, Status, verify,
};
use pinproof_core::encoding::Digest;
use pinproof_discovery::{Error, Freshness, PinStore, Source, Sources, Verifier};

const NOW: UnixTime = UnixTime::from_seconds(1_800_000_000);
const SCOUT: &str = "urn:agentpin:a.test:scout";

/// The id of every key is `k`.
fn issuer(seed: u8) -> Issuer {
    Issuer::new("a.test".parse().unwrap(), "k", PrivateKey::from_scalar(&[seed; 32]).unwrap())
}

fn discovery(seed: u8) -> Discovery {
    let (issuer, scout) = (issuer(seed), Agent::new(SCOUT, "Scout", Vec::new()));
    let key = ("k", &issuer.public_key());
    Discovery::new(issuer.domain(), EntityType::Both, 0, key, NOW)
        .unwrap()
        .with_agent(&scout, NOW)
        .unwrap()
}

fn token(seed: u8, audience: &str) -> String {
    let mut claims = Claims::new(SCOUT, Vec::new());
    claims.audience = Some(audience.into());
    issuer(seed).issue(&claims, NOW, [seed; 16]).unwrap()
}

#[derive(Clone, Default)]
struct Site(Arc<Mutex<Option<Documents>>>);

#[async_trait]
impl Source for Site {
    async fn documents(
        &self,
        _: &Domain,
        _: Freshness,
        _: UnixTime,
    ) -> Result<Option<Documents>, SourceError> {
        Ok(self.0.lock().unwrap().clone())
    }
}

#[tokio::test]
async fn a_verifier_that_keeps_tokens_agrees_with_one_that_keeps_nothing() {
    let domain = issuer(1).domain().clone();
    let tokens = [token(1, "api.test"), token(1, "other.test"), token(2, "api.test")];
    let id = Credential::parse(&tokens[0]).unwrap().unverified_claims()["jti"].clone();
    let empty = Revocations::new(&domain, NOW).unwrap();
    let revoking = |kind, id| empty.with(kind, id, Reason::Superseded, NOW).unwrap();
    let signed = |list: &Revocations, seed| list.signed(&issuer(seed), NOW).unwrap();
    let honest = Arc::new(signed(&empty, 1));
    let sites = [
        (discovery(1), honest.clone()),
        (discovery(1), signed(&revoking(Revoked::Credential, id.as_str().unwrap()), 1).into()),
        (discovery(1), signed(&revoking(Revoked::Key, "k"), 1).into()),
        (discovery(1).with_status(SCOUT, Status::Suspended, NOW).unwrap(), honest.clone()),
        // Another key under the same id, with the list that the first one signed, and with its own.
        (discovery(2), honest),
        (discovery(2), signed(&empty, 2).into()),
    ];
    let policy = Policy::new(Issuers::Any, Audience::Required("api.test".into()));
    let mut codes = std::collections::BTreeSet::new();
    for seed in 0..60_u8 {
        let (site, pins, mut pin_state) =
            (Site::default(), PinStore::in_memory(), PinState::default());
        let verifier =
            Verifier::new(Sources::new().then(site.clone()), policy.clone(), pins.clone());
        // The first step accepts the first token, and the others are drawn.
        let draws = *Digest::of(&[seed]).as_bytes();
        for draw in [0].iter().chain(&draws[..8]).map(|&byte| usize::from(byte)) {
            let (discovery, list) = &sites[draw % 6];
            let token = &tokens[[0, 0, 1, 2][draw / 6 % 4]];
            let now = UnixTime::from_seconds(NOW.seconds() + if draw > 215 { 4000 } else { 0 });
            let documents = |list| Documents {
                discovery: discovery.clone().into(),
                revocations: RevocationLookup::Present(list),
            };
            *site.0.lock().unwrap() = Some(documents(list.clone()));
            let fast = verifier.verify(token, now).await.map_err(|error| match error {
                Error::Rejected(rejection) => rejection,
                Error::PinStore(error) => panic!("{error}"),
            });

            let list = Revocations::parse(list.to_json().to_string().as_bytes()).unwrap();
            let evidence = Evidence::from([(domain.clone(), Ok(documents(list.into())))]);
            let credential = Credential::parse(token).unwrap();
            assert_eq!(fast, verify(&credential, &evidence, &policy, &mut pin_state, now));
            assert_eq!(pins.update(|kept| kept.clone()).unwrap(), pin_state);
            codes.insert(fast.map_or_else(|error| error.code(), |_| "OK"));
        }
    }
    let met = "AGENT_INACTIVE AUDIENCE_MISMATCH CREDENTIAL_EXPIRED CREDENTIAL_REVOKED \
               DISCOVERY_INVALID KEY_PIN_MISMATCH KEY_REVOKED OK SIGNATURE_INVALID";
    assert_eq!(Vec::from_iter(codes).join(" "), met);
}

#[test]
fn a_pin_file_is_read_again_once_another_process_has_changed_it() {
    let (folder, document) = (tempfile::tempdir().unwrap(), discovery(1));
    let (domain, path) = (document.entity(), folder.path().join("pins.json"));
    let [ours, theirs] = [&path; 2].map(PinStore::file);
    let is_pinned =
        |store: &PinStore| store.update(|pin_state| pin_state.pins().count() == 1).unwrap();
    for _ in 0..2 {
        ours.update(|pin_state| pin_state.repin(domain, &[&document.keys()[0]], NOW)).unwrap();
        assert!(is_pinned(&ours) && is_pinned(&theirs));
        theirs.update(|pin_state| pin_state.forget_pins(domain)).unwrap();
        assert!(!is_pinned(&ours));
    }
    std::fs::write(&path, "damaged").unwrap();
    assert!(ours.update(|_| ()).is_err());
}
