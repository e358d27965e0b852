//! A skill's folder, and its hashes.

use std::collections::BTreeMap;

use sha2::{Digest as _, Sha256};

use super::{Changes, Version};
use crate::encoding::{Digest, decode_text};

/// What a folder holds. Whoever reads the folder adds each entry.
#[derive(Clone, Debug, Default)]
pub struct Skill {
    /// Each file's hash in 1.3 and in 1.4.
    files: BTreeMap<String, (Digest, Digest)>,
    uncovered: Vec<String>,
    /// From the front matter of `SKILL.md`, so it is signed.
    pub(super) name: Option<String>,
}

impl Skill {
    /// The name of the signature's file.
    pub const SIGNATURE: &str = ".schemapin.sig";
    /// The largest such file.
    pub const MAX_SIGNATURE_BYTES: usize = 16 << 20;

    /// Adds the file of `length` bytes at `path`, which is relative and has `/` between its names.
    pub fn add_file<E>(
        &mut self,
        path: &str,
        length: u64,
        parts: impl IntoIterator<Item = Result<impl AsRef<[u8]>, E>>,
    ) -> Result<(), E> {
        let mut plain = Sha256::new_with_prefix(path);
        let mut framed = Sha256::new_with_prefix("f");
        framed.update(frame(path));
        framed.update(length.to_be_bytes());
        for (index, part) in parts.into_iter().enumerate() {
            let part = part?;
            plain.update(&part);
            framed.update(&part);
            if index == 0 && path == "SKILL.md" {
                self.name = front_matter_name(part.as_ref());
            }
        }
        self.files.insert(
            path.into(),
            (Digest(plain.finalize().into()), Digest(framed.finalize().into())),
        );
        Ok(())
    }

    /// Adds what no signature can cover, such as a link. A skill with any is neither signed nor accepted.
    pub fn add_uncovered(&mut self, path: &str) {
        self.uncovered.push(path.into());
    }

    pub(super) fn manifest(&self, version: Version) -> Manifest {
        let mut manifest =
            Manifest { version, files: BTreeMap::new(), uncovered: self.uncovered.clone() };
        for (path, &(plain, framed)) in &self.files {
            if version == Version::V1_4 {
                manifest.files.insert(path.clone(), framed);
            } else if path.rsplit('/').next() == Some(Self::SIGNATURE) {
                manifest.uncovered.push(path.clone());
            } else {
                manifest.files.insert(path.clone(), plain);
            }
        }
        manifest
    }
}

/// A folder as one version hashes it.
pub(super) struct Manifest {
    version: Version,
    pub files: BTreeMap<String, Digest>,
    pub uncovered: Vec<String>,
}

impl Manifest {
    pub(super) fn root(&self) -> Digest {
        let mut root = Sha256::new();
        for (path, hash) in &self.files {
            match self.version {
                Version::V1_3 => root.update(hex::encode(hash.0)),
                Version::V1_4 => {
                    root.update(frame(path));
                    root.update(hash.0);
                }
            }
        }
        Digest(root.finalize().into())
    }

    pub(super) fn changes_since(&self, manifest: &BTreeMap<String, Digest>) -> Changes {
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

fn frame(path: &str) -> Vec<u8> {
    [&(path.len() as u64).to_be_bytes()[..], path.as_bytes()].concat()
}

fn front_matter_name(file: &[u8]) -> Option<String> {
    let text = decode_text(file).unwrap_or_else(|_| String::from_utf8_lossy(file));
    let mut lines = text.lines().map(str::trim_end);
    lines.next().filter(|&first| first == "---")?;
    let name =
        lines.take_while(|&line| line != "---").find_map(|line| line.strip_prefix("name:"))?;
    Some(name.trim().trim_matches(['"', '\'']).to_owned()).filter(|name| !name.is_empty())
}
