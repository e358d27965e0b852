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
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // No document holds a NUL, and UTF-16 with no mark is full of them.
    if is_malformed || text.contains('\0') { Err(NotText) } else { Ok(text) }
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
