//! The JSON that signatures are made over, and the checks that `serde` leaves out.

use std::fmt::Write;

use serde::{Deserialize, de::Error};

use super::all_bytes;

/// How characters beyond printable ASCII are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Charset {
    Utf8,
    Ascii,
}

/// Appends a JSON string, with the shortest escapes and lower-case hex.
pub(crate) fn push_string(out: &mut String, text: &str, charset: Charset) {
    out.push('"');
    match all_bytes(text, |byte| matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\')) {
        true => out.push_str(text),
        false => push_escaped(out, text, charset),
    }
    out.push('"');
}

fn push_escaped(out: &mut String, text: &str, charset: Charset) {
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
}

/// Parses a JSON object. A derived `Deserialize` alone would also take an array of its fields.
pub(crate) fn parse_object<'a, T: Deserialize<'a>>(json: &'a [u8]) -> serde_json::Result<T> {
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(Error::custom("not a JSON object"));
    }
    // Checking all of the UTF-8 at once spares the parser a check of each string.
    str::from_utf8(json).map_or_else(|_| serde_json::from_slice(json), serde_json::from_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_that_is_copied_whole_would_have_needed_no_escape() {
        for charset in [Charset::Utf8, Charset::Ascii] {
            for text in ('\0'..='\u{2ff}').map(|c| format!("a{c}b")) {
                let (mut fast, mut plain) = (String::new(), String::new());
                push_string(&mut fast, &text, charset);
                push_escaped(&mut plain, &text, charset);
                assert_eq!(fast, format!("\"{plain}\""));
            }
        }
    }
}
