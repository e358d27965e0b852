//! The verdict and the steps that the static page shows. Every text is safe to show as it is.

mod credential;
mod report;
mod trail;

use std::fmt::Display;

use js_sys::Uint8Array;
use pinproof_core::encoding::{Printable, decode_text};
use pinproof_core::keys::PublicKey;
use serde_json::{Value, json};
use wasm_bindgen::prelude::wasm_bindgen;

/// The largest file of keys or documents, which is a bundle.
const MAX_KEY_FILE_BYTES: usize = pinproof_core::agent::Bundle::MAX_BYTES;

/// What is shown, or else why the files could not be checked.
type Checked = Result<Explanation, String>;

struct Explanation {
    /// `verified`, `failed` or `inconclusive`.
    verdict: &'static str,
    headline: String,
    steps: Vec<Value>,
    /// What the verdict does not cover.
    notes: Vec<String>,
}

/// `status` is `ok`, `failed` or `skipped`.
fn step(name: impl Display, status: &str, detail: impl Display) -> Value {
    json!({"name": name.to_string(), "status": status, "detail": detail.to_string()})
}

/// A file that the person trusts.
struct KeyFile {
    name: String,
    bytes: Vec<u8>,
    /// Null if it is not JSON.
    json: Value,
}

impl KeyFile {
    fn new(name: String, bytes: Vec<u8>) -> Self {
        let text = decode_text(&bytes).ok().filter(|_| bytes.len() <= MAX_KEY_FILE_BYTES);
        let json = text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        Self { name, bytes, json }
    }

    fn has(&self, member: &str) -> bool {
        self.json.get(member).is_some()
    }

    fn read<T, E: Display>(&self, parse: impl FnOnce(&[u8]) -> Result<T, E>) -> Result<T, String> {
        parse(&self.bytes).map_err(|why| format!("{}: {why}", Printable::quoted(&self.name)))
    }

    /// A key file, or the key in hex.
    fn ed25519(&self) -> Result<PublicKey, String> {
        // The 32 bytes of a private key cannot be told from those of a public one.
        if self.name.to_ascii_lowercase().ends_with(".priv") {
            return self
                .read(|_| Err("it is named as a private key, and verifying needs the .pub file"));
        }
        let digits = decode_text(&self.bytes).ok().and_then(|text| hex::decode(text.trim()).ok());
        self.read(|file| PublicKey::decode(digits.as_deref().unwrap_or(file)))
    }
}

fn is_unsigned_report(text: &str) -> bool {
    serde_json::from_str::<Value>(text).is_ok_and(|json| json["intact"].is_boolean())
}

/// Checks `subject` against the `files` with these `names`. `audience` may be empty. The answer is JSON.
#[wasm_bindgen]
pub fn explain(
    subject: &[u8],
    names: Vec<String>,
    files: Vec<Uint8Array>,
    audience: &str,
    allows_gaps: bool,
) -> String {
    let files = names.into_iter().zip(files).map(|(name, file)| KeyFile::new(name, file.to_vec()));
    let (files, text) = (Vec::from_iter(files), decode_text(subject).unwrap_or_default());
    let (kind, checked) = match text.trim() {
        token if token.starts_with("ey") => {
            ("credential", credential::explain(token, &files, audience))
        }
        // A trail's record can hold any member, and starts like this.
        json if json.contains("\"pinproof_report_version\"")
            && !json.starts_with("{\"version\"") =>
        {
            ("report", report::explain(subject, json, &files))
        }
        json if is_unsigned_report(json) => (
            "report",
            Err("it is not signed; `vectorpin audit` signs its report with --report-key".into()),
        ),
        json if json.starts_with('{') || subject.starts_with(b"{") => {
            ("trail", trail::explain(subject, &files, allows_gaps))
        }
        _ => ("file", Err("it is not a trail, a signed report or a credential".into())),
    };
    let Explanation { verdict, headline, steps, notes } =
        checked.unwrap_or_else(|why| Explanation {
            verdict: "unreadable",
            headline: format!("Could not check this {kind}: {why}."),
            steps: Vec::new(),
            notes: Vec::new(),
        });
    json!({"kind": kind, "verdict": verdict, "headline": headline, "steps": steps, "notes": notes})
        .to_string()
}
