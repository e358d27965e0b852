use std::borrow::Cow;

use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

/// Bytes that [`decode_text`] cannot read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not text in UTF-8, or in UTF-16 with a byte order mark")]
#[non_exhaustive]
pub struct NotText;

/// Reads a small document as editors and shells save it: UTF-8, or UTF-16 with a byte order mark.
///
/// Not for signed text, where every byte counts.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let utf16 = |body: &[u8], unit: fn([u8; 2]) -> u16| match body.as_chunks() {
        (pairs, []) => char::decode_utf16(pairs.iter().copied().map(unit))
            .collect::<Result<String, _>>()
            .map(Cow::Owned)
            .map_err(|_| NotText),
        _ => Err(NotText),
    };
    match bytes {
        [0xff, 0xfe, body @ ..] => utf16(body, u16::from_le_bytes),
        [0xfe, 0xff, body @ ..] => utf16(body, u16::from_be_bytes),
        // UTF-16 with no mark, which is valid UTF-8 for as long as it is in ASCII.
        [0, ..] | [_, 0, ..] => Err(NotText),
        [0xef, 0xbb, 0xbf, body @ ..] | body => {
            str::from_utf8(body).map(Cow::Borrowed).map_err(|_| NotText)
        }
    }
}

/// `text` in Unicode normal form C, copied only when it may differ.
pub(crate) fn nfc(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc_quick(text.chars()) == IsNormalized::Yes {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(text.nfc().collect())
    }
}

/// Whether every byte passes. With no early exit, the loop is compiled to vector instructions.
pub(crate) fn all_bytes(text: &str, passes: impl Fn(u8) -> bool) -> bool {
    text.bytes().fold(true, |all, byte| all & passes(byte))
}
