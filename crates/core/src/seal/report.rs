use serde_json::{Value, json};

use super::statement::{Kind, Statement};
use super::{Author, Rejection, SignError};
use crate::UnixTime;
use crate::encoding::DocumentError;
use crate::encoding::document::Node;
use crate::keys::KeyRing;

const REPORT: Kind = Kind {
    name: "report",
    contexts: &["pinproof-report-v1"],
    version: "pinproof_report_version",
    max_bytes: Report::MAX_BYTES,
};

/// The outcome of an audit, which its signer made or a verifier has accepted. The audit itself may
/// have failed: see [`Report::is_intact`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    statement: Statement,
    is_intact: bool,
}

impl Report {
    /// The largest signed report.
    pub const MAX_BYTES: usize = 64 << 20;

    /// Signs `outcome`, an object that says whether `collection` is `intact`.
    pub fn sign(
        outcome: &Value,
        collection: &str,
        author: &Author,
        now: UnixTime,
    ) -> Result<Self, SignError> {
        let members = json!({"report": outcome});
        Ok(Self::read(Statement::sign(&REPORT, members, collection, author, now)?)?)
    }

    /// Reads a report's file, and checks that a key of `ring` signed it and was entitled to.
    pub fn verify(file: &[u8], ring: &KeyRing) -> Result<Self, Rejection> {
        let report = Statement::parse(&REPORT, file).and_then(Self::read);
        let report = report.map_err(Rejection::ReportMalformed)?;
        report.statement.verify(&REPORT, ring)?;
        Ok(report)
    }

    fn read(statement: Statement) -> Result<Self, DocumentError> {
        let is_intact = Node::root(&statement.json).get("report")?.get("intact")?.flag()?;
        Ok(Self { statement, is_intact })
    }

    /// The document. Its member `report` is the outcome.
    pub fn to_json(&self) -> &Value {
        &self.statement.json
    }

    /// The bytes that the signature is over.
    pub fn signed_bytes(&self) -> &[u8] {
        &self.statement.message
    }

    /// Whether the audit passed.
    pub fn is_intact(&self) -> bool {
        self.is_intact
    }

    /// The collection that was audited.
    pub fn collection(&self) -> &str {
        &self.statement.collection
    }

    /// The id of the key that signed.
    pub fn kid(&self) -> &str {
        &self.statement.kid
    }

    /// When its signer says that it signed.
    pub fn signed_at(&self) -> UnixTime {
        self.statement.signed_at
    }
}
