//! Agent cards, with A2A's standard signatures or with AgentPin's own.

mod extension;
mod jws;
mod payload;
mod shape;
mod upgrade;

use serde_json::{Value, json};

use self::extension::Extension;
use self::payload::{Coverage, Form};
use super::{Agent, Discovery};
use crate::agent::json::{self, DocumentError, Node};
use crate::agent::{Compat, Domain, IssueError, Issuer};

/// What a card says beyond its agent's declaration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CardDetails {
    /// Where the agent takes A2A requests.
    pub url: String,
    /// The agent's version.
    pub version: Option<String>,
    /// Whether it streams its answers.
    pub streaming: bool,
    /// Whether it sends push notifications.
    pub push_notifications: bool,
}

/// A signed A2A agent card. It proves nothing until [`verify_card`](crate::agent::verify_card) has
/// found its key in the domain's discovery document.
#[derive(Clone, Debug, PartialEq)]
pub struct Card {
    json: Value,
    proof: Proof,
}

#[derive(Clone, Debug, PartialEq)]
enum Proof {
    AgentPin(Extension),
    Standard(Vec<jws::Signature>),
}

/// A signature that verifies under a listed key. The key itself has yet to be judged.
pub(in crate::agent) struct CardSignature {
    pub(in crate::agent) kid: String,
    pub(in crate::agent) coverage: Coverage,
    pub(in crate::agent) is_legacy: bool,
    pub(in crate::agent) covers_domain: bool,
}

/// Why a card has no such signature.
pub(in crate::agent) enum CardFault {
    BadSignature,
    /// The key of this id, or of this thumbprint, is not listed.
    UnlistedKey(String),
}

impl Card {
    /// Where a domain serves its card.
    pub const PATH: &str = "/.well-known/agent-card.json";
    /// The largest card.
    pub const MAX_BYTES: usize = 1 << 20;

    /// The card of a declared agent, with one skill for each capability, in AgentPin's own form.
    pub fn of(agent: &Agent, details: &CardDetails, issuer: &Issuer) -> Result<Self, IssueError> {
        let skill = |capability: String| json!({"id": capability, "name": capability});
        let capabilities = json!({
            "streaming": details.streaming,
            "pushNotifications": details.push_notifications,
            "allowed_domains": agent.constraints.clone()?.to_json()["allowed_domains"],
        });
        // The 0.3 SDKs would take it for no limit at all.
        if issuer.compat == Compat::Sdk03 && capabilities["allowed_domains"] == json!([]) {
            return Err(
                DocumentError::whole("a 0.3 card cannot say that no domain is allowed").into()
            );
        }
        let card = json!({
            "name": agent.name,
            "description": agent.description,
            "version": details.version,
            "url": details.url,
            "capabilities": json::without_nulls(capabilities),
            "skills": agent.capabilities.iter().map(ToString::to_string).map(skill).collect::<Value>(),
        });
        let mut card = json::without_nulls(card);
        Extension::sign(&mut card, issuer)?;
        Ok(Self::parse(format!("{card:#}\n").as_bytes())?)
    }

    /// Signs a card that was written by other means, in place of any member `agentpin` that it has.
    ///
    /// [`Compat::Standard`] writes A2A's `signatures`, and keeps those of other keys. The other
    /// forms write `agentpin`.
    pub fn sign(file: &[u8], issuer: &Issuer) -> Result<Self, IssueError> {
        let mut json = json::parse_file(file, Self::MAX_BYTES)?;
        let root = Node::root(&json);
        root.get("name")?.name()?;
        if issuer.compat == Compat::Standard {
            shape::CARD.check(&root)?;
            // That signature covers `signatures`, so it could not outlast a change to them.
            json.as_object_mut().map(|members| members.shift_remove("agentpin"));
            if Coverage::of(&json, Form::Sdk).card["supportedInterfaces"].is_null() {
                let problem = "a card needs supportedInterfaces, or the url of A2A 0.3";
                return Err(DocumentError::whole(problem).into());
            }
            json["signatures"] = jws::sign(&json, issuer)?;
        } else {
            Extension::sign(&mut json, issuer)?;
        }
        Ok(Self::parse(format!("{json:#}\n").as_bytes())?)
    }

    /// Reads a card. One that has the member `agentpin` is judged by that alone.
    pub fn parse(document: &[u8]) -> Result<Self, DocumentError> {
        let json = json::parse_file(document, Self::MAX_BYTES)?;
        let root = Node::root(&json);
        root.get("name")?.name()?;
        let proof = if root.optional("agentpin")?.is_some() {
            Proof::AgentPin(Extension::read(&root)?)
        } else {
            shape::CARD.check(&root)?;
            Proof::Standard(jws::Signature::read_all(&root)?)
        };
        Ok(Self { json, proof })
    }

    /// The document, with whatever its signatures do not cover.
    pub fn to_json(&self) -> &Value {
        &self.json
    }

    /// The first domain that it claims to speak for. The signatures of other A2A tools name none.
    pub fn domain(&self) -> Option<&Domain> {
        match &self.proof {
            Proof::AgentPin(extension) => Some(&extension.domain),
            Proof::Standard(signatures) => signatures.iter().find_map(|one| one.domain.as_ref()),
        }
    }

    /// The domain that it names, if each of its signatures is for one other than `domain`.
    pub fn other_domain(&self, domain: &Domain) -> Option<&Domain> {
        let may_fit = |one: &jws::Signature| one.domain.as_ref().is_none_or(|own| own == domain);
        match &self.proof {
            Proof::Standard(signatures) if signatures.iter().any(may_fit) => None,
            _ => self.domain().filter(|&own| own != domain),
        }
    }

    /// Whether it names the domain of `discovery`, or else the id of a key there.
    pub fn refers_to(&self, discovery: &Discovery) -> bool {
        let refers = |one: &jws::Signature| match &one.domain {
            Some(domain) => domain == discovery.entity(),
            None => discovery.key(&one.kid).is_some(),
        };
        match &self.proof {
            Proof::AgentPin(extension) => extension.domain == *discovery.entity(),
            Proof::Standard(signatures) => signatures.iter().any(refers),
        }
    }

    /// Checks that the card belongs with `discovery`, and that a key listed there signed it.
    pub fn check(&self, discovery: &Discovery) -> Result<(), DocumentError> {
        if let Some(other) = self.other_domain(discovery.entity()) {
            return Err(DocumentError::whole(format_args!("it is for {other}")));
        }
        self.signatures(discovery).map(drop).map_err(|fault| {
            DocumentError::whole(match fault {
                CardFault::BadSignature => "its signature does not verify",
                CardFault::UnlistedKey(_) => "the discovery document does not list its key",
            })
        })
    }

    /// The signatures that keys of `discovery` made, those that cover most first. There is at least one.
    pub(in crate::agent) fn signatures(
        &self,
        discovery: &Discovery,
    ) -> Result<Vec<CardSignature>, CardFault> {
        match &self.proof {
            Proof::AgentPin(extension) => Ok(vec![self.own_signature(extension, discovery)?]),
            Proof::Standard(signatures) => self.standard_signatures(signatures, discovery),
        }
    }

    fn own_signature(
        &self,
        extension: &Extension,
        discovery: &Discovery,
    ) -> Result<CardSignature, CardFault> {
        let covered = |is_legacy| Some((extension.covered(&self.json, is_legacy)?, is_legacy));
        let (card, is_legacy) =
            covered(false).or_else(|| covered(true)).ok_or(CardFault::BadSignature)?;
        // The card's own name for its key is its signer's choice, so the key is found by its value.
        let listed = discovery.keys().iter().find(|listed| listed.key == extension.key);
        let unlisted = || CardFault::UnlistedKey(extension.key.thumbprint().to_string());
        let kid = listed.ok_or_else(unlisted)?.kid.clone();
        let coverage = Coverage { card, left_out: Vec::new() };
        Ok(CardSignature { kid, coverage, is_legacy, covers_domain: !is_legacy })
    }

    fn standard_signatures(
        &self,
        signatures: &[jws::Signature],
        discovery: &Discovery,
    ) -> Result<Vec<CardSignature>, CardFault> {
        let verified: Vec<CardSignature> = jws::verified(&self.json, signatures, discovery)
            .into_iter()
            .map(|(signature, coverage)| CardSignature {
                kid: signature.kid.clone(),
                coverage,
                is_legacy: false,
                covers_domain: signature.domain.is_some(),
            })
            .collect();
        if !verified.is_empty() {
            return Ok(verified);
        }
        let is_listed = |one: &jws::Signature| discovery.key(&one.kid).is_some();
        Err(match signatures.iter().find(|one| one.counts_for(discovery.entity())) {
            Some(one) if !signatures.iter().any(is_listed) => {
                CardFault::UnlistedKey(one.kid.clone())
            }
            _ => CardFault::BadSignature,
        })
    }
}
