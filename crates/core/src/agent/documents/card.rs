use serde_json::{Value, json};

use super::discovery::read_endpoint;
use super::{Agent, Discovery};
use crate::agent::json::{self, DocumentError, Node};
use crate::agent::{Compat, Domain, IssueError, Issuer, PublicKey, signed};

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

/// A signed A2A agent card (0.4 §4.10). It brings its own key, so it proves nothing until
/// [`verify_card`](crate::agent::verify_card) has found that key in the domain's discovery document.
#[derive(Clone, Debug, PartialEq)]
pub struct Card {
    json: Value,
    domain: Domain,
    pub(in crate::agent) key: PublicKey,
    signature: Vec<u8>,
}

impl Card {
    /// Where a domain serves its card.
    pub const PATH: &str = "/.well-known/agent-card.json";
    /// The largest card.
    pub const MAX_BYTES: usize = 1 << 20;

    /// The card of a declared agent, with one skill for each capability.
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
        Self::sign(json::without_nulls(card).to_string().as_bytes(), issuer)
    }

    /// Signs a card that was written by other means, in place of any signature that it has.
    pub fn sign(file: &[u8], issuer: &Issuer) -> Result<Self, IssueError> {
        let mut json = json::parse_file(file, Self::MAX_BYTES)?;
        Node::root(&json).object()?;
        if !signed::is_portable(&json) {
            let problem = "a null or a fraction in a card is signed differently by each SDK";
            return Err(DocumentError::whole(problem).into());
        }
        json["agentpin"] = json!({
            "agentpin_endpoint": format!("https://{}{}", issuer.domain(), Discovery::PATH),
            "public_key_jwk": issuer.public_key().to_jwk(issuer.kid()),
        });
        let [message, _] = signed::card(&json, issuer.compat == Compat::Sdk03);
        json["agentpin"]["signature"] = issuer.sign_member(&message)?;
        Ok(Self::parse(format!("{json:#}\n").as_bytes())?)
    }

    /// Reads a card.
    pub fn parse(document: &[u8]) -> Result<Self, DocumentError> {
        let json = json::parse_file(document, Self::MAX_BYTES)?;
        let root = Node::root(&json);
        root.get("name")?.name()?;
        root.get("url")?.name()?;
        root.get("capabilities")?.object()?;
        root.get("skills")?.list(|skill| skill.get("id")?.name())?;
        let extension = root.get("agentpin")?;
        let endpoint = extension.get("agentpin_endpoint")?;
        let host =
            endpoint.text()?.strip_prefix("https://").and_then(|rest| rest.split('/').next());
        let domain = host.and_then(|host| host.parse().ok());
        let domain =
            domain.ok_or_else(|| endpoint.error("not an https URL with no port or user"))?;
        read_endpoint(&endpoint, &domain)?;
        Ok(Self {
            key: PublicKey::from_jwk(&extension.get("public_key_jwk")?)?,
            signature: signed::signature(&extension.get("signature")?)?,
            domain,
            json,
        })
    }

    /// The document.
    pub fn to_json(&self) -> &Value {
        &self.json
    }

    /// The domain that it claims to speak for.
    pub fn domain(&self) -> &Domain {
        &self.domain
    }

    /// Checks that the card belongs with `discovery`, and that a key listed there signed it.
    pub fn check(&self, discovery: &Discovery) -> Result<(), DocumentError> {
        let problem = match discovery.keys().iter().any(|listed| listed.key == self.key) {
            _ if self.domain != *discovery.entity() => format!("it is for {}", self.domain),
            _ if !self.is_signed(false) && !self.is_signed(true) => {
                "its signature does not verify".into()
            }
            false => "the discovery document does not list its key".into(),
            true => return Ok(()),
        };
        Err(DocumentError::whole(problem))
    }

    pub(in crate::agent) fn is_signed(&self, is_legacy: bool) -> bool {
        let [plain, with_nulls] = signed::card(&self.json, is_legacy);
        let verifies = |message: &[u8]| self.key.accepts(message, &self.signature);
        verifies(&plain) || (with_nulls != plain && verifies(&with_nulls))
    }
}
