//! A seal, a state file or a report; and after a zero byte, a proof, a row list or a node of an index.

#![no_main]

use std::sync::LazyLock;

use pinproof_core::encoding::Digest;
use pinproof_core::seal::{Proof, Report, Seal, SealState, TreeNode};
use pinproof_core::vector::Verifier;
use pinproof_fuzz::{halves, ok, verifier};
use pinproof_store::Sealed;

static VERIFIER: LazyLock<Verifier> = LazyLock::new(verifier);

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (file, rows) = halves(data);
    ok(Report::verify(file, VERIFIER.ring()));
    if let Some(state) = ok(SealState::parse(file)) {
        assert_eq!(SealState::parse(state.to_json().to_string().as_bytes()), Ok(state));
    }
    drop(TreeNode::read(rows, Digest::of(rows)));
    let proof = ok(Proof::parse(rows));
    let Some(seal) = ok(Seal::parse(file)) else { return };
    assert_eq!(Seal::parse(seal.to_json().to_string().as_bytes()).unwrap().hash(), seal.hash());
    let made = ok(Sealed::new(file).list(rows).prove("r1"));
    let collection = seal.collection().to_owned();
    let Some(seal) = ok(seal.verify(&VERIFIER, &collection)) else { return };
    ok(SealState::default().admit(&seal, |_| Seal::parse(rows).ok()));
    proof.map(|proof| ok(proof.verify(&seal).map(drop)));
    assert!(made.is_none_or(|proof| proof.verify(&seal).is_ok()));
});
