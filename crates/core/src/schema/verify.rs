use std::fmt;

use super::{Pins, Published, Rejection, Schema, SignedSchema, SignedSkill};
use crate::agent::{Domain, PinStatus, PublicKey, SourceError};
use crate::encoding::{Digest, Printable};

/// What is to be verified.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant is its type")]
pub enum Subject {
    Schema(SignedSchema),
    Skill(Box<SignedSkill>),
}

/// What a verifier expects a subject to be. Neither part is ever taken from the subject.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tool {
    domain: Domain,
    id: Option<String>,
}

impl Tool {
    /// The tool `id` of `domain`. With none, one pin stands for all of the domain's tools.
    pub fn new(domain: Domain, id: Option<&str>) -> Self {
        Self { domain, id: id.filter(|id| !id.is_empty()).map(String::from) }
    }

    /// Its domain.
    pub fn domain(&self) -> &Domain {
        &self.domain
    }
}

/// Its name in a pin file.
impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.id.as_deref().unwrap_or("*"), self.domain)
    }
}

/// A subject whose signature holds.
#[derive(Clone, Debug)]
pub struct Verified {
    schema: Option<Schema>,
    hash: Digest,
    key: Digest,
    developer: Option<String>,
    pin_status: Option<PinStatus>,
    warnings: Vec<String>,
}

impl Verified {
    /// The schema, unless it is a skill.
    pub fn schema(&self) -> Option<&Schema> {
        self.schema.as_ref()
    }

    /// The hash that was signed. A pin holds only the key, so keep this to notice a new version.
    pub fn hash(&self) -> Digest {
        self.hash
    }

    /// The fingerprint of the key.
    pub fn key(&self) -> Digest {
        self.key
    }

    /// What the domain calls its developer.
    pub fn developer(&self) -> Option<&str> {
        self.developer.as_deref()
    }

    /// How the key matched the pins, if it came from a domain.
    pub fn pin_status(&self) -> Option<PinStatus> {
        self.pin_status
    }

    /// What is unusual.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Subject {
    /// Checks the signature under a key that the verifier holds. Nothing is known of revocations.
    pub fn verify(&self, key: &PublicKey) -> Result<Verified, Rejection> {
        let (schema, hash, is_renamed) = match self {
            Self::Schema(signed) => (Some(signed.schema.clone()), signed.check(key)?, false),
            Self::Skill(signed) => (None, signed.check(key)?, signed.is_renamed()),
        };
        let warnings = Vec::from_iter(
            is_renamed
                .then(|| "skill_name, which is not signed, is not the name in SKILL.md".into()),
        );
        Ok(Verified {
            schema,
            hash,
            key: key.fingerprint(),
            developer: None,
            pin_status: None,
            warnings,
        })
    }

    fn signed_name(&self) -> Option<&str> {
        match self {
            Self::Schema(signed) => signed.schema.name(),
            Self::Skill(signed) => signed.skill.name.as_deref(),
        }
    }
}

/// Checks `subject` against what `host` has published for `tool`. The host is the tool's domain, or
/// the one that its `schemapin_endpoint` leads to.
///
/// A key is pinned only once all else has passed. A revocation is remembered
/// whatever the verdict, so that the domain cannot take it back.
pub fn verify(
    subject: &Subject,
    tool: &Tool,
    (host, published): (&Domain, &Published),
    pins: &mut Pins,
) -> Result<Verified, Rejection> {
    let invalid =
        |error| Rejection::Discovery { domain: host.clone(), error: SourceError::Invalid(error) };
    published.revocations.iter().try_for_each(|list| list.check(host)).map_err(invalid)?;
    let key = published.discovery.key()?;
    let (name, fingerprint) = (tool.to_string(), key.fingerprint());
    let of_domain = pins.of_domain(&tool.domain);
    let is_relevant = |key: &Digest| *key == fingerprint || of_domain.contains(key);
    for domain in [&tool.domain, host] {
        pins.remember_revoked(domain, published.revoked(), is_relevant);
    }
    if [&tool.domain, host].iter().any(|domain| pins.is_revoked(domain, &fingerprint)) {
        return Err(Rejection::Revoked(fingerprint));
    }
    // A new tool name, or none, must not bypass the domain's pins as a first use.
    let pinned = match pins.keys.get(&name) {
        None if !of_domain.contains(&fingerprint) => of_domain.first().copied(),
        own => own.copied(),
    };
    if let Some(pinned) = pinned.filter(|&pinned| pinned != fingerprint) {
        return Err(Rejection::PinMismatch { pinned, published: fingerprint });
    }
    let mut verified = subject.verify(key)?;
    if let Subject::Skill(skill) = subject
        && let Some(named) =
            skill.domain.as_ref().filter(|named| named.parse().as_ref() != Ok(host))
    {
        return Err(Rejection::DomainMismatch { named: named.clone(), expected: host.clone() });
    }
    let last_part = tool.id.as_deref().map(|id| (id, id.rsplit('/').next().unwrap_or(id)));
    if let Some(((id, part), signed)) = last_part.zip(subject.signed_name())
        && ![id, part].contains(&signed)
    {
        let [signed, id] = [signed, id].map(Printable::quoted);
        verified.warnings.push(format!("it was signed under the name {signed}, not {id}"));
    }
    if published.discovery.revocation_endpoint().is_some() && published.revocations.is_none() {
        let warning = "the domain has a revocation_endpoint, and its list was not given";
        verified.warnings.push(warning.into());
    }
    pins.pin(tool, &verified);
    let status = if pinned.is_some() { PinStatus::Pinned } else { PinStatus::FirstUse };
    Ok(Verified {
        developer: published.discovery.developer.clone(),
        pin_status: Some(status),
        ..verified
    })
}
