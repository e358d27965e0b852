use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Field;
use async_trait::async_trait;
use pinproof_store::adapter::{FieldPaths, Intake, Plan, Route};
use pinproof_store::{Access, Columns, Error, Framework, Precision, Snapshot, Store, Write};

use crate::catalog::{Table, Target, vector_tables};
use crate::connection::{Pool, Transaction};
use crate::dsn::Dsn;
use crate::intake::PgIntake;
use crate::snapshot::PgSnapshot;
use crate::write;

const EMBEDDING: &str = "embedding";

/// A PostgreSQL table, which need not exist yet. Clones share their connections.
#[derive(Clone)]
pub struct PgStore {
    pool: Arc<Pool>,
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
        let target = Arc::new(Target::find(&*pool.read().await?, table).await?);
        Ok(Self { pool, target })
    }

    async fn table(&self) -> Result<Option<Table>, Error> {
        Table::describe(&*self.pool.read().await?, &self.target).await
    }

    async fn upsert(
        &self,
        transaction: Transaction,
        routes: (&str, &[Route]),
        rows: &[RecordBatch],
    ) -> Result<(), Error> {
        let table = Table::describe(&transaction, &self.target).await?;
        let table = table.ok_or_else(|| Error::conflict("the table has gone"))?;
        for batch in rows {
            write::upsert(&transaction, (&self.target, &table), routes, batch).await?;
        }
        transaction.commit().await
    }
}

#[async_trait]
impl Store for PgStore {
    fn name(&self) -> &str {
        &self.target.name
    }

    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>, Error> {
        let transaction = Arc::new(self.pool.read().await?);
        let Some(table) = Table::describe(&transaction, &self.target).await? else {
            let present = vector_tables(&transaction).await?;
            return Err(Error::NoTable { name: self.target.name.clone(), present });
        };
        let (Self { pool, target }, table) = (self.clone(), Arc::new(table));
        Ok(Arc::new(PgSnapshot { pool, transaction, target, table, cursors: Arc::default() }))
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
        Ok(framework.map(|framework| framework.columns(paths)).unwrap_or_default())
    }

    async fn intake(&self, plan: &Plan) -> Result<Option<Arc<dyn Intake>>, Error> {
        plan.choose_precision(&[Precision::F32, Precision::F16], "pgvector")?;
        Ok(Some(Arc::new(PgIntake { table: self.table().await? })))
    }

    async fn add_columns(&self, fields: Vec<Field>) -> Result<(), Error> {
        let transaction = self.pool.write().await?;
        write::add_columns(&transaction, &self.target, fields).await?;
        transaction.commit().await
    }

    async fn write(&self, mode: Write<'_>, rows: Vec<RecordBatch>) -> Result<(), Error> {
        let Some(first) = rows.first() else { return Ok(()) };
        let (Write::Create { id_column } | Write::Upsert { id_column }) = mode;
        let transaction = self.pool.write().await?;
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
        self.upsert(self.pool.write().await?, (id_column, shared), rows).await.map(|()| true)
    }
}
