//! The shared cases in `test-vectors/vectorpin`, one at a time and through the batch path.

#![allow(clippy::unwrap_used)]

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use pinproof_core::keys::KeyRing;
use pinproof_core::vector::{Binding, Expected, Scope, Vector, Verifier, Versions};
use serde_json::{Value, json};

fn verifier(case: &Value) -> Verifier {
    let jwk = |key: &Value| {
        json!({"kty": "OKP", "crv": "Ed25519", "kid": key["kid"], "x": key["public_key"],
               "valid_from": key["valid_from"], "valid_until": key["valid_until"]})
    };
    let keys: Value = case["keys"].as_array().unwrap().iter().map(jwk).collect();
    let ring = KeyRing::from_jwks(json!({"keys": keys}).to_string().as_bytes()).unwrap();
    let v1 = case["policy"]["accept_v1"] == true;
    Verifier::new(ring).accepting(if v1 { Versions::V1AndV2 } else { Versions::V2 })
}

#[test]
fn every_case_gets_its_code_on_both_paths() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test-vectors/vectorpin/cases.jsonl");
    let cases = std::fs::read_to_string(path).unwrap();
    assert_eq!(cases.lines().count(), 64);
    for line in cases.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let packed = case["vector"]["le_base64url"].as_str().unwrap_or_default();
        let bytes = URL_SAFE_NO_PAD.decode(packed).unwrap();
        let f32s: Vec<_> = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        let f64s: Vec<_> = bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect();

        let mut expected = match case["vector"]["dtype"].as_str() {
            Some("f32") => Expected::signature_only().vector(Vector::F32(&f32s)),
            Some(_) => Expected::signature_only().vector(Vector::F64(&f64s)),
            None => Expected::signature_only(),
        };
        if let Some(source) = case["source"].as_str() {
            expected = expected.source(source);
        }
        if let Some(model) = case["policy"]["model"].as_str() {
            expected = expected.model(model);
        }
        for scope in [Scope::Record, Scope::Collection, Scope::Tenant] {
            if let Some(id) = case["policy"][format!("{scope}_id")].as_str() {
                expected = expected.binding(scope, Binding::Exactly(id));
            }
        }

        let (verifier, pin) = (verifier(&case), case["pin"].as_str().unwrap());
        let single = verifier.verify(pin, &expected);
        let code = single.as_ref().map_or_else(|rejection| rejection.code(), |_| "OK");
        assert_eq!(code, case["expect"], "{}: {single:?}", case["name"]);

        // Enough copies to make the key busy, so that the last ones go through its table.
        for outcome in verifier.authenticate([pin.as_bytes(); 140]) {
            assert_eq!(outcome.and_then(|pin| pin.check(&expected)), single, "{}", case["name"]);
        }
    }
}
