//! Text as a model reads it, less what would hide it from a pattern.

use std::borrow::Cow;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use pinproof_core::encoding::Printable;
use regex::bytes::Regex;
use unicode_normalization::char::{decompose_compatible, is_combining_mark};

use super::pattern;

/// The tag characters mirror ASCII, and show as nothing.
const TAGS: u32 = 0xe0000;
const GREEK_AND_CYRILLIC: std::ops::Range<u32> = 0x370..0x530;

static INVISIBLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\A(?u:\p{Default_Ignorable_Code_Point})"));
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"&#[0-9]{1,7};|&#[xX][0-9a-fA-F]{1,6};|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\[nrt]|&(?:nbsp|lt|gt);|(?:%[0-9a-fA-F]{2})+",
    )
});
/// The Latin letter that each looks like, by Unicode's table of confusables.
static CONFUSABLES: LazyLock<Vec<Option<char>>> = LazyLock::new(|| {
    let latin = |c: char| match unicode_security::skeleton(&c.to_string()).collect::<Vec<_>>()[..] {
        [like] if like.is_ascii_alphabetic() => Some(like),
        _ => None,
    };
    // Small letters first, since the table takes a capital I for an l.
    let either = |c: char| c.to_lowercase().chain(c.to_uppercase()).find_map(latin);
    GREEK_AND_CYRILLIC.map(|code| char::from_u32(code).and_then(either)).collect()
});

/// `text` with no invisible characters or accents, and with Latin letters for those that look like them.
pub(super) fn fold_unicode(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut folded = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        match u32::from(c) {
            0..0x80 => folded.push(c),
            code @ 0xe0020..0xe007f => folded.extend(char::from_u32(code - TAGS)),
            0x2018 | 0x2019 => folded.push('\''),
            _ if INVISIBLE.is_match(&text.as_bytes()[at..at + c.len_utf8()]) => {}
            _ => decompose_compatible(c, |part| {
                let index = u32::from(part).wrapping_sub(GREEK_AND_CYRILLIC.start) as usize;
                let like = CONFUSABLES.get(index).copied().flatten();
                folded.extend(
                    Some(like.unwrap_or(part)).filter(|&letter| !is_combining_mark(letter)),
                );
            }),
        }
    }
    folded.into()
}

/// `text` with an escape for each character that shows as nothing, or that could move another.
pub fn reveal(text: &str) -> String {
    let is_hidden = |c: char| {
        Printable::escapes(c)
            || (!c.is_ascii()
                && (c.is_whitespace() || INVISIBLE.is_match(c.to_string().as_bytes())))
    };
    text.chars()
        .map(|c| if is_hidden(c) { c.escape_unicode().to_string() } else { c.into() })
        .collect()
}

/// `text` with the escapes of URLs, HTML and string literals undone, if it has any.
pub(super) fn unescaped(text: &str) -> Option<String> {
    let (mut normalized, mut done) = (String::new(), 0);
    for found in ESCAPE.find_iter(text.as_bytes()) {
        let escape = text[found.range()].trim_end_matches(';');
        let code = match escape.as_bytes() {
            [b'&', b'#', b'x' | b'X', ..] => u32::from_str_radix(&escape[3..], 16).ok(),
            [b'&', b'#', ..] => escape[2..].parse().ok(),
            [b'\\', b'u' | b'x', ..] => u32::from_str_radix(&escape[2..], 16).ok(),
            b"&lt" => Some('<'.into()),
            b"&gt" => Some('>'.into()),
            _ => None,
        };
        normalized.push_str(&text[done..found.start()]);
        match code.and_then(char::from_u32) {
            None if escape.starts_with('%') => {
                normalized.push_str(&percent_decode_str(escape).decode_utf8_lossy())
            }
            c => normalized.push(c.unwrap_or(' ')),
        }
        done = found.end();
    }
    (done > 0).then(|| normalized + &text[done..])
}

/// `text` in lower case, with letters for the digits that stand for them, and one space between words.
pub(super) fn words(text: &str) -> Vec<u8> {
    static NORMAL_FORMS: LazyLock<[u8; 256]> = LazyLock::new(|| {
        std::array::from_fn(|byte| match byte as u8 {
            digit @ b'0'..=b'9' => b"oi2eas6t89"[usize::from(digit - b'0')],
            0..=b' ' | b'*' | b'_' | b'`' | b'"' | b'+' | b',' | b'-' => b' ',
            other => other.to_ascii_lowercase(),
        })
    });
    let (table, mut last) = (&*NORMAL_FORMS, 0);
    filter_bytes(text.as_bytes(), |byte| {
        let normalized = table[usize::from(byte)];
        (normalized, (std::mem::replace(&mut last, normalized) != b' ') | (normalized != b' '))
    })
}

/// As `filter_map`, but with no branch for prose to mispredict.
pub(super) fn filter_bytes(bytes: &[u8], mut map: impl FnMut(u8) -> (u8, bool)) -> Vec<u8> {
    let (mut kept, mut length) = (vec![0; bytes.len()], 0);
    for &byte in bytes {
        let (mapped, is_kept) = map(byte);
        kept[length] = mapped;
        length += usize::from(is_kept);
    }
    kept.truncate(length);
    kept
}
