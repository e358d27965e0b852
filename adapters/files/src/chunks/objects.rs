//! The JSON objects of a file: one to a line, or the items of one array.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use pinproof_store::adapter::json::Members;

use super::{MAX_RECORD_BYTES, open_text};
use crate::{FileError, Problem};

pub(crate) struct Objects {
    input: BufReader<Box<dyn Read + Send>>,
    pub path: PathBuf,
    /// The line on which the last object started, and the one on which the next read does.
    line: u64,
    next_line: u64,
    /// In an array, the last byte that was read between its items.
    separator: Option<u8>,
}

impl Objects {
    /// A file of JSON Lines.
    pub fn of_lines(path: &Path) -> Result<Self, FileError> {
        let input = BufReader::new(open_text(path).map_err(|problem| problem.in_file(path))?);
        Ok(Self { input, path: path.into(), line: 1, next_line: 1, separator: None })
    }

    /// A file of JSON Lines, or of one array.
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let mut objects = Self::of_lines(path)?;
        if objects.peek().map_err(|error| Problem::from(error).in_file(path))? == Some(b'[') {
            objects.input.consume(1);
            objects.separator = Some(b'[');
        }
        Ok(objects)
    }

    /// Hands on the objects of the next line or item, and returns its length.
    pub fn next(
        &mut self,
        each: &mut dyn FnMut(Members<'_>) -> Result<(), Problem>,
    ) -> Result<Option<usize>, FileError> {
        let mut read = || {
            let bytes = if self.separator.is_some() { self.item()? } else { self.whole_line()? };
            self.next_line += bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
            if bytes.len() > MAX_RECORD_BYTES {
                return Err(Problem::TooLong);
            }
            // Files joined end to end can have a byte order mark on any line.
            let text = str::from_utf8(&bytes).map_err(|_| Problem::Encoding)?;
            let text = text.trim_start_matches('\u{feff}').trim_end();
            let mut objects = serde_json::Deserializer::from_str(text).into_iter();
            objects
                .try_for_each(|object| each(object.map_err(|error| malformed(&error, text))?))?;
            Ok(Some(bytes.len()).filter(|&length| length > 0))
        };
        read().map_err(|problem| problem.at_line(&self.path, self.line))
    }

    fn whole_line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.line = self.next_line;
        self.input.by_ref().take(MAX_RECORD_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
        Ok(line)
    }

    /// The array's next item, which is empty at its end. Only its extent is found here.
    fn item(&mut self) -> Result<Vec<u8>, Problem> {
        loop {
            let next = self.peek()?;
            self.line = self.next_line;
            match (self.separator, next) {
                (Some(b']'), None) => return Ok(Vec::new()),
                (Some(b'[' | b','), Some(b'{')) => break,
                (Some(b'[' | b'}'), Some(b']')) | (Some(b'}'), Some(b',')) => self.separator = next,
                _ => return Err(Problem::Array),
            }
            self.input.consume(1);
        }
        let (mut item, mut depth, mut is_quoted, mut is_escaped) = (Vec::new(), 0, false, false);
        for byte in self.input.by_ref().take(MAX_RECORD_BYTES as u64 + 1).bytes() {
            let byte = *item.push_mut(byte?);
            is_quoted ^= byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            depth += if is_quoted { 0 } else { i32::from(byte == b'{') - i32::from(byte == b'}') };
            if depth == 0 {
                break;
            }
        }
        self.separator = Some(b'}');
        Ok(item)
    }

    /// Passes over white space, and shows the byte after it.
    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.input.fill_buf()?.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() => {
                    self.next_line += u64::from(byte == b'\n');
                    self.input.consume(1);
                }
                other => return Ok(other),
            }
        }
    }
}

pub(super) fn malformed(error: &serde_json::Error, text: &str) -> Problem {
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let from_fault = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
    match ["NaN", "Infinity"].into_iter().find(|word| from_fault.starts_with(word)) {
        Some(word) => Problem::NotFinite(word),
        // The parser sees one object at a time, so its own line numbers start again.
        None => Problem::Json(
            error
                .to_string()
                .replace(" at line 1 column ", " at column ")
                .chars()
                .take(200)
                .collect(),
        ),
    }
}
