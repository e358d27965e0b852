//! Finds stray quotes in a table, which the CSV parser would accept, joining rows or dropping the quotes.

use std::io::{self, BufReader, Read};

use crate::Problem;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    FieldStart,
    Unquoted,
    Quoted,
    /// After a quote in a quoted field, which either closes the field or is the first of two.
    AfterQuote,
}

/// The lines of one record, as they would split if quotes meant nothing.
#[derive(Default)]
struct Record {
    first_line: u64,
    /// The separators and the other bytes of the line so far.
    separators: usize,
    other_bytes: usize,
    /// How many of its lines would be whole rows, and whether some line would not.
    whole_rows: usize,
    has_partial_row: bool,
    needed_quotes: bool,
}

impl Record {
    fn end_line(&mut self, width: usize) {
        match (self.separators, self.other_bytes) {
            (0, 0) => {}
            (separators, _) if separators + 1 == width => self.whole_rows += 1,
            _ => self.has_partial_row = true,
        }
        (self.separators, self.other_bytes) = (0, 0);
    }

    /// Whether it reads as well as several rows, of which one starts a text with a quote and one ends with it.
    fn is_ambiguous(&self) -> bool {
        self.whole_rows > 1 && !self.has_partial_row
    }
}

/// The first fault in the rows that start at the byte `start`, with its line. The header has `width` fields.
pub(super) fn find_fault(
    text: impl Read,
    start: u64,
    separator: u8,
    width: usize,
) -> io::Result<Option<(u64, Problem)>> {
    let (mut place, mut line, mut opened_on) = (Place::FieldStart, 1, 1);
    let (mut record, mut first_ambiguous, mut is_quoting) = (Record::default(), None, false);
    for (position, byte) in (0..).zip(BufReader::new(text.chain(&b"\n"[..])).bytes()) {
        let byte = byte?;
        let is_line_end = matches!(byte, b'\r' | b'\n');
        if position >= start {
            match byte {
                _ if is_line_end => record.end_line(width),
                _ if byte == separator => record.separators += 1,
                _ => record.other_bytes += 1,
            }
            let ends_field = is_line_end || byte == separator;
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
            if record.is_ambiguous() {
                first_ambiguous.get_or_insert(record.first_line);
            } else {
                is_quoting |= record.needed_quotes;
            }
            record = Record { first_line: line, ..Record::default() };
        }
    }
    // A program that quotes one text properly quotes them all.
    Ok(first_ambiguous.filter(|_| !is_quoting).map(|line| (line, Problem::AmbiguousQuote)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(rows: &str) -> Option<(u64, bool)> {
        let text = format!("id,text\n{rows}");
        let found = find_fault(text.as_bytes(), 8, b',', 2).unwrap();
        found.map(|(line, problem)| (line, matches!(problem, Problem::StrayQuote)))
    }

    #[test]
    fn a_quote_that_would_join_rows_or_be_dropped_is_found_on_its_line() {
        assert_eq!(fault("a,ok\nb,\"Hello\nc,he said \"hi\n"), Some((3, true)));
        assert_eq!(fault("a,\"Hello\" she said"), Some((2, true)));
        assert_eq!(fault("a,ok\r\n\r\nb,\"Hello\r\nc,d\r\ne,it is 5\""), Some((4, false)));
    }

    #[test]
    fn what_a_csv_writer_makes_has_no_fault() {
        for rows in [
            "a,it is 5\" long\nb,say \"hi\"\n",
            "a,\"one\ntwo\"\nb,\"\"\nc,\"\"\"\"",
            "a,\"one\ntwo, three\"\nb,\"four, five\"\n",
        ] {
            assert_eq!(fault(rows), None, "{rows}");
        }
    }
}
