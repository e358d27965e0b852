//! Finds a table, and reads its columns from PostgreSQL's catalogue.

use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use pinproof_store::Error;
use pinproof_store::adapter::{join_path, split_path};

use crate::connection::{Transaction, text};
use crate::kinds::Kind;

/// PostgreSQL silently truncates a longer name.
const NAME_BYTES: usize = 63;

const LANGCHAIN_ROWS: &str = "langchain_pg_embedding";
const LANGCHAIN_COLLECTIONS: &str = "langchain_pg_collection";
pub(crate) const COLLECTION_ID: &str = "collection_id";

/// `name` as an identifier that can be nothing else.
pub(crate) fn quote(name: &str) -> Result<String, Error> {
    if name.is_empty() || name.len() > NAME_BYTES || name.contains('\0') {
        return Err(Error::invalid_setting(format!(
            "a name in PostgreSQL has 1 to {NAME_BYTES} bytes, unlike {name:?}"
        )));
    }
    Ok(format!("\"{}\"", name.replace('"', "\"\"")))
}

/// A table, or one of LangChain's collections in its shared table.
#[derive(Clone)]
pub(crate) struct Target {
    /// What pins are bound to: the same however the table was named.
    pub name: String,
    /// The table, quoted and with its schema.
    pub sql: String,
    /// The UUID of LangChain's collection.
    pub collection: Option<String>,
}

impl Target {
    /// `given` is a table's own name, `schema.table`, or the name of one of LangChain's collections.
    /// If there is none, it is the table that would be created.
    pub async fn find(transaction: &Transaction, given: &str) -> Result<Self, Error> {
        let mut candidates = vec![split_path(given), vec![given.into()]];
        candidates.dedup();
        candidates.retain(|parts| parts.len() <= 2);
        let mut found = Vec::new();
        for parts in &candidates {
            found.extend(Self::existing(transaction, parts).await?);
        }
        found.extend(Self::of_langchain(transaction, given).await?);
        match (found.pop(), &found[..], &candidates[0][..]) {
            (Some(only), [], _) => Ok(only),
            (Some(_), ..) => Err(Error::unsupported(format!(
                "{given:?} names two tables or collections; give a table as \"schema\".\"table\""
            ))),
            (None, _, [schema, table]) => Self::new(schema, table),
            (None, _, parts) => {
                let row = transaction.row("SELECT pg_catalog.current_schema()::text", &[]).await?;
                let schema: Option<String> = row.get(0);
                Self::new(schema.as_deref().unwrap_or("public"), &parts[0])
            }
        }
    }

    fn new(schema: &str, table: &str) -> Result<Self, Error> {
        let name =
            if schema == "public" { join_path(&[table]) } else { join_path(&[schema, table]) };
        Ok(Self { name, sql: format!("{}.{}", quote(schema)?, quote(table)?), collection: None })
    }

    async fn existing(transaction: &Transaction, parts: &[String]) -> Result<Option<Self>, Error> {
        let Ok(quoted) = parts.iter().map(|part| quote(part)).collect::<Result<Vec<_>, _>>() else {
            return Ok(None);
        };
        let sql = "SELECT n.nspname::text, c.relname::text FROM pg_catalog.pg_class c \
            JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace \
            WHERE c.oid = pg_catalog.to_regclass($1)";
        let row = transaction.rows(sql, &[text(&quoted.join("."))]).await?.pop();
        row.map(|row| Self::new(row.get(0), row.get(1))).transpose()
    }

    async fn of_langchain(transaction: &Transaction, name: &str) -> Result<Option<Self>, Error> {
        let sql = "SELECT pg_catalog.has_table_privilege(pg_catalog.to_regclass($1), 'SELECT')";
        let may_read = transaction.row(sql, &[text(&LANGCHAIN_COLLECTIONS)]).await?;
        let rows = Self::existing(transaction, &[LANGCHAIN_ROWS.into()]).await?;
        let Some(rows) = rows.filter(|_| may_read.get::<_, Option<bool>>(0) == Some(true)) else {
            return Ok(None);
        };
        let sql =
            format!("SELECT uuid::uuid::text FROM {LANGCHAIN_COLLECTIONS} WHERE name = $1::text");
        let row = transaction.rows(&sql, &[text(&name)]).await?.pop();
        Ok(row.map(|row| Self { name: name.into(), collection: row.get(0), ..rows }))
    }

    pub fn is_langchain_table(&self) -> bool {
        self.sql.ends_with(&format!(".\"{LANGCHAIN_ROWS}\""))
    }

    /// The condition that a row `t` meets if it belongs here. The server has vouched for the UUID.
    pub fn condition(&self) -> String {
        self.collection.as_ref().map_or("true".into(), |id| format!("t.{COLLECTION_ID} = '{id}'"))
    }
}

pub(crate) struct Column {
    pub name: String,
    pub kind: Kind,
    /// The catalogue's name for the type, such as `varchar`, and the type as SQL spells it.
    pub type_name: String,
    pub sql_type: String,
    /// The elements of a vector, or the most characters of a text.
    pub length: Option<usize>,
    /// Whether the server gives it a value where a row has none.
    pub has_default: bool,
}

pub(crate) struct Table {
    pub columns: Vec<Column>,
    pub schema: SchemaRef,
    /// Whether its rows have addresses, which those of a view do not.
    pub is_stored: bool,
    pub hides_rows: bool,
    /// Whether a trigger of the user's own can change a row as it is written.
    pub has_triggers: bool,
}

impl Table {
    pub async fn describe(
        transaction: &Transaction,
        target: &Target,
    ) -> Result<Option<Self>, Error> {
        // A domain is read as the type that it is over. The two bits of a trigger mean "before each row".
        let sql = "SELECT a.attname::text, b.typname::text, b.typcategory = 'A', \
                pg_catalog.format_type(a.atttypid, a.atttypmod), greatest(a.atttypmod, t.typtypmod), \
                NOT a.attnotnull OR a.atthasdef OR a.attidentity <> '', \
                c.relkind IN ('r', 'p'), a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL, \
                EXISTS (SELECT FROM pg_catalog.pg_trigger g WHERE g.tgrelid = c.oid AND g.tgtype & 3 = 3) \
            FROM pg_catalog.pg_class c \
            JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped \
            JOIN pg_catalog.pg_type t ON t.oid = a.atttypid \
            JOIN pg_catalog.pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid) \
            WHERE c.oid = pg_catalog.to_regclass($1) ORDER BY a.attnum";
        let rows = transaction.rows(sql, &[text(&target.sql)]).await?;
        let Some(first) = rows.first() else { return Ok(None) };
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        for row in &rows {
            let (name, type_name): (String, String) = (row.get(0), row.get(1));
            if target.collection.is_some() && name == COLLECTION_ID {
                continue;
            }
            let (kind, modifier) = (Kind::of(&type_name, row.get(2)), row.get::<_, i32>(4));
            let length = match &*type_name {
                "vector" | "halfvec" => usize::try_from(modifier).ok(),
                "varchar" | "bpchar" => usize::try_from(modifier - 4).ok(),
                _ => None,
            };
            fields.push(kind.field(&name, length).with_nullable(row.get(5)));
            columns.push(Column {
                name,
                kind,
                type_name,
                sql_type: row.get(3),
                length,
                has_default: row.get(7),
            });
        }
        let schema = Arc::new(Schema::new(fields));
        let hides_rows = Self::may_hide_rows(transaction, target).await?;
        Ok(Some(Self {
            columns,
            schema,
            is_stored: first.get(6),
            hides_rows,
            has_triggers: first.get(8),
        }))
    }

    /// Whether row-level security applies to the table, or is on for one that a view reads. A view reads with
    /// its owner's rights, for which `row_security_active` cannot answer.
    async fn may_hide_rows(transaction: &Transaction, target: &Target) -> Result<bool, Error> {
        let sql = "WITH RECURSIVE relations(oid) AS ( \
                SELECT pg_catalog.to_regclass($1)::oid \
                UNION SELECT d.refobjid FROM relations r \
                JOIN pg_catalog.pg_rewrite w ON w.ev_class = r.oid AND w.ev_type = '1' \
                JOIN pg_catalog.pg_depend d ON d.objid = w.oid \
                    AND d.classid = 'pg_catalog.pg_rewrite'::regclass \
                    AND d.refclassid = 'pg_catalog.pg_class'::regclass) \
            SELECT EXISTS (SELECT FROM relations r JOIN pg_catalog.pg_class c ON c.oid = r.oid \
                WHERE CASE WHEN c.oid = pg_catalog.to_regclass($1) \
                    THEN pg_catalog.row_security_active(c.oid) ELSE c.relrowsecurity END)";
        Ok(transaction.row(sql, &[text(&target.sql)]).await?.get(0))
    }

    pub fn column(&self, name: &str) -> Result<&Column, Error> {
        let found = self.columns.iter().find(|column| column.name == name);
        found.ok_or_else(|| Error::conflict(format!("the column {name:?} has gone")))
    }
}

/// The tables that have a column of vectors.
pub(crate) async fn vector_tables(transaction: &Transaction) -> Result<Vec<String>, Error> {
    let sql = "SELECT DISTINCT n.nspname::text, c.relname::text FROM pg_catalog.pg_class c \
        JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace \
        JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid \
        JOIN pg_catalog.pg_type t ON t.oid = a.atttypid \
        WHERE t.typname IN ('vector', 'halfvec') AND c.relkind IN ('r', 'p', 'v', 'm') \
        ORDER BY 1, 2 LIMIT 1000";
    let rows = transaction.rows(sql, &[]).await?;
    rows.iter().map(|row| Ok(Target::new(row.get(0), row.get(1))?.name)).collect()
}

/// The quoted schema that pgvector is in, which need not be on the search path.
pub(crate) async fn extension_schema(transaction: &Transaction) -> Result<String, Error> {
    let sql = "SELECT extnamespace::regnamespace::text FROM pg_catalog.pg_extension WHERE extname = 'vector'";
    let row = transaction.rows(sql, &[]).await?.pop();
    let absent =
        || Error::unsupported("this database lacks pgvector; run CREATE EXTENSION vector in it");
    Ok(row.ok_or_else(absent)?.get(0))
}
