//! Makes and changes discovery documents. Each result is checked like any other document.

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::discovery::ENDORSEMENTS;
use super::{Agent, Discovery, EntityType, Revocations, Status};
use crate::UnixTime;
use crate::agent::json::{self, DocumentError, Timestamp};
use crate::agent::{Domain, IssueError, Issuer, PublicKey, VERSION, signed};
use crate::encoding::Printable;

/// The `updated_at` of the next version, which is later even within one second.
pub(super) fn next_update(last: Timestamp, now: UnixTime) -> Value {
    let just_after = last.checked_add_signed(TimeDelta::milliseconds(1)).unwrap_or(last);
    json::format_timestamp(json::timestamp(now).max(just_after)).into()
}

/// The array `name`, which is made if it is absent.
pub(super) fn push(document: &mut Value, name: &str, item: Value) {
    match document[name].as_array_mut() {
        Some(items) => items.push(item),
        None => document[name] = json!([item]),
    }
}

pub(super) fn retain(document: &mut Value, name: &str, keep: impl Fn(&Value) -> bool) {
    if let Some(items) = document.get_mut(name).and_then(Value::as_array_mut) {
        items.retain(keep);
    }
}

fn rename(object: &mut Value, short: &str, full: &str) {
    if let Some(members) = object.as_object_mut().filter(|members| !members.contains_key(full))
        && let Some(value) = members.shift_remove(short)
    {
        members.insert(full.into(), value);
    }
}

fn fill(object: &mut Value, name: &str, value: Value) {
    if let Some(members) = object.as_object_mut() {
        members.entry(name).or_insert(value);
    }
}

impl Discovery {
    /// A document with one key and no agents.
    pub fn new(
        entity: &Domain,
        entity_type: EntityType,
        max_delegation_depth: u8,
        (kid, key): (&str, &PublicKey),
        now: UnixTime,
    ) -> Result<Self, DocumentError> {
        Self::from_json(json!({
            "agentpin_version": VERSION,
            "entity": entity.as_str(),
            "entity_type": entity_type.to_string(),
            "public_keys": [key.to_jwk(kid)],
            "agents": [],
            "revocation_endpoint": format!("https://{entity}{}", Revocations::PATH),
            "max_delegation_depth": max_delegation_depth,
            "updated_at": now.to_string(),
        }))
    }

    /// Reads a local file, which may also be in the short form of AgentPin's introduction.
    pub fn parse_local(file: &[u8]) -> Result<Self, DocumentError> {
        let mut json = json::parse_file(file, Self::MAX_BYTES)?;
        if json.get("entity").is_none() && json.get("issuer").is_some() {
            rename(&mut json, "issuer", "entity");
            rename(&mut json, "keys", "public_keys");
            // The defaults that allow the least.
            fill(&mut json, "agentpin_version", VERSION.into());
            fill(&mut json, "entity_type", "both".into());
            fill(&mut json, "max_delegation_depth", 0.into());
            fill(&mut json, "updated_at", UnixTime::from_seconds(0).to_string().into());
            for key in json["public_keys"].as_array_mut().into_iter().flatten() {
                fill(key, "use", "sig".into());
            }
            let agents = json["agents"].as_array_mut().into_iter().flatten();
            for constraints in agents.filter_map(|agent| agent.get_mut("constraints")) {
                rename(constraints, "max_data_classification", "data_classification_max");
            }
        }
        Self::from_json(json)
    }

    /// Adds a key, with an endorsement by each of `endorsers`.
    pub fn with_key(
        &self,
        kid: &str,
        key: &PublicKey,
        endorsers: &[Issuer],
        now: UnixTime,
    ) -> Result<Self, IssueError> {
        let mut json = self.json.clone();
        push(&mut json, "public_keys", key.to_jwk(kid));
        for issuer in endorsers {
            let endorser = issuer.public_key();
            let message =
                signed::endorsement(self.entity(), endorser.thumbprint(), key.thumbprint());
            let endorsement = json!({
                "kid": kid,
                "thumbprint": key.thumbprint().to_string(),
                "endorser": endorser.to_jwk(&issuer.kid),
                "signature": issuer.sign_member(&message)?,
            });
            push(&mut json, ENDORSEMENTS, endorsement);
        }
        Ok(self.updated_to(json, now)?)
    }

    /// Takes a key off the list. Its endorsements stay, for verifiers that have yet to follow
    /// them.
    pub fn without_key(&self, kid: &str, now: UnixTime) -> Result<Self, DocumentError> {
        let mut json = self.json.clone();
        retain(&mut json, "public_keys", |key| key["kid"] != kid);
        self.updated_to(json, now)
    }

    /// Declares a new agent.
    pub fn with_agent(&self, agent: &Agent, now: UnixTime) -> Result<Self, DocumentError> {
        let constraints = agent.constraints.clone()?;
        let declared = json!({
            "agent_id": agent.id,
            "agent_type": agent.agent_type,
            "name": agent.name,
            "description": agent.description,
            "capabilities": agent.capabilities.iter().map(ToString::to_string).collect::<Value>(),
            "constraints": (!constraints.is_empty()).then(|| constraints.to_json()),
            "credential_ttl_max": agent.max_lifetime,
            "status": agent.status.to_string(),
        });
        let mut json = self.json.clone();
        push(&mut json, "agents", json::without_nulls(declared));
        self.updated_to(json, now)
    }

    /// Sets the status of the agent with this URN.
    pub fn with_status(
        &self,
        id: &str,
        status: Status,
        now: UnixTime,
    ) -> Result<Self, DocumentError> {
        let Some(position) = self.agents().iter().position(|agent| agent.id == id) else {
            return Err(DocumentError::whole(format_args!(
                "there is no agent {}",
                Printable::quoted(id)
            )));
        };
        let mut json = self.json.clone();
        json["agents"][position]["status"] = status.to_string().into();
        self.updated_to(json, now)
    }

    /// Says where the key for its agents' tools is published.
    pub fn with_schemapin_endpoint(&self, url: &str, now: UnixTime) -> Result<Self, DocumentError> {
        let mut json = self.json.clone();
        json["schemapin_endpoint"] = url.into();
        self.updated_to(json, now)
    }

    fn updated_to(&self, mut json: Value, now: UnixTime) -> Result<Self, DocumentError> {
        json["updated_at"] = next_update(self.updated, now);
        // Parse it again, so that a document too large to read is never written.
        Self::parse(format!("{json:#}\n").as_bytes())
    }
}
