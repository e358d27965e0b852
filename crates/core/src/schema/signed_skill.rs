//! A skill's `.schemapin.sig`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Changes, Rejection, Skill, Version};
use crate::UnixTime;
use crate::agent::{Domain, PublicKey, Signer};
use crate::encoding::document::{Node, check_size, parse_file};
use crate::encoding::{Digest, DocumentError};
use crate::keys::SignerError;

const SIGNED_MEMBERS: &str = "schemapin_version skill_name skill_hash signed_at expires_at \
    schema_version previous_hash canonicalization domain signer_kid file_manifest";

/// What a signer says of a skill.
#[derive(Clone, Copy, Debug)]
pub struct SkillClaims<'a> {
    /// The version of the format.
    pub version: Version,
    /// The domain that publishes the key.
    pub domain: &'a Domain,
    /// The key's id, if it is not to be its fingerprint.
    pub kid: Option<&'a str>,
    /// The skill's name if `SKILL.md` gives none.
    pub folder: &'a str,
    /// When the signature stops being valid.
    pub expires_at: Option<UnixTime>,
}

impl Skill {
    /// The text of its `.schemapin.sig`.
    pub fn sign(
        &self,
        signer: &dyn Signer,
        claims: SkillClaims<'_>,
        now: UnixTime,
    ) -> Result<String, SignerError> {
        let manifest = self.manifest(claims.version);
        if !manifest.uncovered.is_empty() {
            let changes = Changes { unsigned: manifest.uncovered, ..Changes::default() };
            return Err(format!(
                "a signature covers only regular files, and would leave {changes}"
            )
            .into());
        } else if manifest.files.is_empty() {
            return Err("the folder has no files".into());
        } else if claims.version == Version::V1_3 && claims.expires_at.is_some() {
            return Err("SchemaPin 1.3 cannot sign an expiry".into());
        }
        let kid = claims.kid.filter(|kid| !kid.is_empty()).map(String::from);
        let version = if claims.version == Version::V1_3 { "1.3" } else { "1.4" };
        let mut file = json!({
            "schemapin_version": version,
            "skill_name": self.name.as_deref().unwrap_or(claims.folder),
            "skill_hash": manifest.root(),
            "signature": "",
            "signed_at": now.to_string(),
            "domain": claims.domain.as_str(),
            "signer_kid": kid.unwrap_or_else(|| signer.public_key().fingerprint().to_string()),
            "file_manifest": manifest.files,
        });
        if let Some(time) = claims.expires_at {
            file["expires_at"] = time.to_string().into();
        }
        file["signature"] =
            super::sign(&message(claims.version, &file, manifest.root())?, signer)?.into();
        let file = format!("{file:#}\n");
        check_size(file.as_bytes(), Self::MAX_SIGNATURE_BYTES)?;
        Ok(file)
    }
}

/// What the signature in `file` is over. `root` is that of the folder.
fn message(version: Version, file: &Value, root: Digest) -> Result<Vec<u8>, DocumentError> {
    Ok(match version {
        Version::V1_3 => root.as_bytes().to_vec(),
        Version::V1_4 => super::signing_input(&super::select(file, SIGNED_MEMBERS))?.into_bytes(),
    })
}

/// A folder and a signature that has not been checked.
#[derive(Clone, Debug)]
pub struct SignedSkill {
    skill: Skill,
    file: Value,
    version: Version,
    signature: String,
    hash: Digest,
    kid: Option<Digest>,
    name: Option<String>,
    pub(super) domain: Option<String>,
    pub(super) expires_at: Option<UnixTime>,
    manifest: BTreeMap<String, Digest>,
}

impl SignedSkill {
    /// `file` is the folder's `.schemapin.sig`, if it has one.
    pub fn parse(skill: Skill, file: Option<&[u8]>) -> Result<Self, Rejection> {
        let json = parse_file(file.ok_or(Rejection::Unsigned)?, Skill::MAX_SIGNATURE_BYTES)?;
        let root = Node::root(&json);
        let text = |name| root.maybe(name, |node| node.text().map(String::from));
        if text("canonicalization")?.is_some_and(|name| name != "schemapin-v1") {
            return Err(DocumentError::whole("only schemapin-v1 is known")
                .within("canonicalization")
                .into());
        }
        // Neither version's signature passes for the other's, so a false label gains nothing.
        let label = text("schemapin_version")?.unwrap_or_default();
        let number = label.split('.').map_while(|part| part.parse::<u32>().ok());
        Ok(Self {
            skill,
            version: if number.ge([1_u32, 4]) { Version::V1_4 } else { Version::V1_3 },
            signature: root.get("signature")?.name()?,
            hash: root.get("skill_hash")?.parsed()?,
            kid: text("signer_kid")?.and_then(|kid| kid.parse().ok()),
            name: text("skill_name")?,
            domain: text("domain")?,
            expires_at: root.maybe("expires_at", Node::parsed)?,
            manifest: root.get("file_manifest")?.members(Node::parsed)?,
            file: json.clone(),
        })
    }

    /// In 1.3 only the root is signed. The other members are then refused where they contradict it.
    pub(super) fn check(&self, key: &PublicKey) -> Result<Digest, Rejection> {
        let found = self.skill.manifest(self.version);
        let (root, changes) = (found.root(), found.changes_since(&self.manifest));
        if changes != Changes::default() {
            return Err(Rejection::Changed(changes.into()));
        }
        let message = message(self.version, &self.file, root)?;
        // The Rust reference of 1.3 writes the hash of the root.
        let is_rehashed = self.version == Version::V1_3 && self.hash == Digest::of(root.as_bytes());
        if self.manifest.is_empty() || !super::is_signed(&message, &self.signature, key) {
            Err(Rejection::Signature(key.fingerprint()))
        } else if self.hash != root && !is_rehashed {
            Err(Rejection::Edited("skill_hash"))
        } else if self.kid.is_some_and(|kid| kid != key.fingerprint()) {
            Err(Rejection::Edited("signer_kid"))
        } else {
            Ok(root)
        }
    }

    /// The names that the signature covers.
    pub(super) fn names(&self) -> Vec<&str> {
        let claimed = self.name.as_deref().filter(|_| self.version == Version::V1_4);
        self.skill.name.as_deref().into_iter().chain(claimed).collect()
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.version == Version::V1_3 {
            // The signer can choose another name, so this is no proof of an edit.
            if self.skill.name.is_some() && self.name != self.skill.name {
                warnings
                    .push("skill_name, which is not signed, is not the name in SKILL.md".into());
            }
            warnings
                .push("it is signed as in SchemaPin 1.3, which covers no domain or expiry".into());
        }
        warnings
    }
}
