//! Keyed digests of secrets, by which a secret is found in any text and cannot be read back.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;

use crate::{Error, Home, files};

/// A shorter text turns up by chance.
pub(super) const MIN_LENGTH: usize = 6;
/// Each length has a bit of a `u64`.
const MAX_LENGTH: usize = 63;
/// When the file is larger, its older half is dropped. It then has about 100,000 lines.
const MAX_FILE_BYTES: usize = 4 << 20;

/// A piece of a secret: the bucket of its first bytes, its length, and its digest.
type Entry = (u16, usize, [u8; 16]);

/// The file has a line for each piece, and every gate of the home appends to it. Letter case is ignored, as it
/// is in a host's name and in hex.
pub(crate) struct Digests {
    path: PathBuf,
    key: [u8; 32],
    multiplier: u64,
    /// For each bucket, a bit for each length that a piece in it has. Most places in a text are ruled out by it.
    lengths: Vec<u64>,
    digests: HashSet<[u8; 16]>,
    /// How much of the file has been read, and the last line of that.
    read: (u64, Vec<u8>),
}

impl Digests {
    pub(super) fn open(home: &Home) -> Result<Self, Error> {
        let [a, b, c, d, e, f, g, h, ..] = home.derive("pinproof gate 1 secret bucket");
        let mut digests = Self {
            path: home.path().join("secret-digests"),
            key: home.derive("pinproof gate 1 secret digest"),
            multiplier: u64::from_le_bytes([a, b, c, d, e, f, g, h]) | 1,
            lengths: vec![0; 1 << 16],
            digests: HashSet::new(),
            read: (0, Vec::new()),
        };
        digests.refresh().map(|()| digests)
    }

    /// Takes in what other gates have added.
    pub(super) fn refresh(&mut self) -> Result<(), Error> {
        let (offset, last) = &self.read;
        let mut bytes =
            self.read_from(offset - last.len() as u64).map_err(Error::at(&self.path))?;
        let mut start = offset - last.len() as u64;
        // The file has been cut down, or made anew.
        if !bytes.starts_with(last) {
            (start, bytes) = (0, self.read_from(0).map_err(Error::at(&self.path))?);
            self.read = (0, Vec::new());
        }
        for line in
            bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"))
        {
            start += line.len() as u64;
            self.read = (start, line.into());
            parse(line).into_iter().for_each(|entry| _ = self.insert(entry));
        }
        Ok(())
    }

    fn read_from(&self, offset: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match File::open(&self.path) {
            Ok(mut file) => file
                .seek(SeekFrom::Start(offset))
                .and_then(|_| file.read_to_end(&mut bytes))
                .map(|_| bytes),
            Err(why) if why.kind() == io::ErrorKind::NotFound => Ok(bytes),
            Err(why) => Err(why),
        }
    }

    /// Adds each piece, as far as its first 63 bytes.
    pub(super) fn add<'a>(&mut self, pieces: impl Iterator<Item = &'a [u8]>) -> Result<(), Error> {
        let mut lines = String::new();
        for piece in pieces
            .filter(|piece| piece.len() >= MIN_LENGTH)
            .map(|piece| &piece[..piece.len().min(MAX_LENGTH)])
        {
            let piece = &piece.to_ascii_lowercase();
            let entry @ (bucket, length, digest) =
                (self.bucket(piece), piece.len(), self.digest(piece));
            if self.insert(entry) {
                lines += &format!("{bucket} {length} {}\n", hex::encode(digest));
            }
        }
        if lines.is_empty() { Ok(()) } else { self.append(&lines) }
    }

    fn append(&self, lines: &str) -> Result<(), Error> {
        let _lock = files::lock(self.path.parent().unwrap_or(&self.path))?;
        let append = || {
            let mut file = File::options().create(true).append(true).open(&self.path)?;
            // A line of its own, in case a crash cut the last one short.
            file.write_all(format!("\n{lines}").as_bytes()).and_then(|()| file.metadata())
        };
        let length = append().map_err(Error::at(&self.path))?.len();
        if length > MAX_FILE_BYTES as u64 {
            files::replace(
                &self.path,
                &self
                    .read_from(length - MAX_FILE_BYTES as u64 / 2)
                    .map_err(Error::at(&self.path))?,
            )?;
        }
        Ok(())
    }

    fn insert(&mut self, (bucket, length, digest): Entry) -> bool {
        self.lengths[usize::from(bucket)] |= 1 << length;
        self.digests.insert(digest)
    }

    /// The places of known secrets in `text`, in order and apart.
    pub fn find_in(&self, text: &str) -> Vec<Range<usize>> {
        let (mut places, bytes) =
            (Vec::<Range<usize>>::new(), text.as_bytes().to_ascii_lowercase());
        let starts = bytes.windows(MIN_LENGTH).enumerate().take_while(|_| !self.digests.is_empty());
        for (at, lengths) in starts
            .map(|(at, start)| (at, self.lengths[usize::from(self.bucket(start))]))
            .filter(|&(_, lengths)| lengths != 0)
        {
            let is_known = |length: &usize| {
                bytes
                    .get(at..at + length)
                    .is_some_and(|piece| self.digests.contains(&self.digest(piece)))
            };
            let Some(length) = (MIN_LENGTH..=MAX_LENGTH)
                .rev()
                .filter(|length| lengths >> length & 1 == 1)
                .find(is_known)
            else {
                continue;
            };
            let found = text.floor_char_boundary(at)..text.ceil_char_boundary(at + length);
            match places.last_mut() {
                Some(last) if last.end >= found.start => last.end = last.end.max(found.end),
                _ => places.push(found),
            }
        }
        places
    }

    fn bucket(&self, piece: &[u8]) -> u16 {
        let start = piece[..MIN_LENGTH].iter().fold(0, |all, &byte| all << 8 | u64::from(byte));
        (start.wrapping_mul(self.multiplier) >> 48) as u16
    }

    pub(super) fn digest(&self, bytes: &[u8]) -> [u8; 16] {
        let hash = blake3::keyed_hash(&self.key, bytes);
        std::array::from_fn(|at| hash.as_bytes()[at])
    }
}

fn parse(line: &[u8]) -> Option<Entry> {
    let mut words = str::from_utf8(line).ok()?.split_whitespace();
    let (bucket, length) = (
        words.next()?.parse().ok()?,
        words.next()?.parse().ok().filter(|&length| length <= MAX_LENGTH)?,
    );
    Some((bucket, length, hex::decode(words.next()?).ok()?.try_into().ok()?))
}
