//! Signing and verifying tool schemas and skills.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use pinproof_core::UnixTime;
use pinproof_core::agent::{Domain, PrivateKey, PublicKey, Signer};
use pinproof_core::schema::{
    Bundle, Pins, Policy, Rejection, Schema, SignedSchema, Skill, SkillClaims, Subject, Tool,
    Version,
};
use pinproof_discovery::{Directory, SchemaError, SchemaPins, SchemaVerifier, Sources};
use pinproof_io::fs::{self, Permissions};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::{block_on, https};
use crate::{Failure, Outcome, options, parse, random, time};

fn private_key(file: &[u8]) -> Outcome<PrivateKey> {
    PrivateKey::decode(file).map_err(Failure::argument)
}

fn public(pem: &str) -> Outcome<PublicKey> {
    PublicKey::decode(pem.as_bytes()).map_err(Failure::argument)
}

/// The key in `file`, or a new one, as JSON: both halves in PEM, and its fingerprint.
pub fn key(file: Option<&[u8]>) -> Outcome<String> {
    let new = || PrivateKey::from_scalar(&*random()?).map_err(Failure::system);
    let key = file.map_or_else(|| new().or_else(|_| new()), private_key)?;
    let (private, public) = (key.expose_pem().map_err(Failure::system)?, key.public_key());
    let pem = public.to_pem().map_err(Failure::system)?;
    Ok(json!({"private_key": *private, "public_key": pem, "fingerprint": public.fingerprint()})
        .to_string())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SchemaOptions {
    /// The text of a JSON object.
    metadata: Option<String>,
    compat: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SkillOptions {
    domain: String,
    expires_in: Option<NonZeroU32>,
    compat: Option<String>,
}

fn version(compat: Option<&str>) -> Outcome<Version> {
    compat.map_or(Ok(Version::default()), |text| text.parse().map_err(Failure::argument))
}

/// The text of the signed file.
pub fn sign_schema(schema: &[u8], key: &[u8], options_json: &str) -> Outcome<String> {
    let SchemaOptions { metadata, compat } = options(options_json)?;
    let schema = Schema::parse(schema)
        .map_err(|why| Failure::argument(format!("the schema is invalid: {why}")))?;
    let metadata = metadata.as_deref().map(options).transpose()?.map(Value::Object);
    schema
        .sign(&private_key(key)?, version(compat.as_deref())?, metadata.as_ref(), time(None))
        .map_err(Failure::argument)
}

/// Writes the folder's `.schemapin.sig`.
pub fn sign_skill(folder: &Path, key: &[u8], options_json: &str) -> Outcome<()> {
    let SkillOptions { domain, expires_in, compat } = options(options_json)?;
    let skill = pinproof_discovery::read_skill(folder).map_err(Failure::system)?;
    let whole = folder.canonicalize().map_err(Failure::system)?;
    let name = whole.file_name().unwrap_or_default().to_string_lossy();
    let (domain, now): (Domain, UnixTime) = (parse(&domain)?, time(None));
    let claims = SkillClaims {
        version: version(compat.as_deref())?,
        domain: &domain,
        kid: None,
        folder: &name,
        expires_at: expires_in
            .map(|seconds| UnixTime::from_seconds(now.seconds() + i64::from(seconds.get()))),
    };
    let signature = skill.sign(&private_key(key)?, claims, now).map_err(Failure::argument)?;
    let path = folder.join(Skill::SIGNATURE);
    fs::replace(&path, signature.as_bytes(), Permissions::Inherited)
        .map_err(|cause| Failure::system(format!("cannot write {path:?}: {cause}")))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct VerifierOptions {
    /// In PEM.
    bundle_authority: Option<String>,
    allow_expired: bool,
    allow_other_name: bool,
    allow_missing_revocations: bool,
    directory: Option<PathBuf>,
    /// By default, only if there is no other source.
    online: Option<bool>,
    pin_store: Option<PathBuf>,
    ca_certificates: Option<String>,
    connect_to: Vec<String>,
    allow_private_addresses: bool,
    timeout: Option<f64>,
}

/// Exactly one of the first three.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expectation {
    public_key: Option<String>,
    domain: Option<String>,
    agent: Option<String>,
    tool_id: Option<String>,
}

/// Verifies schemas and skills, and keeps the pins and the cache. Its methods block.
pub struct Verifier {
    by_domain: SchemaVerifier,
    policy: Policy,
}

impl Verifier {
    /// Documents come from `bundle`, then a directory, then HTTPS.
    pub fn new(bundle: Option<&[u8]>, options_json: &str) -> Outcome<Self> {
        let settings: VerifierOptions = options(options_json)?;
        let is_online = settings.online.unwrap_or(bundle.is_none() && settings.directory.is_none());
        let sources = match (bundle, &settings.bundle_authority) {
            (Some(file), Some(pem)) => {
                Sources::new().then(Bundle::parse_signed(file, &public(pem)?)?)
            }
            (Some(file), None) => Sources::new().then(Bundle::parse(file)?),
            (None, Some(_)) => {
                return Err(Failure::argument("a bundle's authority needs a bundle"));
            }
            (None, None) => Sources::new(),
        };
        let mut sources =
            settings.directory.iter().map(Directory::new).fold(sources, Sources::then);
        if is_online {
            sources = sources.then(https(
                &settings.ca_certificates,
                &settings.connect_to,
                settings.allow_private_addresses,
                settings.timeout,
            )?);
        }
        let pins = settings
            .pin_store
            .map_or_else(|| SchemaPins::in_memory(Pins::default()), SchemaPins::file);
        let policy = Policy {
            allow_expired: settings.allow_expired,
            allow_other_name: settings.allow_other_name,
            allow_missing_revocations: settings.allow_missing_revocations,
        };
        Ok(Self { by_domain: SchemaVerifier::new(sources, pins).with_policy(policy), policy })
    }

    /// What is known of a signed file, as JSON, whose `schema` is the canonical text.
    pub fn verify_schema(&self, file: &[u8], expectation: &str) -> Outcome<String> {
        self.verify(
            &Subject::Schema(SignedSchema::parse(file).map_err(Rejection::from)?),
            expectation,
        )
    }

    /// The same, of a skill.
    pub fn verify_skill(&self, folder: &Path, expectation: &str) -> Outcome<String> {
        self.verify(
            &pinproof_discovery::read_signed_skill(folder).map_err(Failure::system)??,
            expectation,
        )
    }

    fn verify(&self, subject: &Subject, expectation: &str) -> Outcome<String> {
        let Expectation { public_key, domain, agent, tool_id } = options(expectation)?;
        let tool = |domain| Tool::new(domain, tool_id.as_deref());
        let verified = match (public_key, domain, agent) {
            (Some(pem), None, None) => {
                subject.verify(&public(&pem)?, tool_id.as_deref(), &self.policy, time(None))?
            }
            (None, Some(domain), None) => block_on(async {
                Ok(self.by_domain.verify(subject, &tool(parse(&domain)?), time(None)).await?)
            })?,
            (None, None, Some(agent)) => {
                let domain = Domain::of_agent(&agent)
                    .ok_or_else(|| Failure::argument("an agent is urn:agentpin:DOMAIN:NAME"))?;
                block_on(async {
                    Ok(self.by_domain.verify_for_agents(subject, &tool(domain), time(None)).await?)
                })?
            }
            _ => return Err(Failure::argument("give one of a public key, a domain and an agent")),
        };
        let result = json!({
            "schema": verified.schema().map(Schema::canonical),
            "signed_hash": verified.hash(),
            "key_fingerprint": verified.key(),
            "developer_name": verified.developer(),
            "pin_status": verified.pin_status().map(|status| status.to_string()),
            "warnings": verified.warnings(),
        });
        Ok(result.to_string())
    }
}

impl From<Rejection> for Failure {
    fn from(why: Rejection) -> Self {
        Self { unavailable: why.is_unavailable(), ..Self::new(why.code(), why) }
    }
}

impl From<SchemaError> for Failure {
    fn from(error: SchemaError) -> Self {
        match error {
            SchemaError::Rejected(why) => why.into(),
            SchemaError::PinStore(error) => Self::system(error),
        }
    }
}
