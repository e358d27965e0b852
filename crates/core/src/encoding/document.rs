//! Strict JSON, and readers for its members that say where a document is wrong.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::de::{Deserialize, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{Printable, decode_text};

/// The largest integer that every JSON parser reads exactly.
pub(crate) const MAX_INTEGER: u64 = (1 << 53) - 1;

/// A document that breaks its format. The message is safe to show in a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{}{}{}",
    Printable::new(member).cut(120), if member.is_empty() { "" } else { ": " }, Printable::new(problem).cut(400)
)]
#[non_exhaustive]
pub struct DocumentError {
    /// Where, such as `agents[0].status`. Empty for the document as a whole.
    pub member: String,
    /// What is wrong there.
    pub problem: String,
}

impl DocumentError {
    pub(crate) fn whole(problem: impl ToString) -> Self {
        Self { member: String::new(), problem: problem.to_string() }
    }

    /// The error for a `word` that names no variant of the enum `T`.
    pub fn unknown_variant<T: strum::VariantNames>(word: &str) -> Self {
        Self::whole(format_args!(
            "{} is not one of {}",
            Printable::quoted(word),
            T::VARIANTS.join(", ")
        ))
    }

    /// The same fault, seen from the object that holds it as `name`.
    #[cfg(feature = "agent")]
    pub(crate) fn within(self, name: &str) -> Self {
        let member =
            if self.member.is_empty() { name.into() } else { format!("{name}.{}", self.member) };
        Self { member, ..self }
    }
}

/// Parses UTF-8 JSON, refusing repeated names: two parsers could each keep a different one.
pub(crate) fn parse(json: &[u8]) -> Result<Value, DocumentError> {
    serde_json::from_slice(json).map(|Strict(value)| value).map_err(from_serde)
}

pub(super) fn from_serde(error: serde_json::Error) -> DocumentError {
    match error.to_string() {
        why if why.starts_with("recursion limit") => {
            DocumentError::whole("it is nested over 127 levels deep")
        }
        why => DocumentError::whole(format_args!("not valid JSON: {why}")),
    }
}

pub(super) fn repeated(name: &str) -> String {
    format!("{} is repeated", Printable::quoted(name))
}

pub(crate) fn check_size(file: &[u8], limit: usize) -> Result<(), DocumentError> {
    if file.len() > limit {
        return Err(DocumentError::whole(format_args!("it is over the limit of {limit} bytes")));
    }
    Ok(())
}

/// Parses a file of at most `limit` bytes, as any editor saves it.
pub(crate) fn parse_file(file: &[u8], limit: usize) -> Result<Value, DocumentError> {
    check_size(file, limit)?;
    parse(decode_text(file).map_err(DocumentError::whole)?.as_bytes())
}

/// A value, and the way to it from the top of its document.
pub(crate) struct Node<'a> {
    pub(crate) value: &'a Value,
    path: String,
}

impl<'a> Node<'a> {
    pub(crate) fn root(value: &'a Value) -> Self {
        Self { value, path: String::new() }
    }

    pub(crate) fn error(&self, problem: impl ToString) -> DocumentError {
        DocumentError { member: self.path.clone(), problem: problem.to_string() }
    }

    pub(crate) fn object(&self) -> Result<&'a Map<String, Value>, DocumentError> {
        self.value.as_object().ok_or_else(|| self.error("not a JSON object"))
    }

    /// The member `name`. A null one counts as absent, since some SDKs write it so.
    pub(crate) fn optional(&self, name: &str) -> Result<Option<Self>, DocumentError> {
        let value = self.object()?.get(name).filter(|value| !value.is_null());
        Ok(value.map(|value| Self { value, path: self.path_to(name) }))
    }

    pub(crate) fn get(&self, name: &str) -> Result<Self, DocumentError> {
        let missing = || DocumentError { member: self.path_to(name), problem: "missing".into() };
        self.optional(name)?.ok_or_else(missing)
    }

    /// `read` of the member `name`, if there is one.
    pub(crate) fn maybe<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Self) -> Result<T, DocumentError>,
    ) -> Result<Option<T>, DocumentError> {
        self.optional(name)?.as_ref().map(read).transpose()
    }

    pub(crate) fn list<T>(
        &self,
        mut read: impl FnMut(&Self) -> Result<T, DocumentError>,
    ) -> Result<Vec<T>, DocumentError> {
        let items = self.value.as_array().ok_or_else(|| self.error("not an array"))?;
        let item = |(index, value)| read(&Self { value, path: format!("{}[{index}]", self.path) });
        items.iter().enumerate().map(item).collect()
    }

    /// This node, unless it is an array of over `most` entries.
    pub(crate) fn at_most(&self, most: usize) -> Result<&Self, DocumentError> {
        match self.value.as_array() {
            Some(items) if items.len() > most => {
                Err(self.error(format_args!("over {most} entries")))
            }
            _ => Ok(self),
        }
    }

    pub(crate) fn text(&self) -> Result<&'a str, DocumentError> {
        self.value.as_str().ok_or_else(|| self.error("not a string"))
    }

    /// A string that is not empty.
    pub(crate) fn name(&self) -> Result<String, DocumentError> {
        self.text().and_then(|text| {
            if text.is_empty() { Err(self.error("empty")) } else { Ok(text.into()) }
        })
    }

    pub(crate) fn parsed<T: FromStr<Err: fmt::Display>>(&self) -> Result<T, DocumentError> {
        self.text()?.parse().map_err(|error| self.error(error))
    }

    pub(crate) fn integer(&self, least: i64, most: i64) -> Result<i64, DocumentError> {
        let integer = self.value.as_i64().filter(|integer| (least..=most).contains(integer));
        integer.ok_or_else(|| match most {
            i64::MAX => self.error(format_args!("not an integer from {least} up")),
            _ => self.error(format_args!("not an integer from {least} to {most}")),
        })
    }

    /// An integer from `least` to [`MAX_INTEGER`].
    pub(crate) fn count(&self, least: u8) -> Result<u64, DocumentError> {
        self.integer(least.into(), MAX_INTEGER as i64).map(i64::unsigned_abs)
    }

    pub(crate) fn flag(&self) -> Result<bool, DocumentError> {
        self.value.as_bool().ok_or_else(|| self.error("not true or false"))
    }

    /// `read` of each member, by name.
    pub(crate) fn members<T>(
        &self,
        read: impl Fn(&Self) -> Result<T, DocumentError>,
    ) -> Result<BTreeMap<String, T>, DocumentError> {
        let member = |name: &String| Ok((name.clone(), read(&self.get(name)?)?));
        self.object()?.keys().map(member).collect()
    }

    /// Checks the member `name`, which gives the version of one of our own formats.
    pub(crate) fn check_version(&self, name: &str) -> Result<(), DocumentError> {
        self.version(name, 1).map(drop)
    }

    /// The member `name`, which is a version from 1 to `latest`.
    pub(crate) fn version(&self, name: &str, latest: u8) -> Result<u8, DocumentError> {
        let version = self.get(name)?;
        let known =
            u8::try_from(version.integer(1, i64::MAX)?).ok().filter(|&found| found <= latest);
        known.ok_or_else(|| version.error("it was written by a later version of Pinproof"))
    }

    fn path_to(&self, name: &str) -> String {
        if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) }
    }
}

struct Strict(Value);

impl<'de> Deserialize<'de> for Strict {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Strict(Value::Null)).map(Self)
    }
}

impl<'de> Visitor<'de> for Strict {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }
    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }
    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }
    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }
    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }
    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .map(|item| item.map(|Strict(value)| value))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((name, Strict(value))) = members.next_entry::<String, _>()? {
            if object.contains_key(&name) {
                return Err(A::Error::custom(repeated(&name)));
            }
            object.insert(name, value);
        }
        Ok(object.into())
    }
}
