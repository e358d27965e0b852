//! What Chroma does with the records that it is given.

use std::time::Duration;

use arrow_schema::SchemaRef;
use pinproof_store::adapter::{Intake, Numbers, Scaling, json, within_rounding};

use crate::{DOCUMENT, METADATA};

// Chroma Cloud's quotas.
const CLOUD_DIMENSIONS: usize = 4096;
const CLOUD_DOCUMENT_BYTES: usize = 16_384;
const CLOUD_ID_BYTES: usize = 128;
const CLOUD_KEYS: usize = 32;
const CLOUD_KEY_BYTES: usize = 36;
const CLOUD_VALUE_BYTES: usize = 8182;

pub(crate) struct ChromaIntake {
    pub is_cosine: bool,
    pub is_cloud: bool,
    pub dimensions: usize,
    pub new_table: Option<SchemaRef>,
}

impl ChromaIntake {
    fn within_quota(&self, what: &str, found: usize, limit: usize) -> Result<(), String> {
        match self.is_cloud && found > limit {
            true => Err(format!("{what} is {found}, and Chroma Cloud allows {limit}")),
            false => Ok(()),
        }
    }

    fn metadata(&self, object: &str) -> Result<(), String> {
        let members: Vec<_> = json::members(object).into_iter().flatten().collect();
        for (key, value) in &members {
            if key.is_empty() || key.starts_with(['#', '$']) || key.starts_with("chroma:") {
                return Err(format!("Chroma reserves the metadata key {key:?}; rename it"));
            }
            let bytes = json::text(value).map_or(value.len(), |text| text.len());
            self.within_quota(
                &format!("the length of the key {key:?}"),
                key.len(),
                CLOUD_KEY_BYTES,
            )?;
            self.within_quota(&format!("the size of {key:?} in bytes"), bytes, CLOUD_VALUE_BYTES)?;
        }
        let keys = members.iter().filter(|(_, value)| *value != "null").count();
        self.within_quota("the number of its metadata keys, with the pin,", keys, CLOUD_KEYS)
    }
}

impl Intake for ChromaIntake {
    fn new_table(&self) -> Option<SchemaRef> {
        self.new_table.clone()
    }

    fn supports_nested(&self) -> bool {
        false
    }

    fn numbers(&self) -> Numbers {
        Numbers::SerdeJson
    }

    fn id(&self, _: &str, given: &str) -> Result<String, String> {
        self.within_quota("the size of its id in bytes", given.len(), CLOUD_ID_BYTES)?;
        Ok(given.into())
    }

    fn vector(&self, vector: &mut [f32]) -> Result<Vec<f32>, String> {
        if vector.len() != self.dimensions {
            let (found, first) = (vector.len(), self.dimensions);
            return Err(format!("its vector has {found} elements, and the first has {first}"));
        }
        self.within_quota("the length of its vector", vector.len(), CLOUD_DIMENSIONS)?;
        if self.is_cosine { Scaling::Split } else { Scaling::None }.apply(vector, false)
    }

    /// A build for another processor, or Chroma Cloud, may round in another way or not at all.
    fn is_rounding_error(&self, sent: f32, stored: f32) -> bool {
        self.is_cosine && within_rounding(sent, stored)
    }

    fn max_read_lag(&self) -> Duration {
        Duration::from_secs(5)
    }

    fn text(&self, column: &str, value: &str) -> Result<(), String> {
        match column {
            METADATA => self.metadata(value),
            DOCUMENT => self.within_quota(
                "the size of its text in bytes",
                value.len(),
                CLOUD_DOCUMENT_BYTES,
            ),
            _ => Ok(()),
        }
    }
}
