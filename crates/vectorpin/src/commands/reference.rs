//! The audits that take the reference tool's flags, and print what it prints.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use pinproof_core::encoding::Printable;
use pinproof_store::adapter::join_path;
use pinproof_store::{Columns, Error, Fault, Finding, Observer, Policy, Role, Stage, Store, audit};
use serde_json::json;

use crate::location::{Credentials, Location, chroma_folder_message};
use crate::output::{count, note, say_json};
use crate::progress::Progress;
use crate::{Outcome, args};

const NAME_THE_TEXT: &str = "If the text is elsewhere, name it with this command's --source-… flag. \
    If the store holds no text, give --no-source.";

/// Each exits 0 when every row has a pin that verifies, 1 when not, and 2 if it could not check.
#[derive(Subcommand)]
pub enum Audit {
    /// Audit LanceDB with the flags and output of the reference tool. `audit` checks more
    #[command(name = "audit-lancedb")]
    Lancedb {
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
        /// The column of text [default: text]
        #[arg(long, value_name = "NAME", conflicts_with = "no_source")]
        source_column: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// The same, for Qdrant
    #[command(name = "audit-qdrant")]
    Qdrant {
        /// The server's gRPC port. The REST port 6333 stands for 6334
        #[arg(long)]
        url: String,
        /// The name of the collection
        #[arg(long, value_name = "NAME")]
        collection: String,
        /// The payload key of the text [default: text]
        #[arg(long, value_name = "KEY", conflicts_with = "no_source")]
        source_payload_key: Option<String>,
        #[command(flatten)]
        credentials: Credentials,
        #[command(flatten)]
        common: Common,
    },
    /// The same, for Chroma
    #[command(name = "audit-chroma")]
    Chroma {
        /// The name of the collection
        #[arg(long, value_name = "NAME")]
        collection: String,
        /// A folder of Chroma's. It must be served, and this says how
        #[arg(long, value_name = "FOLDER", required_unless_present = "host")]
        path: Option<PathBuf>,
        /// The server
        #[arg(long)]
        host: Option<String>,
        /// Its port
        #[arg(long, default_value_t = 8000)]
        port: u16,
        /// Use TLS
        #[arg(long)]
        ssl: bool,
        /// The metadata key of the text [default: the record's document]
        #[arg(long, value_name = "KEY", conflicts_with = "no_source")]
        source_metadata_key: Option<String>,
        #[command(flatten)]
        credentials: Credentials,
        #[command(flatten)]
        common: Common,
    },
    /// The same, for PostgreSQL with pgvector
    #[command(name = "audit-pgvector")]
    Pgvector {
        /// The connection string, as a URL or as keyword=value pairs
        #[arg(long)]
        dsn: String,
        /// The name of the table
        #[arg(long, value_name = "NAME")]
        table: String,
        /// The column of record ids
        #[arg(long, value_name = "NAME", default_value = "id")]
        id_column: String,
        /// The column of embeddings
        #[arg(long, value_name = "NAME", default_value = "embedding")]
        vector_column: String,
        /// The column of pins
        #[arg(long, value_name = "NAME", default_value = "vectorpin")]
        pin_column: String,
        /// The column of text [default: text]
        #[arg(long, value_name = "NAME", conflicts_with = "no_source")]
        source_column: Option<String>,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Args)]
pub struct Common {
    /// The collection that bound pins must name [default: the table's name]
    #[arg(long, value_name = "ID")]
    collection_id: Option<String>,
    /// Do not check the text
    #[arg(long)]
    no_source: bool,
    /// Has no effect: batches are sized for speed and bounded memory
    #[arg(long, value_name = "ROWS")]
    batch_size: Option<u64>,
    #[command(flatten)]
    trust: args::Trust,
}

pub async fn run(command: Audit) -> Result<Outcome> {
    let locate = |location, table, credentials| Location {
        location,
        table: Some(table),
        credentials,
        ..Location::default()
    };
    // The reference looks only at the top level, where a dot is part of a key.
    let key_in = |column: &str, key: Option<String>| key.map(|key| join_path(&[column, &key]));
    let defaults = Columns::default();
    match command {
        Audit::Lancedb {
            uri,
            table,
            id_column: id,
            vector_column: vector,
            source_column,
            common,
        } => {
            let store = locate(uri, table, Credentials::default()).existing().await?;
            check(&*store, "table", Columns { id, vector, ..defaults }, source_column, &common)
                .await
        }
        Audit::Qdrant { url, collection, source_payload_key, credentials, common } => {
            let store = locate(url, collection, credentials).open_as("qdrant").await?;
            check(&*store, "collection", defaults, key_in("payload", source_payload_key), &common)
                .await
        }
        Audit::Chroma {
            collection,
            path,
            host,
            port,
            ssl,
            source_metadata_key,
            credentials,
            common,
        } => {
            let location = match host {
                Some(url) if url.contains("://") => url,
                Some(host) => format!("{}://{host}:{port}", if ssl { "https" } else { "http" }),
                None => bail!(chroma_folder_message(&path.unwrap_or_default())),
            };
            let store = locate(location, collection, credentials).open_as("chroma").await?;
            check(&*store, "collection", defaults, key_in("metadata", source_metadata_key), &common)
                .await
        }
        Audit::Pgvector {
            dsn,
            table,
            id_column: id,
            vector_column: vector,
            pin_column: pin,
            source_column,
            common,
        } => {
            let store = locate(dsn, table, Credentials::default()).open_as("pgvector").await?;
            check(&*store, "table", Columns { id, vector, pin, ..defaults }, source_column, &common)
                .await
        }
    }
}

/// `label` is what the report calls the table.
async fn check(
    store: &dyn Store,
    label: &str,
    columns: Columns,
    text: Option<String>,
    common: &Common,
) -> Result<Outcome> {
    let policy = Policy::new(common.trust.verifier().await?).allow_unbound().allow_ambiguous_ids();
    let is_text_named = text.is_some();
    let text = text.unwrap_or(store.columns(None).await?.text);
    let mut policy = policy.allow_empty().columns(Columns { text, ..columns });
    if common.no_source {
        policy = policy.without_source();
    }
    if let Some(id) = &common.collection_id {
        policy = policy.collection(id);
    }
    let mut lines = FailLines(Progress::new(None)?);
    let report = match audit(store, &policy, &mut lines).await {
        Err(error @ Error::MissingColumn { role: Role::Text, .. }) if !is_text_named => {
            bail!("{error}\n{NAME_THE_TEXT}")
        }
        // To the reference, this is a failure of every pinned row.
        Err(error @ Error::MissingColumn { role: Role::Text, .. }) => {
            note(format_args!("FAIL <all> [missing_source_column] {error}"));
            let mut report = audit(store, &policy.without_source(), &mut lines).await?;
            report.failed += std::mem::take(&mut report.verified);
            report
        }
        other => other?,
    };
    lines.0.finish()?;
    if !is_text_named && report.findings.codes().contains_key(Fault::SourceMissing.code()) {
        note(NAME_THE_TEXT);
    }

    if report.total == 0 {
        note("warning: the table has no rows; `vectorpin audit` refuses that");
    }
    if report.ambiguous_ids > 0 {
        let rows = count(report.ambiguous_ids, "row");
        note(format_args!(
            "warning: {rows} with a repeated or missing id; `vectorpin audit` names them"
        ));
    }
    say_json(&json!({
        label: report.table,
        "total": report.total,
        "pinned": report.verified + report.failed,
        "verified_ok": report.verified,
        "verification_failed": report.failed,
        "unpinned": report.unpinned,
    }))?;
    Ok(Outcome::success_if(report.verified == report.total))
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
