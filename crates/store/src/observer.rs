use crate::Finding;

/// One way in which a row can differ from the last seal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "each is a field of `Changes`")]
pub enum Change {
    Added,
    Replaced,
    Removed,
}

/// One pass over the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Looking at the rows before anything is written.
    Checking,
    /// Signing and writing.
    Signing,
    /// Verifying.
    Auditing,
}

/// Receives a job's progress and findings. Pass `&mut ()` to ignore them.
pub trait Observer: Send {
    /// A pass starts, over this many rows if that is known.
    fn stage(&mut self, _stage: Stage, _rows: Option<u64>) {}

    /// This many more rows are done.
    fn advance(&mut self, _rows: u64) {}

    /// A row has a fault. Findings of the whole table come last.
    fn finding(&mut self, _finding: &Finding) {}

    /// The row `id` of a table that is being sealed differs from the last seal.
    fn change(&mut self, _change: Change, _id: &str) {}
}

impl Observer for () {}
