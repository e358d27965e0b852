//! A token that was accepted is kept parsed. Nothing that is asked of it may be skipped for that.

#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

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

impl Site {
    fn publish(&self, seed: u8, list: Revocations) {
        let revocations =
            RevocationLookup::Present(list.signed(&issuer(seed), NOW).unwrap().into());
        *self.0.lock().unwrap() =
            Some(Documents { discovery: discovery(seed).into(), revocations });
    }
}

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

/// A verifier of `discovery(seed)`'s tokens that has come to rely on its copy of the pin file.
async fn settled_verifier(seed: u8, path: &Path) -> (Verifier, Site) {
    let (site, policy) = (Site::default(), Policy::new(Issuers::Any, Audience::Unchecked));
    site.publish(seed, Revocations::new(issuer(seed).domain(), NOW).unwrap());
    let verifier = Verifier::new(Sources::new().then(site.clone()), policy, PinStore::file(path));
    for _ in 0..3 {
        verifier.verify(&token(seed, "api.test"), NOW).await.unwrap();
        std::thread::sleep(Duration::from_millis(40));
    }
    (verifier, site)
}

async fn code(verifier: &Verifier, seed: u8) -> &'static str {
    match verifier.verify(&token(seed, "api.test"), NOW).await {
        Ok(_) => "OK",
        Err(Error::Rejected(rejection)) => rejection.code(),
        Err(Error::PinStore(_)) => "unusable",
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_pinned_issuer_is_verified_without_the_lock_and_a_revocation_is_stored_under_it() {
    let folder = tempfile::tempdir().unwrap();
    let (path, lock) = (folder.path().join("pins.json"), folder.path().join("pins.json.lock"));
    let (verifier, site) = settled_verifier(1, &path).await;
    std::fs::remove_file(&lock).unwrap();
    assert_eq!((code(&verifier, 1).await, lock.exists()), ("OK", false));
    let list = Revocations::new(issuer(1).domain(), NOW).unwrap();
    site.publish(1, list.with(Revoked::Key, "k", Reason::Superseded, NOW).unwrap());
    assert_eq!((code(&verifier, 1).await, lock.exists()), ("KEY_REVOKED", true));
}

#[tokio::test]
async fn whatever_another_process_does_to_the_pin_files_counts_at_once() {
    fn repin(path: &Path) {
        let other = discovery(2);
        let repin = |pins: &mut PinState| pins.repin(other.entity(), &[&other.keys()[0]], NOW);
        PinStore::file(path).update(repin).unwrap();
    }
    fn overwrite_keeping_size_and_time(path: &Path) {
        let before = path.metadata().unwrap();
        std::fs::write(path, vec![b'x'; before.len() as usize]).unwrap();
        let file = std::fs::File::options().write(true).open(path).unwrap();
        file.set_modified(before.modified().unwrap()).unwrap();
    }
    let damage_state =
        |path: &Path| std::fs::write(path.with_added_extension("state"), "x").unwrap();
    for (change, expected) in [
        (repin as fn(&Path), "KEY_PIN_MISMATCH"),
        (overwrite_keeping_size_and_time, "unusable"),
        (damage_state, "unusable"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("pins.json");
        let (verifier, _) = settled_verifier(1, &path).await;
        change(&path);
        assert_eq!(code(&verifier, 1).await, expected);
    }
}
