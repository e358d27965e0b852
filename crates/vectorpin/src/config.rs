//! Turns the file that `--config` names into the flags that were not given.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, Command};
use serde_json::Value;

/// `arguments`, and the settings that their command takes. A flag beats the setting of its name, and any that
/// it cannot be used with.
pub fn with_settings(program: Command, mut arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let mut program = program.ignore_errors(true);
    let matches = program.try_get_matches_from_mut(&arguments).unwrap_or_default();
    let Some((name, given)) = matches.subcommand() else { return Ok(arguments) };
    let path = given.try_get_one::<PathBuf>("config").ok().flatten();
    let Some((path, command)) = path.zip(program.find_subcommand(name)) else {
        return Ok(arguments);
    };

    let is_given =
        |flag: &&Arg| given.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    let mut set = Vec::from_iter(command.get_arguments().filter(is_given));
    let conflicts = |one: &Arg, other: &Arg| command.get_arg_conflicts_with(one).contains(&other);
    let mut added = Vec::new();
    for (setting, value) in pinproof_store::read_settings(path)? {
        let Some(flag) = command.get_arguments().find(|flag| flag.get_id() == &setting) else {
            continue;
        };
        let is_beaten = set
            .iter()
            .any(|other| *other == flag || conflicts(flag, other) || conflicts(other, flag));
        if is_beaten {
            continue;
        }
        set.push(flag);
        let spelled =
            |text: &str| flag.get_long().map_or(text.into(), |long| format!("--{long}={text}"));
        match value {
            Value::String(text) => added.push(spelled(&text)),
            Value::Array(names) => {
                added.extend(names.iter().filter_map(Value::as_str).map(spelled))
            }
            Value::Bool(true) => added.extend(flag.get_long().map(|long| format!("--{long}"))),
            _ => {}
        }
    }
    // Straight after the command's name, and so before any `--`.
    arguments.splice(2..2, added.into_iter().map(OsString::from));
    Ok(arguments)
}
