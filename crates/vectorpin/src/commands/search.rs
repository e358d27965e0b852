use std::path::PathBuf;

use anyhow::{Context, Result};
use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use arrow_schema::DataType;
use clap::ValueEnum;
use futures::TryStreamExt;
use pinproof_core::encoding::Printable;
use pinproof_core::vector::Dtype;
use pinproof_files::VectorFile;
use pinproof_store::{DISTANCE_COLUMN, Error, Hits, Nearest, OnBad, VERDICT_COLUMN, search};
use serde::Serialize;
use serde_json::json;

use super::anchor;
use crate::location::Location;
use crate::output::{note, say, say_json};
use crate::{Outcome, args};

/// Find the rows nearest to a vector, each with its verdict
///
/// Exits 0 when every hit verifies, 1 if one does not, if the seal is refused or if it has rows for more hits, and 2 if it could not check.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// The query vector, as .npy or a JSON list
    #[arg(long, value_name = "FILE")]
    vector: PathBuf,
    /// How many rows to find
    #[arg(short, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    k: u32,
    /// The distance [default: that of the table's index, or l2]
    #[arg(long)]
    metric: Option<args::Distance>,
    /// What to do with a hit that fails
    #[arg(long, value_name = "ACTION", default_value = "flag")]
    on_bad: Action,
    /// With --on-bad drop, how many more rows to look at to make up for those that fail
    #[arg(long, value_name = "N", default_value_t = Nearest::REFILL)]
    refill: usize,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    checks: args::Checks,
    #[command(flatten)]
    anchor: anchor::Check,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Action {
    /// Show it with its verdict
    Flag,
    /// Leave it out, and show the next nearest that verifies
    Drop,
    /// Show no hits at all
    Fail,
}

#[derive(Serialize)]
struct Hit {
    id: Option<String>,
    distance: f32,
    code: String,
    /// Why it failed, if it did.
    detail: Option<String>,
    text: Option<String>,
}

pub async fn run(args: &Args) -> Result<Outcome> {
    let store = args.location.existing().await?;
    let policy = args.checks.policy(&args.location, &*store).await?;
    let vector = VectorFile::read(&args.vector)?.floats(Dtype::F32).to_f32();
    let mut query = Nearest::new(vector, args.k as usize);
    query.metric = args.metric.map(Into::into);
    query.refill = (args.on_bad == Action::Drop).then_some(args.refill);
    let mut batches = match search(&*store, &policy, &query, OnBad::Flag).await {
        Err(refused @ Error::Seal(_)) => {
            note(format_args!("FAIL {refused}"));
            return Ok(Outcome::Findings);
        }
        batches => batches?,
    };
    let accepted = if args.anchor.is_asked() { policy.accepted_seal(store.name())? } else { None };
    let anchored = match args.anchor.run(&args.checks.seal, accepted.as_ref())?.transpose() {
        Ok(anchored) => anchored,
        Err(fault) => {
            note(format_args!("FAIL [{}] {fault}", fault.code()));
            return Ok(Outcome::Findings);
        }
    };
    let (mut hits, mut findings) = (Vec::new(), Vec::new());
    while let Some(batch) = batches.try_next().await? {
        if !batch.ids.is_empty() {
            append(&batch, &mut hits)?;
        }
        findings.extend(batch.findings);
    }
    if args.on_bad != Action::Flag && !findings.is_empty() {
        findings.iter().for_each(|finding| note(format_args!("FAIL {finding}")));
        hits.retain(|hit| args.on_bad == Action::Drop && hit.detail.is_none());
    } else if let Some(short) = findings.last().filter(|finding| finding.fault.is_of_table()) {
        note(format_args!("FAIL {short}"));
    }
    if args.json {
        let mut json = json!({"table": store.name(), "hits": hits, "findings": findings});
        anchored.iter().for_each(|anchored| json["anchored"] = json!(anchored));
        say_json(&json)?;
    } else {
        if hits.is_empty() {
            note("No hits.")
        } else {
            show(&hits)?
        }
        anchored.iter().for_each(|anchored| note(format_args!("Anchored: {anchored}.")));
    }
    Ok(Outcome::success_if(findings.is_empty()))
}

fn append(batch: &Hits, hits: &mut Vec<Hit>) -> Result<()> {
    let column = |name: &str, data_type: DataType| -> Result<ArrayRef> {
        let column =
            batch.rows.column_by_name(name).with_context(|| format!("the hits have no {name}"))?;
        Ok(arrow_cast::cast(column, &data_type)?)
    };
    let (codes, distances) =
        (column(VERDICT_COLUMN, DataType::Utf8)?, column(DISTANCE_COLUMN, DataType::Float32)?);
    let mut findings = batch.findings.iter().peekable();
    for (row, id) in batch.ids.iter().enumerate() {
        hits.push(Hit {
            id: id.clone(),
            distance: distances.as_primitive::<Float32Type>().value(row),
            code: codes.as_string::<i32>().value(row).into(),
            detail: findings
                .next_if(|finding| finding.row == hits.len() as u64)
                .map(|finding| finding.fault.to_string()),
            text: batch.texts[row].clone(),
        });
    }
    Ok(())
}

fn show(hits: &[Hit]) -> Result<()> {
    let id = |hit: &Hit| Printable::new(hit.id.as_deref().unwrap_or("(no id)")).cut(60).to_string();
    let code_width = hits.iter().map(|hit| hit.code.len()).max().unwrap_or(0);
    let id_width = hits.iter().map(|hit| id(hit).chars().count()).max().unwrap_or(0);
    for (rank, hit) in (1..).zip(hits) {
        let text = || Printable::new(hit.text.as_deref().unwrap_or_default()).cut(60).to_string();
        let (code, distance, last) =
            (&hit.code, hit.distance, hit.detail.clone().unwrap_or_else(text));
        say(format_args!(
            "{rank:>3}  {code:code_width$}  {distance:.4}  {:id_width$}  {last}",
            id(hit)
        ))?;
    }
    Ok(())
}
