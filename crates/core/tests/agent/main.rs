//! AgentPin, with documents in memory.

#![allow(clippy::unwrap_used)]

mod cards;
mod constraints;
mod delegation;
mod formats;
mod mutual;
mod requests;
mod steps;
#[cfg(feature = "trail")]
mod trails;
mod trust;
mod vector_keys;

use pinproof_core::UnixTime;
use pinproof_core::agent::{
    Agent, Audience, Capability, Claims, Credential, Discovery, Documents, EntityType, Evidence,
    Issuer, Issuers, PinState, Policy, PrivateKey, Reason, Rejection, RevocationLookup,
    Revocations, Revoked, Verified, verify,
};
use pinproof_core::encoding::Digest;
use serde_json::Value;

const NOW: UnixTime = UnixTime::from_seconds(1_800_000_000);

fn later(seconds: i64) -> UnixTime {
    UnixTime::from_seconds(NOW.seconds() + seconds)
}

fn capabilities(list: &str) -> Vec<Capability> {
    list.split(' ').map(|text| text.parse().unwrap()).collect()
}

fn policy() -> Policy {
    Policy::new(Issuers::Any, Audience::Unchecked)
}

/// The same seed gives the same key.
fn key(seed: &str) -> PrivateKey {
    PrivateKey::from_scalar(Digest::of(seed.as_bytes()).as_bytes()).unwrap()
}

/// A domain with the keys `k1` and `standby`, the agent `scout`, and a list signed by `k1`.
#[derive(Clone)]
struct Org {
    discovery: Discovery,
    list: Revocations,
}

impl Org {
    fn new(domain: &str) -> Self {
        let domain = domain.parse().unwrap();
        let first = Issuer::new(Clone::clone(&domain), "k1", key(&format!("{domain} k1")));
        let discovery =
            Discovery::new(&domain, EntityType::Both, 2, ("k1", &first.public_key()), NOW).unwrap();
        let scout =
            Agent::new(domain.agent_id("scout"), "Scout", capabilities("read:* write:report"));
        let list = Revocations::new(&domain, NOW).unwrap().signed(&first, NOW).unwrap();
        Self { discovery: discovery.with_agent(&scout, NOW).unwrap(), list }.adding("standby", &[])
    }

    fn issuer(&self, kid: &str) -> Issuer {
        let domain = self.discovery.entity();
        Issuer::new(domain.clone(), kid, key(&format!("{domain} {kid}")))
    }

    fn claims(&self) -> Claims {
        Claims::new(self.discovery.entity().agent_id("scout"), capabilities("read:code"))
    }

    fn token(&self, kid: &str) -> String {
        self.issuer(kid).issue(&self.claims(), NOW, [1; 16]).unwrap()
    }

    fn adding(&self, kid: &str, endorsers: &[&str]) -> Self {
        let endorsers: Vec<_> = endorsers.iter().map(|kid| self.issuer(kid)).collect();
        let discovery =
            self.discovery.with_key(kid, &self.issuer(kid).public_key(), &endorsers, NOW).unwrap();
        Self { discovery, ..self.clone() }
    }

    fn revoking(&self, kind: Revoked, id: &str, reason: Reason, signer: &str) -> Self {
        let list = self
            .list
            .with(kind, id, reason, NOW)
            .unwrap()
            .signed(&self.issuer(signer), NOW)
            .unwrap();
        Self { list, ..self.clone() }
    }

    /// Revokes a key and takes it off the document.
    fn retiring(&self, kid: &str, reason: Reason, signer: &str) -> Self {
        let list = self.list.with_key(&self.discovery, kid, reason, NOW).unwrap();
        let list = list.signed(&self.issuer(signer), NOW).unwrap();
        Self { discovery: self.discovery.without_key(kid, NOW).unwrap(), list }
    }

    fn editing(&self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut json = self.discovery.to_json().clone();
        edit(&mut json);
        Self { discovery: Discovery::parse(json.to_string().as_bytes()).unwrap(), ..self.clone() }
    }

    fn editing_list(&self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut json = self.list.to_json().clone();
        edit(&mut json);
        Self { list: Revocations::parse(json.to_string().as_bytes()).unwrap(), ..self.clone() }
    }

    fn evidence(&self, revocations: RevocationLookup) -> Evidence {
        let documents = Documents { discovery: self.discovery.clone().into(), revocations };
        Evidence::from([(self.discovery.entity().clone(), Ok(documents))])
    }

    /// The code for a token signed by `kid`.
    fn check(&self, kid: &str, pin_state: &mut PinState) -> &'static str {
        code(&run(&self.token(kid), &[self], &policy(), pin_state))
    }
}

/// Verifies, and checks on the way that the pin state survives its files.
fn run(
    token: &str,
    orgs: &[&Org],
    policy: &Policy,
    pin_state: &mut PinState,
) -> Result<Verified, Rejection> {
    let evidence = orgs
        .iter()
        .flat_map(|org| org.evidence(RevocationLookup::Present(org.list.clone().into())))
        .collect();
    let outcome = verify(&Credential::parse(token)?, &evidence, policy, pin_state, NOW);
    let [pins, state] =
        [pin_state.pins_json(), pin_state.state_json()].map(|file| file.to_string().into_bytes());
    assert_eq!(&PinState::parse_pins(&pins).unwrap().with_state(&state).unwrap(), pin_state);
    outcome
}

fn code(outcome: &Result<Verified, Rejection>) -> &'static str {
    outcome.as_ref().map_or_else(Rejection::code, |_| "OK")
}
