//! The flags that name a store.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use pinproof_cli::files;
use pinproof_io::fs::{has_extension, is_same};
use pinproof_io::state::identity_of;
use pinproof_store::{Access, Driver, Serves, Store};
use pinproof_vectorpin::STORES;

#[derive(Args, Default)]
pub struct Location {
    /// The store: a LanceDB folder or URI, qdrant://HOST:PORT, postgresql://…, chroma://HOST:PORT,
    /// pinecone://INDEX, or a .parquet, .npy or FAISS file
    #[arg(value_parser = NonEmpty::new())]
    pub location: String,
    /// The table, collection or namespace [default for a file: its stem]
    #[arg(long, visible_aliases = ["collection", "namespace"], value_name = "NAME")]
    pub table: Option<String>,
    /// A TOML file with the collection's settings, which stand in for flags that are not given
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The JSON Lines file that goes with a .npy or FAISS file [default: its name, with .jsonl]
    #[arg(long, value_name = "FILE", help_heading = "Store")]
    pub side_file: Option<PathBuf>,
    /// Read only the Qdrant points that match this filter, in Qdrant's JSON
    #[arg(long, value_name = "JSON", help_heading = "Store")]
    pub filter: Option<String>,
    #[command(flatten)]
    pub credentials: Credentials,
}

#[derive(Args, Clone, Default)]
pub struct Credentials {
    /// The store's API key. Other users can see arguments, so prefer QDRANT_API_KEY, CHROMA_API_KEY,
    /// PINECONE_API_KEY or PGPASSWORD
    #[arg(long, value_name = "KEY", allow_hyphen_values = true, help_heading = "Store")]
    api_key: Option<String>,
    /// Trust the certificates in this PEM file, in place of the system's
    #[arg(long, value_name = "FILE", help_heading = "Store")]
    ca_cert: Option<PathBuf>,
}

impl Credentials {
    fn access(&self) -> Result<Access> {
        let secret = self.api_key.as_deref().unwrap_or_default();
        let mut access = Access::new().secret(secret.trim_end_matches(['\r', '\n']));
        if let Some(path) = &self.ca_cert {
            access = access.authorities(files::read_pem(path)?.to_vec());
        }
        if env::var_os("VECTORPIN_ALLOW_INSECURE_HTTP").is_some_and(|value| value == "1") {
            access = access.allow_clear_text();
        }
        Ok(access)
    }
}

impl Location {
    /// For a command that does not create the table.
    pub async fn existing(&self) -> Result<Box<dyn Store>> {
        let driver = self.driver()?;
        let is_there = self.location.contains("://") || Path::new(&self.location).exists();
        let what = if matches!(driver.serves, Serves::Files(_)) { "file" } else { "folder" };
        ensure!(is_there, "there is no {what} {}", self.location);
        self.open_with(driver).await
    }

    pub async fn open(&self) -> Result<Box<dyn Store>> {
        self.open_with(self.driver()?).await
    }

    /// Opens the location as the store called `name`, whatever its scheme.
    pub async fn open_as(&self, name: &str) -> Result<Box<dyn Store>> {
        self.open_with(STORES.driver(name)?).await
    }

    /// Whether `path` is the side file, which writing to the store changes.
    pub fn is_side_file(&self, path: &Path) -> bool {
        let is_index = self.driver().is_ok_and(|driver| driver.name == "files")
            && !["parquet", "pq"]
                .iter()
                .any(|ending| has_extension(Path::new(&self.location), ending));
        is_index && is_same(path, &self.without_access().side_path())
    }

    /// What tells this table from another of its name. It outlasts a change of password or of TLS settings.
    pub fn identity(&self, store: &dyn Store) -> Vec<String> {
        let place = match self.location.split_once("://") {
            None => identity_of(Path::new(&self.location)),
            Some((_, rest)) => {
                let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
                let (authority, path) = address.split_once('/').unwrap_or((address, ""));
                let host = authority.rsplit('@').next().unwrap_or_default().to_lowercase();
                let is_of_access =
                    |pair: &str| pair.starts_with("ssl") || pair.starts_with("password=");
                let options = Vec::from_iter(query.split('&').filter(|pair| !is_of_access(pair)));
                format!("{host}/{}?{}", path.trim_end_matches('/'), options.join("&"))
            }
        };
        vec![place, store.name().into(), self.filter.clone().unwrap_or_default()]
    }

    /// A seal is of a whole table.
    pub fn check_unfiltered(&self) -> Result<()> {
        ensure!(
            self.filter.is_none(),
            "a seal is of the whole collection, so --filter cannot be used"
        );
        Ok(())
    }

    fn driver(&self) -> Result<&'static Driver> {
        // Folders that are easily mistaken for a database.
        let (path, shown) = (Path::new(&self.location), &self.location);
        ensure!(!path.join("chroma.sqlite3").exists(), chroma_folder_message(path));
        ensure!(
            !path.join("_versions").is_dir(),
            "{shown} is a table's own folder; give the folder above it"
        );
        ensure!(!path.join("index.faiss").exists(), "{shown} holds a FAISS index; give that file");
        let driver = STORES.driver_for(&self.location)?;
        driver.require_built()?;
        Ok(driver)
    }

    fn without_access(&self) -> pinproof_store::Location {
        let mut location = pinproof_store::Location::new(&self.location);
        location.table = self.table.clone();
        location.filter = self.filter.clone();
        location.side_file = self.side_file.clone();
        location
    }

    async fn open_with(&self, driver: &Driver) -> Result<Box<dyn Store>> {
        ensure!(self.filter.is_none() || driver.name == "qdrant", "--filter is only for Qdrant");
        ensure!(
            self.side_file.is_none() || driver.name == "files",
            "--side-file is only for .npy and FAISS files"
        );
        let mut location = self.without_access();
        location.access = self.credentials.access()?;
        Ok(driver.open(&location).await?)
    }
}

/// Chroma's file format is internal, and only its server shows what an application is served.
pub fn chroma_folder_message(folder: &Path) -> String {
    format!(
        "a Chroma folder is read through Chroma's server: run `chroma run --path {} --port 8000`, \
         then give chroma://localhost:8000 (to audit-chroma, --host localhost)",
        folder.display()
    )
}
