//! Issuing and verifying credentials.

use std::sync::Arc;
use std::time::Duration;

use pinproof_core::agent::wba::KeyDirectory;
use pinproof_core::agent::{self, Claims, Constraints, Domain, Link, PrivateKey};
use pinproof_core::keys::KeyRing;
use pinproof_discovery::{
    Directory, Error, Https, HttpsOptions, PinStore, Sources, StaticKeyDirectory, WithVectorKeys,
};
use serde::Deserialize;
use serde_json::Value;

use crate::failure::parse_all;
pub use crate::portable::agent::may;
use crate::portable::agent::{VerifierOptions, describe, describe_card, read_card, save_pins};
use crate::{Failure, Outcome, options, parse, random, time};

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
    pins: PinStore,
    is_online: bool,
}

impl Verifier {
    /// Documents come from `bundle`, then a directory, then HTTPS.
    /// `ring` is the vector key ring that travels beside the bundle.
    pub fn new(bundle: Option<&[u8]>, ring: Option<&[u8]>, options_json: &str) -> Outcome<Self> {
        let settings: VerifierOptions = options(options_json)?;
        let bundle = settings.bundle(bundle, ring.is_some())?;
        let is_online = settings.is_online(bundle.is_some());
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
        let first = settings.first_pins()?;
        let pins =
            settings.pin_store.as_ref().map_or_else(|| PinStore::holding(first), PinStore::file);
        Ok(Self {
            inner: pinproof_discovery::Verifier::new(sources, settings.policy()?, pins.clone())
                .into(),
            pins,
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

    /// What `domain` signed of the card in `file`, as JSON. This blocks.
    pub fn verify_card(&self, domain: &str, file: &[u8], now: Option<i64>) -> Outcome<String> {
        let domain = parse(domain)?;
        let card = read_card(&domain, file)?;
        block_on(async {
            Ok(describe_card(&self.inner.verify_card(&domain, &card, time(now)).await?))
        })
    }

    /// What it remembers, as JSON. This blocks.
    pub fn save_pins(&self) -> Outcome<String> {
        self.pins.update(|pins| save_pins(pins)).map_err(Failure::system)
    }

    /// The keys that `domain` publishes for its pins. This blocks.
    pub(crate) fn vector_keys(&self, domain: &Domain, now: Option<i64>) -> Outcome<KeyRing> {
        block_on(async { Ok(self.inner.vector_keys(domain, time(now)).await?) })
    }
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
            Error::Rejected(why) => why.into(),
            Error::PinStore(error) => Self::system(error),
        }
    }
}
