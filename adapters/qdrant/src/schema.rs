//! A collection's settings, as columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use pinproof_store::adapter::{ID, NAMED_VECTOR, VECTOR, marks};
use pinproof_store::{Metric, Precision};
use qdrant_client::qdrant::vectors_config::Config;
use qdrant_client::qdrant::{CollectionParams, Datatype, Distance, VectorParams};

pub(crate) const PAYLOAD: &str = "payload";
const DISTANCE: &str = "qdrant:distance";

/// The column for the vector `name`. The unnamed vector's name is empty.
pub(crate) fn column_of(name: &str) -> String {
    if name.is_empty() { VECTOR.into() } else { [NAMED_VECTOR, name].concat() }
}

/// The inverse of [`column_of`], or `None` for a column that is no vector.
pub(crate) fn vector_of(column: &str) -> Option<&str> {
    if column == VECTOR { Some("") } else { column.strip_prefix(NAMED_VECTOR) }
}

pub(crate) fn of_collection(params: CollectionParams) -> SchemaRef {
    let dense = match params.vectors_config.and_then(|config| config.config) {
        Some(Config::Params(unnamed)) => BTreeMap::from([(String::new(), unnamed)]),
        Some(Config::ParamsMap(named)) => named.map.into_iter().collect(),
        None => BTreeMap::new(),
    };
    let sparse: BTreeMap<_, _> =
        params.sparse_vectors_config.into_iter().flat_map(|config| config.map).collect();
    let dense = dense.iter().map(|(name, params)| dense_field(name, params));
    with_vectors(dense.chain(sparse.keys().map(|name| marks::json(&column_of(name)))))
}

pub(crate) fn with_vectors(vectors: impl IntoIterator<Item = Field>) -> SchemaRef {
    let id = Field::new(ID, DataType::Utf8, true);
    let fields: Vec<_> = [id].into_iter().chain(vectors).chain([marks::rest(PAYLOAD)]).collect();
    Arc::new(Schema::new(fields))
}

/// A pin is for one dense vector. Multivectors, like sparse ones, can only be covered, as JSON.
pub(crate) fn dense_field(name: &str, params: &VectorParams) -> Field {
    if params.multivector_config.is_some() {
        return marks::json(&column_of(name));
    }
    let field = marks::vectors(&column_of(name), Precision::F32, Some(params.size as usize));
    let field = marks::with(field, DISTANCE, params.distance().as_str_name());
    let is_cosine = params.distance() == Distance::Cosine;
    match params.datatype.map_or(Ok(Datatype::Default), Datatype::try_from) {
        Ok(Datatype::Default | Datatype::Float32) if is_cosine => {
            marks::rewriting(field, "cosine normalisation")
        }
        Ok(Datatype::Default | Datatype::Float32) => field,
        Ok(Datatype::Float16) if is_cosine => marks::rewriting(
            marks::stored_as_f16(field),
            "cosine normalisation and rounding to float16",
        ),
        Ok(Datatype::Float16) => {
            marks::rewriting(marks::stored_as_f16(field), "rounding to float16")
        }
        Ok(other) => marks::lossy(field, &format!("Qdrant's datatype {}", other.as_str_name())),
        Err(_) => marks::lossy(field, "a datatype of Qdrant's that is not known here"),
    }
}

pub(crate) fn distance(field: &Field) -> Option<Distance> {
    Distance::from_str_name(field.metadata().get(DISTANCE)?)
}

pub(crate) fn is_half(field: &Field) -> bool {
    marks::precision(field) == Some(DataType::Float16)
}

pub(crate) fn params(size: usize, distance: Distance, is_half: bool) -> VectorParams {
    let datatype = is_half.then_some(Datatype::Float16.into());
    VectorParams { size: size as u64, distance: distance.into(), datatype, ..Default::default() }
}

pub(crate) fn distance_for(metric: Metric) -> Distance {
    match metric {
        Metric::L2 => Distance::Euclid,
        Metric::Cosine => Distance::Cosine,
        Metric::Dot => Distance::Dot,
    }
}
