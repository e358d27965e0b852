//! The JSON that signatures are made over, and the checks that `serde` leaves out.

use std::fmt::Write;

use serde::{Deserialize, de::Error};

/// How characters beyond printable ASCII are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Charset {
    Utf8,
    Ascii,
}

/// Appends a JSON string, with the shortest escapes and lower-case hex.
pub(crate) fn push_string(out: &mut String, text: &str, charset: Charset) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            ' '..='~' => out.push(c),
            '\u{8}' => out.push_str("\\b"),
            '\t' => out.push_str("\\t"),
            '\n' => out.push_str("\\n"),
            '\u{c}' => out.push_str("\\f"),
            '\r' => out.push_str("\\r"),
            _ if c < ' ' || charset == Charset::Ascii => {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    // Writing to a String cannot fail.
                    let _ = write!(out, "\\u{unit:04x}");
                }
            }
            _ => out.push(c),
        }
    }
    out.push('"');
}

/// Parses a JSON object. A derived `Deserialize` alone would also take an array of its fields.
pub(crate) fn parse_object<'a, T: Deserialize<'a>>(json: &'a [u8]) -> serde_json::Result<T> {
    if json.trim_ascii_start().starts_with(b"{") {
        serde_json::from_slice(json)
    } else {
        Err(Error::custom("not a JSON object"))
    }
}
