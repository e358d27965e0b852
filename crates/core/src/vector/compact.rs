//! A quick reader for pins as signers store them: printable ASCII, with no escape and no space.
//!
//! It only finds the members, and gives up on anything unusual. The general parser then has the last word,
//! and every rule about the members' values is applied after either.

use super::wire::{Entries, Members, Text};
use crate::encoding::all_bytes;

pub(super) fn members(json: &[u8]) -> Option<Members<'_>> {
    let text = str::from_utf8(json).ok()?;
    if !all_bytes(text, |byte| matches!(byte, b' '..=b'~') & (byte != b'\\')) {
        return None;
    }
    let (mut texts, mut numbers, mut extra) = ([None; 8], [None; 2], None);
    let mut rest = Cursor(text);
    rest.object(|rest, name| {
        let position = match name {
            "v" => return set_once(&mut numbers[0], rest.number()?),
            "vec_dim" => return set_once(&mut numbers[1], rest.number()?),
            "extra" => return set_once(&mut extra, rest.entries()?),
            "kid" => 0,
            "model" => 1,
            "model_hash" => 2,
            "source_hash" => 3,
            "vec_hash" => 4,
            "vec_dtype" => 5,
            "ts" => 6,
            "sig" => 7,
            _ => return None,
        };
        set_once(&mut texts[position], rest.string()?)
    })?;
    let [kid, model, model_hash, source_hash, vec_hash, vec_dtype, ts, sig] =
        texts.map(|text| text.map(|text| Text(text.into())));
    let members = Members {
        v: numbers[0]?.into(),
        kid: kid?,
        model: model?,
        model_hash,
        source_hash: source_hash?,
        vec_hash: vec_hash?,
        vec_dtype: vec_dtype?,
        vec_dim: numbers[1]?.into(),
        ts: ts?,
        extra: extra.unwrap_or_default(),
        sig: sig?,
    };
    rest.0.is_empty().then_some(members)
}

fn set_once<T>(slot: &mut Option<T>, value: T) -> Option<()> {
    slot.replace(value).is_none().then_some(())
}

/// What has not been read yet.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn skip(&mut self, mark: char) -> Option<()> {
        self.0 = self.0.strip_prefix(mark)?;
        Some(())
    }

    fn string(&mut self) -> Option<&'a str> {
        self.skip('"')?;
        let (string, rest) = self.0.split_at(memchr::memchr(b'"', self.0.as_bytes())?);
        self.0 = &rest[1..];
        Some(string)
    }

    fn number(&mut self) -> Option<u32> {
        let (digits, rest) =
            self.0.split_at(self.0.bytes().position(|byte| !byte.is_ascii_digit())?);
        self.0 = rest;
        digits.parse().ok().filter(|_| !digits.starts_with('0'))
    }

    fn entries(&mut self) -> Option<Entries> {
        let mut entries = Vec::with_capacity(2);
        self.object(|rest, key| {
            rest.string().map(|value| entries.push((key.into(), value.into())))
        })?;
        Some(Entries(entries))
    }

    /// An object that is not empty. `value` reads what follows each name.
    fn object(&mut self, mut value: impl FnMut(&mut Self, &'a str) -> Option<()>) -> Option<()> {
        self.skip('{')?;
        loop {
            let name = self.string()?;
            self.skip(':')?;
            value(self, name)?;
            if self.skip(',').is_none() {
                return self.skip('}');
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::UnixTime;
    use crate::encoding::Digest;
    use crate::encoding::json::parse_object;
    use crate::keys::PrivateKey;
    use crate::vector::{Extra, Pinner, Scope, Vector};

    #[test]
    fn whatever_it_reads_the_general_parser_reads_alike() {
        let pinner = Pinner::new(PrivateKey::from_seed(&[1; 32]), "k", "m").unwrap();
        let extra = Extra::new().bind(Scope::Record, "a,b:{c}").with("k", "");
        let pin = |pinner: Pinner, extra| {
            pinner
                .pin("t", Vector::F32(&[1.0; 10]), extra, UnixTime::from_seconds(0))
                .unwrap()
                .to_json()
        };
        let pins = [
            pin(pinner.clone(), Extra::new()),
            pin(pinner.with_model_hash(Digest::of(b"")), extra),
        ];
        let pieces = [
            "",
            " ",
            "\"",
            "\\",
            "\\u0061",
            ",",
            ":",
            "{",
            "}",
            "0",
            "7",
            "99999999999",
            "-",
            "+",
            ".0",
            "e1",
            "\n",
            "\0",
            "\x7f",
            "é",
            "null",
            r#","v":2"#,
            r#","kid":"k""#,
            r#","x":"y""#,
            r#","extra":{}"#,
            r#","extra":{"a":"b"}"#,
        ];
        let (mut read, mut passed_on) = (0, 0);
        for pin in pins {
            assert!(members(pin.as_bytes()).is_some());
            for (at, cut) in (0..=pin.len()).flat_map(|at| [0, 1, 2, 10].map(|cut| (at, cut))) {
                for piece in pieces {
                    let changed =
                        [&pin[..at], piece, pin.get(at + cut..).unwrap_or_default()].concat();
                    let Some(quick) = members(changed.as_bytes()) else {
                        passed_on += 1;
                        continue;
                    };
                    assert_eq!(Some(quick), parse_object(changed.as_bytes()).ok(), "{changed}");
                    read += 1;
                }
            }
        }
        assert!(read > 10_000 && passed_on > 10_000);
    }
}
