//! `bench-peer WORK`: the reference crates' side of `bench/ours/src/calls.rs`.

use std::time::Instant;
use std::{env, fs};

use agentpin::pinning::KeyPinStore;
use agentpin::verification::{VerifierConfig, verify_credential_offline};
use serde_json::{Value, from_value};
use vectorpin::signer::PinOptions;
use vectorpin::{Pin, Signer, Verifier};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let seconds = match env::args().nth(1).unwrap_or_default().as_str() {
        "sign" => sign()?,
        "verify" => verify()?,
        "credential" => credentials()?,
        other => return Err(format!("there is no work called {other:?}").into()),
    };
    println!("{seconds}");
    Ok(())
}

fn lines(file: &str) -> Result<Vec<String>> {
    Ok(fs::read_to_string(file)?.lines().map(String::from).collect())
}

/// Each row's text and vector.
fn rows() -> Result<Vec<(String, Vec<f32>)>> {
    let (texts, bytes) = (lines("texts.txt")?, fs::read("vectors.f32")?);
    let floats = |row: &[u8]| row.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
    let vectors = bytes.chunks(bytes.len() / texts.len()).map(floats);
    Ok(texts.into_iter().zip(vectors).collect())
}

fn sign() -> Result<f64> {
    let (ids, rows, seed) = (lines("ids.txt")?, rows()?, fs::read("k.priv")?);
    let (start, signer) = (Instant::now(), Signer::from_private_bytes(&seed, "k".into())?);
    let mut pins = Vec::with_capacity(rows.len());
    for (id, (text, vector)) in ids.iter().zip(&rows) {
        let extra = [("vectorpin.collection_id", "docs"), ("vectorpin.record_id", id)];
        let extra = extra.map(|(key, value)| (key.into(), value.into())).into();
        let options = PinOptions { extra, ..PinOptions::default() };
        pins.push(signer.pin_with_options(text, "m", &vector[..], options)?.to_json());
    }
    let seconds = start.elapsed().as_secs_f64();
    fs::write("their-pins.txt", pins.join("\n"))?;
    Ok(seconds / rows.len() as f64)
}

fn verify() -> Result<f64> {
    let (rows, pins, key) = (rows()?, lines("our-pins.txt")?, fs::read("k.pub")?);
    let (start, mut verifier) = (Instant::now(), Verifier::new());
    verifier.add_key("k", key[..].try_into()?)?;
    for (pin, (text, vector)) in pins.iter().zip(&rows) {
        verifier.verify_full(&Pin::from_json(pin)?, Some(text), Some(&vector[..]), Some("m"))?;
    }
    Ok(start.elapsed().as_secs_f64() / pins.len() as f64)
}

/// The reference keeps nothing but pins from one credential to the next.
fn credentials() -> Result<f64> {
    let (tokens, bundle) = (lines("tokens.txt")?, fs::read("bundle.json")?);
    let mut bundle: Value = serde_json::from_slice(&bundle)?;
    let document = from_value(bundle["documents"][0].take())?;
    let list = from_value(bundle["revocations"][0].take())?;
    let (mut pins, config) = (KeyPinStore::new(), VerifierConfig::default());
    let (start, audience) = (Instant::now(), Some("api.example.net"));
    for token in &tokens {
        let result =
            verify_credential_offline(token, &document, Some(&list), &mut pins, audience, &config);
        if !result.valid {
            return Err(format!("{result:?}").into());
        }
    }
    Ok(start.elapsed().as_secs_f64() / tokens.len() as f64)
}
