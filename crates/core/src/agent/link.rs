use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use strum::{Display, EnumString, VariantNames};

use super::json::{self, DocumentError, Node};
use super::{Capability, Credential, Domain, signed};
use crate::UnixTime;

/// The part that an attester plays in a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[strum(parse_err_ty = DocumentError, parse_err_fn = DocumentError::unknown_variant::<Self>)]
pub enum Role {
    /// It wrote the agent's software, and is the first link.
    Maker,
    /// It passes the agent on.
    Deployer,
}

/// One link of a delegation chain. It is only a claim until a credential that holds it verifies.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// The attester.
    pub domain: Domain,
    /// Its part.
    pub role: Role,
    /// The attester's own agent.
    pub(crate) agent_id: String,
    /// The attester's key.
    pub(crate) kid: String,
    /// The last second in which the link holds.
    pub expires: Option<UnixTime>,
    /// `domain` before it was normalised, which is what the 0.3 form signs.
    pub(super) written_domain: String,
    pub(super) signature: Vec<u8>,
}

/// What an attester vouches for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// The attester's part.
    pub role: Role,
    /// The attester's own agent.
    pub agent_id: String,
    /// The agent that the credential is for. In the 0.3 form, the agent of the next link instead.
    pub delegatee: String,
    /// Exactly the capabilities that the credential will claim.
    pub capabilities: Vec<Capability>,
    /// The last second in which the link holds. The 0.3 form cannot say this.
    pub expires: Option<UnixTime>,
}

impl Link {
    /// Reads a file that holds one link, or an array of them.
    pub fn parse_chain(file: &[u8]) -> Result<Vec<Self>, DocumentError> {
        let value = json::parse_file(file, Credential::MAX_BYTES)?;
        let root = Node::root(&value);
        if value.is_array() { root.list(Self::read) } else { Ok(vec![Self::read(&root)?]) }
    }

    /// The link as a credential holds it.
    pub fn to_json(&self) -> Value {
        let mut link = json!({
            "domain": self.written_domain,
            "role": self.role.to_string(),
            "agent_id": self.agent_id,
            "kid": self.kid,
            "attestation": STANDARD.encode(&self.signature),
        });
        if let Some(time) = self.expires {
            link["exp"] = time.seconds().into();
        }
        link
    }

    pub(super) fn read(node: &Node<'_>) -> Result<Self, DocumentError> {
        Ok(Self {
            domain: node.get("domain")?.parsed()?,
            role: node.get("role")?.parsed()?,
            agent_id: node.get("agent_id")?.name()?,
            kid: node.get("kid")?.name()?,
            expires: node.maybe("exp", Node::seconds)?,
            written_domain: node.get("domain")?.name()?,
            signature: signed::signature(&node.get("attestation")?)?,
        })
    }
}
