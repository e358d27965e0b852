//! What Qdrant does with the points that it is given.

use std::time::Duration;

use arrow_schema::SchemaRef;
use half::f16;
use pinproof_store::adapter::{ID, Intake, Numbers, Scaling, within_rounding};
use uuid::Uuid;

use crate::points::{format_id, parse_id};

pub(crate) struct QdrantIntake {
    pub is_cosine: bool,
    pub is_half: bool,
    pub new_table: Option<SchemaRef>,
}

impl Intake for QdrantIntake {
    fn new_table(&self) -> Option<SchemaRef> {
        self.new_table.clone()
    }

    fn id(&self, _: &str, given: &str) -> Result<String, String> {
        parse_id(given).map(|id| format_id(Some(&id))).ok_or_else(|| {
            "Qdrant takes only unsigned integers and UUIDs as ids; to keep other ids, give \
             --id-column payload.id here and to each later command"
                .into()
        })
    }

    fn key(&self, id: &str) -> String {
        self.id(ID, id)
            .unwrap_or_else(|_| Uuid::new_v5(&Uuid::NAMESPACE_URL, id.as_bytes()).to_string())
    }

    fn vector(&self, vector: &mut [f32]) -> Result<Vec<f32>, String> {
        if self.is_cosine { Scaling::Unit } else { Scaling::None }.apply(vector, self.is_half)
    }

    /// Servers before 1.9 scale every vector, even one of unit length.
    fn is_rounding_error(&self, sent: f32, stored: f32) -> bool {
        let (near, kept) = (f16::from_f32(sent), f16::from_f32(stored));
        let is_next_half = kept.to_f32() == stored && near.to_bits().abs_diff(kept.to_bits()) <= 1;
        self.is_cosine && if self.is_half { is_next_half } else { within_rounding(sent, stored) }
    }

    /// A read may reach a replica that the write has not.
    fn max_read_lag(&self) -> Duration {
        Duration::from_secs(5)
    }

    fn numbers(&self) -> Numbers {
        Numbers::SerdeJson
    }

    fn rewrites_json(&self) -> bool {
        true
    }
}
