//! JSON as text. Only what is asked for is parsed, so every other value keeps its exact digits.

use std::borrow::Cow;
use std::fmt;

use arrow_array::ArrayRef;
use arrow_json::writer::{EncoderOptions, make_encoder};
use arrow_schema::FieldRef;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::marks;
use crate::Error;
use crate::cells::Texts;

/// The members of an object in order, repeats included, with their values not yet parsed.
pub struct Members<'a>(pub Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct MembersVisitor;
        impl<'de> Visitor<'de> for MembersVisitor {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Members<'de>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Members)
            }
        }
        deserializer.deserialize_map(MembersVisitor)
    }
}

/// The names and values of an object, or `None` for anything else.
pub fn members(json: &str) -> Option<impl DoubleEndedIterator<Item = (String, &str)>> {
    let Members(members) = serde_json::from_str(json).ok()?;
    Some(members.into_iter().map(|(name, value)| (name, value.get())))
}

/// One member of an object. Of a repeated name it is the last, which is what applications are served.
pub fn member<'a>(json: &'a str, name: &str) -> Option<&'a str> {
    Some(members(json)?.rfind(|(found, _)| found == name).map_or("null", |(_, value)| value))
}

/// The value at `path`, which is `null` if it is absent, or `None` if the way is not JSON objects.
/// A string on the way is read as the JSON that it holds.
pub(crate) fn get<'a>(json: &'a str, path: &[String]) -> Option<Cow<'a, str>> {
    let json = json.trim_ascii();
    match path.split_first() {
        None => Some(json.into()),
        _ if json == "null" => Some(json.into()),
        Some((name, rest)) => match text(json) {
            Some(inner) => Some(get(member(&inner, name)?, rest)?.into_owned().into()),
            None => get(member(json, name)?, rest),
        },
    }
}

/// The text of a JSON string.
pub fn text(json: &str) -> Option<String> {
    json.starts_with('"').then(|| serde_json::from_str(json).ok())?
}

/// A JSON string or integer, as an id.
pub fn id(json: &str) -> Option<String> {
    text(json).or_else(|| is_integer(json).then(|| json.into()))
}

/// Whether `json` is a number with no fraction or exponent.
pub fn is_integer(json: &str) -> bool {
    let digits = json.strip_prefix('-').unwrap_or(json);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Each cell of a column as JSON. NaN and infinity, which JSON lacks, become null.
pub fn cells(field: &FieldRef, column: &ArrayRef) -> Result<Vec<String>, Error> {
    let rows = 0..column.len();
    if marks::is_json(field) || marks::is_arrow_json(field) {
        let texts = Texts::read(column)?;
        return Ok(rows.map(|row| texts.get(row).unwrap_or("null").into()).collect());
    }
    let options = EncoderOptions::default();
    let mut encoder = make_encoder(field, column, &options)?;
    let encode = |row| {
        if column.data_type().is_null() || encoder.is_null(row) {
            return Ok("null".into());
        }
        let mut bytes = Vec::new();
        encoder.encode(row, &mut bytes);
        String::from_utf8(bytes).map_err(Error::store)
    };
    rows.map(encode).collect()
}

/// A JSON value that is being changed. It is shown as JSON.
#[derive(Clone, Debug)]
pub enum Editable {
    /// A value as it is written.
    Raw(String),
    /// An object that has been opened.
    Object(Vec<(String, Editable)>),
}

impl Editable {
    /// An object with no members.
    pub fn new() -> Self {
        Self::Object(Vec::new())
    }

    /// The members, or `None` if this is neither an object nor null.
    pub fn open(&mut self) -> Option<&mut Vec<(String, Self)>> {
        if let Self::Raw(json) = self {
            let json = if json.trim_ascii() == "null" { "{}" } else { json };
            let opened = members(json)?.map(|(name, value)| (name, Self::Raw(value.into())));
            *self = Self::Object(opened.collect());
        }
        match self {
            Self::Object(members) => Some(members),
            Self::Raw(_) => None,
        }
    }

    /// Puts `json` at `path`, making the objects on the way. `None` if something else is in the way.
    pub fn set(&mut self, path: &[String], json: String) -> Option<()> {
        let Some((name, rest)) = path.split_first() else {
            *self = Self::Raw(json);
            return Some(());
        };
        let members = self.open()?;
        let index = members.iter().rposition(|(found, _)| found == name).unwrap_or_else(|| {
            members.push((name.clone(), Self::new()));
            members.len() - 1
        });
        members[index].1.set(rest, json)
    }
}

impl Default for Editable {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Display for Editable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members = match self {
            Self::Raw(json) => return f.write_str(json),
            Self::Object(members) => members,
        };
        f.write_str("{")?;
        for (index, (name, value)) in members.iter().enumerate() {
            write!(f, "{}{}:{value}", if index == 0 { "" } else { "," }, quote(name))?;
        }
        f.write_str("}")
    }
}

/// `json` with `value` at `path`. See [`Editable::set`].
pub fn with(json: &str, path: &[String], value: String) -> Option<String> {
    let mut draft = Editable::Raw(json.into());
    draft.set(path, value).map(|()| draft.to_string())
}

/// The object `old` with the members of `new` laid over it. A null in `new` removes its member.
pub fn merged(old: &str, new: &str) -> Option<String> {
    let mut draft = Editable::Raw(old.into());
    draft.open()?;
    for (name, value) in members(new)? {
        match value {
            "null" => draft.open()?.retain(|(found, _)| *found != name),
            _ => draft.set(&[name], value.into())?,
        }
    }
    Some(draft.to_string())
}
