//! Everything that a program prints goes through here, so that no stored text can steer the
//! terminal.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use pinproof_core::encoding::Printable;
use serde::Serialize;

/// Prints one line of the result.
pub fn say(line: impl Display) -> io::Result<()> {
    print(Printable::new(&line.to_string()))
}

/// Prints one line to standard error. If that is closed, the exit code still tells.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", Printable::new(&redact_pin(line.to_string())));
}

/// A PKCS#11 URI that was given where a path belongs is quoted like any path. Nothing says where its PIN ends.
pub fn redact_pin(mut line: String) -> String {
    if let Some(at) = line.find("pin-value=") {
        line.replace_range(at.., "pin-value=… (the rest is not shown)");
    }
    line
}

/// Prints the result as JSON.
pub fn say_json(value: &impl Serialize) -> io::Result<()> {
    print(escape_json(&serde_json::to_string_pretty(value)?))
}

fn print(text: impl Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        // A reader such as `head` has seen enough, which does not change the verdict.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// `json` with escapes for the characters that JSON allows raw and a terminal acts on.
pub fn escape_json(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    for c in json.chars() {
        if c > '~' && Printable::escapes(c) {
            let _ = write!(out, "\\u{:04x}", u32::from(c));
        } else {
            out.push(c);
        }
    }
    out
}
