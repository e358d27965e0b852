use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use pinproof_files::ChunkFile;
use pinproof_store::{Columns, Precision, ingest};
use serde_json::json;

use crate::location::Location;
use crate::memory::SignedMark;
use crate::output::{count, say, say_json};
use crate::progress::Progress;
use crate::{Outcome, args, causes};

/// Sign rows from a file and write them to a table
///
/// The table is created if need be. A row replaces any that has its id, so a second run adds no
/// duplicates. Exits 2, having written nothing, if any row cannot be stored or signed.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// The rows, as JSON Lines, CSV or Parquet
    #[arg(long, value_name = "FILE")]
    chunks: PathBuf,
    /// A .npy matrix whose row i embeds chunk i, if the chunks have no vectors
    #[arg(long, value_name = "FILE")]
    vectors: Option<PathBuf>,
    /// The type of the vectors in a new table [default: the input's, or f32 for decimals]
    #[arg(long)]
    dtype: Option<FloatType>,
    /// The metric of a new Qdrant or Chroma collection or FAISS index [default: l2; with --layout, cosine]
    #[arg(long)]
    metric: Option<args::Distance>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    signer: args::Signer,
    #[command(flatten)]
    bindings: args::Bindings,
    #[command(flatten)]
    columns: args::ColumnNames,
}

#[derive(Clone, Copy, ValueEnum)]
enum FloatType {
    F16,
    F32,
    F64,
}

pub async fn run(args: &Args) -> Result<Outcome> {
    ensure!(
        args.location.filter.is_none(),
        "--filter chooses the points to read, and ingest reads none"
    );
    ensure!(
        !args.location.is_side_file(&args.chunks),
        "the chunks are the store's own side file; sign pins it in place, and --side-file names another"
    );
    let store = args.location.open().await?;
    let columns = args.columns.in_store(&*store).await?;
    let mark = SignedMark::of(args.location.identity(&*store), &columns.pin);
    let mut signing = args.signer.signing(columns, &args.bindings)?;
    if let Some(distance) = args.metric {
        signing = signing.metric(distance.into());
    }
    if let Some(dtype) = args.dtype {
        signing = signing.precision(match dtype {
            FloatType::F16 => Precision::F16,
            FloatType::F32 => Precision::F32,
            FloatType::F64 => Precision::F64,
        });
    }
    let mut names = args.columns.with_defaults(Columns::default());
    if names.vector == names.text {
        names.vector = Columns::default().vector;
    }
    let mut chunks = ChunkFile::open(&args.chunks, &names)?;
    if let Some(path) = &args.vectors {
        chunks = chunks.with_vectors(path)?;
    }
    let mut progress = Progress::new(None)?;
    let report = ingest(&*store, &signing, &chunks, args.signer.now(), &mut progress).await?;
    progress.finish()?;
    mark.set();
    causes::warn_omitted(&report.omitted);

    let (table, written, added) = (store.name(), report.written, report.added);
    if args.json {
        say_json(&json!({
            "table": table,
            "table_version": report.version,
            "created": report.created,
            "written": written,
            "added": added,
        }))?;
    } else if report.created {
        say(format_args!("Signed {} into the new table {table}.", count(written, "row")))?;
    } else {
        let replaced = written.saturating_sub(added);
        say(format_args!(
            "Signed {} into {table}: {added} added, {replaced} replaced.",
            count(written, "row")
        ))?;
    }
    Ok(Outcome::Success)
}
