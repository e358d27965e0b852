//! Scans each line of standard input, which is a JSON string, and prints what it found and how long that took.

use std::time::Instant;

use pinproof_gate::scan::{Redactor, injection};
use serde_json::json;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for line in std::io::stdin().lines() {
        let (mut text, mut redactor): (String, _) =
            (serde_json::from_str(&line?)?, Redactor::of_all_kinds());
        let start = Instant::now();
        let suspected = injection(&text);
        redactor.redact(&mut text);
        let seconds = start.elapsed().as_secs_f64();
        println!(
            "{}",
            json!({"suspected": suspected, "redacted": redactor.found(), "seconds": seconds})
        );
    }
    Ok(())
}
