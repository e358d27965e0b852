use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use pinproof_core::encoding::Printable;
use pinproof_store::delete;
use serde_json::json;

use super::audit::LISTED_FINDINGS;
use crate::location::Location;
use crate::output::{count, say, say_json};
use crate::seal_args::{WrittenSeal, advancing};
use crate::{Outcome, args, keys, memory};

/// Delete rows from a table and from its seal
///
/// An id that only the seal has is taken out of it, which accepts that the row is gone. Exits 0 when none of the
/// ids is left, and 2 on an error.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// The id of a row to delete. Give it once for each
    #[arg(long = "id", visible_alias = "record-id", value_name = "ID", required = true, allow_hyphen_values = true, value_parser = NonEmpty::new())]
    ids: Vec<String>,
    /// The key that signs the seal: a file, env:VARIABLE, or a pkcs11:, vault: or command: source
    #[arg(long, value_name = "KEY", required_unless_present = "seal_key")]
    private_key: Option<keys::KeySource>,
    /// The id by which verifiers know it [default: the key file's stem]
    #[arg(long, value_name = "ID")]
    key_id: Option<String>,
    /// The collection that the seal is for [default: the table's name]
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    collection_id: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    seal: WrittenSeal,
    #[command(flatten)]
    keys: args::OldKeys,
    #[command(flatten)]
    columns: args::ColumnNames,
}

pub async fn run(args: &Args) -> Result<Outcome> {
    args.location.check_unfiltered()?;
    ensure!(
        args.seal.is_given(),
        "give --seal; a table with no seal needs only its store's own client"
    );
    let own = || {
        keys::author(
            args.private_key.as_ref().context("give --private-key")?,
            args.key_id.as_deref(),
        )
    };
    let (author, store) = (args.seal.author(own)?, args.location.existing().await?);
    let (identity, columns) =
        (args.location.identity(&*store), args.columns.in_store(&*store).await?);
    let (sealed, trusted) = (args.seal.open(&identity)?, args.keys.ring(author.kid()).await?);
    let advancing = advancing(sealed.context("give --seal")?, author, trusted);
    let collection = args.collection_id.as_deref().unwrap_or(store.name());
    let _lock = memory::lock(&identity);
    let report = delete(&*store, &columns, &args.ids, (&advancing, collection)).await?;

    if args.json {
        say_json(&json!({
            "table": store.name(),
            "deleted": report.deleted,
            "unsealed": report.unsealed,
            "unknown": report.unknown,
            "seal": report.seal.sequence(),
        }))?;
        return Ok(Outcome::Success);
    }
    let (deleted, table, unsealed) = (count(report.deleted, "row"), store.name(), report.unsealed);
    say(format_args!("Deleted {deleted} from {table}, and {unsealed} from its seal."))?;
    for id in report.unknown.iter().take(LISTED_FINDINGS) {
        say(format_args!("  neither has {}", Printable::new(id).cut(120)))?;
    }
    super::seal::say_advanced(&report.seal)?;
    Ok(Outcome::Success)
}
