//! Seals, their states and their proofs, apart from any table.

#![allow(clippy::unwrap_used)]

use pinproof_core::UnixTime;
use pinproof_core::encoding::Digest;
use pinproof_core::keys::{KeyRing, PrivateKey, Revoked, Signer, TrustedKey};
use pinproof_core::seal::{
    Author, Contents, Leaf, Proof, Rejection, Seal, SealState, Tree, VerifiedSeal,
};
use pinproof_core::vector::{Expected, Extra, Pin, Pinner, RowHash, Scope, Vector, Verifier};
use serde_json::{Value, json};

const NOW: UnixTime = UnixTime::from_seconds(1_800_000_000);
const VECTOR: Vector<'_> = Vector::F32(&[0.6, 0.8]);

fn key(name: &str) -> PrivateKey {
    PrivateKey::from_seed(Digest::of(name.as_bytes()).as_bytes())
}

fn trusted(kid: &str) -> TrustedKey {
    TrustedKey::new(kid, key(kid).public_key())
}

/// It trusts `sealer` and `rows`, each as `change` leaves it.
fn verifier(change: impl Fn(&mut TrustedKey, &mut TrustedKey)) -> Verifier {
    let (mut sealer, mut rows, mut ring) = (trusted("sealer"), trusted("rows"), KeyRing::default());
    change(&mut sealer, &mut rows);
    [sealer, rows].into_iter().for_each(|entry| ring.add(entry).unwrap());
    Verifier::new(ring)
}

fn pin(text: &str, time: UnixTime) -> Pin {
    let extra = Extra::new().bind(Scope::Collection, "docs");
    Pinner::new(key("rows"), "rows", "m").unwrap().pin(text, VECTOR, extra, time).unwrap()
}

fn hash(id: &str) -> RowHash {
    RowHash::of(&pin(id, NOW), VECTOR, Some(id), &[])
}

fn tree(ids: &str) -> Tree {
    Tree::new(ids.split(' ').map(|id| Leaf::new(id, hash(id))).collect())
}

fn seal(ids: &str, previous: Option<&Seal>) -> Seal {
    let (tree, keys) = (tree(ids), &[("rows".into(), key("rows").public_key())].into());
    let (count, root) = (tree.count(), tree.root());
    let contents = Contents { collection: "docs", count, root, covers_text: true, keys };
    Seal::sign(&contents, previous, &Author::new(key("sealer"), "sealer"), NOW).unwrap()
}

fn verified(seal: &Seal) -> VerifiedSeal {
    seal.clone().verify(&verifier(|_, _| {}), "docs").unwrap()
}

fn edited(json: &Value, edit: impl FnOnce(&mut Value)) -> Vec<u8> {
    let mut json = json.clone();
    edit(&mut json);
    json.to_string().into_bytes()
}

#[test]
fn only_an_entitled_key_seals_and_only_its_own_collection() {
    let first = seal("a b", None);
    assert_eq!((first.kid(), first.count(), first.covers_text()), ("sealer", 2, true));
    let code = |seal: &Seal, verifier: Verifier, collection| {
        seal.clone().verify(&verifier, collection).map_or_else(|error| error.code(), |_| "OK")
    };
    let changed =
        |change: fn(&mut TrustedKey)| code(&first, verifier(|sealer, _| change(sealer)), "docs");
    assert_eq!(changed(|_| {}), "OK");
    assert_eq!(changed(|sealer| sealer.kid = "another".into()), "UNKNOWN_KEY");
    assert_eq!(changed(|sealer| sealer.seals = false), "KEY_NOT_ALLOWED");
    assert_eq!(changed(|sealer| sealer.collections = Some(vec!["logs".into()])), "KEY_NOT_ALLOWED");
    assert_eq!(changed(|sealer| sealer.revoked = Some(Revoked::From(NOW))), "KEY_REVOKED");
    assert_eq!(changed(|sealer| sealer.validity.until = Some(NOW)), "KEY_EXPIRED");
    assert_eq!(code(&first, verifier(|_, _| {}), "logs"), "COLLECTION_MISMATCH");

    let forged =
        Seal::parse(&edited(first.to_json(), |json| json["covers_text"] = false.into())).unwrap();
    assert!(!forged.covers_text());
    assert_eq!(code(&forged, verifier(|_, _| {}), "docs"), "SIGNATURE_INVALID");
    let edits: [fn(&mut Value); 3] = [
        |json| json["sequence"] = 2.into(),
        |json| json["previous"] = json["root"].clone(),
        |json| drop(json.as_object_mut().unwrap().remove("previous")),
    ];
    for edit in edits {
        assert_eq!(Seal::parse(&edited(first.to_json(), edit)).unwrap_err().code(), "SEAL_INVALID");
    }
}

#[test]
fn a_state_moves_forward_along_one_line() {
    let first = seal("a", None);
    let (second, rival) = (seal("a b", Some(&first)), seal("b", None));
    let (third, rivals_second) = (seal("a b c", Some(&second)), seal("a b", Some(&rival)));
    let admit = |newest: &Seal, next: &Seal| {
        let mut state = SealState::default();
        state.admit(&verified(newest)).unwrap();
        let mut state = SealState::parse(state.to_json().to_string().as_bytes()).unwrap();
        let outcome = state.admit(&verified(next));
        let kept = if outcome.is_ok() { next } else { newest };
        assert_eq!(state.newest("docs"), Some((kept.sequence(), kept.hash())));
        outcome
    };
    assert_eq!([&first, &second, &third].map(|next| admit(&first, next)), [const { Ok(()) }; 3]);
    assert_eq!(admit(&second, &first), Err(Rejection::Stale { sequence: 1, newest: 2 }));
    assert_eq!(admit(&first, &rival), Err(Rejection::Forked { sequence: 1, newest: 1 }));
    assert_eq!(admit(&first, &rivals_second), Err(Rejection::Forked { sequence: 2, newest: 1 }));
}

#[test]
fn a_proof_holds_for_one_row_of_one_seal() {
    let (ours, another) = (verified(&seal("a b c", None)), verified(&seal("a b d", None)));
    assert_eq!(Proof::new(&tree("a b c"), "a", hash("b")), None);
    let json = Proof::new(&tree("a b c"), "b", hash("b")).unwrap().to_json();
    let proof = Proof::parse(&edited(&json, |_| {})).unwrap();
    assert_eq!(proof.verify(&ours), Ok(("b", hash("b"))));
    assert_eq!(proof.verify(&another), Err(Rejection::ProofInvalid));
    for (name, value) in [("id", json!("a")), ("hash", json!(hash("a"))), ("index", json!(3))] {
        let proof = Proof::parse(&edited(&json, |json| json[name] = value)).unwrap();
        assert_eq!(proof.verify(&ours), Err(Rejection::ProofInvalid), "{name}");
    }
}

#[test]
fn a_seal_stands_in_only_for_signatures_that_its_sealer_could_have_checked() {
    let presumes = |pin: Pin, change: fn(&mut TrustedKey, &mut TrustedKey)| {
        let seal = seal("a", None).verify(&verifier(change), "docs").unwrap();
        seal.presume(pin.to_json().as_bytes())
    };
    let presumed = presumes(pin("a", NOW), |_, _| {}).unwrap();
    assert_eq!(presumed.clone().check(&Expected::content("a", VECTOR)), Ok(pin("a", NOW)));
    assert_eq!(
        presumed.check(&Expected::content("b", VECTOR)).unwrap_err().code(),
        "SOURCE_MISMATCH"
    );

    assert!(presumes(pin("a", UnixTime::from_seconds(NOW.seconds() + 1)), |_, _| {}).is_none());
    assert!(presumes(pin("a", NOW), |_, rows| rows.key = key("other").public_key()).is_none());
    assert!(presumes(pin("a", NOW), |_, rows| rows.revoked = Some(Revoked::Always)).is_none());
    assert!(
        presumes(pin("a", NOW), |sealer, _| sealer.models = Some(vec!["other".into()])).is_none()
    );
}
