//! Finds likely mistakes in a manifest that the format itself ignores.

use toml::Value;

use super::manifest::Manifest;
use super::template::{Piece, pieces};
use crate::Error;

/// Below the wrong heading, one of these would guard nothing.
const SECURITY_KEYS: [&str; 3] = ["human_approval", "scope_check", "cedar"];
/// The tables whose keys are the author's own, so that none is unknown.
const OPEN_TABLES: [&str; 5] =
    ["command.defaults", "command.mappings", "output.schema", "http.headers", "mcp.field_map"];

/// Returns the warnings. A misplaced security key is an error.
pub(super) fn check(
    document: &Value,
    manifest: &Manifest,
    unknown: &[String],
) -> Result<Vec<String>, Error> {
    let at = |path: &str| path.split('.').try_fold(document, |table, key| table.get(key));
    for path in OPEN_TABLES {
        at(path).map_or(Ok(()), |table| check_placement(path, table))?;
    }
    let mut warnings = Vec::new();
    for path in unknown {
        if SECURITY_KEYS.contains(&path.rsplit('.').next().unwrap_or_default()) {
            return Err(misplaced(path));
        }
        warnings.push(format!("{path} is unknown, and has no effect"));
    }
    let command = manifest
        .command
        .iter()
        .flat_map(|command| command.exec.iter().flatten().chain(&command.template));
    let request = manifest
        .http
        .iter()
        .flat_map(|http| http.headers.values().chain(&http.body_template).chain([&http.url]));
    for piece in command.chain(request).flat_map(|template| pieces(template)) {
        let is_default = |name| {
            manifest.command.as_ref().is_some_and(|command| command.defaults.contains_key(name))
        };
        if let Piece::Name(name) = piece
            && name.starts_with(char::is_alphabetic)
            && !(manifest.args.contains_key(name) || is_default(name) || name.ends_with("_flags"))
        {
            warnings.push(format!("{{{name}}} is no argument, and stays as it is written"));
        }
    }
    Ok(warnings)
}

/// `path` leads to `value`, in a table that takes any key or in none that the format has.
fn check_placement(path: &str, value: &Value) -> Result<(), Error> {
    let key = path.rsplit('.').next().unwrap_or_default();
    match value {
        Value::Boolean(_) if SECURITY_KEYS.contains(&key) => Err(misplaced(path)),
        Value::Table(table) => table
            .iter()
            .try_for_each(|(key, value)| check_placement(&format!("{path}.{key}"), value)),
        _ => Ok(()),
    }
}

fn misplaced(path: &str) -> Error {
    Error::new(format_args!("{path} is below the wrong heading"))
}
