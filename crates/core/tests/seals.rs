//! Seals, their states and their proofs, apart from any table.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, HashMap};

use pinproof_core::UnixTime;
use pinproof_core::encoding::Digest;
use pinproof_core::keys::{KeyRing, PrivateKey, Revoked, Signer, TrustedKey};
use pinproof_core::seal::{
    Author, Contents, Key, KeyedTree, Leaf, NodeSource, NodeStore, Proof, Rejection, Seal,
    SealState, Step, TreeNode, VerifiedSeal,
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

/// Nodes in memory. Those that are retired are gone at once.
#[derive(Default)]
struct Nodes(HashMap<Digest, Vec<u8>>);

impl NodeSource for Nodes {
    type Error = Digest;

    fn get(&mut self, hash: Digest) -> Result<TreeNode, Digest> {
        self.0.get(&hash).and_then(|bytes| TreeNode::read(bytes, hash)).ok_or(hash)
    }
}

impl NodeStore for Nodes {
    fn put(&mut self, hash: Digest, bytes: &[u8]) -> Result<(), Digest> {
        self.0.insert(hash, bytes.into());
        Ok(())
    }

    fn retire(&mut self, hash: Digest) -> Result<(), Digest> {
        self.0.remove(&hash).map(drop).ok_or(hash)
    }
}

fn tree(ids: &str) -> (KeyedTree, Nodes) {
    let (mut nodes, rows) = (Nodes::default(), ids.split(' ').map(|id| (id, Some(hash(id)))));
    (KeyedTree::empty().update(&mut nodes, rows).unwrap(), nodes)
}

fn seal(ids: &str, previous: Option<&Seal>) -> Seal {
    let (tree, keys) = (tree(ids).0, &[("rows".into(), key("rows").public_key())].into());
    let contents = Contents { collection: "docs", tree, covers_text: true, keys };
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
        state.admit(&verified(newest), |_| None).unwrap();
        let mut state = SealState::parse(state.to_json().to_string().as_bytes()).unwrap();
        let outcome = state.admit(&verified(next), |_| None);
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
    let ids = format!("a b {}", Vec::from_iter((0..40).map(|row| row.to_string())).join(" "));
    let (ours, another) = (verified(&seal(&ids, None)), verified(&seal("a b d", None)));
    let (tree, mut nodes) = tree(&ids);
    assert_eq!(Proof::new(tree, &mut nodes, "c"), Ok(None));
    let json = Proof::new(tree, &mut nodes, "b").unwrap().unwrap().to_json();
    let proof = Proof::parse(&edited(&json, |_| {})).unwrap();
    assert_eq!(proof.verify(&ours), Ok(("b", hash("b"))));
    assert_eq!(proof.verify(&another), Err(Rejection::ProofInvalid));
    for (name, value) in [("id", json!("a")), ("hash", json!(hash("a"))), ("path", json!([]))] {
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

#[test]
fn a_tree_that_is_changed_step_by_step_is_the_tree_of_its_rows_and_keeps_no_other_node() {
    let (states, mut seed) = ([hash("a"), hash("b")], Digest::of(b"seed"));
    let (mut tree, mut nodes, mut model) = (KeyedTree::empty(), Nodes::default(), BTreeMap::new());
    for step in 0..240 {
        // It grows past one page, and then shrinks to nothing.
        let mut change = |_| {
            seed = Digest::of(seed.as_bytes());
            let [high, low, state, ..] = *seed.as_bytes();
            match model.keys().nth(usize::from(low) % model.len().max(1)) {
                Some(id) if step >= 100 || state < 40 => (String::clone(id), None),
                _ => (
                    format!("r{}", u16::from_be_bytes([high, low]) % 900),
                    Some(states[usize::from(state) % 2]).filter(|_| step < 100),
                ),
            }
        };
        let changes = Vec::from_iter((0..1 + step % 17).map(&mut change));
        for (id, state) in changes.clone() {
            _ = match state {
                Some(hash) => model.insert(id, hash),
                None => model.remove(&id),
            };
        }
        tree = tree.update(&mut nodes, changes.iter().map(|(id, state)| (&**id, *state))).unwrap();
        let leaves = model.iter().map(|(id, hash)| (Key::of(id), Leaf::new(id, *hash)));
        assert_eq!(tree, KeyedTree::of(leaves.collect()), "step {step}");
        if step == 99 {
            let mut rows = BTreeMap::new();
            tree.visit(&mut nodes, |_| true, |id, hash| _ = rows.insert(id, hash)).unwrap();
            assert!(rows == model && rows.len() > 16 * 16);
            let contents =
                Contents { collection: "docs", tree, covers_text: true, keys: &[].into() };
            let seal = Seal::sign(&contents, None, &Author::new(key("sealer"), "sealer"), NOW);
            let seal = verified(&seal.unwrap());
            for (id, &hash) in rows.iter().step_by(20) {
                let proof = Proof::new(tree, &mut nodes, id).unwrap().unwrap();
                assert_eq!(proof.verify(&seal), Ok((&**id, hash)));
            }
        }
    }
    assert_eq!((tree, nodes.0.len()), (KeyedTree::empty(), 0));
}

#[test]
fn a_node_with_any_byte_changed_is_not_read() {
    let (mut nodes, row) = (Nodes::default(), Some(hash("a")));
    let ids = Vec::from_iter((0..257).map(|row| row.to_string()));
    let tree = KeyedTree::empty().update(&mut nodes, ids.iter().map(|id| (&**id, row))).unwrap();
    let page = *nodes.0.keys().filter(|&&hash| hash != tree.root).min().unwrap();
    for (hash, bytes) in [tree.root, page].map(|hash| (hash, &nodes.0[&hash])) {
        // The first two bytes say only how to read the others.
        for at in 2..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1;
            assert_eq!(
                (TreeNode::read(&damaged, hash), TreeNode::read(&bytes[..at], hash)),
                (None, None)
            );
        }
    }
}

#[test]
fn a_seal_that_another_key_advances_stands_in_for_no_signature() {
    let step = Step::Intent(&[], Some(("rows", key("rows").public_key())));
    let presumes = |kids: &[&str]| {
        let next =
            |seal: Seal, kid: &&str| seal.next(step, &Author::new(key(kid), kid), NOW).unwrap();
        let seal = verified(&kids.iter().fold(seal("a", None), next));
        seal.presume(pin("a", NOW).to_json().as_bytes()).is_some()
    };
    assert!(presumes(&["sealer", "sealer"]));
    assert!(!presumes(&["rows"]) && !presumes(&["rows", "sealer", "sealer"]));
}
