//! Key rings as JWK Sets.

#![allow(clippy::unwrap_used)]

use pinproof_core::UnixTime;
use pinproof_core::keys::{
    KeyError, KeyRing, KeyRingError, PrivateKey, PublicKey, Signer, Validity,
};
use serde_json::{Value, json};

fn key(seed: u8) -> PublicKey {
    PrivateKey::from_seed(&[seed; 32]).public_key()
}

/// The ring of one key, after `change`'s members are set on it.
fn changed(change: Value) -> Result<KeyRing, KeyRingError> {
    let mut set: Value =
        serde_json::from_str(&KeyRing::of("k", key(1)).unwrap().to_jwks()).unwrap();
    set["keys"][0].as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
    KeyRing::from_jwks(set.to_string().as_bytes())
}

#[test]
fn a_ring_survives_being_written_and_saved_by_any_editor() {
    let mut ring = KeyRing::of("b", key(1)).unwrap();
    let window =
        Validity { from: Some(UnixTime::from_seconds(5)), until: Some(UnixTime::from_seconds(9)) };
    ring.insert("a", key(2), window).unwrap();
    let text = format!("\u{feff}{}", ring.to_jwks().replace('\n', "\r\n"));
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(KeyRing::from_jwks(text.as_bytes()).as_ref(), Ok(&ring));
    assert_eq!(KeyRing::from_jwks(&utf16).as_ref(), Ok(&ring));
    assert_eq!(
        ring.insert("a", key(3), Validity::ALWAYS),
        Err(KeyRingError::RepeatedKid("a".into()))
    );
}

#[test]
fn a_window_holds_its_start_and_not_its_end() {
    let window =
        json!({"valid_from": "1970-01-01T01:00:04.5+01:00", "valid_until": "1970-01-01T00:00:07Z"});
    let validity = changed(window).unwrap().keys()[0].validity;
    let inside: Vec<_> =
        (0..10).filter(|&second| validity.contains(UnixTime::from_seconds(second))).collect();
    assert_eq!(inside, [5, 6]);
}

#[test]
fn a_ring_that_would_trust_too_much_is_refused() {
    let kid = || String::from("k");
    let time = "2026-01-01T00:00:00Z";
    for (change, error) in [
        (json!({"validUntil": time}), KeyRingError::MisspelledBound(kid(), "validUntil".into())),
        (json!({"valid_from": time, "valid_until": time}), KeyRingError::EmptyWindow(kid())),
        (json!({"d": "secret"}), KeyRingError::HoldsSecret(kid())),
        (json!({"crv": "X25519"}), KeyRingError::NotEd25519(kid())),
        // The neutral point, for which anybody can sign.
        (
            json!({"x": format!("AQ{}", "A".repeat(41))}),
            KeyRingError::Key(kid(), KeyError::InvalidPoint),
        ),
    ] {
        assert_eq!(changed(change), Err(error));
    }
    assert!(matches!(changed(json!({"valid_until": "soon"})), Err(KeyRingError::Time(..))));
    assert_eq!(KeyRing::from_jwks(br#"{"keys": []}"#), Err(KeyRingError::Empty));
}

#[test]
fn a_private_key_prints_only_its_fingerprint() {
    let shown = format!("{:?}", PrivateKey::from_seed(&[1; 32]));
    assert_eq!(shown, format!("PrivateKey({})", key(1).fingerprint()));
}
