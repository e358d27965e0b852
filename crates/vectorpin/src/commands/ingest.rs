use std::path::PathBuf;

use anyhow::{Result, ensure};
use pinproof_core::UnixTime;
use pinproof_files::ChunkFile;
use pinproof_store::{Advancing, Columns, Error, Signing, Source, Store, ingest};
use serde_json::json;

use crate::location::Location;
use crate::memory::{self, SignedMark};
use crate::output::{count, say, say_json};
use crate::progress::Progress;
use crate::seal_args::{WrittenSeal, advancing};
use crate::{Outcome, args, causes};

/// Sign rows from a file and write them to a table
///
/// The table is created if need be. A row replaces any that has its id, so a second run adds no
/// duplicates. Exits 2, having written nothing, if any row cannot be stored or signed.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// The rows, as JSON Lines, a JSON array, CSV, Parquet or Feather. It may be a .gz file, a folder of
    /// shards, or - for standard input
    #[arg(long, value_name = "FILE")]
    chunks: PathBuf,
    /// A .npy or .npz matrix whose row i embeds chunk i, if the chunks have no vectors
    #[arg(long, value_name = "FILE")]
    vectors: Option<PathBuf>,
    /// Sign the values that a replaced row keeps, even if no pin of this key vouches for them
    #[arg(long)]
    trust_stored: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    signer: args::Signer,
    #[command(flatten)]
    bindings: args::Bindings,
    #[command(flatten)]
    columns: args::ColumnNames,
    #[command(flatten)]
    shape: args::Shape,
    #[command(flatten)]
    seal: WrittenSeal,
    #[command(flatten)]
    keys: args::OldKeys,
}

impl Args {
    /// The seal to advance, if one is named. A table with no rows yet gets its first.
    async fn advancing(&self, store: &dyn Store) -> Result<Option<Advancing>> {
        let (seal, identity) = (&self.seal, self.location.identity(store));
        if !seal.is_given() {
            return seal.open(&identity).map(|_| None);
        }
        let author = seal.author(|| self.signer.author())?;
        let trusted = self.keys.ring(author.kid()).await?;
        if !seal.is_absent() {
            return Ok(seal.open(&identity)?.map(|sealed| advancing(sealed, author, trusted)));
        }
        let has_rows = match store.snapshot().await {
            Err(Error::NoTable { .. }) => false,
            table => !table?.is_empty().await?,
        };
        // Another job may have started the seal and written those rows just now.
        ensure!(
            !has_rows || !seal.is_absent(),
            "there is no such seal, and the table has rows; `vectorpin seal` makes its first seal"
        );
        seal.starting(&identity, author, trusted).map(Some)
    }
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
    let target = Target::new(&args.location, &*store, &columns);
    let signing =
        args.shape.apply(args.signer.signing(columns, &args.bindings, args.columns.no_source)?);
    let signing = if args.trust_stored { signing.trust_stored() } else { signing };
    let mut names = args.columns.with_defaults(Columns::default());
    if names.vector == names.text {
        names.vector = Columns::default().vector;
    }
    let mut chunks = ChunkFile::open(&args.chunks, &names)?;
    if let Some(path) = &args.vectors {
        chunks = chunks.with_vectors(path)?;
    }
    let signing = args.advancing(&*store).await?.into_iter().fold(signing, Signing::advancing);
    target.ingest(signing, &chunks, args.signer.now(), args.json).await?;
    Ok(Outcome::Success)
}

/// A table that is to be written.
pub struct Target<'a> {
    store: &'a dyn Store,
    identity: Vec<String>,
    mark: SignedMark,
}

impl<'a> Target<'a> {
    pub fn new(location: &Location, store: &'a dyn Store, columns: &Columns) -> Self {
        let identity = location.identity(store);
        Self { store, mark: SignedMark::of(identity.clone(), &columns.pin), identity }
    }

    /// Signs and writes `chunks`, and says what was done.
    pub async fn ingest(
        &self,
        signing: Signing,
        chunks: &dyn Source,
        now: UnixTime,
        as_json: bool,
    ) -> Result<()> {
        let (_lock, mut progress) = (memory::lock(&self.identity), Progress::new(None)?);
        let report =
            ingest(self.store, &self.mark.recall(signing), chunks, now, &mut progress).await?;
        progress.finish()?;
        self.mark.set();
        causes::warn_omitted(&report.omitted);

        let (table, written, added) = (self.store.name(), report.written, report.added);
        let (rows, replaced) = (count(written, "row"), written - added);
        if as_json {
            let mut summary = json!({
                "table": table,
                "table_version": report.version,
                "created": report.created,
                "written": written,
                "added": added,
            });
            report.seal.iter().for_each(|seal| summary["seal"] = seal.sequence().into());
            return Ok(say_json(&summary)?);
        }
        match report.created {
            true => say(format_args!("Signed {rows} into the new table {table}."))?,
            false => say(format_args!(
                "Signed {rows} into {table}: {added} added, {replaced} replaced."
            ))?,
        }
        Ok(report.seal.iter().try_for_each(super::seal::say_advanced)?)
    }
}
