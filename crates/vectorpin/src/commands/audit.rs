use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use pinproof_cli::files;
use pinproof_core::seal::{Author, Report};
use pinproof_io::fs::Permissions;
use pinproof_store::{AuditReport, audit};

use super::anchor;
use crate::location::Location;
use crate::output::{count, escape_json, say, say_json};
use crate::progress::Progress;
use crate::{Outcome, args, causes, keys};

pub const LISTED_FINDINGS: usize = 20;

/// Give every row of a table a verdict
///
/// Exits 0 when the table is intact, 1 on findings, and 2 if it could not check.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// Print one JSON object, with the first 1,000 findings
    #[arg(long)]
    json: bool,
    /// Write every finding to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    findings: Option<PathBuf>,
    /// Write that JSON object to this new file, signed, for `verify-report`
    #[arg(long, value_name = "FILE", requires = "report_key", help_heading = "Signed report")]
    report: Option<PathBuf>,
    /// The private key that signs it: a file, env:VARIABLE, or a pkcs11:, vault: or command: source
    #[arg(long, value_name = "KEY", requires = "report", help_heading = "Signed report")]
    report_key: Option<keys::KeySource>,
    /// That key's id [default: its file's stem]
    #[arg(long, value_name = "ID", requires = "report", help_heading = "Signed report")]
    report_key_id: Option<String>,
    /// Accept a table with no rows
    #[arg(long, help_heading = "Checks")]
    allow_empty: bool,
    #[command(flatten)]
    checks: args::Checks,
    #[command(flatten)]
    anchor: anchor::Check,
}

impl Args {
    /// Who signs the report, and where it goes. A mistake in either shows before the scan.
    fn reporter(&self) -> Result<Option<(Author, &Path)>> {
        let Some((path, key)) = self.report.as_deref().zip(self.report_key.as_ref()) else {
            return Ok(None);
        };
        let shown = path.display();
        ensure!(
            path.symlink_metadata().is_err(),
            "{shown} exists, and evidence is never overwritten"
        );
        ensure!(path.with_file_name(".").is_dir(), "cannot write {shown}: there is no such folder");
        Ok(Some((keys::author(key, self.report_key_id.as_deref())?, path)))
    }
}

pub async fn run(args: &Args) -> Result<Outcome> {
    if args.checks.seal.path().is_some() {
        args.location.check_unfiltered()?;
    }
    let written = [&args.findings, &args.report].map(Option::as_deref);
    crate::files::check_distinct(&written, &[args.checks.seal.state.named()])?;
    let (reporter, store) = (args.reporter()?, args.location.existing().await?);
    let policy = args.checks.policy(&args.location, &*store).await?;
    let policy = if args.allow_empty { policy.allow_empty() } else { policy };
    let mut progress = Progress::new(args.findings.as_deref())?;
    let mut report = audit(&*store, &policy, &mut progress).await?;
    progress.finish()?;
    let anchored = args.anchor.run(&args.checks.seal, report.seal.as_ref())?;
    let anchored =
        anchored.and_then(|outcome| outcome.map_err(|fault| report.add_fault(fault)).ok());
    let mut json = report.to_json();
    if args.anchor.is_asked() {
        json["anchored"] = serde_json::to_value(anchored)?;
    }

    if args.json {
        say_json(&json)?;
    } else {
        summarise(&report)?;
        anchored.iter().try_for_each(|anchored| say(format_args!("Anchored: {anchored}.")))?;
        let is_remembered = |code| report.findings.codes().contains_key(code);
        if ["SEAL_STALE", "SEAL_FORKED"].into_iter().any(is_remembered)
            && let Some(state) = args.checks.seal.state.file(&args.location.identity(&*store))?
        {
            say(crate::memory::how_to_start_again(&state))?;
        }
        if !report.not_checked.is_empty() {
            say(format_args!("Not checked: {}.", report.not_checked.join(", ")))?;
        }
    }
    if let Some((author, path)) = reporter {
        let signed = Report::sign(&json, &report.collection, &author, pinproof_io::now())?;
        let text = format!("{}\n", escape_json(&format!("{:#}", signed.to_json())));
        files::write_new(path, text.as_bytes(), Permissions::Public)?;
    }
    Ok(Outcome::success_if(report.is_intact()))
}

pub fn summarise(report: &AuditReport) -> Result<()> {
    let &AuditReport { ref table, total, verified, failed, unpinned, .. } = report;
    let version = report.version.map(|number| format!(" (version {number})")).unwrap_or_default();
    let verdict = match (report.findings.count(), &report.seal) {
        (0, None) => "is intact".into(),
        (0, Some(seal)) => {
            format!("is intact, and is as in seal {} by {}", seal.sequence(), seal.kid())
        }
        (findings, _) => format!("FAILED with {}", count(findings, "finding")),
    };
    let [verified, failed, unpinned] = [verified, failed, unpinned].map(indicatif::HumanCount);
    say(format_args!(
        "{table}{version} {verdict}. {}: {verified} verified, {failed} failed, {unpinned} unpinned.",
        count(total, "row")
    ))?;
    if !report.is_intact() {
        say("")?;
        causes::explain(&report.findings, report.verified + report.failed, total, LISTED_FINDINGS)?;
        say("")?;
    }
    Ok(())
}
