//! The SchemaPin signature that a server with a domain needs on each tool.

use std::path::PathBuf;

use pinproof_core::agent::Domain;
use pinproof_core::schema::{Schema, SignedSchema, Subject, Tool};
use pinproof_discovery::{Directory, Https, HttpsOptions, SchemaPins, SchemaVerifier, Sources};
use serde_json::Value;

use crate::{Error, Home, Server, files};

pub(crate) struct Signatures {
    domain: Domain,
    side_files: Option<PathBuf>,
    verifier: SchemaVerifier,
}

impl Signatures {
    /// `None` if the server has no domain.
    pub fn of(
        server: &Server,
        home: &Home,
        network: Option<Sources>,
    ) -> Result<Option<Self>, Error> {
        let Some(domain) = &server.domain else {
            return match server.signatures.is_none() && server.discovery_dir.is_none() {
                true => Ok(None),
                false => Err(Error::new("[server] has signatures to check, and no domain")),
            };
        };
        let sources = match (&server.discovery_dir, network) {
            (Some(folder), _) => Sources::new().then(Directory::new(folder)),
            (None, Some(network)) => network,
            (None, None) => {
                Sources::new().then(Https::new(HttpsOptions::default()).map_err(Error::new)?)
            }
        };
        let domain = domain
            .parse()
            .map_err(|why| Error::new(format_args!("cannot use the domain of [server]: {why}")))?;
        let verifier =
            SchemaVerifier::new(sources, SchemaPins::file(home.path().join("schema-keys.json")));
        Ok(Some(Self { domain, side_files: server.signatures.clone(), verifier }))
    }

    /// What is checked is always the definition as the server gives it now, never a side file's copy.
    pub async fn check(&self, name: &str, definition: &Value) -> Result<(), Error> {
        let (signed, carried) = split(definition);
        let signature = match (carried, &self.side_files) {
            (Some(signature), _) => signature,
            (None, Some(folder)) if !name.contains('/') => {
                let path = folder.join(format!("{name}.json"));
                let file: Value =
                    serde_json::from_str(&files::read_text(&path)?).map_err(Error::at(&path))?;
                file["signature"]
                    .as_str()
                    .ok_or("it has no signature")
                    .map_err(Error::at(&path))?
                    .into()
            }
            _ => return Err(Error::new("it has no signature")),
        };
        let schema = Schema::parse(signed.to_string().as_bytes()).map_err(Error::new)?;
        let (subject, tool) = (
            Subject::Schema(SignedSchema::new(schema, signature)),
            Tool::new(self.domain.clone(), Some(name)),
        );
        self.verifier
            .verify(&subject, &tool, pinproof_io::now())
            .await
            .map(drop)
            .map_err(Error::new)
    }
}

/// A definition as it was signed, and the signature in its `_meta`. Signing it again is no change to it.
pub(crate) fn split(definition: &Value) -> (Value, Option<String>) {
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
