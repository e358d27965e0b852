//! Placeholders, and the values that take their places.

use std::collections::BTreeMap;

use serde_json::Value;

use super::kinds::Argument;
use crate::Arguments;

pub(super) enum Piece<'a> {
    Text(&'a str),
    /// What stands between braces. It is text after all if nothing has the name.
    Name(&'a str),
}

pub(super) fn pieces(template: &str) -> impl Iterator<Item = Piece<'_>> {
    let is_name = |name: &str| {
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-:".contains(&byte))
    };
    let mut parts = template.split('{');
    let first = parts.next().map(Piece::Text);
    first.into_iter().chain(parts.flat_map(move |part| match part.split_once('}') {
        Some((name, rest)) if is_name(name) => [Piece::Name(name), Piece::Text(rest)],
        _ => [Piece::Text("{"), Piece::Text(part)],
    }))
}

/// Fills `template` in one pass, so that what is put in is never read for placeholders. `put` is given the text so far.
pub(super) fn fill<E>(
    template: &str,
    mut put: impl FnMut(&str, &str) -> Result<Option<String>, E>,
) -> Result<String, E> {
    let mut filled = String::new();
    for piece in pieces(template) {
        match piece {
            Piece::Text(text) => filled.push_str(text),
            Piece::Name(name) => match put(name, &filled)? {
                Some(value) => filled.push_str(&value),
                None => filled.extend(["{", name, "}"]),
            },
        }
    }
    Ok(filled)
}

/// A value as a command gets it. `5.0` is `5`.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) if let Some(real) = number.as_f64().filter(|_| number.is_f64()) => {
            real.to_string()
        }
        other => other.to_string(),
    }
}

/// The checked arguments of one call, and the built-in variables.
pub(super) struct Values<'a> {
    pub arguments: BTreeMap<&'a str, Filled<'a>>,
    pub built_in: BTreeMap<&'static str, String>,
}

pub(super) struct Filled<'a> {
    pub argument: &'a Argument,
    /// `None` if it is optional, and was left out.
    pub text: Option<String>,
    /// Whether the manifest's author wrote this very value, as the default or among those allowed.
    pub is_authored: bool,
}

impl<'a> Values<'a> {
    pub fn new(
        declared: &'a [Argument],
        checked: &Arguments,
        built_in: BTreeMap<&'static str, String>,
    ) -> Self {
        let filled = |argument: &'a Argument| {
            let value = checked.get(&argument.name);
            let is_authored =
                argument.bounds.allowed.is_some() || value == argument.default.as_ref();
            (argument.name.as_str(), Filled { argument, text: value.map(text), is_authored })
        };
        Self { arguments: declared.iter().map(filled).collect(), built_in }
    }

    /// An argument that was left out is empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        let argument =
            self.arguments.get(name).map(|filled| filled.text.as_deref().unwrap_or_default());
        argument.or(self.built_in.get(name).map(String::as_str))
    }

    pub fn given(&self, name: &str) -> Option<&str> {
        self.arguments.get(name)?.text.as_deref()
    }
}
