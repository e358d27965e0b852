use futures::TryStreamExt;
use pinproof_store::{Error, Nearest, OnBad, search};

use super::*;

/// The texts of the three rows nearest to `r2`, and the number of findings.
fn nearest(store: &MemoryStore, on_bad: OnBad) -> Result<(Vec<String>, usize), Error> {
    let query = Nearest::new(vec![2.1, 1.0], 3);
    let hits: Vec<_> =
        block_on(async { search(store, &policy("a"), &query, on_bad).await?.try_collect().await })?;
    let findings = hits.iter().map(|hits| hits.findings.len()).sum();
    Ok((hits.into_iter().flat_map(|hits| hits.texts).flatten().collect(), findings))
}

#[test]
fn a_store_that_cannot_search_is_scanned() {
    let (texts, findings) = nearest(&signed(&signing("a")), OnBad::Drop).unwrap();
    assert_eq!((texts.join(", ").as_str(), findings), ("text 2, text 3, text 1", 0));
}

#[test]
fn a_changed_hit_gives_way_to_the_next_nearest() {
    let store = signed(&signing("a"));
    set_cell(&store, 2, "text", Some("planted"));
    let (texts, findings) = nearest(&store, OnBad::Drop).unwrap();
    assert_eq!((texts.join(", ").as_str(), findings), ("text 3, text 1, text 4", 1));
    assert!(nearest(&store, OnBad::Fail).is_err());
}
