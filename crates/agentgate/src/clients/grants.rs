//! The files and hosts that a client's entry gives its server, as flags of the gate.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use pinproof_io::fs::has_extension;
use pinproof_io::paths::{expand, scripts};
use pinproof_sandbox::Host;
use serde_json::Value;

/// How the clients write the home folder.
const HOME: [&str; 3] = ["${HOME}", "${env:HOME}", "${userHome}"];
/// A database keeps its journal beside its file.
const DATABASES: [&str; 4] = ["db", "sqlite", "sqlite3", "duckdb"];

pub fn infer(
    arguments: &[String],
    variables: &Value,
    project: Option<&Path>,
) -> Result<Vec<String>> {
    let given = arguments.iter().map(|word| {
        word.split_once('=').filter(|_| word.starts_with('-')).map_or(&**word, |(_, value)| value)
    });
    // Neither `PATH` nor `HOME` says that the server should work there.
    let values = (variables.as_object().into_iter().flatten())
        .filter(|(name, _)| !name.ends_with("PATH") || name.contains('_'))
        .filter_map(|(_, value)| value.as_str())
        .filter(|value| !holds_home(&expand(&with_tilde(value))));
    let mut grants = Vec::new();
    for word in given.chain(values) {
        let grant = match url::Url::parse(word).ok().filter(url::Url::has_host) {
            Some(url) => host(&url).map(|host| format!("--allow-host={host}")),
            None => path(word, project)?.map(|path| format!("--allow-path={}", path.display())),
        };
        grants.extend(grant.filter(|grant| !grants.contains(grant)));
    }
    Ok(grants)
}

fn host(url: &url::Url) -> Option<String> {
    let host = Host::parse(url.host_str()?).ok()?;
    // The clients of these databases know nothing of proxies, and so need their port named.
    let port = url.port().or(match url.scheme() {
        "postgres" | "postgresql" => Some(5432),
        "mysql" => Some(3306),
        "redis" | "rediss" => Some(6379),
        "mongodb" => Some(27017),
        _ => None,
    });
    Some(port.map_or_else(|| host.to_string(), |port| format!("{host}:{port}")))
}

fn path(word: &str, project: Option<&Path>) -> Result<Option<PathBuf>> {
    let written = with_tilde(word);
    let place = project.unwrap_or(Path::new("")).join(expand(&written));
    let is_script = scripts(&["".as_ref(), place.as_os_str()]).next().is_some();
    let is_database = DATABASES.iter().any(|extension| has_extension(&place, extension));
    if word.starts_with("${workspaceFolder}") {
        let folder = written.parent().filter(|_| is_database).map(Path::to_owned);
        return Ok((!is_script).then(|| folder.unwrap_or(written)));
    }
    // A bare word such as `run` or `test` may only happen to be a folder's name.
    let is_path = word.contains(['/', '.', '~']) && place.is_absolute() && !is_script;
    let Some(folder) = place.parent().filter(|folder| is_path && folder.is_dir()) else {
        return Ok(None);
    };
    let is_to_be_made =
        !place.exists() && expand(&written).is_absolute() && place.extension().is_some();
    if !is_database && !is_to_be_made {
        return Ok(place.exists().then_some(written));
    }
    ensure!(
        !holds_home(folder),
        "to keep {word:?} it would need all of {folder:?}; give that file a folder of its own"
    );
    let parent = written.parent().filter(|parent| *parent != Path::new(""));
    Ok(Some(parent.unwrap_or(Path::new(".")).into()))
}

fn with_tilde(word: &str) -> PathBuf {
    let rest = HOME.iter().find_map(|home| word.strip_prefix(home));
    rest.map_or_else(|| word.into(), |rest| format!("~{rest}").into())
}

fn holds_home(folder: &Path) -> bool {
    folder.is_absolute() && std::env::home_dir().is_some_and(|home| home.starts_with(folder))
}
