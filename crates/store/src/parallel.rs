//! Moves the cryptography off the async runtime and onto every core.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use futures::channel::oneshot;
use futures::stream::{BoxStream, Stream, StreamExt, TryStreamExt};

use crate::Error;

/// The most rows in one job: enough to hide the hand-over, few enough to share out evenly.
const JOB_ROWS: usize = 2048;

/// The `(offset, length)` of each job for a batch of `rows` rows.
pub(crate) fn jobs(rows: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).step_by(JOB_ROWS).map(move |offset| (offset, JOB_ROWS.min(rows - offset)))
}

/// Runs `work` on rayon's pool.
pub(crate) fn run<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> impl Future<Output = Result<T, Error>> {
    let (done, outcome) = oneshot::channel();
    // Rayon aborts the process on a panic. It belongs to the caller, who may survive it.
    rayon::spawn(move || drop(done.send(catch_unwind(AssertUnwindSafe(work)))));
    async { outcome.await.map_err(Error::store)?.unwrap_or_else(|panic| resume_unwind(panic)) }
}

/// As [`run`], except that work that `is_inline` runs on this thread.
pub(crate) async fn run_unless<T: Send + 'static>(
    is_inline: bool,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    if is_inline { work() } else { run(work).await }
}

/// The most jobs of one stream that are started and not yet taken.
pub(crate) fn in_flight() -> usize {
    2 * rayon::current_num_threads()
}

/// Applies `work` to each item on rayon's pool, keeping the order and a bounded number in flight.
pub(crate) fn map<'a, A, B>(
    items: impl Stream<Item = Result<A, Error>> + Send + 'a,
    work: impl Fn(A) -> Result<B, Error> + Send + Sync + 'static,
) -> BoxStream<'a, Result<B, Error>>
where
    A: Send + 'static,
    B: Send + 'static,
{
    let work = Arc::new(work);
    let start = move |item| {
        let work = Arc::clone(&work);
        run(move || work(item))
    };
    items.map_ok(start).try_buffered(in_flight()).boxed()
}
