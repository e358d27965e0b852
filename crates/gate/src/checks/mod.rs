//! The checks of a call that keep state or files of their own.

mod budget;
mod cedar;
mod places;
mod resolve;
mod rewrite;

pub(crate) use self::budget::Spending;
pub(crate) use self::cedar::Policies;
pub(crate) use self::places::Places;
pub(crate) use self::rewrite::Rewrite;
