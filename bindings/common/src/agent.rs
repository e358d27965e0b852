//! Issuing and verifying credentials.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use pinproof_core::agent::wba::KeyDirectory;
use pinproof_core::agent::{
    self, Audience, Bundle, BundleTrust, Capability, Claims, Constraints, Domain, Issuers, Link,
    Policy, PrivateKey, PublicKey, Verified,
};
use pinproof_core::keys::KeyRing;
use pinproof_discovery::{
    Directory, Error, Https, HttpsOptions, PinStore, Sources, StaticKeyDirectory, WithVectorKeys,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Failure, Outcome, options, random, time};

pub(crate) fn parse<T: FromStr<Err: std::fmt::Display>>(text: &str) -> Outcome<T> {
    text.parse().map_err(Failure::argument)
}

pub(crate) fn parse_all<T: FromStr<Err: std::fmt::Display>>(texts: &[String]) -> Outcome<Vec<T>> {
    texts.iter().map(|text| parse(text)).collect()
}

/// Whether any of the capabilities `granted` covers `needed`.
pub fn may(granted: &[String], needed: &str) -> Outcome<bool> {
    let needed = parse(needed)?;
    Ok(parse_all::<Capability>(granted)?.iter().any(|granted| granted.covers(&needed)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ClaimOptions {
    agent: String,
    capabilities: Vec<String>,
    audience: Option<String>,
    ttl: Option<u32>,
    constraints: Option<Value>,
    delegation_chain: Option<Value>,
    nonce: Option<String>,
    wba_jkt: Option<String>,
    now: Option<i64>,
}

/// One of a domain's keys.
pub struct Issuer(agent::Issuer);

impl Issuer {
    /// `key` is the contents of a PEM file.
    pub fn new(domain: &str, kid: &str, key: &[u8], compat: &str) -> Outcome<Self> {
        let key = PrivateKey::decode(key).map_err(Failure::argument)?;
        Ok(Self(agent::Issuer::new(parse(domain)?, kid, key).compat(parse(compat)?)))
    }

    /// A new credential.
    pub fn issue(&self, claims_json: &str) -> Outcome<String> {
        let settings: ClaimOptions = options(claims_json)?;
        let is_urn = settings.agent.starts_with("urn:");
        let agent_id =
            if is_urn { settings.agent } else { self.0.domain().agent_id(&settings.agent) };
        let mut claims = Claims::new(agent_id, parse_all(&settings.capabilities)?);
        claims.lifetime = settings.ttl.unwrap_or(claims.lifetime);
        (claims.audience, claims.nonce, claims.bound_key) =
            (settings.audience, settings.nonce, settings.wba_jkt);
        if let Some(constraints) = &settings.constraints {
            claims.constraints = Constraints::parse(constraints.to_string().as_bytes())
                .map_err(Failure::argument)?;
        }
        if let Some(chain) = &settings.delegation_chain {
            claims.chain =
                Link::parse_chain(chain.to_string().as_bytes()).map_err(Failure::argument)?;
        }
        self.0.issue(&claims, time(settings.now), *random()?).map_err(Failure::argument)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct VerifierOptions {
    /// `None` for any.
    issuers: Option<Vec<String>>,
    /// `None` refuses a credential that names one, unless `allow_any_audience`.
    audience: Option<String>,
    allow_any_audience: bool,
    allow_missing_audience: bool,
    require_maker: Vec<String>,
    require_signed_revocations: bool,
    max_revocation_age: Option<u64>,
    allow_missing_revocations: bool,
    allow_listed_rotation: bool,
    allow_legacy_links: bool,
    /// The default, which overrides `allow_legacy_links`.
    refuse_legacy_links: bool,
    require_possession: bool,
    pin_store: Option<PathBuf>,
    bundle_key: Option<String>,
    directory: Option<PathBuf>,
    /// The contents of the key directory at each URL.
    wba_directories: BTreeMap<String, String>,
    /// By default, only if there is no other source.
    online: Option<bool>,
    ca_certificates: Option<String>,
    connect_to: Vec<String>,
    allow_private_addresses: bool,
    timeout: Option<f64>,
}

impl VerifierOptions {
    fn policy(&self) -> Outcome<Policy> {
        let issuers = self.issuers.as_deref().map(parse_all).transpose()?;
        let named =
            if self.allow_missing_audience { Audience::IfPresent } else { Audience::Required };
        if self.allow_any_audience && self.audience.is_some() {
            return Err(Failure::argument("give an audience, or allow any, but not both"));
        }
        let unnamed = if self.allow_any_audience { Audience::Unchecked } else { Audience::Unnamed };
        let audience = self.audience.clone().map_or(unnamed, named);
        let policy = Policy::new(issuers.map_or(Issuers::Any, Issuers::Only), audience);
        let policy =
            parse_all(&self.require_maker)?.into_iter().fold(policy, Policy::require_maker);
        let mut policy =
            self.max_revocation_age.into_iter().fold(policy, Policy::max_revocation_age);
        for (is_on, set) in [
            (self.require_signed_revocations, Policy::require_signed_revocations as fn(_) -> _),
            (self.allow_missing_revocations, Policy::allow_missing_revocations),
            (self.allow_listed_rotation, Policy::allow_listed_rotation),
            (self.allow_legacy_links, Policy::allow_legacy_links),
            (self.refuse_legacy_links, Policy::refuse_legacy_links),
            (self.require_possession, Policy::require_possession),
        ] {
            policy = if is_on { set(policy) } else { policy };
        }
        Ok(policy)
    }

    fn bundle(&self, file: &[u8]) -> Outcome<Bundle> {
        let key = self.bundle_key.as_ref().map(|pem| PublicKey::decode(pem.as_bytes()));
        let key = key.transpose().map_err(Failure::argument)?;
        Bundle::parse(file, key.as_ref().map_or(BundleTrust::Delivery, BundleTrust::SignedBy))
            .map_err(|why| {
                Failure::new("DISCOVERY_INVALID", format!("the bundle is invalid: {why}"))
            })
    }
}

pub(crate) fn https(
    ca_certificates: &Option<String>,
    connect_to: &[String],
    allow_private_addresses: bool,
    timeout: Option<f64>,
) -> Outcome<Https> {
    let mut https = HttpsOptions::default();
    https.ca_certificates = ca_certificates.iter().map(|pem| pem.clone().into()).collect();
    https.connect_to = parse_all(connect_to)?;
    https.allow_private_addresses = allow_private_addresses;
    if let Some(seconds) = timeout {
        https.timeout = Duration::try_from_secs_f64(seconds).map_err(Failure::argument)?;
    }
    Https::new(https).map_err(Failure::argument)
}

/// Verifies credentials, and keeps the pins and the cache.
pub struct Verifier {
    pub(crate) inner: Arc<pinproof_discovery::Verifier>,
    is_online: bool,
}

impl Verifier {
    /// Documents come from `bundle`, then a directory, then HTTPS.
    /// `ring` is the vector key ring that travels beside the bundle.
    pub fn new(bundle: Option<&[u8]>, ring: Option<&[u8]>, options_json: &str) -> Outcome<Self> {
        let settings: VerifierOptions = options(options_json)?;
        if (settings.bundle_key.is_some() || ring.is_some()) && bundle.is_none() {
            return Err(Failure::argument("a bundle key or a file of vector keys needs a bundle"));
        }
        let is_online = settings.online.unwrap_or(bundle.is_none() && settings.directory.is_none());
        let bundle = bundle.map(|file| settings.bundle(file)).transpose()?;
        let sources = match (bundle, ring) {
            (Some(bundle), Some(ring)) => Sources::new().then(WithVectorKeys::new(bundle, ring)),
            (bundle, _) => bundle.into_iter().fold(Sources::new(), Sources::then),
        };
        let mut sources =
            settings.directory.iter().map(Directory::new).fold(sources, Sources::then);
        for (url, keys) in &settings.wba_directories {
            let keys = KeyDirectory::parse(keys.as_bytes()).map_err(Failure::argument)?;
            sources = sources.then(StaticKeyDirectory::new(parse(url)?, keys));
        }
        if is_online {
            sources = sources.then(https(
                &settings.ca_certificates,
                &settings.connect_to,
                settings.allow_private_addresses,
                settings.timeout,
            )?);
        }
        let pins = settings.pin_store.as_ref().map_or_else(PinStore::in_memory, PinStore::file);
        Ok(Self {
            inner: pinproof_discovery::Verifier::new(sources, settings.policy()?, pins).into(),
            is_online,
        })
    }

    /// Whether a verification can wait for the network.
    pub fn is_online(&self) -> bool {
        self.is_online
    }

    /// The verified agent, as JSON. It needs a Tokio runtime.
    pub async fn verify(&self, token: &str, now: Option<i64>) -> Outcome<String> {
        let agent = self.inner.verify(token, time(now)).await?;
        Ok(describe(&agent, agent.capabilities()).to_string())
    }

    /// As [`Self::verify`], on this thread, with a runtime that ends with the call.
    pub fn verify_blocking(&self, token: &str, now: Option<i64>) -> Outcome<String> {
        block_on(self.verify(token, now))
    }

    /// The keys that `domain` publishes for its pins. This blocks.
    pub(crate) fn vector_keys(&self, domain: &Domain, now: Option<i64>) -> Outcome<KeyRing> {
        block_on(async { Ok(self.inner.vector_keys(domain, time(now)).await?) })
    }
}

/// An agent that may use `capabilities`.
pub(crate) fn describe(agent: &Verified, capabilities: &[Capability]) -> Value {
    json!({
        "agent_id": agent.agent_id(),
        "issuer": agent.issuer().as_str(),
        "trusted": agent.is_trusted(),
        "credential_id": agent.id(),
        "key_id": agent.kid(),
        "expires": agent.expires().seconds(),
        "capabilities": capabilities.iter().map(ToString::to_string).collect::<Value>(),
        "constraints": agent.constraints().to_json(),
        "delegation_chain": agent.chain().iter().map(Link::to_json).collect::<Value>(),
        "pin_status": agent.pinning().0.to_string(),
        "warnings": agent.warnings().iter().map(ToString::to_string).collect::<Value>(),
    })
}

pub(crate) fn block_on<T>(work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Failure::system)?;
    let outcome = runtime.block_on(work);
    // A look-up of a name that has timed out is not waited for.
    runtime.shutdown_background();
    outcome
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Rejected(why) => {
                Self { unavailable: why.is_unavailable(), ..Self::new(why.code(), why) }
            }
            Error::PinStore(error) => Self::system(error),
        }
    }
}
