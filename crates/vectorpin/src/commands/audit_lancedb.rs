use anyhow::Result;
use pinproof_core::encoding::Printable;
use pinproof_store::{Columns, Error, Fault, Finding, Observer, Policy, Role, Stage, audit};

use super::audit::counts;
use crate::output::{count, note, say_json};
use crate::progress::Progress;
use crate::{Outcome, args};

/// Audit with the flags and output of the reference tool. `audit` checks more
///
/// Exits 0 when every row has a pin that verifies, 1 when not, and 2 if it could not check.
#[derive(clap::Args)]
pub struct Args {
    /// The database: a folder or a URI
    #[arg(long)]
    uri: String,
    /// The name of the table
    #[arg(long, value_name = "NAME")]
    table: String,
    /// The column of record ids
    #[arg(long, value_name = "NAME", default_value = "id")]
    id_column: String,
    /// The column of embeddings
    #[arg(long, value_name = "NAME", default_value = "vector")]
    vector_column: String,
    /// The column of text. Without it, the text is not checked
    #[arg(long, value_name = "NAME")]
    source_column: Option<String>,
    /// The collection that bound pins must name [default: the table's name]
    #[arg(long, value_name = "ID")]
    collection_id: Option<String>,
    /// Has no effect: batches are sized for speed and bounded memory
    #[arg(long, value_name = "ROWS")]
    batch_size: Option<u64>,
    #[command(flatten)]
    trust: args::Trust,
}

pub async fn run(args: &Args) -> Result<Outcome> {
    let mut columns = Columns {
        id: args.id_column.clone(),
        vector: args.vector_column.clone(),
        ..Columns::default()
    };
    columns.text = args.source_column.clone().unwrap_or(columns.text);
    let policy = Policy::new(args.trust.verifier()?).columns(columns);
    let mut policy = policy.allow_unbound().allow_ambiguous_ids().allow_empty();
    if args.source_column.is_none() {
        policy = policy.without_source();
    }
    if let Some(id) = &args.collection_id {
        policy = policy.collection(id);
    }
    let store = args::Table { location: args.uri.clone(), table: args.table.clone() }.existing()?;
    let mut lines = FailLines(Progress::new(None)?);
    let report = match audit(&*store, &policy, &mut lines).await {
        // To the reference, this is a failure of every pinned row.
        Err(error @ Error::MissingColumn { role: Role::Text, .. }) => {
            note(format_args!("FAIL <all> [missing_source_column] {error}"));
            let mut report = audit(&*store, &policy.without_source(), &mut lines).await?;
            report.failed += std::mem::take(&mut report.verified);
            report
        }
        other => other?,
    };
    lines.0.finish()?;

    if report.total == 0 {
        note("warning: the table has no rows; `vectorpin audit` refuses that");
    }
    if report.ambiguous_ids > 0 {
        let rows = count(report.ambiguous_ids, "row");
        note(format_args!(
            "warning: {rows} with a repeated or missing id; `vectorpin audit` names them"
        ));
    }
    say_json(&counts(store.name(), &report))?;
    Ok(Outcome::good_if(report.verified == report.total))
}

/// Prints each finding as the reference does.
struct FailLines(Progress);

impl Observer for FailLines {
    fn stage(&mut self, stage: Stage, rows: Option<u64>) {
        self.0.stage(stage, rows);
    }

    fn advance(&mut self, rows: u64) {
        self.0.advance(rows);
    }

    fn finding(&mut self, finding: &Finding) {
        let id = Printable::new(finding.id.as_deref().unwrap_or("<unknown>"));
        let code = match &finding.fault {
            Fault::SourceMissing => "missing_source_column".into(),
            other => other.code().to_lowercase(),
        };
        self.0.bar.suspend(|| note(format_args!("FAIL {id} [{code}] {}", finding.detail())));
    }
}
