//! Finds likely mistakes in a manifest that the format itself ignores.

use toml::{Table, Value};

use super::manifest::Manifest;
use super::template::{Piece, pieces};
use crate::Error;

/// Each table's keys. `*` is any one name, and a table that is not here can have any key.
const KEYS: [(&str, &str); 10] = [
    ("", "tool args command output http mcp session browser"),
    (
        "tool",
        "name version binary description mode timeout_seconds risk_tier human_approval dispatch cedar evidence",
    ),
    ("tool.cedar", "resource action"),
    ("tool.evidence", "output_dir capture hash"),
    (
        "args.*",
        "type position required description default allowed pattern min max min_float max_float clamp schemes scope_check sanitize",
    ),
    ("command", "executor exec template defaults mappings conditionals"),
    ("command.conditionals.*", "when template"),
    ("output", "format parser envelope schema"),
    ("http", "method url headers body_template success_status error_status"),
    ("mcp", "server tool field_map"),
];
/// Below the wrong heading, one of these would guard nothing.
const SECURITY_KEYS: [&str; 3] = ["human_approval", "scope_check", "cedar"];

/// Returns the warnings. A misplaced security key is an error.
pub(super) fn check(document: &Table, manifest: &Manifest) -> Result<Vec<String>, Error> {
    let mut warnings = Vec::new();
    check_keys(document, &[], &mut warnings)?;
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

fn check_keys(table: &Table, path: &[&str], warnings: &mut Vec<String>) -> Result<(), Error> {
    let is_this_table = |(heading, _): &&(&str, _)| {
        let names = Vec::from_iter(heading.split_terminator('.'));
        names.len() == path.len()
            && names.iter().zip(path).all(|(&one, &other)| one == "*" || one == other)
    };
    let known = KEYS.iter().find(is_this_table).map(|&(_, keys)| keys);
    for (key, value) in table {
        let path = [path, &[key]].concat();
        let is_unknown = known.is_some_and(|keys| !keys.split(' ').any(|name| name == key));
        let is_stray = is_unknown || (known.is_none() && value.is_bool());
        match value {
            _ if is_stray && SECURITY_KEYS.contains(&&**key) => {
                return Err(Error::new(format_args!(
                    "{} is below the wrong heading",
                    path.join(".")
                )));
            }
            _ if is_unknown => {
                warnings.push(format!("{} is unknown, and has no effect", path.join(".")))
            }
            Value::Table(inner) if !matches!(path[0], "session" | "browser") => {
                check_keys(inner, &path, warnings)?
            }
            _ => {}
        }
    }
    Ok(())
}
