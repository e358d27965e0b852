//! The groups of arguments that several commands share.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use pinproof_core::UnixTime;
use pinproof_core::encoding::Digest;
use pinproof_core::vector::{Pinner, Verifier, Versions};
use pinproof_store::{Columns, Policy, Signing, Store};

use crate::keys;

#[derive(Args)]
pub struct Table {
    /// The database: a folder, or a URI such as s3://bucket/path
    #[arg(value_parser = NonEmpty::new())]
    pub location: String,
    /// The name of the table
    #[arg(long, value_name = "NAME")]
    pub table: String,
}

impl Table {
    /// For a command that does not create the table.
    pub fn existing(&self) -> Result<Box<dyn Store>> {
        let is_there = self.location.contains("://") || Path::new(&self.location).is_dir();
        ensure!(is_there, "there is no folder {}", self.location);
        self.open()
    }

    pub fn open(&self) -> Result<Box<dyn Store>> {
        ensure!(
            !Path::new(&self.location).join("_versions").is_dir(),
            "{} is a table's own folder; give the folder above it",
            self.location
        );
        #[cfg(feature = "lancedb")]
        return Ok(Box::new(pinproof_lancedb::LanceStore::at(&self.location, &self.table)));
        #[cfg(not(feature = "lancedb"))]
        anyhow::bail!("opening {} needs a build with the feature lancedb", self.table)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Columns")]
pub struct ColumnNames {
    /// The column of record ids
    #[arg(long, value_name = "NAME", default_value = "id")]
    id_column: String,
    /// The column of embeddings
    #[arg(long, value_name = "NAME", default_value = "vector")]
    vector_column: String,
    /// The column of the text that was embedded
    #[arg(long, visible_alias = "text-column", value_name = "NAME", default_value = "text")]
    source_column: String,
    /// The column of pins
    #[arg(long, value_name = "NAME", default_value = "vectorpin")]
    pin_column: String,
}

impl ColumnNames {
    pub fn columns(&self) -> Columns {
        Columns {
            id: self.id_column.clone(),
            vector: self.vector_column.clone(),
            text: self.source_column.clone(),
            pin: self.pin_column.clone(),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Bindings")]
pub struct Bindings {
    /// The collection that pins are bound to [default: the table's name]
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    collection_id: Option<String>,
    /// The tenant that pins are bound to
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    pub tenant_id: Option<String>,
    /// Other columns that pins cover, such as url,title
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', value_parser = NonEmpty::new())]
    cover: Vec<String>,
}

impl Bindings {
    fn cover(&self) -> impl Iterator<Item = &str> {
        self.cover.iter().map(|name| name.trim())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Signing")]
pub struct Signer {
    /// The signing key: 32 raw bytes, or PKCS#8 PEM
    #[arg(long, value_name = "FILE")]
    private_key: PathBuf,
    /// The id by which verifiers know the key [default: the key file's stem]
    #[arg(long, value_name = "ID")]
    key_id: Option<String>,
    /// The name of the embedding model
    #[arg(long, value_name = "NAME")]
    model: String,
    /// The hash of the model's weights, as sha256:HEX
    #[arg(long, value_name = "HASH")]
    model_hash: Option<Digest>,
    /// The time to put in pins, in RFC 3339 [default: now]
    #[arg(long, value_name = "TIME")]
    timestamp: Option<UnixTime>,
}

impl Signer {
    pub fn pinner(&self) -> Result<Pinner> {
        let kid = keys::key_id(self.key_id.as_deref(), &self.private_key);
        let pinner = Pinner::new(keys::read_private(&self.private_key)?, &kid, &self.model)?;
        Ok(match self.model_hash {
            Some(hash) => pinner.with_model_hash(hash),
            None => pinner,
        })
    }

    pub fn signing(&self, columns: &ColumnNames, bindings: &Bindings) -> Result<Signing> {
        let mut signing =
            Signing::new(self.pinner()?).columns(columns.columns()).cover(bindings.cover());
        if let Some(id) = &bindings.collection_id {
            signing = signing.collection(id);
        }
        if let Some(id) = &bindings.tenant_id {
            signing = signing.tenant(id);
        }
        Ok(signing)
    }

    pub fn now(&self) -> Result<UnixTime> {
        self.timestamp.map_or_else(pinproof_cli::now, Ok)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Trusted keys")]
pub struct Trust {
    /// The signer's public key: 32 raw bytes, or PEM
    #[arg(long, value_name = "FILE", required_unless_present = "keyring")]
    public_key: Option<PathBuf>,
    /// The id by which pins name that key [default: the key file's stem]
    #[arg(long, value_name = "ID")]
    key_id: Option<String>,
    /// A JWK Set of keys, in place of --public-key
    #[arg(long, value_name = "FILE", conflicts_with_all = ["public_key", "key_id"])]
    keyring: Option<PathBuf>,
    /// Also accept pins of version 1
    #[arg(long)]
    accept_v1: bool,
}

impl Trust {
    pub fn verifier(&self) -> Result<Verifier> {
        let ring = keys::ring(
            self.keyring.as_deref(),
            self.public_key.as_deref(),
            self.key_id.as_deref(),
        )?;
        let versions = if self.accept_v1 { Versions::V1AndV2 } else { Versions::V2 };
        Ok(Verifier::new(ring.context("give --public-key or --keyring")?).accepting(versions))
    }
}

/// What `audit` and `search` demand of a row.
#[derive(Args)]
#[command(next_help_heading = "Checks")]
pub struct Checks {
    /// The model that pins must name
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new())]
    pub model: Option<String>,
    /// Do not check the text
    #[arg(long)]
    pub no_source: bool,
    /// Accept pins with no record or collection binding; those they have must still match
    #[arg(long)]
    pub allow_unbound: bool,
    /// Accept rows with no pin
    #[arg(long)]
    pub allow_unpinned: bool,
    #[command(flatten)]
    trust: Trust,
    #[command(flatten)]
    pub bindings: Bindings,
    #[command(flatten)]
    pub columns: ColumnNames,
}

impl Checks {
    pub fn policy(&self) -> Result<Policy> {
        let mut policy = Policy::new(self.trust.verifier()?)
            .columns(self.columns.columns())
            .cover(self.bindings.cover());
        if let Some(id) = &self.bindings.collection_id {
            policy = policy.collection(id);
        }
        if let Some(id) = &self.bindings.tenant_id {
            policy = policy.tenant(id);
        }
        if let Some(name) = &self.model {
            policy = policy.model(name);
        }
        if self.no_source {
            policy = policy.without_source();
        }
        if self.allow_unbound {
            policy = policy.allow_unbound();
        }
        if self.allow_unpinned {
            policy = policy.allow_unpinned();
        }
        Ok(policy)
    }
}
