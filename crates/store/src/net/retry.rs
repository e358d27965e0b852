//! Trying again, and keeping requests in flight.

use std::error::Error as StdError;
use std::iter::successors;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::stream::{self, BoxStream, Stream, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::Error;

/// A server that is down gets this many more tries, over three to six seconds.
const MAX_RETRIES: usize = 4;
/// A server that throttles us gets as many tries as fit in this time.
const RETRY_BUDGET: Duration = Duration::from_secs(120);

/// Why a request failed, and whether another try could succeed.
#[derive(Debug)]
pub enum Failure {
    /// It would fail again.
    Permanent(String),
    /// The API key or the password is refused.
    Denied(String),
    /// What was asked for does not exist.
    NotFound(String),
    /// The server or the network is in trouble.
    Transient(String),
    /// The server wants fewer requests, and may say how long to wait.
    Throttled(String, Option<Duration>),
}

impl Failure {
    /// A failure to reach the server or to read its answer. A TLS failure is permanent.
    pub fn of_transport(context: &str, error: &(dyn StdError + 'static)) -> Self {
        let cause = successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        let message = format!("{context}: {cause}");
        match pinproof_io::tls::cause(error).is_some() {
            true => Self::Permanent(message),
            false => Self::Transient(message),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Permanent(message) | Failure::NotFound(message) => Self::store(message),
            Failure::Denied(message) => Self::Denied(message),
            Failure::Transient(message) | Failure::Throttled(message, _) => {
                Self::Unavailable(format!("{message} (gave up after several tries)"))
            }
        }
    }
}

/// Sends a request until it succeeds or fails for good, with growing and jittered waits. It must be
/// one that is safe to repeat.
pub async fn retry<T, F>(mut request: impl FnMut() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let backoff = ExponentialBuilder::new().with_jitter().without_max_times();
    let backoff =
        backoff.with_min_delay(Duration::from_millis(200)).with_max_delay(RETRY_BUDGET / 12);
    let (mut backoff, deadline, mut tries) = (backoff.build(), Instant::now() + RETRY_BUDGET, 0);
    loop {
        let failure = match request().await {
            Ok(answer) => return Ok(answer),
            Err(failure) => failure,
        };
        let wait = match &failure {
            Failure::Transient(_) if tries < MAX_RETRIES => {
                tries += 1;
                backoff.next()
            }
            Failure::Throttled(_, retry_after) => backoff.next().max(*retry_after),
            _ => None,
        };
        match wait.filter(|wait| *wait < deadline.saturating_duration_since(Instant::now())) {
            Some(wait) => sleep(wait).await,
            None => return Err(failure),
        }
    }
}

/// Runs `pages` on a task of its own, so that the next page arrives while this one is verified.
pub fn prefetch<T: Send + 'static>(
    pages: impl Stream<Item = Result<T, Error>> + Send + 'static,
) -> BoxStream<'static, Result<T, Error>> {
    let (sender, mut receiver) = mpsc::channel(1);
    let task = tokio::spawn(async move {
        let mut pages = std::pin::pin!(pages);
        while let Some(page) = pages.next().await
            && sender.send(page).await.is_ok()
        {}
    });
    // The channel also closes when the task panics, which must not look like the last page.
    let failure =
        stream::once(task).filter_map(|end| async { end.err().map(Error::store).map(Err) });
    stream::poll_fn(move |context| receiver.poll_recv(context)).chain(failure).boxed()
}

/// `items` in runs of at most `max_items`, and of at most `max_bytes` unless one alone has more.
pub fn batches<T>(
    items: impl IntoIterator<Item = T>,
    max_items: usize,
    max_bytes: usize,
    size: impl Fn(&T) -> usize,
) -> Vec<Vec<T>> {
    let (mut batches, mut bytes) = (Vec::<Vec<T>>::new(), 0);
    for item in items {
        let size = size(&item);
        bytes += size;
        match batches.last_mut().filter(|last| last.len() < max_items && bytes <= max_bytes) {
            Some(last) => last.push(item),
            None => {
                batches.push(vec![item]);
                bytes = size;
            }
        }
    }
    batches
}
