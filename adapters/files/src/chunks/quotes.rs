//! Finds stray quotes in a table, which the CSV parser would accept, joining rows or dropping the quotes.

use std::io::{self, BufReader, Read};
use std::mem;
use std::ops::RangeInclusive;

use crate::Problem;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    FieldStart,
    Unquoted,
    Quoted,
    /// After a quote in a quoted field, which either closes the field or is the first of two.
    AfterQuote,
}

/// What the header says about the rows.
pub(super) struct Layout {
    pub separator: u8,
    /// How many fields a row may have.
    pub widths: RangeInclusive<usize>,
    pub id_position: usize,
}

/// One line, as it would split if quotes meant nothing.
#[derive(Default)]
struct Line {
    separators: usize,
    has_text: bool,
    /// Whether its id has a digit, a small letter, a capital, a space, or anything else.
    id_shape: [bool; 5],
}

impl Line {
    fn push(&mut self, byte: u8, layout: &Layout) {
        if byte == layout.separator {
            self.separators += 1;
            return;
        }
        self.has_text |= !byte.is_ascii_whitespace();
        if self.separators == layout.id_position {
            self.id_shape[match byte {
                b'0'..=b'9' => 0,
                b'a'..=b'z' => 1,
                b'A'..=b'Z' => 2,
                b' ' => 3,
                _ => 4,
            }] = true;
        }
    }
}

#[derive(Default)]
struct Record {
    first_line: u64,
    /// How many of its lines would be whole rows, and whether some line would not.
    whole_rows: usize,
    has_partial_row: bool,
    id_shape: Option<[bool; 5]>,
    has_unlike_ids: bool,
    needed_quotes: bool,
}

impl Record {
    fn push(&mut self, line: &Line, layout: &Layout) {
        if !line.has_text {
            return;
        }
        self.has_unlike_ids |= *self.id_shape.get_or_insert(line.id_shape) != line.id_shape;
        match layout.widths.contains(&(line.separators + 1)) {
            true => self.whole_rows += 1,
            false => self.has_partial_row = true,
        }
    }

    /// Whether it reads as well as several rows, of which one starts a text with a quote and one ends with it.
    fn is_ambiguous(&self) -> bool {
        self.whole_rows > 1 && !self.has_partial_row
    }
}

/// The first fault in the rows that start at the byte `start`, with its line.
///
/// An ambiguous record passes as one row only if its lines' ids would be unlike each other, and the file's other
/// values show that its writer quotes them.
pub(super) fn find_fault(
    text: impl Read,
    start: u64,
    layout: &Layout,
) -> io::Result<Option<(u64, Problem)>> {
    let mut unquoted = Line::default();
    let (mut place, mut line, mut opened_on) = (Place::FieldStart, 1, 1);
    let (mut record, mut first_ambiguous, mut is_quoting) = (Record::default(), None, false);
    for (position, byte) in (0..).zip(BufReader::new(text.chain(&b"\n"[..])).bytes()) {
        let byte = byte?;
        let is_line_end = matches!(byte, b'\r' | b'\n');
        if position >= start {
            match is_line_end {
                true => record.push(&mem::take(&mut unquoted), layout),
                false => unquoted.push(byte, layout),
            }
            let ends_field = is_line_end || byte == layout.separator;
            place = match (place, byte) {
                (Place::FieldStart, b'"') => {
                    opened_on = line;
                    Place::Quoted
                }
                (Place::Quoted, b'"') => Place::AfterQuote,
                (Place::Quoted, _) | (Place::AfterQuote, b'"') => {
                    record.needed_quotes |= ends_field || byte == b'"';
                    Place::Quoted
                }
                _ if ends_field => Place::FieldStart,
                (Place::AfterQuote, _) => return Ok(Some((opened_on, Problem::StrayQuote))),
                _ => Place::Unquoted,
            };
        }
        line += u64::from(byte == b'\n');
        if position < start || (is_line_end && place != Place::Quoted) {
            if record.is_ambiguous() && !record.has_unlike_ids {
                return Ok(Some((record.first_line, Problem::AmbiguousQuote)));
            } else if record.is_ambiguous() {
                first_ambiguous.get_or_insert(record.first_line);
            } else {
                is_quoting |= record.needed_quotes;
            }
            record = Record { first_line: line, ..Record::default() };
        }
    }
    Ok(first_ambiguous.filter(|_| !is_quoting).map(|line| (line, Problem::AmbiguousQuote)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(rows: &str) -> Option<(u64, bool)> {
        let text = format!("id,text\n{rows}");
        let layout = Layout { separator: b',', widths: 2..=3, id_position: 0 };
        let found = find_fault(text.as_bytes(), 8, &layout).unwrap();
        found.map(|(line, problem)| (line, matches!(problem, Problem::StrayQuote)))
    }

    #[test]
    fn a_quote_that_would_join_rows_or_be_dropped_is_found_on_its_line() {
        assert_eq!(fault("a,ok\nb,\"Hello\nc,he said \"hi\n"), Some((3, true)));
        assert_eq!(fault("a,\"Hello\" she said"), Some((2, true)));
        assert_eq!(fault("a,ok\r\n\r\nb,\"Hello\r\nc,d\r\ne,it is 5\""), Some((4, false)));
        assert_eq!(fault("1,\"a, b\"\n2,\"Hello\n \n3,5\",\n"), Some((3, false)));
    }

    #[test]
    fn what_a_csv_writer_makes_has_no_fault() {
        for rows in [
            "a,it is 5\" long\nb,say \"hi\"\n",
            "a,\"one\ntwo\"\nb,\"\"\nc,\"\"\"\"",
            "a,\"one\nTwo, three\"\nb,\"four, five\"\n",
        ] {
            assert_eq!(fault(rows), None, "{rows}");
        }
    }
}
