//! Pins that we make.

#![allow(clippy::unwrap_used)]

use half::f16;
use pinproof_core::UnixTime;
use pinproof_core::encoding::Digest;
use pinproof_core::keys::{KeyRing, PrivateKey, PublicKey, Signer, SignerError};
use pinproof_core::vector::{
    Binding, Dtype, Expected, Extra, Pin, PinError, Pinner, Rejection, Scope, SignError, Vector,
    Verifier,
};

const NOW: UnixTime = UnixTime::from_seconds(1_800_000_000);
const ONE: Vector<'_> = Vector::F32(&[1.0]);

fn pair() -> (Pinner, Verifier) {
    let key = PrivateKey::from_seed(&[7; 32]);
    let verifier = Verifier::new(KeyRing::of("k", key.public_key()).unwrap());
    (Pinner::new(key, "k", "m").unwrap(), verifier)
}

/// Awkward text, the same for the same seed.
fn text(seed: u32) -> String {
    let pieces =
        ["a", "\"", "\\", "/", "é", "e\u{301}", "\u{7f}", "\u{2028}", "\u{ffff}", "😀", " "];
    let digest = Digest::of(&seed.to_le_bytes());
    digest.as_bytes()[..6].iter().map(|&byte| pieces[usize::from(byte) % pieces.len()]).collect()
}

#[test]
fn whatever_is_signed_parses_back_and_verifies() {
    let (pinner, verifier) = pair();
    for seed in (0..1000).step_by(5) {
        let extra =
            Extra::new().with(&text(seed), &text(seed + 1)).with(&text(seed + 2), &text(seed + 3));
        let source = text(seed + 4);
        let pin = pinner.pin(&source, ONE, extra, NOW).unwrap();
        assert!(pin.to_json().is_ascii());
        assert_eq!(
            verifier.verify(pin.to_json(), &Expected::content(&source, ONE)).unwrap().pin(),
            &pin
        );
    }
}

#[test]
fn no_changed_bit_of_a_pin_verifies() {
    let (pinner, verifier) = pair();
    let stored =
        pinner.pin("t", ONE, Extra::new().bind(Scope::Record, "r"), NOW).unwrap().to_json();
    for bit in 0..8 * stored.len() {
        let mut changed = stored.clone().into_bytes();
        changed[bit / 8] ^= 1 << (bit % 8);
        assert!(verifier.verify(&changed, &Expected::signature_only()).is_err(), "bit {bit}");
    }
}

#[test]
fn a_vector_is_pinned_in_the_narrowest_type_that_keeps_every_bit() {
    let (pinner, verifier) = pair();
    let pin = |vector| pinner.pin("t", vector, Extra::new(), NOW).unwrap();
    assert_eq!(pin(Vector::F16(&[f16::ONE])), pin(ONE));
    assert_eq!(pin(Vector::F64(&[1.0])), pin(ONE));
    let nudged = Vector::F64(&[1.0 + f64::EPSILON]);
    assert_eq!(pin(nudged).dtype(), Dtype::F64);
    let outcome = verifier.verify(pin(ONE).to_json(), &Expected::content("t", nudged));
    assert_eq!(outcome, Err(Rejection::BitsBeyondF32 { index: 0 }));
}

#[test]
fn any_id_can_be_bound_and_distinct_ids_stay_distinct() {
    let (pinner, verifier) = pair();
    let long = "u".repeat(2000);
    let its_hash =
        Extra::new().bind(Scope::Record, &long).binding(Scope::Record).unwrap().to_owned();
    let ids = [&long, &format!("{long}x"), &its_hash, "é", "e\u{301}", "a\nb", "a\u{202e}b"];
    for signed in ids {
        let pin =
            pinner.pin("t", ONE, Extra::new().bind(Scope::Record, signed), NOW).unwrap().to_json();
        for id in ids {
            let expected = Expected::signature_only().binding(Scope::Record, Binding::Exactly(id));
            let code = verifier.verify(&pin, &expected).err().map(|rejection| rejection.code());
            assert_eq!(code, (id != signed).then_some("RECORD_MISMATCH"));
        }
    }
}

#[test]
fn what_no_verifier_would_accept_is_not_signed() {
    let refusal = |vector, extra| match pair().0.pin("t", vector, extra, NOW) {
        Err(SignError::Input(error)) => error,
        other => panic!("{other:?}"),
    };
    let crowded = (0..33).fold(Extra::new(), |extra, key| extra.with(&key.to_string(), ""));
    let oversized = vec![0.0; Pin::MAX_DIM + 1];
    assert_eq!(refusal(Vector::F32(&[0.0, f32::NAN]), Extra::new()), PinError::NotFinite(1));
    assert_eq!(refusal(Vector::F32(&[]), Extra::new()), PinError::Dimensions(0));
    assert_eq!(
        refusal(Vector::F32(&oversized), Extra::new()),
        PinError::Dimensions(oversized.len() as u64)
    );
    assert_eq!(refusal(ONE, crowded), PinError::TooManyEntries(33));
    assert_eq!(
        refusal(ONE, Extra::new().with("k", &"v".repeat(1025))),
        PinError::ValueTooLong("k".into())
    );
}

#[test]
fn a_signer_of_your_own_can_refuse() {
    struct Unplugged;
    impl Signer for Unplugged {
        fn public_key(&self) -> PublicKey {
            pair().0.public_key()
        }
        fn sign(&self, _: &[u8]) -> Result<[u8; 64], SignerError> {
            Err("no device".into())
        }
    }
    let outcome = Pinner::new(Unplugged, "k", "m").unwrap().pin("t", ONE, Extra::new(), NOW);
    assert!(matches!(outcome, Err(SignError::Signer(cause)) if cause.to_string() == "no device"));
}
