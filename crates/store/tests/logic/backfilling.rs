use pinproof_store::{Backfill, SignReport, sign};

use super::*;

fn backfill(store: &MemoryStore, kid: &str, backfill: Backfill) -> SignReport {
    block_on(sign(store, &signing(kid), &backfill, NOW, &mut ())).unwrap()
}

#[test]
fn a_table_without_pins_gets_them_but_not_in_a_dry_run() {
    let store = MemoryStore::new("docs");
    store.set_rows(rows(0..5));
    assert_eq!(backfill(&store, "a", Backfill::new().dry_run()).pinned, 5);
    assert_eq!(store.rows().unwrap(), rows(0..5));

    assert_eq!(backfill(&store, "a", Backfill::new()).pinned, 5);
    assert!(audited(&store, &policy("a")).is_empty());
    let again = backfill(&store, "a", Backfill::new());
    assert_eq!((again.kept, again.commits), (5, 0));
}

#[test]
fn a_table_that_was_signed_and_has_no_pin_stops_the_job() {
    let store = MemoryStore::new("docs");
    store.set_rows(rows(0..5));
    let (signing, defaults) = (signing("a").signed_before(), Backfill::new());
    let report = block_on(sign(&store, &signing, &defaults, NOW, &mut ())).unwrap();
    assert_eq!((report.stopped, report.refused), (true, 5));
    assert_eq!(store.rows().unwrap(), rows(0..5));
}

#[test]
fn a_stripped_pin_stops_the_job_since_a_new_one_would_launder_the_row() {
    let store = signed(&signing("a"));
    set_cell(&store, 1, "vectorpin", None);
    let report = backfill(&store, "a", Backfill::new());
    assert!(report.stopped);
    assert_eq!(audited(&store, &policy("a")), ["r1 UNPINNED"]);

    assert_eq!(backfill(&store, "a", Backfill::new().trust_unpinned()).pinned, 1);
    assert!(audited(&store, &policy("a")).is_empty());
}

#[test]
fn a_rotation_leaves_out_a_changed_row() {
    let store = signed(&signing("a"));
    set_cell(&store, 3, "text", Some("planted"));
    let report = backfill(&store, "b", Backfill::new().old_keys(ring("a")).rotate());
    assert_eq!((report.rotated, report.refused), (4, 1));
    assert_eq!(listed(&report.findings), ["r3 SOURCE_MISMATCH"]);
    assert_eq!(audited(&store, &policy("b")), ["r3 UNKNOWN_KEY"]);
}

#[test]
fn a_rotation_keeps_what_the_old_pins_covered() {
    let store = signed(&signing("a").cover(["url"]));
    assert_eq!(backfill(&store, "b", Backfill::new().old_keys(ring("a")).rotate()).rotated, 5);
    set_cell(&store, 0, "url", Some("elsewhere"));
    assert_eq!(audited(&store, &policy("b")), ["r0 FIELD_MISMATCH"]);
}

#[test]
fn pins_of_a_key_that_was_not_given_are_counted_and_left() {
    let store = signed(&signing("a"));
    assert_eq!(backfill(&store, "b", Backfill::new()).unchecked, 5);
    assert!(audited(&store, &policy("a")).is_empty());
}
