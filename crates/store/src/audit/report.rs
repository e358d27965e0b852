use std::collections::BTreeMap;

use pinproof_core::encoding::Digest;
use pinproof_core::keys::PublicKey;
use pinproof_core::seal::Seal;
use serde_json::{Value, json};

use crate::{Fault, Finding, Findings};

/// What an audit found. `total` is `verified + failed + unpinned`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "an audit that ran is not an audit that passed: see `is_intact`"]
pub struct AuditReport {
    /// The table's name.
    pub table: String,
    /// The name that pins and seals had to be bound to.
    pub collection: String,
    /// The version of the table that was read.
    pub version: Option<u64>,
    /// All rows.
    pub total: u64,
    /// Rows with a pin and no fault.
    pub verified: u64,
    /// Rows with a pin and a fault.
    pub failed: u64,
    /// Rows with no pin.
    pub unpinned: u64,
    /// Rows whose id is missing or repeats an earlier one, whether or not the policy allows it.
    pub ambiguous_ids: u64,
    /// The keys under which pins verified, by id.
    pub keys: BTreeMap<String, PublicKey>,
    /// Whether the seal stood in for the signatures of the rows that it has, so that they are valid on its signer's word.
    pub signatures_presumed: bool,
    /// The model that pins had to name, if any.
    pub model: Option<String>,
    /// The tenant that pins had to be bound to, if any.
    pub tenant: Option<String>,
    /// The seal that the rows were compared with, if there was one and it was accepted.
    pub seal: Option<Seal>,
    /// The root over the rows as they were read, if they were sealed or are exactly those of the seal.
    pub root: Option<Digest>,
    /// The columns and fields that were not checked in every verified row: the first 200.
    pub unchecked_columns: Vec<String>,
    /// What else the scan did not reach, such as the rows outside a filter.
    pub gaps: Vec<String>,
    /// All that the audit says nothing about, in a few words each: what the policy leaves open, the
    /// gaps and the columns.
    pub not_checked: Vec<String>,
    /// The faults. A row can have three: one of its content, one of its id, and one against a seal.
    pub findings: Findings,
}

impl AuditReport {
    /// Whether the table meets the policy.
    pub fn is_intact(&self) -> bool {
        self.findings.count() == 0
    }

    /// Adds a fault that a check of your own has found in the table as a whole.
    pub fn add_fault(&mut self, fault: Fault) {
        self.findings.record(Finding::new(0, None, fault), &mut ());
    }

    /// The report as `vectorpin audit --json` prints it, and as a
    /// [signed one](pinproof_core::seal::Report) holds it.
    pub fn to_json(&self) -> Value {
        let seal = |seal: &Seal| {
            json!({
                "sequence": seal.sequence(),
                "kid": seal.kid(),
                "hash": seal.hash(),
                "count": seal.count(),
                "root": seal.root(),
            })
        };
        json!({
            "table": self.table,
            "collection": self.collection,
            "table_version": self.version,
            "intact": self.is_intact(),
            "total": self.total,
            "pinned": self.verified + self.failed,
            "verified_ok": self.verified,
            "verification_failed": self.failed,
            "unpinned": self.unpinned,
            "keys": self.keys.iter().map(|(kid, key)| (kid, key.to_base64url())).collect::<Value>(),
            "seal": self.seal.as_ref().map(seal),
            "signatures_presumed": self.signatures_presumed,
            "model": self.model,
            "tenant": self.tenant,
            "root": self.root,
            "codes": self.findings.codes(),
            "not_checked": self.not_checked,
            "findings": self.findings.first(),
        })
    }
}
