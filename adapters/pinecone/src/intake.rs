//! What Pinecone does with the records that it is given.

use std::time::Duration;

use arrow_schema::SchemaRef;
use pinproof_store::adapter::{Intake, json, numbers, within_rounding, would_round};

use crate::METADATA;

const ID_BYTES: usize = 512;
const METADATA_BYTES: usize = 40 << 10;

pub(crate) struct PineconeIntake {
    pub is_cosine: bool,
    pub table: SchemaRef,
}

pub(crate) fn check_size(metadata: &str) -> Result<(), String> {
    match metadata.len() {
        bytes if bytes > METADATA_BYTES => Err(format!(
            "its metadata is {bytes} bytes with the text and the pin, and Pinecone allows {METADATA_BYTES}"
        )),
        _ => Ok(()),
    }
}

impl Intake for PineconeIntake {
    fn new_table(&self) -> Option<SchemaRef> {
        Some(self.table.clone())
    }

    fn supports_nested(&self) -> bool {
        false
    }

    fn id(&self, _: &str, given: &str) -> Result<String, String> {
        match given.len() <= ID_BYTES && given.is_ascii() && !given.contains('\0') {
            true => Ok(given.into()),
            false => Err(format!("Pinecone's ids are up to {ID_BYTES} ASCII characters")),
        }
    }

    fn vector(&self, vector: &mut [f32]) -> Result<Vec<f32>, String> {
        match vector.iter().all(|&x| x == 0.0) {
            true => Err("Pinecone takes no vector that is all zeros".into()),
            false => Ok(vector.into()),
        }
    }

    /// Pinecone does not say that it returns a vector bit for bit.
    fn is_rounding_error(&self, sent: f32, stored: f32) -> bool {
        (sent == 0.0 && stored == 0.0) || (self.is_cosine && within_rounding(sent, stored))
    }

    fn max_read_lag(&self) -> Duration {
        Duration::from_secs(30)
    }

    fn text(&self, column: &str, value: &str) -> Result<(), String> {
        if column != METADATA {
            return Ok(());
        }
        // Every number is kept as an f64.
        let is_inexact = |digits: &&str| {
            json::is_integer(digits)
                && !digits.parse::<f64>().is_ok_and(|float| format!("{float:.0}") == *digits)
        };
        if let Some(digits) = numbers(value).find(is_inexact) {
            return Err(would_round(value, digits));
        }
        if let Some((key, _)) =
            json::members(value).into_iter().flatten().find(|(key, _)| key.starts_with('$'))
        {
            return Err(format!("Pinecone reserves the metadata key {key:?}; rename it"));
        }
        check_size(&json::merged("{}", value).unwrap_or_default())
    }
}
