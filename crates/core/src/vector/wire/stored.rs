//! Reads a pin that is still in its stored form, as nearly all are, in a fraction of a JSON parser's time.
//!
//! It refuses nothing: whatever it does not know goes to the parser.

use std::borrow::Cow;
use std::str::FromStr;

use super::{Entries, Members, Text};
use crate::encoding::all_bytes;

/// `None` unless `json` is sorted and compact, and all printable ASCII with no escape.
pub(super) fn members(json: &[u8]) -> Option<Members<'_>> {
    let is_plain =
        |text: &&str| all_bytes(text, |byte| matches!(byte, b' '..=b'~') & (byte != b'\\'));
    let mut rest = Rest(str::from_utf8(json).ok().filter(is_plain)?);
    let members = Members {
        extra: rest.extra()?,
        kid: rest.string_after("\"kid\":\"")?,
        model: rest.string_after(",\"model\":\"")?,
        model_hash: rest.string_after(",\"model_hash\":\""),
        sig: rest.string_after(",\"sig\":\"")?,
        source_hash: rest.string_after(",\"source_hash\":\"")?,
        ts: rest.string_after(",\"ts\":\"")?,
        v: rest.number_after(",\"v\":")?,
        vec_dim: rest.number_after(",\"vec_dim\":")?,
        vec_dtype: rest.string_after(",\"vec_dtype\":\"")?,
        vec_hash: rest.string_after(",\"vec_hash\":\"")?,
    };
    (rest.0 == "}").then_some(members)
}

/// What is left to read. A read that fails leaves it as it was.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    /// `start` ends with the string's opening quote.
    #[inline]
    fn string_after(&mut self, start: &str) -> Option<Text<'a>> {
        let text = self.0.strip_prefix(start)?;
        let end = memchr::memchr(b'"', text.as_bytes())?;
        self.0 = &text[end + 1..];
        Some(Text(Cow::Borrowed(&text[..end])))
    }

    #[inline]
    fn number_after<T: FromStr>(&mut self, start: &str) -> Option<T> {
        let text = self.0.strip_prefix(start).filter(|text| !text.starts_with('0'))?;
        let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        digits.parse().ok().inspect(|_| self.0 = rest)
    }

    /// Reads up to the member that follows `extra`, which a pin need not have.
    fn extra(&mut self) -> Option<Entries> {
        let (mut entries, mut key) = (Vec::new(), self.string_after("{\"extra\":{\""));
        let end = if key.is_some() { "}," } else { "{" };
        while let Some(Text(name)) = key {
            entries.push((name.into(), self.string_after(":\"")?.0.into()));
            key = self.string_after(",\"");
        }
        self.0 = self.0.strip_prefix(end)?;
        Some(Entries(entries))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::UnixTime;
    use crate::encoding::Digest;
    use crate::encoding::json::parse_object;
    use crate::keys::PrivateKey;
    use crate::vector::{Extra, Pinner, Vector};

    #[test]
    fn whatever_it_reads_the_parser_reads_alike() {
        let plain = Pinner::new(PrivateKey::from_seed(&[1; 32]), "k", "m").unwrap();
        let full = (
            plain.clone().with_model_hash(Digest::of(b"w")),
            Extra::new().with("a", "").with("b", "}"),
        );
        for (pinner, extra) in [(plain, Extra::new()), full] {
            let pin = pinner.pin("a", Vector::F32(&[0.5; 10]), extra, UnixTime::from_seconds(0));
            let json = pin.unwrap().to_json().into_bytes();
            assert_eq!(members(&json), Some(parse_object(&json).unwrap()));
            let added = [
                &b""[..],
                b"\"",
                b"\\",
                b",",
                b":",
                b"{",
                b"}",
                b" ",
                b"0",
                b"-",
                b"+",
                b".",
                b"\n",
                b"\xc3",
            ];
            let overflow: &[u8] = b"99999999999999999999";
            for (at, added) in (0..json.len())
                .flat_map(|at| added.into_iter().chain([overflow]).map(move |one| (at, one)))
            {
                for kept in [&json[at..], &json[at + 1..], b""] {
                    let changed = [&json[..at], added, kept].concat();
                    if let Some(members) = members(&changed) {
                        assert_eq!(members, parse_object(&changed).unwrap());
                    }
                }
            }
        }
    }
}
