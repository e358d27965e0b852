//! What adapters are built from. Applications need none of it.
//!
//! A store with no fixed columns presents each record as an id, its vectors, and one
//! [`rest`](marks::rest) column that holds all its other fields as a JSON object.

mod background;
mod intake;
pub mod json;
pub mod marks;
mod numbers;
mod point_id;
mod records;
mod route;
mod scaling;

pub use background::in_background;
pub use intake::{Intake, Plan, within_rounding};
pub use numbers::{Numbers, numbers, would_round};
pub use point_id::PointId;
pub use records::{
    ID, Record, VECTOR, ids_at, ids_of, numbers_at, pins_by_id, records_of, to_batch, to_hits,
    to_page,
};
pub(crate) use route::columns_of;
pub use route::{NAMED_VECTOR, Route, all_columns, join_path, split_path};
pub use scaling::Scaling;

pub use crate::framework::FieldPaths;

/// About the most bytes in a page of a scan, unless one row alone has more. A few pages are held at once.
pub const PAGE_BYTES: usize = 16 << 20;
