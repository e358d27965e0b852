//! What the targets share. Beside not panicking, every parser must keep its messages safe to print.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::LazyLock;

use pinproof_core::UnixTime;
use pinproof_core::agent::{
    Agent, Audience, Constraints, Discovery, Documents, Domain, EntityType, Evidence, Issuer,
    Issuers, Policy, PrivateKey, RevocationLookup, Revocations,
};
use pinproof_core::encoding::Printable;
use pinproof_core::keys::KeyRing;
use pinproof_core::vector::{Verifier, Versions};
use tempfile::TempDir;

/// The time of the test vectors, from which the seeds come.
pub const NOW: UnixTime = UnixTime::from_seconds(1_780_315_200);

/// The value, or else nothing once the error is known to be harmless in a terminal.
pub fn ok<T>(outcome: Result<T, impl Display>) -> Option<T> {
    let check = |error: &dyn Display| {
        let message = error.to_string();
        assert!(!message.is_empty() && !message.contains(Printable::escapes), "{message:?}");
    };
    outcome.map_err(|error| check(&error)).ok()
}

/// The input's first two parts, which a zero byte separates.
pub fn halves(data: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = data.splitn(2, |&byte| byte == 0);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// A file that holds `data`, for the parsers that take a path.
pub fn file(name: &str, data: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    let path = FOLDER.path().join(name);
    // Some file systems flush a file that is truncated and written again.
    let _ = std::fs::remove_file(&path);
    std::fs::write(&path, data).unwrap();
    path
}

/// A verifier with the keys of the test vectors' first seal.
pub fn verifier() -> Verifier {
    let first = include_str!("../test-vectors/seals.jsonl").lines().next().unwrap();
    let case: serde_json::Value = serde_json::from_str(first).unwrap();
    let ring = KeyRing::from_jwks(case["ring"].as_str().unwrap().as_bytes()).unwrap();
    Verifier::new(ring).accepting(Versions::V1AndV2)
}

/// The domain that the test vectors' credentials name, with a key that the targets hold.
pub struct Site {
    pub issuer: Issuer,
    pub documents: Documents,
}

pub static SITE: LazyLock<Site> = LazyLock::new(|| {
    let domain: Domain = "harbour.example".parse().unwrap();
    let issuer = Issuer::new(domain.clone(), "harbour.example-2026-01", key());
    let first_key = (issuer.kid(), &issuer.public_key());
    let discovery = Discovery::new(&domain, EntityType::Both, 3, first_key, NOW).unwrap();
    let granted = ["read:*", "write:*"].map(|capability| capability.parse().unwrap()).into();
    let mut agent = Agent::new(domain.agent_id("pilot"), "Pilot", granted);
    agent.constraints = Constraints::parse(br#"{"rate_limit": "1000/hour"}"#);
    let list = Revocations::new(&domain, NOW).unwrap().signed(&issuer, NOW).unwrap();
    let discovery = discovery.with_agent(&agent, NOW).unwrap().into();
    Site {
        issuer,
        documents: Documents { discovery, revocations: RevocationLookup::Present(list.into()) },
    }
});

pub fn key() -> PrivateKey {
    PrivateKey::from_scalar(&[7; 32]).unwrap()
}

pub fn evidence(documents: Documents) -> Evidence {
    Evidence::from([(SITE.issuer.domain().clone(), Ok(documents))])
}

pub fn policy() -> Policy {
    Policy::new(Issuers::Any, Audience::IfPresent("port.example".into()))
}
