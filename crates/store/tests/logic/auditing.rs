use super::*;

#[test]
fn each_changed_row_gets_its_own_code_and_the_others_pass() {
    let store = signed(&signing("a"));
    assert!(audited(&store, &policy("a")).is_empty());
    set_cell(&store, 0, "text", Some("other"));
    set_cell(&store, 1, "vectorpin", None);
    set_cell(&store, 2, "vectorpin", Some("{"));
    let nudged = |n: u8| [n.into(), if n == 3 { 1f32.next_up() } else { 1.0 }];
    set_column(&store, "vector", vectors((0..5).map(nudged)));
    let expected = ["r0 SOURCE_MISMATCH", "r1 UNPINNED", "r2 PARSE_ERROR", "r3 VECTOR_TAMPERED"];
    assert_eq!(audited(&store, &policy("a")), expected);
}

#[test]
fn a_row_verifies_only_under_its_own_id_and_in_its_own_table() {
    let store = signed(&signing("a"));
    let copy = MemoryStore::new("other");
    copy.set_rows(store.rows().unwrap().slice(0, 1));
    assert_eq!(audited(&copy, &policy("a")), ["r0 COLLECTION_MISMATCH"]);
    assert!(audited(&copy, &policy("a").collection("docs")).is_empty());

    set_cell(&store, 4, "id", Some("moved"));
    assert_eq!(audited(&store, &policy("a")), ["moved RECORD_MISMATCH"]);
}

#[test]
fn a_repeated_row_is_a_finding_though_both_copies_verify() {
    let store = signed(&signing("a"));
    keep(&store, &[0, 1, 0]);
    assert_eq!(audited(&store, &policy("a")), ["r0 DUPLICATE_ID"]);
    assert!(audited(&store, &policy("a").allow_ambiguous_ids()).is_empty());
}

#[test]
fn a_field_is_checked_unless_its_signer_excluded_it() {
    let (covered, uncovered) = (signed(&signing("a")), signed(&signing("a").exclude(["url"])));
    for store in [&covered, &uncovered] {
        set_cell(store, 2, "url", Some("elsewhere"));
    }
    assert_eq!(audited(&covered, &policy("a")), ["r2 FIELD_MISMATCH"]);
    assert!(audited(&uncovered, &policy("a")).is_empty());
    assert_eq!(audited(&uncovered, &policy("a").cover(["url"])).len(), 5);
}

#[test]
fn the_key_the_model_and_the_tenant_must_be_the_expected_ones() {
    let store = signed(&signing("a").tenant("acme"));
    keep(&store, &[0]);
    assert!(audited(&store, &policy("a").model("model").tenant("acme")).is_empty());
    assert_eq!(audited(&store, &policy("b")), ["r0 UNKNOWN_KEY"]);
    assert_eq!(audited(&store, &policy("a").model("other")), ["r0 MODEL_MISMATCH"]);
    assert_eq!(audited(&store, &policy("a").tenant("other")), ["r0 TENANT_MISMATCH"]);
}

#[test]
fn an_emptied_table_does_not_pass() {
    let store = signed(&signing("a"));
    keep(&store, &[]);
    let is_intact =
        |policy| block_on(audit(&store, &policy, &mut ())).is_ok_and(|report| report.is_intact());
    assert!(!is_intact(policy("a")));
    assert!(is_intact(policy("a").allow_empty()));
}
