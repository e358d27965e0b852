//! Judges every row of a snapshot, in order, on every core.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use futures_timer::Delay;

use crate::adapter::{ID, all_columns};
use crate::finding::{IdKey, SeenIds};
use crate::judge::{Judge, JudgedBatch};
use crate::{Error, Page, Pages, Snapshot, parallel};

/// How often, and how far apart, rows are counted to see whether a table is being written.
const RECOUNTS: u32 = 10;
const RECOUNT_WAIT: Duration = Duration::from_millis(100);
/// How often a file that keeps being replaced is opened again.
const REOPENINGS: u32 = 30;

pub(crate) struct Walk<T> {
    /// What was made of each page, and its number of rows.
    steps: BoxStream<'static, Result<(T, u64), Error>>,
    done: u64,
}

impl<T: Send + 'static> Walk<T> {
    /// `total` is the snapshot's own count of its rows. `work` runs on the pool once a page is judged, and
    /// gets the page's addresses too.
    pub async fn start(
        snapshot: &Arc<dyn Snapshot>,
        total: u64,
        judge: Arc<Judge>,
        work: impl Fn(JudgedBatch, ArrayRef) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let pages = in_jobs(every_row(snapshot, total, all_columns(&judge.table)).await?);
        let steps = parallel::map(pages, move |Page { rows, addresses }| {
            let count = rows.num_rows() as u64;
            Ok((work(judge.judge(rows)?, addresses)?, count))
        });
        Ok(Self { steps, done: 0 })
    }

    /// The position of the next page's first row, and what `work` made of that page.
    pub async fn next(&mut self) -> Result<Option<(u64, T)>, Error> {
        let Some((outcome, rows)) = self.steps.try_next().await? else { return Ok(None) };
        self.done += rows;
        Ok(Some((self.done - rows, outcome)))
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

/// Runs `open` again if a writer replaced the table's file between its snapshot and its scan.
pub(crate) async fn reopening<T, F: Future<Output = Result<T, Error>>>(
    mut open: impl FnMut() -> F,
) -> Result<T, Error> {
    for _ in 0..REOPENINGS {
        match open().await {
            Err(Error::Conflict(_)) => {}
            outcome => return outcome,
        }
    }
    open().await
}

/// A scan that does not count as complete if it ends early. The snapshot has `counted` rows.
pub(crate) async fn every_row(
    snapshot: &Arc<dyn Snapshot>,
    counted: u64,
    columns: Vec<String>,
) -> Result<Pages, Error> {
    let pages = snapshot.scan(&columns).await?;
    let seen = (!snapshot.is_isolated()).then(SeenIds::default);
    let scan = Scan {
        snapshot: snapshot.clone(),
        columns,
        pages,
        counted,
        scanned: 0,
        seen,
        is_whole: false,
    };
    let next = |mut scan: Scan| async { Ok(scan.next().await?.map(|page| (page, scan))) };
    Ok(stream::try_unfold(scan, next).boxed())
}

struct Scan {
    snapshot: Arc<dyn Snapshot>,
    columns: Vec<String>,
    pages: Pages,
    counted: u64,
    scanned: u64,
    /// The addresses so far, if writers can change the rows during the scan.
    seen: Option<SeenIds>,
    /// Whether no row is left once `pages` ends.
    is_whole: bool,
}

fn ids(page: &Page) -> impl Iterator<Item = &str> {
    page.addresses.as_string_opt::<i32>().into_iter().flatten().flatten()
}

impl Scan {
    async fn next(&mut self) -> Result<Option<Page>, Error> {
        loop {
            let page = self.pages.try_next().await?;
            self.scanned += page.as_ref().map_or(0, |page| page.rows.num_rows() as u64);
            let Self { counted, scanned, .. } = *self;
            match (page, &mut self.seen) {
                (Some(page), Some(seen)) => {
                    ids(&page).for_each(|id| drop(seen.insert(Some(id))));
                    return Ok(Some(page));
                }
                (Some(page), None) if scanned <= counted => return Ok(Some(page)),
                (None, _) if scanned == counted || self.is_whole => return Ok(None),
                (None, Some(_)) => (self.pages, self.is_whole) = (self.the_rest().await?, true),
                (_, None) => return Err(Error::RowCount { counted, scanned }),
            }
        }
    }

    /// The rows that a second listing has and the scan did not. A writer explains why the scan and the count
    /// differ. A table that lists the same rows twice, while its count stands still at more, has none.
    async fn the_rest(&mut self) -> Result<Pages, Error> {
        let (mut listing, mut listed) = (self.snapshot.scan(&[ID.into()]).await?, 0);
        let (seen, mut unseen) = (self.seen.get_or_insert_default(), Vec::new());
        while let Some(page) = listing.try_next().await? {
            listed += page.rows.num_rows() as u64;
            unseen.extend(ids(&page).filter(|id| !seen.contains(IdKey::of(id))).map(String::from));
        }
        let (counted, mut recounts) = (self.counted, 0..RECOUNTS);
        let is_short = listed < counted && listed == self.scanned && unseen.is_empty();
        while is_short && self.snapshot.count().await? == counted {
            recounts.next().ok_or(Error::RowCount { counted, scanned: self.scanned })?;
            Delay::new(RECOUNT_WAIT).await;
        }
        match unseen.is_empty() {
            true => Ok(stream::empty().boxed()),
            false => self.snapshot.read_back(ID, unseen, &self.columns).await,
        }
    }
}
