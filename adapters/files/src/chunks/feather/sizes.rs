//! Arrow's readers set aside as much memory as a file claims to need, so each claim is checked first.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use arrow_ipc::{root_as_footer, root_as_message};

use super::{FILE_MAGIC, STREAM_MAGIC};
use crate::Problem;

/// A batch is read whole.
const MAX_BATCH_BYTES: u64 = 1 << 30;
const MAX_HEADER_BYTES: u64 = 16 << 20;

pub(super) fn check(file: &File, has_footer: bool) -> Result<(), Problem> {
    let mut input = Input { file, length: file.metadata()?.len() };
    if !has_footer {
        let mut at = 0;
        while at < input.length {
            at = input.message(at)?;
        }
        return Ok(());
    }
    let end = input.length.checked_sub(4 + FILE_MAGIC.len() as u64).ok_or_else(damaged)?;
    let length = u32::from_le_bytes(input.array(end)?).into();
    let footer = input.bytes(end.checked_sub(length).ok_or_else(damaged)?, length)?;
    let footer = root_as_footer(&footer).map_err(|_| damaged())?;
    for block in [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten() {
        let start = size(block.offset())?;
        let claimed =
            size(block.metaDataLength().into())?.saturating_add(size(block.bodyLength())?);
        if input.message(start)? != start.saturating_add(claimed) {
            return Err(damaged());
        }
    }
    Ok(())
}

fn damaged() -> Problem {
    Problem::Feather("it is cut short or damaged".into())
}

fn size(claimed: i64) -> Result<u64, Problem> {
    claimed.try_into().map_err(|_| damaged())
}

struct Input<'a> {
    file: &'a File,
    length: u64,
}

impl Input<'_> {
    /// Checks the message at `start`, and says where it ends.
    fn message(&mut self, start: u64) -> Result<u64, Problem> {
        let start = start + if self.array::<4>(start)? == STREAM_MAGIC { 4 } else { 0 };
        let length = u32::from_le_bytes(self.array(start)?).into();
        if length == 0 {
            return Ok(self.length);
        }
        let (header, body) = (self.bytes(start + 4, length)?, start + 4 + length);
        let message = root_as_message(&header).map_err(|_| damaged())?;
        let mut held = size(message.bodyLength())?;
        let end = body.checked_add(held).filter(|&end| end <= self.length).ok_or_else(damaged)?;
        let dictionary = || message.header_as_dictionary_batch()?.data();
        if let Some(batch) = message.header_as_record_batch().or_else(dictionary) {
            for buffer in batch.buffers().into_iter().flatten() {
                let (offset, length) = (size(buffer.offset())?, size(buffer.length())?);
                if offset.saturating_add(length) > end - body {
                    return Err(damaged());
                }
                // A compressed buffer starts with its full size, or with -1 if it is stored as it is.
                if batch.compression().is_some() && length > 0 {
                    let full = i64::from_le_bytes(self.array(body + offset)?);
                    held = held.saturating_add(full.max(0).unsigned_abs());
                }
            }
            held = held.max(size(batch.length())?);
        }
        if held > MAX_BATCH_BYTES { Err(Problem::BatchTooLarge) } else { Ok(end) }
    }

    fn bytes(&mut self, start: u64, length: u64) -> Result<Vec<u8>, Problem> {
        if length > MAX_HEADER_BYTES || start.saturating_add(length) > self.length {
            return Err(damaged());
        }
        let mut bytes = vec![0; length as usize];
        self.file.seek(SeekFrom::Start(start))?;
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn array<const N: usize>(&mut self, start: u64) -> Result<[u8; N], Problem> {
        self.bytes(start, N as u64)?.try_into().map_err(|_| damaged())
    }
}
