//! The first start of a server that `npx` or `uvx` has to download.
//!
//! A registry takes uploads too, so no process has both the registry and the user's files. The command first
//! runs with the registry, an empty cache and nothing else. From then on it runs offline, from that cache.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::runtime::name_of;
use crate::{Host, Policy};

/// What a package manager needs of the environment, beside its own settings.
const KEPT_VARIABLES: &str =
    "PATH HOME USER LANG LC_ALL SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE";
const REGISTRY_VARIABLES: &str =
    "npm_config_registry UV_DEFAULT_INDEX UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL";

/// A package manager that downloads what it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packages {
    /// `npx`, or `npm exec`.
    Npm,
    /// `uvx`, or `uv tool run`.
    Uv,
}

/// The two runs of such a command.
pub struct Download {
    /// The run that fills the cache.
    pub online: Policy,
    /// Every later run.
    pub offline: Policy,
}

impl Packages {
    /// The one that `command` starts, if any.
    pub fn of(command: &[OsString]) -> Option<Self> {
        let is_prefix = |word: &&OsString| {
            name_of(Path::new(word)) == "env" || word.to_string_lossy().contains('=')
        };
        let command = &command[command.iter().take_while(is_prefix).count()..];
        let words = Vec::from_iter(
            command.iter().skip(1).take(2).map(|word| word.to_str().unwrap_or_default()),
        );
        match (&*name_of(Path::new(command.first()?)), &words[..]) {
            ("npx", _) | ("npm", ["exec" | "x", ..]) => Some(Self::Npm),
            ("uvx", _) | ("uv", ["tool", "run"]) => Some(Self::Uv),
            _ => None,
        }
    }

    /// Splits `policy` in two.
    pub fn split(self, policy: &Policy) -> Download {
        let mut offline = policy.clone();
        let (registries, prefix, switch, settings) = match self {
            Self::Npm => {
                (&["registry.npmjs.org"][..], "npm_config_", "npm_config_offline", ".npmrc")
            }
            Self::Uv => {
                (&["pypi.org", "files.pythonhosted.org"][..], "uv_", "UV_OFFLINE", "uv.toml")
            }
        };
        let mut online = Policy {
            command: policy.command.clone(),
            hidden: policy.hidden.clone(),
            cache: policy.cache.clone(),
            hides_scripts: true,
            ..Policy::default()
        };
        if self == Self::Npm {
            if variable(&offline.environment, "npm_config_registry").is_none() {
                offline.environment.extend(
                    registry_of_user(policy).map(|url| ("npm_config_registry".into(), url.into())),
                );
            }
            // npx runs a package of the project's own, if there is one.
            let local = ["node_modules", "package.json"].map(PathBuf::from);
            online
                .readable
                .extend(local.into_iter().filter(|path| path.exists() && !path.is_symlink()));
            offline.readable.extend(online.readable.clone());
        }
        online
            .readable
            .extend(policy.readable.iter().filter(|path| name_of(path) == settings).cloned());
        let is_kept = |name: &OsStr| {
            KEPT_VARIABLES.split(' ').any(|kept| name == kept)
                || name.to_ascii_lowercase().to_string_lossy().starts_with(prefix)
        };
        online.environment = offline.environment.clone();
        online.environment.retain(|name, _| is_kept(name));
        let mirrors =
            REGISTRY_VARIABLES.split(' ').filter_map(|name| variable(&online.environment, name));
        let named = mirrors.flat_map(str::split_whitespace).chain(registries.iter().copied());
        // A company's mirror has a private address.
        online.hosts = named
            .filter_map(|url| Host::parse(url).ok())
            .map(Host::private)
            .chain(policy.hosts.clone())
            .collect();
        offline.environment.insert(switch.into(), "true".into());
        Download { online, offline }
    }
}

/// npm reads its variables in any letter case.
fn variable<'a>(environment: &'a BTreeMap<OsString, OsString>, name: &str) -> Option<&'a str> {
    environment.iter().find(|(given, _)| given.eq_ignore_ascii_case(name))?.1.to_str()
}

/// The registry in `~/.npmrc`. The file itself stays hidden, since it holds tokens.
fn registry_of_user(policy: &Policy) -> Option<String> {
    let text =
        std::fs::read_to_string(Path::new(variable(&policy.environment, "HOME")?).join(".npmrc"))
            .ok()?;
    let mut settings = text.lines().filter_map(|line| line.split_once('='));
    settings.rfind(|(name, _)| name.trim() == "registry").map(|(_, url)| url.trim().into())
}
