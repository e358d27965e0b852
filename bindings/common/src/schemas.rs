//! Signing and verifying tool schemas and skills.

use std::path::{Path, PathBuf};

use pinproof_core::agent::{Domain, PrivateKey, PublicKey, Signer};
use pinproof_core::schema::{Bundle, Pins, Rejection, Schema, SignedSchema, Skill, Subject, Tool};
use pinproof_discovery::{Directory, SchemaError, SchemaPins, SchemaVerifier, Sources};
use pinproof_io::fs::{self, Permissions};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::{block_on, https, parse};
use crate::{Failure, Outcome, options, random, time};

fn private_key(file: &[u8]) -> Outcome<PrivateKey> {
    PrivateKey::decode(file).map_err(Failure::argument)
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

/// The text of the signed file. `metadata` is a JSON object.
pub fn sign_schema(schema: &[u8], key: &[u8], metadata: Option<&str>) -> Outcome<String> {
    let schema = Schema::parse(schema)
        .map_err(|why| Failure::argument(format!("the schema is invalid: {why}")))?;
    let metadata = metadata.map(options).transpose()?.map(Value::Object);
    schema.sign(&private_key(key)?, metadata.as_ref(), time(None)).map_err(Failure::argument)
}

/// Writes the folder's `.schemapin.sig`.
pub fn sign_skill(folder: &Path, key: &[u8], domain: &str) -> Outcome<()> {
    let skill = pinproof_discovery::read_skill(folder).map_err(Failure::system)?;
    let whole = folder.canonicalize().map_err(Failure::system)?;
    let name = whole.file_name().unwrap_or_default().to_string_lossy();
    let signature = skill
        .sign(&private_key(key)?, (&parse(domain)?, None), &name, time(None))
        .map_err(Failure::argument)?;
    let path = folder.join(Skill::SIGNATURE);
    fs::replace(&path, signature.as_bytes(), Permissions::Inherited)
        .map_err(|cause| Failure::system(format!("cannot write {path:?}: {cause}")))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct VerifierOptions {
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
pub struct Verifier(SchemaVerifier);

impl Verifier {
    /// Documents come from `bundle`, then a directory, then HTTPS.
    pub fn new(bundle: Option<&[u8]>, options_json: &str) -> Outcome<Self> {
        let settings: VerifierOptions = options(options_json)?;
        let is_online = settings.online.unwrap_or(bundle.is_none() && settings.directory.is_none());
        let invalid =
            |why| Failure::new("discovery_invalid", format!("the bundle is invalid: {why}"));
        let sources = bundle
            .map(Bundle::parse)
            .transpose()
            .map_err(invalid)?
            .into_iter()
            .fold(Sources::new(), Sources::then);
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
        Ok(Self(SchemaVerifier::new(sources, pins)))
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
                subject.verify(&PublicKey::decode(pem.as_bytes()).map_err(Failure::argument)?)?
            }
            (None, Some(domain), None) => {
                block_on(async { Ok(self.0.verify(subject, &tool(parse(&domain)?)).await?) })?
            }
            (None, None, Some(agent)) => {
                let domain = Domain::of_agent(&agent)
                    .ok_or_else(|| Failure::argument("an agent is urn:agentpin:DOMAIN:NAME"))?;
                block_on(async {
                    Ok(self.0.verify_for_agents(subject, &tool(domain), time(None)).await?)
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
