use std::path::PathBuf;

use anyhow::Result;
use pinproof_cli::files::read;
use pinproof_core::encoding::Printable;
use pinproof_core::seal::Report;

use crate::output::{note, say, say_json};
use crate::{Outcome, args};

/// Check the signature of a report that `audit --report` wrote
///
/// Exits 0 if a trusted key signed it and its audit passed, 1 if not, and 2 if it could not check.
#[derive(clap::Args)]
pub struct Args {
    /// The signed report
    #[arg(value_name = "FILE")]
    report: PathBuf,
    /// Check only the signature, and exit 0 even if the audit had findings
    #[arg(long, overrides_with = "require_intact")]
    allow_failed: bool,
    /// Exit 1 if the audit had findings. This is the default, and undoes --allow-failed
    #[arg(long, overrides_with = "allow_failed")]
    require_intact: bool,
    /// The collection that the report must be about
    #[arg(long, value_name = "ID")]
    collection_id: Option<String>,
    /// Print the report, once it is verified
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    trust: args::Trust,
}

pub async fn run(args: &Args) -> Result<Outcome> {
    let (file, verifier) = (read(&args.report, Report::MAX_BYTES)?, args.trust.verifier().await?);
    let report = match Report::verify(&file, verifier.ring()) {
        Ok(report) => report,
        Err(rejection) => {
            note(format_args!("FAIL [{}] {rejection}", rejection.code()));
            return Ok(Outcome::Findings);
        }
    };
    if args.collection_id.as_ref().is_some_and(|id| id != report.collection()) {
        let found = Printable::quoted(report.collection());
        note(format_args!("FAIL [COLLECTION_MISMATCH] the report is about {found}"));
        return Ok(Outcome::Findings);
    }
    if args.json {
        say_json(report.to_json())?;
    } else {
        let verdict = if report.is_intact() { "was intact" } else { "FAILED its audit" };
        let (kid, time, collection) = (report.kid(), report.signed_at(), report.collection());
        say(format_args!("The key {kid} signed at {time} that {collection} {verdict}."))?;
        // "Intact" is only as strong as what the audit asked for.
        let outcome = &report.to_json()["report"];
        for name in ["total", "verified_ok", "unpinned", "codes", "keys", "seal", "not_checked"] {
            say(format_args!("  {:12} {}", name.replace('_', " "), outcome[name]))?;
        }
    }
    Ok(Outcome::success_if(report.is_intact() || args.allow_failed))
}
