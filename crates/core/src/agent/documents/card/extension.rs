//! AgentPin's own signature of a card, in its member `agentpin` (0.4 §4.10).

use serde_json::{Value, json};

use crate::agent::documents::discovery::read_endpoint;
use crate::agent::json::{DocumentError, Node};
use crate::agent::{Compat, Discovery, Domain, IssueError, Issuer, PublicKey, signed};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Extension {
    pub(super) domain: Domain,
    pub(super) key: PublicKey,
    signature: Vec<u8>,
}

impl Extension {
    pub(super) fn read(card: &Node<'_>) -> Result<Self, DocumentError> {
        card.get("url")?.name()?;
        card.get("capabilities")?.object()?;
        card.get("skills")?.list(|skill| skill.get("id")?.name())?;
        let extension = card.get("agentpin")?;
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
        })
    }

    /// Writes the member `agentpin` of `card`, which is an object.
    pub(super) fn sign(card: &mut Value, issuer: &Issuer) -> Result<(), IssueError> {
        if !signed::is_portable(card) {
            let problem = "a null or a fraction in a card is signed differently by each SDK";
            return Err(DocumentError::whole(problem).into());
        }
        card["agentpin"] = json!({
            "agentpin_endpoint": format!("https://{}{}", issuer.domain(), Discovery::PATH),
            "public_key_jwk": issuer.public_key().to_jwk(issuer.kid()),
        });
        let [message, _] = signed::card(card, issuer.compat == Compat::Sdk03);
        card["agentpin"]["signature"] = issuer.sign_member(&message)?;
        Ok(())
    }

    /// What it covers of `card`, less `agentpin`, if it verifies in the 0.3 form or else in that of 0.4.
    pub(super) fn covered(&self, card: &Value, is_legacy: bool) -> Option<Value> {
        let [plain, with_nulls] = signed::card(card, is_legacy);
        let verifies = |message: &[u8]| self.key.accepts(message, &self.signature);
        let mut covered = card.clone();
        covered.as_object_mut()?.shift_remove("agentpin");
        if verifies(&plain) {
            remove_nulls(&mut covered);
            return Some(covered);
        }
        (with_nulls != plain && verifies(&with_nulls)).then_some(covered)
    }
}

fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(remove_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}
