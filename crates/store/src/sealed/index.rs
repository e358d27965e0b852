//! The nodes of a seal's tree, in SQLite. It is a cache: a node counts only if it has the hash that was asked for.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use pinproof_core::encoding::Digest;
use pinproof_core::seal::{KeyedTree, NodeSource, NodeStore, TreeNode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};

/// A node that the newest tree lacks is kept for this long, for readers of the seals before it.
const RETIRED_SECONDS: i64 = 120;
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

const SCHEMA: &str = "
    CREATE TABLE nodes (hash BLOB PRIMARY KEY, node BLOB NOT NULL);
    CREATE TABLE retired (hash BLOB PRIMARY KEY, sequence INTEGER, time INTEGER) WITHOUT ROWID;
    CREATE INDEX retired_by_sequence ON retired (sequence);
    CREATE INDEX retired_by_time ON retired (time);
    CREATE TABLE newest (sequence INTEGER, count INTEGER, root TEXT);
";

pub(crate) fn unusable(why: impl Display) -> String {
    format!("the seal's index cannot be used: {why}")
}

pub(crate) struct Index(Connection);

impl Index {
    /// For reading alone, if that is all that the file allows.
    pub fn open(path: &Path) -> Result<Self, String> {
        // Opening a pipe would wait for ever.
        if !path.is_file() {
            return Err(unusable("there is none"));
        }
        Self::connect(&std::path::absolute(path).map_err(unusable)?).map_err(unusable)
    }

    /// `path` is an empty file. With none, the index is gone once it is dropped.
    pub fn create(path: Option<&Path>) -> Result<Self, String> {
        let index =
            path.map_or_else(|| Self::connect(Path::new("")).map_err(unusable), Self::open)?;
        index.0.execute_batch(SCHEMA).map_err(unusable)?;
        Ok(index)
    }

    fn connect(path: &Path) -> rusqlite::Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        // Whoever wrote the file must not be able to run SQL of their own in it.
        for feature in [
            DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW,
            DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER,
            DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA,
        ] {
            connection.set_db_config(feature, false)?;
        }
        // What a power cut damages is found by its hash, and built again.
        connection.execute_batch("PRAGMA synchronous = OFF")?;
        Ok(Self(connection))
    }

    /// Holds on to the file until this is called again or the index is dropped. That makes each read cheaper,
    /// and writers wait.
    pub fn begin_reading(&self) {
        if !self.0.is_autocommit() {
            let _ = self.0.execute_batch("ROLLBACK");
        }
        let _ = self.0.execute_batch("BEGIN");
    }

    /// What is stored under `hash`, which is yet to be checked.
    pub fn bytes(&self, hash: Digest) -> Result<Vec<u8>, String> {
        let found = self.0.prepare_cached("SELECT node FROM nodes WHERE hash = ?").and_then(
            |mut select| select.query_row([hash.as_bytes()], |row| row.get(0)).optional(),
        );
        found.map_err(unusable)?.ok_or_else(|| unusable("it lacks a node"))
    }

    pub fn has(&self, tree: KeyedTree) -> bool {
        tree == KeyedTree::empty() || { self }.get(tree.root).is_ok()
    }

    /// The number and the tree of the last seal that it was brought up to.
    pub fn newest(&self) -> Option<(u64, KeyedTree)> {
        let read = |row: &rusqlite::Row<'_>| <(i64, i64, String)>::try_from(row);
        let (sequence, count, root) = self.0.query_row("SELECT * FROM newest", [], read).ok()?;
        Some((sequence as u64, KeyedTree { count: count as u64, root: root.parse().ok()? }))
    }

    /// Adds the tree of the seal `sequence`, which `change` makes: all of it or nothing.
    pub fn write(
        &self,
        sequence: u64,
        change: impl FnOnce(&mut Update<'_>) -> Result<KeyedTree, String>,
    ) -> Result<KeyedTree, String> {
        let (sequence, now) = (sequence as i64, pinproof_io::now().seconds());
        let behavior = rusqlite::TransactionBehavior::Immediate;
        let transaction =
            rusqlite::Transaction::new_unchecked(&self.0, behavior).map_err(unusable)?;
        let mut update = Update { index: self, sequence, now };
        // A writer that was stopped retired these for a seal that it never signed.
        update.run("DELETE FROM retired WHERE sequence >= ?", [sequence])?;
        let tree = change(&mut update)?;
        let cutoff = [now - RETIRED_SECONDS];
        update.run(
            "DELETE FROM nodes WHERE hash IN (SELECT hash FROM retired WHERE time < ?)",
            cutoff,
        )?;
        update.run("DELETE FROM retired WHERE time < ?", cutoff)?;
        update.run("DELETE FROM newest", [])?;
        let newest = params![sequence, tree.count as i64, tree.root.to_string()];
        update.run("INSERT INTO newest VALUES (?, ?, ?)", newest)?;
        transaction.commit().map(|()| tree).map_err(unusable)
    }
}

pub(crate) fn checked(bytes: &[u8], hash: Digest) -> Result<TreeNode, String> {
    TreeNode::read(bytes, hash).ok_or_else(|| unusable("a node is damaged"))
}

impl NodeSource for &Index {
    type Error = String;

    fn get(&mut self, hash: Digest) -> Result<TreeNode, String> {
        checked(&self.bytes(hash)?, hash)
    }
}

/// An index within a transaction.
pub(crate) struct Update<'a> {
    index: &'a Index,
    sequence: i64,
    now: i64,
}

impl Update<'_> {
    fn run(&self, sql: &str, values: impl rusqlite::Params) -> Result<(), String> {
        let statement = self.index.0.prepare_cached(sql);
        statement.and_then(|mut statement| statement.execute(values)).map(drop).map_err(unusable)
    }
}

impl NodeSource for Update<'_> {
    type Error = String;

    fn get(&mut self, hash: Digest) -> Result<TreeNode, String> {
        self.index.get(hash)
    }
}

impl NodeStore for Update<'_> {
    fn put(&mut self, hash: Digest, bytes: &[u8]) -> Result<(), String> {
        self.run("DELETE FROM retired WHERE hash = ?", [hash.as_bytes()])?;
        self.run("INSERT OR REPLACE INTO nodes VALUES (?, ?)", params![hash.as_bytes(), bytes])
    }

    fn retire(&mut self, hash: Digest) -> Result<(), String> {
        let values = params![hash.as_bytes(), self.sequence, self.now];
        self.run("INSERT OR REPLACE INTO retired VALUES (?, ?, ?)", values)
    }
}
