//! A URL and header lines; and after a zero byte, a key directory.

#![no_main]

use pinproof_core::UnixTime;
use pinproof_core::agent::wba::{HttpRequest, KeyDirectory, Rules, Signature};
use pinproof_fuzz::{SITE, halves, ok};

/// That of the specification's example.
const NOW: UnixTime = UnixTime::from_seconds(1_777_982_400);

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (head, body) = halves(data);
    let head = String::from_utf8_lossy(head);
    let (url, headers) = head.split_once('\n').unwrap_or_default();
    let headers = headers.lines().filter_map(|line| line.split_once(':'));
    let headers = headers.map(|(name, value)| (name, value.as_bytes()));
    let directory = ok(KeyDirectory::parse_response(SITE.issuer.domain(), headers.clone(), body));
    let Some(request) = ok(HttpRequest::to("GET", url)) else { return };
    let request = headers.fold(request, |request, (name, value)| request.header(name, value));
    Signature::bases(&request).into_iter().for_each(|(_, base)| drop(ok(base)));
    for signature in Signature::all(&request).into_iter().filter_map(ok) {
        assert!(signature.directory().as_str().starts_with("https://"));
        directory.as_ref().map(|directory| ok(signature.verify(directory, &Rules::default(), NOW)));
    }
});
