//! Chooses and opens the store that a location names.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use pinproof_chroma::ChromaStore;
use pinproof_cli::files;
use pinproof_files::{IndexStore, ParquetStore};
use pinproof_net::Access;
use pinproof_pgvector::PgStore;
use pinproof_pinecone::PineconeStore;
use pinproof_qdrant::{QdrantStore, parse_filter};
use pinproof_store::Store;

use crate::keys::has_ending;

const FILE_EXTENSIONS: [&str; 3] = ["parquet", "npy", "faiss"];

#[derive(Args, Default)]
pub struct Location {
    /// The store: a LanceDB folder or URI, qdrant://HOST:PORT, postgresql://…, chroma://HOST:PORT,
    /// pinecone://INDEX, or a .parquet, .npy or FAISS file
    #[arg(value_parser = NonEmpty::new())]
    pub location: String,
    /// The table, collection or namespace [default for a file: its stem]
    #[arg(long, visible_aliases = ["collection", "namespace"], value_name = "NAME")]
    pub table: Option<String>,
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Lance,
    Qdrant,
    Postgres,
    Chroma,
    Pinecone,
    Parquet,
    Index,
}

impl Credentials {
    fn access(&self, variable: &str) -> Result<Access> {
        let secret = self.api_key.clone().or_else(|| env::var(variable).ok()).unwrap_or_default();
        // A secret that comes from a file tends to keep the file's last line end.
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
        let kind = self.kind()?;
        let exists = self.location.contains("://") || Path::new(&self.location).exists();
        let what = if kind == Kind::Lance { "folder" } else { "file" };
        ensure!(exists, "there is no {what} {}", self.location);
        self.open_as(kind).await
    }

    pub async fn open(&self) -> Result<Box<dyn Store>> {
        self.open_as(self.kind()?).await
    }

    fn side_path(&self) -> PathBuf {
        self.side_file.clone().unwrap_or_else(|| Path::new(&self.location).with_extension("jsonl"))
    }

    /// Whether `path` is the side file, which writing to the store changes.
    pub fn is_side_file(&self, path: &Path) -> bool {
        let files = path.canonicalize().ok().zip(self.side_path().canonicalize().ok());
        self.kind().is_ok_and(|kind| kind == Kind::Index) && files.is_some_and(|(a, b)| a == b)
    }

    /// No error here repeats a URL, which may hold a password.
    fn kind(&self) -> Result<Kind> {
        let Some((scheme, _)) = self.location.split_once("://") else { return self.local_kind() };
        let scheme = scheme.to_ascii_lowercase();
        Ok(match scheme.split('+').next().unwrap_or_default() {
            "qdrant" | "qdrants" => Kind::Qdrant,
            "postgresql" | "postgres" => Kind::Postgres,
            "chroma" | "chromas" => Kind::Chroma,
            "pinecone" => Kind::Pinecone,
            "file"
                if FILE_EXTENSIONS
                    .iter()
                    .any(|ending| has_ending(Path::new(&self.location), ending)) =>
            {
                bail!("give a file by its path")
            }
            "file" | "s3" | "gs" | "az" | "abfss" => Kind::Lance,
            _ => bail!(
                "the location must say which store it is: qdrant://, chroma:// (each also with \
                 +https), postgresql://, pinecone://, s3://, gs://, az://, or a path"
            ),
        })
    }

    fn local_kind(&self) -> Result<Kind> {
        let (path, shown) = (Path::new(&self.location), &self.location);
        let is_named = |endings: &[&str]| endings.iter().any(|ending| has_ending(path, ending));
        if path.is_dir() {
            ensure!(!path.join("chroma.sqlite3").exists(), chroma_folder_message(path));
            ensure!(
                !path.join("_versions").is_dir(),
                "{shown} is a table's own folder; give the folder above it"
            );
            ensure!(
                !path.join("index.faiss").exists(),
                "{shown} holds a FAISS index; give that file"
            );
            return Ok(Kind::Lance);
        }
        ensure!(
            !shown.split_whitespace().any(|word| ["host=", "dbname=", "password="]
                .iter()
                .any(|keyword| word.starts_with(keyword))),
            "give PostgreSQL's location as a URL, postgresql://user@host/database"
        );
        ensure!(
            path.exists() || !looks_like_server(shown),
            "the location must start with its store's scheme, as in qdrant://host:port or \
             postgresql://user@host/database; a new folder of that name starts with ./"
        );
        ensure!(!is_named(&["jsonl"]), "{shown} is a side file; give its .npy or FAISS file");
        let is_parquet =
            || path.is_file() && files::read(path, 3).is_ok_and(|start| start == b"PAR1");
        Ok(match () {
            () if is_named(&["parquet", "pq"]) || is_parquet() => Kind::Parquet,
            () if is_named(&["npy", "faiss", "index"]) || path.exists() => Kind::Index,
            () => Kind::Lance,
        })
    }

    /// A seal is of a whole table.
    pub fn check_unfiltered(&self) -> Result<()> {
        ensure!(
            self.filter.is_none(),
            "a seal is of the whole collection, so --filter cannot be used"
        );
        Ok(())
    }

    pub async fn open_as(&self, kind: Kind) -> Result<Box<dyn Store>> {
        ensure!(self.filter.is_none() || kind == Kind::Qdrant, "--filter is only for Qdrant");
        ensure!(
            self.side_file.is_none() || kind == Kind::Index,
            "--side-file is only for .npy and FAISS files"
        );
        let (location, path) = (&*self.location, Path::new(&self.location));
        let table = || self.table.as_deref().context("name the table or collection with --table");
        let stem = || {
            self.table
                .clone()
                .unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into())
        };
        let access = |variable| self.credentials.access(variable);
        Ok(match kind {
            Kind::Qdrant => {
                let filter = self.filter.as_deref().map(parse_filter).transpose()?;
                let store =
                    QdrantStore::connect(location, table()?, &access("QDRANT_API_KEY")?).await?;
                Box::new(filter.into_iter().fold(store, QdrantStore::filter))
            }
            Kind::Postgres => {
                Box::new(PgStore::connect(location, table()?, &access("PGPASSWORD")?).await?)
            }
            Kind::Chroma => {
                let options = [("tenant", "CHROMA_TENANT"), ("database", "CHROMA_DATABASE")];
                let location = with_options(location, &options);
                Box::new(ChromaStore::at(&location, table()?, &access("CHROMA_API_KEY")?)?)
            }
            Kind::Pinecone => {
                let location =
                    with_options(location, &[("controller", "PINECONE_CONTROLLER_HOST")]);
                let (namespace, access) =
                    (self.table.as_deref().unwrap_or_default(), access("PINECONE_API_KEY")?);
                Box::new(PineconeStore::connect(&location, namespace, &access).await?)
            }
            Kind::Parquet => Box::new(ParquetStore::at(path, stem())),
            Kind::Index => Box::new(IndexStore::at(path, self.side_path(), stem())),
            #[cfg(feature = "lancedb")]
            Kind::Lance => Box::new(pinproof_lancedb::LanceStore::at(location, table()?)),
            #[cfg(not(feature = "lancedb"))]
            Kind::Lance => bail!("opening {} needs a build with the feature lancedb", table()?),
        })
    }
}

/// `host:port`, `user:password@host` and `scheme:/rest`, none of which is likely to be meant as a folder.
fn looks_like_server(location: &str) -> bool {
    location.split_once(':').is_some_and(|(before, after)| {
        let is_port = after.split('/').next().is_some_and(|port| port.parse::<u16>().is_ok());
        // One letter is a drive.
        let is_scheme = before.len() > 1 && after.starts_with('/');
        !before.contains('/') && (is_port || is_scheme || after.contains('@'))
    })
}

/// `location` with the options that the stores' own clients read from these variables. Its own come
/// later, and so win.
fn with_options(location: &str, options: &[(&str, &str)]) -> String {
    let (address, own) = location.split_once('?').unwrap_or((location, ""));
    let set = options.iter().filter_map(|(option, name)| Some((option, env::var(name).ok()?)));
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    format!(
        "{address}?{}&{own}",
        query.extend_pairs(set.filter(|(_, value)| !value.is_empty())).finish()
    )
}

/// Chroma's file format is internal, and only its server shows what an application is served.
pub fn chroma_folder_message(folder: &Path) -> String {
    format!(
        "a Chroma folder is read through Chroma's server: run `chroma run --path {} --port 8000`, \
         then give chroma://localhost:8000 (to audit-chroma, --host localhost)",
        folder.display()
    )
}
