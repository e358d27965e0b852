use std::path::PathBuf;

use anyhow::{Result, ensure};
use pinproof_core::keys::KeyRing;
use pinproof_core::seal::Seal;
use pinproof_store::{Backfill, Findings, SignReport, Signing, Store, has_pins, sign};
use serde_json::json;

use crate::location::Location;
use crate::memory::SignedMark;
use crate::output::{count, note, say, say_json};
use crate::progress::Progress;
use crate::seal_args::{WrittenSeal, advancing};
use crate::{Outcome, args, causes};

/// Pin the rows that a table already holds
///
/// This trusts the table's contents as they are today. Exits 0 when done, 1 if it stopped or left
/// rows with findings, and 2 on an error.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// Say what would be signed, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Sign unpinned rows even though the table has or had pins; this also finishes an interrupted run
    #[arg(long)]
    trust_unpinned: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Write every finding to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    findings: Option<PathBuf>,
    #[command(flatten)]
    signer: args::Signer,
    #[command(flatten)]
    existing: Existing,
    #[command(flatten)]
    bindings: args::Bindings,
    #[command(flatten)]
    columns: args::ColumnNames,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Existing pins")]
struct Existing {
    /// Sign again the rows that verify under an old key
    #[arg(long)]
    rotate: bool,
    /// Let --rotate add bindings that the old pin lacks. This includes --allow-uncovered
    #[arg(long)]
    allow_unbound: bool,
    /// Let --rotate cover fields that the old pin does not, trusting their values as they are
    #[arg(long)]
    allow_uncovered: bool,
    /// Sign over rows that fail verification, trusting whatever was done to them
    #[arg(long, conflicts_with = "seal")]
    resign_failing: bool,
    #[command(flatten)]
    keys: args::OldKeys,
    #[command(flatten)]
    seal: WrittenSeal,
}

impl Args {
    fn backfill(&self, old_keys: Option<KeyRing>) -> Backfill {
        let old = &self.existing;
        let options = [
            (self.dry_run, Backfill::dry_run as fn(_) -> _),
            (self.trust_unpinned, Backfill::trust_unpinned),
            (old.rotate, Backfill::rotate),
            (old.keys.accept_v1, Backfill::accept_v1),
            (old.allow_unbound, Backfill::allow_unbound),
            (old.allow_uncovered, Backfill::allow_uncovered),
            (old.resign_failing, Backfill::resign_failing),
        ];
        let backfill = old_keys.into_iter().fold(Backfill::new(), Backfill::old_keys);
        options
            .into_iter()
            .filter(|(is_on, _)| *is_on)
            .fold(backfill, |backfill, (_, set)| set(backfill))
    }

    /// The job, held to any seal. It advances that seal too, unless it is a recovery from an old one.
    async fn job(
        &self,
        store: &dyn Store,
        signing: Signing,
        identity: &[String],
    ) -> Result<(Signing, Backfill)> {
        let (seal, ring) =
            (&self.existing.seal, self.existing.keys.ring(&self.signer.kid()?).await?);
        let backfill = self.backfill(ring.clone());
        let author = seal.is_given().then(|| seal.author(|| self.signer.author())).transpose()?;
        if let Some(author) = author.clone().filter(|_| seal.is_absent()) {
            self.location.check_unfiltered()?;
            ensure!(
                !has_pins(store, &self.columns.in_store(store).await?).await?,
                "there is no such seal, and the table has pins; `vectorpin seal` makes its first seal"
            );
            if self.dry_run {
                return Ok((signing, backfill));
            }
            return Ok((signing.advancing(seal.starting(identity, author, ring)?), backfill));
        }
        let Some((sealed, author)) = seal.open(identity)?.zip(author) else {
            return Ok((signing, backfill));
        };
        let listed = ring.as_ref().and_then(|ring| ring.get(author.kid()));
        let may_seal = seal.has_own_key() || listed.is_none_or(|key| key.may_seal().is_ok());
        if self.existing.rotate && !(may_seal && seal.state.is_kept()) {
            let why = if may_seal {
                "--no-seal-state is given"
            } else {
                "this key may not seal; see --seal-key"
            };
            note(format_args!("note: the seal stays as it is, since {why}"));
            return Ok((signing, backfill.sealed(sealed)));
        }
        Ok((signing.advancing(advancing(sealed, author, ring)), backfill))
    }
}

pub async fn run(args: &Args) -> Result<Outcome> {
    let store = args.location.existing().await?;
    let identity = args.location.identity(&*store);
    let columns = args.columns.in_store(&*store).await?;
    let mark = SignedMark::of(identity.clone(), &columns.pin);
    let signing =
        mark.recall(args.signer.signing(columns, &args.bindings, args.columns.no_source)?);
    let (signing, backfill) = args.job(&*store, signing, &identity).await?;
    let mut progress = Progress::new(args.findings.as_deref())?;
    let report = sign(&*store, &signing, &backfill, args.signer.now(), &mut progress).await?;
    progress.finish()?;
    if report.total > report.refused && !args.dry_run {
        mark.set();
    }
    if signed_unverified_rows(&report) {
        causes::warn_omitted(&report.omitted);
    }

    if args.json {
        say_json(&json!({
            "table": store.name(),
            "table_version": report.version,
            "dry_run": args.dry_run,
            "stopped": report.stopped,
            "total": report.total,
            "pinned": report.pinned,
            "rotated": report.rotated,
            "overwritten": report.overwritten.count(),
            "kept": report.kept,
            "differing": report.differing,
            "unchecked": report.unchecked,
            "refused": report.refused,
            "commits": report.commits,
            "seal": report.seal.as_ref().map(Seal::sequence),
            "overwritten_findings": report.overwritten.first(),
            "codes": report.findings.codes(),
            "findings": report.findings.first(),
        }))?;
        if signed_unverified_rows(&report) {
            note(TRUST_NOTICE);
        }
    } else if report.stopped {
        explain_stop(&report, store.name())?;
    } else {
        summarise(&report, store.name(), args.dry_run)?;
        report.seal.iter().try_for_each(super::seal::say_advanced)?;
    }
    Ok(Outcome::success_if(report.findings.count() == 0))
}

const TRUST_NOTICE: &str =
    "Signing trusts the table's contents as they are today: it cannot show earlier tampering.";

/// Whether any row was signed that no earlier pin vouched for.
fn signed_unverified_rows(report: &SignReport) -> bool {
    report.pinned + report.overwritten.count() > 0
}

fn explain_stop(report: &SignReport, table: &str) -> Result<()> {
    let rows = count(report.refused, "row");
    say(match report.refused == report.total {
        true => {
            format!("Signed nothing: {table} was signed before, and now has {rows} and no pin.")
        }
        false => format!("Signed nothing: {table} already has pins, and {rows} without one."),
    })?;
    causes::explain(&report.findings, report.total - report.refused, report.total, Findings::KEPT)?;
    say("")?;
    Ok(say("If these rows are as they should be, run again with --trust-unpinned.")?)
}

fn summarise(report: &SignReport, table: &str, is_dry_run: bool) -> Result<()> {
    let signed = count(report.pinned + report.rotated + report.overwritten.count(), "row");
    let total = indicatif::HumanCount(report.total);
    match is_dry_run {
        true => say(format_args!(
            "Dry run: would sign {signed} of {total} in {table}. Nothing was written."
        ))?,
        false => say(format_args!(
            "Signed {signed} of {total} in {table}, in {}.",
            count(report.commits, "commit")
        ))?,
    }
    let parts = [
        (report.pinned, "with no pin before"),
        (report.rotated, "verified, then signed again"),
        (report.overwritten.count(), "failing, and signed over as asked"),
        (report.kept - report.differing, "verified, and left alone"),
        (
            report.differing,
            "verified and left alone, but for another model or with other bindings or fields",
        ),
        (report.unchecked, "pinned by other keys, and neither checked nor changed"),
        (report.refused, "not signed"),
    ];
    for (rows, what) in parts.into_iter().filter(|&(rows, _)| rows > 0) {
        say(format_args!("  {} {what}", count(rows, "row")))?;
    }
    if report.differing > 0 {
        say(
            "To sign those again, give --rotate. To add bindings or cover more, give --allow-unbound too.",
        )?;
    }
    report
        .overwritten
        .first()
        .iter()
        .try_for_each(|finding| say(format_args!("  signing over {finding}")))?;
    if report.findings.count() > 0 {
        say("")?;
        causes::explain(&report.findings, report.total, report.total, 20)?;
    }
    if signed_unverified_rows(report) {
        say(TRUST_NOTICE)?;
    }
    Ok(())
}
