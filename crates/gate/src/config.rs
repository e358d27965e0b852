//! The configuration file. An unknown key is an error, since a misspelt rule would be no rule.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use pinproof_io::paths::expand;
use serde::{Deserialize, Serialize};

use crate::checks::Rewrite;
use crate::names::{self, Names, Pattern};
use crate::{Error, Tool, files};

/// Well within the 60 seconds after which clients give up.
const PENDING_SECONDS: u32 = 30;
const FLAGGED_BY_DEFAULT: [&str; 5] =
    ["send_email", "delete", "delete_*", "transfer", "transfer_*"];

/// A gate's rules. The default allows nothing. Load a file with [`Config::read`], which keeps it from the agent.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The [`Home`](crate::Home).
    pub home: Option<PathBuf>,
    /// The trail. With none, each run makes a new one in the home.
    pub trail: Option<PathBuf>,
    /// The size at which the trail goes on in a new file. By default, 64.
    pub trail_megabytes: Option<NonZeroU32>,
    /// The name of a caller that shows no credential.
    pub agent: Option<String>,
    /// Files of Cedar policies.
    pub policies: Vec<PathBuf>,
    /// The hosts and networks that contracts can be aimed at.
    pub scope: Vec<String>,
    /// More files and folders that no call can name.
    pub reserved: Vec<PathBuf>,
    /// The variables that a contract's command gets, beyond those that every program needs.
    pub env: Vec<String>,
    /// The server whose tools are pinned.
    pub server: Server,
    /// Whether the gate asks for approvals in an MCP client that can. By default it does.
    pub ask_in_client: Option<bool>,
    /// Whether every tool is allowed, and waits for a person unless it only reads.
    #[serde(skip)]
    pub(crate) goes_by_annotations: bool,
    /// Those of `reserved` that hold rules, and no secret.
    #[serde(skip)]
    rule_files: Vec<PathBuf>,
    pub(crate) allow: Names,
    pub(crate) flag: Names,
    pub(crate) unflag: Names,
    pub(crate) block: Names,
    pub(crate) hidden_files: HiddenFilePolicy,
    pub(crate) classification: Option<String>,
    pub(crate) intent: Declared,
    pub(crate) budgets: Budgets,
    pub(crate) scan: Scan,
    pub(crate) tools: BTreeMap<String, ToolRules>,
    pub(crate) rewrite: Vec<Rewrite>,
}

/// The table `[server]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Server {
    /// What its pins and approvals are kept under.
    pub name: Option<String>,
    /// The domain that must have signed each tool, which then has to come from [`Gate::admit_tools`](crate::Gate::admit_tools).
    pub domain: Option<String>,
    /// A folder of `TOOL.json` files, for signatures that are not in a tool's `_meta`.
    pub signatures: Option<PathBuf>,
    /// A folder with the domain's `DOMAIN.json`, which is then not fetched.
    pub discovery_dir: Option<PathBuf>,
    /// What a confined server can read and not change.
    pub read_only_paths: Vec<PathBuf>,
    /// The hosts that a confined server can reach although their addresses are not public.
    pub private_hosts: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum HiddenFilePolicy {
    Allow,
    #[default]
    Flag,
    Block,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Declared {
    pub goal: Option<String>,
    pub allowed_paths: Vec<String>,
    pub allowed_network: Vec<String>,
    pub allowed_entities: Vec<String>,
    pub secret_access: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Budgets {
    pub calls: Option<u32>,
    pub calls_per_minute: Option<NonZeroU32>,
    pub calls_at_once: Option<NonZeroU32>,
    pub seconds: Option<NonZeroU32>,
    pub call_seconds: Option<NonZeroU32>,
    pub approval_seconds: Option<NonZeroU32>,
    pub pending_seconds: Option<NonZeroU32>,
}

/// What is not set depends on the tool, since an MCP server's results come back as they are.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Scan {
    injection: Option<OnHit>,
    secrets: Option<bool>,
    personal_data: Option<bool>,
}

impl Scan {
    pub fn injection(self, is_served: bool) -> OnHit {
        self.injection.unwrap_or(if is_served { OnHit::Record } else { OnHit::Block })
    }

    pub fn secrets(self) -> bool {
        self.secrets.unwrap_or(true)
    }

    pub fn personal_data(self, is_served: bool) -> bool {
        self.personal_data.unwrap_or(!is_served)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnHit {
    Block,
    Record,
    Off,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ToolRules {
    pub capability: Option<String>,
    pub classification: Option<String>,
    pub host: Option<String>,
    pub access: Option<Access>,
    pub secrets: bool,
}

/// The most that a tool does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Access {
    List,
    Read,
    Write,
}

impl Config {
    /// Reads a file, which is then reserved.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let absolute = std::path::absolute(path).map_err(Error::at(path))?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let mut config = Self::parse(&files::read_text(path)?, folder).map_err(Error::at(path))?;
        config.reserve_rules(absolute);
        Ok(config)
    }

    /// Reads TOML, in which the gate's own files are named from `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, Error> {
        let mut config: Self = files::parse_toml(text)?;
        let single = [
            &mut config.home,
            &mut config.trail,
            &mut config.server.signatures,
            &mut config.server.discovery_dir,
        ];
        let listed = config.policies.iter_mut().chain(&mut config.reserved);
        for path in single.into_iter().flatten().chain(listed) {
            *path = folder.join(expand(path));
        }
        Ok(config)
    }

    /// Reserves a file that holds rules, and that may be kept in a repository.
    pub fn reserve_rules(&mut self, path: PathBuf) {
        self.rule_files.push(path.clone());
        self.reserved.push(path);
    }

    /// The reserved files that must not be changed, and that it does no harm to read.
    pub fn rule_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.rule_files.iter().chain(&self.policies)
    }

    /// Adds a tool, or a pattern with `*`, to the allow-list.
    pub fn allow(&mut self, tool: impl Into<String>) {
        self.allow.0.push(tool.into().into());
    }

    /// Makes calls of a tool wait for a person.
    pub fn flag(&mut self, tool: impl Into<String>) {
        self.flag.0.push(tool.into().into());
    }

    /// Lets a tool run that would wait for a person by default.
    pub fn unflag(&mut self, tool: impl Into<String>) {
        self.unflag.0.push(tool.into().into());
    }

    /// Refuses a tool, whatever else allows it.
    pub fn block(&mut self, tool: impl Into<String>) {
        self.block.0.push(tool.into().into());
    }

    /// Allows every tool, and makes it wait for a person unless it is annotated as read-only.
    pub fn go_by_annotations(&mut self) {
        self.goes_by_annotations = true;
    }

    /// The intent's `allowed_paths`.
    pub fn allowed_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.intent.allowed_paths.iter().map(|path| expand(path.as_ref()))
    }

    /// The intent's `allowed_network`, and the hosts that tools are said to contact.
    pub fn allowed_hosts(&self) -> impl Iterator<Item = &String> {
        self.intent
            .allowed_network
            .iter()
            .chain(&self.server.private_hosts)
            .chain(self.tools.values().filter_map(|rules| rules.host.as_ref()))
    }

    /// How long an MCP call waits for a person before it answers that it is pending.
    pub fn pending_time(&self) -> Duration {
        Duration::from_secs(self.budgets.pending_seconds.map_or(PENDING_SECONDS, Into::into).into())
    }

    /// Adds to the intent's `allowed_paths`.
    pub fn allow_path(&mut self, path: impl Into<String>) {
        self.intent.allowed_paths.push(path.into());
    }

    /// Adds to the intent's `allowed_network`.
    pub fn allow_host(&mut self, host: impl Into<String>) {
        self.intent.allowed_network.push(host.into());
    }

    /// Declares the intent's `secret_access`.
    pub fn allow_secrets(&mut self) {
        self.intent.secret_access = true;
    }

    /// Turns off the scan for injected instructions, and redaction.
    pub fn turn_off_scan(&mut self) {
        self.scan =
            Scan { injection: Some(OnHit::Off), secrets: Some(false), personal_data: Some(false) };
    }

    /// Whether the allow-list has nothing in it.
    pub fn allows_nothing(&self) -> bool {
        self.allow.0.is_empty()
    }

    /// The names and patterns in rules that match none of `tools`, and so may be misspelt.
    pub fn unmatched_rules(&self, tools: &[&str]) -> Vec<&str> {
        let loose = self.flag.0.iter().chain(&self.block.0);
        let loose = loose.filter(|rule| !tools.iter().any(|tool| rule.matches_loosely(tool)));
        let exact = self.rewrite.iter().map(|rule| &rule.tool);
        let exact = exact.filter(|rule| !tools.iter().any(|tool| rule.matches(tool)));
        let named = self.tools.keys().map(String::as_str).filter(|name| !tools.contains(name));
        loose.map(Pattern::as_str).chain(named).chain(exact.map(Pattern::as_str)).collect()
    }

    pub(crate) fn allows(&self, tool: &str) -> bool {
        names::is_valid(tool)
            && (self.goes_by_annotations || self.allow.matches(tool))
            && !self.blocks(tool)
    }

    pub(crate) fn blocks(&self, name: &str) -> bool {
        self.block.matches_loosely(name)
    }

    /// Why calls of `tool` wait for a person, if they do.
    pub(crate) fn flags(&self, tool: &Tool) -> Option<&'static str> {
        // Many servers put their own name first.
        static DEFAULTS: LazyLock<Names> = LazyLock::new(|| {
            Names(
                FLAGGED_BY_DEFAULT
                    .iter()
                    .flat_map(|name| [(*name).into(), format!("*_{name}").into()])
                    .collect(),
            )
        });
        let name = tool.name();
        let may_write = self.access(tool) == Access::Write && !self.unflag.matches(name);
        if self.flag.matches_loosely(name) {
            Some("the tool is flagged")
        } else if may_write && self.goes_by_annotations && tool.contract().is_none() {
            Some("the tool is not marked as read-only")
        } else {
            (may_write && DEFAULTS.matches_loosely(name)).then_some("the tool is flagged")
        }
    }

    /// The user's word comes before the server's. A tool that neither speaks for can write.
    pub(crate) fn access(&self, tool: &Tool) -> Access {
        let annotated = if tool.is_read_only { Access::List } else { Access::Write };
        self.tools.get(tool.name()).and_then(|rules| rules.access).unwrap_or(annotated)
    }
}
