//! The side file's records, each matched with its vector.

use std::collections::VecDeque;

use pinproof_store::Error;
use pinproof_store::adapter::json::{self, Editable, Members};

use super::matrix::Matrix;
use crate::chunks::objects::Objects;
use crate::stores::replace::FileVersion;

/// The member that gives a record's id in the index, where that is not its `id`.
pub(super) const LABEL: &str = "faiss_id";

/// Each record as compact JSON, with every value as it was written. An absent file has none.
pub(super) fn records(
    side: &FileVersion,
) -> Result<impl Iterator<Item = Result<String, Error>> + Send + use<>, Error> {
    let mut lines = side.exists().then(|| Objects::of_lines(&side.path)).transpose()?;
    side.check()?;
    let mut queue = VecDeque::new();
    Ok(std::iter::from_fn(move || {
        while queue.is_empty() {
            let mut add = |Members(members): Members<'_>| {
                let members = members
                    .into_iter()
                    .map(|(name, value)| (name, Editable::Raw(value.get().into())));
                queue.push_back(Editable::Object(members.collect()).to_string());
                Ok(())
            };
            match lines.as_mut()?.next(&mut add) {
                Ok(length) => length?,
                Err(error) => {
                    lines = None;
                    return Some(Err(error.into()));
                }
            };
        }
        queue.pop_front().map(Ok)
    }))
}

/// The id that a record has in an index with an id map.
pub(super) fn label(record: &str) -> Option<i64> {
    let mut given = [LABEL, "id"].into_iter().filter_map(|name| json::member(record, name));
    json::id(given.find(|value| *value != "null")?)?.parse().ok()
}

/// Whether `new`, which replaces `old`, fails to repeat its `faiss_id`.
pub(super) fn changes_label(old: &str, new: &str) -> bool {
    json::member(old, LABEL) != json::member(new, LABEL)
}

/// A record with no id of its own has the `label` that the index knows it by.
pub(super) fn with_id(record: &str, label: Option<i64>) -> String {
    let lacking = label.filter(|_| json::member(record, "id") == Some("null"));
    let with_id = lacking.and_then(|id| json::with(record, &["id".into()], id.to_string()));
    with_id.unwrap_or_else(|| record.into())
}

/// Finds the vector of each record in turn: by id if the index has an id map, and else by position.
pub(super) struct Matcher {
    /// Each id and its position, in order.
    labels: Option<Vec<(i64, u64)>>,
    is_matched: Vec<bool>,
    records: u64,
}

impl Matcher {
    pub fn new(matrix: Option<&Matrix>) -> Self {
        let mut labels = matrix
            .and_then(Matrix::labels)
            .map(|all| all.iter().copied().zip(0..).collect::<Vec<_>>());
        labels.iter_mut().for_each(|labels| labels.sort_unstable());
        let rows = matrix.map_or(0, |matrix| matrix.vectors.rows);
        Self { labels, is_matched: vec![false; rows as usize], records: 0 }
    }

    pub fn find(&mut self, record: &str) -> Option<u64> {
        self.records += 1;
        let position = match &self.labels {
            None => self.records - 1,
            Some(labels) => {
                let wanted = label(record)?;
                let (found, position) =
                    *labels.get(labels.partition_point(|(label, _)| *label < wanted))?;
                (found == wanted).then_some(position)?
            }
        };
        *self.is_matched.get_mut(position as usize)? = true;
        Some(position)
    }

    /// The positions of the vectors that no record has claimed.
    pub fn unmatched(self) -> impl Iterator<Item = u64> {
        (0..)
            .zip(self.is_matched)
            .filter(|(_, is_matched)| !is_matched)
            .map(|(position, _)| position)
    }
}
