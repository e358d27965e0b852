//! The guard's rules and its other transports. `tests/middleware` runs it over HTTP beside the other languages.

#![allow(clippy::unwrap_used)]

mod grpc;
mod messages;
mod rules;
mod signed;

use pinproof_core::UnixTime;
use pinproof_core::agent::wba::{DirectoryUrl, KeyDirectory, RequestSigner};
use pinproof_core::agent::{
    Agent, Audience, Bundle, Claims, Constraints, Discovery, EntityType, Issuer, Issuers, Policy,
    PrivateKey, Revocations,
};
use pinproof_core::keys;
use pinproof_discovery::{PinStore, Sources, StaticKeyDirectory, Verifier};
use pinproof_tower::{AgentGuard, Refusal, Rules, SetupError};

/// 2027-01-15T08:00:00Z.
const NOW: UnixTime = UnixTime::from_seconds(1_800_000_000);

fn later(seconds: i64) -> UnixTime {
    UnixTime::from_seconds(NOW.seconds() + seconds)
}

fn issuer() -> Issuer {
    Issuer::new("a.test".parse().unwrap(), "k1", PrivateKey::from_scalar(&[7; 32]).unwrap())
}

fn signer() -> RequestSigner {
    RequestSigner::new(keys::PrivateKey::from_seed(&[8; 32]), DirectoryUrl::of(issuer().domain()))
}

fn claims(name: &str) -> Claims {
    let mut claims = Claims::new(issuer().domain().agent_id(name), vec!["read:*".parse().unwrap()]);
    claims.audience = Some("api.test".into());
    claims
}

/// `id` tells one token from another.
fn token(name: &str, constraints: &str, id: u8) -> String {
    let mut claims = claims(name);
    claims.constraints = Constraints::parse(constraints.as_bytes()).unwrap();
    issuer().issue(&claims, NOW, [id; 16]).unwrap()
}

/// A guard that knows the agents `scout` and `other` of `a.test`.
fn guard_for(issuers: Issuers, rules: Rules) -> Result<AgentGuard, SetupError> {
    let (issuer, then) = (issuer(), UnixTime::from_seconds(1_700_000_000));
    let domain = issuer.domain();
    let mut document =
        Discovery::new(domain, EntityType::Both, 0, ("k1", &issuer.public_key()), then).unwrap();
    for name in ["scout", "other"] {
        let agent = Agent::new(&claims(name).agent_id, name, claims(name).capabilities);
        document = document.with_agent(&agent, then).unwrap();
    }
    let list = Revocations::new(domain, then).unwrap().signed(&issuer, then).unwrap();
    let keys = StaticKeyDirectory::new(
        DirectoryUrl::of(domain),
        KeyDirectory::new([signer().public_key()]).unwrap(),
    );
    let sources =
        Sources::new().then(Bundle::new(&[document], &[list], None, then).unwrap()).then(keys);
    let policy = Policy::new(issuers, Audience::Required("api.test".into()));
    AgentGuard::new(Verifier::new(sources, policy, PinStore::in_memory()), rules)
}

fn guard(rules: Rules) -> AgentGuard {
    guard_for(Issuers::Only(vec![issuer().domain().clone()]), rules).unwrap()
}

fn code<T>(outcome: Result<T, Refusal>) -> &'static str {
    outcome.map_or_else(|refusal| refusal.code(), |_| "OK")
}
