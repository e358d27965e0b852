//! Where a domain's key comes from, and where it is pinned.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use pinproof_cli::files;
use pinproof_cli::sources::{Network, public_key};
use pinproof_core::agent::SourceError;
use pinproof_core::schema::{Bundle, Discovery, Location, Pins, Published, Revocations};
use pinproof_discovery::{Directory, Freshness, SchemaPins, Source, Sources};

#[derive(clap::Args)]
#[command(next_help_heading = "Sources, in the order asked; HTTPS if none is given")]
pub struct SourceArgs {
    /// A copy of the domain's schemapin.json
    #[arg(long, value_name = "FILE", conflicts_with = "public_key")]
    discovery: Option<PathBuf>,
    /// The revocation list that goes with it
    #[arg(long, value_name = "FILE", requires = "discovery")]
    revocation: Option<PathBuf>,
    /// A SchemaPin bundle
    #[arg(long, value_name = "FILE", conflicts_with = "public_key")]
    trust_bundle: Option<PathBuf>,
    /// The public key that must have signed the bundle. A signed bundle needs it
    #[arg(long, value_name = "FILE", requires = "trust_bundle")]
    bundle_authority: Option<PathBuf>,
    /// A folder of DOMAIN.json and DOMAIN.revocations.json files
    #[arg(long, value_name = "FOLDER", conflicts_with = "public_key")]
    discovery_dir: Option<PathBuf>,
    /// Use HTTPS for what the other sources lack
    #[arg(long)]
    online: bool,
    #[command(flatten)]
    network: Network,
}

impl SourceArgs {
    pub fn load(&self) -> Result<Sources> {
        let mut sources = Sources::new();
        if let Some(path) = &self.discovery {
            let list =
                self.revocation.as_ref().map(|file| files::read(file, Revocations::MAX_BYTES));
            sources = sources
                .then(FileSource(files::read(path, Discovery::MAX_BYTES)?, list.transpose()?));
        }
        if let Some(path) = &self.trust_bundle {
            let file = files::read(path, Bundle::MAX_BYTES)?;
            let bundle = match &self.bundle_authority {
                Some(key) => Bundle::parse_signed(&file, &public_key(key)?),
                None => Bundle::parse(&file),
            };
            let bundle = bundle
                .map_err(|why| anyhow!("cannot use {}: [{}] {why}", path.display(), why.code()))?;
            sources = sources.then(bundle);
        }
        sources = self.discovery_dir.iter().map(Directory::new).fold(sources, Sources::then);
        let is_local = [&self.discovery, &self.trust_bundle, &self.discovery_dir]
            .iter()
            .any(|path| path.is_some());
        Ok(if self.online || !is_local { sources.then(self.network.https()?) } else { sources })
    }
}

/// The files of `--discovery` and `--revocation`.
struct FileSource(Vec<u8>, Option<Vec<u8>>);

#[async_trait]
impl Source for FileSource {
    async fn tool_keys(
        &self,
        _: &Location,
        _: Freshness,
    ) -> Result<Option<Published>, SourceError> {
        let revocations = self.1.as_deref().map(Revocations::parse).transpose()?.map(Arc::new);
        Ok(Some(Published { discovery: Discovery::parse(&self.0)?.into(), revocations }))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pinning")]
pub struct Pinning {
    /// Keep pins in this JSON file, and the revocations seen in FILE.state [default: ~/.schemapin/pinned_keys.json]
    #[arg(long, value_name = "FILE")]
    pinning_db: Option<PathBuf>,
    /// Accepted for the reference's sake: a new key is pinned by default
    #[arg(long)]
    auto_pin: bool,
    /// Ask before pinning a new key
    #[arg(long, conflicts_with_all = ["auto_pin", "stdin"])]
    pub interactive: bool,
    /// Neither obey nor remember the keys and revocations of other runs
    #[arg(long, conflicts_with_all = ["pinning_db", "auto_pin", "interactive"])]
    pub no_pin_store: bool,
}

impl Pinning {
    /// Whether a flag asks for pins.
    pub fn is_requested(&self) -> bool {
        self.pinning_db.is_some() || self.auto_pin || self.interactive
    }

    /// The pins that a verification may add to, and those that a person's answer does.
    pub fn load(&self) -> Result<[SchemaPins; 2]> {
        let path = match &self.pinning_db {
            Some(path) => path.clone(),
            None if self.no_pin_store => {
                return Ok(std::array::repeat(SchemaPins::in_memory(Pins::default())));
            }
            None => {
                let path = default_pin_file()?;
                path.parent().map(files::create_private_folder).transpose()?;
                path
            }
        };
        let stored = SchemaPins::file(&path);
        Ok(match self.interactive {
            true => [SchemaPins::fixed_file(path), stored],
            false => [stored.clone(), stored],
        })
    }
}

pub fn default_pin_file() -> Result<PathBuf> {
    let home = std::env::home_dir().unwrap_or_default();
    ensure!(home.is_absolute(), "there is no home folder for the pins; give --pinning-db");
    Ok(home.join(".schemapin/pinned_keys.json"))
}
