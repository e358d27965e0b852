//! A FAISS index, beside a side file of two records.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use futures::TryStreamExt;
use pinproof_files::IndexStore;
use pinproof_fuzz::{file, ok};
use pinproof_store::{Error, Store};
use tokio::runtime::{Builder, Runtime};

static SIDE: LazyLock<PathBuf> = LazyLock::new(|| file("side.jsonl", b"{\"id\":0}\n{\"id\":1}\n"));
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().build().unwrap());

async fn scan(store: IndexStore) -> Result<usize, Error> {
    let snapshot = store.snapshot().await?;
    let columns =
        Vec::from_iter(snapshot.schema().fields().iter().map(|field| field.name().clone()));
    let pages = snapshot.scan(&columns).await?;
    pages.try_fold(0, |rows, page| async move { Ok(rows + page.rows.num_rows()) }).await
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let store = IndexStore::at(file("index.faiss", data), &*SIDE, "docs");
    // Each record is a row, and so is each vector that has no record.
    assert!(ok(RUNTIME.block_on(scan(store))).is_none_or(|rows| rows >= 2));
});
