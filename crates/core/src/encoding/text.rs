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
    // No document holds a NUL, and UTF-16 with no mark is full of them.
    decode(bytes).filter(|text| !text.contains('\0')).ok_or(NotText)
}

#[cfg(not(target_family = "wasm"))]
fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then_some(text)
}

#[cfg(target_family = "wasm")]
use decode_without_tables as decode;

/// The library would bring the tables of every encoding that it knows, which are 130 KB compressed.
#[cfg(any(target_family = "wasm", test))]
fn decode_without_tables(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let utf16 = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, []) = units.as_chunks() else { return None };
        char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).collect()
    };
    match bytes {
        [0xff, 0xfe, units @ ..] => utf16(units, u16::from_le_bytes),
        [0xfe, 0xff, units @ ..] => utf16(units, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, text @ ..] | text => str::from_utf8(text).ok().map(Cow::Borrowed),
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

#[test]
fn text_is_decoded_alike_with_the_library_and_without() {
    let marks: [&[u8]; 4] = [b"", b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf"];
    let texts: [&[u8]; 7] =
        [b"", b"a", b"a\0", b"\xc3\xa9", b"\xd8\xd8", b"\xd8\xd8\xdc\xdc", b"\xef\xbb\xbfa"];
    for bytes in marks.iter().flat_map(|mark| texts.map(|text| [mark, text].concat())) {
        assert_eq!(decode_without_tables(&bytes), decode(&bytes), "{bytes:x?}");
    }
}
