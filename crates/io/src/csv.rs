//! Finds the separator and the header of a table in text.

use std::io::Read;

use csv::{ByteRecord, Reader, ReaderBuilder};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// A header is looked for below this many rows of titles.
pub const MAX_TITLE_ROWS: usize = 20;

/// How a table is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// A comma, a semicolon, a tab or a bar.
    pub separator: u8,
    /// The rows above the header that are not blank. It can be over [`MAX_TITLE_ROWS`], for an error.
    pub title_rows: usize,
}

/// The dialect in which a row of `start` names the most of the `wanted` columns. If none names any,
/// the one in which the first row has the most fields.
pub fn sniff(start: &[u8], wanted: &[&str]) -> Dialect {
    let (mut best, mut best_score) = (Dialect { separator: SEPARATORS[0], title_rows: 0 }, (0, 0));
    for separator in SEPARATORS {
        let records = reader(start, separator).into_byte_records().map_while(Result::ok);
        let records = records.filter(|record| !is_blank(record)).enumerate();
        for (above, record) in records.take(if wanted.is_empty() { 1 } else { usize::MAX }) {
            let has = |name: &&&str| {
                record.iter().any(|cell| is_same_name(&String::from_utf8_lossy(cell), name))
            };
            let named = wanted.iter().filter(has).count();
            let score = (named, if above == 0 { record.len() } else { 0 });
            // So far down, only a row that is plainly the header counts.
            let counts = above <= MAX_TITLE_ROWS || (named, best_score.0) == (wanted.len(), 0);
            if counts && score > best_score {
                (best, best_score) = (Dialect { separator, title_rows: above }, score);
            }
        }
    }
    best
}

/// A reader that takes every row as it is, the header too.
pub fn reader<R: Read>(input: R, separator: u8) -> Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(input)
}

/// Whether a row holds nothing but separators and spaces.
pub fn is_blank(record: &ByteRecord) -> bool {
    record.as_slice().trim_ascii().is_empty()
}

/// Whether a header, as somebody typed it, names the column `wanted`.
pub fn is_same_name(header: &str, wanted: &str) -> bool {
    header.trim().to_lowercase() == wanted.trim().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wanted_names_decide_and_then_the_number_of_fields() {
        for (text, wanted, separator, title_rows) in [
            ("Export, May, 2026\n\n ID ;Text\na;b", &["id", "text"][..], b';', 1),
            ("id\ttext\ta, b, c, d\n", &["id", "text"], b'\t', 0),
            ("\"a,b,c\"|d\n1|2", &[], b'|', 0),
            ("a,b;c\n", &[], b',', 0),
            ("", &[], b',', 0),
        ] {
            assert_eq!(sniff(text.as_bytes(), wanted), Dialect { separator, title_rows }, "{text}");
        }
    }
}
