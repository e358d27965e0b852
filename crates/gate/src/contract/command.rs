//! From a manifest and checked values to a program and its arguments.
//!
//! The author's text is put together and split into words first. Only then do values go in, each within one word.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::path::PathBuf;

use super::manifest::Command;
use super::template::{Braces, Filled, Piece, Values, fill, pieces, text};
use crate::{Cause, Error, Refusal, child};

const INTERPRETERS: &str =
    "sh bash zsh dash ksh fish cmd powershell pwsh python node perl ruby php";

pub(super) struct Plan {
    pub words: Vec<String>,
    pub variables: Vec<(String, String)>,
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_bare = |word: &str| {
            !word.is_empty()
                && word.chars().all(|c| c.is_alphanumeric() || "_-+=@%:,./".contains(c))
        };
        let quoted = |word: &String| match is_bare(word) {
            true => word.clone(),
            false => shlex::try_quote(word).map_or_else(|_| format!("{word:?}"), Into::into),
        };
        f.write_str(&Vec::from_iter(self.words.iter().map(quoted)).join(" "))
    }
}

/// By the quoting rules of POSIX, but with no comments.
fn split(template: &str) -> Option<Vec<String>> {
    let words = shlex::split(&template.replace('#', "\0"))?;
    Some(words.iter().map(|word| word.replace('\0', "#")).collect())
}

/// With the placeholders still in them.
fn words(command: &Command) -> Option<Vec<String>> {
    match command {
        Command { executor: Some(program), .. } => Some(vec![program.clone()]),
        Command { exec: Some(words), .. } => Some(words.clone()),
        Command { template, .. } => split(template.as_deref().unwrap_or_default()),
    }
}

/// The program and the scripts that the author names, in any part of `command`.
pub(super) fn executable_files(command: &Command) -> Vec<PathBuf> {
    let mapped = command.mappings.values().flat_map(|table| table.values().cloned());
    let conditional = command.conditionals.values().map(|conditional| conditional.template.clone());
    let parts = mapped.chain(conditional).chain(command.defaults.values().map(text));
    let all = words(command).into_iter().chain(parts.filter_map(|part| split(&part))).flatten();
    child::executable_files(&Vec::from_iter(all)).collect()
}

/// The checks that need no argument values.
pub(super) fn check(command: &Command) -> Result<(), Error> {
    for (name, conditional) in &command.conditionals {
        let wrong = || {
            Error::new(format_args!(
                "command.conditionals.{name}.when must be tests such as a == 'x', a != 'x' or a, joined by and or or"
            ))
        };
        evaluate_condition(&conditional.when, &|_| String::new()).ok_or_else(wrong)?;
    }
    if command.end_of_options.as_ref().is_some_and(|word| word != "--" || command.exec.is_none()) {
        return Err(Error::new("command.end_of_options must be \"--\", and needs exec"));
    }
    match words(command).as_deref() {
        None => Err(Error::new("command.template has a quote that is not closed")),
        Some([program, ..]) if !program.is_empty() => Ok(()),
        Some(_) => Err(Error::new("[command] needs an executor, exec or a template")),
    }
}

pub(super) fn plan(command: &Command, values: &Values<'_>) -> Result<Plan, Refusal> {
    let outline = match command {
        Command { executor: Some(program), .. } => return for_executor(program, values),
        Command { exec: Some(words), .. } => outline_exec(words, command, values),
        Command { template, .. } => {
            let is_left_out = |word: &String| {
                let is_nothing = |piece| match piece {
                    Piece::Text(_) | Piece::Escape(_) => false,
                    Piece::Name(name) => {
                        values.arguments.contains_key(name) && values.given(name).is_none()
                    }
                };
                !word.is_empty() && pieces(word, Braces::Escaped).all(is_nothing)
            };
            let words = split(&expand_static(
                template.as_deref().unwrap_or_default(),
                command,
                values,
                true,
            ));
            words.map(|words| Vec::from_iter(words.into_iter().filter(|word| !is_left_out(word))))
        }
    };
    let outline = outline.filter(|words: &Vec<String>| !words.is_empty());
    let outline = outline.ok_or_else(|| {
        Cause::Arguments.because("they give a command that is empty or has an open quote")
    })?;
    // Where we put `--` after an option, that option may take it for its value.
    let may_swallow =
        |pair: &[String]| pair[1] == "--" && pair[0].starts_with('-') && !pair[0].contains('=');
    let can_end = command.end_of_options.is_none() || !outline.windows(2).any(may_swallow);
    let mut words = Vec::new();
    for (position, word) in outline.iter().enumerate() {
        words.push(fill(word, Braces::Escaped, |name, start| {
            let filled = values.arguments.get(name).filter(|filled| !filled.is_authored);
            filled.iter().try_for_each(|filled| {
                check_position(filled, start, &outline[..position], can_end)
            })?;
            Ok::<_, Refusal>(values.get(name).map(String::from))
        })?);
    }
    Ok(Plan { words, variables: Vec::new() })
}

/// Each word of `exec` stays one, but for a mapping or a conditional that is the whole of it.
fn outline_exec(words: &[String], command: &Command, values: &Values<'_>) -> Option<Vec<String>> {
    let (mut outline, mut terminator) = (Vec::new(), command.end_of_options.clone());
    for word in words {
        let name =
            word.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or_default();
        let expanded = expand_static(word, command, values, true);
        if values.arguments.contains_key(name) {
            outline.extend(terminator.take());
        } else if is_fragment(command, name) {
            outline.extend(split(&expanded)?);
            continue;
        }
        if word.is_empty() || !expanded.is_empty() {
            outline.push(expanded);
        }
    }
    Some(outline)
}

/// Whether `{name}` stands for a mapping or a conditional.
pub(super) fn is_fragment(command: &Command, name: &str) -> bool {
    find_mapping(command, name).is_some()
        || name.strip_prefix('_').is_some_and(|name| command.conditionals.contains_key(name))
}

/// The argument whose mapping `{name}` stands for, and the mapping.
fn find_mapping<'a>(
    command: &'a Command,
    name: &str,
) -> Option<(&'a String, &'a BTreeMap<String, String>)> {
    let bare = name.strip_prefix('_').unwrap_or(name);
    let mut named = [bare.strip_suffix("_flags"), name.strip_prefix('_')].into_iter().flatten();
    // Published manifests say this for their one mapping, whatever its argument is called.
    let only = command
        .mappings
        .iter()
        .next()
        .filter(|_| name == "_scan_flags" && command.mappings.len() == 1);
    named.find_map(|key| command.mappings.get_key_value(key)).or(only)
}

fn for_executor(program: &str, values: &Values<'_>) -> Result<Plan, Refusal> {
    let mut variables = Vec::new();
    for (name, filled) in &values.arguments {
        // A wrapper hands its values on to some command.
        if filled.argument.is_free_text() && !filled.is_authored {
            check_position(filled, "", &[program.into()], false)?;
        }
        let name = format!("TOOLCLAD_ARG_{}", name.to_ascii_uppercase().replace('-', "_"));
        variables.extend(filled.text.clone().map(|value| (name, value)));
    }
    for name in ["_scan_id", "_tool_name", "_evidence_dir"] {
        variables.extend(
            values
                .get(name)
                .map(|value| (format!("TOOLCLAD{}", name.to_ascii_uppercase()), value.into())),
        );
    }
    Ok(Plan { words: vec![program.into()], variables })
}

/// Refuses a value that would be more than data, after `start` within its word and after the words `before`.
/// `can_end` says whether a `--` among those surely ends the options.
fn check_position(
    filled: &Filled<'_>,
    start: &str,
    before: &[String],
    can_end: bool,
) -> Result<(), Refusal> {
    let (argument, value) = (filled.argument, filled.text.as_deref().unwrap_or_default());
    // A word of the author's after `--` may be another program, with options of its own.
    let is_value = |word: &&String| word.starts_with('{') && word.ends_with('}');
    let takes_options = !can_end
        || before.iter().rev().find(|word| !is_value(word)).is_none_or(|word| word != "--");
    let is_unbounded = argument.is_free_text() && argument.bounds.pattern.is_none();
    let why = match start {
        _ if before.is_empty() => "would choose the program, which only an enum can",
        _ if argument.is_free_text() && is_code(before) => {
            "would be part of a script; give it to the script as an argument"
        }
        "" if argument.allows_leading_dash && value.starts_with(['-', '+']) => return Ok(()),
        "" if takes_options && value.starts_with('-') => {
            "starts with -, and would be read as an option"
        }
        // These name a file of options, or a command to an editor or a pager.
        "" if takes_options && is_unbounded && value.starts_with(['@', '+']) => {
            "starts with @ or +, and could be read as an option"
        }
        "-" | "--" if takes_options && (is_unbounded || value.starts_with('-')) => {
            "would be read as an option"
        }
        _ => return Ok(()),
    };
    Err(Cause::Arguments.because(format_args!("{} {why}", argument.name)))
}

/// Whether the next word is a program's source, as after `sh -c`.
fn is_code(before: &[String]) -> bool {
    let is_interpreter = |word: &String| {
        let name = word.rsplit(['/', '\\']).next().unwrap_or_default().trim_end_matches(".exe");
        INTERPRETERS
            .split(' ')
            .any(|known| known == name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
    };
    let is_flag = |word: &&String| word.starts_with(['-', '/']) && !word[1..].contains('/');
    let takes_code = |flag: &String| {
        let is_short = flag.len() <= 5 && !flag.starts_with("--");
        (is_short && flag.ends_with(['c', 'e', 'C', 'E', 'p', 'r']))
            || ["--eval", "-Command"].contains(&&**flag)
    };
    let Some(at) = before.iter().rposition(is_interpreter) else { return false };
    let flags = before.iter().skip(at + 1).rev().take_while(is_flag);
    // After a script's name or a module's, flags are its own.
    let is_script = |pair: &[String]| {
        pair[1] == "-m"
            || (!pair[0].starts_with("--") && !is_flag(&&pair[1]) && pair[1].contains(['.', '/']))
    };
    !before[at..].windows(2).any(is_script) && flags.into_iter().any(takes_code)
}

/// `template` with the author's mappings, conditionals and defaults in it, and the placeholders of values still open.
fn expand_static(
    template: &str,
    command: &Command,
    values: &Values<'_>,
    has_conditionals: bool,
) -> String {
    let variable =
        |name: &str| values.given(name).map(String::from).or(command.defaults.get(name).map(text));
    let mapping = |name: &str| {
        let (argument, table) = find_mapping(command, name)?;
        Some(values.given(argument).and_then(|value| table.get(value)).cloned().unwrap_or_default())
    };
    let conditional = |name: &str| {
        let found =
            command.conditionals.get(name.strip_prefix('_')?).filter(|_| has_conditionals)?;
        let applies = evaluate_condition(&found.when, &|name| variable(name).unwrap_or_default())
            == Some(true);
        Some(if applies {
            expand_static(&found.template, command, values, false)
        } else {
            String::new()
        })
    };
    let Ok(filled) = fill::<Infallible>(template, Braces::Deferred, |name, _| {
        let is_value = values.given(name).is_some() || values.built_in.contains_key(name);
        Ok((!is_value)
            .then(|| mapping(name).or_else(|| conditional(name)).or_else(|| variable(name)))
            .flatten())
    });
    filled
}

/// `None` if `when` is malformed.
fn evaluate_condition(when: &str, variable: &dyn Fn(&str) -> String) -> Option<bool> {
    let read = |name: &str| {
        let name = name.trim();
        (!name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)))
        .then(|| variable(name))
    };
    let test = |test: &str| {
        let equals = |(name, value): (&str, &str)| {
            Some(read(name)? == value.trim().trim_matches(['\'', '"']))
        };
        match (test.split_once("!="), test.split_once("==")) {
            (Some(sides), _) => equals(sides).map(|equal| !equal),
            (_, Some(sides)) => equals(sides),
            _ => read(test).map(|value| !["", "false"].contains(&&*value)),
        }
    };
    let all =
        |tests: &str| tests.split(" and ").try_fold(true, |all, term| Some(all & test(term)?));
    when.split(" or ").try_fold(false, |any, clause| Some(any | all(clause)?))
}
