//! Judges every row of a snapshot, in order, on every core.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::ArrayRef;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::judge::{Judge, Judged, JudgedBatch};
use crate::{Error, Page, Pages, Snapshot, parallel};

/// What runs on the pool once a page is judged. It gets the page's addresses too.
type Work<T> = dyn Fn(JudgedBatch, ArrayRef) -> Result<T, Error> + Send + Sync;

/// The outcome for a page, and its number of rows.
type Steps<T> = BoxStream<'static, Result<Judged<(T, u64)>, Error>>;

pub(crate) struct Walk<T> {
    snapshot: Arc<dyn Snapshot>,
    judge: Arc<Judge>,
    work: Arc<Work<T>>,
    columns: BTreeSet<String>,
    steps: Option<Steps<T>>,
    total: u64,
    done: u64,
}

impl<T: Send + 'static> Walk<T> {
    /// `total` is the snapshot's own count of its rows.
    pub fn new(
        snapshot: Arc<dyn Snapshot>,
        total: u64,
        judge: Arc<Judge>,
        work: impl Fn(JudgedBatch, ArrayRef) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Self {
        let columns = judge.columns();
        Self { snapshot, judge, work: Arc::new(work), columns, steps: None, total, done: 0 }
    }

    /// Also scans `columns`, which `work` needs though the judge does not.
    pub fn also_reading(mut self, columns: impl IntoIterator<Item = String>) -> Self {
        self.columns.extend(columns);
        self
    }

    /// The position of the next page's first row, and what `work` made of that page.
    pub async fn next(&mut self) -> Result<Option<(u64, T)>, Error> {
        loop {
            let steps = match &mut self.steps {
                Some(steps) => steps,
                idle => {
                    let columns: Vec<_> = self.columns.iter().cloned().collect();
                    let pages = resume(self.snapshot.scan(&columns).await?, self.done);
                    idle.insert(judge_all(pages, self.judge.clone(), self.work.clone()))
                }
            };
            match steps.try_next().await? {
                Some(Judged::Done((outcome, rows))) => {
                    self.done += rows;
                    if self.done > self.total {
                        return Err(Error::RowCount { counted: self.total, scanned: self.done });
                    }
                    return Ok(Some((self.done - rows, outcome)));
                }
                // Each column can be asked for only once.
                Some(Judged::Needs(more)) if !more.is_subset(&self.columns) => {
                    self.columns.extend(more);
                    self.steps = None;
                }
                Some(Judged::Needs(_)) => return Err(Error::store("the scan left out a column")),
                None if self.done == self.total => return Ok(None),
                // A scan that ends early must not count as complete.
                None => return Err(Error::RowCount { counted: self.total, scanned: self.done }),
            }
        }
    }
}

fn judge_all<T: Send + 'static>(pages: Pages, judge: Arc<Judge>, work: Arc<Work<T>>) -> Steps<T> {
    parallel::map(pages, move |Page { rows, addresses }| {
        let count = rows.num_rows() as u64;
        Ok(match judge.judge(rows)? {
            Judged::Done(judged) => Judged::Done((work(judged, addresses)?, count)),
            Judged::Needs(columns) => Judged::Needs(columns),
        })
    })
}

/// The rows after the first `done`, in pages of one job each.
fn resume(pages: Pages, mut done: u64) -> Pages {
    let split = move |Page { rows, addresses }| {
        let skipped = done.min(rows.num_rows() as u64) as usize;
        done -= skipped as u64;
        stream::iter(parallel::jobs(rows.num_rows() - skipped).map(move |(offset, length)| {
            let offset = skipped + offset;
            Ok(Page {
                rows: rows.slice(offset, length),
                addresses: addresses.slice(offset, length),
            })
        }))
    };
    pages.map_ok(split).try_flatten().boxed()
}
