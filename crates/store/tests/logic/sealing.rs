use std::path::Path;

use pinproof_core::seal::Author;
use pinproof_store::{SealReport, Sealed, Sealing, seal};

use super::*;

fn seal_to(store: &MemoryStore, path: &Path) -> SealReport {
    let sealing = Sealing::new(Author::new(key("a"), "a"), path);
    block_on(seal(store, &policy("a"), &sealing, NOW, &mut ())).unwrap()
}

fn held_to(path: &Path) -> Policy {
    policy("a").sealed(Sealed::open(path).unwrap().without_state())
}

#[test]
fn a_seal_names_the_rows_that_pins_alone_cannot_miss() {
    let (store, folder) = (signed(&signing("a")), tempfile::tempdir().unwrap());
    let path = folder.path().join("docs.seal");
    assert!(seal_to(&store, &path).seal.is_some());
    keep(&store, &[4, 3, 2, 1, 0]);
    assert!(audited(&store, &held_to(&path)).is_empty(), "the order of rows does not count");

    keep(&store, &[0, 1, 2, 3]);
    let later = UnixTime::from_seconds(1_800_000_001);
    let _ = block_on(ingest(&store, &signing("a"), &rows(4..6), later, &mut ())).unwrap();
    assert!(audited(&store, &policy("a")).is_empty());
    let mut found = audited(&store, &held_to(&path));
    found.sort();
    assert_eq!(found, ["- SEAL_MISMATCH", "r0 ROW_MISSING", "r4 ROW_REPLACED", "r5 ROW_ADDED"]);
}

#[test]
fn a_table_with_a_finding_is_not_sealed() {
    let (store, folder) = (signed(&signing("a")), tempfile::tempdir().unwrap());
    set_cell(&store, 0, "text", Some("planted"));
    assert!(seal_to(&store, &folder.path().join("docs.seal")).seal.is_none());
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_next_seal_follows_the_last_once_its_changes_are_accepted() {
    let (store, folder) = (signed(&signing("a")), tempfile::tempdir().unwrap());
    let path = folder.path().join("docs.seal");
    let first = seal_to(&store, &path).seal.unwrap();
    keep(&store, &[0, 1, 2, 3]);
    let stopped = seal_to(&store, &path);
    assert!(stopped.stopped && stopped.seal.is_none());
    let sealing = Sealing::new(Author::new(key("a"), "a"), &path).accept_changes();
    let second = block_on(seal(&store, &policy("a"), &sealing, NOW, &mut ())).unwrap();
    assert_eq!(second.changes, stopped.changes);
    assert_eq!(second.seal.as_ref().unwrap().previous(), Some(first.hash()));
    assert_eq!(second.to_json()["changes"]["removed"]["count"], 1);
    assert!(audited(&store, &held_to(&path)).is_empty());
}
