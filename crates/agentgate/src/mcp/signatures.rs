//! The SchemaPin signature that a server with a domain needs on each tool.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use pinproof_cli::files;
use pinproof_cli::sources::SourceArgs;
use pinproof_core::agent::Domain;
use pinproof_core::encoding::decode_text;
use pinproof_core::schema::{Schema, SignedSchema, Subject, Tool};
use pinproof_discovery::{Directory, SchemaPins, SchemaVerifier, Sources};
use pinproof_gate::{Config, Home};
use serde_json::Value;

pub struct Signatures {
    domain: Domain,
    side_files: Option<PathBuf>,
    verifier: SchemaVerifier,
}

impl Signatures {
    /// `None` if the server has no domain.
    pub fn of(config: &Config, network: &SourceArgs) -> Result<Option<Self>> {
        let server = &config.server;
        let Some(domain) = &server.domain else {
            ensure!(
                server.signatures.is_none() && server.discovery_dir.is_none(),
                "[server] has signatures to check, and no domain"
            );
            return Ok(None);
        };
        let sources = match &server.discovery_dir {
            Some(folder) => Sources::new().then(Directory::new(folder)),
            None => Sources::new()
                .then(network.https()?.context("offline, [server] needs a discovery_dir")?),
        };
        let pins =
            SchemaPins::file(Home::open(config.home.as_deref())?.path().join("schema-keys.json"));
        let domain = domain.parse().context("cannot use the domain of [server]")?;
        Ok(Some(Self {
            domain,
            side_files: server.signatures.clone(),
            verifier: SchemaVerifier::new(sources, pins),
        }))
    }

    /// What is checked is always the definition as the server gives it now, never a side file's copy.
    pub async fn check(&self, name: &str, definition: &Value) -> Result<()> {
        let (signed, carried) = split(definition);
        let signature = match (carried, &self.side_files) {
            (Some(signature), _) => signature,
            (None, Some(folder)) if !name.contains('/') => {
                let file = files::read(&folder.join(format!("{name}.json")), Schema::MAX_BYTES)?;
                let file: Value = serde_json::from_str(&decode_text(&file)?)
                    .context("its side file is not JSON")?;
                file["signature"].as_str().context("its side file has no signature")?.into()
            }
            _ => anyhow::bail!("it has no signature"),
        };
        let subject = Subject::Schema(SignedSchema::new(
            Schema::parse(signed.to_string().as_bytes())?,
            signature,
        ));
        Ok(self
            .verifier
            .verify(&subject, &Tool::new(self.domain.clone(), Some(name)), pinproof_io::now())
            .await
            .map(drop)?)
    }
}

/// A definition as it was signed, and the signature in its `_meta`. Signing it again is no change to it.
pub fn split(definition: &Value) -> (Value, Option<String>) {
    let mut signed = definition.clone();
    let meta = signed.get_mut("_meta").and_then(Value::as_object_mut);
    let Some((carried, is_emptied)) =
        meta.and_then(|meta| Some((meta.shift_remove("schemapin")?, meta.is_empty())))
    else {
        return (signed, None);
    };
    signed.as_object_mut().filter(|_| is_emptied).map(|members| members.shift_remove("_meta"));
    (signed, carried["signature"].as_str().map(String::from))
}
