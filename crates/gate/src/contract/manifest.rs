//! A manifest as it is written.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Number, Value};

use crate::{Error, names};

const RISK_TIERS: [&str; 5] = ["info", "low", "medium", "high", "critical"];
const METHODS: [&str; 6] = ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD"];

#[derive(Deserialize)]
pub(super) struct Manifest {
    pub tool: Tool,
    #[serde(default)]
    pub args: BTreeMap<String, Argument>,
    pub command: Option<Command>,
    pub output: Option<Output>,
    pub http: Option<Http>,
    pub mcp: Option<Mcp>,
    session: Option<Value>,
    browser: Option<Value>,
}

#[derive(Deserialize)]
pub(super) struct Tool {
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub timeout_seconds: Option<u32>,
    pub risk_tier: Option<String>,
    #[serde(default)]
    pub human_approval: bool,
    dispatch: Option<String>,
    // The format has these, and nothing here uses them.
    #[serde(rename = "version")]
    _version: Option<Value>,
    #[serde(rename = "binary")]
    _binary: Option<Value>,
    #[serde(rename = "mode")]
    _mode: Option<Value>,
    #[serde(rename = "network_egress")]
    _network_egress: Option<bool>,
    #[serde(rename = "allow_interpreter")]
    _allow_interpreter: Option<bool>,
    limits: Option<Value>,
    pub cedar: Option<Cedar>,
    #[serde(default)]
    pub evidence: Evidence,
}

#[derive(Deserialize)]
pub(crate) struct Cedar {
    pub resource: String,
    pub action: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Evidence {
    pub output_dir: Option<String>,
    pub capture: bool,
    hash: Option<String>,
    #[serde(rename = "screenshots")]
    _screenshots: Option<bool>,
}

#[derive(Deserialize)]
pub(super) struct Argument {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub position: i64,
    #[serde(default)]
    pub required: bool,
    #[serde(default)]
    pub description: String,
    pub default: Option<Value>,
    #[serde(default)]
    pub clamp: bool,
    #[serde(default)]
    pub schemes: Vec<String>,
    #[serde(default)]
    pub scope_check: bool,
    #[serde(default)]
    pub block_internal: bool,
    #[serde(default)]
    pub allow_leading_dash: bool,
    pub allow_whitespace: Option<bool>,
    #[serde(rename = "sanitize")]
    _sanitize: Option<Value>,
    // Not a flattened `Bounds`, which would swallow the unknown keys.
    #[serde(default, deserialize_with = "words")]
    allowed: Option<Vec<String>>,
    pattern: Option<String>,
    min: Option<Number>,
    max: Option<Number>,
    min_float: Option<f64>,
    max_float: Option<f64>,
}

impl Argument {
    pub fn bounds(&self) -> Bounds {
        let (allowed, pattern) = (self.allowed.clone(), self.pattern.clone());
        let (min, max) = (self.min.clone(), self.max.clone());
        Bounds { allowed, pattern, min, max, min_float: self.min_float, max_float: self.max_float }
    }
}

#[derive(Clone, Default, Deserialize)]
pub(super) struct Bounds {
    #[serde(default, deserialize_with = "words")]
    pub allowed: Option<Vec<String>>,
    pub pattern: Option<String>,
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub min_float: Option<f64>,
    pub max_float: Option<f64>,
}

fn words<'de, D: serde::Deserializer<'de>>(list: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Some(Vec::<Value>::deserialize(list)?.iter().map(super::template::text).collect()))
}

/// `toolclad.toml`.
#[derive(Default, Deserialize)]
pub(super) struct Project {
    #[serde(default)]
    pub types: BTreeMap<String, CustomType>,
}

/// It has no unknown key, since one that is misspelt would leave the type wider than it looks.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CustomType {
    pub base: String,
    #[serde(rename = "description")]
    _description: Option<IgnoredAny>,
    #[serde(flatten)]
    pub bounds: Bounds,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Command {
    pub executor: Option<String>,
    pub exec: Option<Vec<String>>,
    pub template: Option<String>,
    pub end_of_options: Option<String>,
    pub defaults: BTreeMap<String, Value>,
    pub mappings: BTreeMap<String, BTreeMap<String, String>>,
    pub conditionals: BTreeMap<String, Conditional>,
}

#[derive(Deserialize)]
pub(super) struct Conditional {
    pub when: String,
    pub template: String,
}

#[derive(Deserialize)]
pub(super) struct Output {
    pub format: Option<String>,
    pub parser: Option<String>,
    pub envelope: Option<bool>,
    pub max_bytes: Option<NonZeroUsize>,
    pub schema: Option<Value>,
}

#[derive(Deserialize)]
pub(super) struct Http {
    pub method: String,
    pub url: String,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    pub body_template: Option<String>,
    #[serde(default)]
    pub success_status: Vec<u16>,
    #[serde(default)]
    pub error_status: Vec<u16>,
}

#[derive(Deserialize)]
pub(super) struct Mcp {
    pub server: String,
    pub tool: String,
    #[serde(default)]
    pub field_map: BTreeMap<String, String>,
}

pub(super) fn check_word(key: &str, word: Option<&str>, known: &[&str]) -> Result<(), Error> {
    match word.filter(|word| !known.contains(word)) {
        Some(word) => Err(Error::new(format_args!(
            "{key} is \"{word}\", and must be one of {}",
            known.join(", ")
        ))),
        None => Ok(()),
    }
}

impl Manifest {
    pub fn is_callback(&self) -> bool {
        self.tool.dispatch.as_deref() == Some("callback")
    }

    pub fn check(&self) -> Result<(), Error> {
        let tool = &self.tool;
        check_word("tool.dispatch", tool.dispatch.as_deref(), &["exec", "callback"])?;
        check_word("tool.risk_tier", tool.risk_tier.as_deref(), &RISK_TIERS)?;
        check_word("tool.evidence.hash", tool.evidence.hash.as_deref(), &["sha256"])?;
        check_word(
            "http.method",
            self.http.as_ref().map(|http| http.method.to_uppercase()).as_deref(),
            &METHODS,
        )?;
        let is_remote = self.http.is_some() || self.mcp.is_some();
        let interactive =
            self.session.as_ref().map(|_| "session").or(self.browser.as_ref().map(|_| "browser"));
        let is_entity =
            |cedar: &Cedar| cedar.resource.parse::<cedar_policy::EntityTypeName>().is_ok();
        let mut mapped = self.command.iter().flat_map(|command| command.mappings.keys());
        Err(Error::new(if !names::is_valid(&tool.name) || tool.name.contains('/') {
            "tool.name must be 1 to 128 letters, digits and _-.".into()
        } else if let Some(backend) = interactive.filter(|_| !is_remote) {
            format!("the {backend} back end is not supported; only command and http can be run")
        } else if tool.limits.is_some() {
            "the gate cannot enforce [tool.limits]; set them in the command, as with prlimit".into()
        } else if let Some(name) = mapped.find(|name| !self.args.contains_key(*name)) {
            format!("command.mappings.{name} is for an argument that is not declared")
        } else if !tool.cedar.iter().all(is_entity) {
            "tool.cedar.resource is not a Cedar type, such as Tool::Lookup".into()
        } else if self.http.as_ref().is_some_and(|http| {
            !["http://", "https://", "{"].iter().any(|start| http.url.starts_with(start))
        }) {
            "http.url must start with http:// or https://".into()
        } else if self.is_callback() {
            return Ok(());
        } else if self.output.is_none() {
            "it has no [output]".into()
        } else if is_remote {
            return Ok(());
        } else if let Some(command) = &self.command {
            return super::command::check(command);
        } else {
            "it has no back end: give [command], [http] or [mcp]".into()
        }))
    }
}
