//! CSV, with a comma, semicolon, tab or bar between fields. Every value is text.

use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use csv::{ByteRecord, StringRecord};
use pinproof_io::csv::{Dialect, MAX_TITLE_ROWS, is_blank, is_same_name, reader, sniff};
use pinproof_store::{BoxError, Columns, Rows};

use super::{BATCH_BYTES, BATCH_ROWS, Format, MAX_COLUMNS, MAX_RECORD_BYTES, open_text, quotes};
use crate::{FileError, Problem};

/// A last line that no text can hold. The parser closes an open quote at the end of its input
/// silently, and so would take many rows for one text: then this line goes missing.
const END_MARK: &[u8] = b"\n\xff\n";

#[derive(Clone)]
pub(super) struct Delimited {
    separator: u8,
    title_rows: usize,
    /// The number of fields in the header, and how many of them reach to its last name.
    width: usize,
    named_width: usize,
    /// The position in a row of each column of `schema`.
    positions: Vec<usize>,
    schema: SchemaRef,
    rows: u64,
}

impl Delimited {
    /// `start` is the first part of the file.
    pub fn infer(path: &Path, start: &[u8], columns: &Columns) -> Result<Self, FileError> {
        let Dialect { separator, title_rows } = sniff(start, &[&columns.id, &columns.text]);
        if title_rows > MAX_TITLE_ROWS {
            return Err(Problem::TitleRows(title_rows).in_file(path));
        }
        let mut records = Records::open(path, separator)?;
        let header = records.header(title_rows)?;
        if header.len() > MAX_COLUMNS {
            return Err(Problem::TooManyColumns.in_file(path));
        }
        // Such a space may or may not be part of each text, and the text's bytes are signed.
        if header.len() > 1 && header.iter().skip(1).all(|name| name.starts_with(' ')) {
            return Err(records.error(Problem::SpaceAfterSeparator));
        }
        let names: Vec<_> = header.iter().map(str::trim).collect();
        let mut is_used: Vec<_> = names.iter().map(|name| !name.is_empty()).collect();
        let (width, named_width) = (
            names.len(),
            is_used.iter().rposition(|&named| named).map_or(0, |position| position + 1),
        );
        let (mut rows, first_row) = (0, records.parser.position().byte());
        while let Some(row) = records.row(named_width, width)? {
            is_used.iter_mut().zip(&row).for_each(|(used, value)| *used |= !value.is_empty());
            rows += 1;
        }
        let id_position =
            names.iter().position(|name| is_same_name(name, &columns.id)).unwrap_or(0);
        let layout = quotes::Layout { separator, widths: named_width..=width, id_position };
        let fault =
            open_text(path).and_then(|text| Ok(quotes::find_fault(text, first_row, &layout)?));
        if let Some((line, problem)) = fault.map_err(|problem| problem.in_file(path))? {
            return Err(problem.at_line(path, line));
        }
        // Spreadsheets add columns with neither a name nor a value.
        let positions: Vec<_> = (0..width).filter(|&position| is_used[position]).collect();
        let field = |&position: &usize| match names[position] {
            "" => Field::new(format!("column_{}", position + 1), DataType::Utf8, true),
            name => Field::new(name, DataType::Utf8, true),
        };
        let schema = Arc::new(Schema::new(positions.iter().map(field).collect::<Vec<_>>()));
        Ok(Self { separator, title_rows, width, named_width, positions, schema, rows })
    }

    fn next_batch(&self, records: &mut Records) -> Result<Option<RecordBatch>, BoxError> {
        let mut columns: Vec<_> = self.positions.iter().map(|_| StringBuilder::new()).collect();
        let (mut rows, mut bytes) = (0, 0);
        while rows < BATCH_ROWS
            && bytes < BATCH_BYTES
            && let Some(row) = records.row(self.named_width, self.width)?
        {
            for (column, &position) in columns.iter_mut().zip(&self.positions) {
                column.append_value(row.get(position).unwrap_or_default());
            }
            (rows, bytes) = (rows + 1, bytes + row.as_slice().len());
        }
        if rows == 0 {
            return Ok(None);
        }
        let columns = columns.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef);
        Ok(Some(RecordBatch::try_new(self.schema.clone(), columns.collect())?))
    }
}

impl Format for Delimited {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn read(&self, path: &Path) -> Result<Rows, FileError> {
        let (format, mut records) = (self.clone(), Records::open(path, self.separator)?);
        records.header(self.title_rows)?;
        Ok(Box::new(std::iter::from_fn(move || format.next_batch(&mut records).transpose())))
    }
}

/// Fails once it has handed out more than a record may take.
struct LimitedReader {
    input: Box<dyn Read + Send>,
    used: usize,
}

impl Read for LimitedReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.used > MAX_RECORD_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.input.read(into).inspect(|count| self.used += count)
    }
}

/// The records of a file that are not blank.
struct Records {
    parser: csv::Reader<LimitedReader>,
    path: PathBuf,
    /// Where the parser stood before the last record.
    start: u64,
}

impl Records {
    fn open(path: &Path, separator: u8) -> Result<Self, FileError> {
        let input =
            Box::new(open_text(path).map_err(|problem| problem.in_file(path))?.chain(END_MARK));
        Ok(Self {
            parser: reader(LimitedReader { input, used: 0 }, separator),
            path: path.into(),
            start: 0,
        })
    }

    fn header(&mut self, title_rows: usize) -> Result<StringRecord, FileError> {
        for _ in 0..title_rows {
            self.next()?;
        }
        self.next()?.ok_or_else(|| Problem::Empty.in_file(&self.path))
    }

    /// The next row, which has at least `min_fields` fields and no value past the first `max_fields`.
    fn row(
        &mut self,
        min_fields: usize,
        max_fields: usize,
    ) -> Result<Option<StringRecord>, FileError> {
        match self.next()? {
            Some(row)
                if row.len() < min_fields
                    || row.iter().skip(max_fields).any(|value| !value.trim().is_empty()) =>
            {
                Err(self.error(Problem::FieldCount { found: row.len(), expected: max_fields }))
            }
            row => Ok(row),
        }
    }

    fn next(&mut self) -> Result<Option<StringRecord>, FileError> {
        let mut record = ByteRecord::new();
        while self.read(&mut record)? {
            if record.as_slice().ends_with(END_MARK) {
                return Err(self.error(Problem::UnclosedQuote));
            }
            let is_end =
                record.as_slice() == END_MARK.trim_ascii() && !self.read(&mut ByteRecord::new())?;
            if !is_end && !is_blank(&record) {
                let text = StringRecord::from_byte_record(record);
                return text.map(Some).map_err(|_| self.error(Problem::Encoding));
            }
        }
        Ok(None)
    }

    fn read(&mut self, record: &mut ByteRecord) -> Result<bool, FileError> {
        self.parser.get_mut().used = 0;
        self.start = self.parser.position().byte();
        let found = self.parser.read_byte_record(record).map_err(|error| match error.kind() {
            csv::ErrorKind::Io(io) if io.kind() == io::ErrorKind::FileTooLarge => Problem::TooLong,
            _ => Problem::Io(error.into()),
        });
        found.map_err(|problem| self.error(problem))
    }

    /// Counts the lines again, since the parser's count stops short of blank lines, and of the LF
    /// in a CRLF.
    fn error(&self, problem: Problem) -> FileError {
        let Ok(text) = open_text(&self.path) else { return problem.in_file(&self.path) };
        let bytes = (0..).zip(BufReader::new(text).bytes().map_while(Result::ok));
        let above = bytes
            .take_while(|&(position, byte)| position < self.start || matches!(byte, b'\r' | b'\n'));
        problem.at_line(&self.path, above.filter(|&(_, byte)| byte == b'\n').count() as u64 + 1)
    }
}
