use std::{borrow::Cow, fmt};

use super::Hashed;
use crate::encoding::{Digest, nfc};

pub(super) fn digest(source: &str) -> Digest {
    digest_of(Hashed::later(source))
}

pub(super) fn digest_of(source: Hashed<&str>) -> Digest {
    // Text is nearly always in NFC, and hashing it first hides the wait for memory.
    let digest = source.digest();
    if source.is_plain {
        return digest;
    }
    match nfc(source.value) {
        Cow::Borrowed(_) => digest,
        Cow::Owned(normal) => Digest::of(normal.as_bytes()),
    }
}

/// A small change that turns a mismatched text into the signed one. The text still fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SourceHint {
    /// One has CRLF where the other has LF.
    LineEnds,
    /// One ends in a line end, or has space around it, and the other does not.
    Whitespace,
    /// The text starts with a byte order mark, which was not signed.
    ByteOrderMark,
}

impl SourceHint {
    pub(super) fn find(source: &str, signed: Digest) -> Option<Self> {
        let unix = source.replace("\r\n", "\n");
        let candidates = [
            (Self::LineEnds, unix.as_str()),
            (Self::LineEnds, &unix.replace('\n', "\r\n")),
            (Self::Whitespace, source.trim()),
            (Self::Whitespace, &format!("{source}\n")),
            (Self::ByteOrderMark, source.trim_start_matches('\u{feff}')),
        ];
        let explains = |text: &str| text != source && digest(text) == signed;
        candidates.iter().find(|(_, text)| explains(text)).map(|&(hint, _)| hint)
    }
}

impl fmt::Display for SourceHint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LineEnds => "only its line ends (CRLF and LF) differ",
            Self::Whitespace => "only a line end or space at its start or end differs",
            Self::ByteOrderMark => "only a byte order mark at its start differs",
        })
    }
}
