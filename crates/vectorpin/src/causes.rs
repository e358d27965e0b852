//! What most likely lies behind a finding or an error, and what to do about it.

use pinproof_core::encoding::Printable;
use pinproof_core::seal::Rejection;
use pinproof_core::vector::Rejection::UnknownKey;
use pinproof_store::{Error, Findings, Omitted, RecordProblem, Role};

use crate::output::{count, note, say};

/// Prints each code with its count and likely cause, then the first `listed` findings.
///
/// `pinned` and `total` are the table's numbers of rows with a pin, and of all rows.
pub fn explain(findings: &Findings, pinned: u64, total: u64, listed: usize) -> std::io::Result<()> {
    let (table_fault, row_findings) = match findings.first() {
        [first, others @ ..] if first.fault.is_of_table() => (Some(&first.fault), others),
        all => (None, all),
    };
    if let Some(fault) = table_fault {
        say(format_args!("  {}: {fault}", fault.code()))?;
    }
    for (&code, &rows) in findings.codes() {
        let rows = rows - u64::from(table_fault.is_some_and(|fault| fault.code() == code));
        if rows == 0 {
            continue;
        }
        let all = if code == "UNPINNED" { total } else { pinned };
        // One row alone says nothing about the table as a whole.
        let cause = if rows == all && all > 1 { cause_for_all_rows(code) } else { None };
        say(format_args!(
            "  {code}, {}: {}",
            count(rows, "row"),
            cause.unwrap_or(cause_for_some_rows(code))
        ))?;
    }
    if !row_findings.is_empty() {
        say("")?;
    }
    let shown = &row_findings[..listed.min(row_findings.len())];
    shown.iter().try_for_each(|finding| say(format_args!("  {finding}")))?;
    match findings.count() - shown.len() as u64 - u64::from(table_fault.is_some()) {
        0 => Ok(()),
        more => say(format_args!("  … and {more} more; --findings FILE writes them all")),
    }
}

/// When every row fails in one way, the set-up is a likelier cause than an attack.
fn cause_for_all_rows(code: &str) -> Option<&'static str> {
    Some(match code {
        "UNPINNED" => {
            "the table was never signed (see `vectorpin sign`), or --layout or --pin-column is wrong, or all pins were stripped"
        }
        "UNKNOWN_KEY" => {
            "the pins name another key id; give that key with --public-key, and its id with --key-id (for sign, --old-key-id); or the domain does not publish it"
        }
        "SIGNATURE_INVALID" => {
            "this is not the key that signed the table, though it has the same id"
        }
        "VECTOR_TAMPERED" => {
            "the vectors were converted, normalised or embedded again after signing, or --vector-column is wrong"
        }
        "SOURCE_MISMATCH" => {
            "other text was signed; check --source-column, and any clean-up that ran after signing"
        }
        "SOURCE_MISSING" => {
            "the text is elsewhere; see --layout and --source-column, or --no-source if there is none"
        }
        "FIELD_MISMATCH" => {
            "a column was added, filled or dropped after signing, or --cover names one that pins leave out; `sign --resign-failing` trusts the rows as they are, and its --exclude lets a field change"
        }
        "RECORD_MISMATCH" => "the pins are bound to other ids; check --id-column",
        "COLLECTION_MISMATCH" => {
            "the table was renamed or copied; if that was meant, give the signed name with --collection-id"
        }
        "MODEL_MISMATCH" => {
            "the table was signed for another model, or --model is spelled differently"
        }
        _ => return None,
    })
}

fn cause_for_some_rows(code: &str) -> &'static str {
    match code {
        "UNPINNED" => "written without signing, or the pin was stripped",
        "PARSE_ERROR" => "the pin is damaged, or the vector holds NaN or infinity",
        "UNSUPPORTED_VERSION" => "the pin is of another version; --accept-v1 reads version 1",
        "UNKNOWN_KEY" => "signed by a key that is not trusted here; --keyring can hold several",
        "KEY_REVOKED" => {
            "signed by a revoked key; `sign --rotate --seal` moves the rows of an earlier seal to a new one"
        }
        "KEY_NOT_ALLOWED" => "the key is limited to other models or collections",
        "ROW_MISSING" => "deleted, and not by a writer of the seal",
        "ROW_ADDED" => "added or repeated, and not by a writer of the seal",
        "ROW_REPLACED" => "edited, put back to an older state, or signed again without --seal",
        "KEY_EXPIRED" => "dated outside the key's validity window",
        "SIGNATURE_INVALID" => "the pin was edited, or made with another key under the same id",
        "SHAPE_MISMATCH" | "VECTOR_TAMPERED" => "the vector was changed after signing",
        "SOURCE_MISMATCH" => "the text was changed after signing",
        "FIELD_MISMATCH" => {
            "a field was edited, added or removed after signing, or the pin leaves out one that --cover names"
        }
        "UNCOVERED" => {
            "an older pin that leaves fields open to change; `sign --rotate --allow-uncovered` covers them, and --allow-uncovered accepts it"
        }
        "MODEL_MISMATCH" => "signed for another model",
        "RECORD_MISMATCH" => "a signed row was moved or copied to another id",
        "COLLECTION_MISMATCH" => "a signed row was brought in from another table",
        "TENANT_MISMATCH" => "signed for another tenant, or for none",
        "UNBOUND" => "signed without bindings, as other tools do; --allow-unbound accepts that",
        "DUPLICATE_ID" => "a row was written twice, or replayed",
        "ID_MISSING" => "the id is null or empty",
        "VECTOR_MISSING" => "the vector was erased, or never written",
        "SOURCE_MISSING" => "the text was erased, or never written",
        "NO_ROOM" => "the store has no room for a pin in this row",
        _ => "see the findings",
    }
}

/// Warns that new pins differ from their neighbours.
pub fn warn_omitted(omitted: &[Omitted]) {
    for what in omitted {
        let (what, flag) = match what {
            Omitted::Tenant => ("bind a tenant".into(), "--tenant-id"),
            Omitted::Exclusion(name) => {
                (format!("let {} change", Printable::quoted(name)), "--exclude")
            }
        };
        note(format_args!(
            "warning: earlier pins in the table {what} and the new ones do not; see {flag}"
        ));
    }
}

/// The flag that gets past an error, where one does.
pub fn hint(error: &Error) -> Option<&'static str> {
    Some(match error {
        Error::MissingColumn { role, .. }
        | Error::AmbiguousColumn { role, .. }
        | Error::ColumnType { role, .. } => match role {
            Role::Id => "--id-column names another column, and --layout those of a framework",
            Role::Vector => {
                "--vector-column names another column; ingest also takes --vectors FILE.npy"
            }
            Role::Text => {
                "--source-column names another column; for a table with no text, give --no-source"
            }
            Role::Pin => "--pin-column names another column",
            _ => return None,
        },
        Error::FrameworkTable => {
            "in PostgreSQL, LlamaIndex's table is data_ and the name that it was given"
        }
        Error::TableUnnamed => "name the table or collection with --table",
        Error::PinPath(_) => "--pin-column names another place",
        Error::SealCovers("text") => "leave out --no-source",
        Error::ChangesUnknown { .. } => {
            "restore its row list, or trust its key; --allow-unknown-changes seals the table as it is"
        }
        Error::NotNewest(_) => "--previous names the seal to follow",
        Error::Seal(
            Rejection::Stale { .. } | Rejection::Forked { .. } | Rejection::Unlinked { .. },
        ) => {
            "`vectorpin audit --seal` names the state file; to use an older seal on purpose, give --no-seal-state"
        }
        Error::Seal(Rejection::Untrusted { cause: UnknownKey { .. }, .. }) => {
            "--keyring, --public-key or --trust gives the key that signed it"
        }
        Error::NothingVerifies => "`vectorpin audit` with the same flags says why they fail",
        Error::StateFolder(_) => {
            "--seal-state names another file, and --no-seal-state goes without"
        }
        Error::EmptyTable => "if the table is meant to be empty, give --allow-empty",
        Error::RewrittenColumn(_) => {
            "write the rows with the store's own client, then run `vectorpin sign`"
        }
        Error::ChangedByStore(_) => "--exclude lets that column change",
        Error::BreaksOtherPins(_) => {
            "first let that field change: run `vectorpin sign --rotate --exclude NAME` on the other pins"
        }
        Error::Record { problem: RecordProblem::Unvouched { .. }, .. } => {
            "give that field in the input, or first sign the table with this key; --trust-stored signs the stored value as it is"
        }
        _ => return None,
    })
}
