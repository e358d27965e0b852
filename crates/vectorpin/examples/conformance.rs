//! Runs the conformance suite on a table that does not exist yet, in any store of this build:
//! `conformance LOCATION TABLE`. It leaves the table behind.

use std::env;

use anyhow::{Result, bail};
use pinproof_store::{Location, conformance};
use pinproof_vectorpin::STORES;

#[tokio::main]
async fn main() -> Result<()> {
    let [uri, table] = &Vec::from_iter(env::args().skip(1))[..] else {
        bail!("usage: conformance LOCATION TABLE")
    };
    conformance::check(&*STORES.open(&Location::new(uri).table(table)).await?).await;
    println!("The store conforms.");
    Ok(())
}
