use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::{Field, Schema};
use async_trait::async_trait;
use lance::dataset::NewColumnTransform;
use lancedb::{Connection, Session, Table};
use pinproof_store::{Error, Snapshot, Store, Write};
use tokio::sync::OnceCell;
use url::Url;

use crate::guard;
use crate::snapshot::LanceSnapshot;

/// A scan reads each file once, so Lance's default cache of 1 GB would only fill up.
const METADATA_CACHE_BYTES: usize = 32 << 20;
const INDEX_CACHE_BYTES: usize = 1 << 30;

/// The URI schemes that need a feature: its name, and whether it is on.
const OBJECT_STORES: [(&[&str], &str, bool); 3] = [
    (&["s3"], "s3", cfg!(feature = "s3")),
    (&["gs"], "gcs", cfg!(feature = "gcs")),
    (&["az", "abfss"], "azure", cfg!(feature = "azure")),
];

/// A LanceDB table, which need not exist yet.
pub struct LanceStore {
    name: String,
    target: Target,
}

enum Target {
    /// With a connection for each [`Purpose`].
    Location(String, [OnceCell<Connection>; 2]),
    Database(Connection),
    Open(Table),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Reading,
    Writing,
}

impl LanceStore {
    /// The table `name` in a folder or at a URI. Nothing is read or created yet.
    pub fn at(location: impl Into<String>, name: impl Into<String>) -> Self {
        Self { name: name.into(), target: Target::Location(location.into(), Default::default()) }
    }

    /// The table `name` on a connection of your own, with its storage options and caches.
    pub fn on(database: Connection, name: impl Into<String>) -> Self {
        Self { name: name.into(), target: Target::Database(database) }
    }

    /// Opens the table, for queries.
    pub async fn table(&self) -> Result<Table, Error> {
        self.open(Purpose::Reading).await
    }

    async fn open(&self, purpose: Purpose) -> Result<Table, Error> {
        let absent = |present| Error::NoTable { name: self.name.clone(), present };
        match &self.target {
            Target::Open(table) => return Ok(table.clone()),
            // Connecting would create the folder, and a mistyped audit should leave none behind.
            Target::Location(folder, _)
                if !folder.contains("://") && !Path::new(folder).exists() =>
            {
                return Err(absent(Vec::new()));
            }
            _ => {}
        }
        let database = self.database(purpose).await?;
        let opened = guard::call(async {
            match database.open_table(&self.name).execute().await {
                Err(lancedb::Error::TableNotFound { .. }) => Ok(None),
                other => other.map(Some),
            }
        });
        match opened.await? {
            Some(table) => Ok(table),
            #[allow(deprecated, reason = "its successor needs types from another crate")]
            None => Err(absent(guard::call(database.table_names().execute()).await?)),
        }
    }

    async fn database(&self, purpose: Purpose) -> Result<&Connection, Error> {
        lancedb::utils::validate_table_name(&self.name).map_err(Error::store)?;
        match &self.target {
            Target::Location(location, connections) => {
                connections[purpose as usize].get_or_try_init(|| connect(location, purpose)).await
            }
            Target::Database(database) => Ok(database),
            Target::Open(_) => Err(Error::conflict("the table exists already")),
        }
    }
}

/// A table that is already open. If it is checked out at a version, that version is read.
impl From<Table> for LanceStore {
    fn from(table: Table) -> Self {
        Self { name: table.name().into(), target: Target::Open(table) }
    }
}

async fn connect(location: &str, purpose: Purpose) -> Result<Connection, Error> {
    let uri = match location.split_once("://") {
        Some(("file", _)) if purpose == Purpose::Writing => {
            let folder = Url::parse(location).ok().and_then(|url| url.to_file_path().ok());
            folder_uri(
                &folder.ok_or_else(|| Error::invalid_setting("the URL names no folder"))?,
                purpose,
            )?
        }
        Some((scheme, _)) => check_scheme(scheme).map(|()| location.into())?,
        None => folder_uri(Path::new(location), purpose)?,
    };
    let session = Session::new(INDEX_CACHE_BYTES, METADATA_CACHE_BYTES, Arc::default());
    guard::call(lancedb::connect(&uri).session(Arc::new(session)).execute()).await
}

pub(crate) fn check_scheme(scheme: &str) -> Result<(), Error> {
    match OBJECT_STORES.iter().find(|(schemes, ..)| schemes.contains(&scheme)) {
        Some((_, feature, false)) => Err(Error::invalid_setting(format!(
            "{scheme}:// needs a build with the feature {feature}"
        ))),
        _ => Ok(()),
    }
}

fn folder_uri(folder: &Path, purpose: Purpose) -> Result<String, Error> {
    // LanceDB would take a relative path with a colon for a URI.
    let path = std::path::absolute(folder).map_err(Error::store)?;
    if purpose == Purpose::Reading {
        return Ok(path.to_string_lossy().into_owned());
    }
    // Lance 14's own writer of local files drops the error of a file's last write. On a full disk it would
    // commit a truncated file, and leave the table unreadable. This scheme writes through `object_store`.
    std::fs::create_dir_all(&path).map_err(Error::store)?;
    let url = Url::from_file_path(path.canonicalize().map_err(Error::store)?);
    let url = url.map_err(|()| Error::invalid_setting("the folder has no URL"))?;
    Ok(url.as_str().replacen("file", "file-object-store", 1))
}

/// Locks the table's own folder, or the database's while there is none. A file system that has no such locks
/// goes without.
fn lock_table(database: &Path, table: &str) -> Option<File> {
    let lock = |folder: &Path| File::open(folder).ok().filter(|opened| opened.lock().is_ok());
    // Taken first, so that a job that is making the table has finished.
    let outer = lock(database);
    lock(&database.join(table)).or(outer)
}

fn check_name(field: &Field) -> Result<(), Error> {
    let problem = match field.name().as_str() {
        "" => "is empty",
        "_distance" | "_score" | "_rowid" | "_rowaddr" => {
            "is one that LanceDB gives to its own results"
        }
        name if name.contains('.') => "has a dot, which LanceDB does not allow",
        name if name.contains('`') => "has a backtick, which LanceDB cannot query",
        _ => return Ok(()),
    };
    Err(bad_name(field.name(), problem))
}

fn bad_name(name: &str, problem: &str) -> Error {
    Error::unsupported(format!("the column name {name:?} {problem}; rename it in the input"))
}

#[async_trait]
impl Store for LanceStore {
    fn name(&self) -> &str {
        &self.name
    }

    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>, Error> {
        Ok(Arc::new(LanceSnapshot::of(self.table().await?).await?))
    }

    /// A merge finds no conflict in two writers that each add the same id, so local writers take turns.
    async fn lock(&self) -> Result<Box<dyn Send>, Error> {
        let folder = match &self.target {
            Target::Location(location, _) => location.clone(),
            Target::Database(database) => database.uri().into(),
            Target::Open(_) => return Ok(Box::new(())),
        };
        if folder.contains("://") || cfg!(not(unix)) {
            return Ok(Box::new(()));
        }
        let (folder, table) = (PathBuf::from(folder), format!("{}.lance", self.name));
        let locked = tokio::task::spawn_blocking(move || lock_table(&folder, &table)).await;
        Ok(Box::new(locked.map_err(Error::store)?))
    }

    async fn add_columns(&self, fields: Vec<Field>) -> Result<(), Error> {
        fields.iter().try_for_each(check_name)?;
        let table = self.open(Purpose::Writing).await?;
        guard::call(async {
            let schema = table.schema().await?;
            let names = fields.iter().map(|field| field.name().as_str());
            let is_untyped = |name: &&str| {
                schema.field_with_name(name).is_ok_and(|old| old.data_type().is_null())
            };
            let untyped: Vec<_> = names.filter(is_untyped).collect();
            if !untyped.is_empty() {
                table.drop_columns(&untyped).await?;
            }
            let nulls = NewColumnTransform::AllNulls(Arc::new(Schema::new(fields.clone())));
            table.add_columns().transform(nulls).execute().await.map(drop)
        })
        .await
    }

    async fn write(&self, mode: Write<'_>, rows: Vec<RecordBatch>) -> Result<(), Error> {
        let Some(schema) = rows.first().map(RecordBatch::schema) else { return Ok(()) };
        let (Write::Create { id_column } | Write::Upsert { id_column }) = mode;
        if id_column.contains('"') {
            return Err(bad_name(
                id_column,
                "has a double quote, so LanceDB cannot match rows by it",
            ));
        }
        match mode {
            Write::Create { .. } => {
                schema.fields().iter().try_for_each(|field| check_name(field))?;
                guard::call(
                    self.database(Purpose::Writing).await?.create_table(&self.name, rows).execute(),
                )
                .await
                .map(drop)
            }
            Write::Upsert { .. } => {
                let mut merge = self.open(Purpose::Writing).await?.merge_insert(&[id_column]);
                merge.when_matched_update_all(None).when_not_matched_insert_all();
                let rows = RecordBatchIterator::new(rows.into_iter().map(Ok), schema);
                guard::call(merge.execute(Box::new(rows))).await.map(drop)
            }
        }
    }
}
