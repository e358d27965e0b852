use std::fmt;

use super::{Pins, Published, Rejection, Schema, SignedSchema, SignedSkill};
use crate::UnixTime;
use crate::agent::{Domain, PinStatus, PublicKey, SourceError};
use crate::encoding::Digest;

/// What is to be verified.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant is its type")]
pub enum Subject {
    Schema(SignedSchema),
    Skill(Box<SignedSkill>),
}

/// The faults that a verifier lets pass with a warning. The default allows none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// A skill's signature may have expired.
    pub allow_expired: bool,
    /// The signed name need not be the tool's id.
    pub allow_other_name: bool,
    /// A local source may lack the list that its document names.
    pub allow_missing_revocations: bool,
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
    /// Checks the signature under a key that the verifier holds, and that it is of the tool `id`, if
    /// that is given. Nothing is known of revocations.
    pub fn verify(
        &self,
        key: &PublicKey,
        id: Option<&str>,
        policy: &Policy,
        now: UnixTime,
    ) -> Result<Verified, Rejection> {
        let (schema, hash, expires_at, mut warnings) = match self {
            Self::Schema(signed) => {
                (Some(signed.schema.clone()), signed.check(key)?, None, Vec::new())
            }
            Self::Skill(signed) => (None, signed.check(key)?, signed.expires_at, signed.warnings()),
        };
        let expired = expires_at.filter(|&time| now > time).map(Rejection::Expired);
        waive(expired, policy.allow_expired, &mut warnings)?;
        let misnamed = id.filter(|id| !id.is_empty()).and_then(|id| self.mismatch(id));
        waive(misnamed, policy.allow_other_name, &mut warnings)?;
        Ok(Verified {
            schema,
            hash,
            key: key.fingerprint(),
            developer: None,
            pin_status: None,
            warnings,
        })
    }

    /// An id may have a prefix, as in `tools/search`. A subject with no name fits any id.
    fn mismatch(&self, id: &str) -> Option<Rejection> {
        let names = match self {
            Self::Schema(signed) => Vec::from_iter(signed.schema.name()),
            Self::Skill(signed) => signed.names(),
        };
        let fits = names.contains(&id) || names.contains(&id.rsplit('/').next().unwrap_or(id));
        let signed = *names.first().filter(|_| !fits)?;
        Some(Rejection::ToolMismatch { signed: signed.into(), expected: id.into() })
    }
}

/// A fault that the policy allows is still reported.
fn waive(
    fault: Option<Rejection>,
    is_allowed: bool,
    warnings: &mut Vec<String>,
) -> Result<(), Rejection> {
    match fault {
        Some(fault) if !is_allowed => return Err(fault),
        Some(Rejection::NoRevocations(domain)) => {
            warnings.push(format!("the revocation list of {domain} was not checked"))
        }
        fault => warnings.extend(fault.map(|fault| fault.to_string())),
    }
    Ok(())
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
    policy: &Policy,
    now: UnixTime,
) -> Result<Verified, Rejection> {
    if let Some(time) = published.discovery.expires_at.filter(|&time| now > time) {
        return Err(Rejection::BundleExpired(time));
    }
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
    let mut verified = subject.verify(key, tool.id.as_deref(), policy, now)?;
    if let Subject::Skill(skill) = subject
        && let Some(named) =
            skill.domain.as_ref().filter(|named| named.parse().as_ref() != Ok(host))
    {
        return Err(Rejection::DomainMismatch { named: named.clone(), expected: host.clone() });
    }
    let lacks_list =
        published.discovery.revocation_endpoint().is_some() && published.revocations.is_none();
    let missing = lacks_list.then(|| Rejection::NoRevocations(host.clone()));
    waive(missing, policy.allow_missing_revocations, &mut verified.warnings)?;
    pins.pin(tool, &verified);
    let status = if pinned.is_some() { PinStatus::Pinned } else { PinStatus::FirstUse };
    Ok(Verified {
        developer: published.discovery.developer.clone(),
        pin_status: Some(status),
        ..verified
    })
}
