//! Seals: one signature over every row of a collection, which shows that it is whole.
//!
//! A [`Seal`] signs the root of a [`KeyedTree`], and the [changes](RowChange) that led to it. A [`Proof`] shows that one row is in it, a [`SealState`]
//! refuses an older seal than the last, and a [`Report`] signs the outcome of an audit.

mod document;
#[cfg(feature = "trail")]
mod incremental_tree;
mod keyed;
mod log;
mod proof;
mod rejection;
mod report;
mod state;
mod statement;
mod tree;

pub use document::{Contents, Presumed, Seal, Step, VerifiedSeal};
#[cfg(feature = "trail")]
pub(crate) use incremental_tree::IncrementalTree;
pub use keyed::{Key, KeyedTree, NodeSource, NodeStore, Prefix, TreeNode};
pub use log::RowChange;
pub use proof::Proof;
pub use rejection::Rejection;
pub use report::Report;
pub use state::SealState;
pub use statement::{Author, SignError};
pub use tree::{Leaf, Tree};
