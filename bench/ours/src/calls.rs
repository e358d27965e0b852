//! `bench-calls WORK`: does one round of work on the files that `bench/calls.py` wrote in the current
//! folder, on one thread, and prints the seconds that each item took.

use std::time::{Instant, SystemTime};
use std::{env, fs};

use anyhow::{Result, bail};
use pinproof_core::UnixTime;
use pinproof_core::agent::{self, Audience, Bundle, BundleTrust, Issuers, Policy};
use pinproof_core::keys::{KeyRing, PrivateKey, PublicKey};
use pinproof_core::vector::{Expected, Extra, Pinner, Scope, Vector, Verifier};
use pinproof_discovery::{PinStore, Sources};

/// As many pins as an audit checks at once.
const BATCH: usize = 1024;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let seconds = match env::args().nth(1).unwrap_or_default().as_str() {
        "sign" => sign()?,
        "verify" => verify()?,
        "credential" => credentials(PinStore::in_memory(), 0).await?,
        "credential-again" => credentials(PinStore::in_memory(), 1).await?,
        "credential-again-on-file" => credentials(PinStore::file("pins.json"), 1).await?,
        other => bail!("there is no work called {other:?}"),
    };
    println!("{seconds}");
    Ok(())
}

fn now() -> Result<UnixTime> {
    Ok(UnixTime::from_seconds(SystemTime::UNIX_EPOCH.elapsed()?.as_secs().try_into()?))
}

fn lines(file: &str) -> Result<Vec<String>> {
    Ok(fs::read_to_string(file)?.lines().map(String::from).collect())
}

/// Each row's id, text and vector.
fn rows() -> Result<Vec<(String, String, Vec<f32>)>> {
    let (texts, bytes) = (lines("texts.txt")?, fs::read("vectors.f32")?);
    let vectors = bytes.chunks(bytes.len() / texts.len());
    let vectors = vectors.map(|row| row.chunks(4).map(bytemuck::pod_read_unaligned).collect());
    let row = |((id, text), vector)| (id, text, vector);
    Ok(lines("ids.txt")?.into_iter().zip(texts).zip(vectors).map(row).collect())
}

fn sign() -> Result<f64> {
    let (rows, key) = (rows()?, PrivateKey::decode(&fs::read("k.priv")?)?);
    let (start, pinner) = (Instant::now(), Pinner::new(key, "k", "m")?);
    let mut pins = Vec::with_capacity(rows.len());
    for (id, text, vector) in &rows {
        let extra = Extra::new().bind(Scope::Collection, "docs").bind(Scope::Record, id);
        pins.push(pinner.pin(text, Vector::F32(vector), extra, now()?)?.to_json());
    }
    let seconds = start.elapsed().as_secs_f64();
    fs::write("our-pins.txt", pins.join("\n"))?;
    Ok(seconds / rows.len() as f64)
}

/// The time includes making the verifier's tables.
fn verify() -> Result<f64> {
    let (rows, pins) = (rows()?, lines("their-pins.txt")?);
    let ring = KeyRing::of("k", PublicKey::decode(&fs::read("k.pub")?)?)?;
    let (start, verifier) = (Instant::now(), Verifier::new(ring));
    for (pins, rows) in pins.chunks(BATCH).zip(rows.chunks(BATCH)) {
        let authentic = verifier.authenticate(pins.iter().map(String::as_bytes));
        for (pin, (_, text, vector)) in authentic.into_iter().zip(rows) {
            pin?.check(&Expected::content(text, Vector::F32(vector)).model("m"))?;
        }
    }
    Ok(start.elapsed().as_secs_f64() / pins.len() as f64)
}

/// Times the pass over the tokens that follows `earlier` others.
async fn credentials(pins: PinStore, earlier: usize) -> Result<f64> {
    let (tokens, bundle) = (lines("tokens.txt")?, fs::read("bundle.json")?);
    let sources = Sources::new().then(Bundle::parse(&bundle, BundleTrust::Delivery)?);
    let issuers = Issuers::Only(vec!["example.com".parse::<agent::Domain>()?]);
    let policy = Policy::new(issuers, Audience::Required("api.example.net".into()));
    let verifier = pinproof_discovery::Verifier::new(sources, policy, pins);
    let mut start = Instant::now();
    for _ in 0..=earlier {
        start = Instant::now();
        for token in &tokens {
            verifier.verify(token, now()?).await?;
        }
    }
    Ok(start.elapsed().as_secs_f64() / tokens.len() as f64)
}
