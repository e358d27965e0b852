//! The two kinds of JSON Lines that go with a seal: its row list, and the entries of its log.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read, Write};

use pinproof_core::encoding::Digest;
use pinproof_core::seal::{RowChange, Seal};
use pinproof_core::vector::RowHash;
use serde::{Deserialize, Serialize};

use super::source::{Part, Source};
use crate::Error;

const MAX_ROW_BYTES: usize = 1 << 20;
const MAX_ENTRY_LINE_BYTES: usize = MAX_ROW_BYTES + 1024;

#[derive(Serialize, Deserialize)]
struct Row<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    hash: RowHash,
}

/// A row's line in the list.
pub(crate) fn row_line(id: &str, hash: RowHash) -> Result<String, Error> {
    let line = serde_json::to_string(&Row { id: id.into(), hash }).map_err(Error::store)?;
    match line.len() < MAX_ROW_BYTES - 2 {
        true => Ok(line),
        false => Err(Error::Unsealable("a row's id is over 1 MiB")),
    }
}

struct Lines<'a> {
    reader: Box<dyn BufRead + 'a>,
    /// What the file is, for messages.
    name: String,
    max_bytes: usize,
    line: Vec<u8>,
    number: u64,
}

impl<'a> Lines<'a> {
    fn open(source: &'a Source, part: Part) -> Result<Self, String> {
        let (name, max_bytes) = match part {
            Part::Entry(sequence) => (format!("entry {sequence} of the log"), MAX_ENTRY_LINE_BYTES),
            _ => ("the row list".into(), MAX_ROW_BYTES),
        };
        let file = source.open(part).map_err(|error| format!("{name} cannot be read: {error}"))?;
        let file = file.ok_or_else(|| format!("{name} is not beside the seal"))?;
        let reader = Box::new(BufReader::new(pinproof_io::utf8_reader(file)));
        Ok(Self { reader, name, max_bytes, line: Vec::new(), number: 0 })
    }

    /// Moves to the next line that is not blank, if there is one.
    fn advance(&mut self) -> Result<bool, String> {
        let Self { reader, name, max_bytes, line, number } = self;
        loop {
            line.clear();
            *number += 1;
            let read = reader.take(*max_bytes as u64 + 1).read_until(b'\n', line);
            match read.map_err(|error| format!("{name} cannot be read: {error}"))? {
                0 => return Ok(false),
                length if length > *max_bytes => {
                    return Err(format!("line {number} of {name} is over 1 MiB"));
                }
                _ if line.trim_ascii().is_empty() => {}
                _ => return Ok(true),
            }
        }
    }

    fn next<'b, T: Deserialize<'b>>(&'b mut self) -> Result<Option<T>, String> {
        if !self.advance()? {
            return Ok(None);
        }
        serde_json::from_slice(self.line.trim_ascii()).map(Some).map_err(|why| self.malformed(why))
    }

    fn malformed(&self, why: impl std::fmt::Display) -> String {
        format!("line {} of {} is malformed: {why}", self.number, self.name)
    }
}

/// Hands on each row of a list. Nothing says yet that it is the right one.
pub(crate) fn read_list(
    source: &Source,
    part: Part,
    mut visit: impl FnMut(&str, RowHash) -> Result<(), String>,
) -> Result<(), String> {
    let mut lines = Lines::open(source, part)?;
    while let Some(Row { id, hash }) = lines.next()? {
        visit(&id, hash)?;
    }
    Ok(())
}

/// An entry of the log, of which only the seal has been read. Nothing has verified it.
pub(crate) struct Entry<'a> {
    pub seal: Seal,
    rest: Lines<'a>,
}

impl<'a> Entry<'a> {
    pub fn open(source: &'a Source, sequence: u64) -> Result<Self, String> {
        let mut rest = Lines::open(source, Part::Entry(sequence))?;
        rest.advance()?;
        let seal = Seal::parse(&rest.line).map_err(|why| rest.malformed(why))?;
        match seal.sequence() == sequence {
            true => Ok(Self { seal, rest }),
            false => Err(rest.malformed("its seal has another number")),
        }
    }

    /// The entries from that of `newest` backwards, for as long as each is the one that the last named.
    pub fn chain(source: &'a Source, newest: &Seal) -> impl Iterator<Item = Self> + use<'a> {
        let mut next: Option<(u64, Digest)> = Some((newest.sequence(), newest.hash()));
        std::iter::from_fn(move || {
            let (sequence, hash) = next.take()?;
            let entry = Self::open(source, sequence).ok().filter(|one| one.seal.hash() == hash)?;
            next = entry.seal.previous().map(|previous| (sequence - 1, previous));
            Some(entry)
        })
    }

    /// The changes that its seal names.
    pub fn changes(mut self) -> Result<Vec<RowChange>, String> {
        let mut changes = Vec::<RowChange>::new();
        while changes.len() as u64 <= self.seal.changed()
            && let Some(change) = self.rest.next()?
        {
            changes.push(change);
        }
        match self.seal.has_changes(&changes) && changes.iter().all(|row| !row.id.is_empty()) {
            true => Ok(changes),
            false => Err(format!("{} has other changes than its seal names", self.rest.name)),
        }
    }
}

pub(crate) fn write_entry(
    out: &mut impl Write,
    seal: &Seal,
    changes: &[RowChange],
) -> io::Result<()> {
    writeln!(out, "{}", seal.to_json())?;
    changes.iter().try_for_each(|change| writeln!(out, "{}", serde_json::to_string(change)?))
}
