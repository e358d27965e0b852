//! JSON as Python reads and writes it, which is what trails and tool schemas are signed over.
//!
//! `serde_json` turns an integer beyond 64 bits into a float. Its feature that does not would reach
//! every crate in a user's build, so here each number is read again from its own text.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

use super::document::{from_serde, repeated};
use super::json::{Charset, push_string};
use super::{DocumentError, decode_text};

/// A value whose integers are exact, and whose members keep their order.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "they are the types of JSON")]
pub enum Json {
    Null,
    Flag(bool),
    Integer(String),
    Float(f64),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    /// Refuses repeated names.
    pub(crate) fn parse(text: &str) -> Result<Self, DocumentError> {
        let mut parser = serde_json::Deserializer::from_str(text);
        let value = Reader(&Cell::new(text)).deserialize(&mut parser);
        value.and_then(|value| parser.end().map(|()| value)).map_err(from_serde)
    }

    /// Parses a file of at most `limit` bytes, as any editor saves it.
    pub(crate) fn parse_file(file: &[u8], limit: usize) -> Result<Self, DocumentError> {
        super::document::check_size(file, limit)?;
        Self::parse(&decode_text(file).map_err(DocumentError::whole)?)
    }

    /// An object of these members, less those that are null.
    pub(crate) fn object<const N: usize>(members: [(&str, Self); N]) -> Self {
        let given = members.into_iter().filter(|(_, value)| *value != Self::Null);
        Self::Object(given.map(|(name, value)| (name.into(), value)).collect())
    }

    pub(crate) fn members(&self) -> &[(String, Self)] {
        if let Self::Object(members) = self { members } else { &[] }
    }

    /// The member `name`, or null.
    pub fn get(&self, name: &str) -> &Self {
        self.members().iter().find(|(key, _)| key == name).map_or(&Self::Null, |(_, value)| value)
    }

    /// The string, if it is one.
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// No space, and names sorted by code point.
    pub(crate) fn canonical(&self) -> String {
        let mut out = String::new();
        self.push(&mut out, Layout::Canonical);
        out
    }

    pub(crate) fn indented(&self) -> String {
        let mut out = String::new();
        self.push(&mut out, Layout::Indented(0));
        out + "\n"
    }

    fn push(&self, out: &mut String, layout: Layout) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Flag(flag) => out.push_str(if *flag { "true" } else { "false" }),
            Self::Integer(digits) => out.push_str(digits),
            Self::Float(float) => out.push_str(&spell(*float)),
            Self::Text(text) => push_string(out, text, Charset::Utf8),
            Self::List(items) => {
                layout.push(out, ['[', ']'], items.iter().map(|item| (None, item)))
            }
            Self::Object(members) => {
                let mut members = Vec::from_iter(
                    members.iter().map(|(name, value)| (Some(name.as_str()), value)),
                );
                if layout == Layout::Canonical {
                    members.sort_unstable_by_key(|&(name, _)| name);
                }
                layout.push(out, ['{', '}'], members.into_iter());
            }
        }
    }
}

/// On one line, in the order of its members.
impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = String::new();
        self.push(&mut out, Layout::Compact);
        f.write_str(&out)
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Json {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<usize> for Json {
    fn from(count: usize) -> Self {
        Self::Integer(count.to_string())
    }
}

impl<T: Into<Self>> From<Option<T>> for Json {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Canonical,
    Compact,
    Indented(usize),
}

impl Layout {
    fn push<'a>(
        self,
        out: &mut String,
        [open, close]: [char; 2],
        entries: impl ExactSizeIterator<Item = (Option<&'a str>, &'a Json)>,
    ) {
        let (inner, colon) = match self {
            Self::Indented(depth) => (Self::Indented(depth + 1), ": "),
            flat => (flat, ":"),
        };
        let is_empty = entries.len() == 0;
        let new_line = |out: &mut String, layout| {
            if let (Self::Indented(depth), false) = (layout, is_empty) {
                out.extend(["\n", &"  ".repeat(depth)]);
            }
        };
        out.push(open);
        for (index, (name, value)) in entries.enumerate() {
            out.push_str(if index == 0 { "" } else { "," });
            new_line(out, inner);
            if let Some(name) = name {
                push_string(out, name, Charset::Utf8);
                out.push_str(colon);
            }
            value.push(out, inner);
        }
        new_line(out, self);
        out.push(close);
    }
}

/// As Python's `repr`. The digits are `serde_json`'s, which break a tie as Python does and `{:e}` does not.
fn spell(float: f64) -> String {
    let shortest = serde_json::Value::from(float.abs()).to_string();
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((&shortest, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let padded = [whole, fraction].concat();
    let zeros = padded.len() - padded.trim_start_matches('0').len();
    let digits = padded.trim_matches('0');
    // How many of the digits stand before the point.
    let point = whole.len() as i32 - zeros as i32 + exponent.parse().unwrap_or(0);
    let magnitude = match (digits.len(), point) {
        (0, _) => "0.0".into(),
        (_, -3..=0) => format!("0.{}{digits}", "0".repeat(-point as usize)),
        (count, 1..=16) if count <= point as usize => format!("{digits:0<0$}.0", point as usize),
        (_, 1..=16) => format!("{}.{}", &digits[..point as usize], &digits[point as usize..]),
        (1, _) => format!("{digits}e{:+03}", point - 1),
        _ => format!("{}.{}e{:+03}", &digits[..1], &digits[1..], point - 1),
    };
    if float.is_sign_negative() { format!("-{magnitude}") } else { magnitude }
}

/// Holds the text after the last number that was read.
#[derive(Clone, Copy)]
struct Reader<'a>(&'a Cell<&'a str>);

impl Reader<'_> {
    /// The number that the parser has just passed. All that is before it is valid JSON.
    fn number<E: serde::de::Error>(self) -> Result<Json, E> {
        let rest = self.0.get();
        let (mut in_string, mut is_escaped) = (false, false);
        let start = rest.bytes().position(|byte| {
            in_string ^= byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            !in_string && matches!(byte, b'-' | b'0'..=b'9')
        });
        let rest = &rest[start.unwrap_or(rest.len())..];
        let after =
            rest.trim_start_matches(|c| matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'));
        self.0.set(after);
        match &rest[..rest.len() - after.len()] {
            "-0" => Ok(Json::Integer("0".into())),
            text if text.contains(['.', 'e', 'E']) => {
                let float = text.parse().ok().filter(|float: &f64| float.is_finite());
                float.map(Json::Float).ok_or_else(|| E::custom("number out of range"))
            }
            text => Ok(Json::Integer(text.into())),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Json, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }
    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }
    fn visit_bool<E>(self, flag: bool) -> Result<Json, E> {
        Ok(Json::Flag(flag))
    }
    fn visit_i64<E: serde::de::Error>(self, _: i64) -> Result<Json, E> {
        self.number()
    }
    fn visit_u64<E: serde::de::Error>(self, _: u64) -> Result<Json, E> {
        self.number()
    }
    fn visit_f64<E: serde::de::Error>(self, _: f64) -> Result<Json, E> {
        self.number()
    }
    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        let items = std::iter::from_fn(|| items.next_element_seed(self).transpose());
        items.collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Json, A::Error> {
        let mut members = Vec::new();
        while let Some(name) = entries.next_key::<String>()? {
            members.push((name, entries.next_value_seed(self)?));
        }
        let mut names = Vec::from_iter(members.iter().map(|(name, _)| name));
        names.sort_unstable();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(A::Error::custom(repeated(pair[0]))),
            None => Ok(Json::Object(members)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_spelt_as_python_spells_them() {
        for (given, spelt) in [
            ("-0", "0"),
            ("-0.0", "-0.0"),
            ("2E0", "2.0"),
            ("1200.50", "1200.5"),
            ("0.0001", "0.0001"),
            ("0.00001", "1e-05"),
            ("-1.5e-7", "-1.5e-07"),
            ("1e15", "1000000000000000.0"),
            ("1e16", "1e+16"),
            ("5e-324", "5e-324"),
            ("2.98023223876953125e-8", "2.9802322387695312e-08"),
            ("-18446744073709551617", "-18446744073709551617"),
        ] {
            assert_eq!(Json::parse(given).unwrap().canonical(), spelt);
        }
    }

    #[test]
    fn digits_in_strings_are_not_taken_for_numbers() {
        let json = Json::parse(r#"{"b-1\\":["\"2",3,true,{}],"a4":"\\\\","5":6.0}"#).unwrap();
        assert_eq!(json.canonical(), r#"{"5":6.0,"a4":"\\\\","b-1\\":["\"2",3,true,{}]}"#);
        assert_eq!(Json::parse(&json.indented()).unwrap(), json);
    }

    #[test]
    fn what_two_parsers_could_read_differently_is_refused() {
        for text in [r#"{"a":1,"b":2,"\u0061":3}"#, "NaN", "1e999", r#""\ud800""#, "1 2"] {
            assert!(Json::parse(text).unwrap_err().problem.starts_with("not valid JSON"), "{text}");
        }
    }
}
