//! Verified reads with queries of the caller's own.

use arrow_array::cast::AsArray;
use futures::{StreamExt, TryStreamExt};
use pinproof_lancedb::lancedb::index::Index;
use pinproof_lancedb::lancedb::index::scalar::FullTextSearchQuery;
use pinproof_lancedb::lancedb::query::{ExecutableQuery, QueryBase, Select};
use pinproof_lancedb::verified;
use pinproof_store::{Error, HitStream, Hits, OnBad, VERDICT_COLUMN};

use crate::{Fixture, ids_and_codes, policy, signing};

async fn all(hits: Result<HitStream, Error>) -> Vec<Hits> {
    hits.unwrap().try_collect().await.unwrap()
}

fn texts<'a>(hits: &'a [Hits], column: &str) -> Vec<&'a str> {
    hits.iter().flat_map(|hits| hits.rows[column].as_string::<i32>()).flatten().collect()
}

fn column_names(hits: &Hits) -> Vec<&str> {
    hits.rows.schema_ref().fields().iter().map(|field| field.name().as_str()).collect()
}

#[tokio::test]
async fn a_bad_hit_is_dropped_flagged_or_fatal() {
    let fixture = Fixture::signed(9, signing()).await;
    fixture.edit("r1", "text").await;
    let table = fixture.table().await;
    let query = table.query().nearest_to(&[0.0, 1.0]).unwrap().limit(3);

    let dropped = all(verified(&table, query.clone(), &policy(), OnBad::Drop).await).await;
    assert_eq!(texts(&dropped, "id"), ["r0", "r2"]);
    assert_eq!(dropped[0].ids, [Some("r0".into()), Some("r2".into())]);
    assert_eq!(ids_and_codes(&dropped[0].findings), [("r1", "SOURCE_MISMATCH")]);

    let flagged = all(verified(&table, query.clone(), &policy(), OnBad::Flag).await).await;
    assert_eq!(texts(&flagged, VERDICT_COLUMN), ["OK", "SOURCE_MISMATCH", "OK"]);

    let failed: Vec<_> =
        verified(&table, query, &policy(), OnBad::Fail).await.unwrap().collect().await;
    assert!(matches!(&failed[..], [Err(Error::BadHit(finding))] if finding.row == 1));
}

#[tokio::test]
async fn a_narrow_selection_is_verified_in_full_and_stays_narrow() {
    let fixture = Fixture::signed(4, signing().cover(["url"])).await;
    fixture.edit("r1", "url").await;
    let table = fixture.table().await;
    let expression =
        vec![("text".into(), pinproof_lancedb::lancedb::datafusion::prelude::col("text"))];
    for select in
        [Select::columns(&["text"]), Select::dynamic(&[("text", "text")]), Select::Expr(expression)]
    {
        let query =
            table.query().nearest_to(&[0.0, 1.0]).unwrap().only_if("id != 'r2'").select(select);
        let hits = all(verified(&table, query, &policy(), OnBad::Drop).await).await;
        assert_eq!(texts(&hits, "text"), ["chunk 0", "chunk 3"]);
        assert_eq!(column_names(&hits[0]), ["text", "_distance"]);
    }
}

#[tokio::test]
async fn the_text_that_is_served_is_the_text_that_is_checked() {
    let fixture = Fixture::signed(1, signing()).await;
    let table = fixture.table().await;
    let query = table.query().select(Select::dynamic(&[("text", "url")]));
    let hits = all(verified(&table, query, &policy(), OnBad::Flag).await).await;
    assert_eq!(texts(&hits, VERDICT_COLUMN), ["SOURCE_MISMATCH"]);
}

#[tokio::test]
async fn full_text_and_hybrid_queries_are_verified() {
    let fixture = Fixture::signed(3, signing()).await;
    fixture.edit("r1", "text").await;
    let table = fixture.table().await;
    table.create_index(&["text"], Index::FTS(Default::default())).execute().await.unwrap();
    let words = table.query().full_text_search(FullTextSearchQuery::new("edited".into()));
    let hits = all(verified(&table, words.clone(), &policy(), OnBad::Flag).await).await;
    assert_eq!(texts(&hits, VERDICT_COLUMN), ["SOURCE_MISMATCH"]);

    let hybrid = words.nearest_to(&[0.0, 1.0]).unwrap().select(Select::columns(&["id"]));
    let hits = all(verified(&table, hybrid, &policy(), OnBad::Drop).await).await;
    assert_eq!(texts(&hits, "id"), ["r0", "r2"]);
}

#[tokio::test]
async fn a_replayed_row_is_served_once_for_each_query_vector() {
    let fixture = Fixture::signed(3, signing()).await;
    let table = fixture.table().await;
    let copy = table.query().only_if("id = 'r0'").execute().await.unwrap();
    table.add(copy.try_collect::<Vec<_>>().await.unwrap()).execute().await.unwrap();
    let query =
        table.query().nearest_to(&[0.0, 1.0]).unwrap().add_query_vector(&[0.1, 1.0]).unwrap();
    let hits = all(verified(&table, query.limit(2), &policy(), OnBad::Flag).await).await;
    assert_eq!(texts(&hits, VERDICT_COLUMN), ["OK", "DUPLICATE_ID", "OK", "DUPLICATE_ID"]);
}
