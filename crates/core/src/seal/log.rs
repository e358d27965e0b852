//! What a writer changed between one seal and the next.

use serde::{Deserialize, Serialize};

use crate::encoding::Digest;
use crate::encoding::canonical::frame;
use crate::vector::RowHash;

/// One row's step from one state to another. `None` is the state of a row that is not there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowChange {
    /// The row's id.
    pub id: String,
    /// Its hash in the tree of the seal before.
    #[serde(deserialize_with = "Option::deserialize")]
    pub old: Option<RowHash>,
    /// The hash that the writer gives it.
    #[serde(deserialize_with = "Option::deserialize")]
    pub new: Option<RowHash>,
}

/// The hash by which a seal names its changes.
pub(super) fn digest(changes: &[RowChange]) -> Digest {
    fn field(state: &Option<RowHash>) -> &[u8] {
        state.as_ref().map_or(&[], |hash| &hash.0.0)
    }
    let fields =
        changes.iter().flat_map(|row| [row.id.as_bytes(), field(&row.old), field(&row.new)]);
    Digest::of(&frame("pinproof-seal-changes-v2", &Vec::from_iter(fields)))
}
