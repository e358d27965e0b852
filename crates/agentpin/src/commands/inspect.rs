use std::path::Path;

use anyhow::{Result, bail};
use pinproof_cli::files;
use pinproof_cli::output::say_json;
use pinproof_core::UnixTime;
use pinproof_core::agent::{
    Agent, Credential, Discovery, PrivateKey, PublicKey, PublishedKey, Revocations, Signer,
};
use pinproof_core::encoding::decode_text;
use serde_json::{Value, json};

use crate::inputs;

/// Show what is in a credential, a key or a document. Nothing is verified
#[derive(clap::Args)]
pub struct Args {
    /// A token, a file, or - for standard input
    #[arg(value_name = "TOKEN_OR_FILE", required_unless_present = "credential")]
    what: Option<String>,
    /// The same
    #[arg(long, value_name = "TOKEN", conflicts_with = "what")]
    credential: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let what = args.what.as_deref().or(args.credential.as_deref()).unwrap_or_default();
    if !Path::new(what).is_file() {
        return Ok(say_json(&credential(&inputs::token(what)?)?)?);
    }
    let file = files::read_secret(Path::new(what), Discovery::MAX_BYTES)?;
    let text = decode_text(&file)?;
    let has = |name: &str| text.contains(&format!("\"{name}\""));
    let described = match text.trim() {
        pem if pem.contains("PRIVATE KEY-----") => {
            key("private key", &PrivateKey::decode(&file)?.public_key())
        }
        pem if pem.contains("-----BEGIN") => key("public key", &PublicKey::decode(&file)?),
        token if !token.starts_with(['{', '[']) => credential(token)?,
        _ if has("agentpin_bundle_version") => {
            bail!("{what} is a bundle; inspect the documents that went into it")
        }
        _ if has("agents") => discovery(&Discovery::parse_local(&file)?),
        _ if has("entity") => revocations(&Revocations::parse(&file)?),
        _ if has("kty") => key("public key", &PublicKey::decode(&file)?),
        _ => bail!("{what} is not a credential, a key, a discovery document or a revocation list"),
    };
    Ok(say_json(&described)?)
}

fn credential(token: &str) -> Result<Value> {
    let credential = Credential::parse(token)?;
    let claims = credential.unverified_claims();
    let time = |name: &str| {
        claims[name].as_i64().map(|seconds| UnixTime::from_seconds(seconds).to_string())
    };
    // 64 bytes take 86 characters.
    let is_raw = token.rsplit('.').next().is_some_and(|signature| signature.len() == 86);
    Ok(json!({
        "kind": "credential, not verified",
        "kid": credential.unverified_kid(),
        "signature": if is_raw { "raw, for JWT libraries" } else { "DER, for the reference SDKs" },
        "issued": time("iat"),
        "expires": time("exp"),
        "claims": claims,
    }))
}

fn key(kind: &str, key: &PublicKey) -> Value {
    json!({"kind": format!("P-256 {kind}"), "thumbprint": key.thumbprint().to_string()})
}

fn discovery(discovery: &Discovery) -> Value {
    let endorsements: Vec<_> = discovery.endorsements().collect();
    let key = |key: &PublishedKey| {
        let endorsers: Vec<_> =
            endorsements.iter().filter(|(_, of)| *of == key.kid).map(|(by, _)| by).collect();
        json!({"kid": key.kid, "thumbprint": key.key.thumbprint().to_string(), "endorsed_by": endorsers})
    };
    let agent = |agent: &Agent| json!({"agent_id": agent.id, "status": agent.status.to_string()});
    json!({
        "kind": "discovery document",
        "entity": discovery.entity().as_str(),
        "keys": discovery.keys().iter().map(key).collect::<Value>(),
        "agents": discovery.agents().iter().map(agent).collect::<Value>(),
    })
}

fn revocations(list: &Revocations) -> Value {
    let count = |name: &str| list.to_json()[name].as_array().map_or(0, Vec::len);
    json!({
        "kind": "revocation list, not verified",
        "entity": list.entity().as_str(),
        "updated_at": list.updated_at().to_string(),
        "signed_by": list.signed_by(),
        "credentials": count("revoked_credentials"),
        "agents": count("revoked_agents"),
        "key_entries": count("revoked_keys"),
    })
}
