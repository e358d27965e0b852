//! Holding one row to a seal by its proof, and checking a signed report.

use pinproof_core::keys::KeyRing;
use pinproof_core::seal::{Proof, Rejection, Report, VerifiedSeal};
use pinproof_core::vector::{RowHash, Verifier};
use serde::Deserialize;

use super::pins::{Batch, Column, Expectations};
use crate::{Failure, Outcome, options};

impl From<Rejection> for Failure {
    fn from(why: Rejection) -> Self {
        Self::new(why.code(), why)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProofOptions {
    model: Option<String>,
    collection_id: Option<String>,
    tenant_id: Option<String>,
    #[serde(default)]
    allow_unbound: bool,
}

/// What is wrong with the one row of `batch`, as a pinned row and as one that `proofs` show to be in a seal.
/// `accept` verifies that seal for a collection. An error means that the row could not be checked.
pub fn verify_proved(
    (verifier, proofs): (&Verifier, &[Result<Proof, Rejection>]),
    accept: impl FnOnce(&str) -> Outcome<VerifiedSeal>,
    (pin, batch): (&Column<&[u8]>, &Batch<'_>),
    expectations_json: &str,
) -> Outcome<Option<Failure>> {
    let ProofOptions { model, collection_id, tenant_id, allow_unbound } =
        options(expectations_json)?;
    let expectations =
        Expectations { model, collection_id, tenant_id, allows_unbound: allow_unbound };
    if proofs.is_empty() {
        return Err(Failure::argument("this seal was given no proofs"));
    }
    let is_whole = pin.len() == 1 && batch.vectors.is_some() && batch.record_ids.is_some();
    let Some(collection) = expectations.collection_id.as_deref().filter(|_| is_whole) else {
        return Err(Failure::argument("a sealed row needs its collectionId, recordId and vector"));
    };
    batch.check_length(1)?;
    let check = || {
        let seal = accept(collection)?;
        let proved = proofs.iter().map(|proof| proof.as_ref().map_err(Clone::clone)?.verify(&seal));
        let proved = proved.collect::<Result<Vec<_>, _>>()?;
        let text = match seal.seal().covers_text() {
            true => Some(
                batch
                    .source(0)?
                    .ok_or_else(|| Failure::argument("this seal needs the row's source"))?,
            ),
            false => None,
        };
        let id = batch.record_id(0)?;
        let sealed = proved.iter().find_map(|&(own, hash)| (Some(own) == id).then_some(hash));
        expectations.verify(verifier, pin, batch, 0..1).try_for_each(|verified| {
            let pin = verified?.into_pin();
            // The row's other fields are not at hand, so these are the digests that its signer saw.
            let fields = pin.extra().covered().filter_map(|name| pin.extra().field_digest(name));
            match sealed {
                Some(hash) if hash == RowHash::of_matching(&pin, text, &Vec::from_iter(fields)) => {
                    Ok(())
                }
                Some(_) => Err(Failure::new(
                    "ROW_REPLACED",
                    "the seal has another pin or other content for this row",
                )),
                None => {
                    Err(Failure::new("SEAL_MISMATCH", "no proof shows that the seal has this row"))
                }
            }
        })
    };
    match check() {
        Err(failure) if !failure.is_verdict() => Err(failure),
        verdict => Ok(verdict.err()),
    }
}

/// The document in a signed report's file, if a key of `ring` signed it.
pub fn verify_report(ring: &KeyRing, file: &[u8]) -> Outcome<String> {
    Ok(Report::verify(file, ring)?.to_json().to_string())
}
