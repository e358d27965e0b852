use pinproof_store::{AuditReport, Error, Split};

use super::*;

/// Audits five rows in parts, each given as its first row and its length.
fn in_parts(store: &MemoryStore, parts: &[(usize, usize)]) -> Result<AuditReport, Error> {
    let (split, rows) = (Split::new(policy("a"), "docs", None, 5), store.rows()?);
    let mut merge = split.merge()?;
    for &(start, length) in parts {
        merge.add(split.part(start as u64, rows.slice(start, length))?, &mut ())?;
    }
    merge.finish(&mut ())
}

#[test]
fn parts_in_any_order_find_what_one_audit_finds() {
    let store = signed(&signing("a"));
    keep(&store, &[0, 1, 2, 3, 0]);
    set_cell(&store, 2, "text", Some("planted"));
    let report = in_parts(&store, &[(3, 2), (0, 1), (1, 2)]).unwrap();
    assert_eq!(listed(&report.findings), ["r2 SOURCE_MISMATCH", "r0 DUPLICATE_ID"]);
    assert_eq!(listed(&report.findings), audited(&store, &policy("a")));
}

#[test]
fn a_lost_or_repeated_part_is_an_error() {
    let store = signed(&signing("a"));
    for parts in [&[(0, 2), (3, 2)], &[(0, 3), (2, 3)]] {
        assert!(matches!(in_parts(&store, parts), Err(Error::Parts(_))), "{parts:?}");
    }
}
