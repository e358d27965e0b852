//! `bench-lance WORK`: work on the table `docs` in the folder `db`, for `bench/tables.py`.

// The floor must not lose time to an allocator that the program has tuned.
#[path = "../../../crates/vectorpin/src/allocator.rs"]
mod allocator;

use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use futures::{StreamExt, TryStreamExt};
use pinproof_core::keys::{KeyRing, PublicKey};
use pinproof_core::vector::Verifier;
use pinproof_lancedb::lancedb::query::{ExecutableQuery, QueryBase};
use pinproof_lancedb::{LanceStore, verified};
use pinproof_store::{OnBad, Policy, Store};
use sha2::{Digest, Sha256};

const HITS: usize = 10;

fn main() -> Result<()> {
    allocator::reuse_large_buffers();
    tokio::runtime::Runtime::new()?.block_on(run())
}

async fn run() -> Result<()> {
    let store = LanceStore::at("db", "docs");
    match env::args().nth(1).unwrap_or_default().as_str() {
        "floor" => floor(&store).await,
        "search" => search(&store).await,
        other => bail!("there is no work called {other:?}"),
    }
}

/// Scans as an audit does, and hashes each column of each page in one piece, on every core.
async fn floor(store: &LanceStore) -> Result<()> {
    let columns = ["id", "text", "vector", "vectorpin"].map(String::from);
    let pages = store.snapshot().await?.scan(&columns).await?;
    let hashed = pages.map(|page| async { tokio::spawn(async { hash(&page?.rows) }).await? });
    let hashed = hashed.buffered(2 * std::thread::available_parallelism()?.get());
    let rows = hashed.try_fold(0, |sum, rows| async move { Ok(sum + rows) }).await?;
    println!("{{\"hashed\": {rows}}}");
    Ok(())
}

fn hash(page: &RecordBatch) -> Result<usize> {
    for column in page.columns() {
        let bytes = match column.as_string_opt::<i32>() {
            Some(strings) => {
                let offsets = strings.value_offsets();
                &strings.value_data()[offsets[0] as usize..offsets[strings.len()] as usize]
            }
            None => {
                let elements = column.as_fixed_size_list_opt().context("not a vector")?.values();
                elements.as_primitive::<arrow_array::types::Float32Type>().values().inner()
            }
        };
        std::hint::black_box(Sha256::digest(bytes));
    }
    Ok(page.num_rows())
}

/// Prints the seconds that each query of `queries.f32` took, unverified and verified.
async fn search(store: &LanceStore) -> Result<()> {
    let table = store.table().await?;
    let ring = KeyRing::of("k", PublicKey::decode(&fs::read("keys/k.pub")?)?)?;
    let policy = Policy::new(Verifier::new(ring));
    let dimensions: usize = env::args().nth(2).context("no dimensions")?.parse()?;
    let file = fs::read("queries.f32")?;
    for (turn, query) in file.chunks(4 * dimensions).enumerate() {
        let vector: Vec<f32> = query.chunks(4).map(bytemuck::pod_read_unaligned).collect();
        let query = table.query().nearest_to(vector)?.limit(HITS);
        let mut seconds = [0.0; 2];
        // The second run of a query finds more in the caches, so they take turns at going first.
        for side in [turn % 2, 1 - turn % 2] {
            let start = Instant::now();
            let batches: Vec<RecordBatch> = match side {
                0 => query.execute().await?.try_collect().await?,
                _ => {
                    let hits = verified(&table, query.clone(), &policy, OnBad::Fail).await?;
                    hits.map_ok(|hits| hits.rows).try_collect().await?
                }
            };
            seconds[side] = start.elapsed().as_secs_f64();
            ensure!(batches.iter().map(RecordBatch::num_rows).sum::<usize>() == HITS);
        }
        println!("{} {}", seconds[0], seconds[1]);
    }
    Ok(())
}
