//! The options of a verifier of agents, and its answers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pinproof_core::agent::{
    Audience, Bundle, BundleTrust, Capability, Card, Domain, Issuers, Link, PinState, Policy,
    PublicKey, Rejection, SourceError, Verified, VerifiedCard,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::failure::parse_all;
use crate::{Failure, Outcome, parse};

/// Whether any of the capabilities `granted` covers `needed`.
pub fn may(granted: &[String], needed: &str) -> Outcome<bool> {
    let needed = parse(needed)?;
    Ok(parse_all::<Capability>(granted)?.iter().any(|granted| granted.covers(&needed)))
}

/// The options of a verifier of agents.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VerifierOptions {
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
    allow_legacy_cards: bool,
    require_possession: bool,
    pub(crate) pin_store: Option<PathBuf>,
    pins: Option<SavedPins>,
    bundle_key: Option<String>,
    pub(crate) directory: Option<PathBuf>,
    /// The contents of the key directory at each URL.
    pub(crate) wba_directories: BTreeMap<String, String>,
    /// By default, only if there is no other source.
    online: Option<bool>,
    pub(crate) ca_certificates: Option<String>,
    pub(crate) connect_to: Vec<String>,
    pub(crate) allow_private_addresses: bool,
    pub(crate) timeout: Option<f64>,
}

impl VerifierOptions {
    /// What is asked of a credential.
    pub fn policy(&self) -> Outcome<Policy> {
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
            (self.allow_legacy_cards, Policy::allow_legacy_cards),
            (self.require_possession, Policy::require_possession),
        ] {
            policy = if is_on { set(policy) } else { policy };
        }
        Ok(policy)
    }

    /// The bundle in `file`. `has_ring` says whether a vector key ring came with it.
    pub fn bundle(&self, file: Option<&[u8]>, has_ring: bool) -> Outcome<Option<Bundle>> {
        if (self.bundle_key.is_some() || has_ring) && file.is_none() {
            return Err(Failure::argument("a bundle key or a file of vector keys needs a bundle"));
        }
        let key = self.bundle_key.as_ref().map(|pem| PublicKey::decode(pem.as_bytes()));
        let key = key.transpose().map_err(Failure::argument)?;
        let trust = key.as_ref().map_or(BundleTrust::Delivery, BundleTrust::SignedBy);
        let bundle = file.map(|file| Bundle::parse(file, trust)).transpose();
        bundle.map_err(|why| {
            Failure::new("DISCOVERY_INVALID", format!("the bundle is invalid: {why}"))
        })
    }

    /// Whether documents are fetched over HTTPS.
    pub fn is_online(&self, has_bundle: bool) -> bool {
        self.online.unwrap_or(!has_bundle && self.directory.is_none())
    }

    /// The name of an option that was given and needs files or the network.
    pub fn native_only(&self) -> Option<&'static str> {
        let given = [
            ("pinStore", self.pin_store.is_some()),
            ("directory", self.directory.is_some()),
            ("wbaDirectories", !self.wba_directories.is_empty()),
            ("caCertificates", self.ca_certificates.is_some()),
            ("connectTo", !self.connect_to.is_empty()),
            ("allowPrivateAddresses", self.allow_private_addresses),
            ("timeout", self.timeout.is_some()),
        ];
        given.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }

    /// What a verifier that keeps its pins in memory starts from.
    pub fn first_pins(&self) -> Outcome<PinState> {
        let Some(SavedPins { file, state }) = &self.pins else { return Ok(PinState::default()) };
        if self.pin_store.is_some() {
            return Err(Failure::argument("give a pin store or saved pins, but not both"));
        }
        let pins = PinState::parse_pins(file.as_bytes());
        let pins = pins.and_then(|pins| pins.with_state(state.as_bytes()));
        pins.map_err(|why| Failure::argument(format!("the saved pins are invalid: {why}")))
    }
}

/// The contents of a pin store's two files.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedPins {
    file: String,
    state: String,
}

/// `pins` as JSON, in the form that a verifier can start from.
pub fn save_pins(pins: &PinState) -> String {
    json!({"file": pins.pins_json().to_string(), "state": pins.state_json().to_string()})
        .to_string()
}

/// The card in `file`, which `domain` is said to have signed.
pub fn read_card(domain: &Domain, file: &[u8]) -> Outcome<Card> {
    let invalid =
        |error| Rejection::Card { domain: domain.clone(), error: SourceError::Invalid(error) };
    Ok(Card::parse(file).map_err(invalid)?)
}

/// A verified card, as JSON.
pub fn describe_card(card: &VerifiedCard) -> String {
    let described = json!({
        "domain": card.domain.as_str(),
        "key_id": card.kid,
        "pin_status": card.pin_status.to_string(),
        "card": card.card,
        "unsigned_members": card.unsigned_members,
        "warnings": card.warnings.iter().map(ToString::to_string).collect::<Value>(),
    });
    described.to_string()
}

/// An agent that may use `capabilities`.
pub fn describe(agent: &Verified, capabilities: &[Capability]) -> Value {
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

impl From<Rejection> for Failure {
    fn from(why: Rejection) -> Self {
        Self { unavailable: why.is_unavailable(), ..Self::new(why.code(), why) }
    }
}
