//! Placeholders, and the values that take their places.

use std::collections::BTreeMap;

use serde_json::Value;

use super::kinds::Argument;
use crate::Arguments;

pub(super) enum Piece<'a> {
    Text(&'a str),
    /// What stands between braces. It is text after all if nothing has the name.
    Name(&'a str),
    /// `{{` or `}}`.
    Escape(&'a str),
}

/// What `{{` and `}}` mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Braces {
    /// Two braces, as in a request's JSON.
    Literal,
    /// One brace, as in a command.
    Escaped,
    /// One brace, and left doubled for a later pass.
    Deferred,
}

pub(super) fn pieces(template: &str, braces: Braces) -> impl Iterator<Item = Piece<'_>> {
    let mut rest = template;
    std::iter::from_fn(move || {
        let (piece, length) = first_piece(rest, braces)?;
        rest = &rest[length..];
        Some(piece)
    })
}

/// With its length in `text`.
fn first_piece(text: &str, braces: Braces) -> Option<(Piece<'_>, usize)> {
    if braces != Braces::Literal && (text.starts_with("{{") || text.starts_with("}}")) {
        return Some((Piece::Escape(&text[..2]), 2));
    }
    if let Some(rest) = text.strip_prefix('{') {
        let after =
            rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_-:".contains(c));
        let name = &rest[..rest.len() - after.len()];
        if !name.is_empty() && after.starts_with('}') {
            return Some((Piece::Name(name), name.len() + 2));
        }
    }
    let first = text.chars().next()?.len_utf8();
    let length = text[first..].find(['{', '}']).map_or(text.len(), |at| first + at);
    Some((Piece::Text(&text[..length]), length))
}

/// Fills `template` in one pass, so that what is put in is never read for placeholders. `put` is given the text so far.
pub(super) fn fill<E>(
    template: &str,
    braces: Braces,
    mut put: impl FnMut(&str, &str) -> Result<Option<String>, E>,
) -> Result<String, E> {
    let mut filled = String::new();
    for piece in pieces(template, braces) {
        match piece {
            Piece::Escape(pair) if braces == Braces::Escaped => filled.push_str(&pair[..1]),
            Piece::Text(text) | Piece::Escape(text) => filled.push_str(text),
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
