//! The groups of arguments that several commands share.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use clap::{Args, ValueEnum};
use pinproof_core::UnixTime;
use pinproof_core::encoding::Digest;
use pinproof_core::keys::KeyRing;
use pinproof_core::seal::Author;
use pinproof_core::vector::{Pinner, Verifier, Versions};
use pinproof_store::{Columns, Framework, Metric, Policy, Precision, Signing, Store};

use crate::domain::DomainKeys;
use crate::keys::{self, SharedKey};
use crate::location::Location;
use crate::seal_args::SealFile;

#[derive(Args)]
#[command(next_help_heading = "Columns")]
pub struct ColumnNames {
    /// Find the id, text and pin where this framework keeps them
    #[arg(long)]
    layout: Option<Layout>,
    /// The record ids: a column, or a path such as metadata.id [default: id]
    #[arg(long, value_name = "NAME")]
    id_column: Option<String>,
    /// The embeddings, or the name of a Qdrant vector [default: vector; in PostgreSQL, embedding]
    #[arg(long, visible_alias = "vector-name", value_name = "NAME")]
    vector_column: Option<String>,
    /// The text that was embedded [default: text; in Chroma, document]
    #[arg(long, visible_alias = "text-column", value_name = "NAME")]
    source_column: Option<String>,
    /// The pins [default: vectorpin]
    #[arg(long, value_name = "NAME")]
    pin_column: Option<String>,
    /// The field that names each row's tenant, to which its pin is bound
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new())]
    tenant_column: Option<String>,
    /// The table has no text: sign none, or do not check it
    #[arg(long)]
    pub no_source: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Layout {
    Langchain,
    Llamaindex,
}

impl From<Layout> for Framework {
    fn from(layout: Layout) -> Self {
        match layout {
            Layout::Langchain => Self::LangChain,
            Layout::Llamaindex => Self::LlamaIndex,
        }
    }
}

impl ColumnNames {
    /// The names that were given, and for the others those that `store` or the layout uses.
    pub async fn in_store(&self, store: &dyn Store) -> Result<Columns> {
        Ok(self.with_defaults(store.columns(self.layout.map(Framework::from)).await?))
    }

    pub fn with_defaults(&self, defaults: Columns) -> Columns {
        Columns {
            id: self.id_column.clone().unwrap_or(defaults.id),
            vector: self.vector_column.clone().unwrap_or(defaults.vector),
            text: self.source_column.clone().unwrap_or(defaults.text),
            pin: self.pin_column.clone().unwrap_or(defaults.pin),
            tenant: self.tenant_column.clone(),
            other_pin: defaults.other_pin.filter(|_| self.pin_column.is_none()),
            ..defaults
        }
    }
}

/// What shapes a table that is made.
#[derive(Args)]
#[command(next_help_heading = "New table")]
pub struct Shape {
    /// The type of the vectors in a new table [default: the input's, or f32 for decimals]
    #[arg(long)]
    dtype: Option<FloatType>,
    /// The metric of a new Qdrant or Chroma collection or FAISS index [default: l2; with a layout, cosine]
    #[arg(long)]
    metric: Option<Distance>,
}

#[derive(Clone, Copy, ValueEnum)]
enum FloatType {
    F16,
    F32,
    F64,
}

impl Shape {
    pub fn apply(&self, signing: Signing) -> Signing {
        let precision = self.dtype.map(|dtype| match dtype {
            FloatType::F16 => Precision::F16,
            FloatType::F32 => Precision::F32,
            FloatType::F64 => Precision::F64,
        });
        let signing = self.metric.map(Metric::from).into_iter().fold(signing, Signing::metric);
        precision.into_iter().fold(signing, Signing::precision)
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Distance {
    L2,
    Cosine,
    Dot,
}

impl From<Distance> for Metric {
    fn from(distance: Distance) -> Self {
        match distance {
            Distance::L2 => Self::L2,
            Distance::Cosine => Self::Cosine,
            Distance::Dot => Self::Dot,
        }
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Bindings")]
pub struct Bindings {
    /// The collection that pins are bound to [default: the table's name]
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    pub collection_id: Option<String>,
    /// The tenant that pins are bound to
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    pub tenant_id: Option<String>,
    /// Fields that pins must cover, such as url,title. Pins cover every field that is not excluded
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
    /// The signing key: a file, env:VARIABLE, or a pkcs11:, vault: or command: source
    #[arg(long, value_name = "KEY")]
    private_key: keys::KeySource,
    /// The id by which verifiers know the key [default: the key file's stem]
    #[arg(long, value_name = "ID")]
    key_id: Option<String>,
    /// The name of the embedding model
    #[arg(long, value_name = "NAME")]
    pub model: String,
    /// The hash of the model's weights, as sha256:HEX
    #[arg(long, value_name = "HASH")]
    model_hash: Option<Digest>,
    /// The time to put in pins, in RFC 3339 [default: now]
    #[arg(long, value_name = "TIME")]
    timestamp: Option<UnixTime>,
    /// Fields that may change, such as a count of hits. Each pin signs this list
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', value_parser = NonEmpty::new())]
    exclude: Vec<String>,
    #[arg(skip)]
    opened: OnceLock<SharedKey>,
}

impl Signer {
    pub fn kid(&self) -> Result<String> {
        Ok(self.private_key.key_id(self.key_id.as_deref())?)
    }

    /// Signs seals with the key of the rows.
    pub fn author(&self) -> Result<Author> {
        Ok(Author::new(self.key()?, &self.kid()?))
    }

    /// It is opened once, since that may ask for a passphrase.
    fn key(&self) -> Result<SharedKey> {
        if let Some(key) = self.opened.get() {
            return Ok(key.clone());
        }
        let key = SharedKey(Arc::new(self.private_key.ed25519()?));
        Ok(self.opened.get_or_init(|| key).clone())
    }

    pub fn pinner(&self) -> Result<Pinner> {
        let kid = self.kid()?;
        let pinner = Pinner::new(self.key()?, &kid, &self.model)?;
        Ok(match self.model_hash {
            Some(hash) => pinner.with_model_hash(hash),
            None => pinner,
        })
    }

    pub fn signing(
        &self,
        columns: Columns,
        bindings: &Bindings,
        no_source: bool,
    ) -> Result<Signing> {
        ensure!(
            columns.tenant.is_none() || bindings.tenant_id.is_none(),
            "a pin has one tenant, so give --tenant-id or --tenant-column"
        );
        let signing = Signing::new(self.pinner()?).columns(columns).cover(bindings.cover());
        let mut signing = signing.exclude(self.exclude.iter().map(|name| name.trim()));
        if no_source {
            signing = signing.without_source();
        }
        if let Some(id) = &bindings.collection_id {
            signing = signing.collection(id);
        }
        if let Some(id) = &bindings.tenant_id {
            signing = signing.tenant(id);
        }
        Ok(signing)
    }

    pub fn now(&self) -> UnixTime {
        self.timestamp.unwrap_or_else(pinproof_io::now)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Trusted keys")]
pub struct Trust {
    /// The signer's public key: 32 raw bytes, or PEM
    #[arg(long, value_name = "FILE", required_unless_present_any = ["keyring", "trust"])]
    public_key: Option<PathBuf>,
    /// The id by which pins name that key [default: the key file's stem]
    #[arg(long, value_name = "ID", conflicts_with = "trust")]
    key_id: Option<String>,
    /// A JWK Set of keys, in place of --public-key
    #[arg(long, value_name = "FILE", conflicts_with_all = ["public_key", "key_id"])]
    keyring: Option<PathBuf>,
    /// Also accept pins of version 1
    #[arg(long)]
    accept_v1: bool,
    #[command(flatten)]
    domain: DomainKeys,
}

impl Trust {
    pub async fn verifier(&self) -> Result<Verifier> {
        let (keyring, public_key) = (self.keyring.as_deref(), self.public_key.as_deref());
        let ring = keys::ring(keyring, public_key, self.key_id.as_deref())?;
        let ring = ring.or(self.domain.ring().await?);
        Ok(verifier(ring.context("give --public-key, --keyring or --trust")?, self.accept_v1))
    }
}

/// The keys of the pins or the seal that a table has already, for a command that signs with another.
#[derive(Args)]
#[command(next_help_heading = "Earlier keys")]
pub struct OldKeys {
    /// The old public key
    #[arg(long, value_name = "FILE")]
    public_key: Option<PathBuf>,
    /// The id by which pins name the old key [default: its file's stem]
    #[arg(long, value_name = "ID", requires = "public_key")]
    old_key_id: Option<String>,
    /// A JWK Set of old keys, in place of --public-key
    #[arg(long, value_name = "FILE", conflicts_with = "public_key")]
    keyring: Option<PathBuf>,
    /// Also accept old pins of version 1
    #[arg(long)]
    pub accept_v1: bool,
    #[command(flatten)]
    domain: DomainKeys,
}

impl OldKeys {
    /// `own` is the id of the key that the command signs with.
    pub async fn ring(&self, own: &str) -> Result<Option<KeyRing>> {
        let (keyring, public_key) = (self.keyring.as_deref(), self.public_key.as_deref());
        let ring = keys::ring(keyring, public_key, self.old_key_id.as_deref())?;
        Ok(ring.or(self.domain.ring_with(own).await?))
    }
}

pub fn verifier(ring: KeyRing, accepts_v1: bool) -> Verifier {
    Verifier::new(ring).accepting(if accepts_v1 { Versions::V1AndV2 } else { Versions::V2 })
}

/// What `audit` and `search` demand of a row, and whom they trust.
#[derive(Args)]
#[command(next_help_heading = "Checks")]
pub struct Checks {
    /// Accept rows with no pin
    #[arg(long, conflicts_with = "seal")]
    allow_unpinned: bool,
    #[command(flatten)]
    requirements: Requirements,
    #[command(flatten)]
    trust: Trust,
    #[command(flatten)]
    pub seal: SealFile,
}

impl Checks {
    pub async fn policy(&self, location: &Location, store: &dyn Store) -> Result<Policy> {
        let policy = self.requirements.policy(self.trust.verifier().await?, store).await?;
        let sealed = self.seal.open(Some(&location.identity(store)))?;
        let policy = sealed.into_iter().fold(policy, Policy::sealed);
        Ok(if self.allow_unpinned { policy.allow_unpinned() } else { policy })
    }
}

/// What is demanded of a row's pin.
#[derive(Args)]
#[command(next_help_heading = "Checks")]
pub struct Requirements {
    /// The model that pins must name
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new())]
    model: Option<String>,
    #[command(flatten)]
    row: RowChecks,
}

/// What is demanded of a pin whatever its model.
#[derive(Args)]
#[command(next_help_heading = "Checks")]
pub struct RowChecks {
    /// Accept pins with no record or collection binding; those they have must still match. This includes
    /// --allow-uncovered
    #[arg(long)]
    allow_unbound: bool,
    /// Accept older pins that do not cover all their row's fields
    #[arg(long)]
    allow_uncovered: bool,
    #[command(flatten)]
    pub bindings: Bindings,
    #[command(flatten)]
    pub columns: ColumnNames,
}

impl Requirements {
    pub async fn policy(&self, verifier: Verifier, store: &dyn Store) -> Result<Policy> {
        Ok(self.model.iter().fold(self.row.policy(verifier, store).await?, Policy::model))
    }
}

impl RowChecks {
    pub async fn policy(&self, verifier: Verifier, store: &dyn Store) -> Result<Policy> {
        let mut policy = Policy::new(verifier)
            .columns(self.columns.in_store(store).await?)
            .cover(self.bindings.cover());
        if let Some(id) = &self.bindings.collection_id {
            policy = policy.collection(id);
        }
        if let Some(id) = &self.bindings.tenant_id {
            policy = policy.tenant(id);
        }
        if self.allow_uncovered {
            policy = policy.allow_uncovered();
        }
        if self.columns.no_source {
            policy = policy.without_source();
        }
        if self.allow_unbound {
            policy = policy.allow_unbound();
        }
        Ok(policy)
    }
}
