use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Discovery, Revocations};
use crate::UnixTime;
use crate::agent::issuer::sign_member;
use crate::agent::json::{self, DocumentError, Node};
use crate::agent::{
    Documents, Domain, IssueError, PublicKey, RevocationLookup, Signer, SourceError, VERSION,
    signed,
};

/// A document that is broken spoils only its own domain.
type ByEntity<T> = HashMap<Domain, Result<Arc<T>, DocumentError>>;

/// Why a bundle is believed.
#[derive(Clone, Copy, Debug)]
pub enum BundleTrust<'a> {
    /// It must be signed by this key, which is never taken from the bundle.
    SignedBy(&'a PublicKey),
    /// It was delivered securely. A signature is not checked.
    Delivery,
}

/// The documents of many domains in one file (§4.8), for verifying offline.
#[derive(Clone, Debug)]
pub struct Bundle {
    json: Value,
    expires: Option<UnixTime>,
    documents: ByEntity<Discovery>,
    lists: ByEntity<Revocations>,
}

impl Bundle {
    /// The largest bundle.
    pub const MAX_BYTES: usize = 64 << 20;

    /// An unsigned bundle. No domain may come twice, and each list needs its domain's document.
    pub fn new(
        documents: &[Discovery],
        lists: &[Revocations],
        expires: Option<UnixTime>,
        now: UnixTime,
    ) -> Result<Self, DocumentError> {
        let mut json = json!({
            "agentpin_bundle_version": VERSION,
            "created_at": now.to_string(),
            "documents": documents.iter().map(Discovery::to_json).collect::<Vec<_>>(),
            "revocations": lists.iter().map(Revocations::to_json).collect::<Vec<_>>(),
        });
        if let Some(time) = expires {
            json["expires_at"] = time.to_string().into();
        }
        let bundle = Self::from_json(json)?;
        bundle.documents.values().try_for_each(|document| document.clone().map(drop))?;
        for (entity, list) in &bundle.lists {
            let Some(Ok(document)) = bundle.documents.get(entity) else {
                return Err(DocumentError::whole(format_args!(
                    "{entity} has a revocation list and no document"
                )));
            };
            list.clone()?.check(document, now)?;
        }
        Ok(bundle)
    }

    /// The bundle, signed by an operator's key.
    pub fn signed(mut self, kid: &str, signer: &dyn Signer) -> Result<Self, IssueError> {
        self.json["kid"] = kid.into();
        self.json["signature"] = sign_member(signer, &signed::bundle(&self.json))?;
        Ok(self)
    }

    /// Reads a bundle.
    pub fn parse(file: &[u8], trust: BundleTrust<'_>) -> Result<Self, DocumentError> {
        let json = json::parse_file(file, Self::MAX_BYTES)?;
        if let BundleTrust::SignedBy(key) = trust {
            let signature = Node::root(&json).get("signature")?;
            if !key.accepts(&signed::bundle(&json), &signed::signature(&signature)?) {
                return Err(signature.error("it does not verify under the given key"));
            }
        }
        Self::from_json(json)
    }

    /// The document.
    pub fn to_json(&self) -> &Value {
        &self.json
    }

    /// What the bundle holds for `domain`, or `None` if it has no document for it.
    pub fn documents(
        &self,
        domain: &Domain,
        now: UnixTime,
    ) -> Result<Option<Documents>, SourceError> {
        if let Some(expired) = self.expires.filter(|&expires| expires < now) {
            let problem = format!("the bundle expired at {expired}");
            return Err(SourceError::Invalid(DocumentError::whole(problem)));
        }
        let Some(discovery) = self.documents.get(domain).cloned().transpose()? else {
            return Ok(None);
        };
        let revocations = match self.lists.get(domain).cloned() {
            Some(Ok(list)) => RevocationLookup::Present(list),
            Some(Err(error)) => RevocationLookup::Failed(error.into()),
            None => RevocationLookup::Missing,
        };
        Ok(Some(Documents { discovery, revocations }))
    }

    fn from_json(json: Value) -> Result<Self, DocumentError> {
        let root = Node::root(&json);
        root.get("agentpin_bundle_version")?.exactly(VERSION)?;
        root.get("created_at")?.timestamp()?;
        let lists = root.maybe("revocations", |lists| by_entity(lists, Revocations::from_json))?;
        Ok(Self {
            expires: root.maybe("expires_at", Node::parsed)?,
            documents: by_entity(&root.get("documents")?, Discovery::from_json)?,
            lists: lists.unwrap_or_default(),
            json,
        })
    }
}

fn by_entity<T>(
    list: &Node<'_>,
    read: fn(Value) -> Result<T, DocumentError>,
) -> Result<ByEntity<T>, DocumentError> {
    let mut found = ByEntity::new();
    list.list(|item| {
        // No credential can name an entity that is not a domain, so nothing will look for it.
        if let Ok(entity) = item.get("entity")?.parsed::<Domain>() {
            let twice = DocumentError::whole(format_args!("the bundle has {entity} twice"));
            let first = || read(item.value.clone()).map(Arc::new);
            found.entry(entity).and_modify(|entry| *entry = Err(twice)).or_insert_with(first);
        }
        Ok(())
    })?;
    Ok(found)
}
