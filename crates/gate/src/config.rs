//! The configuration file. An unknown key is an error, since a misspelt rule would be no rule.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::checks::Rewrite;
use crate::names::{self, Names, Pattern};
use crate::{Error, files};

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
    /// The name of a caller that shows no credential.
    pub agent: Option<String>,
    /// Files of Cedar policies.
    pub policies: Vec<PathBuf>,
    /// The hosts and networks that contracts can be aimed at.
    pub scope: Vec<String>,
    /// More files and folders that no call can name.
    pub reserved: Vec<PathBuf>,
    /// The variables that a child gets, beyond those that every child inherits.
    pub env: Vec<String>,
    /// The server whose tools are pinned.
    pub server: Server,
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
    /// The domain that must have signed each tool. `agentgate mcp` checks that, and this crate does not.
    pub domain: Option<String>,
    /// A folder of `TOOL.json` files, for signatures that are not in a tool's `_meta`.
    pub signatures: Option<PathBuf>,
    /// A folder with the domain's `DOMAIN.json`, which is then not fetched.
    pub discovery_dir: Option<PathBuf>,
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
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Scan {
    pub injection: OnHit,
    pub secrets: bool,
    pub personal_data: bool,
}

impl Default for Scan {
    fn default() -> Self {
        Self { injection: OnHit::Block, secrets: true, personal_data: true }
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
        config.reserved.push(absolute);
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
            *path = folder.join(files::expand(path));
        }
        Ok(config)
    }

    /// Adds a tool, or a pattern with `*`, to the allow-list.
    pub fn allow(&mut self, tool: impl Into<String>) {
        self.allow.0.push(tool.into().into());
    }

    /// Makes calls of a tool wait for a person.
    pub fn flag(&mut self, tool: impl Into<String>) {
        self.flag.0.push(tool.into().into());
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
        self.scan = Scan { injection: OnHit::Off, secrets: false, personal_data: false };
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
        names::is_valid(tool) && self.allow.matches(tool) && !self.block.matches_loosely(tool)
    }

    pub(crate) fn flags(&self, tool: &str) -> bool {
        static PATTERNS: LazyLock<[Names; 2]> = LazyLock::new(|| {
            ["", "*_"].map(|prefix| {
                Names(FLAGGED_BY_DEFAULT.map(|name| format!("{prefix}{name}").into()).into())
            })
        });
        // Many servers put their own name first.
        let [bare, prefixed] = &*PATTERNS;
        let by_default = bare.matches_loosely(tool)
            || (self.access(tool) == Access::Write && prefixed.matches_loosely(tool));
        self.flag.matches_loosely(tool) || (by_default && !self.unflag.matches(tool))
    }

    /// By its name, since what a server says of its own tools is not evidence.
    pub(crate) fn access(&self, tool: &str) -> Access {
        let name = names::snake_case(tool);
        let starts_with =
            |verbs: &[&str]| verbs.contains(&name.split('_').next().unwrap_or_default());
        match self.tools.get(tool).and_then(|rules| rules.access) {
            Some(access) => access,
            None if name.split('_').any(|word| ["and", "or", "replace"].contains(&word)) => {
                Access::Write
            }
            None if starts_with(&["list", "ls", "stat"])
                || ["directory_tree", "get_file_info"].contains(&&*name) =>
            {
                Access::List
            }
            None if starts_with(&[
                "read", "get", "search", "find", "view", "cat", "grep", "glob",
            ]) || tool == "resources/read" =>
            {
                Access::Read
            }
            None => Access::Write,
        }
    }
}
