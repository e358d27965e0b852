//! A token; or a header and, after a zero byte, claims, which are signed so that every step is reached.

#![no_main]

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use pinproof_core::agent::{Allowance, Credential, PinState, PrivateKey, Request, Signer, verify};
use pinproof_fuzz::{NOW, SITE, evidence, halves, key, ok, policy};

static KEY: std::sync::LazyLock<PrivateKey> = std::sync::LazyLock::new(key);

fn check(credential: &Credential) -> bool {
    let evidence = evidence(SITE.documents.clone());
    let run = || verify(credential, &evidence, &policy(), &mut PinState::default(), NOW);
    // The second run uses what the credential remembers of the first.
    let (first, again) = (run(), run());
    assert_eq!(first, again);
    let permit = |verified: pinproof_core::agent::Verified| {
        ok(verified.constraints().permit(&Request::at(NOW), &mut Allowance::default()))
    };
    ok(first).map(permit).is_some()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some(credential) = ok(Credential::parse(&String::from_utf8_lossy(data))) {
        assert!(!check(&credential), "no seed was signed by this key");
    }
    let (header, claims) = halves(data);
    let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
    if ok(Credential::parse(&format!("{signed}."))).is_some() {
        let signature = URL_SAFE_NO_PAD.encode(KEY.sign(signed.as_bytes()).unwrap());
        ok(Credential::parse(&format!("{signed}.{signature}"))).as_ref().map(check);
    }
});
