//! Finds the mistakes in a manifest that would leave a guard off, or a placeholder unfilled.

use toml::Value;

use super::command::is_fragment;
use super::envelope::VARIABLES;
use super::manifest::Manifest;
use super::template::{Braces, Piece, pieces};
use crate::Error;

/// Below the wrong heading, one of these would guard nothing.
const SECURITY_KEYS: [&str; 4] = ["human_approval", "scope_check", "block_internal", "cedar"];
/// The tables whose keys are the author's own, so that none is unknown.
const OPEN_TABLES: [&str; 5] =
    ["command.defaults", "command.mappings", "output.schema", "http.headers", "mcp.field_map"];

/// Returns the warnings.
pub(super) fn check(
    document: &Value,
    manifest: &Manifest,
    unknown: &[String],
) -> Result<Vec<String>, Error> {
    let at = |path: &str| path.split('.').try_fold(document, |table, key| table.get(key));
    for path in OPEN_TABLES {
        at(path).map_or(Ok(()), |table| check_placement(path, table))?;
    }
    if let Some(path) = unknown.first() {
        return Err(match SECURITY_KEYS.contains(&path.rsplit('.').next().unwrap_or_default()) {
            true => misplaced(path),
            false => Error::new(format_args!("{path} is unknown; correct it or remove it")),
        });
    }
    let is_value = |name: &str| manifest.args.contains_key(name) || VARIABLES.contains(&name);
    if let Some(command) = &manifest.command {
        let conditionals = command.conditionals.values().map(|conditional| &conditional.template);
        let all = command.exec.iter().flatten().chain(&command.template).chain(conditionals);
        let all = all.chain(command.mappings.values().flat_map(|table| table.values()));
        let is_known = |name: &str| {
            is_value(name) || command.defaults.contains_key(name) || is_fragment(command, name)
        };
        if let Some(name) =
            all.flat_map(|text| names(text, Braces::Escaped)).find(|name| !is_known(name))
        {
            return Err(Error::new(format_args!(
                "{{{name}}} is no argument; for the braces themselves, write {{{{{name}}}}}"
            )));
        }
    }
    let Some(http) = &manifest.http else { return Ok(Vec::new()) };
    let is_unknown = |name: &&str| !is_value(name) && !name.starts_with("_secret:");
    let head = http.headers.values().chain([&http.url]);
    if let Some(name) = head.flat_map(|text| names(text, Braces::Literal)).find(is_unknown) {
        return Err(Error::new(format_args!("{{{name}}} is no argument")));
    }
    // A body has no escape for a brace, and GraphQL has `{name}` of its own.
    let body = names(http.body_template.as_deref().unwrap_or_default(), Braces::Literal);
    let warn = |name| format!("{{{name}}} is no argument, and stays as it is written");
    Ok(body.filter(is_unknown).map(warn).collect())
}

fn names(template: &str, braces: Braces) -> impl Iterator<Item = &str> {
    pieces(template, braces).filter_map(|piece| match piece {
        Piece::Name(name) => Some(name),
        Piece::Text(_) | Piece::Escape(_) => None,
    })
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
