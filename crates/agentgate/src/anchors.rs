//! What timestamps say of a trail. Each is for the file as it was then, and so for a start of it as it is now.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::path::Path;

use anyhow::Result;
use pinproof_cli::anchor::{self, Authorities, Imprint, Timestamp};
use pinproof_core::UnixTime;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// The first `records` of a trail existed by `time`.
#[derive(Clone, Copy)]
pub struct Anchor {
    records: usize,
    time: UnixTime,
}

impl Anchor {
    fn to_json(self) -> Value {
        json!({"records": self.records, "time": self.time.to_string()})
    }
}

impl Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} existed by {}", first_records(self.records), self.time)
    }
}

/// Such as `records 1 to 12`.
pub fn first_records(count: usize) -> String {
    if count == 1 { "record 1".into() } else { format!("records 1 to {count}") }
}

/// What the trusted timestamps of a trail prove.
pub struct Anchored {
    newest: Anchor,
    later_records: usize,
    /// Oldest first.
    earlier: Vec<Anchor>,
    /// One for each earlier token that proves nothing, such as another authority's.
    pub warnings: Vec<String>,
}

impl Anchored {
    /// The oldest timestamp and the newest, in a sentence each.
    pub fn sentences(&self) -> Vec<String> {
        let newest = match self.later_records {
            0 => self.newest.to_string(),
            1 => format!("{}; the record after that is not anchored", self.newest),
            later => format!("{}; the {later} records after that are not anchored", self.newest),
        };
        self.earlier.first().map(Anchor::to_string).into_iter().chain([newest]).collect()
    }

    pub fn to_json(&self) -> Value {
        let mut json = self.newest.to_json();
        json["later_records"] = self.later_records.into();
        json["earlier"] = self.earlier.iter().copied().map(Anchor::to_json).collect();
        json
    }
}

/// The timestamps beside a trail, with the names of their files.
pub struct Timestamps {
    newest: Result<(String, Timestamp), String>,
    earlier: Vec<(String, Timestamp)>,
    refusals: Vec<String>,
}

impl Timestamps {
    /// Read these before the trail. Otherwise one that is made in between is for more than was read.
    pub fn read(trail: &Path, authorities: &Authorities) -> Result<Self> {
        let read = |path: &Path| -> Result<Result<(String, Timestamp), String>> {
            let timestamp = anchor::read_timestamp(path, authorities)?;
            Ok(timestamp.map(|timestamp| (path.display().to_string(), timestamp)))
        };
        let newest = read(&anchor::token_path(trail))?;
        let (mut earlier, mut refusals) = (Vec::new(), Vec::new());
        for (_, path) in anchor::earlier_tokens(trail)? {
            match read(&path)? {
                Ok(timestamp) => earlier.push(timestamp),
                Err(why) => refusals.push(why),
            }
        }
        Ok(Self { newest, earlier, refusals })
    }

    /// Requires each to be for a start of `file`, which has `length` records.
    pub fn check(self, file: &[u8], length: usize) -> Result<Anchored, String> {
        let newest = self.newest?;
        let all = self.earlier.iter().chain([&newest]);
        let covered = records_covered(file, all.map(|(_, timestamp)| *timestamp.imprint()));
        let anchor = |(name, timestamp): &(String, Timestamp)| {
            let time = timestamp.time();
            match covered.get(timestamp.imprint()) {
                Some(&records) => Ok(Anchor { records, time }),
                None => Err(not_covered(name, time)),
            }
        };
        let newest = anchor(&newest)?;
        let earlier = self.earlier.iter().map(anchor).collect::<Result<_, _>>()?;
        let later_records = length.saturating_sub(newest.records);
        Ok(Anchored { newest, later_records, earlier, warnings: self.refusals })
    }
}

pub fn not_covered(token: &str, time: UnixTime) -> String {
    format!(
        "the trail does not start with what {token} timestamped at {time}, so it was rewritten or cut, \
        or that timestamp is another file's"
    )
}

/// For each of `imprints` that is the hash of whole lines at the start of `file`, how many records those are.
pub fn records_covered(
    file: &[u8],
    imprints: impl Iterator<Item = Imprint>,
) -> BTreeMap<Imprint, usize> {
    let mut wanted = BTreeSet::from_iter(imprints);
    let (mut hash, mut records, mut covered) = (Sha256::new(), 0, BTreeMap::new());
    for line in file.split_inclusive(|&byte| byte == b'\n') {
        if wanted.is_empty() {
            break;
        }
        let text = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line);
        records += usize::from(!text.trim_ascii().is_empty());
        // A last record needs no line feed, and gets one when the trail is resumed.
        let (start, end) = line.split_at(line.len() - usize::from(line.ends_with(b"\n")));
        for part in [start, end] {
            hash.update(part);
            let imprint: Imprint = hash.clone().finalize().into();
            if records > 0 && wanted.remove(&imprint) {
                covered.insert(imprint, records);
            }
        }
    }
    covered
}
