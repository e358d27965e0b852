//! A stored pin.

#![no_main]

use std::sync::LazyLock;

use pinproof_core::vector::{Expected, Pin, Vector, Verifier};
use pinproof_fuzz::{ok, verifier};

/// A reused verifier builds precomputed tables for its keys, which a new one lacks.
static WARM_VERIFIER: LazyLock<Verifier> = LazyLock::new(verifier);

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let pin = ok(Pin::parse(data));
    // A space makes the JSON parser read what the reader of the stored form otherwise would.
    if data.len() < Pin::MAX_BYTES {
        assert_eq!(Pin::parse([data, b" "].concat()).ok(), pin);
    }
    let Some(pin) = pin else { return };
    let stored = pin.to_json();
    assert!(stored.is_ascii());
    if stored.len() <= Pin::MAX_BYTES {
        assert_eq!(Pin::parse(&stored).as_ref(), Ok(&pin));
    }
    let plain =
        Verifier::new(WARM_VERIFIER.ring().clone()).verify(data, &Expected::signature_only());
    if pin.version() == 2 {
        assert_eq!(WARM_VERIFIER.verify(data, &Expected::signature_only()), plain);
    }
    let content = Expected::content("no signer has seen this", Vector::F32(&[0.5; 4]));
    assert!(ok(WARM_VERIFIER.verify(data, &content)).is_none());
});
