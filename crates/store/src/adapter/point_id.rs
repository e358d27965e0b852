//! The ids that Qdrant takes. The adapter and the Python package must bind the same spelling.

use uuid::Uuid;

/// The id of a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum PointId {
    /// An unsigned integer.
    #[strum(to_string = "{0}")]
    Number(u64),
    /// A UUID, which Qdrant returns in lower case and with hyphens.
    #[strum(to_string = "{0}")]
    Uuid(Uuid),
}

impl PointId {
    /// `None` for what is not an id. `007` is not one, since it would replace `7`.
    pub fn parse(id: &str) -> Option<Self> {
        match id.parse::<u64>() {
            Ok(number) if number.to_string() == id => Some(Self::Number(number)),
            _ => Uuid::try_parse(id).ok().map(Self::Uuid),
        }
    }
}
