//! Rows sorted into shards by their keys, on disk, so that one shard at a time fits in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;

use pinproof_core::seal::{Key, Prefix};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

const SHARD_ROWS: u64 = 1 << 17;
const MAX_DIGITS: u32 = 4;
/// Rows go to the file once this much is held.
const HELD_BYTES: usize = 32 << 20;

pub(crate) struct Spill<T> {
    digits: u32,
    shards: Vec<Shard>,
    held_bytes: usize,
    file: Option<File>,
    rows: PhantomData<T>,
}

#[derive(Clone, Default)]
struct Shard {
    /// The offset and length of each run of its rows in the file.
    runs: Vec<(u64, u64)>,
    held: Vec<u8>,
}

fn failed(cause: impl Into<io::Error>) -> Error {
    Error::File { path: tempfile::env::temp_dir(), cause: cause.into() }
}

impl<T: Serialize + DeserializeOwned> Spill<T> {
    /// For about this many rows.
    pub fn new(rows: u64) -> Self {
        let digits = (0..MAX_DIGITS).find(|digits| rows >> (4 * digits) <= SHARD_ROWS);
        let digits = digits.unwrap_or(MAX_DIGITS);
        let shards = vec![Shard::default(); 1 << (4 * digits)];
        Self { digits, shards, held_bytes: 0, file: None, rows: PhantomData }
    }

    /// That of the first shard.
    pub fn first_prefix(&self) -> Prefix {
        (0..self.digits).fold(Prefix::ALL, |prefix, _| prefix.children().next().unwrap_or(prefix))
    }

    pub fn push(&mut self, key: Key, row: &T) -> Result<(), Error> {
        let shard = key.0.checked_shr(64 - 4 * self.digits).unwrap_or(0);
        let held = &mut self.shards[shard as usize].held;
        let before = held.len();
        serde_json::to_writer(&mut *held, row).map_err(failed)?;
        self.held_bytes += held.len() - before;
        if self.held_bytes > HELD_BYTES { self.flush().map_err(failed) } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        for Shard { runs, held } in self.shards.iter_mut().filter(|shard| !shard.held.is_empty()) {
            runs.push((file.stream_position()?, held.len() as u64));
            file.write_all(&std::mem::take(held))?;
        }
        self.held_bytes = 0;
        Ok(())
    }

    /// Each prefix with its rows, which are in the order in which they came.
    pub fn into_shards(self) -> impl Iterator<Item = Result<(Prefix, Vec<T>), Error>> {
        let longer = |all: Vec<Prefix>, _| all.into_iter().flat_map(Prefix::children).collect();
        let (prefixes, file) = ((0..self.digits).fold(vec![Prefix::ALL], longer), self.file);
        prefixes.into_iter().zip(self.shards).map(move |(prefix, Shard { runs, held })| {
            let mut bytes = Vec::new();
            for ((offset, length), mut file) in runs.into_iter().zip(file.iter().cycle()) {
                file.seek(SeekFrom::Start(offset)).map_err(failed)?;
                file.take(length).read_to_end(&mut bytes).map_err(failed)?;
            }
            bytes.extend(held);
            let rows = serde_json::Deserializer::from_slice(&bytes).into_iter();
            Ok((prefix, rows.collect::<Result<_, _>>().map_err(failed)?))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_comes_back_in_its_shard_and_in_order_from_memory_and_from_the_file() {
        let mut spill = Spill::new(17 * SHARD_ROWS);
        for number in 0..3000_u64 {
            spill.push(Key::of(&number.to_string()), &[number]).unwrap();
            if number % 1001 == 0 {
                spill.flush().unwrap();
            }
        }
        let shards = Vec::from_iter(spill.into_shards().map(Result::unwrap));
        assert_eq!(shards.len(), 256);
        for (prefix, rows) in shards {
            let own = (0..3000).filter(|number| prefix.contains(Key::of(&number.to_string())));
            assert_eq!(rows.concat(), Vec::from_iter(own));
        }
    }
}
