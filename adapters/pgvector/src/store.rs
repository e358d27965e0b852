use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow_array::RecordBatch;
use arrow_schema::Field;
use async_trait::async_trait;
use pinproof_store::adapter::{FieldPaths, Intake, Plan, Route};
use pinproof_store::{Access, Columns, Error, Framework, Precision, Snapshot, Store, Write};

use crate::catalog::{Table, Target, vector_tables};
use crate::connection::{Pool, Session, Transaction, text};
use crate::dsn::Dsn;
use crate::intake::PgIntake;
use crate::snapshot::PgSnapshot;
use crate::write;

const EMBEDDING: &str = "embedding";
/// The server fills these in, and LlamaIndex serves neither.
const LLAMAINDEX_OWN: [&str; 2] = ["id", "text_search_tsv"];

/// A PostgreSQL table, which need not exist yet. Clones share their connections.
#[derive(Clone)]
pub struct PgStore {
    session: Session,
    target: Arc<Target>,
}

impl PgStore {
    /// `dsn` is a connection string as libpq takes it, and libpq's variables fill in what it leaves
    /// out, but for the password. `table` is a name as it is stored, `schema.table`, or the name of one
    /// of the collections that LangChain's `PGVector` keeps in one table.
    ///
    /// Pins are bound to `schema.table`, or in the schema `public` to `table`.
    pub async fn connect(dsn: &str, table: &str, access: &Access) -> Result<Self, Error> {
        let pool = Pool::new(Dsn::parse(dsn, access)?);
        let target = Arc::new(Target::find(&pool.read().await?, table).await?);
        Ok(Self { session: Session { pool, open: None }, target })
    }

    async fn table(&self) -> Result<Option<Table>, Error> {
        Table::describe(&*self.session.read().await?, &self.target).await
    }

    async fn upsert(
        &self,
        transaction: Arc<Transaction>,
        routes: (&str, &[Route]),
        rows: &[RecordBatch],
    ) -> Result<(), Error> {
        let table = Table::describe(&transaction, &self.target).await?;
        let table = table.ok_or_else(|| Error::conflict("the table has gone"))?;
        let mut updated = 0;
        for batch in rows {
            updated += write::upsert(&transaction, (&self.target, &table), routes, batch).await?;
        }
        // What such a row holds would be taken for the server's own defaults.
        if self.session.open.is_some() && updated > transaction.locked_rows.load(Ordering::Relaxed)
        {
            return Err(Error::conflict(
                "another writer added one of these rows meanwhile; run the job again",
            ));
        }
        self.session.finish(transaction).await
    }
}

#[async_trait]
impl Store for PgStore {
    fn name(&self) -> &str {
        &self.target.name
    }

    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>, Error> {
        let transaction = self.session.read().await?;
        let Some(table) = Table::describe(&transaction, &self.target).await? else {
            let present = vector_tables(&transaction).await?;
            return Err(Error::NoTable { name: self.target.name.clone(), present });
        };
        let (Self { session, target }, table) = (self.clone(), Arc::new(table));
        Ok(Arc::new(PgSnapshot { session, transaction, target, table }))
    }

    async fn columns(&self, framework: Option<Framework>) -> Result<Columns, Error> {
        let table = self.table().await?;
        let has = |name: &str| table.as_ref().is_some_and(|table| table.column(name).is_ok());
        let (id, text, metadata) = match framework {
            None => {
                let defaults = Columns::default();
                let vector = match (has(&defaults.vector), has(EMBEDDING)) {
                    (true, true) => String::new(),
                    (true, false) => defaults.vector,
                    (false, _) => EMBEDDING.into(),
                };
                return Ok(Columns { vector, ..defaults });
            }
            // `PGVector` goes by its table's name, which a writer of that table cannot change.
            Some(Framework::LangChain) if self.target.is_langchain_table() => {
                ("id", "document", Some("cmetadata"))
            }
            // `PGVectorStore` needs no column of JSON.
            Some(Framework::LangChain) => {
                ("langchain_id", "content", Some("langchain_metadata").filter(|name| has(name)))
            }
            Some(_) => ("node_id", "text", Some("metadata_")),
        };
        let paths = FieldPaths { id, vector: EMBEDDING, text: Some(text), metadata };
        let mut columns = framework.map(|framework| framework.columns(paths)).unwrap_or_default();
        if framework == Some(Framework::LlamaIndex) {
            columns.excluded =
                LLAMAINDEX_OWN.into_iter().filter(|name| has(name)).map(String::from).collect();
        }
        Ok(columns)
    }

    async fn intake(&self, plan: &Plan) -> Result<Option<Arc<dyn Intake>>, Error> {
        plan.choose_precision(&[Precision::F32, Precision::F16], "pgvector")?;
        Ok(Some(Arc::new(PgIntake { table: self.table().await? })))
    }

    /// A table need have no unique index, so two writers could each add an id.
    async fn lock(&self) -> Result<Box<dyn Send>, Error> {
        let transaction = self.session.pool.write().await?;
        transaction
            .run("SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")
            .await?;
        let sql = "SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtextextended($1, 0))";
        let key = format!("pinproof {} {}", self.target.sql, self.target.name);
        transaction.execute(sql, &[text(&key)]).await?;
        Ok(Box::new(transaction))
    }

    async fn begin(&self) -> Result<Option<Box<dyn pinproof_store::Transaction>>, Error> {
        let session = Session { open: Some(self.session.write().await?), ..self.session.clone() };
        Ok(Some(Box::new(Self { session, target: self.target.clone() })))
    }

    async fn add_columns(&self, fields: Vec<Field>) -> Result<(), Error> {
        let transaction = self.session.write().await?;
        write::add_columns(&transaction, &self.target, fields).await?;
        self.session.finish(transaction).await
    }

    async fn write(&self, mode: Write<'_>, rows: Vec<RecordBatch>) -> Result<(), Error> {
        let Some(first) = rows.first() else { return Ok(()) };
        let (Write::Create { id_column } | Write::Upsert { id_column }) = mode;
        let transaction = self.session.write().await?;
        if matches!(mode, Write::Create { .. }) {
            write::create(&transaction, &self.target, first.schema_ref().fields(), id_column)
                .await?;
        }
        self.upsert(transaction, (id_column, &[]), &rows).await
    }

    async fn write_members(
        &self,
        id_column: &str,
        shared: &[Route],
        rows: &[RecordBatch],
    ) -> Result<bool, Error> {
        self.upsert(self.session.write().await?, (id_column, shared), rows).await.map(|()| true)
    }
}

#[async_trait]
impl pinproof_store::Transaction for PgStore {
    async fn commit(self: Box<Self>) -> Result<(), Error> {
        match &self.session.open {
            Some(open) => open.commit().await,
            None => Ok(()),
        }
    }
}
