//! A key ring, or a key file of any kind.

#![no_main]

use pinproof_core::agent::{self, wba};
use pinproof_core::keys::{KeyRing, PrivateKey, PublicKey};
use pinproof_fuzz::ok;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some(ring) = ok(KeyRing::from_jwks(data)) {
        assert_eq!(KeyRing::from_jwks(ring.to_jwks().as_bytes()).unwrap().keys(), ring.keys());
    }
    ok(PublicKey::decode(data));
    ok(PrivateKey::decode(data));
    if let Some(key) = ok(agent::PublicKey::decode(data)) {
        assert_eq!(agent::PublicKey::decode(key.to_pem().unwrap().as_bytes()), Ok(key));
    }
    ok(agent::PrivateKey::decode(data));
    ok(wba::PublicKey::of_private(data));
});
