//! TXT records, one a line; and the same text as a domain's name.

#![no_main]

use pinproof_core::agent::{Domain, TxtRecord};
use pinproof_fuzz::{SITE, ok};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (text, discovery) = (String::from_utf8_lossy(data), &SITE.documents.discovery);
    let records: Vec<_> = text.lines().map(String::from).collect();
    let honest = TxtRecord::of(&discovery.keys()[0]).to_string();
    ok(TxtRecord::check(&records, discovery));
    ok(TxtRecord::check(&[format!("{honest}{text}"), format!("{text}{honest}")], discovery));
    if let Some(domain) = ok(text.parse::<Domain>()) {
        assert_eq!(domain.as_str().parse().as_ref(), Ok(&domain));
        assert!(!domain.as_str().contains(['/', '\\']) && !domain.as_str().contains(".."));
    }
});
