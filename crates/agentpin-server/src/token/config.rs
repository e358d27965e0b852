//! The token service's TOML file: whose tokens are believed, and what each workload gets.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use pinproof_core::agent::Capability;
use pinproof_core::encoding::decode_text;
use pinproof_signer::KeySource;
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

pub const MAX_BYTES: usize = 4 << 20;
const MAX_LIFETIME: u32 = 3600;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default = "default_signing_keys")]
    signing_keys: Vec<String>,
    /// For how many seconds a new key is published before it signs.
    #[serde(default = "default_new_key_delay")]
    pub new_key_delay: u32,
    #[serde(default, rename = "issuer")]
    pub issuers: Vec<IssuerConfig>,
    #[serde(default, rename = "workload")]
    pub workloads: Vec<Workload>,
    #[serde(skip)]
    folder: PathBuf,
}

/// An OpenID Connect issuer.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IssuerConfig {
    pub name: String,
    /// The `iss` of its tokens.
    pub url: String,
    /// The `aud` of those that are meant for this service.
    pub audience: String,
    pub jwks_url: Option<String>,
    pub jwks_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// Our own bearer token, for an issuer that shows its keys to nobody else.
    pub token_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    pub issuer: String,
    subject: Option<String>,
    #[serde(default)]
    claims: Map<String, Value>,
    pub agent: String,
    #[serde(deserialize_with = "capabilities")]
    pub capabilities: Vec<Capability>,
    pub audiences: Vec<String>,
    #[serde(default = "default_lifetime")]
    pub lifetime: u32,
}

fn default_signing_keys() -> Vec<String> {
    vec!["keys".into()]
}

fn default_new_key_delay() -> u32 {
    60
}

fn default_lifetime() -> u32 {
    300
}

fn capabilities<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Capability>, D::Error> {
    let names = Vec::<String>::deserialize(input)?;
    names.iter().map(|name| name.parse().map_err(de::Error::custom)).collect()
}

impl Config {
    /// Relative paths in `file` start at the folder of `path`.
    pub fn parse(file: &[u8], path: &Path) -> Result<Self> {
        ensure!(file.len() <= MAX_BYTES, "it is over 4 MiB");
        let text = decode_text(file)?;
        // The error's own text quotes the line, which may hold a PIN.
        let mut config: Self = toml::from_str(&text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let line = text.bytes().take(start).filter(|&byte| byte == b'\n').count() + 1;
            anyhow!("line {line}: {}", error.message())
        })?;
        config.folder = path.parent().unwrap_or(path).into();
        for issuer in &mut config.issuers {
            let files = [&mut issuer.jwks_file, &mut issuer.ca_file, &mut issuer.token_file];
            for file in files.into_iter().flatten() {
                *file = config.folder.join(&*file);
            }
        }
        config.check()?;
        Ok(config)
    }

    pub fn signing_keys(&self) -> Vec<KeySource> {
        let located = |text: &String| {
            let (given, beside) = (KeySource::new(text), self.folder.join(text));
            // A file with a random name is taken for a misplaced key, unless it is found.
            if given.path().is_some() || beside.exists() { KeySource::file(beside) } else { given }
        };
        self.signing_keys.iter().map(located).collect()
    }

    fn check(&self) -> Result<()> {
        for (index, issuer) in self.issuers.iter().enumerate() {
            let is_repeat =
                |other: &IssuerConfig| other.name == issuer.name || other.url == issuer.url;
            ensure!(
                !self.issuers[..index].iter().any(is_repeat),
                "the issuer {} has the name or the url of another",
                issuer.name
            );
            ensure!(!issuer.audience.is_empty(), "the issuer {} has no audience", issuer.name);
        }
        for (number, workload) in (1_usize..).zip(&self.workloads) {
            workload.check(&self.issuers).with_context(|| format!("workload {number}"))?;
        }
        Ok(())
    }
}

impl Workload {
    /// Whether the verified `claims` of a token from the issuer named `issuer` are this workload's.
    pub fn matches(&self, issuer: &str, claims: &Value) -> bool {
        self.issuer == issuer
            && self.subject.as_deref().is_none_or(|subject| claims["sub"].as_str() == Some(subject))
            && contains(claims, &self.claims)
    }

    fn check(&self, issuers: &[IssuerConfig]) -> Result<()> {
        ensure!(
            issuers.iter().any(|issuer| issuer.name == self.issuer),
            "no [[issuer]] has the name {}",
            self.issuer
        );
        // Every token that gets this far has the same `iss` and `aud`.
        let is_specific = |name: &String| name != "iss" && name != "aud";
        ensure!(
            self.subject.is_some() || self.claims.keys().any(is_specific),
            "give a subject or claims, or it would match every token of its issuer"
        );
        ensure!(
            !self.claims.values().any(has_empty_table),
            "an empty table of claims says nothing"
        );
        ensure!(
            !self.subject.iter().chain(&self.audiences).any(|text| text.contains('*')),
            "a subject or an audience is matched exactly, so it cannot hold a *"
        );
        ensure!(
            !self.audiences.is_empty() && !self.audiences.iter().any(String::is_empty),
            "audiences must name the services that it may call"
        );
        ensure!(!self.capabilities.is_empty(), "it has no capabilities");
        ensure!(
            (1..=MAX_LIFETIME).contains(&self.lifetime),
            "a lifetime is from 1 to {MAX_LIFETIME} seconds"
        );
        Ok(())
    }
}

/// A table is matched member by member, and any other value exactly.
fn contains(claims: &Value, expected: &Map<String, Value>) -> bool {
    expected.iter().all(|(name, value)| match (claims.get(name), value) {
        (Some(found), Value::Object(members)) => contains(found, members),
        (found, _) => found == Some(value),
    })
}

fn has_empty_table(value: &Value) -> bool {
    value.as_object().is_some_and(|table| table.is_empty() || table.values().any(has_empty_table))
}
