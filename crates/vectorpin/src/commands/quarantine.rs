use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use arrow_json::WriterBuilder;
use arrow_json::writer::LineDelimited;
use pinproof_io::fs::{AtomicFile, Permissions};
use pinproof_store::{BoxError, Failing, Finding, Findings, quarantine};
use serde_json::json;

use super::audit::LISTED_FINDINGS;
use crate::location::Location;
use crate::output::{count, escape_json, say, say_json};
use crate::progress::Progress;
use crate::{Outcome, args};

/// Move the rows that fail an audit out of the table, into a file
///
/// A seal stays as it is, so its rows are then missing until `restore`, `ingest` or `delete` deals with them.
/// Exits 0 when done, and 2 on an error.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// The new file for the rows, as JSON Lines
    #[arg(short, long, value_name = "FILE", required_unless_present = "dry_run")]
    output: Option<PathBuf>,
    /// Say which rows would go, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON, with the first 1,000 rows
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    checks: args::Checks,
}

pub async fn run(args: &Args) -> Result<Outcome> {
    if args.checks.seal.path().is_some() {
        args.location.check_unfiltered()?;
    }
    let output = args.output.as_deref().filter(|_| !args.dry_run);
    let shown = args.output.clone().unwrap_or_default().display().to_string();
    let cannot_write = || format!("cannot write {shown}");
    ensure!(
        output.is_none_or(|path| path.symlink_metadata().is_err()),
        "{shown} exists, and evidence is never overwritten"
    );
    let file = output.map(|path| AtomicFile::create(path, Permissions::Private));
    let mut file = file.transpose().with_context(cannot_write)?;
    let store = args.location.existing().await?;
    let policy = args.checks.policy(&args.location, &*store).await?;
    let (mut progress, mut first) = (Progress::new(None)?, Vec::<Finding>::new());
    let keep = |failing: Failing| {
        first.extend(failing.findings.iter().take(Findings::KEPT - first.len()).cloned());
        file.iter_mut().try_for_each(|file| write_rows(file, &failing))
    };
    let found = quarantine(&*store, &policy, &mut progress, keep).await?;
    progress.finish()?;
    let (rows, table) = (found.count(), store.name());
    if let Some(file) = file.filter(|_| rows > 0) {
        file.commit_new().with_context(cannot_write)?;
        found
            .remove()
            .await
            .with_context(|| format!("the rows are in {shown}, but may be in the table too"))?;
    }

    if args.json {
        say_json(
            &json!({"table": table, "dry_run": args.dry_run, "quarantined": rows, "findings": first}),
        )?;
        return Ok(Outcome::Success);
    }
    match (rows, count(rows, "row")) {
        (0, _) => say(format_args!("No row of {table} fails. Nothing was written."))?,
        (_, rows) if args.dry_run => {
            say(format_args!("Dry run: would move {rows} out of {table}. Nothing was written."))?
        }
        (_, rows) => say(format_args!("Moved {rows} out of {table}, into {shown}."))?,
    }
    first.iter().take(LISTED_FINDINGS).try_for_each(|finding| say(format_args!("  {finding}")))?;
    if let more @ 1.. = rows.saturating_sub(LISTED_FINDINGS as u64) {
        say(format_args!("  … and {more} more"))?;
    }
    Ok(Outcome::Success)
}

/// Each line is a finding, with the row's columns under `row`.
fn write_rows(file: &mut impl Write, failing: &Failing) -> Result<(), BoxError> {
    let mut rows =
        WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    rows.write(&failing.rows)?;
    let mut lines = String::new();
    for (finding, row) in failing.findings.iter().zip(str::from_utf8(&rows.into_inner())?.lines()) {
        let finding = serde_json::to_string(finding)?;
        let members = finding.strip_suffix('}').unwrap_or(&finding);
        lines += &(escape_json(&format!("{members},\"row\":{row}}}")).to_string() + "\n");
    }
    Ok(file.write_all(lines.as_bytes())?)
}
