//! What the verifier asks of its sources.

#![allow(clippy::unwrap_used)]

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use pinproof_core::UnixTime;
use pinproof_core::agent::{
    Agent, Audience, Claims, Discovery, Documents, Domain, EntityType, Issuer, Issuers, Policy,
    PrivateKey, RevocationLookup, SourceError,
};
use pinproof_discovery::{Error, Freshness, PinStore, Source, Sources, Verifier};

const NOW: UnixTime = UnixTime::from_seconds(1_800_000_000);
const SCOUT: &str = "urn:agentpin:a.test:scout";

fn issuer(seed: u8) -> Issuer {
    Issuer::new(
        "a.test".parse().unwrap(),
        format!("k{seed}"),
        PrivateKey::from_scalar(&[seed; 32]).unwrap(),
    )
}

/// Its cached document has the key `k1`, and its newest has `k2` as well.
#[derive(Clone, Default)]
struct Rotating(Arc<Mutex<Vec<bool>>>);

#[async_trait]
impl Source for Rotating {
    async fn documents(
        &self,
        domain: &Domain,
        freshness: Freshness,
        _: UnixTime,
    ) -> Result<Option<Documents>, SourceError> {
        let is_refetch = freshness != Freshness::Cached;
        self.0.lock().unwrap().push(is_refetch);
        let old =
            Discovery::new(domain, EntityType::Both, 0, ("k1", &issuer(1).public_key()), NOW)?;
        let old = old.with_agent(&Agent::new(SCOUT, "Scout", Vec::new()), NOW)?;
        let new = old.with_key("k2", &issuer(2).public_key(), &[issuer(1)], NOW).unwrap();
        Ok(Some(Documents {
            discovery: if is_refetch { new } else { old }.into(),
            revocations: RevocationLookup::NotPublished,
        }))
    }
}

#[tokio::test]
async fn only_an_unknown_key_causes_a_refetch_and_only_one() {
    let source = Rotating::default();
    let policy = Policy::new(Issuers::Any, Audience::Unchecked);
    let verifier =
        Arc::new(Verifier::new(Sources::new().then(source.clone()), policy, PinStore::in_memory()));
    for (seed, code, fetches) in
        [(1, "OK", &[false][..]), (2, "OK", &[false, true]), (3, "KEY_NOT_FOUND", &[false, true])]
    {
        let token = issuer(seed).issue(&Claims::new(SCOUT, Vec::new()), NOW, [seed; 16]).unwrap();
        let verifier = verifier.clone();
        // Spawned, as a service would: the future must be `Send`.
        match tokio::spawn(async move { verifier.verify(&token, NOW).await }).await.unwrap() {
            Err(Error::Rejected(rejection)) => assert_eq!(rejection.code(), code),
            other => assert!(other.is_ok() && code == "OK", "{other:?}"),
        }
        assert_eq!(std::mem::take(&mut *source.0.lock().unwrap()), fetches);
    }
}
