//! `--dev`: an identity, a token service's config and a workload's token, all made up for one machine.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use pinproof_cli::files;
use pinproof_core::agent::{Agent, Discovery, Domain, EntityType, Issuer, Revocations, Signer};
use pinproof_io::fs::Permissions;
use pinproof_io::now;
use pinproof_signer::generate_p256;
use serde_json::{Value, json};

use crate::site::{POLL, Site};

const DOMAIN: &str = "dev.localhost";
const AUDIENCE: &str = "api.localhost";
const KID: &str = "dev";
const WORKLOAD_TOKEN_LIFETIME: i64 = 30 * 86_400;
const CONFIG: &str = r#"[[issuer]]
name = "dev"
url = "urn:pinproof:dev"
audience = "dev.localhost"
jwks_file = "workload-jwks.json"

[[workload]]
issuer = "dev"
subject = "developer"
agent = "demo"
capabilities = ["read:*", "write:*"]
audiences = ["api.localhost"]
"#;

/// A folder as `agentpin init` lays it out, so that the other commands work on it.
pub struct DevFolder(PathBuf);

impl DevFolder {
    /// Makes what is missing. The identity is kept between runs, since verifiers pin it.
    pub fn prepare(path: &Path) -> Result<Self> {
        let folder = Self(path.into());
        if !folder.config().exists() {
            ensure!(
                path.read_dir().map_or(0, Iterator::count) == 0,
                "{} is not empty, and was not made by --dev",
                path.display()
            );
            folder.make_identity()?;
        }
        let discovery = files::read(&folder.discovery(), Discovery::MAX_BYTES)?;
        ensure!(
            Discovery::parse_local(&discovery)?.entity().as_str() == DOMAIN,
            "{} holds another domain's identity, and --dev is only for {DOMAIN}",
            path.display()
        );
        folder.make_workload_token()?;
        Ok(folder)
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("tokens.toml")
    }

    pub fn discovery(&self) -> PathBuf {
        self.0.join(format!("public{}", Discovery::PATH))
    }

    pub fn revocations(&self) -> PathBuf {
        self.0.join(format!("public{}", Revocations::PATH))
    }

    /// The command line of a verifier that trusts this identity alone.
    pub fn verifier_arguments(&self) -> Vec<OsString> {
        let flags =
            ["agentpin-server", "--forward-auth", "--allow-issuer", DOMAIN, "--audience", AUDIENCE];
        let mut arguments = Vec::from(flags.map(OsString::from));
        for (flag, name) in [("--discovery-dir=", "trust"), ("--pin-store=", "pins.json")] {
            let mut argument = OsString::from(flag);
            argument.push(self.0.join(name));
            arguments.push(argument);
        }
        arguments
    }

    /// Keeps a copy of what `site` serves under `trust/`, for verifiers that read a folder.
    pub fn mirror(&self, site: Arc<Site>) -> Result<()> {
        let folder = self.0.join("trust");
        files::create_private_folder(&folder)?;
        copy_documents(&site, &folder)?;
        std::thread::Builder::new().spawn(move || {
            loop {
                std::thread::sleep(POLL);
                if let Err(error) = copy_documents(&site, &folder) {
                    tracing::error!(%error, "cannot copy the documents");
                }
            }
        })?;
        tracing::info!(
            issuer = DOMAIN,
            audience = AUDIENCE,
            token_file = %self.0.join("token").display(),
            "for development only: POST /token issues credentials, and /verify checks them"
        );
        Ok(())
    }

    fn make_identity(&self) -> Result<()> {
        for inside in ["keys", "public/.well-known"] {
            files::create_private_folder(&self.0.join(inside))?;
        }
        let (domain, key, now) = (DOMAIN.parse::<Domain>()?, generate_p256()?, now());
        let key_path = self.0.join(format!("keys/{KID}.private.pem"));
        files::write_new(&key_path, key.expose_pem()?.as_bytes(), Permissions::Private)?;
        let capabilities = vec!["read:*".parse()?, "write:*".parse()?];
        let agent = Agent::new(domain.agent_id("demo"), "demo", capabilities);
        let discovery =
            Discovery::new(&domain, EntityType::Both, 0, (KID, &key.public_key()), now)?;
        save(&self.discovery(), discovery.with_agent(&agent, now)?.to_json())?;
        let issuer = Issuer::new(domain.clone(), KID, key);
        save(&self.revocations(), Revocations::new(&domain, now)?.signed(&issuer, now)?.to_json())?;
        files::write_new(&self.0.join(".gitignore"), b"*\n", Permissions::Public)?;
        files::write_new(&self.config(), CONFIG.as_bytes(), Permissions::Public)
    }

    /// Does what a cluster does for a pod, with a key that is then thrown away.
    fn make_workload_token(&self) -> Result<()> {
        let key = generate_p256()?;
        let claims = json!({
            "iss": "urn:pinproof:dev",
            "sub": "developer",
            "aud": DOMAIN,
            "exp": now().seconds() + WORKLOAD_TOKEN_LIFETIME,
        });
        let parts = [json!({"alg": "ES256", "kid": KID}), claims];
        let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = key.sign(signed.as_bytes()).map_err(anyhow::Error::from_boxed)?;
        let token = format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature));
        save(&self.0.join("workload-jwks.json"), &json!({"keys": [key.public_key().to_jwk(KID)]}))?;
        files::replace(&self.0.join("token"), token.as_bytes(), Permissions::Private)
    }
}

fn save(path: &Path, document: &Value) -> Result<()> {
    files::replace(path, format!("{document:#}\n").as_bytes(), Permissions::Public)
}

fn copy_documents(site: &Site, folder: &Path) -> Result<()> {
    let documents = site.current();
    let list = documents.revocations.as_ref().map(|list| ("revocations.json", &list.body));
    for (ending, body) in list.into_iter().chain([("json", &documents.discovery.body)]) {
        let path = folder.join(format!("{DOMAIN}.{ending}"));
        if std::fs::read(&path).ok().as_deref() != Some(&body[..]) {
            files::replace(&path, body, Permissions::Public)?;
        }
    }
    Ok(())
}
