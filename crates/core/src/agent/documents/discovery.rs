use std::collections::HashSet;
use std::str::FromStr;

use serde_json::Value;
use strum::{Display, EnumString, VariantNames};
use url::Url;

use crate::UnixTime;
use crate::agent::json::{self, DocumentError, Node, Timestamp};
use crate::agent::wba::DirectoryUrl;
use crate::agent::{
    Capability, Constraints, Domain, MAX_LIFETIME, PublicKey, Thumbprint, VERSION, signed,
};
use crate::encoding::Printable;

/// The member for endorsements, which the reference SDKs ignore.
pub(super) const ENDORSEMENTS: &str = "pinproof_endorsements";
const MAX_KEYS: usize = 100;
const MAX_ENDORSEMENTS: usize = 200;
const MAX_DIRECTORIES: usize = 16;
const MAX_CAPABILITIES: usize = 1000;

/// What a domain does with agents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[strum(parse_err_ty = DocumentError, parse_err_fn = DocumentError::unknown_variant::<Self>)]
#[allow(missing_docs, reason = "each name is the word in the format")]
pub enum EntityType {
    Maker,
    Deployer,
    Both,
}

/// Whether an agent is in service. Only an active one verifies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[strum(parse_err_ty = DocumentError, parse_err_fn = DocumentError::unknown_variant::<Self>)]
#[allow(missing_docs, reason = "each name is the word in the format")]
pub enum Status {
    Active,
    Suspended,
    Deprecated,
}

/// A domain's keys and agents (§4), known to be well-formed.
#[derive(Clone, Debug, PartialEq)]
pub struct Discovery {
    pub(super) json: Value,
    pub(super) updated: Timestamp,
    pub(in crate::agent) endorsements: Vec<Endorsement>,
    entity: Domain,
    keys: Vec<PublishedKey>,
    agents: Vec<Agent>,
    max_depth: usize,
    revocation_endpoint: Option<String>,
    key_directories: Vec<DirectoryUrl>,
}

/// A key in a discovery document.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PublishedKey {
    /// Its id.
    pub kid: String,
    /// The key.
    pub key: PublicKey,
    /// When it stops being valid.
    pub expires: Option<UnixTime>,
    /// Whether its `key_ops`, if any, include `verify`.
    pub verifies: bool,
}

/// An agent's declaration.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Agent {
    /// Its URN.
    pub id: String,
    /// Its name, for people.
    pub(crate) name: String,
    /// What it is for.
    pub description: Option<String>,
    /// The most that its credentials may claim.
    pub capabilities: Vec<Capability>,
    /// Whether it is in service.
    pub status: Status,
    /// The longest that its credentials may last, in seconds.
    pub max_lifetime: u32,
    /// Its limits. If they are unreadable, this agent fails verification and the others do not.
    pub constraints: Result<Constraints, DocumentError>,
    /// The URN of the maker's agent that it is an instance of.
    pub agent_type: Option<String>,
}

/// One key's signed statement that another key belongs to the domain.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::agent) struct Endorsement {
    /// The whole key, since it may have left the document and a pin holds only its thumbprint.
    pub(crate) endorser: PublicKey,
    pub(crate) endorser_kid: String,
    pub(crate) endorsed: Thumbprint,
    pub(crate) endorsed_kid: String,
    signature: Vec<u8>,
}

impl Discovery {
    /// Where a domain serves the document.
    pub const PATH: &str = "/.well-known/agent-identity.json";
    /// The largest document.
    pub const MAX_BYTES: usize = 1 << 20;

    /// Reads a document in its full form, as it must be served.
    pub fn parse(document: &[u8]) -> Result<Self, DocumentError> {
        Self::from_json(json::parse_file(document, Self::MAX_BYTES)?)
    }

    /// The document.
    pub fn to_json(&self) -> &Value {
        &self.json
    }

    /// The domain that it speaks for.
    pub fn entity(&self) -> &Domain {
        &self.entity
    }

    /// Every key.
    pub fn keys(&self) -> &[PublishedKey] {
        &self.keys
    }

    /// The key with this id.
    pub fn key(&self, kid: &str) -> Option<&PublishedKey> {
        self.keys.iter().find(|key| key.kid == kid)
    }

    /// Every agent.
    pub fn agents(&self) -> &[Agent] {
        &self.agents
    }

    /// The agent with this URN.
    pub fn agent(&self, id: &str) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.id == id)
    }

    /// The most links in a chain that this domain takes part in.
    pub fn max_delegation_depth(&self) -> usize {
        self.max_depth
    }

    /// The declared URL of the revocation list. It is HTTPS, on the entity's own host.
    pub fn revocation_endpoint(&self) -> Option<&str> {
        self.revocation_endpoint.as_deref()
    }

    /// Where the key for its agents' tools is published, if it says.
    pub fn schemapin_endpoint<T: FromStr<Err = DocumentError>>(
        &self,
    ) -> Result<Option<T>, DocumentError> {
        Node::root(&self.json).maybe("schemapin_endpoint", Node::parsed)
    }

    /// The directories that may list the keys to which its credentials are bound.
    pub(crate) fn key_directories(&self) -> &[DirectoryUrl] {
        &self.key_directories
    }

    /// The ids of the endorser and the endorsed key, for each endorsement that verifies.
    pub fn endorsements(&self) -> impl Iterator<Item = (&str, &str)> {
        let valid =
            self.endorsements.iter().filter(|endorsement| endorsement.is_valid(&self.entity));
        valid.map(|endorsement| (&*endorsement.endorser_kid, &*endorsement.endorsed_kid))
    }

    /// The key that has, or once had, this id.
    pub(super) fn thumbprint(&self, kid: &str) -> Option<Thumbprint> {
        let listed = self.keys.iter().map(|key| (&key.kid, key.key.thumbprint()));
        let endorsed = self.endorsements.iter().flat_map(|entry| {
            [
                (&entry.endorsed_kid, entry.endorsed),
                (&entry.endorser_kid, entry.endorser.thumbprint()),
            ]
        });
        listed.chain(endorsed).find(|(id, _)| *id == kid).map(|(_, key)| key)
    }

    pub(super) fn from_json(json: Value) -> Result<Self, DocumentError> {
        let root = Node::root(&json);
        if root.optional("entity")?.is_none() && root.optional("issuer")?.is_some() {
            return Err(root.error(
                "it is in the short form, with issuer for entity; only a local file may be",
            ));
        }
        root.get("agentpin_version")?.exactly(VERSION)?;
        root.get("entity_type")?.parsed::<EntityType>()?;
        let entity: Domain = root.get("entity")?.parsed()?;
        for name in ["policy_url", "schemapin_endpoint", "a2a_endpoint"] {
            root.maybe(name, Node::text)?;
        }
        let keys = root.get("public_keys")?.at_most(MAX_KEYS)?.list(PublishedKey::read)?;
        if keys.is_empty() {
            return Err(root.get("public_keys")?.error("empty"));
        }
        let agents = root.get("agents")?.list(|agent| Agent::read(agent, &entity))?;
        distinct(&root.get("public_keys")?, keys.iter().map(|key| &key.kid))?;
        distinct(&root.get("agents")?, agents.iter().map(|agent| &agent.id))?;
        let endorsements =
            |list: &Node<'_>| list.at_most(MAX_ENDORSEMENTS)?.list(Endorsement::read);
        Ok(Self {
            updated: root.get("updated_at")?.timestamp()?,
            endorsements: root.maybe(ENDORSEMENTS, endorsements)?.unwrap_or_default(),
            max_depth: root.get("max_delegation_depth")?.integer(0, 3)? as usize,
            revocation_endpoint: root
                .maybe("revocation_endpoint", |url| read_endpoint(url, &entity))?,
            key_directories: read_directories(&root, &entity)?,
            entity,
            keys,
            agents,
            json,
        })
    }
}

fn distinct<'a>(
    list: &Node<'_>,
    mut ids: impl Iterator<Item = &'a String>,
) -> Result<(), DocumentError> {
    let mut seen = HashSet::new();
    match ids.find(|&id| !seen.insert(id)) {
        Some(id) => Err(list.error(format_args!("{} is listed twice", Printable::quoted(id)))),
        None => Ok(()),
    }
}

/// An entry that cannot be fetched is left out, so that it fails only the requests that name it.
fn read_directories(root: &Node<'_>, entity: &Domain) -> Result<Vec<DirectoryUrl>, DocumentError> {
    let Some(member) = root.optional("web_bot_auth")? else {
        return Ok(vec![DirectoryUrl::of(entity)]);
    };
    let urls = member.get("signature_agents")?.at_most(MAX_DIRECTORIES)?.list(Node::text)?;
    Ok(urls.into_iter().filter_map(|url| url.parse().ok()).collect())
}

/// 0.4 §8.1, which keeps a document from sending a verifier to any other host.
pub(super) fn read_endpoint(node: &Node<'_>, entity: &Domain) -> Result<String, DocumentError> {
    let text = node.text()?;
    let (host, path) =
        text.strip_prefix("https://").and_then(|rest| rest.split_once('/')).unwrap_or_default();
    let is_plain = host.parse().as_ref() == Ok(entity) && !path.contains(['?', '#']);
    let url = Url::parse(&format!("https://{entity}/{path}")).ok().filter(|_| is_plain);
    let wrong = || {
        node.error(format_args!("not a URL under https://{entity}/ with no port, user or query"))
    };
    url.map(String::from).ok_or_else(wrong)
}

impl PublishedKey {
    fn read(node: &Node<'_>) -> Result<Self, DocumentError> {
        node.get("use")?.exactly("sig")?;
        node.get("kid")?.bounded_text(128)?;
        let operations = node.maybe("key_ops", |list| list.list(Node::text))?;
        Ok(Self {
            kid: node.get("kid")?.name()?,
            key: PublicKey::from_jwk(node)?,
            expires: node.maybe("exp", Node::parsed)?,
            verifies: operations.is_none_or(|operations| operations.contains(&"verify")),
        })
    }
}

impl Agent {
    /// An active agent with no constraints, whose credentials last an hour at most.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        capabilities: Vec<Capability>,
    ) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            description: None,
            capabilities,
            status: Status::Active,
            max_lifetime: 3600,
            constraints: Ok(Constraints::default()),
            agent_type: None,
        }
    }

    /// Whether one of its capabilities grants `claimed`.
    pub fn may(&self, claimed: &Capability) -> bool {
        self.capabilities.iter().any(|declared| declared.covers(claimed))
    }

    fn read(node: &Node<'_>, entity: &Domain) -> Result<Self, DocumentError> {
        let id = node.get("agent_id")?;
        if Domain::of_agent(id.text()?).as_ref() != Some(entity) {
            return Err(id.error(format_args!("not of the form {}", entity.agent_id("NAME"))));
        }
        let lifetime =
            node.maybe("credential_ttl_max", |seconds| seconds.integer(60, MAX_LIFETIME))?;
        Ok(Self {
            id: id.name()?,
            name: node.get("name")?.bounded_text(128)?,
            description: node.maybe("description", |text| text.bounded_text(1024))?,
            capabilities: node
                .get("capabilities")?
                .at_most(MAX_CAPABILITIES)?
                .list(Node::parsed)?,
            status: node.get("status")?.parsed()?,
            max_lifetime: lifetime.unwrap_or(MAX_LIFETIME) as u32,
            constraints: Constraints::from_json(&node.value["constraints"]),
            agent_type: node.maybe("agent_type", Node::name)?,
        })
    }
}

impl Endorsement {
    pub(crate) fn is_valid(&self, domain: &Domain) -> bool {
        let message = signed::endorsement(domain, self.endorser.thumbprint(), self.endorsed);
        self.endorser.accepts(&message, &self.signature)
    }

    fn read(node: &Node<'_>) -> Result<Self, DocumentError> {
        Ok(Self {
            endorser: PublicKey::from_jwk(&node.get("endorser")?)?,
            endorser_kid: node.get("endorser")?.get("kid")?.name()?,
            endorsed: node.get("thumbprint")?.parsed()?,
            endorsed_kid: node.get("kid")?.name()?,
            signature: signed::signature(&node.get("signature")?)?,
        })
    }
}
