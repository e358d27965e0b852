//! `bench-calls WORK`: does one round of work on the files that `bench/calls.py` wrote in the current
//! folder, on one thread, and prints the seconds that each item took.

use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail};
use pinproof_core::UnixTime;
use pinproof_core::agent::{self, Audience, Bundle, BundleTrust, Issuers, Policy};
use pinproof_core::keys::{KeyRing, PrivateKey, PublicKey};
use pinproof_core::vector::{Expected, Extra, Hashed, Pinner, Scope, Vector, Verifier};
use pinproof_discovery::{PinStore, Sources};

/// As many pins as an audit checks at once.
const BATCH: usize = 1024;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let seconds = match env::args().nth(1).unwrap_or_default().as_str() {
        "sign" => sign()?,
        "verify" => verify()?,
        "verify-singly" => verify_singly()?,
        "credential" => credentials(PinStore::in_memory(), 0).await?,
        "credential-on-file" => credentials(PinStore::file("pins.json"), 0).await?,
        "credential-among-many" => credentials(PinStore::file("many.json"), 0).await?,
        "credential-again" => credentials(PinStore::in_memory(), 1).await?,
        "credential-again-on-file" => credentials(PinStore::file("pins.json"), 1).await?,
        "last-use-among-many" => last_use(PinStore::file("many.json")).await?,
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
        let texts = Hashed::texts(rows.iter().map(|(_, text, _)| Some(&**text)));
        let vectors = Hashed::vectors(rows.iter().map(|(.., vector)| Some(Vector::F32(vector))));
        let contents = texts.into_iter().flatten().zip(vectors.into_iter().flatten());
        for (pin, (text, vector)) in authentic.into_iter().zip(contents) {
            let expected = Expected::signature_only().hashed_source(text).hashed_vector(vector);
            pin?.check(&expected.model("m"))?;
        }
    }
    Ok(start.elapsed().as_secs_f64() / pins.len() as f64)
}

fn verify_singly() -> Result<f64> {
    let (rows, pins) = (rows()?, lines("their-pins.txt")?);
    let ring = KeyRing::of("k", PublicKey::decode(&fs::read("k.pub")?)?)?;
    let (start, verifier) = (Instant::now(), Verifier::new(ring));
    for (pin, (_, text, vector)) in pins.iter().zip(&rows) {
        verifier.verify(pin, &Expected::content(text, Vector::F32(vector)).model("m"))?;
    }
    Ok(start.elapsed().as_secs_f64() / pins.len() as f64)
}

fn agent_verifier(pins: PinStore) -> Result<pinproof_discovery::Verifier> {
    let bundle = Bundle::parse(&fs::read("bundle.json")?, BundleTrust::Delivery)?;
    let issuers = Issuers::Only(vec!["example.com".parse::<agent::Domain>()?]);
    let policy = Policy::new(issuers, Audience::Required("api.example.net".into()));
    Ok(pinproof_discovery::Verifier::new(Sources::new().then(bundle), policy, pins))
}

/// Times a verification that reads the pin file and writes a key's last use, as one in each minute does.
async fn last_use(pins: PinStore) -> Result<f64> {
    let (tokens, verifier) = (lines("tokens.txt")?, agent_verifier(pins)?);
    // Later than any use that is stored.
    thread::sleep(Duration::from_secs(2));
    let start = Instant::now();
    verifier.verify(tokens.first().context("no tokens")?, now()?).await?;
    Ok(start.elapsed().as_secs_f64())
}

/// Times the pass over the tokens that follows `earlier` others.
async fn credentials(pins: PinStore, earlier: usize) -> Result<f64> {
    let (tokens, verifier) = (lines("tokens.txt")?, agent_verifier(pins)?);
    // A service that has been running: the issuer is pinned, and this minute's write of its last use is made.
    let (first, tokens) = tokens.split_first().context("no tokens")?;
    for ahead in [0, 1, 1] {
        thread::sleep(Duration::from_millis(30));
        verifier.verify(first, UnixTime::from_seconds(now()?.seconds() + ahead)).await?;
    }
    let mut start = Instant::now();
    for _ in 0..=earlier {
        start = Instant::now();
        for token in tokens {
            verifier.verify(token, now()?).await?;
        }
    }
    Ok(start.elapsed().as_secs_f64() / tokens.len() as f64)
}
