//! Many domains' documents in one file, which an authority may sign.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Discovery, Published, Rejection, Revocations, select, signing_input};
use crate::UnixTime;
use crate::agent::{Domain, PublicKey, Signer};
use crate::encoding::DocumentError;
use crate::encoding::document::{Node, check_size, parse_file};
use crate::keys::SignerError;

const SIGNED_MEMBERS: &str =
    "schemapin_bundle_version created_at revocations bundle_authority signed_at expires_at";
const SIGNED_IN_DOCUMENT: &str =
    "domain schema_version developer_name public_key_pem revoked_keys contact revocation_endpoint";

/// Many domains' documents in one file. Its expiry is checked whenever one of them is used.
#[derive(Clone, Debug)]
pub struct Bundle(BTreeMap<Domain, Published>);

impl Bundle {
    /// The largest file.
    pub const MAX_BYTES: usize = 16 << 20;

    /// Reads a file that is not signed. The first document of a domain counts, and all of its lists.
    pub fn parse(file: &[u8]) -> Result<Self, Rejection> {
        let json = parse_file(file, Self::MAX_BYTES).map_err(Rejection::Bundle)?;
        // The key in a bundle vouches for nothing, and a signature must not look as if it was checked.
        if !json["signature"].is_null() {
            return Err(Rejection::BundleAuthority);
        }
        Self::read(&json).map_err(Rejection::Bundle)
    }

    /// Reads a file that `authority` must have signed.
    pub fn parse_signed(file: &[u8], authority: &PublicKey) -> Result<Self, Rejection> {
        let json = parse_file(file, Self::MAX_BYTES).map_err(Rejection::Bundle)?;
        let signature = json["signature"].as_str().ok_or(Rejection::BundleUnsigned)?;
        let signed = signed_part(&json).map_err(Rejection::Bundle)?;
        let message = signing_input(&signed).map_err(Rejection::Bundle)?;
        if !super::is_signed(message.as_bytes(), signature, authority) {
            return Err(Rejection::Signature(authority.fingerprint()));
        }
        Self::read(&signed).map_err(Rejection::Bundle)
    }

    /// The bundle in `file` as `signer` signs it, less the members that a signature does not cover.
    /// With no `expires_at`, any that the file has stays.
    pub fn sign(
        file: &[u8],
        signer: &dyn Signer,
        kid: Option<&str>,
        expires_at: Option<UnixTime>,
        now: UnixTime,
    ) -> Result<String, SignerError> {
        let (mut json, key) =
            (signed_part(&parse_file(file, Self::MAX_BYTES)?)?, signer.public_key());
        let kid = kid.map_or_else(|| key.fingerprint().to_string(), String::from);
        json["schemapin_bundle_version"] = "1.4".into();
        json["bundle_authority"] = json!({"kid": kid, "public_key_pem": key.to_pem()?});
        json["signed_at"] = now.to_string().into();
        if json["created_at"].is_null() {
            json["created_at"] = now.to_string().into();
        }
        if let Some(time) = expires_at {
            json["expires_at"] = time.to_string().into();
        }
        Self::read(&json)?;
        json["signature"] = super::sign(signing_input(&json)?.as_bytes(), signer)?.into();
        let file = format!("{json:#}\n");
        check_size(file.as_bytes(), Self::MAX_BYTES)?;
        Ok(file)
    }

    /// The documents of `domain`.
    pub fn get(&self, domain: &Domain) -> Option<&Published> {
        self.0.get(domain)
    }

    fn read(json: &Value) -> Result<Self, DocumentError> {
        let (root, mut all) = (Node::root(json), BTreeMap::<Domain, Published>::new());
        root.get("schemapin_bundle_version")?.text()?;
        let expires_at = root.maybe("expires_at", Node::parsed)?;
        for (domain, mut discovery) in root
            .get("documents")?
            .list(|document| Ok((document.get("domain")?.parsed()?, Discovery::read(document)?)))?
        {
            discovery.expires_at = expires_at;
            all.entry(domain)
                .or_insert_with(|| Published { discovery: discovery.into(), revocations: None });
        }
        for list in
            root.maybe("revocations", |lists| lists.list(Revocations::read))?.into_iter().flatten()
        {
            match all.get_mut(&list.domain).map(|published| &mut published.revocations) {
                Some(Some(earlier)) => Arc::make_mut(earlier).keys.extend(list.keys),
                Some(none) => *none = Some(list.into()),
                None => {}
            }
        }
        Ok(Self(all))
    }
}

/// The members that a signature covers, with the empty ones that the format signs when they are absent.
fn signed_part(bundle: &Value) -> Result<Value, DocumentError> {
    let or_else = |object: &mut Value, name: &str, empty: Value| {
        if object[name].is_null() {
            object[name] = empty;
        }
    };
    let documents = Node::root(bundle).get("documents")?.list(|document| {
        let mut signed = select(document.value, SIGNED_IN_DOCUMENT);
        or_else(&mut signed, "schema_version", json!(""));
        or_else(&mut signed, "revoked_keys", json!([]));
        Ok(signed)
    })?;
    let mut signed = select(bundle, SIGNED_MEMBERS);
    signed["documents"] = documents.into();
    or_else(&mut signed, "revocations", json!([]));
    Ok(signed)
}
