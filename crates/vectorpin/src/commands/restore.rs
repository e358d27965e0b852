use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use pinproof_core::encoding::Printable;
use pinproof_store::{Restoring, restore};
use serde::Deserialize;
use serde_json::json;

use super::audit::LISTED_FINDINGS;
use crate::location::Location;
use crate::output::{count, say, say_json};
use crate::progress::Progress;
use crate::{Outcome, args};

/// Replace rows that fail or are missing with those of a copy whose pins verify
///
/// It needs no private key. Exits 0 when every such row is restored, 1 if some are not, and 2 on an error.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// The copy, in the same kind of store. Its key or password comes from the usual variable
    #[arg(long, value_name = "LOCATION", value_parser = NonEmpty::new())]
    from: String,
    /// The copy's table [default: the same name as --table]
    #[arg(long, value_name = "NAME")]
    from_table: Option<String>,
    /// Also restore the rows in this file of `quarantine`. With --seal, missing rows are found without it
    #[arg(long, value_name = "FILE")]
    quarantined: Option<PathBuf>,
    /// Say what would be restored, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    checks: args::Checks,
}

pub async fn run(args: &Args) -> Result<Outcome> {
    args.location.check_unfiltered()?;
    let read = |path: &Path| {
        quarantined_ids(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let restoring = Restoring::new()
        .ids(args.quarantined.as_deref().map(read).transpose()?.unwrap_or_default());
    let restoring = if args.dry_run { restoring.dry_run() } else { restoring };
    let table = args.from_table.clone().or(args.location.table.clone());
    let copy = Location { location: args.from.clone(), table, ..Location::default() };
    let (store, copy) = (args.location.existing().await?, copy.existing().await?);
    let policy = args.checks.policy(&args.location, &*store).await?;
    let mut progress = Progress::new(None)?;
    let report = restore(&*store, &*copy, &policy, &restoring, &mut progress).await?;
    progress.finish()?;

    let (table, outcome) = (store.name(), Outcome::success_if(report.unrestored.is_empty()));
    if args.json {
        let unrestored = report.unrestored.iter().map(|(id, why)| json!({"id": id, "detail": why}));
        say_json(&json!({
            "table": table,
            "dry_run": args.dry_run,
            "restored": report.restored,
            "unrestored": Vec::from_iter(unrestored),
        }))?;
        return Ok(outcome);
    }
    let rows = count(report.restored.len() as u64, "row");
    match args.dry_run {
        true => {
            say(format_args!("Dry run: would restore {rows} of {table}. Nothing was written."))?
        }
        false => say(format_args!("Restored {rows} of {table}."))?,
    }
    for id in report.restored.iter().take(LISTED_FINDINGS) {
        say(format_args!("  {}", Printable::new(id).cut(120)))?;
    }
    if !report.unrestored.is_empty() {
        say(format_args!("{} cannot be restored:", count(report.unrestored.len() as u64, "row")))?;
    }
    for (id, why) in report.unrestored.iter().take(LISTED_FINDINGS) {
        say(format_args!(
            "  {}: {why}",
            Printable::new(id.as_deref().unwrap_or("(no id)")).cut(120)
        ))?;
    }
    Ok(outcome)
}

fn quarantined_ids(path: &Path) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    #[serde(expecting = "a line that `quarantine` wrote")]
    struct Line {
        #[serde(deserialize_with = "Option::deserialize")]
        id: Option<String>,
    }
    let text = BufReader::new(pinproof_io::utf8_reader(File::open(path)?));
    let lines = serde_json::Deserializer::from_reader(text).into_iter::<Line>();
    Ok(lines.filter_map(|line| line.map(|line| line.id).transpose()).collect::<Result<_, _>>()?)
}
