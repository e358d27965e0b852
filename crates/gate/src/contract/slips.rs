//! What the format passes over in silence, and is more likely a mistake than meant.

use toml::{Table, Value};

use super::manifest::Manifest;
use super::template::{Piece, pieces};
use crate::Error;

/// Each table's keys. `*` is any one name, and a table that is not here holds what it likes.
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
const GUARDS: [&str; 3] = ["human_approval", "scope_check", "cedar"];

/// The warnings.
pub(super) fn find(whole: &Table, manifest: &Manifest) -> Result<Vec<String>, Error> {
    let mut warnings = Vec::new();
    check_keys(whole, &[], &mut warnings)?;
    let command =
        manifest.command.iter().flat_map(|it| it.exec.iter().flatten().chain(&it.template));
    let request = manifest
        .http
        .iter()
        .flat_map(|it| it.headers.values().chain(&it.body_template).chain([&it.url]));
    for piece in command.chain(request).flat_map(|it| pieces(it)) {
        let is_default =
            |name| manifest.command.as_ref().is_some_and(|it| it.defaults.contains_key(name));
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
    let is_here = |(place, _): &&(&str, _)| {
        let names = Vec::from_iter(place.split_terminator('.'));
        names.len() == path.len()
            && names.iter().zip(path).all(|(&one, &other)| one == "*" || one == other)
    };
    let known = KEYS.iter().find(is_here).map(|it| it.1);
    for (key, value) in table {
        let path = [path, &[key]].concat();
        let is_unknown = known.is_some_and(|keys| !keys.split(' ').any(|it| it == key));
        let is_stray = is_unknown || (known.is_none() && value.is_bool());
        match value {
            _ if is_stray && GUARDS.contains(&&**key) => {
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
