use std::fmt::{self, Write};

use super::all_bytes;

/// Shows untrusted text so that it cannot move the cursor, forge a line or reorder its neighbours.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a> {
    text: &'a str,
    limit: usize,
    quoted: bool,
}

impl<'a> Printable<'a> {
    /// All of `text`.
    pub fn new(text: &'a str) -> Self {
        Self { text, limit: usize::MAX, quoted: false }
    }

    /// A value within a sentence: in double quotes, and cut at 120 characters.
    pub fn quoted(text: &'a str) -> Self {
        Self { text, limit: 120, quoted: true }
    }

    /// Shows at most `limit` characters, then an ellipsis.
    pub fn cut(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Whether `c` is one of the characters that are shown as an escape.
    pub fn escapes(c: char) -> bool {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    }
}

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = if self.quoted { "\"" } else { "" };
        f.write_str(quote)?;
        let is_plain = |byte| matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\');
        if self.text.len() <= self.limit && all_bytes(self.text, is_plain) {
            return f.write_str(self.text).and_then(|()| f.write_str(quote));
        }
        let mut chars = self.text.chars();
        for c in chars.by_ref().take(self.limit) {
            if Self::escapes(c) || (self.quoted && matches!(c, '"' | '\\')) {
                write!(f, "{}", c.escape_default())?;
            } else {
                f.write_char(c)?;
            }
        }
        if chars.next().is_some() {
            f.write_char('…')?;
        }
        f.write_str(quote)
    }
}
