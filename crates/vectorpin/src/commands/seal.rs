use std::path::PathBuf;

use anyhow::Result;
use pinproof_core::UnixTime;
use pinproof_core::encoding::Printable;
use pinproof_core::keys::{KeyRing, TrustedKey};
use pinproof_core::seal::Seal;
use pinproof_store::{Changes, Error, SealReport, Sealing, seal};

use super::audit::{LISTED_FINDINGS, summarise};
use crate::domain::DomainKeys;
use crate::location::Location;
use crate::output::{count, note, say, say_json};
use crate::progress::Progress;
use crate::seal_args::SealState;
use crate::{Outcome, args, files, keys, memory};

/// Verify every row, then sign one commitment to the whole table
///
/// `audit --seal` then also catches rows that were deleted, added, repeated or rolled back. This takes the
/// store's word for which rows there are; from then on, give --seal to the commands that write. Exits 0 when
/// sealed, 1 on findings or on changes that were not accepted, and 2 if it could not check.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// Where to write the seal; its other files go beside it. A seal that is there already is followed
    /// and replaced
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The seal to follow, if it is in another file
    #[arg(long, value_name = "FILE")]
    previous: Option<PathBuf>,
    #[command(flatten)]
    state: SealState,
    /// Seal the table although rows were added, replaced or removed since the last seal
    #[arg(long)]
    accept_changes: bool,
    /// Say what has changed since the last seal, and write no new one
    #[arg(long)]
    dry_run: bool,
    /// Write every row that has changed to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    changes: Option<PathBuf>,
    /// Go on if the last seal's row list is lost, or its key is no longer trusted. Deleted and rolled-back
    /// rows then go unnoticed
    #[arg(long)]
    allow_unknown_changes: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Write every finding to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    findings: Option<PathBuf>,
    /// The sealing key: a file, env:VARIABLE, or a pkcs11:, vault: or command: source
    #[arg(long, value_name = "KEY", help_heading = "Keys")]
    private_key: keys::KeySource,
    /// The id by which verifiers know it [default: the key file's stem]
    #[arg(long, value_name = "ID", help_heading = "Keys")]
    key_id: Option<String>,
    /// A JWK Set of the other keys that signed rows, or the last seal
    #[arg(long, value_name = "FILE", help_heading = "Keys")]
    keyring: Option<PathBuf>,
    /// One such key, whose id is its file's stem
    #[arg(long, value_name = "FILE", conflicts_with = "keyring", help_heading = "Keys")]
    public_key: Option<PathBuf>,
    /// Also accept pins of version 1
    #[arg(long, help_heading = "Keys")]
    accept_v1: bool,
    /// The time to put in the seal, in RFC 3339 [default: now]
    #[arg(long, value_name = "TIME", help_heading = "Keys")]
    timestamp: Option<UnixTime>,
    /// Seal a table with no rows
    #[arg(long, help_heading = "Checks")]
    allow_empty: bool,
    #[command(flatten)]
    domain: DomainKeys,
    #[command(flatten)]
    requirements: args::Requirements,
}

impl Args {
    /// The keys that may have signed rows, which include the sealer's `own`.
    async fn ring(&self, own: TrustedKey) -> Result<KeyRing> {
        if let Some(ring) = self.domain.ring_with(&own.kid).await? {
            return Ok(ring);
        }
        let ring = keys::ring(self.keyring.as_deref(), self.public_key.as_deref(), None)?;
        let mut ring = ring.unwrap_or_default();
        if ring.get(&own.kid).is_none() {
            ring.add(own)?;
        }
        Ok(ring)
    }
}

pub async fn run(args: &Args) -> Result<Outcome> {
    args.location.check_unfiltered()?;
    let [list, index] = ["rows", "index"].map(|ending| args.output.with_added_extension(ending));
    let logs = [&args.findings, &args.changes].map(Option::as_deref);
    files::check_distinct(
        &logs,
        &[Some(&args.output), Some(&list), Some(&index), args.state.named()],
    )?;
    let author = keys::author(&args.private_key, args.key_id.as_deref())?;
    let ring = args.ring(TrustedKey::new(author.kid(), author.public_key())).await?;
    let store = args.location.existing().await?;
    let policy = args.requirements.policy(args::verifier(ring, args.accept_v1), &*store).await?;
    let policy = if args.allow_empty { policy.allow_empty() } else { policy };
    let sealing = args.previous.iter().fold(Sealing::new(author, &args.output), Sealing::after);
    let state = args.state.file(&args.location.identity(&*store))?;
    let sealing = state.iter().fold(sealing, Sealing::state);
    let sealing = if args.accept_changes { sealing.accept_changes() } else { sealing };
    let sealing =
        if args.allow_unknown_changes { sealing.allow_unknown_changes() } else { sealing };
    let sealing = if args.dry_run { sealing.dry_run() } else { sealing };
    let now = args.timestamp.unwrap_or_else(pinproof_io::now);
    let mut progress =
        Progress::new(args.findings.as_deref())?.with_changes(args.changes.as_deref())?;
    let report = seal(&*store, &policy, &sealing, now, &mut progress).await;
    if let (Err(Error::NotNewest(_)), Some(state)) = (&report, &state) {
        note(memory::how_to_start_again(state));
    }
    let report = report?;
    progress.finish()?;

    if args.json {
        say_json(&report.to_json())?;
    } else {
        describe(&report, args)?;
    }
    Ok(Outcome::success_if(report.audit.is_intact() && !report.stopped))
}

fn describe(
    SealReport { audit, seal, stopped, changes, .. }: &SealReport,
    args: &Args,
) -> Result<()> {
    if !audit.is_intact() {
        summarise(audit)?;
        return Ok(say("Nothing was sealed.")?);
    }
    let (rows, table, output) = (count(audit.total, "row"), &audit.table, args.output.display());
    match seal {
        Some(seal) => {
            say(format_args!(
                "Sealed {rows} of {table} as seal {}, in {output}.",
                seal.sequence()
            ))?;
            say(format_args!("  root {}", seal.root()))?;
        }
        None if *stopped => {
            say(format_args!("Sealed nothing: {table} differs from its last seal."))?
        }
        None => say(format_args!("Dry run: would seal {rows} of {table}. Nothing was written."))?,
    }
    match changes {
        Ok(changes) => list_changes(changes)?,
        Err(why) => {
            say(format_args!("Earlier deletions and rollbacks cannot be shown, as {why}."))?
        }
    }
    if *stopped {
        say("If you made all of these changes, run again with --accept-changes.")?;
    } else if !audit.unchecked_columns.is_empty() {
        let names = audit.unchecked_columns.join(", ");
        say(format_args!("Not sealed, since pins do not cover them: {names}."))?;
    }
    Ok(())
}

/// Says where a write has left the seal.
pub fn say_advanced(seal: &Seal) -> std::io::Result<()> {
    say(format_args!(
        "The seal is now number {}, with {}.",
        seal.sequence(),
        count(seal.count(), "row")
    ))
}

fn list_changes(changes: &Changes) -> Result<()> {
    let kinds =
        [("added", &changes.added), ("replaced", &changes.replaced), ("removed", &changes.removed)];
    let counts = kinds.map(|(word, rows)| format!("{} {word}", indicatif::HumanCount(rows.count)));
    say(format_args!("Since the last seal: {}.", counts.join(", ")))?;
    for (word, rows) in kinds {
        for id in rows.ids.iter().take(LISTED_FINDINGS) {
            say(format_args!("  {word:8} {}", Printable::new(id).cut(120)))?;
        }
        if let more @ 1.. = rows.count.saturating_sub(LISTED_FINDINGS as u64) {
            say(format_args!("  … and {more} more; --changes FILE writes them all"))?;
        }
    }
    Ok(())
}
