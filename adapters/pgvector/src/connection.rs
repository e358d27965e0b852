//! Connections, each of which is kept for the next job when one is done with it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinproof_store::Error;
use pinproof_store::net::{Failure, REQUEST_TIMEOUT, retry};
use tokio::runtime::Handle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row, RowStream};

use crate::dsn::Dsn;

const IDLE_CONNECTIONS: usize = 4;
const ALTER_ATTEMPTS: usize = 30;
const ALTER_PAUSE: Duration = Duration::from_millis(900);

/// These make a value's text the same in every session, and bound a wait for another's lock. They are set for
/// each transaction, since a pooler such as PgBouncer may give each another session.
const SETTINGS: &str = "SET LOCAL timezone = 'UTC'; SET LOCAL datestyle = 'ISO'; \
    SET LOCAL intervalstyle = 'postgres'; SET LOCAL extra_float_digits = 3; \
    SET LOCAL bytea_output = 'hex'; SET LOCAL lock_timeout = '30s'";

pub(crate) struct Pool {
    dsn: Dsn,
    idle: Mutex<Vec<Client>>,
}

/// A connection in a transaction, which is rolled back unless it is committed.
pub(crate) struct Transaction {
    client: Arc<Client>,
    pool: Arc<Pool>,
    is_committed: AtomicBool,
    /// The cursors that it has declared, and the rows that they have locked.
    pub cursors: AtomicU64,
    pub locked_rows: AtomicU64,
}

/// Where statements go: each job to a transaction of its own, or all to one that the caller commits.
#[derive(Clone)]
pub(crate) struct Session {
    pub pool: Arc<Pool>,
    pub open: Option<Arc<Transaction>>,
}

impl Session {
    pub async fn read(&self) -> Result<Arc<Transaction>, Error> {
        match &self.open {
            Some(open) => Ok(open.clone()),
            None => self.pool.read().await.map(Arc::new),
        }
    }

    /// End it with [`Self::finish`].
    pub async fn write(&self) -> Result<Arc<Transaction>, Error> {
        match &self.open {
            Some(open) => Ok(open.clone()),
            None => self.pool.write().await.map(Arc::new),
        }
    }

    pub async fn finish(&self, write: Arc<Transaction>) -> Result<(), Error> {
        if self.open.is_some() { Ok(()) } else { write.commit().await }
    }
}

impl Pool {
    pub fn new(dsn: Dsn) -> Arc<Self> {
        Arc::new(Self { dsn, idle: Mutex::default() })
    }

    /// A transaction that sees the database at one moment, and cannot write.
    pub async fn read(self: &Arc<Self>) -> Result<Transaction, Error> {
        self.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await
    }

    pub async fn write(self: &Arc<Self>) -> Result<Transaction, Error> {
        self.begin("BEGIN ISOLATION LEVEL READ COMMITTED").await
    }

    async fn begin(self: &Arc<Self>, statement: &str) -> Result<Transaction, Error> {
        let attempt = || async {
            let idle = self.idle.lock().ok().and_then(|mut idle| idle.pop());
            let client = match idle.filter(|client| !client.is_closed()) {
                Some(client) => client,
                None => self.connect().await?,
            };
            client
                .batch_execute(&format!("{statement}; {SETTINGS}"))
                .await
                .map_err(|error| self.failure(&error))?;
            Ok(client)
        };
        Ok(Transaction {
            client: Arc::new(retry(attempt).await?),
            pool: self.clone(),
            is_committed: false.into(),
            cursors: 0.into(),
            locked_rows: 0.into(),
        })
    }

    async fn connect(&self) -> Result<Client, Failure> {
        let connecting = self.dsn.config.connect(self.dsn.tls.clone());
        let connected = tokio::time::timeout(REQUEST_TIMEOUT, connecting).await;
        let connected =
            connected.map_err(|_| Failure::Transient("PostgreSQL does not answer".into()))?;
        let (client, connection) = connected.map_err(|error| self.failure(&error))?;
        tokio::spawn(connection);
        Ok(client)
    }

    fn failure(&self, error: &tokio_postgres::Error) -> Failure {
        let transient = [
            SqlState::CANNOT_CONNECT_NOW,
            SqlState::TOO_MANY_CONNECTIONS,
            SqlState::ADMIN_SHUTDOWN,
        ];
        match (error.code(), self.dsn.access.redact(&describe(error))) {
            (Some(code), message) if transient.contains(code) => Failure::Transient(message),
            // The class "invalid authorization specification".
            (Some(code), message) if code.code().starts_with("28") => Failure::Denied(message),
            (Some(_), message) => Failure::Permanent(message),
            (None, message) if message.contains("password missing") => {
                Failure::Denied("PostgreSQL asks for a password; give it in PGPASSWORD".into())
            }
            (None, _) => match Failure::of_transport("cannot talk to PostgreSQL", error) {
                Failure::Permanent(why) => {
                    Failure::Permanent(format!("{why}; see sslmode and sslrootcert"))
                }
                other => other,
            },
        }
    }
}

fn describe(error: &tokio_postgres::Error) -> String {
    // The detail of an error can quote a whole row.
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(db_error), _) => format!("PostgreSQL answered: {}", db_error.message()),
        (None, Some(cause)) => format!("cannot talk to PostgreSQL: {error}: {cause}"),
        (None, None) => format!("cannot talk to PostgreSQL: {error}"),
    }
}

pub(crate) fn store_error(error: tokio_postgres::Error) -> Error {
    Error::store(describe(&error))
}

/// A statement's parameter, with its type.
pub(crate) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub(crate) fn text(value: &(impl ToSql + Sync)) -> Parameter<'_> {
    (value, Type::TEXT)
}

pub(crate) fn texts(values: &(impl ToSql + Sync)) -> Parameter<'_> {
    (values, Type::TEXT_ARRAY)
}

/// No statement is prepared under a name, which would outlive the transaction and so clash with another client's
/// behind a pooler. The driver prepares one to look up a type that is not built in, so select none of those.
impl Transaction {
    pub async fn run(&self, statements: &str) -> Result<(), Error> {
        self.client.batch_execute(statements).await.map_err(store_error)
    }

    /// Runs a statement that needs its table to itself. New readers queue behind one that waits, so it waits
    /// only briefly each time.
    pub async fn alter(&self, statement: &str) -> Result<(), Error> {
        let attempt = format!(
            "SAVEPOINT altering; SET LOCAL lock_timeout = '100ms'; {statement}; RELEASE altering; {SETTINGS}"
        );
        for _ in 0..ALTER_ATTEMPTS {
            match self.client.batch_execute(&attempt).await {
                Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                    self.run("ROLLBACK TO altering").await?;
                    tokio::time::sleep(ALTER_PAUSE).await;
                }
                outcome => return outcome.map_err(store_error),
            }
        }
        Err(Error::conflict("a long transaction keeps the table from getting a new column"))
    }

    pub async fn execute(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<u64, Error> {
        self.client.execute_typed(sql, parameters).await.map_err(store_error)
    }

    pub async fn rows(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, Error> {
        self.client.query_typed(sql, parameters).await.map_err(store_error)
    }

    pub async fn row(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Row, Error> {
        self.client.query_typed_one(sql, parameters).await.map_err(store_error)
    }

    pub async fn stream(&self, sql: &str) -> Result<RowStream, tokio_postgres::Error> {
        self.client.query_typed_raw(sql, Vec::<Parameter>::new()).await
    }

    pub async fn commit(&self) -> Result<(), Error> {
        self.run("COMMIT").await?;
        self.is_committed.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let (client, pool, is_committed) =
            (self.client.clone(), self.pool.clone(), *self.is_committed.get_mut());
        let Ok(runtime) = Handle::try_current() else { return };
        runtime.spawn(async move {
            if (is_committed || client.batch_execute("ROLLBACK").await.is_ok())
                && let (Some(client), Ok(mut idle)) = (Arc::into_inner(client), pool.idle.lock())
                && idle.len() < IDLE_CONNECTIONS
            {
                idle.push(client);
            }
        });
    }
}
