//! Filters as Qdrant's REST API and its documentation spell them.

use pinproof_store::Error;
use qdrant_client::qdrant::r#match::MatchValue;
use qdrant_client::qdrant::{Condition, DatetimeRange, Filter, Range, Timestamp, ValuesCount};
use serde::Deserialize;

use crate::points::to_id;

/// Reads a filter such as `{"must": [{"key": "lang", "match": {"value": "en"}}]}`.
///
/// It takes `must`, `should` and `must_not`, and the conditions `match` (`value`, `any`, `except`,
/// `text`), `range`, `values_count`, `is_empty`, `is_null`, `has_id`, `has_vector` and `nested`.
/// Anything else is refused, never ignored.
pub fn parse_filter(json: &str) -> Result<Filter, Error> {
    let clauses: Clauses = serde_json::from_str(json).map_err(|error| {
        Error::invalid_setting(format!(
            "the filter is not one of Qdrant's, or has a condition that is not supported: {error}"
        ))
    })?;
    clauses.build()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Clauses {
    must: Option<OneOrMore>,
    should: Option<OneOrMore>,
    must_not: Option<OneOrMore>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a known condition, or a list of them")]
enum OneOrMore {
    More(Vec<Rule>),
    One(Box<Rule>),
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Rule {
    Match { key: String, r#match: Match },
    Range { key: String, range: Bounds<f64> },
    Dates { key: String, range: Bounds<String> },
    Count { key: String, values_count: Bounds<u64> },
    Empty { is_empty: Key },
    Null { is_null: Key },
    Ids { has_id: Vec<Id> },
    Vector { has_vector: String },
    Nested { nested: Nested },
    Clauses(Clauses),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Match {
    Value(Scalar),
    Any(Scalars),
    Except(Scalars),
    Text(String),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Scalar {
    Keyword(String),
    Integer(i64),
    Bool(bool),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Scalars {
    Keywords(Vec<String>),
    Integers(Vec<i64>),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Id {
    Number(u64),
    Uuid(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Bounds<T> {
    lt: Option<T>,
    gt: Option<T>,
    gte: Option<T>,
    lte: Option<T>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Key {
    key: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nested {
    key: String,
    filter: Clauses,
}

impl Clauses {
    fn build(self) -> Result<Filter, Error> {
        let all = |rules| match rules {
            Some(OneOrMore::More(rules)) => rules.into_iter().map(Rule::build).collect(),
            Some(OneOrMore::One(rule)) => Ok::<_, Error>(vec![rule.build()?]),
            None => Ok(Vec::new()),
        };
        let (must, should, must_not) = (all(self.must)?, all(self.should)?, all(self.must_not)?);
        Ok(Filter { must, should, must_not, min_should: None })
    }
}

impl Rule {
    fn build(self) -> Result<Condition, Error> {
        Ok(match self {
            Self::Match { key, r#match } => Condition::matches(key, r#match.build()),
            Self::Range { key, range: Bounds { lt, gt, gte, lte } } => {
                Condition::range(key, Range { lt, gt, gte, lte })
            }
            Self::Dates { key, range: Bounds { lt, gt, gte, lte } } => {
                let (lt, gt, gte, lte) = (
                    parse_timestamp(lt)?,
                    parse_timestamp(gt)?,
                    parse_timestamp(gte)?,
                    parse_timestamp(lte)?,
                );
                Condition::datetime_range(key, DatetimeRange { lt, gt, gte, lte })
            }
            Self::Count { key, values_count: Bounds { lt, gt, gte, lte } } => {
                Condition::values_count(key, ValuesCount { lt, gt, gte, lte })
            }
            Self::Empty { is_empty } => Condition::is_empty(is_empty.key),
            Self::Null { is_null } => Condition::is_null(is_null.key),
            Self::Ids { has_id } => {
                let ids = has_id.into_iter().map(|id| match id {
                    Id::Number(number) => Ok(number.into()),
                    Id::Uuid(uuid) => to_id(&uuid),
                });
                Condition::has_id(ids.collect::<Result<Vec<_>, _>>()?)
            }
            Self::Vector { has_vector } => Condition::has_vector(has_vector),
            Self::Nested { nested } => Condition::nested(nested.key, nested.filter.build()?),
            Self::Clauses(clauses) => clauses.build()?.into(),
        })
    }
}

impl Match {
    /// The client's own conversions would turn a keyword with a space in it into a text match.
    fn build(self) -> MatchValue {
        match self {
            Self::Value(Scalar::Keyword(keyword)) => MatchValue::Keyword(keyword),
            Self::Value(Scalar::Integer(integer)) => MatchValue::Integer(integer),
            Self::Value(Scalar::Bool(flag)) => MatchValue::Boolean(flag),
            Self::Any(Scalars::Keywords(keywords)) => keywords.into(),
            Self::Any(Scalars::Integers(integers)) => integers.into(),
            Self::Except(values) => !Self::Any(values).build(),
            Self::Text(text) => MatchValue::Text(text),
        }
    }
}

fn parse_timestamp(text: Option<String>) -> Result<Option<Timestamp>, Error> {
    let invalid = |text: &str| {
        Error::invalid_setting(format!("the filter's {text:?} is not an RFC 3339 time"))
    };
    text.map(|text| text.parse().map_err(|_| invalid(&text))).transpose()
}
