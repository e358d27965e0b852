//! Judges every row of a snapshot, in order, on every core.

use std::sync::Arc;

use arrow_array::ArrayRef;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::adapter::all_columns;
use crate::judge::{Judge, JudgedBatch};
use crate::{Error, Page, Pages, Snapshot, parallel};

pub(crate) struct Walk<T> {
    /// What was made of each page, and its number of rows.
    steps: BoxStream<'static, Result<(T, u64), Error>>,
    total: u64,
    done: u64,
}

impl<T: Send + 'static> Walk<T> {
    /// `total` is the snapshot's own count of its rows. `work` runs on the pool once a page is judged, and
    /// gets the page's addresses too.
    pub async fn start(
        snapshot: &dyn Snapshot,
        total: u64,
        judge: Arc<Judge>,
        work: impl Fn(JudgedBatch, ArrayRef) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let pages = in_jobs(snapshot.scan(&all_columns(&judge.table)).await?);
        let steps = parallel::map(pages, move |Page { rows, addresses }| {
            let count = rows.num_rows() as u64;
            Ok((work(judge.judge(rows)?, addresses)?, count))
        });
        Ok(Self { steps, total, done: 0 })
    }

    /// The position of the next page's first row, and what `work` made of that page.
    pub async fn next(&mut self) -> Result<Option<(u64, T)>, Error> {
        let (start, step) = (self.done, self.steps.try_next().await?);
        self.done += step.as_ref().map_or(0, |(_, rows)| *rows);
        match step {
            Some((outcome, _)) if self.done <= self.total => Ok(Some((start, outcome))),
            None if self.done == self.total => Ok(None),
            // A scan that ends early must not count as complete.
            _ => Err(Error::RowCount { counted: self.total, scanned: self.done }),
        }
    }
}

fn in_jobs(pages: Pages) -> Pages {
    let split = |Page { rows, addresses }| {
        stream::iter(parallel::jobs(rows.num_rows()).map(move |(offset, length)| {
            Ok(Page {
                rows: rows.slice(offset, length),
                addresses: addresses.slice(offset, length),
            })
        }))
    };
    pages.map_ok(split).try_flatten().boxed()
}
