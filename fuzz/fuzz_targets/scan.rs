//! A tool's result, which the gate decodes, scans and redacts.

#![no_main]

use pinproof_gate::scan::{Redactor, injection, reveal};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    injection(&text);
    assert!(!reveal(&text).contains(['\u{1b}', '\u{200b}', '\u{202e}']));
    let (mut redactor, mut redacted) = (Redactor::of_all_kinds(), text.to_string());
    redactor.redact(&mut redacted);
    assert_eq!(redactor.found().is_empty(), redacted == text);
});
