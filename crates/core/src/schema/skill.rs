//! A folder of files, and the `.schemapin.sig` in it.

use std::collections::BTreeMap;

use serde_json::json;
use sha2::{Digest as _, Sha256};

use super::{Changes, Rejection};
use crate::UnixTime;
use crate::agent::{Domain, PublicKey, Signer};
use crate::encoding::document::{Node, parse_file};
use crate::encoding::{Digest, DocumentError, decode_text};
use crate::keys::SignerError;

/// What a folder holds. Whoever reads the folder adds each entry.
#[derive(Clone, Debug, Default)]
pub struct Skill {
    files: BTreeMap<String, Digest>,
    uncovered: Vec<String>,
    /// From the front matter of `SKILL.md`, so it is signed.
    pub(super) name: Option<String>,
}

impl Skill {
    /// The name of the signature's file.
    pub const SIGNATURE: &str = ".schemapin.sig";
    /// The largest such file.
    pub const MAX_SIGNATURE_BYTES: usize = 16 << 20;

    /// Adds the file at `path`, which is relative and has `/` between its names.
    pub fn add_file<E>(
        &mut self,
        path: &str,
        parts: impl IntoIterator<Item = Result<impl AsRef<[u8]>, E>>,
    ) -> Result<(), E> {
        let mut hash = Sha256::new_with_prefix(path);
        for (index, part) in parts.into_iter().enumerate() {
            let part = part?;
            hash.update(&part);
            if index == 0 && path == "SKILL.md" {
                self.name = front_matter_name(part.as_ref());
            }
        }
        self.files.insert(path.into(), Digest(hash.finalize().into()));
        Ok(())
    }

    /// Adds what the format passes over, such as a link. A skill with any is neither signed nor accepted.
    pub fn add_uncovered(&mut self, path: &str) {
        self.uncovered.push(path.into());
    }

    /// The text of its `.schemapin.sig`. `folder` is its name if `SKILL.md` gives none.
    pub fn sign(
        &self,
        signer: &dyn Signer,
        (domain, kid): (&Domain, Option<&str>),
        folder: &str,
        now: UnixTime,
    ) -> Result<String, SignerError> {
        if !self.uncovered.is_empty() {
            let changes = Changes { unsigned: self.uncovered.clone(), ..Changes::default() };
            return Err(format!(
                "a signature covers only regular files, and would leave {changes}"
            )
            .into());
        } else if self.files.is_empty() {
            return Err("the folder has no files".into());
        }
        let file = json!({
            "schemapin_version": "1.3",
            "skill_name": self.name.as_deref().unwrap_or(folder),
            "skill_hash": self.root(),
            "signature": super::sign(self.root(), signer)?,
            "signed_at": now.to_string(),
            "domain": domain.as_str(),
            "signer_kid": kid.map_or_else(|| signer.public_key().fingerprint().to_string(), String::from),
            "file_manifest": self.files,
        });
        let file = format!("{file:#}\n");
        Ok(crate::encoding::document::check_size(file.as_bytes(), Self::MAX_SIGNATURE_BYTES)
            .map(|()| file)?)
    }

    fn root(&self) -> Digest {
        Digest::of(
            String::from_iter(self.files.values().map(|hash| hex::encode(hash.0))).as_bytes(),
        )
    }

    fn changes_since(&self, manifest: &BTreeMap<String, Digest>) -> Changes {
        let absent = |all: &BTreeMap<String, _>, from: &BTreeMap<String, _>| {
            all.keys().filter(|path| !from.contains_key(*path)).cloned().collect()
        };
        let modified = self
            .files
            .iter()
            .filter(|(path, hash)| manifest.get(*path).is_some_and(|signed| signed != *hash));
        Changes {
            modified: modified.map(|(path, _)| path.clone()).collect(),
            added: absent(&self.files, manifest),
            removed: absent(manifest, &self.files),
            unsigned: self.uncovered.clone(),
        }
    }
}

fn front_matter_name(file: &[u8]) -> Option<String> {
    let text = decode_text(file).unwrap_or_else(|_| String::from_utf8_lossy(file));
    let mut lines = text.lines().map(str::trim_end);
    lines.next().filter(|&first| first == "---")?;
    let name =
        lines.take_while(|&line| line != "---").find_map(|line| line.strip_prefix("name:"))?;
    Some(name.trim().trim_matches(['"', '\'']).to_owned()).filter(|name| !name.is_empty())
}

/// A folder and a signature that has not been checked.
#[derive(Clone, Debug)]
pub struct SignedSkill {
    pub(super) skill: Skill,
    signature: String,
    hash: Digest,
    kid: Option<Digest>,
    name: Option<String>,
    pub(super) domain: Option<String>,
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
        Ok(Self {
            skill,
            signature: root.get("signature")?.name()?,
            hash: root.get("skill_hash")?.parsed()?,
            kid: text("signer_kid")?.and_then(|kid| kid.parse().ok()),
            name: text("skill_name")?,
            domain: text("domain")?,
            manifest: root.get("file_manifest")?.members(Node::parsed)?,
        })
    }

    /// Only the root is signed. The other members decide nothing, and are refused where they contradict it.
    pub(super) fn check(&self, key: &PublicKey) -> Result<Digest, Rejection> {
        let (root, changes) = (self.skill.root(), self.skill.changes_since(&self.manifest));
        if changes != Changes::default() {
            Err(Rejection::Changed(changes.into()))
        } else if self.manifest.is_empty() || !super::is_signed(root, &self.signature, key) {
            Err(Rejection::Signature(key.fingerprint()))
        // The Rust reference writes the hash of the root.
        } else if ![root, Digest::of(root.as_bytes())].contains(&self.hash) {
            Err(Rejection::Edited("skill_hash"))
        } else if self.kid.is_some_and(|kid| kid != key.fingerprint()) {
            Err(Rejection::Edited("signer_kid"))
        } else {
            Ok(root)
        }
    }

    /// The signer can choose another name, so this is no proof of an edit.
    pub(super) fn is_renamed(&self) -> bool {
        self.skill.name.is_some() && self.name != self.skill.name
    }
}
