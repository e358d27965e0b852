//! Strict JSON, and readers for its members that say where a document is wrong.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::de::{Deserialize, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::UnixTime;
use crate::encoding::{Printable, decode_text};

pub(super) type Object = Map<String, Value>;

/// A time in a document. Fractions count, since they order two lists made in one second.
pub(super) type Moment = DateTime<Utc>;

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
    pub(super) fn whole(problem: impl ToString) -> Self {
        Self { member: String::new(), problem: problem.to_string() }
    }
}

/// Parses UTF-8 JSON, refusing repeated names: two parsers could each keep a different one.
pub(super) fn parse(json: &[u8]) -> Result<Value, DocumentError> {
    let parsed = serde_json::from_slice(json).map(|Strict(value)| value);
    parsed.map_err(|error| DocumentError::whole(format_args!("not valid JSON: {error}")))
}

/// Parses a file of at most `limit` bytes, as any editor saves it.
pub(super) fn parse_file(file: &[u8], limit: usize) -> Result<Value, DocumentError> {
    if file.len() > limit {
        return Err(DocumentError::whole(format_args!("it is over the limit of {limit} bytes")));
    }
    parse(decode_text(file).map_err(DocumentError::whole)?.as_bytes())
}

/// `object` less its null members, which stand for what was not given.
pub(super) fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}

pub(super) fn moment(time: UnixTime) -> Moment {
    DateTime::from_timestamp(time.seconds(), 0).unwrap_or_default()
}

pub(super) fn unix(moment: Moment) -> UnixTime {
    UnixTime::from_seconds(moment.timestamp())
}

pub(super) fn write_moment(moment: Moment) -> String {
    moment.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

/// A value, and the way to it from the top of its document.
pub(super) struct Node<'a> {
    pub value: &'a Value,
    path: String,
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, path: String::new() }
    }

    pub fn error(&self, problem: impl ToString) -> DocumentError {
        DocumentError { member: self.path.clone(), problem: problem.to_string() }
    }

    pub fn object(&self) -> Result<&'a Object, DocumentError> {
        self.value.as_object().ok_or_else(|| self.error("not a JSON object"))
    }

    /// The member `name`. A null one counts as absent, since some SDKs write it so.
    pub fn optional(&self, name: &str) -> Result<Option<Self>, DocumentError> {
        let value = self.object()?.get(name).filter(|value| !value.is_null());
        Ok(value.map(|value| Self { value, path: self.path_to(name) }))
    }

    pub fn get(&self, name: &str) -> Result<Self, DocumentError> {
        let missing = || DocumentError { member: self.path_to(name), problem: "missing".into() };
        self.optional(name)?.ok_or_else(missing)
    }

    /// `read` of the member `name`, if there is one.
    pub fn maybe<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Self) -> Result<T, DocumentError>,
    ) -> Result<Option<T>, DocumentError> {
        self.optional(name)?.as_ref().map(read).transpose()
    }

    pub fn list<T>(
        &self,
        mut read: impl FnMut(&Self) -> Result<T, DocumentError>,
    ) -> Result<Vec<T>, DocumentError> {
        let items = self.value.as_array().ok_or_else(|| self.error("not an array"))?;
        let item = |(index, value)| read(&Self { value, path: format!("{}[{index}]", self.path) });
        items.iter().enumerate().map(item).collect()
    }

    /// This node, unless it is an array of over `most` entries.
    pub fn at_most(&self, most: usize) -> Result<&Self, DocumentError> {
        match self.value.as_array() {
            Some(items) if items.len() > most => {
                Err(self.error(format_args!("over {most} entries")))
            }
            _ => Ok(self),
        }
    }

    pub fn text(&self) -> Result<&'a str, DocumentError> {
        self.value.as_str().ok_or_else(|| self.error("not a string"))
    }

    /// A string that is not empty.
    pub fn name(&self) -> Result<String, DocumentError> {
        self.text().and_then(|text| {
            if text.is_empty() { Err(self.error("empty")) } else { Ok(text.into()) }
        })
    }

    /// A string of at most `limit` characters.
    pub fn short(&self, limit: usize) -> Result<String, DocumentError> {
        match self.text()? {
            text if text.chars().count() > limit => {
                Err(self.error(format_args!("over {limit} characters")))
            }
            text => Ok(text.into()),
        }
    }

    pub fn exactly(&self, wanted: &str) -> Result<(), DocumentError> {
        match self.text()? {
            text if text == wanted => Ok(()),
            text => Err(self.error(format_args!("{}, not \"{wanted}\"", Printable::quoted(text)))),
        }
    }

    pub fn parsed<T: FromStr<Err: fmt::Display>>(&self) -> Result<T, DocumentError> {
        self.text()?.parse().map_err(|error| self.error(error))
    }

    pub fn integer(&self, least: i64, most: i64) -> Result<i64, DocumentError> {
        let integer = self.value.as_i64().filter(|integer| (least..=most).contains(integer));
        integer.ok_or_else(|| match most {
            i64::MAX => self.error(format_args!("not an integer from {least} up")),
            _ => self.error(format_args!("not an integer from {least} to {most}")),
        })
    }

    /// A time as seconds since 1970.
    pub fn seconds(&self) -> Result<UnixTime, DocumentError> {
        self.integer(0, i64::MAX).map(UnixTime::from_seconds)
    }

    /// A time in RFC 3339.
    pub fn moment(&self) -> Result<Moment, DocumentError> {
        self.parsed::<UnixTime>()?;
        DateTime::parse_from_rfc3339(self.text()?)
            .map(|moment| moment.to_utc())
            .map_err(|error| self.error(error))
    }

    fn path_to(&self, name: &str) -> String {
        if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) }
    }
}

/// Declares an enum whose variants are fixed words in a document.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $($(#[$doc])* #[doc = concat!("`", $word, "`.")] $variant,)+ }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $word,)+ })
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::agent::DocumentError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::agent::DocumentError::whole(format_args!(
                        "{} is not one of {}",
                        $crate::encoding::Printable::quoted(text),
                        [$($word),+].join(", ")
                    ))),
                }
            }
        }
    };
}
pub(super) use words;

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
        let mut object = Object::new();
        while let Some((name, Strict(value))) = members.next_entry::<String, _>()? {
            if object.contains_key(&name) {
                return Err(A::Error::custom(format_args!(
                    "{} is repeated",
                    Printable::quoted(&name)
                )));
            }
            object.insert(name, value);
        }
        Ok(object.into())
    }
}
