use std::time::Duration;

use arrow_schema::{Field, Schema, SchemaRef};

use super::Numbers;
use crate::{Error, Metric, Precision, Role};

/// What is about to be written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The name of the vector column.
    pub vector: String,
    /// The length of the first vector, or 0 if only pins are to be written.
    pub dimensions: usize,
    /// The precision of the input.
    pub input_precision: Precision,
    /// The precision that was asked for.
    pub precision: Option<Precision>,
    /// The metric that was asked for.
    pub metric: Option<Metric>,
    /// The metric for a new table if none was asked for.
    pub default_metric: Metric,
}

impl Plan {
    /// The column of `table` that the vectors go to.
    pub fn vectors_in<'a>(&self, table: &'a Schema) -> Result<&'a Field, Error> {
        Ok(table.field_with_name(&Role::Vector.require(table, &self.vector)?.column)?)
    }

    /// The precision that was asked for, or else the first of those that `store` has.
    pub fn choose_precision(&self, offered: &[Precision], store: &str) -> Result<Precision, Error> {
        let mut fitting = offered
            .iter()
            .filter(|&&precision| self.precision.is_none_or(|asked| asked == precision));
        let refusal =
            || Error::unsupported(format!("{store} cannot hold vectors of that precision"));
        fitting.next().copied().ok_or_else(refusal)
    }
}

/// What a store does with the rows that it is given, so that what is signed is what it will return.
///
/// A refusal completes the sentence "record 7: …".
pub trait Intake: Send + Sync {
    /// The columns that a new table will have, where they are not simply the input's.
    fn new_table(&self) -> Option<SchemaRef> {
        None
    }

    /// The precision of a new vector column, given that of the input.
    fn precision(&self, given: Precision) -> Precision {
        given
    }

    /// Whether a record's fields can be objects and any lists. If not, those are kept as JSON text.
    fn supports_nested(&self) -> bool {
        true
    }

    /// Whether a new column can hold [decimals](super::marks::decimal) of any precision. If not, they become text.
    fn keeps_decimals(&self) -> bool {
        false
    }

    /// What the store does to the numbers in JSON.
    fn numbers(&self) -> Numbers {
        Numbers::Exact
    }

    /// Whether writing a pin makes the store write the row's other JSON again, and so move its numbers.
    fn rewrites_json(&self) -> bool {
        false
    }

    /// The fields that the store may fill in or respell when the columns `written` are. Those are signed
    /// as they are read back, so nobody else may be able to write in between: see [`Store::begin`](crate::Store::begin).
    fn unpredictable(&self, _written: &Schema) -> Vec<String> {
        Vec::new()
    }

    /// The id `given` as the store will return it from `column`.
    fn id(&self, _column: &str, given: &str) -> Result<String, String> {
        Ok(given.into())
    }

    /// The store's own id for a record whose id is kept among its fields.
    fn key(&self, id: &str) -> String {
        id.into()
    }

    /// Turns `vector` into the one to send, and returns the one that the store will hold.
    fn vector(&self, vector: &mut [f32]) -> Result<Vec<f32>, String> {
        Ok(vector.into())
    }

    /// Whether the store's own arithmetic can have turned the element `sent` into `stored`, though
    /// [`Self::vector`] said otherwise.
    fn is_rounding_error(&self, _sent: f32, _stored: f32) -> bool {
        false
    }

    /// How long after a write the store may still serve the old row.
    fn max_read_lag(&self) -> Duration {
        Duration::ZERO
    }

    /// Checks a cell of text or JSON, with the pin in it if that is where the pin goes.
    fn text(&self, _column: &str, _value: &str) -> Result<(), String> {
        Ok(())
    }
}

/// Whether two floats are at most four units in the last place apart, which is what scaling a
/// vector in another order or on another processor can do.
pub fn within_rounding(a: f32, b: f32) -> bool {
    // With the signs alike, neighbouring floats have neighbouring bits.
    a.to_bits().abs_diff(b.to_bits()) <= 4 && b.is_finite()
}
