//! Lance can panic on a damaged file. Whoever may write to the table can damage one, so a panic
//! becomes an error here and does not take the caller down.

use std::any::Any;
use std::panic::AssertUnwindSafe;

use arrow_array::RecordBatch;
use futures::{FutureExt, Stream, StreamExt};
use pinproof_store::{Batches, BoxError, Error};

pub(crate) async fn call<T, E: Into<BoxError>>(
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, Error> {
    flatten(AssertUnwindSafe(work).catch_unwind().await)
}

pub(crate) fn batches<E: Into<BoxError> + 'static>(
    batches: impl Stream<Item = Result<RecordBatch, E>> + Send + 'static,
) -> Batches {
    AssertUnwindSafe(batches).catch_unwind().map(flatten).boxed()
}

fn flatten<T, E: Into<BoxError>>(
    outcome: Result<Result<T, E>, Box<dyn Any + Send>>,
) -> Result<T, Error> {
    let damaged = |panic: Box<dyn Any + Send>| {
        let reason = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or_else(|| panic.downcast_ref().copied());
        Error::store(format!(
            "LanceDB gave up, perhaps on a damaged file: {}",
            reason.unwrap_or("no reason given")
        ))
    };
    outcome
        .map_err(damaged)?
        .map_err(|error| Error::store(without_source_paths(&error.into().to_string())))
}

/// Lance ends its messages with the place in its own source, which tells a user nothing.
fn without_source_paths(message: &str) -> String {
    let is_source_path = |part: &&str| {
        part.contains(".rs:") && (part.starts_with('/') || part.starts_with("location:"))
    };
    message.split(", ").filter(|part| !is_source_path(part)).collect::<Vec<_>>().join(", ")
}
