use anyhow::{Result, anyhow, ensure};
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use pinproof_core::keys::{KeyRing, TrustedKey};
use pinproof_files::Spool;
use pinproof_store::adapter::NAMED_VECTOR;
use pinproof_store::{Columns, Error, Framework, Policy, export};

use super::audit;
use super::ingest::Target;
use crate::location::Location;
use crate::output::{say, say_json};
use crate::progress::Progress;
use crate::seal_args::SealFile;
use crate::{Outcome, args};

/// Verify a table, and sign its rows into another store
///
/// Exits 0 when done, 1 if a row failed, having written nothing, and 2 on an error.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    destination: Destination,
    /// Print the result as JSON: that of `ingest`, or that of `audit` if a row failed
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    signer: args::Signer,
    #[command(flatten)]
    keys: args::OldKeys,
    #[command(flatten)]
    checks: args::RowChecks,
    #[command(flatten)]
    seal: SealFile,
    #[command(flatten)]
    shape: args::Shape,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Destination")]
struct Destination {
    /// The store to copy to. Its key or password comes from the usual variable
    #[arg(long, value_name = "LOCATION", value_parser = NonEmpty::new())]
    to: String,
    /// The table to copy to [default: the same name as --table]
    #[arg(long, value_name = "NAME")]
    to_table: Option<String>,
    /// Write the rows where this framework keeps them
    #[arg(long)]
    to_layout: Option<args::Layout>,
    /// Where the ids go, such as payload.id in Qdrant [default: id]
    #[arg(long, value_name = "NAME")]
    to_id_column: Option<String>,
    /// Where the vectors go, such as the name of a Qdrant vector
    #[arg(long, value_name = "NAME")]
    to_vector_column: Option<String>,
    /// Where the texts go
    #[arg(long, value_name = "NAME")]
    to_source_column: Option<String>,
    /// The collection to bind the new pins to [default: the new table's name]
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    to_collection_id: Option<String>,
}

impl Args {
    /// The old keys, or else the signer's own.
    async fn ring(&self) -> Result<KeyRing> {
        if let Some(ring) = self.keys.ring(&self.signer.kid()?).await? {
            return Ok(ring);
        }
        let (pinner, mut ring) = (self.signer.pinner()?, KeyRing::default());
        ring.add(TrustedKey::new(pinner.kid(), pinner.public_key()))?;
        Ok(ring)
    }
}

pub async fn run(args: &Args) -> Result<Outcome> {
    let (from, to, own) = (&args.location, &args.destination, &args.checks.columns);
    if args.seal.path().is_some() {
        from.check_unfiltered()?;
    }
    let table = to.to_table.clone().or(from.table.clone());
    let location = Location { location: to.to.clone(), table, ..Location::default() };
    let (source, store) = (from.existing().await?, location.open().await?);
    let mut columns = store.columns(to.to_layout.map(Framework::from)).await?;
    columns.id = to.to_id_column.clone().unwrap_or(columns.id);
    columns.vector = to.to_vector_column.clone().unwrap_or(columns.vector);
    columns.text = to.to_source_column.clone().unwrap_or(columns.text);
    columns.tenant = own.with_defaults(Columns::default()).tenant;
    let mut bindings = args.checks.bindings.clone();
    bindings.collection_id = to.to_collection_id.clone();
    let binds_tenants = columns.tenant.is_some() || bindings.tenant_id.is_some();
    let target = Target::new(&location, &*store, &columns);
    let signing = args.shape.apply(args.signer.signing(columns, &bindings, own.no_source)?);

    let verifier = args::verifier(args.ring().await?, args.keys.accept_v1);
    let policy = args.checks.policy(verifier, &*source).await?.model(&args.signer.model);
    let sealed = args.seal.open(Some(&from.identity(&*source)))?;
    let policy = sealed.into_iter().fold(policy, Policy::sealed);
    let (mut spool, mut progress) = (Spool::new()?, Progress::new(None)?);
    let exported = export(&*source, &policy, &mut progress, |rows| spool.write(&rows)).await?;
    progress.finish()?;
    if !exported.audit.is_intact() {
        match args.json {
            true => say_json(&exported.audit.to_json())?,
            false => {
                audit::summarise(&exported.audit).and_then(|()| Ok(say("Nothing was copied.")?))?
            }
        }
        return Ok(Outcome::Findings);
    }
    ensure!(
        binds_tenants || !exported.has_tenants,
        "the pins are bound to tenants, and the new ones would not be; give --tenant-id or --tenant-column"
    );
    let rows = spool.finish().map_err(|error| anyhow!(error))?;
    let table = store.snapshot().await.ok().map(|table| table.schema());
    for name in rows.columns().filter(|name| name.starts_with(NAMED_VECTOR)) {
        ensure!(
            table.as_ref().is_some_and(|table| table.column_with_name(name).is_some()),
            "the rows have a second vector, {name:?}; first make a collection that has it too"
        );
    }
    let written =
        target.ingest(signing.copying(&exported), &rows, args.signer.now(), args.json).await;
    written.map_err(|error| match error.downcast_ref() {
        Some(Error::MissingColumn { .. } | Error::AmbiguousColumn { .. }) => {
            anyhow!("in the destination, {error}; the flags that start with --to- name its columns")
        }
        _ => error,
    })?;
    Ok(Outcome::Success)
}
